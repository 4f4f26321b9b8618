//! Signals. A handle is the address of an `amd_signal_t`, which kernels write.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{self, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64};

use coxa_host::sync::Lock;
use coxa_hsa_abi::{ProfilingTime, SignalData, signal_kind};
use coxa_runtime::{Allocation, Marker, MemoryKind, memory};

use crate::agents::Agent;
use crate::caller::{clear_result, read_list, write};
use crate::error::Result;
use crate::handles::Handles;
use crate::system;
use crate::waiting::wake_all;

/// Signals are cut from allocations of this size, which every GPU can reach.
const SLAB_BYTES: u64 = 64 << 10;

pub const ALWAYS_TIMED: &str = "it has no effect: times are always recorded";

pub struct Signal {
    data: &'static SignalData,
    /// The work that has completed it, which the checker does not yet know the host to have seen.
    unseen_work: Lock<Vec<Marker>>,
    /// Whether the program can read the value without a call.
    is_exposed: AtomicBool,
}

static SIGNALS: Handles<Arc<Signal>> =
    Handles::new("signal", |handle| error!(ERROR_INVALID_SIGNAL, "{handle:#x} is not a signal"));
/// The oldest is reused first, so that a stale handle stays invalid for as long as possible.
static FREE_SLOTS: Lock<VecDeque<&'static SignalData>> = Lock::new(VecDeque::new());

impl Signal {
    pub fn create(value: i64) -> Result<Arc<Self>> {
        let data = take_slot()?;
        data.kind.store(signal_kind::USER, SeqCst);
        data.value.store(value, SeqCst);
        // With no mailbox, a kernel raises no interrupt.
        data.event_mailbox.store(0, SeqCst);
        data.event_id.store(0, SeqCst);
        data.start_time.store(0, SeqCst);
        data.end_time.store(0, SeqCst);
        let signal = Arc::new(Self { data, unseen_work: Lock::default(), is_exposed: false.into() });
        SIGNALS.insert_at(signal.handle(), signal.clone());
        Ok(signal)
    }

    pub fn get(handle: u64) -> Result<Arc<Self>> {
        SIGNALS.get(handle)
    }

    pub fn optional(handle: u64) -> Result<Option<Arc<Self>>> {
        (handle != 0).then(|| Self::get(handle)).transpose()
    }

    pub fn get_list(handles: u64, count: u32) -> Result<Vec<Arc<Self>>> {
        read_list(handles, count)?.into_iter().map(Self::get).collect()
    }

    /// The memory is reused only when nothing refers to the signal any more.
    pub fn destroy(handle: u64) -> Result {
        SIGNALS.remove(handle).map(drop)
    }

    pub fn handle(&self) -> u64 {
        std::ptr::from_ref(self.data) as u64
    }

    pub fn load(&self) -> i64 {
        self.data.value.load(SeqCst)
    }

    /// Changes the value, and wakes the threads that wait.
    pub fn update<T>(&self, change: impl FnOnce(&AtomicI64) -> T) -> T {
        let result = change(&self.data.value);
        wake_all();
        result
    }

    /// Tells the checker that the host has read the value, which this passes through.
    pub fn seen_by_host<T>(&self, value: T) -> T {
        if coxa_platform::observer().is_some() {
            let work = std::mem::take(&mut *self.unseen_work.lock());
            // The work's failure has been reported.
            work.iter().for_each(|marker| _ = marker.query());
        }
        value
    }

    /// What the work that waits for it comes after.
    pub fn unseen_work(&self) -> Vec<Marker> {
        self.unseen_work.lock().clone()
    }

    /// Records the times of the work that began at `start`, and decrements the value.
    pub fn complete(&self, start: u64, work: Option<Marker>) {
        self.unseen_work.lock().extend(work.filter(|_| coxa_platform::observer().is_some()));
        if self.is_exposed.load(SeqCst) {
            self.seen_by_host(());
        }
        self.data.start_time.store(start, SeqCst);
        self.data.end_time.store(system::timestamp(), SeqCst);
        self.update(|value| value.fetch_sub(1, SeqCst));
    }

    pub fn profiling_time(&self) -> ProfilingTime {
        ProfilingTime { start: self.data.start_time.load(SeqCst), end: self.data.end_time.load(SeqCst) }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        FREE_SLOTS.lock().push_back(self.data);
    }
}

fn take_slot() -> Result<&'static SignalData> {
    let mut free = FREE_SLOTS.lock();
    if let Some(slot) = free.pop_front() {
        return Ok(slot);
    }
    let context = Agent::HOST.context();
    let address = context.device().allocate(MemoryKind::Pinned, SLAB_BYTES)?;
    // The checker must know that kernels may touch it. Its owner keeps it from being freed.
    memory::insert(Allocation {
        owner: Some(Arc::new(memory::OwnedBy("HSA's signals"))),
        ..Allocation::internal(context, MemoryKind::Pinned, address, SLAB_BYTES, "HSA signal")
    })?;
    let count = SLAB_BYTES as usize / size_of::<SignalData>();
    // SAFETY: the memory is aligned and never freed, and any bytes make a `SignalData`.
    let slab = unsafe { std::slice::from_raw_parts(address as *const SignalData, count) };
    free.extend(&slab[1..]);
    Ok(&slab[0])
}

