//! One GPU's agent and memory, and the fault that ends its use.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use coxa_compile::Driver;
use coxa_hsa_abi::{Event, Status, event_type};
use coxa_runtime::{Error, Lock, MemoryKind, Properties, Result, error};

use crate::library::{Hsa, call};
use crate::ring::Ring;

/// The driver stops all the process's queues at a memory fault.
static FAULT: OnceLock<Error> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Pools {
    /// Fine-grained, and fit for arguments.
    pub host: u64,
    pub device: u64,
}

pub struct Gpu {
    pub hsa: &'static Hsa,
    pub agent: u64,
    pub properties: Properties,
    pools: Pools,
    pub all_gpus: Vec<u64>,
    /// The GPUs that can reach its memory, itself among them.
    pub peers: Vec<u64>,
    pub compiler: Arc<Driver>,
    pub allocated_bytes: AtomicU64,
    /// A launch borrows one, since hardware has far fewer queues than programs have streams.
    pub idle_rings: Lock<Vec<Ring>>,
}

/// With no handler, HSA would abort the process.
pub unsafe extern "C" fn on_system_event(event: *const Event, _: u64) -> Status {
    // SAFETY: HSA passes an event that lasts for the call.
    let Event { kind, address, .. } = unsafe { *event };
    FAULT.get_or_init(|| match kind {
        event_type::GPU_MEMORY_FAULT_EVENT if address == 0 => {
            error!(IllegalAddress, "accessed an invalid address")
        }
        event_type::GPU_MEMORY_FAULT_EVENT => {
            error!(IllegalAddress, "accessed the invalid address {address:#x}")
        }
        _ => error!(LaunchFailure, "met a hardware exception"),
    });
    Status::SUCCESS
}

/// The message is a clause that follows a kernel's name.
pub fn check_for_fault() -> Result<()> {
    FAULT.get().map_or(Ok(()), |fault| Err(fault.clone()))
}

impl Gpu {
    pub fn new(
        hsa: &'static Hsa,
        agent: u64,
        properties: Properties,
        pools: Pools,
        all_gpus: Vec<u64>,
        peers: Vec<u64>,
        compiler: Arc<Driver>,
    ) -> Self {
        Self {
            hsa,
            agent,
            properties,
            pools,
            all_gpus,
            peers,
            compiler,
            allocated_bytes: AtomicU64::new(0),
            idle_rings: Lock::default(),
        }
    }

    /// Managed memory is the host's, which every GPU reaches.
    pub fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        let (pool, users) = if kind == MemoryKind::Device {
            (self.pools.device, &self.peers)
        } else {
            (self.pools.host, &self.all_gpus)
        };
        let mut address = 0;
        // SAFETY: the result goes to a local, and the list has the length given.
        unsafe {
            call!(self.hsa, hsa_amd_memory_pool_allocate(pool, bytes, 0, &mut address))
                .map_err(|error| error.about(format_args!("{bytes} bytes were asked for")))?;
            call!(self.hsa, hsa_amd_agents_allow_access(users.len() as u32, users.as_ptr(), 0, address))
                .inspect_err(|_| free(self.hsa, address))?;
        }
        Ok(address)
    }

    /// The caller has checked both sides.
    pub fn copy(&self, target: u64, source: u64, bytes: u64) -> Result<()> {
        // SAFETY: the caller has checked both sides.
        unsafe { call!(self.hsa, hsa_memory_copy(target, source, bytes)) }
    }
}

pub fn free(hsa: &Hsa, address: u64) {
    // SAFETY: HSA checks the address.
    _ = unsafe { call!(hsa, hsa_amd_memory_pool_free(address)) };
}

/// Memory for the device's own use.
pub struct Buffer {
    hsa: &'static Hsa,
    pub address: u64,
    pub bytes: u64,
}

impl Buffer {
    pub fn new(gpu: &Arc<Gpu>, kind: MemoryKind, bytes: u64) -> Result<Self> {
        Ok(Self { hsa: gpu.hsa, address: gpu.allocate(kind, bytes)?, bytes })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        free(self.hsa, self.address);
    }
}
