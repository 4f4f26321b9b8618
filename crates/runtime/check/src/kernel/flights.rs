//! Stores that have been recorded, and may not have reached memory yet.
//!
//! Stores of the same value do not race, and memory is what shows an earlier store's value. So a thread that meets
//! another's record first waits until that thread has come back to the checker.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Holds twice the store's time, plus `WAITING`; or one of the states below.
#[repr(align(128))]
struct Slot(AtomicU64);

const FREE: u64 = 0;
const LANDED: u64 = 1;
const WAITING: u64 = 1;

/// One for each thread that is running a workgroup.
static SLOTS: [Slot; 1024] = [const { Slot(AtomicU64::new(FREE)) }; 1024];
static USED_SLOTS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Flight(Option<&'static Slot>);

impl Flight {
    /// Comes before the store is recorded.
    #[inline(always)]
    pub fn take_off(&mut self, time: u64) {
        self.0.get_or_insert_with(claim).0.store(2 * time, Release);
    }

    #[inline(always)]
    pub fn land(&self) {
        if let Some(slot) = self.0 {
            slot.0.store(LANDED, Release);
        }
    }

    pub fn release(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.0.store(FREE, Release);
        }
    }

    /// Waits for other threads' stores with this time. Says whether they have landed: one that is itself waiting has not.
    pub fn await_others(&self, time: u64) -> bool {
        let Some(own) = self.0 else { return true };
        own.0.fetch_or(WAITING, Release);
        let mut others = SLOTS[..USED_SLOTS.load(Acquire)].iter().filter(|&slot| !std::ptr::eq(slot, own));
        let have_landed = others.all(|slot| {
            while slot.0.load(Acquire) == 2 * time {
                std::thread::yield_now();
            }
            slot.0.load(Acquire) != 2 * time + WAITING
        });
        own.0.fetch_and(!WAITING, Release);
        have_landed
    }
}

#[cold]
fn claim() -> &'static Slot {
    let is_won = |(_, slot): &(usize, &Slot)| {
        slot.0.load(Relaxed) == FREE && slot.0.compare_exchange(FREE, LANDED, Acquire, Relaxed).is_ok()
    };
    let (index, slot) = SLOTS.iter().enumerate().cycle().find(is_won).expect("a cycle has no end");
    USED_SLOTS.fetch_max(index + 1, Release);
    slot
}
