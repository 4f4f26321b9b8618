//! Picks a clang, HIP headers and device libraries that work together.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::clang::Clang;
use crate::rocm::{DeviceLibraries, HipVersion, Rocm};

const HOW_TO_INSTALL: &str = "On Debian or Ubuntu, `sudo apt install hipcc` installs all three; \
    or set ROCM_PATH to a ROCm installation";

#[derive(Clone, Debug, Hash)]
pub struct Toolchain {
    pub(crate) rocm: Rocm,
    pub(crate) hip_version: HipVersion,
    pub(crate) clang: Clang,
    pub(crate) libraries: DeviceLibraries,
}

/// What was looked at, why each would not do, and what to install.
#[derive(Clone, Debug)]
pub struct MissingToolchain {
    processor: String,
    rejections: Vec<String>,
}

impl Toolchain {
    /// Takes the installation that the user named if it will do, else the newest that will.
    pub fn find(processor: &str) -> Result<Self, MissingToolchain> {
        Self::find_reading(processor, 0)
    }

    /// As [`find`](Self::find), with a clang that reads the bitcode of LLVM `oldest_llvm`.
    pub(crate) fn find_reading(processor: &str, oldest_llvm: u32) -> Result<Self, MissingToolchain> {
        let mut installed = Rocm::installed();
        installed.sort_by_cached_key(|rocm| std::cmp::Reverse(rocm.version()));
        let mut rejections = Vec::new();
        for rocm in Rocm::named().into_iter().chain(installed) {
            match Self::from_rocm(&rocm, processor, oldest_llvm) {
                Ok(toolchain) => return Ok(toolchain),
                Err(reason) => rejections.push(format!("{} {reason}", rocm.root.display())),
            }
        }
        Err(MissingToolchain { processor: processor.into(), rejections })
    }

    fn from_rocm(rocm: &Rocm, processor: &str, oldest_llvm: u32) -> Result<Self, String> {
        let hip_version = rocm.version().ok_or("has no HIP headers")?;
        let clangs = Clang::candidates(Some(rocm));
        let mut reason = "has no device libraries".to_owned();
        for libraries in rocm.device_libraries() {
            if !libraries.for_processor(processor).exists() {
                reason = format!("has device libraries that are too old for {processor}");
                continue;
            }
            let needed = libraries.llvm_version.max(oldest_llvm);
            if let Some(clang) = clangs.iter().find(|clang| clang.version >= needed) {
                return Ok(Self { rocm: rocm.clone(), hip_version, clang: clang.clone(), libraries });
            }
            reason = match clangs.iter().map(|clang| clang.version).max() {
                Some(newest) => {
                    format!("needs LLVM {needed} or later, but the newest clang with lld is {newest}")
                }
                None => format!("needs clang-{needed} and lld-{needed}, or later ones"),
            };
        }
        Err(reason)
    }

    /// Points clang at the headers and device libraries, wherever it would look by itself.
    pub(crate) fn clang_arguments(&self) -> Vec<OsString> {
        let option = |name: &str, path: &Path| [name.as_ref(), path.as_os_str()].join("=".as_ref());
        // The system's include folder must stay behind clang's own.
        let include = if self.rocm.is_system() { "-idirafter" } else { "-isystem" };
        vec![
            option("--rocm-path", &self.rocm.root),
            option("--hip-device-lib-path", &self.libraries.folder),
            format!("--hip-version={}", self.hip_version).into(),
            include.into(),
            self.include_folder().into(),
        ]
    }

    pub(crate) fn include_folder(&self) -> PathBuf {
        self.rocm.root.join("include")
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.rocm.root.display();
        let clang = self.clang.path.display();
        write!(formatter, "HIP {} in {root}, with clang {} ({clang})", self.hip_version, self.clang.version)
    }
}

impl fmt::Display for MissingToolchain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "compiling for {} needs clang, HIP's headers and the device libraries",
            self.processor
        )?;
        match self.rejections.join("; ") {
            reasons if reasons.is_empty() => write!(formatter, ", and none were found. {HOW_TO_INSTALL}"),
            reasons => write!(formatter, ": {reasons}. {HOW_TO_INSTALL}"),
        }
    }
}

impl std::error::Error for MissingToolchain {}
