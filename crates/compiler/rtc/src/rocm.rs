//! Finds installations of ROCm, or of the parts of it that a distribution packages.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use coxa_host::{rocm, settings};

use crate::bitcode::producer_version;

/// A folder laid out like `/opt/rocm`, which may lack any part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rocm {
    pub root: PathBuf,
}

/// The bitcode of the math and runtime functions that kernels call.
#[derive(Clone, Debug, Hash)]
pub(crate) struct DeviceLibraries {
    pub folder: PathBuf,
    pub llvm_version: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HipVersion(pub(crate) [u32; 3]);

impl Rocm {
    /// The installation that the user's variables name.
    pub fn named() -> Option<Self> {
        rocm::named_root().map(|root| Self { root })
    }

    /// Those in the usual places that have HIP's headers, in the order in which other tools look.
    pub fn installed() -> Vec<Self> {
        let script_toolchain =
            settings::HIP_TOOLCHAIN.value().or_else(|| Some(env::home_dir()?.join(".cache/hip-toolchain")));
        let roots = [
            Some(rocm::DEFAULT_ROOT.into()),
            env::var_os("CONDA_PREFIX").map(PathBuf::from),
            Some("/usr/local".into()),
            Some("/usr".into()),
            script_toolchain.map(|folder| folder.join("rocm6")),
        ];
        roots
            .iter()
            .flatten()
            .filter_map(|root| Some(Self { root: rocm::real_root(root)? }))
            .filter(|rocm| rocm.version().is_some())
            .collect()
    }

    /// Whether its files are mixed in with the rest of the system's.
    pub fn is_system(&self) -> bool {
        self.root.starts_with("/usr") && self.root.components().count() <= 3
    }

    pub fn version(&self) -> Option<HipVersion> {
        let header = fs::read_to_string(self.root.join("include/hip/hip_version.h")).ok()?;
        let number = |part| {
            let (_, rest) = header.split_once(&format!("#define HIP_VERSION_{part}"))?;
            rest.split_whitespace().next()?.parse().ok()
        };
        Some(HipVersion([number("MAJOR")?, number("MINOR")?, number("PATCH")?]))
    }

    /// The `amdgcn` folder that holds the oldest of its device libraries, which the most compilers can read.
    pub fn device_library_parent(&self) -> Option<PathBuf> {
        let oldest = self.device_libraries().into_iter().min_by_key(|libraries| libraries.llvm_version)?;
        oldest.folder.parent().map(Into::into)
    }

    pub(crate) fn device_libraries(&self) -> Vec<DeviceLibraries> {
        let mut parents: Vec<_> = ["", "lib", "lib/x86_64-linux-gnu"].map(|part| self.root.join(part)).into();
        // Newer packages put them in the resource folder of the clang that built them.
        let is_llvm =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("llvm"));
        for llvm in ["lib", "lib64"].iter().flat_map(|part| children(&self.root.join(part))).filter(is_llvm) {
            parents.extend(children(&llvm.join("lib/clang")).into_iter().flat_map(|it| [it.join("lib"), it]));
        }
        parents.extend(children(&self.root.join("lib/clang")));
        parents.iter().filter_map(|parent| DeviceLibraries::at(parent.join("amdgcn/bitcode"))).collect()
    }
}

impl DeviceLibraries {
    fn at(folder: PathBuf) -> Option<Self> {
        let mut start = [0; 128];
        File::open(folder.join("ocml.bc")).ok()?.read_exact(&mut start).ok()?;
        Some(Self { llvm_version: producer_version(&start)?, folder })
    }

    /// The library that tells the others which processor they run on.
    pub fn for_processor(&self, processor: &str) -> PathBuf {
        self.folder.join(format!("oclc_isa_version_{}.bc", processor.trim_start_matches("gfx")))
    }
}

impl HipVersion {
    pub fn major(self) -> u32 {
        self.0[0]
    }
}

impl fmt::Display for HipVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}
