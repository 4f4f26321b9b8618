//! The AQL queues of a GPU, which all its streams share.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use coxa_hsa_abi::info::agent;
use coxa_hsa_abi::queue::{Dispatch, Packet, Queue};
use coxa_hsa_abi::{Status, queue_type};
use coxa_runtime::{ErrorCode, Lock, Result, error};

use crate::fault;
use crate::gpu::Gpu;
use crate::library::{Hsa, call, check};
use crate::signal::{self, Completion};

/// The hardware has few queues, and the driver takes turns once there are more. AMD's HIP runtime also stops at four.
const MAX_RINGS: usize = 4;

pub struct Ring {
    hsa: &'static Hsa,
    queue: *const Queue,
    /// The status that the queue's callback got, if any.
    error: Box<AtomicU32>,
    /// Some GPUs need the doorbell's values to rise.
    submitting: Lock<()>,
}

// SAFETY: HSA's queues may be used from any thread.
unsafe impl Send for Ring {}
// SAFETY: as above, and the queue is of the kind that takes several producers.
unsafe impl Sync for Ring {}

unsafe extern "C" fn on_error(status: Status, _: *const Queue, error: u64) {
    // SAFETY: the word is the address of the ring's own, which outlives its queue.
    unsafe { &*(error as *const AtomicU32) }.store(status.0, Release);
    signal::ring_bell();
}

impl Ring {
    fn new(gpu: &Gpu) -> Result<Self> {
        fault::check()?;
        let (hsa, error) = (gpu.hsa, Box::<AtomicU32>::default());
        let size = hsa.agent_info(gpu.agent, agent::QUEUE_MIN_SIZE)?;
        let (word, mut queue) = (error.as_ptr() as u64, std::ptr::null());
        // SAFETY: the result goes to a local, and the callback has the right signature.
        unsafe {
            call!(
                hsa,
                hsa_queue_create(
                    gpu.agent,
                    size,
                    queue_type::MULTI,
                    on_error,
                    word,
                    u32::MAX,
                    u32::MAX,
                    &mut queue
                )
            )
        }
        .map_err(|error| error.about("the GPU could not make a queue"))?;
        Ok(Self { hsa, queue, error, submitting: Lock::default() })
    }

    /// The least busy one, or a new one if all are in use.
    pub fn choose(gpu: &Gpu) -> Result<Arc<Self>> {
        let mut rings = gpu.rings.lock();
        rings.retain(|ring| ring.check().is_ok());
        match rings.iter().min_by_key(|ring| Arc::strong_count(ring)) {
            Some(ring) if Arc::strong_count(ring) == 1 || rings.len() == MAX_RINGS => Ok(ring.clone()),
            _ => Self::new(gpu).map(Arc::new).inspect(|ring| rings.push(ring.clone())),
        }
    }

    pub fn address(&self) -> u64 {
        self.queue as u64
    }

    /// Shared, then private.
    pub fn apertures(&self) -> [u32; 2] {
        // SAFETY: the queue is live, and these never change.
        unsafe { (*self.queue).apertures }
    }

    /// After an error the ring is of no more use.
    fn check(&self) -> Result<()> {
        check("its queue", Status(self.error.load(Acquire))).map_err(|error| match error.code() {
            ErrorCode::IllegalAddress => error!(IllegalAddress, "went wrong: {error}"),
            _ => error!(LaunchFailure, "went wrong: {error}"),
        })
    }

    /// Runs a kernel, beside whatever other streams have here. The message of an error follows the kernel's name.
    pub fn run(&self, dispatch: &Dispatch, serve_hostcalls: impl Fn()) -> Result<()> {
        let completion = Completion::new(self.hsa)?;
        self.submit(&dispatch.to_packet(completion.0))?;
        completion.wait(|| {
            serve_hostcalls();
            self.check()
        })
    }

    fn submit(&self, packet: &Packet) -> Result<()> {
        let hsa = self.hsa;
        let _in_order = self.submitting.lock();
        // SAFETY: the queue is live, and the slot is written once it is free. Its first dword hands it to the GPU.
        unsafe {
            let size = u64::from((*self.queue).size);
            let index = (hsa.hsa_queue_add_write_index_screlease)(self.queue, 1);
            while index - (hsa.hsa_queue_load_read_index_scacquire)(self.queue) >= size {
                fault::check().and(self.check())?;
                std::thread::yield_now();
            }
            let slot = ((*self.queue).packets as *mut Packet).add((index % size) as usize).cast::<u32>();
            slot.add(1).copy_from(packet.as_ptr().cast::<u32>().add(1), size_of::<Packet>() / 4 - 1);
            AtomicU32::from_ptr(slot).store(packet[0] as u32, Release);
            (hsa.hsa_signal_store_screlease)((*self.queue).doorbell, index as i64);
        }
        Ok(())
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: the queue is the ring's own.
        _ = unsafe { call!(self.hsa, hsa_queue_destroy(self.queue)) };
    }
}
