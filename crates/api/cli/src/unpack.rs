//! Writes the libraries and tools that the command carries to a folder of the user's.

use std::env;
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use coxa_host::private;

use crate::{overlay, upgrades};

include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

const AGENT_ENUMERATOR: &[u8] = include_bytes!("../tools/rocm_agent_enumerator");
const LSMOD: (&str, &[u8]) = ("lsmod", include_bytes!("../tools/lsmod"));
const TOOLS: &[(&str, &[u8])] = &[
    ("amdgpu-arch", AGENT_ENUMERATOR),
    ("hipconfig", include_bytes!("../tools/hipconfig")),
    LSMOD,
    ("offload-arch", AGENT_ENUMERATOR),
    ("rocm_agent_enumerator", AGENT_ENUMERATOR),
    (VALGRIND_SUPPRESSIONS, include_bytes!("../tools/valgrind.supp")),
];

pub const VALGRIND_SUPPRESSIONS: &str = "coxa-valgrind.supp";

pub const LIBRARY_FOLDER: &str = "lib";
pub const HSA_FOLDER: &str = "hsa";

pub const HIP_RUNTIME: &str = "libcoxa_hip.so";
pub const HSA_LIBRARY: &str = "libhsa-runtime64.so.1";
pub const HSA_BESIDE_HIP: &str = "libcoxa_hsa.so";
pub const KFD_LIBRARY: &str = "libcoxa_kfd.so";
pub const AUDIT_LIBRARY: &str = "libcoxa_audit.so";

/// The dynamic loader replaces this in a path with the name of the process's platform.
/// Where make or a shell expands it to nothing, the path is still right.
const PLATFORM: &str = "${PLATFORM}";
/// The names that glibc has for x86-64, and the word itself for programs that take the path as it is.
const OWN_PLATFORMS: [&str; 4] = ["x86_64", "haswell", "xeon_phi", PLATFORM];
/// A 32-bit child is given a library that does nothing, where the loader would complain of ours.
const I386_PLATFORM: &str = "i686";
const I386_LIBRARY: &str = "libcoxa_i386.so";

/// glibc silently ignores a longer entry in `LD_AUDIT`.
const MAX_AUDIT_PATH_BYTES: usize = 254;

/// Whatever the umask, only this user can change what is unpacked.
const MODE: u32 = 0o755;

/// The files of this build of Coxa. They are outside the cache, because the paths that `coxa env` prints must
/// survive clearing it.
pub struct Installation(PathBuf);

impl Installation {
    /// Uses the first folder that works, and repairs any file that is missing, truncated or writable by others.
    pub fn unpack() -> anyhow::Result<Self> {
        let hash = hash_of((LIBRARIES_HASH, TOOLS, overlay::HIP_LANGUAGE));
        let build = format!("{}-{hash:016x}", env!("CARGO_PKG_VERSION"));
        let mut failures = Vec::new();
        for parent in parent_folders() {
            let installation = Self(parent.join(&build));
            let is_new = !installation.0.exists();
            if let Err(error) = installation.write(&parent) {
                failures.push(format!("{}: {error:#}", parent.display()));
                continue;
            }
            if let Some(failure) = failures.first().filter(|_| is_new) {
                eprintln!("coxa: warning: the libraries go in {}, and not in {failure}", parent.display());
            }
            // A folder that has become read-only still serves.
            _ = upgrades::claim(&installation.0).and_then(|()| upgrades::retire_others(&installation));
            return Ok(installation);
        }
        bail!(
            "cannot unpack Coxa's libraries; set XDG_DATA_HOME to a folder that only you can write ({})",
            failures.join("; ")
        )
    }

    /// Whether some build of Coxa was unpacked at `folder`, which need not exist any more.
    pub fn is_build(folder: &Path) -> bool {
        let parent = folder.parent().and_then(Path::file_name).unwrap_or_default();
        parent.as_bytes().starts_with(b"coxa") && Self::is_build_name(folder)
    }

