//! Copies and fills, spread over the cores when they are large.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU32, AtomicU64};

use coxa_host::{Fault, PAGE_BYTES, catch_fault, ensure_fault_handler};
use coxa_runtime::{Error, Extent, Fill, Result, Transfer, error, memory};

use crate::executor::Executor;

/// Less than this for each thread is not worth waking it for.
const SHARE_BYTES: u64 = 512 << 10;

pub(crate) fn copy(executor: &Executor, transfer: &Transfer) -> Result<()> {
    let Transfer { target, source, extent } = *transfer;
    let reach =
        |region: coxa_runtime::Region| region.address.saturating_add(region.span(extent).unwrap_or(0));
    let overlaps = !extent.is_empty() && target.address < reach(source) && source.address < reach(target);
    for_each_piece(executor, extent, !overlaps, &|row, offset, bytes| {
        let from = source.row(extent, row) + offset;
        let to = target.row(extent, row) + offset;
        // SAFETY: the call checked both ranges, and a fault in one that has gone since is caught.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) };
    })
    .map_err(|fault| fault_error("a copy", fault))
}

pub(crate) fn fill(executor: &Executor, fill: &Fill) -> Result<()> {
    let Fill { target, extent, value, element_bytes } = *fill;
    for_each_piece(executor, extent, true, &|row, offset, bytes| {
        let start = target.row(extent, row) + offset;
        // SAFETY: as for a copy. A single aligned word is a flag that another thread may be polling.
        unsafe {
            match (element_bytes, bytes) {
                (1, _) => ptr::write_bytes(start as *mut u8, value as u8, bytes),
                (4, 4) if start % 4 == 0 => {
                    AtomicU32::from_ptr(start as *mut u32).store(value as u32, Release)
                }
                (8, 8) if start % 8 == 0 => AtomicU64::from_ptr(start as *mut u64).store(value, Release),
                (2, _) => repeat(start, bytes, value as u16),
                (4, _) => repeat(start, bytes, value as u32),
                _ => repeat(start, bytes, value),
            }
        }
    })
    .map_err(|fault| fault_error("a fill", fault))
}

/// # Safety
///
/// The bytes must be writable, or a fault must be caught.
unsafe fn repeat<T: Copy>(start: u64, bytes: usize, value: T) {
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the element is within the bytes.
        unsafe { (start as *mut T).add(index).write_unaligned(value) };
    }
}

/// Calls `work(row, offset, bytes)` to cover the box once. No piece splits an element.
fn for_each_piece(
    executor: &Executor,
    extent: Extent,
    may_split: bool,
    work: &(dyn Fn(u64, u64, usize) + Sync),
) -> Result<(), Fault> {
    ensure_fault_handler();
    let total = extent.bytes();
    let shares = if may_split { (total / SHARE_BYTES).clamp(1, executor.threads().max(1) as u64) } else { 1 };
    let share_bytes = total.div_ceil(shares).next_multiple_of(PAGE_BYTES);
    let do_share = |share: u64| {
        let mut position = share * share_bytes;
        let end = total.min((share + 1) * share_bytes);
        let pieces = || {
            while position < end {
                let row = position / extent.row_bytes;
                let offset = position % extent.row_bytes;
                let bytes = (extent.row_bytes - offset).min(end - position);
                work(row, offset, bytes as usize);
                position += bytes;
            }
        };
        // SAFETY: the pieces hold no lock and own nothing.
        unsafe { catch_fault(pieces) }
    };
    if shares == 1 {
        return do_share(0);
    }
    let first_fault = OnceLock::new();
    executor.parallel(shares as usize, &|share| {
        if let Err(fault) = do_share(share as u64) {
            first_fault.get_or_init(|| fault);
        }
    });
    first_fault.into_inner().map_or(Ok(()), Err)
}

pub(crate) fn fault_error(subject: &str, fault: Fault) -> Error {
    let place =
        fault.address.map_or("an invalid address".into(), |address| match memory::describe(address) {
            Some(place) => format!("{address:#x}, {place}"),
            None => format!("the invalid address {address:#x}"),
        });
    error!(IllegalAddress, "{subject} accessed {place}; keep memory until the work that uses it is done")
}
