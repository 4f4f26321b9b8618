//! Threads that help whichever callers invite them.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

pub use coxa_host::spawn;

/// How long a thread with nothing to do waits before it sleeps. Waking it costs about a tenth of this.
const SPIN: Duration = Duration::from_micros(100);

pub struct Pool {
    threads: usize,
    /// Never freed: the workers hold it, and a forked child abandons it with its lock in any state.
    crew: AtomicPtr<Crew>,
}

#[derive(Default)]
struct Crew {
    generation: u32,
    state: Mutex<State>,
    /// The length of `State::offers`, for spinning on.
    open_offers: AtomicUsize,
    offered: Condvar,
    helped: Condvar,
}

#[derive(Default)]
struct State {
    offers: Vec<Arc<Offer>>,
    started: usize,
    sleeping: usize,
    waiting_callers: usize,
    closed: bool,
}

struct Offer {
    /// Valid while the offer is listed or has helpers.
    work: &'static (dyn Fn() + Sync),
    helpers: AtomicUsize,
    panicked: AtomicBool,
}

/// Differs in a forked child, which has none of its parent's threads. Never zero.
pub fn generation() -> u32 {
    static GENERATION: AtomicU32 = AtomicU32::new(1);
    static REGISTERED: Once = Once::new();
    extern "C" fn forked() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
    GENERATION.load(Relaxed)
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
        Self { threads, crew: AtomicPtr::new(Crew::leak()) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    fn crew(&self) -> &'static Crew {
        loop {
            let current = self.crew.load(Acquire);
            // SAFETY: a crew is never freed.
            let crew = unsafe { &*current };
            if crew.generation == generation() {
                return crew;
            }
            _ = self.crew.compare_exchange(current, Crew::leak(), AcqRel, Acquire);
        }
    }

    /// Calls `lead` with a function that invites that many workers to call `work`, and then waits for them.
    /// Only the first invitation counts. Once one call of `work` has returned, no other starts.
    pub fn run(&self, work: &(dyn Fn() + Sync), lead: impl FnOnce(&mut dyn FnMut(usize))) {
        struct Posted(&'static Crew, Arc<Offer>);

        impl Drop for Posted {
            fn drop(&mut self) {
                self.0.withdraw(&self.1);
                assert!(thread::panicking() || !self.1.panicked.load(Relaxed), "a worker panicked");
            }
        }

        let mut posted = None;
        lead(&mut |wanted| {
            let wanted = wanted.min(self.threads - 1);
            if wanted > 0 && posted.is_none() {
                // SAFETY: dropping `posted` waits until no worker can reach `work`.
                let work = unsafe { mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
                let offer = Arc::new(Offer { work, helpers: 0.into(), panicked: false.into() });
                posted.insert(Posted(self.crew(), offer.clone())).0.post(offer, wanted);
            }
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let crew = self.crew();
        crew.lock().closed = true;
        crew.offered.notify_all();
    }
}

impl Crew {
    fn leak() -> *mut Self {
        Box::into_raw(Box::new(Self { generation: generation(), ..Self::default() }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn post(&'static self, offer: Arc<Offer>, wanted: usize) {
        let mut state = self.lock();
        state.offers.push(offer);
        self.open_offers.store(state.offers.len(), Relaxed);
        let (sleeping, missing) = (state.sleeping, wanted.saturating_sub(state.started));
        state.started += missing;
        drop(state);
        if wanted >= sleeping && sleeping > 0 {
            self.offered.notify_all();
        } else {
            (0..wanted.min(sleeping)).for_each(|_| self.offered.notify_one());
        }
        // The caller does the share of any thread that cannot be started.
        for _ in 0..missing {
            if spawn("coxa-worker", 8 << 20, || self.serve()).is_err() {
                self.lock().started -= 1;
            }
        }
    }

    fn unlist(&self, offer: &Arc<Offer>) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.offers.retain(|other| !Arc::ptr_eq(other, offer));
        self.open_offers.store(state.offers.len(), Relaxed);
        state
    }

    fn withdraw(&self, offer: &Arc<Offer>) {
        drop(self.unlist(offer));
        let alone = || offer.helpers.load(Acquire) == 0;
        if !spin_until(alone) {
            let mut state = self.lock();
            state.waiting_callers += 1;
            state = self.helped.wait_while(state, |_| !alone()).unwrap_or_else(PoisonError::into_inner);
            state.waiting_callers -= 1;
        }
    }

    fn serve(&self) {
        while let Some(offer) = self.next_offer() {
            if panic::catch_unwind(AssertUnwindSafe(offer.work)).is_err() {
                offer.panicked.store(true, Relaxed);
            }
            let state = self.unlist(&offer);
            if offer.helpers.fetch_sub(1, Release) == 1 && state.waiting_callers > 0 {
                self.helped.notify_all();
            }
        }
    }

    fn next_offer(&self) -> Option<Arc<Offer>> {
        loop {
            let seen = spin_until(|| self.open_offers.load(Relaxed) > 0);
            let mut state = self.lock();
            if !seen && state.offers.is_empty() && !state.closed {
                state.sleeping += 1;
                state = self.offered.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleeping -= 1;
            }
            if let Some(offer) = state.offers.iter().min_by_key(|offer| offer.helpers.load(Relaxed)) {
                offer.helpers.fetch_add(1, Relaxed);
                return Some(offer.clone());
            }
            if state.closed {
                return None;
            }
        }
    }
}
