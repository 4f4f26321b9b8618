//! Counters that tell the threads of running kernels when their copies of the checker's state are stale.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

static ANY: AtomicU64 = AtomicU64::new(1);
static OF_MEMORY: AtomicU64 = AtomicU64::new(1);

#[inline(always)]
pub fn any() -> u64 {
    ANY.load(Acquire)
}

pub fn of_memory() -> u64 {
    OF_MEMORY.load(Acquire)
}

/// Comes after a change to what is running, or to what the host waits for.
pub fn change() {
    ANY.fetch_add(1, Release);
}

/// Comes after a change that takes away memory, or changes its kind.
pub fn change_memory() {
    OF_MEMORY.fetch_add(1, Release);
    change();
}
