//! Finds LLVM's programs on this machine.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::{env, fs};

use coxa_host::{rocm, settings};

use super::{Llc, child};
use crate::Key;

const MIN_LLC_VERSION: u32 = 19;
/// The last version whose suffixed names, such as `llc-22`, are looked for.
const MAX_VERSION: u32 = 32;
/// That of the LLVM which `scripts/package` packs with the command.
const CARRIED_VERSION: u32 = 22;

/// Says what is missing and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(String);

#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: PathBuf,
    /// The version, if the path gives it. That is trusted, since asking costs as much as compiling a small kernel.
    pub major: Option<u32>,
}

/// The folders of `PATH`, without those that depend on the current one.
pub fn path_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// Each `tool-N` from version `min_major` on and each plain `tool`, in the order of `PATH`, and then those in the
/// folders of Debian's packages. This runs none of them.
pub fn candidates(tool: &str, min_major: u32) -> Vec<Candidate> {
    let versions = min_major..=MAX_VERSION;
    let mut found = Vec::new();
    for folder in path_folders() {
        let suffixed = |major| Candidate { path: folder.join(format!("{tool}-{major}")), major: Some(major) };
        found.extend(versions.clone().map(suffixed));
        found.push(Candidate { path: folder.join(tool), major: None });
    }
    let packaged =
        |major| Candidate { path: format!("/usr/lib/llvm-{major}/bin/{tool}").into(), major: Some(major) };
    found.extend(versions.map(packaged));
    found.retain(|candidate| candidate.path.is_file());
    found
}

/// In order of preference, as far as the first that is sure to do.
pub static LLC_CANDIDATES: LazyLock<Vec<Candidate>> = LazyLock::new(|| {
    if let Some(path) = settings::LLC.value() {
        return vec![Candidate { path, major: None }];
    }
    if let Some(path) = carried() {
        return vec![Candidate { path, major: Some(CARRIED_VERSION) }];
    }
    let mut candidates = preferred("llc");
    if candidates.iter().all(|candidate| candidate.major.is_none()) {
        candidates.extend(preferred("clang"));
    }
    candidates
});

/// Identifies the LLVM that [`Llc::find`] gives, without running any. A file's size and time of change tell apart even
/// two builds of one version, and are the same wherever a package is installed.
pub static FINGERPRINT: LazyLock<Key> = LazyLock::new(|| {
    // pip gives files the time of installing, so a cache that CI keeps would never serve. This one is a script that
    // names its release.
    if let Some(script) = carried().and_then(|path| fs::read(path).ok()) {
        return Key::of(script);
    }
    let describe = |Candidate { path, .. }: &Candidate| {
        let is_bare = path.parent() == Some(Path::new(""));
        let path = if is_bare { on_path(path)? } else { path.clone() }.canonicalize().ok()?;
        fs::metadata(&path).ok().map(|file| (path, file.len(), file.mtime()))
    };
    let mut files: Vec<_> = LLC_CANDIDATES.iter().filter_map(describe).collect();
    // Both `/usr/bin` and `/bin` may be on the path.
    files.dedup();
    Key::of(files)
});

/// The `clang` that came with the command, unless the user names another.
fn carried() -> Option<PathBuf> {
    let path = settings::CARRIED_LLVM.value()?.join("clang");
    (settings::LLC.value().is_none() && path.is_file()).then_some(path)
}

pub fn find_llc() -> Result<Llc, NotFound> {
    if let Some(path) = settings::LLC.value() {
        let unusable = |why: String| NotFound(format!("COXA_LLC is {}, which {why}", path.display()));
        return match ask_version(&path) {
            Ok(major) if major >= MIN_LLC_VERSION => Ok(Llc { path, major }),
            Ok(major) => Err(unusable(format!("is LLVM {major}; Coxa needs {MIN_LLC_VERSION} or later"))),
            Err(why) => Err(unusable(why)),
        };
    }
    let usable = |Candidate { path, major }: &Candidate| {
        let major = major.or_else(|| ask_version(path).ok()).filter(|&major| major >= MIN_LLC_VERSION)?;
        Some(Llc { path: path.clone(), major })
    };
    LLC_CANDIDATES.iter().find_map(usable).ok_or_else(|| {
        NotFound(format!(
            "no llc or clang of LLVM {MIN_LLC_VERSION} or later was found; install one, or set COXA_LLC"
        ))
    })
}

/// Prefers the `lld` of the same release, since an older one may not know `llc`'s objects.
pub fn find_linker(llc: &Llc) -> Result<PathBuf, NotFound> {
    let major = llc.major;
    let beside =
        llc.path.canonicalize().ok().map(|path| path.with_file_name("ld.lld")).filter(|path| path.is_file());
    beside.or_else(|| on_path(format!("ld.lld-{major}"))).or_else(|| on_path("ld.lld")).ok_or_else(|| {
        NotFound(format!("no ld.lld was found; install it, as `apt install lld-{major}` does"))
    })
}

fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    path_folders().into_iter().map(|folder| folder.join(&name)).find(|path| path.is_file())
}

/// The newest whose version is known, or else all the others.
fn preferred(tool: &str) -> Vec<Candidate> {
    let mut all = candidates(tool, MIN_LLC_VERSION);
    // Of equals, `max_by_key` takes the last.
    if let Some(newest) =
        all.iter().rev().filter(|found| found.major.is_some()).max_by_key(|found| found.major)
    {
        return vec![newest.clone()];
    }
    let roots = rocm::named_root().into_iter().chain([rocm::DEFAULT_ROOT.into()]);
    let rocms = roots.filter_map(|root| {
        rocm::llvm_folders(&root).map(|folder| folder.join(tool)).into_iter().find(|path| path.is_file())
    });
    all.extend(rocms.map(|path| Candidate { path, major: None }));
    all
}

fn ask_version(path: &Path) -> Result<u32, String> {
    let mut command = child::detached_command(path);
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|error| format!("cannot be run: {error}"))?;
    let mut text = String::new();
    if let Some(mut output) = child.stdout.take() {
        _ = output.read_to_string(&mut text);
    }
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
