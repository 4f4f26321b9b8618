//! One reserved range of addresses, away from the heap, that holds all device memory.
//!
//! Every allocation has whole pages to itself. Its backing can therefore be swapped for a shared file, and its
//! protection changed, without touching a neighbour. Pages are private and committed when first touched.

use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;

use coxa_host::PAGE_BYTES;
use coxa_host::sync::Lock;
use coxa_runtime::{Result, error};

use crate::ranges::FreeRanges;

const MAX_ARENA_BYTES: u64 = 1 << 42;
const MIN_ARENA_BYTES: u64 = 1 << 24;
/// One page more than a power of two, so that equal indices of large arrays do not share their cache sets.
const GAP_BYTES: u64 = (64 << 10) + PAGE_BYTES;
/// Each gap costs two of the 65,530 mappings that Linux allows a process. Past this many, small allocations
/// are packed with no gap between them.
const MAX_GAPS: usize = 8192;
const SMALL_BYTES: u64 = 16 << 20;
/// So many freed ranges stay unmapped, so that a use after free faults.
const QUARANTINE_LENGTH: usize = 256;
const HUGE_PAGES_FROM: u64 = 4 << 20;

const RESERVE: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

pub struct Arena {
    addresses: Range<u64>,
    /// Where the packed allocations' part starts. It runs to the end.
    packed_from: u64,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    spaced: FreeRanges,
    packed: FreeRanges,
    gaps: usize,
    quarantine: VecDeque<(u64, u64)>,
}

pub(crate) fn whole_pages(bytes: u64) -> Option<u64> {
    bytes.checked_next_multiple_of(PAGE_BYTES)
}

