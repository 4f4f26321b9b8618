//! A pool of worker threads, which join in the jobs that other threads lead.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use coxa_host::fork::generation;
use coxa_host::spawn;
use coxa_host::sync::Lock;

const WORKER_STACK_BYTES: usize = 8 << 20;

/// How long a thread with nothing to do waits before it sleeps. Waking it costs about a tenth of this.
const SPIN: Duration = Duration::from_micros(100);

pub struct Pool {
    threads: usize,
    /// Never freed: the workers hold it, and a forked child abandons it with its lock in any state.
    shared: AtomicPtr<Shared>,
}

#[derive(Default)]
struct Shared {
    generation: u32,
    state: Lock<State>,
    /// The length of `State::jobs`, for spinning on.
    queued_jobs: AtomicUsize,
    job_queued: Condvar,
    job_left: Condvar,
}

#[derive(Default)]
struct State {
    jobs: Vec<Arc<Job>>,
    started: usize,
    sleeping: usize,
    waiting_callers: usize,
    closed: bool,
}

struct Job {
    /// Valid while the job is queued or has workers.
    work: &'static (dyn Fn() + Sync),
    workers: AtomicUsize,
    panicked: AtomicBool,
}

fn spin_until(ready: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !ready() {
        if started.elapsed() > SPIN {
            return false;
        }
        thread::yield_now();
    }
    true
}

impl Pool {
    /// `threads` counts the caller's.
    pub fn new(threads: usize) -> Self {
        Self { threads, shared: AtomicPtr::new(Shared::leak()) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    fn shared(&self) -> &'static Shared {
        loop {
            let current = self.shared.load(Acquire);
            // SAFETY: the shared state is never freed.
            let shared = unsafe { &*current };
            if shared.generation == generation() {
                return shared;
            }
            _ = self.shared.compare_exchange(current, Shared::leak(), AcqRel, Acquire);
        }
    }

    /// Calls `lead` with a function that wakes that many workers to call `work`, and then waits for them.
    /// Only its first call that wakes any counts. Once one call of `work` has returned, no other starts.
    pub fn run(&self, work: &(dyn Fn() + Sync), lead: impl FnOnce(&mut dyn FnMut(usize))) {
        struct Enqueued(&'static Shared, Arc<Job>);

        impl Drop for Enqueued {
            fn drop(&mut self) {
                self.0.finish(&self.1);
                assert!(thread::panicking() || !self.1.panicked.load(Relaxed), "a worker panicked");
            }
        }

        let mut enqueued = None;
        lead(&mut |wanted| {
            let wanted = wanted.min(self.threads - 1);
            if wanted > 0 && enqueued.is_none() {
                // SAFETY: dropping `enqueued` waits until no worker can reach `work`.
                let work = unsafe { mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
                let job = Arc::new(Job { work, workers: 0.into(), panicked: false.into() });
                enqueued.insert(Enqueued(self.shared(), job.clone())).0.enqueue(job, wanted);
            }
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let shared = self.shared();
        shared.state.lock().closed = true;
        shared.job_queued.notify_all();
    }
}

impl Shared {
    fn leak() -> *mut Self {
        Box::into_raw(Box::new(Self { generation: generation(), ..Self::default() }))
    }

    fn enqueue(&'static self, job: Arc<Job>, wanted: usize) {
        let mut state = self.state.lock();
        state.jobs.push(job);
        self.queued_jobs.store(state.jobs.len(), Relaxed);
        let sleeping = state.sleeping;
        let missing = wanted.saturating_sub(state.started);
        state.started += missing;
        drop(state);
        if wanted >= sleeping && sleeping > 0 {
            self.job_queued.notify_all();
        } else {
            (0..wanted.min(sleeping)).for_each(|_| self.job_queued.notify_one());
        }
        // The caller does the share of any thread that cannot be started.
        for _ in 0..missing {
            if spawn("coxa-worker", WORKER_STACK_BYTES, || self.work()).is_err() {
                self.state.lock().started -= 1;
            }
        }
    }

    fn dequeue(&self, job: &Arc<Job>) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.jobs.retain(|other| !Arc::ptr_eq(other, job));
        self.queued_jobs.store(state.jobs.len(), Relaxed);
        state
    }

    fn finish(&self, job: &Arc<Job>) {
        drop(self.dequeue(job));
        let is_left = || job.workers.load(Acquire) == 0;
        if !spin_until(is_left) {
            let mut state = self.state.lock();
            state.waiting_callers += 1;
            state = self.job_left.wait_while(state, |_| !is_left()).unwrap_or_else(PoisonError::into_inner);
            state.waiting_callers -= 1;
        }
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            if coxa_host::catch_panic(job.work).is_err() {
                job.panicked.store(true, Relaxed);
            }
            let state = self.dequeue(&job);
            if job.workers.fetch_sub(1, Release) == 1 && state.waiting_callers > 0 {
                self.job_left.notify_all();
            }
        }
    }

    fn next_job(&self) -> Option<Arc<Job>> {
        loop {
            let seen = spin_until(|| self.queued_jobs.load(Relaxed) > 0);
            let mut state = self.state.lock();
            if !seen && state.jobs.is_empty() && !state.closed {
                state.sleeping += 1;
                state = self.job_queued.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleeping -= 1;
            }
            if let Some(job) = state.jobs.iter().min_by_key(|job| job.workers.load(Relaxed)) {
                job.workers.fetch_add(1, Relaxed);
                return Some(job.clone());
            }
            if state.closed {
                return None;
            }
        }
    }
}
