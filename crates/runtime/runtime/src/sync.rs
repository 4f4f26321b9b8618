//! Locks that outlive a panic, and threads that stay out of the program's way.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use crate::{Result, error};

/// A mutex that ignores poisoning: a panic becomes one call's error, and later calls must still work.
#[derive(Debug, Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A reader-writer lock that ignores poisoning, as [`Lock`] does.
#[derive(Debug, Default)]
pub struct SharedLock<T>(RwLock<T>);

impl<T> SharedLock<T> {
    pub const fn new(value: T) -> Self {
        Self(RwLock::new(value))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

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
