//! Keeps Coxa's fault handler in place without a system call on every path that needs it.

use std::cell::Cell;

use crate::install_fault_handler;

/// Programs set up their handlers and signal masks early, so a thread's first calls all check.
const EAGER_CALLS: u32 = 512;

thread_local! {
    /// The calls made so far, up to [`EAGER_CALLS`], and the coarse time of the last claim.
    static HISTORY: Cell<(u32, (i64, i64))> = const { Cell::new((0, (0, 0))) };
}

/// Calls [`install_fault_handler`], unless this thread is long-lived and did so within the last few milliseconds.
pub fn ensure_fault_handler() {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live local. This clock is read without entering the kernel.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    let now = (time.tv_sec, time.tv_nsec);
    let (calls, claimed) = HISTORY.get();
    if calls < EAGER_CALLS || claimed != now {
        install_fault_handler();
        HISTORY.set((EAGER_CALLS.min(calls + 1), now));
    }
}
