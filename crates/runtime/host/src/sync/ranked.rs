//! Locks whose order a debug build asserts. In a release build they are the plain locks.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, MutexGuard, PoisonError, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use super::rank::Rank;
use super::{Lock, SharedLock};

/// A [`Lock`] with the rank `R`.
pub struct RankedLock<R, T>(Lock<T>, PhantomData<R>);

/// A [`SharedLock`] with the rank `R`.
pub struct RankedSharedLock<R, T>(SharedLock<T>, PhantomData<R>);

/// The guard `G` of a ranked lock.
pub struct Ranked<G> {
    guard: G,
    _held: Held,
}

pub type RankedGuard<'a, T> = Ranked<MutexGuard<'a, T>>;

impl<R: Rank, T> RankedLock<R, T> {
    pub const fn new(value: T) -> Self {
        Self(Lock::new(value), PhantomData)
    }

    #[inline]
    #[track_caller]
    pub fn lock(&self) -> RankedGuard<'_, T> {
        Ranked::acquire::<R>(|| self.0.lock())
    }

    /// Takes no lock, so a destructor can use it whatever its thread holds.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R: Rank, T: Default> Default for RankedLock<R, T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<R: Rank, T> RankedSharedLock<R, T> {
    pub const fn new(value: T) -> Self {
        Self(SharedLock::new(value), PhantomData)
    }

    #[track_caller]
    pub fn read(&self) -> Ranked<RwLockReadGuard<'_, T>> {
        Ranked::acquire::<R>(|| self.0.read())
    }

    #[track_caller]
    pub fn write(&self) -> Ranked<RwLockWriteGuard<'_, T>> {
        Ranked::acquire::<R>(|| self.0.write())
    }
}

impl<G> Ranked<G> {
    /// Asserts the order first, so that a mistake is a panic and not a hang.
    #[track_caller]
    fn acquire<R: Rank>(lock: impl FnOnce() -> G) -> Self {
        let held = Held::new(R::POSITION);
        Self { guard: lock(), _held: held }
    }
}

impl<T> RankedGuard<'_, T> {
    /// Unlocks and sleeps until notified, for at most `limit`. Also says whether the time ran out.
    pub fn wait_timeout(self, condition: &Condvar, limit: Duration) -> (Self, bool) {
        let (guard, outcome) =
            condition.wait_timeout(self.guard, limit).unwrap_or_else(PoisonError::into_inner);
        (Self { guard, ..self }, outcome.timed_out())
    }
}

impl<G: Deref> Deref for Ranked<G> {
    type Target = G::Target;

    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Ranked<G> {
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}

/// Records, while it lives, that this thread holds a lock of some rank.
struct Held {
    #[cfg(debug_assertions)]
    position: u32,
}

#[cfg(not(debug_assertions))]
impl Held {
    #[inline(always)]
    fn new(_position: u32) -> Self {
        Self {}
    }
}

#[cfg(debug_assertions)]
thread_local! {
    /// A bit for each rank that this thread holds. It has no destructor, so it needs no registering with the dynamic
    /// loader, and it still works while the thread's other destructors run.
    static HELD: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

#[cfg(debug_assertions)]
impl Held {
    #[track_caller]
    fn new(position: u32) -> Self {
        use super::rank::NAMES;
        let held = HELD.get();
        assert!(
            held >> position == 0,
            "a lock of rank {} is taken while one of rank {} is held; see docs/locks.md",
            NAMES[position as usize],
            NAMES[held.ilog2() as usize]
        );
        HELD.set(held | 1 << position);
        Self { position }
    }
}

#[cfg(debug_assertions)]
impl Drop for Held {
    fn drop(&mut self) {
        HELD.set(HELD.get() & !(1 << self.position));
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::super::rank::{Leaf, Stream};
    use super::*;

    #[test]
    fn locks_are_taken_in_order_and_released_in_any() {
        let outer = RankedLock::<Stream, ()>::default();
        let inner = RankedSharedLock::<Leaf, ()>::new(());
        for _ in 0..2 {
            let (outer_guard, _) = outer.lock().wait_timeout(&Condvar::new(), Duration::ZERO);
            let _inner_guard = inner.write();
            drop(outer_guard);
        }
    }

    #[test]
    #[should_panic = "rank Stream is taken while one of rank Leaf is held"]
    fn an_inversion_panics() {
        let inner = RankedSharedLock::<Leaf, ()>::new(());
        let _inner_guard = inner.read();
        RankedLock::<Stream, ()>::default().lock();
    }

    #[test]
    #[should_panic = "rank Leaf is taken while one of rank Leaf is held"]
    fn taking_a_lock_twice_panics_and_does_not_hang() {
        let lock = RankedLock::<Leaf, ()>::default();
        let _guard = lock.lock();
        lock.lock();
    }
}
