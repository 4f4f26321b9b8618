//! Gives the program's libraries the static thread-local storage that they have with no audit library.
//!
//! With one, glibc lays that out before it loads them, so they must fit in the surplus that a tunable reserves. The
//! surplus comes out of every thread's stack, so the command reserves little, and a program that needs more, as one
//! with ThreadSanitizer does, is started again with more before any of its code has run.

use alloc::format;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use object::LittleEndian;
use object::elf::{FileHeader64, PT_TLS};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::process;

const TUNABLES: &str = "GLIBC_TUNABLES";
const SURPLUS: &str = "glibc.rtld.optional_static_tls=";
/// For a script that has replaced the variable.
const DEFAULT_SURPLUS: &str = "512";
/// For the libraries that follow, so that one restart is nearly always enough.
const SPARE_BYTES: u64 = 4096;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static NEEDED_BYTES: AtomicU64 = AtomicU64::new(0);

pub fn end_start_up() {
    HAS_STARTED.store(true, Relaxed);
}

pub fn make_room_for(library: &CStr) -> Option<()> {
    // The program has no name here, and the kernel's library no path.
    if HAS_STARTED.load(Relaxed) || !library.to_bytes().contains(&b'/') {
        return None;
    }
    let bytes = process::with_file(library, storage_bytes)?;
    let needed = NEEDED_BYTES.fetch_add(bytes, Relaxed).saturating_add(bytes);
    let tunables = str::from_utf8(process::variable(TUNABLES).unwrap_or_default()).ok()?;
    // Of two values, glibc takes the last.
    let surplus: u64 = tunables
        .rsplit(':')
        .find_map(|it| it.strip_prefix(SURPLUS))
        .unwrap_or(DEFAULT_SURPLUS)
        .parse()
        .ok()?;
    if needed <= surplus || is_under_valgrind() {
        return None;
    }
    let separator = if tunables.is_empty() { "" } else { ":" };
    let raised = format!("{tunables}{separator}{SURPLUS}{}", needed.checked_add(SPARE_BYTES)?);
    process::restart_with(TUNABLES, raised.as_bytes())
}

/// With the padding that it may need.
fn storage_bytes(file: &[u8]) -> Option<u64> {
    let segments = FileHeader64::parse(file).ok()?.program_headers(LittleEndian, file).ok()?;
    let storage = segments.iter().find(|segment| segment.p_type(LittleEndian) == PT_TLS)?;
    storage.p_memsz(LittleEndian).checked_add(storage.p_align(LittleEndian))
}

/// A program that started again would leave valgrind behind.
fn is_under_valgrind() -> bool {
    let preloaded = process::variable("LD_PRELOAD").and_then(|list| str::from_utf8(list).ok());
    preloaded.is_some_and(|list| list.contains("vgpreload_"))
}
