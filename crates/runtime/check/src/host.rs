//! The host's call stacks and page tables. Nothing here takes the dynamic loader's lock, as `backtrace` and `dladdr`
//! do: a library's constructor may hold it while it waits for the checker.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::slice::{self, IterMut};
use std::sync::Arc;

use crate::record::{Frame, Note};

pub const MAX_FRAMES: usize = 40;
const PAGE_BYTES: u64 = 4096;

/// Return addresses, innermost first.
#[derive(Clone, Default, Hash)]
pub struct Stack(Arc<[u64]>);

/// This thread's return addresses, innermost first, and then zeros. It allocates nothing.
pub fn callers() -> [u64; MAX_FRAMES] {
    type Visit = extern "C" fn(frame: *mut c_void, places: *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, places: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    extern "C" fn visit(frame: *mut c_void, places: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a frame, and the iterator below.
        let (address, places) = unsafe { (_Unwind_GetIP(frame), &mut *places.cast::<IterMut<'_, u64>>()) };
        places.next().map(|place| *place = address as u64).is_none().into()
    }
    let mut addresses = [0; MAX_FRAMES];
    // SAFETY: the iterator outlives the call.
    unsafe { _Unwind_Backtrace(visit, ptr::from_mut(&mut addresses.iter_mut()).cast()) };
    addresses
}

impl Stack {
    pub fn capture() -> Self {
        Self(callers().into_iter().take_while(|&address| address != 0).collect())
    }

    /// The stack of an instruction that faulted, from the [`callers`] of the signal handler.
    pub fn of_fault(instruction: u64, handlers: &[u64]) -> Self {
        let callers = handlers.iter().copied().skip_while(|&address| address != instruction).skip(1);
        Self([instruction + 1].into_iter().chain(callers).take_while(|&address| address != 0).collect())
    }

    pub fn note(&self, text: impl Into<String>) -> Note {
        let own = place_of(Self::capture as *const () as u64).map(|frame| frame.file);
        let frames = self.0.iter().filter_map(|&address| place_of(address - 1));
        let is_coxa = |frame: &Frame| own.as_ref().is_some_and(|own| own.parent() == frame.file.parent());
        Note { text: text.into(), frames: frames.skip_while(is_coxa).collect() }
    }
}

fn place_of(address: u64) -> Option<Frame> {
    /// The address, and the frame once it is found.
    type Search = (u64, Option<Frame>);
    extern "C" fn visit(loaded: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library that stays loaded during the call, and gives the search below.
        let (bias, name, segments, (address, found)) = unsafe {
            let libc::dl_phdr_info { dlpi_addr, dlpi_name, dlpi_phdr, dlpi_phnum, .. } = *loaded;
            let name = OsStr::from_bytes(CStr::from_ptr(dlpi_name).to_bytes());
            (
                dlpi_addr,
                name,
                slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()),
                &mut *search.cast::<Search>(),
            )
        };
        let address = address.wrapping_sub(bias);
        let holds = |it: &libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && address.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        if segments.iter().any(holds) {
            let file = if name.is_empty() { PathBuf::from("/proc/self/exe") } else { name.into() };
            *found = Some(Frame { file, address, is_device: false });
        }
        found.is_some().into()
    }
    let mut search: Search = (address, None);
    // SAFETY: the search outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    let frame = search.1?;
    Some(Frame { file: frame.file.canonicalize().ok()?, ..frame })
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
    (!start.is_null()).then(|| unsafe { coxa_host::catch_fault(number) }.ok())?
}

pub fn is_readable(address: u64) -> bool {
    read(address as *const u8, 1).is_some()
}
