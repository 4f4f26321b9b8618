//! Reads and writes the memory that a caller of the C APIs points at. A bad pointer is an error, never a crash.
//!
//! The functions that write are safe to call only because of the APIs' contract: each address must be one that the
//! caller gave for that result.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

pub use bytemuck::{AnyBitPattern, Pod, Zeroable};

use crate::sync::Lock;
use crate::{Fault, PAGE_BYTES, catch_fault};

/// An address that could not be accessed: 0 for a null pointer, else the one that faulted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAddress(pub u64);

impl BadAddress {
    /// The processor does not report every address, and a vector load may begin before `start`.
    fn of(fault: Fault, start: u64) -> Self {
        Self(fault.address.map_or(start, |address| address.max(start)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    Write,
}

/// Why [`read_vec`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListError {
    BadAddress(BadAddress),
    /// The list would end beyond the address space.
    Overflow,
    OutOfMemory,
}

#[inline]
pub fn read<T: AnyBitPattern>(address: u64) -> Result<T, BadAddress> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the target is a local of that size. The copy fills it, and any bits make a `T`.
    unsafe {
        copy(value.as_mut_ptr() as u64, address, size_of::<T>(), address)?;
        Ok(value.assume_init())
    }
}

/// An empty list may be null, here and in the other functions.
#[inline]
pub fn read_into<T: AnyBitPattern>(address: u64, buffer: &mut [T]) -> Result<(), BadAddress> {
    // SAFETY: the target is the buffer, and any bits make a `T`.
    unsafe { copy(buffer.as_mut_ptr() as u64, address, size_of_val(buffer), address) }
}

/// Probes the list before it allocates, so that a wrong length costs no memory.
pub fn read_vec<T: AnyBitPattern>(address: u64, length: usize) -> Result<Vec<T>, ListError> {
    let bytes = length.checked_mul(size_of::<T>()).ok_or(ListError::Overflow)? as u64;
    address.checked_add(bytes).ok_or(ListError::Overflow)?;
    probe(address, bytes, AccessMode::Read).map_err(ListError::BadAddress)?;
    let mut list = Vec::new();
    list.try_reserve_exact(length).map_err(|_| ListError::OutOfMemory)?;
    list.resize(length, T::zeroed());
    read_into(address, &mut list).map_err(ListError::BadAddress)?;
    Ok(list)
}

/// `T` may have padding, as many C structures do: the copy is untyped.
#[inline]
pub fn write<T: Copy>(address: u64, values: &[T]) -> Result<(), BadAddress> {
    // SAFETY: the caller of the API gave this memory for the result.
    unsafe { copy(address, values.as_ptr() as u64, size_of_val(values), address) }
}

/// Both sides are the caller's.
pub fn copy_within(target: u64, source: u64, bytes: u64) -> Result<(), BadAddress> {
    // SAFETY: the caller of the API gave this memory to be overwritten, and a fault on either side is caught.
    unsafe { copy(target, source, bytes as usize, source) }
}

/// # Safety
///
/// `target` must be memory that may be overwritten. `callers_side` is `target` or `source`; the other must be valid.
#[inline]
unsafe fn copy(target: u64, source: u64, bytes: usize, callers_side: u64) -> Result<(), BadAddress> {
    if bytes == 0 {
        return Ok(());
    }
    if callers_side == 0 {
        return Err(BadAddress(0));
    }
    // SAFETY: a fault is caught, and the copy holds no lock.
    unsafe { catch_fault(|| ptr::copy(source as *const u8, target as *mut u8, bytes)) }
        .map_err(|fault| BadAddress::of(fault, callers_side))
}

/// The length of a C string, or `None` if its first `limit` bytes have no zero.
pub fn string_length(address: u64, limit: usize) -> Result<Option<usize>, BadAddress> {
    // SAFETY: a fault is caught, and `strnlen` holds no lock.
    let length = unsafe { catch_fault(|| libc::strnlen(address as *const _, limit)) }
        .map_err(|fault| BadAddress::of(fault, address))?;
    Ok((length < limit).then_some(length))
}

/// Checks that a range can be accessed, by touching one byte in each page. No byte changes.
#[inline]
pub fn probe(address: u64, bytes: u64, mode: AccessMode) -> Result<(), BadAddress> {
    probe_rows(address, [0], bytes, mode)
}

/// As [`probe`], for the rows of a 2-D or 3-D region, each at its offset from `address`.
pub fn probe_rows(
    address: u64,
    row_offsets: impl IntoIterator<Item = u64>,
    row_bytes: u64,
    mode: AccessMode,
) -> Result<(), BadAddress> {
    if row_bytes == 0 {
        return Ok(());
    }
    if address == 0 {
        return Err(BadAddress(0));
    }
    let touch_all = || {
        for offset in row_offsets {
            let mut next = address.saturating_add(offset);
            let last = next.saturating_add(row_bytes - 1);
            // The loop cannot wrap around: the top of the address space is the kernel's, and faults.
            while next <= last {
                // SAFETY: a fault is caught.
                unsafe { touch(next, mode) };
                next = start_of_next_page(next);
            }
        }
    };
    // SAFETY: the loop holds no lock.
    unsafe { catch_fault(touch_all) }.map_err(|fault| BadAddress::of(fault, address))
}

#[inline]
fn start_of_next_page(address: u64) -> u64 {
    (address / PAGE_BYTES + 1).saturating_mul(PAGE_BYTES)
}

/// # Safety
///
/// A fault must be caught.
#[inline]
unsafe fn touch(address: u64, mode: AccessMode) {
    // SAFETY: the caller catches a fault. The write is atomic because queued work may still be using the byte, and
    // `black_box` keeps the compiler from turning it into a load.
    unsafe {
        match mode {
            AccessMode::Read => _ = (address as *const u8).read_volatile(),
            AccessMode::Write => {
                _ = AtomicU8::from_ptr(address as *mut u8).fetch_or(std::hint::black_box(0), Relaxed)
            }
        }
    }
}

/// How many of the first `bytes` can be read.
pub fn readable_length(address: u64, bytes: u64) -> u64 {
    let mut length = 0;
    while length < bytes && probe(address + length, 1, AccessMode::Read).is_ok() {
        length = start_of_next_page(address + length) - address;
    }
    length.min(bytes)
}

/// Whether the address is in an executable mapping. With no `/proc`, every address is taken to be.
pub fn is_executable(address: u64) -> bool {
    /// A cache, which is refreshed only for an address outside it.
    static EXECUTABLE: Lock<Vec<Range<u64>>> = Lock::new(Vec::new());
    let is_among = |ranges: &[Range<u64>]| ranges.iter().any(|range| range.contains(&address));
    let mut known = EXECUTABLE.lock();
    if is_among(&known) {
        return true;
    }
    let Ok(maps) = std::fs::read("/proc/self/maps") else { return true };
    *known = String::from_utf8_lossy(&maps).lines().filter_map(executable_range).collect();
    is_among(&known)
}

/// Parses a line such as `7f00-7f80 r-xp ...`.
fn executable_range(line: &str) -> Option<Range<u64>> {
    let (range, permissions) = line.split_once(' ')?;
    let (start, end) = range.split_once('-').filter(|_| permissions.as_bytes().get(2) == Some(&b'x'))?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::AccessMode::{Read, Write};
    use super::*;

    /// The addresses of three adjacent pages of zeros: writable, read-only and inaccessible.
    fn three_pages() -> [u64; 3] {
        let page = PAGE_BYTES as usize;
        // SAFETY: the mapping is new, and nothing else refers to it.
        let start = unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let start = libc::mmap(ptr::null_mut(), 3 * page, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            libc::mprotect(start, 2 * page, libc::PROT_READ);
            libc::mprotect(start, page, libc::PROT_READ | libc::PROT_WRITE);
            start as u64
        };
        [0, 1, 2].map(|index| start + index * PAGE_BYTES)
    }

    #[test]
    fn a_copy_works_or_names_the_bad_address() {
        let [writable, read_only, closed] = three_pages();
        assert_eq!(write(writable + 1, &[7u32, 8]), Ok(()));
        assert_eq!(read::<u32>(writable + 5), Ok(8));
        assert_eq!(read_vec::<u32>(writable + 1, 2), Ok(vec![7, 8]));

        assert_eq!(write(read_only, &[1u8]), Err(BadAddress(read_only)));
        assert_eq!(read::<u8>(closed), Err(BadAddress(closed)));
        assert_eq!(read::<u8>(0), Err(BadAddress(0)));
        assert_eq!(read_vec::<u8>(0, 0), Ok(vec![]));
        assert_eq!(read_vec::<u8>(writable, 1 << 50), Err(ListError::BadAddress(BadAddress(closed))));
        assert_eq!(read_vec::<u64>(writable, usize::MAX), Err(ListError::Overflow));
    }

    #[test]
    fn a_probe_covers_each_page_and_changes_nothing() {
        let [writable, read_only, closed] = three_pages();
        write(writable, &[9u8]).unwrap();
        assert_eq!(probe(writable, PAGE_BYTES, Write), Ok(()));
        assert_eq!(read::<u8>(writable), Ok(9));
        assert_eq!(probe(writable + 1, PAGE_BYTES, Write), Err(BadAddress(read_only)));
        assert_eq!(probe(writable, u64::MAX, Read), Err(BadAddress(closed)));
        assert_eq!(probe(u64::MAX, 1, Read), Err(BadAddress(u64::MAX)));
        assert_eq!(probe_rows(writable, [0, PAGE_BYTES], 8, Read), Ok(()));
        assert_eq!(probe_rows(writable, [0, 2 * PAGE_BYTES], 8, Read), Err(BadAddress(closed)));
        assert_eq!(readable_length(closed - 3, 100), 3);
    }

    #[test]
    fn a_string_ends_within_its_limit_or_not() {
        let [writable, _, closed] = three_pages();
        write(writable, b"four").unwrap();
        assert_eq!(string_length(writable, 5), Ok(Some(4)));
        assert_eq!(string_length(writable, 4), Ok(None));
        assert_eq!(string_length(closed, 4), Err(BadAddress(closed)));
        assert_eq!(string_length(0, 4), Err(BadAddress(0)));
    }

    #[test]
    fn code_is_told_from_data() {
        assert!(is_executable(three_pages as *const () as u64));
        assert!(!is_executable(three_pages()[0]));
    }
}
