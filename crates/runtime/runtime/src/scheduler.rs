//! The worker threads that run the streams which no other thread is waiting for.
//!
//! One worker at a time is the *watcher* of the list of ready streams. While work keeps coming, it polls the list
//! every [`POLL_INTERVAL`]. Submitting therefore needs no system call, and a thread that synchronises straight after
//! submitting usually finds its work still queued, and runs it itself.
//!
//! Before the watcher runs a stream, it makes another worker the watcher. So a kernel that spins never holds up the
//! stream that it is waiting for.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar};
use std::time::Duration;

use coxa_host::sync::{RankedGuard, RankedLock, rank};

use crate::{Result, Stream, spawn};

const POLL_INTERVAL: Duration = Duration::from_micros(150);
/// After this many polls that find nothing, the watcher sleeps until it is woken.
const MAX_EMPTY_POLLS: u32 = 20;
/// With this many workers busy, another joins them only if no stream was taken for [`SATURATED_POLL_INTERVAL`].
const SATURATED_WORKERS: usize = 4;
const SATURATED_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A worker that stays idle for this long exits.
const IDLE_LIFETIME: Duration = Duration::from_secs(5);

struct Scheduler {
    ready: VecDeque<Arc<Stream>>,
    busy_workers: usize,
    idle_workers: usize,
    watcher: Watcher,
    /// Counts the streams taken, which shows whether the busy workers are making progress.
    taken: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    Vacant,
    Awake,
    Asleep,
}

static SCHEDULER: RankedLock<rank::Leaf, Scheduler> = RankedLock::new(Scheduler {
    ready: VecDeque::new(),
    busy_workers: 0,
    idle_workers: 0,
    watcher: Watcher::Vacant,
    taken: 0,
});
static WAKE_WATCHER: Condvar = Condvar::new();
static WAKE_IDLE_WORKER: Condvar = Condvar::new();
static STARTED: AtomicBool = AtomicBool::new(false);

impl Scheduler {
    fn is_saturated(&self) -> bool {
        self.busy_workers >= SATURATED_WORKERS
    }

    fn take_ready(&mut self) -> Option<Arc<Stream>> {
        let stream = self.ready.pop_front()?;
        self.taken += 1;
        Some(stream)
    }
}

/// Starts the first worker, so that a call can fail before it queues work that nothing would run.
pub(crate) fn start() -> Result<()> {
    if !STARTED.load(Relaxed) {
        let _scheduler = SCHEDULER.lock();
        if !STARTED.load(Relaxed) {
            spawn_worker()?;
            STARTED.store(true, Relaxed);
        }
    }
    Ok(())
}

/// An `urgent` stream is one that something is already waiting for.
pub(crate) fn schedule(stream: Arc<Stream>, urgent: bool) {
    let mut scheduler = SCHEDULER.lock();
    if stream.options().priority < 0 {
        scheduler.ready.push_front(stream);
    } else {
        scheduler.ready.push_back(stream);
    }
    if scheduler.watcher == Watcher::Asleep || (urgent && !scheduler.is_saturated()) {
        wake_watcher(scheduler);
    }
}

/// Makes the watcher poll now, and not at the end of its interval.
pub(crate) fn poll_now() {
    let scheduler = SCHEDULER.lock();
    if !scheduler.ready.is_empty() && !scheduler.is_saturated() {
        wake_watcher(scheduler);
    }
}

fn wake_watcher(mut scheduler: RankedGuard<'_, Scheduler>) {
    if scheduler.watcher != Watcher::Vacant {
        scheduler.watcher = Watcher::Awake;
        drop(scheduler);
        WAKE_WATCHER.notify_one();
    }
}

fn spawn_worker() -> Result<()> {
    spawn("coxa-stream", run_worker)
}

fn run_worker() {
    let mut scheduler = SCHEDULER.lock();
    loop {
        while scheduler.watcher != Watcher::Vacant {
            scheduler.idle_workers += 1;
            let timed_out;
            (scheduler, timed_out) = scheduler.wait_timeout(&WAKE_IDLE_WORKER, IDLE_LIFETIME);
            scheduler.idle_workers -= 1;
            if timed_out && scheduler.watcher != Watcher::Vacant {
                return;
            }
        }
        let mut next = Some(watch(scheduler));
        replace_watcher();
        while let Some(stream) = next {
            stream.drive_for_scheduler();
            drop(stream);
            next = SCHEDULER.lock().take_ready();
        }
        scheduler = SCHEDULER.lock();
        scheduler.busy_workers -= 1;
    }
}

/// Acts as the watcher until there is a stream with work to do, and returns that.
fn watch(mut scheduler: RankedGuard<'_, Scheduler>) -> Arc<Stream> {
    scheduler.watcher = Watcher::Awake;
    let mut empty_polls = 0;
    let mut is_stalled = false;
    loop {
        let is_saturated = scheduler.is_saturated();
        if (!is_saturated || is_stalled)
            && let Some(stream) = scheduler.take_ready()
        {
            drop(scheduler);
            if stream.stays_scheduled() {
                return stream;
            }
            drop(stream);
            empty_polls = 0;
            scheduler = SCHEDULER.lock();
            if !scheduler.ready.is_empty() {
                continue;
            }
        }
        empty_polls += 1;
        let mut pause = if is_saturated { SATURATED_POLL_INTERVAL } else { POLL_INTERVAL };
        if empty_polls > MAX_EMPTY_POLLS && scheduler.ready.is_empty() {
            scheduler.watcher = Watcher::Asleep;
            pause = Duration::MAX;
            empty_polls = 0;
        }
        let taken = scheduler.taken;
        let timed_out;
        (scheduler, timed_out) = scheduler.wait_timeout(&WAKE_WATCHER, pause);
        is_stalled = timed_out && scheduler.taken == taken;
    }
}

/// Makes this worker a busy one, and finds another to be the watcher.
fn replace_watcher() {
    let mut scheduler = SCHEDULER.lock();
    scheduler.watcher = Watcher::Vacant;
    scheduler.busy_workers += 1;
    let has_idle_worker = scheduler.idle_workers > 0;
    drop(scheduler);
    if has_idle_worker {
        WAKE_IDLE_WORKER.notify_one();
    } else {
        // If this fails, ready streams wait for this worker, or for a thread that synchronises.
        let _ = spawn_worker();
    }
}
