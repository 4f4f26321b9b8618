//! Signals. A handle is the address of an `amd_signal_t`, which kernels write.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};

use coxa_runtime::{Lock, MemoryKind, SharedLock};

use crate::agents::Agent;
use crate::caller::{read_all, write};
use crate::entry::Result;
use crate::system;
use crate::waiting::{Condition, wait_for, wake_all};

const SLAB_BYTES: u64 = 64 << 10;

#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    kind: AtomicI64,
    value: AtomicI64,
    /// With no mailbox, a kernel sends no interrupt.
    mailbox: [AtomicU64; 2],
    times: [AtomicU64; 2],
}

pub struct Signal(&'static Slot);

static SIGNALS: SharedLock<BTreeMap<u64, Arc<Signal>>> = SharedLock::new(BTreeMap::new());
/// Oldest first, so that a stale handle stays invalid for long.
static FREE_SLOTS: Lock<VecDeque<&'static Slot>> = Lock::new(VecDeque::new());

impl Signal {
    pub fn create(value: i64) -> Result<Arc<Self>> {
        const USER_SIGNAL: i64 = 1;
        let slot = take_slot()?;
        slot.kind.store(USER_SIGNAL, SeqCst);
        slot.value.store(value, SeqCst);
        slot.mailbox.iter().chain(&slot.times).for_each(|word| word.store(0, SeqCst));
        let signal = Arc::new(Self(slot));
        SIGNALS.write().insert(signal.handle(), signal.clone());
        Ok(signal)
    }

    pub fn get(handle: u64) -> Result<Arc<Self>> {
        SIGNALS
            .read()
            .get(&handle)
            .cloned()
            .ok_or_else(|| error!(ERROR_INVALID_SIGNAL, "{handle:#x} is not a signal"))
    }

    pub fn destroy(&self) {
        SIGNALS.write().remove(&self.handle());
    }

    pub fn handle(&self) -> u64 {
        std::ptr::from_ref(self.0) as u64
    }

    pub fn load(&self) -> i64 {
        self.0.value.load(SeqCst)
    }

    pub fn change<T>(&self, action: impl FnOnce(&AtomicI64) -> T) -> T {
        let result = action(&self.0.value);
        wake_all();
        result
    }

    /// Tells that the work which began at `start` is done.
    pub fn complete(&self, start: u64) {
        self.0
            .times
            .iter()
            .zip([start, system::timestamp()])
            .for_each(|(place, time)| place.store(time, SeqCst));
        self.change(|value| value.fetch_sub(1, SeqCst));
    }

    pub fn times(&self) -> [u64; 2] {
        self.0.times.each_ref().map(|time| time.load(SeqCst))
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        FREE_SLOTS.lock().push_back(self.0);
    }
}

fn take_slot() -> Result<&'static Slot> {
    let mut free = FREE_SLOTS.lock();
    if let Some(slot) = free.pop_front() {
        return Ok(slot);
    }
    let address = Agent::HOST.context().device().allocate(MemoryKind::Pinned, SLAB_BYTES)?;
    // SAFETY: the memory is aligned and never freed, and any bytes make a slot.
    let slab = unsafe {
        std::slice::from_raw_parts(address as *const Slot, SLAB_BYTES as usize / size_of::<Slot>())
    };
    free.extend(&slab[1..]);
    Ok(&slab[0])
}

fn create(value: i64, count: u32, consumers: u64, result: u64) -> Result {
    Agent::check_list(consumers, count.into())?;
    write(result, 0u64)?;
    write(result, Signal::create(value)?.handle())
}

/// The index of a signal that meets its condition, and its value.
fn wait_for_any(
    count: u32,
    signals: u64,
    kinds: u64,
    operands: u64,
    ticks: u64,
) -> Result<Option<(u32, i64)>> {
    let signals: Vec<_> =
        read_all(signals, count.into())?.into_iter().map(Signal::get).collect::<Result<_>>()?;
    let pairs = read_all(kinds, count.into())?.into_iter().zip(read_all(operands, count.into())?);
    let conditions: Vec<_> =
        pairs.map(|(kind, operand)| Condition::new(kind, operand)).collect::<Result<_>>()?;
    let values = || (0..).zip(signals.iter().map(|signal| signal.load()));
    Ok(wait_for(Some(ticks), || values().find(|&(index, value)| conditions[index as usize].holds(value))))
}