    /// A build is named by its version and a hash.
    pub fn is_build_name(folder: &Path) -> bool {
        let parts = folder.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
        parts.is_some_and(|(version, hash)| {
            version.starts_with(char::is_numeric) && hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok()
        })
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub fn libraries(&self) -> PathBuf {
        self.0.join(LIBRARY_FOLDER)
    }

    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    /// Writes the files of `--hsa`, and returns their folder. The audit library redirects only to the folders that
    /// `LD_AUDIT` names, so this one has a copy of its own.
    pub fn hsa(&self) -> io::Result<PathBuf> {
        let folder = self.0.join(HSA_FOLDER);
        let names = [HSA_LIBRARY, AUDIT_LIBRARY];
        let libraries = LIBRARIES.iter().filter(|(name, _)| names.contains(name));
        write_missing(&folder, &libraries.copied().chain([LSMOD]).collect::<Vec<_>>())?;
        link(HSA_LIBRARY.as_ref(), &folder.join("libhsa-runtime64.so"))?;
        Ok(folder)
    }

    /// The path for a library that every process loads, whether it has 64 bits or 32.
    pub fn for_any_platform(&self, folder: &str, library: &str) -> PathBuf {
        self.0.join(PLATFORM).join(folder).join(library)
    }

    fn write(&self, parent: &Path) -> anyhow::Result<()> {
        let audit_path = self.for_any_platform(LIBRARY_FOLDER, AUDIT_LIBRARY).into_os_string();
        ensure!(audit_path.len() <= MAX_AUDIT_PATH_BYTES, "the path is too long for the dynamic loader");
        let is_special = |byte| b":;$".contains(byte);
        ensure!(
            !parent.as_os_str().as_bytes().iter().any(is_special),
            "the dynamic loader cannot take `:`, `;` or `$`"
        );
        private::create_folder(parent, 0o700)?;
        ensure!(allows_execution(parent)?, "it is mounted noexec");
        // This build was retired, and has been installed again.
        if self.0.is_symlink() {
            fs::remove_file(&self.0).ok();
        }
        let libraries = LIBRARIES.iter().filter(|(name, _)| ![HSA_LIBRARY, I386_LIBRARY].contains(name));
        write_missing(&self.libraries(), &libraries.copied().collect::<Vec<_>>())?;
        write_missing(&self.tools(), TOOLS)?;
        Ok(self.write_platforms()?)
    }

    fn write_platforms(&self) -> io::Result<()> {
        OWN_PLATFORMS.iter().try_for_each(|name| link(".".as_ref(), &self.0.join(name)))?;
        let folder = self.0.join(I386_PLATFORM);
        let stubs = LIBRARIES.iter().filter(|(name, _)| *name == I386_LIBRARY);
        let stubs = stubs.flat_map(|&(_, stub)| [(AUDIT_LIBRARY, stub), (KFD_LIBRARY, stub)]);
        write_missing(&folder, &stubs.collect::<Vec<_>>())?;
        [LIBRARY_FOLDER, HSA_FOLDER].iter().try_for_each(|name| link(".".as_ref(), &folder.join(name)))
    }
}

/// For the names of files and folders.
pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A folder that cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// A name that is taken stays as it is.
pub fn link(target: &Path, name: &Path) -> io::Result<()> {
    match symlink(target, name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

fn parent_folders() -> impl Iterator<Item = PathBuf> {
    let data_home = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let data_home = data_home.or_else(|| Some(env::home_dir()?.join(".local/share")));
    let temporary = [env::temp_dir(), "/var/tmp".into()].map(|folder| private::temporary_folder(&folder));
    data_home.map(|folder| folder.join("coxa")).into_iter().chain(temporary).filter(|path| path.is_absolute())
}

/// Makes a folder of the installation, or checks the one that is there.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    private::create_folder(folder, MODE).map_err(io::Error::other)
}

pub fn write_missing(folder: &Path, files: &[(&str, &[u8])]) -> io::Result<()> {
    let is_missing = |(name, contents): &&(&str, &[u8])| {
        let path = folder.join(name);
        let is_intact = |file: fs::Metadata| {
            file.len() == contents.len() as u64 && private::check_file(&path, &file).is_ok()
        };
        !fs::symlink_metadata(&path).is_ok_and(is_intact)
    };
    create_folder(folder)?;
    if !files.iter().any(|file| is_missing(&file)) {
        return Ok(());
    }
    // Many processes start at once under MPI. The lock lets one write, and the rename makes each file atomic.
    let lock = File::create(folder.with_file_name(".lock"))?;
    lock.lock()?;
    let unfinished = folder.with_file_name(".unfinished");
    for (name, contents) in files.iter().filter(is_missing) {
        let written =
            File::options().write(true).create(true).truncate(true).mode(MODE).open(&unfinished).and_then(
                |mut file| {
                    file.write_all(contents)?;
                    file.set_permissions(Permissions::from_mode(MODE))
                },
            );
        if written.is_err() {
            fs::remove_file(&unfinished).ok();
        }
        written.and_then(|()| fs::rename(&unfinished, folder.join(name)))?;
    }
    Ok(())
}

fn allows_execution(folder: &Path) -> io::Result<bool> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the structure holds only integers, and both pointers are valid for the call.
    let (status, file_system) = unsafe {
        let mut file_system: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(path.as_ptr(), &mut file_system), file_system)
    };
    if status == 0 { Ok(file_system.f_flag & libc::ST_NOEXEC == 0) } else { Err(io::Error::last_os_error()) }
}
