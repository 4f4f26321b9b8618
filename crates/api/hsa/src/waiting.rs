//! Waits for signals. Kernels write them directly and wake nobody, so a sleeper also polls.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, PoisonError};
use std::time::{Duration, Instant};

use coxa_hsa_abi::{AT_LEAST, EQUAL, LESS, NOT_EQUAL};
use coxa_runtime::Lock;

use crate::entry::Result;

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

static SLEEPERS: AtomicUsize = AtomicUsize::new(0);
static BED: Lock<()> = Lock::new(());
static CHANGE: Condvar = Condvar::new();

#[derive(Clone, Copy)]
pub struct Condition {
    kind: u32,
    operand: i64,
}

impl Condition {
    pub fn new(kind: u32, operand: i64) -> Result<Self> {
        ensure!(kind <= AT_LEAST, ERROR_INVALID_ARGUMENT, "{kind} is no condition");
        Ok(Self { kind, operand })
    }

    pub fn holds(self, value: i64) -> bool {
        match self.kind {
            EQUAL => value == self.operand,
            NOT_EQUAL => value != self.operand,
            LESS => value < self.operand,
            _ => value >= self.operand,
        }
    }
}

pub fn wake_all() {
    if SLEEPERS.load(SeqCst) > 0 {
        let _bed = BED.lock();
        CHANGE.notify_all();
    }
}

/// Gives `None` only if `ticks` pass first.
pub fn wait_for<T>(ticks: Option<u64>, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    if let Some(found) = attempt() {
        return Some(found);
    }
    let (start, limit) = (Instant::now(), ticks.map_or(Duration::MAX, Duration::from_nanos));
    SLEEPERS.fetch_add(1, SeqCst);
    let mut bed = BED.lock();
    let found = loop {
        let (found, waited) = (attempt(), start.elapsed());
        if found.is_some() || waited >= limit {
            break found;
        }
        let pause = (waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(limit - waited);
        bed = CHANGE.wait_timeout(bed, pause).unwrap_or_else(PoisonError::into_inner).0;
    };
    SLEEPERS.fetch_sub(1, SeqCst);
    found
}
