//! A counting semaphore that never waits, and that starts afresh in a forked child.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::fork;

pub struct Semaphore {
    permits: u32,
    /// The low half counts the permits in use, and the high half is the [`fork::generation`] that took them.
    taken: AtomicU64,
}

impl Semaphore {
    pub fn new(permits: u32) -> Self {
        Self { permits, taken: AtomicU64::new(0) }
    }

    pub fn try_acquire(&self) -> bool {
        let generation = u64::from(fork::generation()) << 32;
        let with_one_more =
            |taken: u64| Some(taken.max(generation) + 1).filter(|&all| all as u32 <= self.permits);
        self.taken.fetch_update(Relaxed, Relaxed, with_one_more).is_ok()
    }

    pub fn release(&self) {
        self.taken.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::Semaphore;

    #[test]
    fn no_more_are_taken_than_there_are() {
        let semaphore = Semaphore::new(3);
        assert_eq!([(); 4].map(|()| semaphore.try_acquire()), [true, true, true, false]);
        semaphore.release();
        assert_eq!([(); 2].map(|()| semaphore.try_acquire()), [true, false]);
    }
}
