//! Finds an LLVM that is new enough.

use std::env;
use std::path::{Path, PathBuf};

use crate::compiler::{CompileError, Compiler, child_command};

const OLDEST: u32 = 19;
const NEWEST_TRIED: u32 = 32;

pub fn find() -> Result<Compiler, CompileError> {
    if let Some(path) = env::var_os("COXA_LLC").filter(|path| !path.is_empty()).map(PathBuf::from) {
        let unusable = |why: String| CompileError(format!("COXA_LLC is {}, which {why}", path.display()));
        return match ask_version(&path) {
            Ok(major) if major >= OLDEST => Ok(Compiler { path, major }),
            Ok(major) => Err(unusable(format!("is LLVM {major}; Coxa needs {OLDEST} or later"))),
            Err(why) => Err(unusable(why)),
        };
    }
    ["llc", "clang"].into_iter().find_map(find_tool).ok_or_else(|| {
        CompileError(format!(
            "no llc or clang of LLVM {OLDEST} or later was found; install one, or set COXA_LLC"
        ))
    })
}

/// Trusts a version in the name, since asking costs as much as compiling a small kernel.
fn find_tool(tool: &str) -> Option<Compiler> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect();
    let numbered = (OLDEST..=NEWEST_TRIED).rev().find_map(|major| {
        let packaged = PathBuf::from(format!("/usr/lib/llvm-{major}/bin/{tool}"));
        let mut paths = folders.iter().map(|folder| folder.join(format!("{tool}-{major}"))).chain([packaged]);
        paths.find(|path| path.is_file()).map(|path| Compiler { path, major })
    });
    numbered.or_else(|| {
        let paths = folders.iter().map(PathBuf::as_path).chain([Path::new("/opt/rocm/llvm/bin")]);
        paths.map(|folder| folder.join(tool)).filter(|path| path.is_file()).find_map(|path| {
            ask_version(&path).ok().filter(|&major| major >= OLDEST).map(|major| Compiler { path, major })
        })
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
