//! The folder that programs get as `ROCM_PATH`: Coxa's libraries and tools, laid over the machine's own ROCm.
//!
//! It is made of symbolic links, so headers, compilers and libraries such as `libamd_comgr.so` stay in reach.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use coxa_host::private;
use coxa_host::rocm::{self, OVERLAY_MARKER};
use coxa_rtc::{HipVersion, Rocm};

use crate::unpack::{
    HSA_BESIDE_HIP, HSA_LIBRARY, Installation, create_folder, entries, hash_of, link, write_missing,
};

/// Each folder of the real ROCm that is linked entry by entry, and the overlay's folder that gets the links.
/// The last is Debian's.
const MERGED_FOLDERS: [(&str, &str); 5] = [
    ("bin", "bin"),
    ("include", "include"),
    ("lib", "lib"),
    ("lib/cmake", "lib/cmake"),
    ("lib/x86_64-linux-gnu", "lib"),
];

const BASE_LINK: &str = ".base";

const HIP_LANGUAGE_FOLDER: &str = "cmake/hip-lang";
pub const HIP_LANGUAGE: (&str, &[u8]) =
    ("hip-lang-config.cmake", include_bytes!("../tools/hip-lang-config.cmake"));

/// The prefixes of ROCm's file names, after any `lib`. Nothing else is linked from the system's folders, because a
/// second path to the C library's headers would change the order in which compilers search them.
const ROCM_PREFIXES: [&str; 14] = [
    "amd",
    "clang",
    "cmake",
    "half",
    "hip",
    "hsa",
    "ld.lld",
    "lld",
    "llvm",
    "miopen",
    "rccl",
    "roc",
    "thrust",
    "x86_64-linux-gnu",
];

/// The machine's own ROCm: the one that the user names, else the one whose `hipcc` would run. That compiler would
/// otherwise take the headers and the clang of another from `ROCM_PATH`.
pub fn base(program: Option<&Path>) -> Rocm {
    let of_program = || rocm_of(program.filter(|program| program.ends_with("hipcc"))?);
    // AMD's own packages come before a distribution's, as they do for clients.
    let on_path = || rocm_of(&which::which("hipcc").ok()?).filter(|rocm| !rocm.is_system());
    let found = Rocm::named().or_else(of_program).or_else(on_path);
    // A distribution may have ROCm's libraries in `/usr` without the headers that `Rocm::installed` looks for.
    found.or_else(|| Rocm::installed().into_iter().next()).unwrap_or(Rocm { root: "/usr".into() })
}

fn rocm_of(hipcc: &Path) -> Option<Rocm> {
    let with_headers =
        |root: &Path| Some(Rocm { root: rocm::real_root(root)? }).filter(|it| it.version().is_some());
    let hipcc = hipcc.canonicalize().ok()?;
    with_headers(hipcc.parent()?.parent()?).or_else(|| {
        // In a Python environment, both are scripts that start the real ones.
        let mut hipconfig = Command::new(hipcc.with_file_name("hipconfig"));
        let answer = hipconfig.arg("--rocmpath").env_remove("ROCM_PATH").output().ok()?;
        with_headers(OsStr::from_bytes(answer.stdout.trim_ascii()).as_ref())
    })
}

pub fn prepare(installation: &Installation, base: &Rocm) -> io::Result<PathBuf> {
    let major = base.version().map(HipVersion::major);
    let overlay = installation.folder().join(format!("rocm-{:08x}", hash_of((base, major)) as u32));

    for (_, into) in MERGED_FOLDERS {
        create_folder(&overlay.join(into))?;
    }

    // The marker records the state of the base, so that what is installed there later gets a link too.
    let folders = MERGED_FOLDERS.map(|(part, _)| base.root.join(part));
    let times = folders.map(|folder| fs::metadata(folder).and_then(|it| it.modified()).ok());
    let state = format!("{times:?}");
    let marker = overlay.join(OVERLAY_MARKER);
    let recorded = fs::read_to_string(&marker);
    if recorded.as_ref().is_ok_and(|recorded| *recorded == state) {
        return Ok(overlay);
    }
    match link_all(installation, base, major, &overlay).and_then(|()| fs::write(marker, state)) {
        // An earlier layout is good enough in a folder that has become read-only.
        Err(error) if recorded.is_err() => Err(error),
        _ => Ok(overlay),
    }
}

