//! AQL queues. Each has a thread, which `packets` drives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use coxa_hsa_abi::queue::{self, ErrorCallback};
use coxa_runtime::{SharedLock, spawn};

use crate::agents::Agent;
use crate::caller::{read_all, write};
use crate::entry::Result;
use crate::signals::Signal;
use crate::{packets, waiting};

pub const MAX_QUEUES: u32 = 1024;
pub const FEWEST_PACKETS: u32 = 64;
pub const MAX_PACKETS: u32 = 1 << 17;

#[repr(C, align(64))]
pub struct Slot(pub [AtomicU64; 8]);

pub struct Queue {
    /// What the program sees. Its address is the handle.
    pub shared: queue::Queue,
    pub ring: Box<[Slot]>,
    pub agent: Agent,
    pub is_cooperative: bool,
    pub on_error: Option<(ErrorCallback, u64)>,
    pub is_stopped: AtomicBool,
    doorbell: Arc<Signal>,
}

static QUEUES: SharedLock<BTreeMap<u64, Arc<Queue>>> = SharedLock::new(BTreeMap::new());

impl Queue {
    fn new(agent: Agent, size: u32, kind: u32, on_error: Option<(ErrorCallback, u64)>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let empty = |_| Slot([queue::INVALID.into(), 0, 0, 0, 0, 0, 0, 0].map(AtomicU64::new));
        let (ring, doorbell): (Box<[Slot]>, _) = ((0..size).map(empty).collect(), Signal::create(0)?);
        let properties = agent.context().properties();
        let shared = queue::Queue {
            kind,
            features: 1,
            packets: ring.as_ptr() as u64,
            doorbell: doorbell.handle(),
            size,
            id: NEXT_ID.fetch_add(1, SeqCst),
            apertures: [properties.shared_aperture, properties.private_aperture],
            ..queue::Queue::default()
        };
        let is_cooperative = kind == queue::COOPERATIVE;
        Ok(Self {
            shared,
            ring,
            agent,
            is_cooperative,
            on_error,
            is_stopped: AtomicBool::new(false),
            doorbell,
        })
    }

    fn get(handle: u64) -> Result<Arc<Self>> {
        ensure!(handle != 0, ERROR_INVALID_ARGUMENT, "the queue is null");
        QUEUES
            .read()
            .get(&handle)
            .cloned()
            .ok_or_else(|| error!(ERROR_INVALID_QUEUE, "{handle:#x} is not a queue"))
    }

    fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        waiting::wake_all();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.doorbell.destroy();
    }
}

pub fn stop_all() {
    std::mem::take(&mut *QUEUES.write()).values().for_each(|queue| queue.stop());
}

api! {
    fn hsa_queue_create(agent: u64, size: u32, kind: u32, callback: Option<ErrorCallback>, data: u64, _scratch_bytes: u32, _lds_bytes: u32, result: u64) {
        let agent = Agent::get(agent)?;
        ensure!(size.is_power_of_two() && size <= MAX_PACKETS, ERROR_INVALID_ARGUMENT, "{size} is not a power of two up to {MAX_PACKETS}");
        ensure!(kind <= queue::COOPERATIVE, ERROR_INVALID_ARGUMENT, "{kind} is no type of queue");
        ensure!(agent.is_gpu(), ERROR_INVALID_QUEUE_CREATION, "the host has no queues");
        ensure!(QUEUES.read().len() < MAX_QUEUES as usize, ERROR_OUT_OF_RESOURCES, "there are {MAX_QUEUES} queues already");
        write(result, 0u64)?;
        let queue = Arc::new(Queue::new(agent, size.max(FEWEST_PACKETS), kind, callback.map(|callback| (callback, data)))?);
        let (handle, served, device) = (&raw const queue.shared as u64, queue.clone(), agent.context().device().create_queue(0)?);
        spawn("coxa-hsa-queue", move || packets::serve(&served, &*device))?;
        QUEUES.write().insert(handle, queue);
        write(result, handle)
    }

    fn hsa_queue_destroy(queue: u64) {
        Queue::get(queue)?.stop();
        QUEUES.write().remove(&queue);
        Ok(())
    }

    fn hsa_queue_inactivate(queue: u64) {
        Queue::get(queue).map(|queue| queue.stop())
    }

    // These two are hints.
    fn hsa_amd_queue_set_priority(queue: u64, priority: u32) {
        ensure!(priority <= 2, ERROR_INVALID_ARGUMENT, "{priority} is no priority");
        Queue::get(queue).map(drop)
    }

    fn hsa_amd_queue_cu_set_mask(queue: u64, bits: u32, mask: u64) {
        ensure!(bits.is_multiple_of(32), ERROR_INVALID_ARGUMENT, "a mask of {bits} bits is not whole words");
        Queue::get(queue).and(read_all::<u32>(mask, (bits / 32).into())).map(drop)
    }

    // Times are always taken, by the system's clock.
    fn hsa_amd_profiling_set_profiler_enabled(queue: u64, _enabled: i32) {
        Queue::get(queue).map(drop)
    }

    fn hsa_amd_profiling_get_dispatch_time(agent: u64, signal: u64, times: u64) {
        write(times, Agent::get(agent).and(Signal::get(signal))?.times())
    }

    fn hsa_amd_profiling_convert_tick_to_system_domain(agent: u64, tick: u64, result: u64) {
        Agent::get(agent).and_then(|_| write(result, tick))
    }
}

value_api! {
    hsa_queue_load_read_index_relaxed hsa_queue_load_read_index_scacquire
    hsa_queue_load_read_index_acquire;
    (queue: u64) -> u64 {
        Ok(Queue::get(queue)?.shared.read_index.load(SeqCst))
    }
}

value_api! {
    hsa_queue_load_write_index_relaxed hsa_queue_load_write_index_scacquire
    hsa_queue_load_write_index_acquire;
    (queue: u64) -> u64 {
        Ok(Queue::get(queue)?.shared.write_index.load(SeqCst))
    }
}

value_api! {
    hsa_queue_store_read_index_relaxed hsa_queue_store_read_index_screlease
    hsa_queue_store_read_index_release;
    (queue: u64, index: u64) -> () {
        Queue::get(queue).map(|queue| queue.shared.read_index.store(index, SeqCst))
    }
}

value_api! {
    hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease
    hsa_queue_store_write_index_release;
    (queue: u64, index: u64) -> () {
        Queue::get(queue).map(|queue| queue.shared.write_index.store(index, SeqCst))
    }
}

value_api! {
    hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_scacquire
    hsa_queue_add_write_index_screlease hsa_queue_add_write_index_scacq_screl
    hsa_queue_add_write_index_acquire hsa_queue_add_write_index_release
    hsa_queue_add_write_index_acq_rel;
    (queue: u64, count: u64) -> u64 {
        Ok(Queue::get(queue)?.shared.write_index.fetch_add(count, SeqCst))
    }
}

value_api! {
    hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_scacquire
    hsa_queue_cas_write_index_screlease hsa_queue_cas_write_index_scacq_screl
    hsa_queue_cas_write_index_acquire hsa_queue_cas_write_index_release
    hsa_queue_cas_write_index_acq_rel;
    (queue: u64, expected: u64, new: u64) -> u64 {
        let outcome = Queue::get(queue)?.shared.write_index.compare_exchange(expected, new, SeqCst, SeqCst);
        Ok(outcome.unwrap_or_else(|found| found))
    }
}
