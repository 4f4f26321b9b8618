//! The device that runs kernels on an AMD GPU, through HSA. Part of Coxa's implementation, with no stable API.
//!
//! It has run only against Coxa's own HSA library.

mod discovery;
mod executable;
mod fault;
mod gpu;
mod library;
mod managed;
mod memory;
mod module;
mod queue;
mod ring;
mod signal;
mod transfer;

use std::any::Any;
use std::sync::Arc;

use coxa_object::CodeObject;
use coxa_runtime::shared_file::IpcHandle;
use coxa_runtime::virtual_memory::Mapper;
use coxa_runtime::{
    Allocation, Device, Error, Grain, Hint, LoadedCode, MemoryKind, MemoryUse, Properties, Queue, Result,
    error,
};

pub use discovery::open;
use gpu::Gpu;
use library::call;

pub struct AmdDevice(Arc<Gpu>);

/// Loads HSA before the program registers its exit handlers. They then run before HSA's own, and can still call it.
pub fn load_early() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // Opening the device reports a failure.
    ONCE.call_once(|| _ = library::Hsa::load());
}

fn lacks(feature: &str) -> Error {
    error!(NotSupported, "the `amd` device does not support {feature}")
}

impl Device for AmdDevice {
    fn properties(&self) -> &Properties {
        &self.0.properties
    }

    /// An older HSA cannot say what other processes hold.
    fn memory_use(&self) -> Result<MemoryUse> {
        let gpu = &self.0;
        let total_bytes = self.0.properties.memory_bytes;
        let free = gpu.hsa.agent_info(gpu.agent, coxa_hsa_abi::info::agent::MEMORY_AVAIL);
        let free_bytes = free.unwrap_or_else(|_| total_bytes.saturating_sub(gpu.allocated_bytes()));
        Ok(MemoryUse { free_bytes, total_bytes })
    }

    fn check_usable(&self) -> Result<()> {
        fault::check()
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        self.allocate_with_grain(kind, Grain::usual_for(kind), bytes)
    }

    fn allocate_with_grain(&self, kind: MemoryKind, grain: Grain, bytes: u64) -> Result<u64> {
        let gpu = &self.0;
        match kind {
            MemoryKind::Device => gpu.allocate_own(grain, bytes, false),
            MemoryKind::Managed => managed::allocate(gpu, bytes),
            _ => gpu.allocate_on_host(gpu.host.pools.of_grain(grain), bytes),
        }
    }

    fn allocate_for_pool(&self, bytes: u64) -> Result<u64> {
        self.0.allocate_own(Grain::Coarse, bytes, true)
    }

    fn free(&self, kind: MemoryKind, address: u64, _bytes: u64) {
        match kind {
            MemoryKind::Device => self.0.free_own(address),
            MemoryKind::Managed => managed::free(&self.0, address),
            _ => self.0.hsa.free(address),
        }
    }

    fn hint(&self, address: u64, bytes: u64, hint: Hint) -> Result<()> {
        managed::hint(&self.0, address, bytes, hint)
    }

    fn register_host(&self, address: u64, bytes: u64, grain: Grain) -> Result<()> {
        fault::check()?;
        let Gpu { hsa, host, .. } = &*self.0;
        let (gpus, pool, mut seen) = (&host.gpus, host.pools.of_grain(grain), 0);
        // SAFETY: HSA checks the range, the list has the length given, and the result goes to a local.
        unsafe {
            call!(
                hsa,
                hsa_amd_memory_lock_to_pool(
                    address,
                    bytes,
                    gpus.as_ptr(),
                    gpus.len() as i32,
                    pool,
                    0,
                    &mut seen
                )
            )
        }?;
        if seen != address {
            self.unregister_host(address);
            return Err(lacks("registered memory that the GPU sees at another address; use hipHostMalloc"));
        }
        Ok(())
    }

    fn unregister_host(&self, address: u64) {
        // SAFETY: HSA checks the address.
        _ = unsafe { call!(self.0.hsa, hsa_amd_memory_unlock(address)) };
    }

    fn mapper(&self) -> Result<&dyn Mapper> {
        Err(lacks("virtual memory"))
    }

    fn export(&self, _: &Allocation, _: &dyn Fn() -> Result<()>) -> Result<IpcHandle> {
        Err(lacks("sharing memory between processes"))
    }

    fn import(&self, _: &IpcHandle) -> Result<(u64, u64)> {
        Err(lacks("sharing memory between processes"))
    }

    fn close_import(&self, _address: u64, _bytes: u64) {}

    fn can_access_peer(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any)
            .downcast_ref::<Self>()
            .is_some_and(|peer| peer.0.possible_peers.contains(&self.0.agent))
    }

    fn set_peer_access(&self, peer: &dyn Device, enabled: bool) -> Result<()> {
        (peer as &dyn Any).downcast_ref::<Self>().map_or(Ok(()), |peer| peer.0.admit(self.0.agent, enabled))
    }

    fn hostcall_doorbell(&self) -> Option<u64> {
        signal::bell()
    }

    fn load(&self, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
        module::load(&self.0, object)
    }

    fn create_queue(&self, _priority: i32) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::AmdQueue(self.0.clone())))
    }
}
