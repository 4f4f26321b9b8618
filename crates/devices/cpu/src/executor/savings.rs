//! The time that a kernel has spent in slow code without buying better, which the cache carries from run to run. So a
//! kernel that is a little slow in every run is compiled in the end.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coxa_compile::Translation;
use serde::{Deserialize, Serialize};

const STORED_AS: &str = "time spent";
/// Less than this is not worth a look at the cache.
const MIN_NANOSECONDS: u64 = 2_000_000;

/// What the cache holds.
#[derive(Default, Serialize, Deserialize)]
struct Account {
    /// It becomes zero when it is used.
    nanoseconds: AtomicU64,
    /// Of compiling, if an attempt has found it too high. Finding that out takes a fair part of it.
    price_nanoseconds: AtomicU64,
}

#[derive(Default)]
pub(super) struct Savings {
    /// From earlier runs.
    inherited: OnceLock<Account>,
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
            let inherited = self.account(translation);
            let account = Account {
                nanoseconds: inherited.nanoseconds.load(Relaxed).saturating_add(own).into(),
                price_nanoseconds: inherited.price_nanoseconds.load(Relaxed).into(),
            };
            translation.store(STORED_AS, account, Vec::new());
        }
    }

    fn account(&self, translation: &Translation) -> &Account {
        self.inherited
            .get_or_init(|| translation.stored(STORED_AS).map(|entry| entry.metadata).unwrap_or_default())
    }

    pub fn inherited(&self) -> Duration {
        Duration::from_nanos(self.inherited.get().map_or(0, |account| account.nanoseconds.load(Relaxed)))
    }

    /// Zero if no attempt has been declined.
    pub fn declined_price(&self) -> Duration {
        Duration::from_nanos(
            self.inherited.get().map_or(0, |account| account.price_nanoseconds.load(Relaxed)),
        )
    }

    /// Takes them out of the cache as work starts. So a program that ends too soon for it does not try in every run.
    pub fn withdraw(&self, translation: &Translation) {
        if self.inherited.get().is_some() {
            translation.forget(STORED_AS);
        }
    }

    /// Puts them back, since the work was declined at this price.
    pub fn restore(&self, translation: &Translation, price: Duration) {
        self.account(translation).price_nanoseconds.store(price.as_nanos() as u64, Relaxed);
        self.stored.store(0, Relaxed);
        self.add(translation, Duration::ZERO);
    }

    /// Starts again from nothing.
    pub fn spend(&self) {
        self.own.store(0, Relaxed);
        self.stored.store(0, Relaxed);
        self.inherited.get().inspect(|account| account.nanoseconds.store(0, Relaxed));
    }
}
