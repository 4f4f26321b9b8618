//! The traits that a device implements. The runtime does the ordering, argument checks, handles and graphs for all.
//!
//! All memory lies in one address space, the process's, though the host may be unable to touch it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use coxa_isa::{Target, TargetFeatures, TargetId};
use coxa_object::{CodeObject, Symbol};

use crate::shared_file::IpcHandle;
use crate::virtual_memory::Mapper;
use crate::{Allocation, Fill, Grain, Hint, Launch, MemoryKind, Result, Shape, Transfer, ValueWait};

/// What a device reports of itself.
#[derive(Clone, Debug)]
pub struct Properties {
    pub name: String,
    pub uuid: [u8; 16],
    /// Domain, bus and device.
    pub pci_address: [u32; 3],
    /// The processor that programs are told they run on.
    pub target: Target,
    pub features: TargetFeatures,
    /// The PCI device ID.
    pub chip_id: u16,
    pub capabilities: Capabilities,
    pub memory_bytes: u64,
    pub cache_bytes: u32,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub lds_bytes_per_block: u32,
    pub lds_bytes_per_multiprocessor: u32,
    /// The rate of the counter that `clock64` reads.
    pub clock_kilohertz: u32,
    /// The rate of the counter that `wall_clock64` reads.
    pub wall_clock_kilohertz: u32,
    /// The greatest grid that it reports, in blocks along each axis.
    pub max_blocks: [u32; 3],
    /// The high halves of the flat addresses that point into LDS and into scratch.
    pub shared_aperture: u32,
    pub private_aperture: u32,
    /// Whether a kernel that runs too long is stopped.
    pub has_timeout: bool,
}

impl Properties {
    /// What AMD's runtime reports as [`Self::max_blocks`].
    pub const USUAL_MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65536, 65536];

    pub fn target_id(&self) -> TargetId {
        TargetId { target: self.target, features: self.features }
    }

    /// The PCI address as Linux writes it.
    pub fn pci_name(&self) -> String {
        let [domain, bus, slot] = self.pci_address;
        format!("{domain:04x}:{bus:02x}:{slot:02x}.0")
    }

    /// The bus, device and function in one number.
    pub fn pci_location(&self) -> u32 {
        let [_, bus, slot] = self.pci_address;
        bus << 8 | slot << 3
    }

    /// On RDNA, HIP's multiprocessor is a pair of compute units.
    pub fn compute_units(&self) -> u32 {
        self.multiprocessors * 4 / self.simds_per_compute_unit()
    }

    /// GCN and CDNA have four SIMDs of 16 lanes in a unit, and RDNA has two of 32.
    pub fn simds_per_compute_unit(&self) -> u32 {
        self.target.native_wave_size().lanes() / 16
    }

    pub fn waves_per_compute_unit(&self) -> u32 {
        self.threads_per_multiprocessor / 64
    }
}

/// What only some devices can do. Libraries ask before they take a path that needs one.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub cooperative_launch: bool,
    pub cooperative_launch_across_devices: bool,
    /// Whether it launches clusters of blocks, if its target has them.
    pub cluster_launch: bool,
    pub virtual_memory: bool,
    /// Whether other processes can open its memory.
    pub shares_memory: bool,
    /// Whether a kernel's atomics on host memory are atomic to the CPU too.
    pub host_atomics: bool,
    /// Whether the host may touch managed memory while a kernel runs.
    pub concurrent_managed_access: bool,
    /// Whether kernels see registered memory at the host's addresses.
    pub registers_in_place: bool,
    /// Whether a kernel's access to memory that was just freed is sure to fault.
    pub guards_freed_memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

pub trait Device: Any + Send + Sync {
    fn properties(&self) -> &Properties;

    fn memory_use(&self) -> Result<MemoryUse>;

    /// Fails once an error has made the device useless for good, if its queues would not say so at once.
    fn check_usable(&self) -> Result<()> {
        Ok(())
    }

    /// Returns `bytes` of memory, more than zero, aligned to 256 bytes or better.
    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64>;

    /// For a device on which memory is not always coherent.
    fn allocate_with_grain(&self, kind: MemoryKind, _grain: Grain, bytes: u64) -> Result<u64> {
        self.allocate(kind, bytes)
    }

    /// The range is in memory that the host can reach.
    fn hint(&self, _address: u64, _bytes: u64, _hint: Hint) -> Result<()> {
        Ok(())
    }

    /// Frees what [`allocate`](Self::allocate) returned. No queued work uses it.
    fn free(&self, kind: MemoryKind, address: u64, bytes: u64);

    /// As [`allocate`](Self::allocate) of device memory, which may hold what an earlier block of a pool did.
    fn allocate_for_pool(&self, bytes: u64) -> Result<u64> {
        self.allocate(MemoryKind::Device, bytes)
    }

