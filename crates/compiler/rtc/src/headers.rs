//! Writes the headers that a caller holds in memory where `#include` finds them, and nowhere else.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::error::{Result, RtcError};

/// How many `..` one header's name can have.
const MAX_PARENTS: usize = 32;

#[derive(Clone, Debug, Hash)]
pub struct Header {
    pub name: PathBuf,
    pub text: Vec<u8>,
}

/// The folder that names are relative to, and the options that make clang look there.
pub(crate) fn write_all(headers: &[Header], root: &Path) -> Result<(PathBuf, Vec<OsString>)> {
    // The folder lies deep enough under `root` that no name can climb out.
    let parents =
        |header: &Header| header.name.components().filter(|&part| part == Component::ParentDir).count();
    let depth = headers.iter().map(parents).max().unwrap_or(0);
    if depth > MAX_PARENTS {
        return Err(RtcError::InvalidInput(format!(
            "a header's name has more than {MAX_PARENTS} `..` in it"
        )));
    }
    let folder = root.join("include").join("_/".repeat(depth));
    fs::create_dir_all(&folder)?;

    let mut options = vec!["-I".into(), folder.clone().into()];
    // The first header with a name is the one that counts.
    for (index, Header { name, text }) in headers.iter().enumerate().rev() {
        let path = if name.is_absolute() { root.join(format!("header-{index}")) } else { folder.join(name) };
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| RtcError::InvalidInput(format!("cannot write the header {name:?}: {error}")))?;
        if name.is_absolute() {
            let mapping = [name.as_os_str(), path.as_os_str()].join(";".as_ref());
            options.extend(["-Xclang".into(), "-remap-file".into(), "-Xclang".into(), mapping]);
        }
    }
    Ok((folder, options))
}
