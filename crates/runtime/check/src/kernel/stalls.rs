//! Finds deadlocks: waves that poll for long and find nothing new, while nothing else in the process makes progress.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

/// Fewer synchronising accesses than this, with no other work between, are not worth a look.
const UNWATCHED_POLLS: u64 = 64;
/// A stall is looked at again after this many polls.
const POLLS_PER_LOOK: u64 = 1 << 10;
const DEADLOCK_TIME: Duration = Duration::from_secs(3);
/// A wave that reads this often with no poll is doing real work, and may yet write what others wait for.
pub const WORKING_READS: u64 = 1 << 10;
/// The most poll fingerprints that a workgroup remembers.
const MAX_WAITS: usize = 1 << 12;

/// Set while some workgroup wants to know of progress. Threads write to neither of these at other times.
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static PROGRESS: AtomicU64 = AtomicU64::new(0);

/// Notes an event that could end a kernel's wait.
#[inline(always)]
pub fn note_progress() {
    if is_watched() {
        IS_WATCHED.store(false, Relaxed);
        PROGRESS.fetch_add(1, Relaxed);
    }
}

#[inline(always)]
pub fn is_watched() -> bool {
    IS_WATCHED.load(Relaxed)
}

/// The polls of one workgroup.
#[derive(Default)]
pub struct Stall {
    polls: u64,
    seen: FxHashSet<u64>,
    /// The count of progress at the last look, and since when it has been that.
    since: Option<(u64, Instant)>,
}

impl Stall {
    #[inline(always)]
    pub fn end(&mut self) {
        self.polls = 0;
        note_progress();
    }

    /// Counts a poll, and says whether it is in a deadlock. `fingerprint` is a hash of what it found.
    pub fn poll(&mut self, fingerprint: impl FnOnce() -> u64, may_end: impl FnOnce() -> bool) -> bool {
        self.polls += 1;
        if self.polls < UNWATCHED_POLLS {
            return false;
        }
        if self.seen.len() > MAX_WAITS {
            self.seen.clear();
        }
        // An atomic that makes progress keeps finding something new.
        if self.seen.insert(fingerprint()) {
            self.end();
        }
        if self.polls == 0 || !self.polls.is_multiple_of(POLLS_PER_LOOK) {
            return false;
        }
        let progress = PROGRESS.load(Relaxed);
        IS_WATCHED.store(true, Relaxed);
        let may_end = may_end();
        self.since.take_if(|(earlier, _)| *earlier != progress || may_end);
        self.since.get_or_insert_with(|| (progress, Instant::now())).1.elapsed() > DEADLOCK_TIME
    }
}
