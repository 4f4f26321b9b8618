//! The threads that run streams which nobody is waiting for.
//!
//! One thread at a time *watches* the list of ready streams. While work keeps coming it looks every
//! [`TICK`], so submitting needs no system call, and a thread that synchronises at once finds its own work
//! still there to run. A watcher that takes a stream first appoints another, so a kernel that spins never
//! holds up the stream that it waits for.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, MutexGuard};
use std::time::Duration;

use crate::sync::{sleep, spawn};
use crate::{Lock, Result, Stream};

const TICK: Duration = Duration::from_micros(150);
/// After this many ticks with nothing ready, the watcher sleeps until it is woken.
const PATIENCE_TICKS: u32 = 20;
/// With this many threads busy, another joins them only if none has come back for [`CROWDED_TICK`].
const CROWD: usize = 4;
const CROWDED_TICK: Duration = Duration::from_millis(1);
const SPARE_LIFETIME: Duration = Duration::from_secs(5);

struct Pool {
    ready: VecDeque<Arc<Stream>>,
    busy: usize,
    spare: usize,
    watcher: Watcher,
    /// Counts the streams taken, to show whether the busy threads are getting on.
    taken: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    Vacant,
    Awake,
    Asleep,
}

static POOL: Lock<Pool> =
    Lock::new(Pool { ready: VecDeque::new(), busy: 0, spare: 0, watcher: Watcher::Vacant, taken: 0 });
static WAKE_WATCHER: Condvar = Condvar::new();
static WAKE_SPARE: Condvar = Condvar::new();
static STARTED: AtomicBool = AtomicBool::new(false);

/// Makes sure of one thread, so that a call can fail before it queues work that nobody would run.
pub(crate) fn start() -> Result<()> {
    if !STARTED.load(Relaxed) {
        let _pool = POOL.lock();
        if !STARTED.load(Relaxed) {
            spawn("coxa-stream", work)?;
            STARTED.store(true, Relaxed);
        }
    }
    Ok(())
}

/// An `urgent` stream is one that something is already waiting for.
pub(crate) fn schedule(stream: Arc<Stream>, urgent: bool) {
    let mut pool = POOL.lock();
    if stream.options().priority < 0 {
        pool.ready.push_front(stream);
    } else {
        pool.ready.push_back(stream);
    }
    if pool.watcher == Watcher::Asleep || (urgent && pool.busy < CROWD) {
        wake_watcher(pool);
    }
}

/// Has the watcher look now, not at its next tick.
pub(crate) fn hurry() {
    let pool = POOL.lock();
    if !pool.ready.is_empty() && pool.busy < CROWD {
        wake_watcher(pool);
    }
}

fn wake_watcher(mut pool: MutexGuard<'_, Pool>) {
    if pool.watcher != Watcher::Vacant {
        pool.watcher = Watcher::Awake;
        drop(pool);
        WAKE_WATCHER.notify_one();
    }
}

fn work() {
    let mut pool = POOL.lock();
    loop {
        while pool.watcher != Watcher::Vacant {
            pool.spare += 1;
            let expired;
            (pool, expired) = sleep(&WAKE_SPARE, pool, SPARE_LIFETIME);
            pool.spare -= 1;
            if expired && pool.watcher != Watcher::Vacant {
                return;
            }
        }
        let mut next = Some(watch(pool));
        appoint_watcher();
        while let Some(stream) = next {
            stream.serve();
            drop(stream);
            next = take(&mut POOL.lock());
        }
        pool = POOL.lock();
        pool.busy -= 1;
    }
}

/// Returns a stream that has work to do.
fn watch(mut pool: MutexGuard<'_, Pool>) -> Arc<Stream> {
    pool.watcher = Watcher::Awake;
    let (mut quiet_ticks, mut stalled) = (0, false);
    loop {
        let crowded = pool.busy >= CROWD;
        if (!crowded || stalled)
            && let Some(stream) = take(&mut pool)
        {
            drop(pool);
            if stream.needs_scheduler() {
                return stream;
            }
            drop(stream);
            quiet_ticks = 0;
            pool = POOL.lock();
            if !pool.ready.is_empty() {
                continue;
            }
        }
        quiet_ticks += 1;
        let mut pause = if crowded { CROWDED_TICK } else { TICK };
        if quiet_ticks > PATIENCE_TICKS && pool.ready.is_empty() {
            (pool.watcher, pause, quiet_ticks) = (Watcher::Asleep, Duration::MAX, 0);
        }
        let taken = pool.taken;
        (pool, stalled) = sleep(&WAKE_WATCHER, pool, pause);
        stalled &= pool.taken == taken;
    }
}

fn take(pool: &mut Pool) -> Option<Arc<Stream>> {
    pool.ready.pop_front().inspect(|_| pool.taken += 1)
}

fn appoint_watcher() {
    let mut pool = POOL.lock();
    pool.watcher = Watcher::Vacant;
    pool.busy += 1;
    let has_spare = pool.spare > 0;
    drop(pool);
    if has_spare {
        WAKE_SPARE.notify_one();
    } else {
        // Without another thread, ready streams wait for this one, or for a thread that synchronises.
        let _ = spawn("coxa-stream", work);
    }
}
