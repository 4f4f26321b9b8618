//! The device that runs kernels on an NVIDIA GPU. Part of Coxa's implementation, with no stable API.

mod discovery;
mod driver;
mod gpu;
mod hostcalls;
mod kernel;
mod module;
mod queue;
mod sharing;
mod transfer;

use std::any::Any;
use std::fs::File;
use std::sync::{Arc, Once};

use coxa_runtime::diagnostics::print_warning;

use coxa_object::CodeObject;
use coxa_runtime::shared_file::IpcHandle;
use coxa_runtime::virtual_memory::Mapper;
use coxa_runtime::{
    Allocation, Device, LoadedCode, Lock, MemoryKind, MemoryUse, Properties, Queue, Result, error,
};
use rustc_hash::FxHashMap;

pub use discovery::open;
use gpu::{Gpu, call};

/// `CU_MEMHOSTREGISTER_*` has the same numbers.
const CU_MEMHOSTALLOC_PORTABLE: u32 = 1;
const CU_MEMHOSTALLOC_DEVICEMAP: u32 = 2;
/// The flags of host memory that every GPU reaches at the host's address.
const PORTABLE_AND_MAPPED: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
const CU_STREAM_PER_THREAD: u64 = 2;

pub struct NvidiaDevice {
    gpu: Arc<Gpu>,
    properties: Properties,
    /// Some virtual GPUs have none.
    has_pools: bool,
    /// The file behind each allocation's IPC handle.
    exported: Lock<FxHashMap<u64, File>>,
}

impl NvidiaDevice {
    fn peer(device: &dyn Device) -> Option<&Gpu> {
        (device as &dyn Any).downcast_ref::<Self>().map(|peer| &*peer.gpu)
    }

    /// For a kernel's `malloc`. `cuMemAlloc` may wait for running kernels, and so for the one that asked.
    fn allocate_beside_kernels(&self, bytes: u64) -> Result<u64> {
        if !self.has_pools {
            static WARNED: Once = Once::new();
            let cause = "a kernel's malloc gives null, because this GPU has no memory pools to serve it from";
            WARNED.call_once(|| print_warning(format_args!("{cause}")));
            return Err(coxa_runtime::error!(OutOfMemory, "{cause}"));
        }
        let mut address = 0;
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                self.gpu,
                cuMemAllocAsync(&mut address, bytes.saturating_add(GAP_BYTES), CU_STREAM_PER_THREAD)
            )?;
            call!(self.gpu, cuStreamSynchronize(CU_STREAM_PER_THREAD))?;
        }
        Ok(address)
    }

    /// Waits for the GPU, if there is anything to free.
    fn free_deferred(&self) {
        let addresses = std::mem::take(&mut *self.gpu.deferred_frees.lock());
        // SAFETY: each was allocated here, and has been given back. After a fault it is gone already.
        addresses.into_iter().for_each(|address| _ = unsafe { call!(self.gpu, cuMemFree_v2(address)) });
    }
}

/// Left after each allocation, so that a pointer to its end is not taken for one into the next.
const GAP_BYTES: u64 = 1;

impl Device for NvidiaDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        let mut free_bytes = 0;
        let mut total_bytes = 0;
        // SAFETY: the results go to locals.
        unsafe { call!(self.gpu, cuMemGetInfo_v2(&mut free_bytes, &mut total_bytes)) }?;
        Ok(MemoryUse { free_bytes, total_bytes })
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        const CU_MEM_ATTACH_GLOBAL: u32 = 1;
        if hostcalls::is_server() {
            return self.allocate_beside_kernels(bytes);
        }
        let attempt = || {
            let mut address = 0;
            let bytes = bytes.saturating_add(GAP_BYTES);
            // SAFETY: the result goes to a local.
            unsafe {
                match kind {
                    MemoryKind::Device => call!(self.gpu, cuMemAlloc_v2(&mut address, bytes)),
                    MemoryKind::Managed => {
                        call!(self.gpu, cuMemAllocManaged(&mut address, bytes, CU_MEM_ATTACH_GLOBAL))
                    }
                    _ => call!(self.gpu, cuMemHostAlloc(&mut address, bytes, PORTABLE_AND_MAPPED)),
                }
            }
            .map(|()| address)
        };
        attempt().or_else(|error| {
            if self.gpu.deferred_frees.lock().is_empty() {
                return Err(error.about(format_args!("{bytes} bytes were asked for")));
            }
            self.free_deferred();
            attempt()
        })
    }

    fn free(&self, kind: MemoryKind, address: u64, _bytes: u64) {
        self.exported.lock().remove(&address);
        if kind == MemoryKind::Pinned {
            // SAFETY: it was allocated here, and has been given back.
            _ = unsafe { call!(self.gpu, cuMemFreeHost(address)) };
            return;
        }
        if hostcalls::is_server() {
            // SAFETY: it came from `allocate_beside_kernels`, and has been given back.
            _ = unsafe { call!(self.gpu, cuMemFreeAsync(address, CU_STREAM_PER_THREAD)) };
            return;
        }
        self.gpu.deferred_frees.lock().push(address);
        self.free_deferred();
    }

    fn register_host(&self, address: u64, bytes: u64, _: coxa_runtime::Grain) -> Result<()> {
        // SAFETY: the driver checks the range.
        unsafe { call!(self.gpu, cuMemHostRegister_v2(address, bytes, PORTABLE_AND_MAPPED)) }
    }

    fn unregister_host(&self, address: u64) {
        // SAFETY: the driver checks the address.
        _ = unsafe { call!(self.gpu, cuMemHostUnregister(address)) };
    }

    fn mapper(&self) -> Result<&dyn Mapper> {
        Ok(self)
    }

    fn export(&self, allocation: &Allocation, _wait_idle: &dyn Fn() -> Result<()>) -> Result<IpcHandle> {
        self.export_allocation(allocation)
    }

    fn import(&self, ipc_handle: &IpcHandle) -> Result<(u64, u64)> {
        self.import_allocation(ipc_handle)
    }

    fn close_import(&self, address: u64, _bytes: u64) {
        // SAFETY: it was opened here, and no queued work uses it.
        _ = unsafe { call!(self.gpu, cuIpcCloseMemHandle(address)) };
    }

    fn can_access_peer(&self, peer: &dyn Device) -> bool {
        let mut can = 0;
        // SAFETY: the result goes to a local.
        Self::peer(peer).is_some_and(|peer| unsafe { (peer.driver.cuDeviceCanAccessPeer)(&mut can, self.gpu.device, peer.device) } == 0 && can != 0)
    }

    fn set_peer_access(&self, peer: &dyn Device, enabled: bool) -> Result<()> {
        let peer = Self::peer(peer)
            .ok_or_else(|| error!(InvalidDevice, "the peer is not an NVIDIA GPU"))?
            .opened()?
            .context;
        // SAFETY: contexts are never released.
        unsafe {
            if enabled {
                call!(self.gpu, cuCtxEnablePeerAccess(peer, 0))
            } else {
                call!(self.gpu, cuCtxDisablePeerAccess(peer))
            }
        }
    }

    fn load(&self, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
        Ok(Box::new(module::GpuModule::load(&self.gpu, object, self.properties.lds_bytes_per_block)?))
    }

    fn create_queue(&self, priority: i32) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::GpuQueue::new(&self.gpu, priority)))
    }

    /// A fault outlives it, as it does in CUDA.
    fn reset(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        unsafe { call!(self.gpu, cuCtxSynchronize()) }
    }
}
