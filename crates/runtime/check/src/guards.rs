//! Catches the host's accesses to device memory, whose pages are protected while no device operation uses them.
//!
//! A fault can come with any lock held, `malloc`'s and the checker's included. So the signal handler takes none and
//! allocates nothing: it finds the allocation in a lock-free table, unprotects it and leaves a record there.
//! The next thread to take the checker's lock makes the report.

use std::cell::UnsafeCell;
use std::hash::BuildHasher;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};
use std::{array, iter, mem, ptr};

use coxa_host::sync::{RankedLock, rank};
use rustc_hash::FxBuildHasher;

use crate::host::{self, MAX_FRAMES, Stack};

/// The handler waits for the report, so that a crash just after the access does not lose it. It gives up after this
/// long, since the report may need a lock that the interrupted code holds.
const REPORT_WAIT_MILLISECONDS: u32 = 1000;

// The stages of a slot.
const UNTOUCHED: u8 = 0;
const TOUCHED: u8 = 1;
const REPORTED: u8 = 2;

/// One guarded allocation. Never freed, since a handler may be reading it.
struct Slot {
    /// In its bucket.
    next: *const Slot,
    next_recorded: AtomicPtr<Slot>,
    start: AtomicU64,
    /// Zero while the slot is spare.
    bytes: AtomicU64,
    stage: AtomicU8,
    address: AtomicU64,
    /// Zero for a kernel's.
    instruction: AtomicU64,
    callers: [AtomicU64; MAX_FRAMES],
}

// SAFETY: `next` never changes, and the rest is atomic.
unsafe impl Sync for Slot {}

/// The *class* of an allocation is the logarithm of its size, rounded up. Its bucket is that of its class and of its
/// start in those units, so two buckets of each class may hold an address.
static BUCKETS: [AtomicPtr<Slot>; 1 << 16] = [const { AtomicPtr::new(ptr::null_mut()) }; 1 << 16];
static ADDING: RankedLock<rank::Leaf, ()> = RankedLock::new(());
/// The slots whose records have not been taken.
static LAST_RECORDED: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());

fn bucket(class: u32, unit: u64) -> &'static AtomicPtr<Slot> {
    &BUCKETS[FxBuildHasher.hash_one((class, unit)) as usize % BUCKETS.len()]
}

fn slots(bucket: &AtomicPtr<Slot>) -> impl Iterator<Item = &'static Slot> {
    // SAFETY: a slot is initialised before it is linked, and is never freed.
    unsafe { iter::successors(bucket.load(Acquire).as_ref(), |slot| slot.next.as_ref()) }
}

fn slots_near(address: u64) -> impl Iterator<Item = &'static Slot> {
    let buckets = move |class: u32| [0, 1].map(|back| bucket(class, (address >> class).wrapping_sub(back)));
    (0..u64::BITS).flat_map(buckets).flat_map(slots)
}

