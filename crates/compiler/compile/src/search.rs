//! Finds an LLVM that is new enough.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use crate::Key;
use crate::compiler::{CompileError, Compiler, child_command};

const OLDEST: u32 = 19;
const NEWEST_TRIED: u32 = 32;

/// A program to try, and its version if the name gives it. That is trusted, since asking costs as much as
/// compiling a small kernel.
type Candidate = (PathBuf, Option<u32>);

/// In order of preference, as far as the first that is sure to do.
static CANDIDATES: LazyLock<Vec<Candidate>> = LazyLock::new(|| {
    if let Some(path) = named() {
        return vec![(path, None)];
    }
    let mut candidates = tools("llc");
    if candidates.iter().all(|(_, major)| major.is_none()) {
        candidates.extend(tools("clang"));
    }
    candidates
});

/// Stands for the LLVM that [`find`] gives, without running any. Sizes and times of change tell apart even two builds
/// of one version, and are the same wherever a package is installed.
pub static INSTALLED: LazyLock<Key> = LazyLock::new(|| {
    let describe = |(path, _): &Candidate| {
        let is_bare = path.parent() == Some(Path::new(""));
        let on_path = || folders().into_iter().map(|folder| folder.join(path)).find(|path| path.is_file());
        let path = if is_bare { on_path()? } else { path.clone() }.canonicalize().ok()?;
        fs::metadata(&path).ok().map(|file| (path, file.len(), file.mtime()))
    };
    let mut files: Vec<_> = CANDIDATES.iter().filter_map(describe).collect();
    // Both `/usr/bin` and `/bin` may be on the path.
    files.dedup();
    Key::of(files)
});

pub fn find() -> Result<Compiler, CompileError> {
    if let Some(path) = named() {
        let unusable = |why: String| CompileError(format!("COXA_LLC is {}, which {why}", path.display()));
        return match ask_version(&path) {
            Ok(major) if major >= OLDEST => Ok(Compiler { path, major }),
            Ok(major) => Err(unusable(format!("is LLVM {major}; Coxa needs {OLDEST} or later"))),
            Err(why) => Err(unusable(why)),
        };
    }
    let usable = |(path, major): &Candidate| {
        let major = major.or_else(|| ask_version(path).ok()).filter(|&major| major >= OLDEST)?;
        Some(Compiler { path: path.clone(), major })
    };
    CANDIDATES.iter().find_map(usable).ok_or_else(|| {
        CompileError(format!(
            "no llc or clang of LLVM {OLDEST} or later was found; install one, or set COXA_LLC"
        ))
    })
}

fn named() -> Option<PathBuf> {
    env::var_os("COXA_LLC").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// The newest with a version in its name, or else all those with none.
fn tools(tool: &str) -> Vec<Candidate> {
    let folders = folders();
    let numbered = (OLDEST..=NEWEST_TRIED).rev().find_map(|major| {
        let packaged = PathBuf::from(format!("/usr/lib/llvm-{major}/bin/{tool}"));
        let mut paths = folders.iter().map(|folder| folder.join(format!("{tool}-{major}"))).chain([packaged]);
        paths.find(|path| path.is_file()).map(|path| vec![(path, Some(major))])
    });
    numbered.unwrap_or_else(|| {
        let paths = folders.iter().map(PathBuf::as_path).chain([Path::new("/opt/rocm/llvm/bin")]);
        paths.map(|folder| folder.join(tool)).filter(|path| path.is_file()).map(|path| (path, None)).collect()
    })
}

fn ask_version(path: &Path) -> Result<u32, String> {
    use std::io::Read;
    use std::process::Stdio;

    let mut command = child_command(path);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| format!("cannot be run: {error}"))?;
    let mut text = String::new();
    child.stdout.take().map(|mut output| output.read_to_string(&mut text));
    _ = child.wait();
    major_in(&text).ok_or_else(|| "does not say which LLVM version it is".into())
}

fn major_in(text: &str) -> Option<u32> {
    text.split_once("version ")?.1.split('.').next()?.parse().ok()
}

#[test]
fn versions_are_read_from_each_vendor() {
    assert_eq!(major_in("Debian LLVM version 22.1.0\n  Optimized build."), Some(22));
    assert_eq!(major_in("LLVM (http://llvm.org/):\n  LLVM version 19.1.7"), Some(19));
    assert_eq!(major_in("AMD clang version 20.0.0git"), Some(20));
    assert_eq!(major_in("true (GNU coreutils) 9.1"), None);
}
