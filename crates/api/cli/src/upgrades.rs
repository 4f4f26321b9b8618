//! Retires the unpacked builds that no installed command is any more.
//!
//! A retired build's folder becomes a link to the current one. So a shell that evaluated `coxa env`, or a build folder
//! that CMake configured, goes on with the new libraries.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use crate::overlay;
use crate::unpack::{
    HIP_RUNTIME, HSA_FOLDER, HSA_LIBRARY, Installation, LIBRARY_FOLDER, create_folder, entries, hash_of,
};

/// A build's folder with a claim by each command that has used it: the machine, the command's state, and its path.
const CLAIMS: &str = "claims";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a build is kept when its command cannot be seen: one on another machine that shares the folder, or one that
/// made no claim.
const UNSEEN_LIFE: Duration = DAY.saturating_mul(30);
/// The links form chains, and the kernel follows no more than 40 in one path.
const MAX_LINKS: usize = 16;

/// Says that this command uses the build.
pub fn claim(build: &Path) -> io::Result<()> {
    let (machine, command) = (machine(), env::current_exe()?);
    let file = build.join(CLAIMS).join(format!("{:016x}", hash_of((&machine, &command))));
    let claim = claim_by(&machine, &command, build)?;
    if age(&file) < DAY && fs::read(&file).is_ok_and(|old| old == claim) {
        return Ok(());
    }
    create_folder(&build.join(CLAIMS))?;
    let mut new = tempfile::NamedTempFile::new_in(build)?;
    io::Write::write_all(&mut new, &claim)?;
    new.persist(file).map(drop).map_err(|failure| failure.error)
}

fn claim_by(machine: &[u8], command: &Path, build: &Path) -> io::Result<Vec<u8>> {
    let file = fs::metadata(command)?;
    let state = format!("{:?} {} {}.{}", build.file_name(), file.len(), file.mtime(), file.mtime_nsec());
    Ok([machine, state.as_bytes(), command.as_os_str().as_bytes()].join(&0))
}

fn machine() -> Vec<u8> {
    fs::read("/proc/sys/kernel/hostname").unwrap_or_default()
}

/// Tidies the folder that holds the current build.
pub fn retire_others(installation: &Installation) -> io::Result<()> {
    let current = installation.folder();
    let (Some(parent), Some(name)) = (current.parent(), current.file_name()) else { return Ok(()) };
    let lock = File::open(parent)?;
    lock.try_lock()?;
    let others = entries(parent).filter(|path| path != current && Installation::is_build_name(path));
    let (mut links, builds): (Vec<_>, Vec<_>) = others.partition(|path| path.is_symlink());
    for build in builds.into_iter().filter(|build| !is_wanted(build) && !is_running(build)) {
        // What the old build made on demand must be there too, for the paths that lead to it.
        if build.join(HSA_FOLDER).exists() {
            installation.hsa()?;
        }
        for base in entries(&build).filter_map(|folder| overlay::base_under(&folder)) {
            overlay::prepare(installation, &base)?;
        }
        // The first release's command would write its files through a link.
        let knows_links = build.join(CLAIMS).exists();
        // It is moved first, so that the name is never without files for long.
        let removed = tempfile::tempdir_in(parent)?;
        fs::rename(&build, removed.path().join(name))?;
        if knows_links {
            symlink(name, &build)?;
            links.push(build);
        }
    }
    links.sort_by_cached_key(|link| age(link));
    links.iter().skip(MAX_LINKS).try_for_each(fs::remove_file)
}

fn is_wanted(build: &Path) -> bool {
    let machine = machine();
    let holds = |file: &PathBuf| {
        let claim = fs::read(file).unwrap_or_default();
        match claim.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
            [claimed_on, _, command] if claimed_on == machine => {
                claim_by(&machine, OsStr::from_bytes(command).as_ref(), build).is_ok_and(|now| now == claim)
            }
            _ => age(file) < UNSEEN_LIFE,
        }
    };
    let claims: Vec<_> = entries(&build.join(CLAIMS)).collect();
    if claims.is_empty() { age(build) < UNSEEN_LIFE } else { claims.iter().any(holds) }
}

/// A process that has loaded a build's runtime may yet load its other libraries, which fit no other build.
fn is_running(build: &Path) -> bool {
    let name = build.file_name().unwrap_or_default().display();
    let runtimes =
        [format!("/{name}/{LIBRARY_FOLDER}/{HIP_RUNTIME}"), format!("/{name}/{HSA_FOLDER}/{HSA_LIBRARY}")];
    entries(Path::new("/proc")).filter_map(|process| fs::read(process.join("maps")).ok()).any(|maps| {
        let maps = String::from_utf8_lossy(&maps);
        runtimes.iter().any(|runtime| maps.contains(runtime))
    })
}

fn age(path: &Path) -> Duration {
    let modified = fs::symlink_metadata(path).and_then(|file| file.modified());
    modified.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
}
