//! Lamport clocks for the threads of a launch. If one access is ordered before another, its time is no later.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::sync::{RankedLock, rank};

use crate::order::Operation;
use crate::times;

/// How many times a launch takes at once. A wave that polls the host skips the rest of a batch each time, so batches
/// shrink after that, or else it would use up all times within the hour.
const LARGEST_BATCH: u64 = 1 << 14;
const SMALLEST_BATCH: u64 = 8;

pub struct LaunchClock<'l> {
    operation: &'l Arc<Operation>,
    pub first: u64,
    /// The latest times that the launch has taken.
    times: RankedLock<rank::CheckedLaunch, Range<u64>>,
    /// The latest time at which a workgroup has paused.
    shared: AtomicU64,
}

impl<'l> LaunchClock<'l> {
    pub fn new(operation: &'l Arc<Operation>) -> Self {
        let times = times::take(operation, LARGEST_BATCH);
        Self { operation, first: times.start, shared: times.start.into(), times: RankedLock::new(times) }
    }

    /// About the latest time of any of its threads, of which `own` is one's.
    pub fn latest(&self, own: &Clock<'_>) -> u64 {
        own.now.max(self.times.lock().end - 1)
    }

    /// Whether no other operation has taken any times since the launch started.
    pub fn is_uninterrupted(&self) -> bool {
        *self.times.lock() == (self.first..times::last() + 1)
    }
}

pub struct Clock<'l> {
    launch: &'l LaunchClock<'l>,
    now: u64,
    /// Up to here, the times from `now` on are the launch's.
    end: u64,
    batch: u64,
}

impl<'l> Clock<'l> {
    pub fn new(launch: &'l LaunchClock<'l>) -> Self {
        Self { launch, now: launch.first, end: launch.first + 1, batch: LARGEST_BATCH }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.now
    }

    #[inline(always)]
    pub fn tick(&mut self) {
        self.pass(self.now);
    }

    /// Makes the present later than a time.
    #[inline(always)]
    pub fn pass(&mut self, time: u64) {
        let skips = time > self.now;
        self.now = self.now.max(time + 1);
        if self.now >= self.end {
            self.take_times(skips);
        }
    }

    #[cold]
    fn take_times(&mut self, skips: bool) {
        let mut times = self.launch.times.lock();
        if times.end <= self.now {
            self.batch = if skips { SMALLEST_BATCH } else { LARGEST_BATCH.min(2 * self.batch) };
            *times = times::take(self.launch.operation, self.batch);
        }
        (self.now, self.end) = (self.now.max(times.start), times.end);
    }

    /// Keeps the clocks of a launch near each other. One that lagged would have its later accesses taken for earlier.
    pub fn synchronize(&mut self) {
        self.pass(self.launch.shared.fetch_max(self.now, Relaxed));
    }
}
