//! The time that a kernel has spent in slow code without buying better, which the cache carries from run to run. So a
//! kernel that is a little slow in every run is compiled in the end.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coxa_compile::Translation;

const STORED_AS: &str = "time spent";
/// Less than this is not worth a look at the cache.
const MIN_NANOSECONDS: u64 = 2_000_000;

#[derive(Default)]
pub(super) struct Savings {
    /// From earlier runs. It becomes zero when it is used.
    inherited: OnceLock<AtomicU64>,
    /// In this run since the last purchase, and how much of that the cache knows of.
    own: AtomicU64,
    stored: AtomicU64,
}

impl Savings {
    pub fn add(&self, translation: &Translation, spent: Duration) {
        let spent = spent.as_nanos() as u64;
        let own = self.own.fetch_add(spent, Relaxed) + spent;
        let stored = self.stored.load(Relaxed);
        if own > MIN_NANOSECONDS.max(stored + stored / 2)
            && self.stored.compare_exchange(stored, own, Relaxed, Relaxed).is_ok()
        {
            let read = || translation.stored(STORED_AS).map_or(0, |entry| entry.metadata).into();
            let inherited: &AtomicU64 = self.inherited.get_or_init(read);
            translation.store(STORED_AS, inherited.load(Relaxed).saturating_add(own), Vec::new());
        }
    }

    pub fn inherited(&self) -> Duration {
        Duration::from_nanos(self.inherited.get().map_or(0, |nanoseconds| nanoseconds.load(Relaxed)))
    }

    /// Takes them out of the cache as work starts. So a program that ends too soon for it does not try in every run.
    pub fn withdraw(&self, translation: &Translation) {
        if self.inherited.get().is_some() {
            translation.forget(STORED_AS);
        }
    }

    /// Puts them back, since the work was not done.
    pub fn restore(&self, translation: &Translation) {
        self.stored.store(0, Relaxed);
        self.add(translation, Duration::ZERO);
    }

    /// Starts again from nothing.
    pub fn spend(&self) {
        self.own.store(0, Relaxed);
        self.stored.store(0, Relaxed);
        self.inherited.get().inspect(|inherited| inherited.store(0, Relaxed));
    }
}
