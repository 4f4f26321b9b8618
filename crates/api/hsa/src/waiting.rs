//! Waits for signals. Kernels write signals directly and wake nobody, so a sleeping thread also polls.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, PoisonError};
use std::time::{Duration, Instant};

use coxa_host::sync::Lock;
use coxa_hsa_abi::condition;

use crate::error::Result;

// The time between polls is a fraction of the time waited so far, within these limits.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(20);
const BACKOFF_DIVISOR: u32 = 8;

/// Lets `wake_all` skip the lock when no thread is waiting.
static WAITERS: AtomicUsize = AtomicUsize::new(0);
/// A waiter holds it from its poll until it sleeps, so that no wake-up is lost.
static SLEEP: Lock<()> = Lock::new(());
static CHANGED: Condvar = Condvar::new();

/// A test of a signal's value.
#[derive(Clone, Copy)]
pub struct Condition {
    compare: fn(&i64, &i64) -> bool,
    operand: i64,
}

impl Condition {
    pub fn new(kind: u32, operand: i64) -> Result<Self> {
        let compare = match kind {
            condition::EQ => i64::eq,
            condition::NE => i64::ne,
            condition::LT => i64::lt,
            condition::GTE => i64::ge,
            _ => return Err(error!(ERROR_INVALID_ARGUMENT, "{kind} is no condition")),
        };
        Ok(Self { compare, operand })
    }

    pub fn holds(self, value: i64) -> bool {
        (self.compare)(&value, &self.operand)
    }
}

/// Makes every waiter poll again. It must not be called from a poll, or under a lock that a poll takes.
pub fn wake_all() {
    if WAITERS.load(SeqCst) > 0 {
        let _sleep = SLEEP.lock();
        CHANGED.notify_all();
    }
}

/// Polls until there is a result. Gives `None` only if the timeout, in HSA's ticks of 1 ns, passes first.
pub fn wait_for<T>(timeout_ticks: Option<u64>, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    if let Some(found) = poll() {
        return Some(found);
    }
    let start = Instant::now();
    let timeout = timeout_ticks.map_or(Duration::MAX, Duration::from_nanos);
    WAITERS.fetch_add(1, SeqCst);
    let mut sleep = SLEEP.lock();
    let found = loop {
        let found = poll();
        let waited = start.elapsed();
        if found.is_some() || waited >= timeout {
            break found;
        }
        let interval = (waited / BACKOFF_DIVISOR).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        let interval = interval.min(timeout - waited);
        sleep = CHANGED.wait_timeout(sleep, interval).unwrap_or_else(PoisonError::into_inner).0;
    };
    WAITERS.fetch_sub(1, SeqCst);
    found
}
