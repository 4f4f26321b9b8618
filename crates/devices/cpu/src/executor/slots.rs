//! Bounds the compilations that run in the background, since each takes a core and up to gigabytes.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::pool;

pub struct Slots {
    count: u32,
    /// How many are taken, below the [`pool::generation`] that took them.
    taken: AtomicU64,
}

impl Slots {
    /// At least two, so that one long compilation does not hold up every other.
    pub fn new(cores: usize) -> Self {
        Self { count: cores.max(2) as u32, taken: AtomicU64::new(0) }
    }

    /// Says whether there was one. In a forked child, the parent's are free.
    pub fn take(&self) -> bool {
        let generation = u64::from(pool::generation()) << 32;
        let with_one_more =
            |taken: u64| Some(taken.max(generation) + 1).filter(|&all| all as u32 <= self.count);
        self.taken.fetch_update(Relaxed, Relaxed, with_one_more).is_ok()
    }

    pub fn give_back(&self) {
        self.taken.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Slots;

    #[test]
    fn no_more_are_taken_than_there_are() {
        let slots = Slots::new(3);
        assert_eq!([(); 4].map(|()| slots.take()), [true, true, true, false]);
        slots.give_back();
        assert_eq!([(); 2].map(|()| slots.take()), [true, false]);
    }
}