fn create(value: i64, consumer_count: u32, consumers: u64, result: u64) -> Result {
    Agent::check_list(consumers, consumer_count)?;
    clear_result(result)?;
    write(result, Signal::create(value)?.handle())
}

fn apply(operation: fn(&AtomicI64, i64, Ordering) -> i64, signal: u64, operand: i64) -> Result {
    Signal::get(signal)?.update(|value| operation(value, operand, SeqCst));
    Ok(())
}

api! {
    #[support(Full)]
    fn hsa_signal_create(value: i64, consumer_count: u32, consumers: u64, result: u64) {
        create(value, consumer_count, consumers, result)
    }

    #[support(Note("the attributes are ignored, so a signal made for IPC works only within its process"))]
    fn hsa_amd_signal_create(value: i64, consumer_count: u32, consumers: u64, _attributes: u64, result: u64) {
        create(value, consumer_count, consumers, result)
    }

    #[support(Full)]
    fn hsa_signal_destroy(signal: u64) {
        ensure!(signal != 0, ERROR_INVALID_ARGUMENT, "the signal is null");
        Signal::destroy(signal)
    }

    #[support(Full)]
    fn hsa_amd_signal_value_pointer(signal: u64, result: u64) {
        let signal = Signal::get(signal)?;
        signal.is_exposed.store(true, SeqCst);
        write(result, signal.data.value.as_ptr())
    }

    #[support(Full)]
    #[polled]
    fn hsa_signal_load_relaxed | hsa_signal_load_scacquire | hsa_signal_load_acquire(signal: u64) -> i64 {
        let signal = Signal::get(signal)?;
        Ok(signal.seen_by_host(signal.load()))
    }

    #[support(Full)]
    fn hsa_signal_store_relaxed | hsa_signal_store_screlease | hsa_signal_store_release
        | hsa_signal_silent_store_relaxed | hsa_signal_silent_store_screlease
    (signal: u64, new: i64) -> () {
        Signal::get(signal)?.update(|value| value.store(new, SeqCst));
        Ok(())
    }

    #[support(Full)]
    fn hsa_signal_exchange_relaxed | hsa_signal_exchange_scacquire | hsa_signal_exchange_screlease
        | hsa_signal_exchange_scacq_screl | hsa_signal_exchange_acquire | hsa_signal_exchange_release
        | hsa_signal_exchange_acq_rel
    (signal: u64, new: i64) -> i64 {
        let signal = Signal::get(signal)?;
        Ok(signal.seen_by_host(signal.update(|value| value.swap(new, SeqCst))))
    }

    #[support(Full)]
    fn hsa_signal_cas_relaxed | hsa_signal_cas_scacquire | hsa_signal_cas_screlease
        | hsa_signal_cas_scacq_screl | hsa_signal_cas_acquire | hsa_signal_cas_release
        | hsa_signal_cas_acq_rel
    (signal: u64, expected: i64, new: i64) -> i64 {
        let signal = Signal::get(signal)?;
        let outcome = signal.update(|value| value.compare_exchange(expected, new, SeqCst, SeqCst));
        Ok(signal.seen_by_host(outcome.unwrap_or_else(|found| found)))
    }

    #[support(Full)]
    fn hsa_signal_add_relaxed | hsa_signal_add_scacquire | hsa_signal_add_screlease
        | hsa_signal_add_scacq_screl | hsa_signal_add_acquire | hsa_signal_add_release
        | hsa_signal_add_acq_rel
    (signal: u64, operand: i64) -> () {
        apply(AtomicI64::fetch_add, signal, operand)
    }

    #[support(Full)]
    fn hsa_signal_subtract_relaxed | hsa_signal_subtract_scacquire | hsa_signal_subtract_screlease
        | hsa_signal_subtract_scacq_screl | hsa_signal_subtract_acquire | hsa_signal_subtract_release
        | hsa_signal_subtract_acq_rel
    (signal: u64, operand: i64) -> () {
        apply(AtomicI64::fetch_sub, signal, operand)
    }

    #[support(Full)]
    fn hsa_signal_and_relaxed | hsa_signal_and_scacquire | hsa_signal_and_screlease
        | hsa_signal_and_scacq_screl | hsa_signal_and_acquire | hsa_signal_and_release
        | hsa_signal_and_acq_rel
    (signal: u64, operand: i64) -> () {
        apply(AtomicI64::fetch_and, signal, operand)
    }

    #[support(Full)]
    fn hsa_signal_or_relaxed | hsa_signal_or_scacquire | hsa_signal_or_screlease | hsa_signal_or_scacq_screl
        | hsa_signal_or_acquire | hsa_signal_or_release | hsa_signal_or_acq_rel
    (signal: u64, operand: i64) -> () {
        apply(AtomicI64::fetch_or, signal, operand)
    }

    #[support(Full)]
    fn hsa_signal_xor_relaxed | hsa_signal_xor_scacquire | hsa_signal_xor_screlease
        | hsa_signal_xor_scacq_screl | hsa_signal_xor_acquire | hsa_signal_xor_release
        | hsa_signal_xor_acq_rel
    (signal: u64, operand: i64) -> () {
        apply(AtomicI64::fetch_xor, signal, operand)
    }
}
