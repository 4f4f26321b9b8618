//! The host's call stacks and page tables.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::Arc;

use crate::record::{Frame, Note};

const MOST_FRAMES: usize = 40;
const PAGE_BYTES: u64 = 4096;

/// Return addresses, innermost first.
#[derive(Clone, Default, Hash)]
pub struct Stack(Arc<[u64]>);

impl Stack {
    pub fn capture() -> Self {
        let mut addresses = [ptr::null_mut(); MOST_FRAMES];
        // SAFETY: the buffer has the length given.
        let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), MOST_FRAMES as c_int) };
        Self(addresses[..count as usize].iter().map(|&address| address as u64).collect())
    }

    /// In a signal handler, the stack of the instruction that was interrupted.
    pub fn of_fault(instruction: u64) -> Self {
        let whole = Self::capture();
        let callers = whole.0.iter().copied().skip_while(|&address| address != instruction).skip(1);
        Self([instruction + 1].into_iter().chain(callers).collect())
    }

    pub fn note(&self, text: impl Into<String>) -> Note {
        let own = place_of(Self::capture as *const () as u64).map(|frame| frame.file);
        let frames = self.0.iter().filter_map(|&address| place_of(address - 1));
        let is_coxa = |frame: &Frame| own.as_ref().is_some_and(|own| own.parent() == frame.file.parent());
        Note { text: text.into(), frames: frames.skip_while(is_coxa).collect() }
    }
}

fn place_of(address: u64) -> Option<Frame> {
    /// The start of glibc's `link_map`.
    #[repr(C)]
    struct Loaded {
        bias: u64,
        name: *const libc::c_char,
    }
    const LINK_MAP: c_int = 2;
    let mut loaded: *mut c_void = ptr::null_mut();
    // SAFETY: the results go to locals, and the loader's record of a library lives while it is loaded.
    let (bias, name) = unsafe {
        let found =
            libc::dladdr1(address as *const c_void, &mut std::mem::zeroed(), &mut loaded, LINK_MAP) != 0;
        let loaded = loaded.cast::<Loaded>().as_ref().filter(|_| found)?;
        (loaded.bias, OsStr::from_bytes(CStr::from_ptr(loaded.name).to_bytes()))
    };
    let file =
        std::fs::canonicalize(if name.is_empty() { PathBuf::from("/proc/self/exe") } else { name.into() })
            .ok()?;
    Some(Frame { file, address: address.wrapping_sub(bias), is_device: false })
}

/// Opens or closes the pages of a device allocation, which has them to itself. Says whether it could.
pub fn set_reachable(address: u64, bytes: u64, is_reachable: bool) -> bool {
    let protection = if is_reachable { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: nothing in Rust refers to device memory.
    unsafe {
        libc::mprotect(address as *mut c_void, bytes.next_multiple_of(PAGE_BYTES) as usize, protection) == 0
    }
}

/// Up to 8 bytes as a little-endian number. Memory within bounds can still be out of reach: mapped with no
/// access, or unmapped by the program.
pub fn read(start: *const u8, bytes: usize) -> Option<u64> {
    // SAFETY: a fault is caught.
    let byte = |offset| unsafe { start.wrapping_add(offset).read_volatile() };
    let number = || (0..bytes).rfold(0, |number, offset| number << 8 | u64::from(byte(offset)));
    // SAFETY: the closure holds nothing.
    (!start.is_null()).then(|| unsafe { coxa_engine::catch_fault(number) }.ok())?
}

pub fn is_readable(address: u64) -> bool {
    read(address as *const u8, 1).is_some()
}
