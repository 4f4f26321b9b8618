//! The device that runs kernels on an AMD GPU, through HSA. Part of Coxa's implementation, with no stable API.
//!
//! It has run only against Coxa's own HSA library.

mod discovery;
mod executable;
mod gpu;
mod library;
mod module;
mod queue;
mod ring;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_object::CodeObject;
use coxa_runtime::shared_file::IpcHandle;
use coxa_runtime::virtual_memory::Mapper;
use coxa_runtime::{
    Allocation, Device, Error, LoadedCode, MemoryKind, MemoryUse, Properties, Queue, Result, error,
};

pub use discovery::open;
use gpu::Gpu;
use library::call;

pub struct AmdDevice(Arc<Gpu>);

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
        let free_bytes =
            free.unwrap_or_else(|_| total_bytes.saturating_sub(gpu.allocated_bytes.load(Relaxed)));
        Ok(MemoryUse { free_bytes, total_bytes })
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        let address = self.0.allocate(kind, bytes)?;
        self.0.allocated_bytes.fetch_add(if kind == MemoryKind::Device { bytes } else { 0 }, Relaxed);
        Ok(address)
    }

    fn free(&self, kind: MemoryKind, address: u64, bytes: u64) {
        self.0.allocated_bytes.fetch_sub(if kind == MemoryKind::Device { bytes } else { 0 }, Relaxed);
        gpu::free(self.0.hsa, address);
    }

    fn register_host(&self, address: u64, bytes: u64) -> Result<()> {
        let gpus = &self.0.all_gpus;
        let mut seen = 0;
        // SAFETY: HSA checks the range, the list has the length given, and the result goes to a local.
        unsafe {
            call!(
                self.0.hsa,
                hsa_amd_memory_lock(address, bytes, gpus.as_ptr(), gpus.len() as i32, &mut seen)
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
        (peer as &dyn Any).downcast_ref::<Self>().is_some_and(|peer| peer.0.peers.contains(&self.0.agent))
    }

    fn load(&self, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
        module::load(&self.0, object)
    }

    fn create_queue(&self, _priority: i32) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::AmdQueue(self.0.clone())))
    }
}