impl Arena {
    /// Under a limit on address space it takes half of what it could, and leaves the rest to the program.
    pub(crate) fn reserve_address_space() -> Result<Self> {
        let mut length = 2 * MAX_ARENA_BYTES;
        let start = loop {
            // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
            let start =
                unsafe { libc::mmap(std::ptr::null_mut(), length as usize, libc::PROT_NONE, RESERVE, -1, 0) };
            let cause = io::Error::last_os_error();
            length /= 2;
            if start != libc::MAP_FAILED {
                break start as u64;
            }
            if length < MIN_ARENA_BYTES {
                return Err(error!(OutOfMemory, "could not reserve device memory: {cause}; see `ulimit -v`"));
            }
        };
        // SAFETY: the upper half of the new mapping is unused.
        unsafe { libc::munmap((start + length) as *mut c_void, length as usize) };
        let packed_from = start + length / 8 * 7;
        let mut state = State::default();
        state.spaced.give(start + GAP_BYTES, packed_from - start - GAP_BYTES);
        state.packed.give(packed_from, length / 8 - GAP_BYTES);
        Ok(Self { addresses: start..start + length, packed_from, state: Lock::new(state) })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    /// Whether an allocation has no gaps of its own.
    pub(crate) fn is_packed(&self, address: u64) -> bool {
        address >= self.packed_from
    }

    /// Returns zeroed memory that starts at a page.
    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        let packed = self.take_packed(bytes)?;
        let address = packed.map_or_else(|| self.reserve(bytes), Ok)?;
        let pointer = address as *mut c_void;
        let length = self.length(bytes, packed.is_some())?;
        // SAFETY: the range was just taken from the arena's own mapping.
        if unsafe { libc::mprotect(pointer, length as usize, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
            let cause = io::Error::last_os_error();
            self.free(address, bytes);
            return Err(error!(OutOfMemory, "could not map {bytes} bytes: {cause}"));
        }
        if length >= HUGE_PAGES_FROM {
            // SAFETY: as above. It is only a hint, so failure does not matter.
            unsafe { libc::madvise(pointer, length as usize, libc::MADV_HUGEPAGE) };
        }
        Ok(address)
    }

    /// `None` while the allocation can have its gaps.
    fn take_packed(&self, bytes: u64) -> Result<Option<u64>> {
        let length = self.length(bytes, true)?;
        let mut state = self.state.lock();
        Ok(if state.gaps >= MAX_GAPS && length <= SMALL_BYTES { state.packed.take(length) } else { None })
    }

    /// Returns addresses, with a gap on either side, that fault until the caller maps something there.
    pub fn reserve(&self, bytes: u64) -> Result<u64> {
        let length = self.length(bytes, false)? + GAP_BYTES;
        let mut state = self.state.lock();
        loop {
            if let Some(address) = state.spaced.take(length) {
                state.gaps += 1;
                return Ok(address);
            }
            let (address, length) = state.quarantine.pop_front().ok_or_else(|| self.exhausted(bytes))?;
            state.spaced.give(address, length);
        }
    }

    /// Takes back what [`allocate`](Self::allocate) or [`reserve`](Self::reserve) gave, whatever is mapped there.
    pub fn free(&self, address: u64, bytes: u64) {
        let packed = self.is_packed(address);
        let Ok(length) = self.length(bytes, packed) else { return };
        // Packed memory stays accessible: holes would cost the mappings that packing saves.
        let protection = if packed { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
        if !clear(address, length, protection) {
            // SAFETY: the range is the arena's. The pages go back to the system, but their addresses are not used again.
            unsafe { libc::madvise(address as *mut c_void, length as usize, libc::MADV_DONTNEED) };
            return;
        }
        let mut state = self.state.lock();
        if packed {
            return state.packed.give(address, length);
        }
        state.gaps -= 1;
        state.quarantine.push_back((address, length + GAP_BYTES));
        if state.quarantine.len() > QUARANTINE_LENGTH
            && let Some((address, length)) = state.quarantine.pop_front()
        {
            state.spaced.give(address, length);
        }
    }

    /// A packed allocation has a spare byte, so that a pointer to its end is not taken for one into the next.
    fn length(&self, bytes: u64, packed: bool) -> Result<u64> {
        whole_pages(bytes.saturating_add(packed.into()).max(1))
            .filter(|&length| length <= MAX_ARENA_BYTES)
            .ok_or_else(|| self.exhausted(bytes))
    }

    fn exhausted(&self, bytes: u64) -> coxa_runtime::Error {
        let size = self.addresses.end - self.addresses.start;
        error!(OutOfMemory, "no range of {bytes} bytes is left in the {size} bytes of device address space")
    }
}

/// Puts fresh pages in a range of the arena that its user is done with, and says whether that worked.
pub(crate) fn clear(address: u64, length: u64, protection: c_int) -> bool {
    let pointer = address as *mut c_void;
    // SAFETY: nothing in Rust refers to the arena's memory.
    unsafe { libc::mmap(pointer, length as usize, protection, RESERVE | libc::MAP_FIXED, -1, 0) == pointer }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn read(address: u64) -> Option<u8> {
        // SAFETY: the closure holds nothing.
        unsafe { coxa_host::catch_fault(|| (address as *const u8).read_volatile()) }.ok()
    }

    #[test]
    fn an_allocation_lies_between_gaps_and_faults_once_freed() {
        let arena = Arena::reserve_address_space().unwrap();
        let [first, second] = [(); 2].map(|()| arena.allocate(PAGE_BYTES).unwrap());
        for address in [first, second] {
            let seen = [address - 1, address, address + PAGE_BYTES - 1, address + PAGE_BYTES].map(read);
            assert_eq!(seen, [None, Some(0), Some(0), None]);
        }
        arena.free(first, PAGE_BYTES);
        assert_ne!(arena.allocate(PAGE_BYTES).unwrap(), first);
        assert_eq!(read(first), None);
    }

    #[test]
    fn more_allocations_than_linux_allows_mappings_can_be_made_and_thinned_out() {
        let arena = Arena::reserve_address_space().unwrap();
        let addresses: Vec<u64> = (0..80_000).map(|_| arena.allocate(8).unwrap()).collect();
        let pages = [(); 8].map(|()| arena.allocate(PAGE_BYTES).unwrap());
        assert!(pages.windows(2).all(|pair| pair[0].abs_diff(pair[1]) > PAGE_BYTES), "one ends at the next");
        addresses.iter().step_by(2).for_each(|&address| arena.free(address, 8));
        assert!(std::fs::read_to_string("/proc/self/maps").unwrap().lines().count() < 3 * MAX_GAPS);
        assert_eq!(read(addresses[79_999]), Some(0));
    }
}
