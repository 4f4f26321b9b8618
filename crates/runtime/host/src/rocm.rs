//! Where the machine's ROCm is.

use std::path::{Path, PathBuf};

use crate::settings::{HIP_PATH, ROCM, ROCM_HOME, ROCM_PATH};

/// Where AMD's packages install it.
pub const DEFAULT_ROOT: &str = "/opt/rocm";

/// A file in the `ROCM_PATH` that `coxa run` makes, which is only a view of another installation.
pub const OVERLAY_MARKER: &str = ".coxa-overlay";

/// The installation that the user's variables name.
pub fn named_root() -> Option<PathBuf> {
    [&ROCM_PATH, &HIP_PATH, &ROCM_HOME, &ROCM].into_iter().find_map(|setting| real_root(&setting.value()?))
}

/// The canonical path of a folder, unless it is missing or is Coxa's overlay.
pub fn real_root(folder: &Path) -> Option<PathBuf> {
    folder.canonicalize().ok().filter(|root| root.is_dir() && !root.join(OVERLAY_MARKER).exists())
}

/// Where an installation may keep LLVM's programs.
pub fn llvm_folders(root: &Path) -> [PathBuf; 4] {
    ["llvm/bin", "lib/llvm/bin", "bin", "../llvm/bin"].map(|folder| root.join(folder))
}
