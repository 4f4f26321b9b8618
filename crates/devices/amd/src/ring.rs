//! An AQL queue that runs one kernel at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use coxa_hsa_abi::info::agent;
use coxa_hsa_abi::queue::{Dispatch, Packet, Queue};
use coxa_hsa_abi::{Status, condition, queue_type, wait_state};
use coxa_runtime::{ErrorCode, MemoryKind, Result, error};

use crate::gpu::{Buffer, Gpu, check_for_fault};
use crate::library::{Hsa, call, check};

/// How long a wait lasts before it looks for errors and hostcalls, in HSA's ticks of 1 to 10 ns.
const POLL_TICKS: u64 = 200_000;

pub struct Ring {
    hsa: &'static Hsa,
    queue: *const Queue,
    completion: u64,
    /// The status that the queue's callback got, if any.
    error: Box<AtomicU32>,
    arguments: Option<Buffer>,
}

// SAFETY: HSA's queues may be used from any thread.
unsafe impl Send for Ring {}

unsafe extern "C" fn on_error(status: Status, _: *const Queue, error: u64) {
    // SAFETY: the word is the address of the ring's own, which outlives its queue.
    unsafe { &*(error as *const AtomicU32) }.store(status.0, Release);
}

impl Ring {
    pub fn new(gpu: &Gpu, kind: u32) -> Result<Self> {
        let hsa = gpu.hsa;
        let mut ring =
            Self { hsa, queue: std::ptr::null(), completion: 0, error: Box::default(), arguments: None };
        let size = hsa.agent_info(gpu.agent, agent::QUEUE_MIN_SIZE)?;
        let error = ring.error.as_ptr() as u64;
        let mut queue = ring.queue;
        // SAFETY: the results go to locals, and the callback has the right signature.
        unsafe {
            call!(hsa, hsa_signal_create(0, 0, 0, &mut ring.completion))?;
            call!(
                hsa,
                hsa_queue_create(gpu.agent, size, kind, on_error, error, u32::MAX, u32::MAX, &mut queue)
            )
            .map_err(|error| error.about("the GPU could not make a queue"))?;
        }
        ring.queue = queue;
        Ok(ring)
    }

    pub fn take(gpu: &Gpu) -> Result<Self> {
        let idle = gpu.idle_rings.lock().pop();
        idle.map_or_else(|| Self::new(gpu, queue_type::MULTI), Ok)
    }

    pub fn address(&self) -> u64 {
        self.queue as u64
    }

    /// Shared, then private.
    pub fn apertures(&self) -> [u32; 2] {
        // SAFETY: the queue is live, and these never change.
        unsafe { (*self.queue).apertures }
    }

    /// Host memory of the ring's own, which the GPU reaches.
    pub fn arguments(&mut self, gpu: &Arc<Gpu>, bytes: usize) -> Result<&mut [u8]> {
        let kept = self.arguments.take().filter(|buffer| buffer.bytes >= bytes as u64);
        let buffer = kept.map_or_else(
            || {
                Buffer::new(
                    gpu,
                    MemoryKind::Pinned,
                    bytes.next_multiple_of(coxa_host::PAGE_BYTES as usize) as u64,
                )
            },
            Ok,
        )?;
        // SAFETY: the memory is this large, and no kernel is running on the ring.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.arguments.insert(buffer).address as *mut u8, bytes) })
    }

    /// Calls `meanwhile` now and then. After an error the ring is of no more use. The message follows a kernel's name.
    pub fn run(&self, dispatch: &Dispatch, meanwhile: impl Fn()) -> Result<()> {
        let hsa = self.hsa;
        let packet = dispatch.to_packet(self.completion);
        // SAFETY: the queue is live and empty, so the slot is free. The packet's first dword hands it to the GPU.
        unsafe {
            (hsa.hsa_signal_store_screlease)(self.completion, 1);
            let index = (hsa.hsa_queue_add_write_index_screlease)(self.queue, 1);
            let packets = (*self.queue).packets as *mut Packet;
            let slot = packets.add((index % u64::from((*self.queue).size)) as usize).cast::<u32>();
            slot.add(1).copy_from(packet.as_ptr().cast::<u32>().add(1), size_of::<Packet>() / 4 - 1);
            AtomicU32::from_ptr(slot).store(packet[0] as u32, Release);
            (hsa.hsa_signal_store_screlease)((*self.queue).doorbell, index as i64);
        }
        // SAFETY: the signal is live.
        let wait = || unsafe {
            (hsa.hsa_signal_wait_scacquire)(
                self.completion,
                condition::LT,
                1,
                POLL_TICKS,
                wait_state::BLOCKED,
            )
        };
        while wait() >= 1 {
            meanwhile();
            check_for_fault()?;
            check("its queue", Status(self.error.load(Acquire))).map_err(|error| match error.code() {
                ErrorCode::IllegalAddress => error!(IllegalAddress, "went wrong: {error}"),
                _ => error!(LaunchFailure, "went wrong: {error}"),
            })?;
        }
        Ok(())
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: both are the ring's own.
        unsafe {
            if !self.queue.is_null() {
                _ = call!(self.hsa, hsa_queue_destroy(self.queue));
            }
            if self.completion != 0 {
                _ = call!(self.hsa, hsa_signal_destroy(self.completion));
            }
        }
    }
}
