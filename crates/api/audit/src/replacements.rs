//! Which of Coxa's libraries stands in for a name or a path.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_uint};

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};
use once_cell::race::OnceBox;
use rustix::fs::{self, Access, Dir, Mode, OFlags};

use crate::process;

/// The stages of a search, in order: the name as given, paths from the variable and the objects, and the system's.
const SEARCH_ORIGINAL: c_uint = 0x01;
const SEARCH_CACHE: c_uint = 0x08;

const REPLACED_STEMS: [&[u8]; 3] = [b"libamdhip64", b"libhiprtc", b"libhsa-runtime64"];
/// The names with no version.
const HIP_NAMES: [&[u8]; 2] = [b"libamdhip64.so", b"libhiprtc.so"];
const HSA_NAMES: [&[u8]; 2] = [b"libhsa-runtime64.so", b"libhsa-runtime64.so.1"];
/// It has a name of its own, so that `LD_LIBRARY_PATH` cannot lead to it where the real one is needed.
const HSA_BESIDE_HIP: &[u8] = b"libcoxa_hsa.so";
const HIP_RUNTIME: &[u8] = b"/libcoxa_hip.so";
const OWN_NAME: &[u8] = b"libcoxa_audit.so";

/// The length of the hash that wheel builders add to a library's name.
const HASH_DIGITS: usize = 8;

/// `asker` gives the path of the object that wants the library.
pub fn find<'a>(wanted: &CStr, stage: c_uint, asker: impl Fn() -> &'a CStr) -> Option<&'static CStr> {
    if !is_of_interest(wanted.to_bytes()) {
        return None;
    }
    let soname = soname_of(wanted.to_bytes());
    let file_name = soname.as_ref().map_or(wanted.to_bytes(), |soname| soname.as_bytes());
    if !HIP_NAMES.contains(&file_name) {
        let is_served_hsa = || HSA_NAMES.contains(&file_name) && !needs_real_hsa(asker());
        return own_library(file_name).or_else(|| is_served_hsa().then(|| own_library(HSA_BESIDE_HIP))?);
    }
    // Only a file that the loader would have opened can say which version the name stands for.
    soname.as_ref()?;
    if is_hip_7(wanted, file_name) {
        return own_library(&[file_name, b".7"].concat());
    }
    let is_one_of_several = stage != SEARCH_ORIGINAL && stage < SEARCH_CACHE;
    own_library(file_name).filter(|_| !is_one_of_several || fs::access(wanted, Access::EXISTS).is_ok())
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Coxa's own libraries need finding only by a name with no path.
fn is_of_interest(wanted: &[u8]) -> bool {
    REPLACED_STEMS.iter().any(|stem| base_name(wanted).starts_with(stem)) || wanted.starts_with(b"libcoxa_")
}

/// PyTorch's wheels carry HIP 7 under a name with no version. `--hip-version` has the last word.
fn is_hip_7(path: &CStr, file_name: &[u8]) -> bool {
    let has_soname = |file: &[u8]| {
        let sections = FileHeader64::parse(file).ok()?.sections(LittleEndian, file).ok()?;
        let names = sections.section_by_name(LittleEndian, b".dynstr")?.1.data(LittleEndian, file).ok()?;
        Some(names.split(|&byte| byte == 0).any(|name| name.strip_prefix(file_name) == Some(b".7")))
    };
    process::variable("COXA_HIP_VERSION").is_none_or(<[u8]>::is_empty)
        && process::with_file(path, has_soname).unwrap_or(false)
}

/// The `amd` device runs on the machine's own HSA, and so does whatever shares a process with it. A program may also
/// choose that device after it has started, which shows here only in who asks.
fn needs_real_hsa(asker: &CStr) -> bool {
    asker.to_bytes().ends_with(HIP_RUNTIME)
        || process::variable("COXA_DEVICE").is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(b"amd"))
}

/// The soname behind a path such as `torch/lib/libamdhip64-1a2b3c4d.so.6.4.43484`, where wheel builders
/// have added a hash.
///
/// A name with no slash gives `None`. The loader then searches for it, and the first path that it tries is replaced.
/// That way it records the library under the hashed name, which is the one that symbol versions refer to.
fn soname_of(path: &[u8]) -> Option<String> {
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    let (stem, version) = str::from_utf8(&path[slash + 1..]).ok()?.split_once(".so")?;
    let is_hash =
        |suffix: &str| suffix.len() == HASH_DIGITS && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    let stem = stem.rsplit_once('-').filter(|(_, suffix)| is_hash(suffix)).map_or(stem, |(stem, _)| stem);
    let major = version.match_indices('.').nth(1).map_or(version, |(end, _)| &version[..end]);
    Some(format!("{stem}.so{major}"))
}

/// Looks in the folders from which `LD_AUDIT` loads this library.
fn own_library(file_name: &[u8]) -> Option<&'static CStr> {
    static PATHS: OnceBox<Vec<CString>> = OnceBox::new();
    let paths = PATHS.get_or_init(|| {
        let entries = process::variable("LD_AUDIT").unwrap_or_default().split(|&byte| byte == b':');
        Box::new(entries.filter_map(|entry| files_in(entry.strip_suffix(OWN_NAME)?)).flatten().collect())
    });
    paths.iter().find(|path| base_name(path.to_bytes()) == file_name).map(CString::as_c_str)
}

/// The folder's name ends with a slash. It is left without the loader's `${PLATFORM}`, which leads back to its parent.
fn files_in(folder: &[u8]) -> Option<Vec<CString>> {
    let parts = folder.split(|&byte| byte == b'/').filter(|&part| part != b"${PLATFORM}");
    let folder = parts.collect::<Vec<_>>().join(&b'/');
    let opened = fs::open(&folder[..], OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let path = |entry: fs::DirEntry| CString::new([&folder, entry.file_name().to_bytes()].concat()).ok();
    Some(Dir::new(opened).ok()?.flatten().filter_map(path).collect())
}

#[cfg(test)]
mod tests {
    use super::soname_of;

    #[test]
    fn paths_reduce_to_sonames() {
        for (path, wanted) in [
            ("/opt/rocm/lib/libamdhip64.so", Some("libamdhip64.so")),
            ("./libamdhip64.so.5", Some("libamdhip64.so.5")),
            ("/opt/rocm/lib/libamdhip64.so.6.4.43484", Some("libamdhip64.so.6")),
            ("/wheel.libs/libhiprtc-0a1b2c3d.so.7.0.1", Some("libhiprtc.so.7")),
            ("/opt/rocm/lib/libhiprtc-builtins.so.6", Some("libhiprtc-builtins.so.6")),
            ("libamdhip64.so.6", None),
            ("/a.so/file", None),
        ] {
            assert_eq!(soname_of(path.as_bytes()).as_deref(), wanted, "{path}");
        }
    }
}
