//! Stores that have been recorded, and may not have reached memory yet.
//!
//! Stores of the same value do not race, and memory is what shows an earlier store's value. So a thread that meets
//! another's record first waits until that thread has come back to the checker.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A store whose screen fails is recorded again by its probe, so it may have several times.
#[repr(align(128))]
struct Slot {
    /// Twice the store's first time, plus `WAITING`; or one of the states below.
    state: AtomicU64,
    last: AtomicU64,
}

const FREE: u64 = 0;
const LANDED: u64 = 1;
const WAITING: u64 = 1;

/// One for each thread that is running a workgroup.
static SLOTS: [Slot; 1024] = [const { Slot { state: AtomicU64::new(FREE), last: AtomicU64::new(0) } }; 1024];
static USED_SLOTS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Flight {
    slot: Option<&'static Slot>,
    is_up: bool,
}

impl Flight {
    /// Comes before the store is recorded, each time that it is.
    #[inline(always)]
    pub fn take_off(&mut self, time: u64) {
        let slot = self.slot.get_or_insert_with(claim);
        slot.last.store(time, Release);
        if !std::mem::replace(&mut self.is_up, true) {
            slot.state.store(2 * time, Release);
        }
    }

    #[inline(always)]
    pub fn land(&mut self) {
        if let Some(slot) = self.slot.filter(|_| std::mem::take(&mut self.is_up)) {
            slot.state.store(LANDED, Release);
        }
    }

    pub fn release(&mut self) {
        self.is_up = false;
        if let Some(slot) = self.slot.take() {
            slot.state.store(FREE, Release);
        }
    }

    /// Waits for other threads' stores with this time. Says whether they have landed: one that is itself waiting has not.
    pub fn await_others(&self, time: u64) -> bool {
        let Some(own) = self.slot else { return true };
        own.state.fetch_or(WAITING, Release);
        let mut others = SLOTS[..USED_SLOTS.load(Acquire)].iter().filter(|&slot| !std::ptr::eq(slot, own));
        let have_landed = others.all(|slot| {
            loop {
                let state = slot.state.load(Acquire);
                match state > LANDED && (state / 2..=slot.last.load(Acquire)).contains(&time) {
                    true if state & WAITING == 0 => std::thread::yield_now(),
                    is_up => return !is_up,
                }
            }
        });
        own.state.fetch_and(!WAITING, Release);
        have_landed
    }
}

#[cold]
fn claim() -> &'static Slot {
    let is_won = |(_, slot): &(usize, &Slot)| {
        slot.state.load(Relaxed) == FREE
            && slot.state.compare_exchange(FREE, LANDED, Acquire, Relaxed).is_ok()
    };
    let (index, slot) = SLOTS.iter().enumerate().cycle().find(is_won).expect("a cycle has no end");
    USED_SLOTS.fetch_max(index + 1, Release);
    slot
}
