//! The folder that programs get as `ROCM_PATH`: Coxa's libraries and tools, laid over the machine's own ROCm.
//!
//! It is made of symbolic links, so headers, compilers and libraries such as `libamd_comgr.so` stay in reach.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use coxa_rtc::{OVERLAY_MARKER, Rocm};

use crate::unpack::Installation;

/// Debian keeps ROCm's libraries here, among all the others.
const SYSTEM_LIBRARIES: &str = "lib/x86_64-linux-gnu";
const ROCM_LIBRARY_PREFIXES: [&str; 7] =
    ["libamd", "libhip", "libhsa", "libMIOpen", "librccl", "libroc", "roc"];

pub fn prepare(installation: &Installation, base: &Rocm) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    base.hash(&mut hasher);
    let overlay = installation.folder().join(format!("rocm-{:08x}", hasher.finish() as u32));

    // The marker records the state of the base, so that what is installed there later gets a link too.
    let folders = ["", "bin", "lib", SYSTEM_LIBRARIES].map(|part| base.root.join(part));
    let times = folders.map(|folder| fs::metadata(folder).and_then(|it| it.modified()).ok());
    let state = format!("{times:?}");
    let marker = overlay.join(OVERLAY_MARKER);
    let recorded = fs::read_to_string(&marker);
    if recorded.as_ref().is_ok_and(|recorded| *recorded == state) {
        return Ok(overlay);
    }
    match link_all(installation, base, &overlay).and_then(|()| fs::write(marker, state)) {
        // An earlier layout is good enough in a folder that has become read-only.
        Err(error) if recorded.is_err() => Err(error),
        _ => Ok(overlay),
    }
}

/// The first link to get a name keeps it.
fn link_all(installation: &Installation, Rocm { root }: &Rocm, overlay: &Path) -> io::Result<()> {
    let (bin, lib) = (overlay.join("bin"), overlay.join("lib"));
    link_entries(&installation.tools(), &bin, |_| true)?;
    link_entries(&installation.libraries(), &lib, |_| true)?;
    link(root, &overlay.join(".base"))?;
    link_entries(root, overlay, |_| true)?;
    link_entries(&root.join("bin"), &bin, |_| true)?;
    link_entries(&root.join("lib"), &lib, |_| true)?;
    link_entries(&root.join(SYSTEM_LIBRARIES), &lib, |name| {
        ROCM_LIBRARY_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
    })
}

fn link_entries(from: &Path, into: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> io::Result<()> {
    fs::create_dir_all(into)?;
    let entries = fs::read_dir(from).into_iter().flatten().flatten();
    entries
        .filter(|entry| is_wanted(&entry.file_name()))
        .try_for_each(|entry| link(&entry.path(), &into.join(entry.file_name())))
}

fn link(target: &Path, name: &Path) -> io::Result<()> {
    match symlink(target, name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