/// The ROCm that a folder lies over, if it is an overlay.
pub fn base_under(overlay: &Path) -> Option<Rocm> {
    Some(Rocm { root: fs::read_link(overlay.join(BASE_LINK)).ok()? })
}

/// `hipcc` puts `ROCM_PATH` in shell commands with no quotes. So a path that would need them is given by way of a link
/// in the temporary folder, if one can be made.
pub fn for_shells(overlay: PathBuf) -> PathBuf {
    let is_plain = |byte: &u8| !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-+@=,".contains(byte);
    let by_link = || {
        let builds = overlay.ancestors().nth(2)?;
        let folder = private::temporary_folder(&env::temp_dir());
        let alias = folder.join(format!("home-{:016x}", hash_of(builds)));
        private::create_folder(&folder, 0o700).ok().and_then(|()| link(builds, &alias).ok())?;
        Some(alias.join(overlay.strip_prefix(builds).ok()?))
    };
    if overlay.as_os_str().as_bytes().iter().all(is_plain) { overlay } else { by_link().unwrap_or(overlay) }
}

/// An existing link is never replaced, so the files that are linked first hide the others.
fn link_all(installation: &Installation, base: &Rocm, major: Option<u32>, overlay: &Path) -> io::Result<()> {
    link_entries(&installation.tools(), &overlay.join("bin"), |_| true)?;
    // A program that is linked here must ask for the version of HIP whose headers it was compiled with.
    for name in ["libamdhip64.so", "libhiprtc.so"] {
        let versioned = major.map(|major| installation.libraries().join(format!("{name}.{major}")));
        versioned.filter(|it| it.exists()).map_or(Ok(()), |it| link(&it, &overlay.join("lib").join(name)))?;
    }
    // Its RUNPATH may name this folder, and must not lead it to Coxa when it is started without the command. So under
    // these names the real libraries come first.
    let is_soname = |name: &OsStr| {
        [&b"libamdhip64.so."[..], b"libhiprtc.so."].iter().any(|it| name.as_bytes().starts_with(it))
    };
    link_entries(&installation.libraries(), &overlay.join("lib"), |name| !is_soname(name))?;
    let is_rocm = |name: &OsStr| {
        let name = name.to_string_lossy().to_lowercase();
        !base.is_system()
            || ROCM_PREFIXES.iter().any(|prefix| name.trim_start_matches("lib").starts_with(prefix))
    };
    for (from, into) in MERGED_FOLDERS {
        link_entries(&base.root.join(from), &overlay.join(into), is_rocm)?;
    }
    link_entries(&installation.libraries(), &overlay.join("lib"), is_soname)?;
    let has_language = |folder: &str| base.root.join(folder).join(HIP_LANGUAGE_FOLDER).exists();
    if has_language("lib/x86_64-linux-gnu") && !has_language("lib") {
        write_missing(&overlay.join("lib").join(HIP_LANGUAGE_FOLDER), &[HIP_LANGUAGE])?;
    }
    // Some clients list the folder to learn whether there is an HSA. A real one stays, for `--device amd`.
    link(&installation.libraries().join(HSA_BESIDE_HIP), &overlay.join("lib").join(HSA_LIBRARY))?;
    link(&base.root, &overlay.join(BASE_LINK))?;
    link_entries(&base.root, overlay, |_| true)?;
    // Given a `ROCM_PATH`, clang looks for the device libraries only there, and not in its own folder.
    base.device_library_parent().map_or(Ok(()), |folder| link(&folder, &overlay.join("amdgcn")))
}

fn link_entries(from: &Path, into: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> io::Result<()> {
    entries(from).try_for_each(|path| match path.file_name() {
        Some(name) if is_wanted(name) => link(&path, &into.join(name)),
        _ => Ok(()),
    })
}
