//! Tries the program's memory before a driver, which would crash on it, is given it.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::catch_fault;

/// The size of a page on x86-64.
pub const PAGE_BYTES: u64 = 4096;

/// The error is an address that cannot be read, or with `writes` written. No byte changes.
pub fn touch_pages(start: u64, bytes: u64, writes: bool) -> Result<(), u64> {
    let touch = |address: u64| {
        // SAFETY: a fault is caught, and the byte keeps its value.
        let byte = unsafe { AtomicU8::from_ptr(address as *mut u8) };
        let value = std::hint::black_box(byte.load(Relaxed));
        if writes {
            _ = byte.compare_exchange(value, value, Relaxed, Relaxed);
        }
    };
    let later_pages = (start.next_multiple_of(PAGE_BYTES)..start + bytes).step_by(PAGE_BYTES as usize);
    // SAFETY: the closure holds nothing.
    unsafe { catch_fault(|| [start].into_iter().chain(later_pages).for_each(touch)) }
        .map_err(|fault| fault.address.unwrap_or(start))
}
