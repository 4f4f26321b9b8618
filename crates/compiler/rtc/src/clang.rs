//! Finds the clangs on this machine, and their versions, without running them.

use std::path::{Path, PathBuf};

use coxa_compile::llvm;
use coxa_host::rocm::llvm_folders;
use coxa_host::settings;

use crate::rocm::{Rocm, children};

/// The first version whose suffixed name, `clang-14`, is looked for.
const MIN_VERSION: u32 = 14;

/// A clang with a linker beside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Clang {
    pub path: PathBuf,
    pub linker: PathBuf,
    pub version: u32,
}

impl Clang {
    /// The one that `COXA_CLANG` names, which is then the only choice. Otherwise the installation's own,
    /// then the system's from oldest to newest.
    pub fn candidates(rocm: Option<&Rocm>) -> Vec<Self> {
        if let Some(named) = settings::CLANG.value() {
            let on_path = llvm::path_folders().into_iter().map(|folder| folder.join(&named));
            return [named.clone()].into_iter().chain(on_path).find_map(Self::at).into_iter().collect();
        }
        let system = llvm::candidates("clang", MIN_VERSION).into_iter();
        let mut system: Vec<_> = system.filter_map(|candidate| Self::at(candidate.path)).collect();
        system.sort_by_key(|clang| clang.version);

        let separate = rocm.filter(|rocm| !rocm.is_system()).into_iter();
        let own = separate.flat_map(|rocm| llvm_folders(&rocm.root)).map(|folder| folder.join("clang"));
        own.filter_map(Self::at).chain(system).collect()
    }

    fn at(path: PathBuf) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let folder = path.parent()?;
        let linker = Some(folder.join("ld.lld")).filter(|linker| linker.exists())?;
        Some(Self { version: version_of(folder.parent()?)?, linker, path })
    }
}

/// Clang's own headers are in a folder named after its version.
fn version_of(prefix: &Path) -> Option<u32> {
    let folders = ["lib/clang", "lib64/clang"].iter().flat_map(|part| children(&prefix.join(part)));
    let with_headers = folders.filter(|folder| folder.join("include").is_dir());
    with_headers.filter_map(|folder| folder.file_name()?.to_str()?.split('.').next()?.parse().ok()).max()
}