/// While it lives, a host access to the allocation is recorded and then allowed to go on.
pub struct ProtectedRange(&'static Slot);

impl ProtectedRange {
    pub fn new(start: u64, bytes: u64) -> Self {
        let class = bytes.next_power_of_two().ilog2();
        let bucket = bucket(class, start >> class);
        let _adding = ADDING.lock();
        let is_spare = |slot: &&Slot| {
            slot.bytes.load(SeqCst) == 0
                && matches!(
                    slot.stage.compare_exchange(REPORTED, UNTOUCHED, SeqCst, SeqCst),
                    Ok(_) | Err(UNTOUCHED)
                )
        };
        let slot = slots(bucket).find(is_spare).unwrap_or_else(|| {
            let slot = Box::leak(Box::new(Slot {
                next: bucket.load(Relaxed),
                next_recorded: AtomicPtr::default(),
                start: 0.into(),
                bytes: 0.into(),
                stage: UNTOUCHED.into(),
                address: 0.into(),
                instruction: 0.into(),
                callers: array::from_fn(|_| 0.into()),
            }));
            bucket.store(slot, Release);
            slot
        });
        slot.start.store(start, SeqCst);
        slot.bytes.store(bytes, SeqCst);
        Self(slot)
    }
}

impl Drop for ProtectedRange {
    fn drop(&mut self) {
        self.0.bytes.store(0, SeqCst);
    }
}

/// The first access to an allocation that the checker was not asked about.
pub struct UnseenAccess {
    pub address: u64,
    /// The host's instruction and its stack. `None` for a kernel that is not checked.
    pub by_host: Option<(u64, Stack)>,
}

/// Gives `report` the accesses that are new. The caller holds the checker's lock.
#[inline]
pub fn take_accesses(mut report: impl FnMut(UnseenAccess)) {
    if LAST_RECORDED.load(Relaxed).is_null() {
        return;
    }
    let mut next = LAST_RECORDED.swap(ptr::null_mut(), SeqCst);
    // SAFETY: slots are never freed.
    while let Some(slot) = unsafe { next.as_ref() } {
        next = slot.next_recorded.load(Relaxed);
        let instruction = slot.instruction.load(Relaxed);
        let stack =
            || Stack::of_fault(instruction, &slot.callers.each_ref().map(|caller| caller.load(Relaxed)));
        let by_host = (instruction != 0).then(|| (instruction, stack()));
        report(UnseenAccess { address: slot.address.load(Relaxed), by_host });
        slot.stage.store(REPORTED, SeqCst);
    }
}

/// Unlike a condition variable, it can be posted from a signal handler.
struct Semaphore(UnsafeCell<libc::sem_t>);

// SAFETY: it is used only through the C library's calls, which are for threads to share.
unsafe impl Sync for Semaphore {}

static RECORDS: LazyLock<Box<Semaphore>> = LazyLock::new(|| {
    // SAFETY: the type is plain bytes, and it does not move once it is initialised.
    unsafe {
        let semaphore = Box::new(Semaphore(mem::zeroed()));
        libc::sem_init(semaphore.0.get(), 0, 0);
        semaphore
    }
});

/// Installs the fault handler, and starts a thread that calls `report` after each new access.
pub fn install(report: fn()) {
    LazyLock::force(&RECORDS);
    // Without the thread, reports only come later.
    _ = coxa_runtime::spawn("coxa-check", move || {
        loop {
            // SAFETY: it is initialised.
            unsafe { libc::sem_wait(RECORDS.0.get()) };
            report();
        }
    });
    coxa_host::watch_stray_faults(faulted);
}

/// Runs in the signal handler. Says whether the fault was in device memory, which it has then made accessible.
fn faulted(address: u64, instruction: Option<u64>) -> bool {
    if instruction.is_none() && !crate::unchecked::is_running() {
        return false;
    }
    let instruction = instruction.unwrap_or(0);
    let holding = |slot: &'static Slot| {
        let bytes = slot.bytes.load(SeqCst);
        let start = slot.start.load(SeqCst);
        let holds = |address: u64| address.wrapping_sub(start) < bytes;
        // The size is read again in case the slot was reused meanwhile. A jump into the memory is not handled here,
        // since it would fault for ever.
        (holds(address) && !holds(instruction) && slot.bytes.load(SeqCst) == bytes)
            .then_some((slot, start, bytes))
    };
    let Some((slot, start, bytes)) =
        slots_near(address).find_map(holding).filter(|_| crate::is_checked_process())
    else {
        return false;
    };
    // SAFETY: it is this thread's own `errno`, which the interrupted code expects to be unchanged.
    let errno = unsafe { *libc::__errno_location() };
    let is_accessible = host::set_accessible(start, bytes, true);
    if slot.stage.compare_exchange(UNTOUCHED, TOUCHED, SeqCst, SeqCst).is_ok() {
        slot.record(address, instruction);
    }
    for _ in
        (0..REPORT_WAIT_MILLISECONDS).take_while(|_| instruction != 0 && slot.stage.load(SeqCst) != REPORTED)
    {
        // SAFETY: with no descriptors, it only sleeps.
        unsafe { libc::poll(ptr::null_mut(), 0, 1) };
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    is_accessible
}

impl Slot {
    fn record(&self, address: u64, instruction: u64) {
        self.address.store(address, Relaxed);
        self.instruction.store(instruction, Relaxed);
        if instruction != 0 {
            iter::zip(&self.callers, host::callers()).for_each(|(kept, caller)| kept.store(caller, Relaxed));
        }
        _ = LAST_RECORDED.fetch_update(SeqCst, SeqCst, |last| {
            self.next_recorded.store(last, Relaxed);
            Some(ptr::from_ref(self).cast_mut())
        });
        // SAFETY: `install` initialised it before there was a handler.
        unsafe { libc::sem_post(RECORDS.0.get()) };
    }
}