api! {
    fn hsa_signal_create(value: i64, count: u32, consumers: u64, result: u64) {
        create(value, count, consumers, result)
    }

    fn hsa_amd_signal_create(value: i64, count: u32, consumers: u64, _attributes: u64, result: u64) {
        create(value, count, consumers, result)
    }

    fn hsa_signal_destroy(signal: u64) {
        ensure!(signal != 0, ERROR_INVALID_ARGUMENT, "the signal is null");
        Signal::get(signal).map(|signal| signal.destroy())
    }

    fn hsa_amd_signal_value_pointer(signal: u64, result: u64) {
        write(result, Signal::get(signal)?.0.value.as_ptr())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hsa_amd_signal_wait_any(
    count: u32,
    signals: u64,
    kinds: u64,
    operands: u64,
    ticks: u64,
    _state: u32,
    result: u64,
) -> u32 {
    let wait = || match wait_for_any(count, signals, kinds, operands, ticks)? {
        Some((index, value)) if result != 0 => write(result, value).map(|()| index),
        found => Ok(found.map_or(u32::MAX, |(index, _)| index)),
    };
    crate::entry::enter("hsa_amd_signal_wait_any", wait).unwrap_or(u32::MAX)
}

value_api! {
    hsa_signal_wait_relaxed hsa_signal_wait_scacquire hsa_signal_wait_acquire;
    (signal: u64, kind: u32, operand: i64, ticks: u64, _state: u32) -> i64 {
        let (signal, condition) = (Signal::get(signal)?, Condition::new(kind, operand)?);
        let met = wait_for(Some(ticks), || Some(signal.load()).filter(|&value| condition.holds(value)));
        Ok(met.unwrap_or_else(|| signal.load()))
    }
}

value_api! {
    hsa_signal_load_relaxed hsa_signal_load_scacquire hsa_signal_load_acquire;
    (signal: u64) -> i64 {
        Ok(Signal::get(signal)?.load())
    }
}

value_api! {
    hsa_signal_store_relaxed hsa_signal_store_screlease hsa_signal_store_release
    hsa_signal_silent_store_relaxed hsa_signal_silent_store_screlease;
    (signal: u64, new: i64) -> () {
        Signal::get(signal).map(|signal| signal.change(|value| value.store(new, SeqCst)))
    }
}

value_api! {
    hsa_signal_exchange_relaxed hsa_signal_exchange_scacquire hsa_signal_exchange_screlease
    hsa_signal_exchange_scacq_screl hsa_signal_exchange_acquire hsa_signal_exchange_release
    hsa_signal_exchange_acq_rel;
    (signal: u64, new: i64) -> i64 {
        Ok(Signal::get(signal)?.change(|value| value.swap(new, SeqCst)))
    }
}

value_api! {
    hsa_signal_cas_relaxed hsa_signal_cas_scacquire hsa_signal_cas_screlease hsa_signal_cas_scacq_screl
    hsa_signal_cas_acquire hsa_signal_cas_release hsa_signal_cas_acq_rel;
    (signal: u64, expected: i64, new: i64) -> i64 {
        let outcome = Signal::get(signal)?.change(|value| value.compare_exchange(expected, new, SeqCst, SeqCst));
        Ok(outcome.unwrap_or_else(|found| found))
    }
}

macro_rules! update_api {
    ($method:ident: $($name:ident)+) => {
        value_api! {
            $($name)+;
            (signal: u64, operand: i64) -> () {
                Signal::get(signal).map(|signal| signal.change(|value| _ = value.$method(operand, SeqCst)))
            }
        }
    };
}

update_api! {
    fetch_add:
    hsa_signal_add_relaxed hsa_signal_add_scacquire hsa_signal_add_screlease hsa_signal_add_scacq_screl
    hsa_signal_add_acquire hsa_signal_add_release hsa_signal_add_acq_rel
}

update_api! {
    fetch_sub:
    hsa_signal_subtract_relaxed hsa_signal_subtract_scacquire hsa_signal_subtract_screlease
    hsa_signal_subtract_scacq_screl hsa_signal_subtract_acquire hsa_signal_subtract_release
    hsa_signal_subtract_acq_rel
}

update_api! {
    fetch_and:
    hsa_signal_and_relaxed hsa_signal_and_scacquire hsa_signal_and_screlease hsa_signal_and_scacq_screl
    hsa_signal_and_acquire hsa_signal_and_release hsa_signal_and_acq_rel
}

update_api! {
    fetch_or:
    hsa_signal_or_relaxed hsa_signal_or_scacquire hsa_signal_or_screlease hsa_signal_or_scacq_screl
    hsa_signal_or_acquire hsa_signal_or_release hsa_signal_or_acq_rel
}

update_api! {
    fetch_xor:
    hsa_signal_xor_relaxed hsa_signal_xor_scacquire hsa_signal_xor_screlease hsa_signal_xor_scacq_screl
    hsa_signal_xor_acquire hsa_signal_xor_release hsa_signal_xor_acq_rel
}
