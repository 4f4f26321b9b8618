//! Locks that outlive a panic, and threads that stay out of the program's way.

use std::sync::{Condvar, MutexGuard, PoisonError};
use std::time::Duration;

pub use coxa_host::sync::{Lock, SharedLock};

use crate::{Result, error};

/// Sleeps until notified or for at most `limit`, and says whether the time ran out.
pub(crate) fn sleep<'a, T>(
    signal: &Condvar,
    guard: MutexGuard<'a, T>,
    limit: Duration,
) -> (MutexGuard<'a, T>, bool) {
    let (guard, outcome) = signal.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner);
    (guard, outcome.timed_out())
}

/// Host functions run on these threads and expect the stack of an ordinary one.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that receives none of the signals sent to the process.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    coxa_host::spawn(name, STACK_BYTES, work)
        .map_err(|cause| error!(OutOfMemory, "could not start a thread: {cause}; see `ulimit -u` and `-v`"))
}