    /// As [`free`](Self::free), for a block that its pool is likely to ask for again.
    fn free_for_reuse(&self, address: u64, bytes: u64) {
        self.free(MemoryKind::Device, address, bytes);
    }

    /// Gives up whatever [`free_for_reuse`](Self::free_for_reuse) has kept.
    fn release_reusable(&self) {}

    /// Lets kernels reach the program's own memory, at the same addresses.
    fn register_host(&self, _address: u64, _bytes: u64, _grain: Grain) -> Result<()> {
        Ok(())
    }

    fn unregister_host(&self, _address: u64) {}

    fn mapper(&self) -> Result<&dyn Mapper>;

    /// Lets other processes open an allocation of device memory. `wait_idle` is for a device that must move it.
    /// The handle's last word is reserved for the runtime, and must be 0.
    fn export(&self, allocation: &Allocation, wait_idle: &dyn Fn() -> Result<()>) -> Result<IpcHandle>;

    /// Returns the address and size that another process's allocation has here.
    fn import(&self, handle: &IpcHandle) -> Result<(u64, u64)>;

    fn close_import(&self, address: u64, bytes: u64);

    fn can_access_peer(&self, peer: &dyn Device) -> bool;

    fn set_peer_access(&self, _peer: &dyn Device, _enabled: bool) -> Result<()> {
        Ok(())
    }

    /// Places the object's variables in device memory. Its kernels need not be translated until their first launch.
    fn load(&self, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>>;

    /// The HSA signal that a wave changes when it has posted a hostcall, if the device has a real one.
    fn hostcall_doorbell(&self) -> Option<u64> {
        None
    }

    /// A lower `priority` is more urgent; it is -1, 0 or 1.
    fn create_queue(&self, priority: i32) -> Result<Box<dyn Queue>>;

    /// Clears a sticky error. Its memory, modules and queues have been dropped.
    fn reset(&self) -> Result<()> {
        Ok(())
    }
}

/// A code object on a device. Dropping it frees its memory; no queued work uses it by then.
pub trait LoadedCode: Send + Sync {
    fn variable_address(&self, variable: &Symbol) -> Result<u64>;

    /// Translates the kernel with this index. The runtime keeps the result, or the error.
    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>>;
}

/// A kernel in the form that its device's queues run.
pub trait DeviceKernel: Any + Send + Sync {
    /// Refuses a shape beyond the device's limits. It only checks.
    fn check_shape(&self, _shape: &Shape) -> Result<()> {
        Ok(())
    }

    /// Gets ready the code and the queues that the launch needs, so that a failure is the launch call's error.
    fn prepare_launch(&self, _launch: &Launch) -> Result<()> {
        Ok(())
    }

    /// How many blocks fit on a multiprocessor, if that is fewer than [`Properties`] implies.
    fn resident_blocks(
        &self,
        _block_threads: u32,
        _dynamic_lds_bytes: u32,
        _stack_bytes: u32,
    ) -> Option<u32> {
        None
    }
}

/// Does one stream's work, in the order in which it is given. One thread at a time gives it work, though another may
/// call [`finish`](Self::finish) or [`is_idle`](Self::is_idle) meanwhile. There are two kinds:
///
/// - A *synchronous* queue has done the work when a method returns. The runtime supplies the threads that make the
///   stream asynchronous. It overrides none of the provided methods.
/// - An *asynchronous* queue only passes work to its hardware, so the runtime calls it from the program's own
///   thread. It overrides all of the provided methods.
pub trait Queue: Send + Sync {
    /// [`Launch::kernel`] gives this device's own [`DeviceKernel`].
    fn launch(&self, launch: &Launch) -> Result<()>;

    /// Either side may be any kind of memory, or the program's own.
    fn copy(&self, transfer: &Transfer) -> Result<()>;

    fn fill(&self, fill: &Fill) -> Result<()>;

    fn wait_value(&self, wait: &ValueWait) -> Result<()>;

    fn is_asynchronous(&self) -> bool {
        false
    }

    /// A fence that passes when the work given so far is done.
    fn fence(&self) -> Result<Option<Box<dyn Fence>>> {
        Ok(None)
    }

    /// Delays later work until a fence of another queue, perhaps another device's, has passed.
    fn wait_fence(&self, fence: &dyn Fence) -> Result<()> {
        fence.wait()
    }

    /// Blocks until the work given so far is done.
    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(true)
    }
}

/// A point in an asynchronous queue.
pub trait Fence: Any + Send + Sync {
    fn has_passed(&self) -> Result<bool>;

    fn wait(&self) -> Result<()>;

    /// Both fences are of one device and have passed. Zero if `earlier` was in fact later.
    fn time_since(&self, earlier: &dyn Fence) -> Result<Duration>;
}
