//! The host's call stacks and page tables. Nothing here takes the dynamic loader's lock, as `backtrace` and `dladdr`
//! do: a library's constructor may hold it while it waits for the checker.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::slice::{self, IterMut};

use coxa_host::PAGE_BYTES;
use coxa_host::caller::{self, AccessMode};

use coxa_runtime::Caller;

use crate::record::{Frame, Note};

pub const MAX_FRAMES: usize = 40;

const OPENMP_LIBRARIES: [&str; 4] = ["libomptarget.", "libLLVMOffload.", "libgomp.", "libgomp-plugin"];

// What a callback of the unwinder, or of the dynamic loader, returns.
const CONTINUE: c_int = 0;
const STOP: c_int = 1;

/// Return addresses, innermost first.
#[derive(Clone, Default, Hash)]
pub struct Stack(pub Caller);

/// This thread's return addresses, innermost first, and then zeros. It allocates nothing.
pub fn callers() -> [u64; MAX_FRAMES] {
    type Visit = extern "C" fn(frame: *mut c_void, slots: *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, slots: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    extern "C" fn visit(frame: *mut c_void, slots: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes on the pointer to the iterator below.
        let slots = unsafe { &mut *slots.cast::<IterMut<'_, u64>>() };
        let Some(slot) = slots.next() else { return STOP };
        // SAFETY: the unwinder gave this frame.
        *slot = unsafe { _Unwind_GetIP(frame) } as u64;
        CONTINUE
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

    /// Leaves out the innermost frames that are in Coxa's own libraries, or in OpenMP's.
    pub fn note(&self, text: impl Into<String>) -> Note {
        let own = frame_at(Self::capture as *const () as u64).map(|frame| frame.file);
        let frames = self.0.iter().filter_map(|&address| frame_at(address - 1));
        let is_coxa = |frame: &Frame| {
            own.as_ref().is_some_and(|own| Path::new(own).parent() == Path::new(&frame.file).parent())
        };
        let is_openmp = |frame: &Frame| {
            let name = Path::new(&frame.file).file_name().unwrap_or_default().as_bytes();
            OPENMP_LIBRARIES.iter().any(|library| name.starts_with(library.as_bytes()))
        };
        Note { text: text.into(), frames: frames.skip_while(|it| is_coxa(it) || is_openmp(it)).collect() }
    }
}

/// The loaded file that holds an address, and the address within that file.
fn frame_at(address: u64) -> Option<Frame> {
    /// The address, and the frame once it is found.
    type Search = (u64, Option<Frame>);
    extern "C" fn visit(loaded: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader passes on the pointer to the search below.
        let (address, found) = unsafe { &mut *search.cast::<Search>() };
        // SAFETY: the loader describes a library that stays loaded during the call.
        let loaded = unsafe { &*loaded };
        // SAFETY: as above.
        let name = OsStr::from_bytes(unsafe { CStr::from_ptr(loaded.dlpi_name) }.to_bytes());
        // SAFETY: as above.
        let segments = unsafe { slice::from_raw_parts(loaded.dlpi_phdr, loaded.dlpi_phnum.into()) };
        let address = address.wrapping_sub(loaded.dlpi_addr);
        let holds = |it: &libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && address.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        if segments.iter().any(holds) {
            let file = if name.is_empty() { "/proc/self/exe".into() } else { name.into() };
            *found = Some(Frame { file, address, is_device: false });
        }
        if found.is_some() { STOP } else { CONTINUE }
    }
    let mut search: Search = (address, None);
    // SAFETY: the search outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    let frame = search.1?;
    Some(Frame { file: std::fs::canonicalize(&frame.file).ok()?.into(), ..frame })
}

/// Unprotects or protects the pages of a device allocation, which shares them with no other. Says whether it could.
pub fn set_accessible(address: u64, bytes: u64, is_accessible: bool) -> bool {
    let protection = if is_accessible { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: nothing in Rust refers to device memory.
    unsafe {
        libc::mprotect(address as *mut c_void, bytes.next_multiple_of(PAGE_BYTES) as usize, protection) == 0
    }
}

/// Up to 8 bytes as a little-endian number. Memory within bounds can still be inaccessible: mapped with no
/// access, or unmapped by the program.
pub fn read(start: u64, bytes: usize) -> Option<u64> {
    let mut buffer = [0; size_of::<u64>()];
    caller::read_into(start, &mut buffer[..bytes]).ok()?;
    Some(u64::from_le_bytes(buffer))
}

pub fn is_readable(address: u64) -> bool {
    caller::probe(address, 1, AccessMode::Read).is_ok()
}
