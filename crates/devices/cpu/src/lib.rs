//! The device that runs kernels on the host's cores. Part of Coxa's implementation, with no stable API.

mod arena;

pub mod executor;

mod interpreter;
pub mod loader;
mod machine_info;
mod module;
mod queue;
mod ranges;
mod sharing;
mod spare;
mod transfer;
mod watchdog;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_compile::Driver;
use coxa_isa::TargetId;
use coxa_object::CodeObject;
use coxa_runtime::shared_file::IpcHandle;
use coxa_runtime::virtual_memory::Mapper;
use coxa_runtime::{
    Allocation, Capabilities, Device, Launch, LoadedCode, MemoryKind, MemoryUse, Properties, Queue, Result,
    error,
};
use coxa_workgroup::{Dispatch, LaunchTool};

pub use arena::Arena;
use executor::Executor;
pub use machine_info::memory_bytes as machine_memory_bytes;
use watchdog::Watchdog;

/// A domain of their own keeps the devices' addresses apart from those of the machine's real ones.
const PCI_DOMAIN: u32 = 0xc0ca;

#[derive(Clone, Debug)]
pub struct Options {
    pub executor: executor::Config,
    pub target: TargetId,
    pub device_count: u32,
    /// Of each device. `None` for what the process may use.
    pub memory_bytes: Option<u64>,
    /// The driver must have its instrumentation.
    pub tool: Option<ToolHook>,
    /// Is given each code object that is loaded.
    pub on_load: Option<fn(&[u8])>,
}

/// Is given each launch, and a function that runs it. That needs a tool if the kernel is instrumented.
pub type ToolHook = fn(&Launch, Dispatch<'_>, &dyn Fn(Option<&dyn LaunchTool>) -> Result<()>) -> Result<()>;

/// What all CPU devices of the process share.
struct Machine {
    executor: Executor,
    arena: Arena,
    spare: spare::SpareBlocks,
    watchdog: Option<Arc<Watchdog>>,
    tool: Option<ToolHook>,
    on_load: Option<fn(&[u8])>,
    /// Pinned and managed memory, which count against no one device.
    host_memory: Budget,
    sharing: sharing::Sharing,
}

pub struct CpuDevice {
    machine: Arc<Machine>,
    properties: Properties,
    memory: Arc<Budget>,
}

impl CpuDevice {
    /// The devices share the cores, and can reach each other's memory.
    pub fn open(options: Options, driver: Arc<Driver>) -> Result<Vec<Self>> {
        let memory_bytes = options.memory_bytes.unwrap_or_else(machine_info::memory_bytes);
        let machine = Arc::new(Machine {
            executor: Executor::new(options.executor.clone(), driver),
            arena: Arena::reserve_address_space()?,
            spare: Default::default(),
            watchdog: options.executor.timeout.map(Watchdog::start).transpose()?,
            tool: options.tool,
            on_load: options.on_load,
            host_memory: Budget::new(memory_bytes),
            sharing: Default::default(),
        });
        let device = |properties| Self {
            properties,
            machine: machine.clone(),
            memory: Arc::new(Budget::new(memory_bytes)),
        };
        Ok(Self::describe(&Options { memory_bytes: Some(memory_bytes), ..options })
            .into_iter()
            .map(device)
            .collect())
    }

    /// The properties that the devices would have. This opens nothing, so the process can still fork.
    pub fn describe(options: &Options) -> Vec<Properties> {
        let memory_bytes = options.memory_bytes.unwrap_or_else(machine_info::memory_bytes);
        let multiprocessors = options.executor.thread_count().min(1024) as u32;
        (0..options.device_count)
            .map(|ordinal| properties(options, ordinal, multiprocessors, memory_bytes))
            .collect()
    }

    pub fn arena(&self) -> &Arena {
        &self.machine.arena
    }

    fn budget(&self, kind: MemoryKind) -> &Budget {
        if kind == MemoryKind::Device { &self.memory } else { &self.machine.host_memory }
    }
}

fn properties(options: &Options, ordinal: u32, multiprocessors: u32, memory_bytes: u64) -> Properties {
    let TargetId { target, features } = options.target;
    // Text, as AMD's is, because some clients stop reading at a zero byte.
    let mut uuid = [0; 16];
    uuid.copy_from_slice(format!("c0ca{:012x}", ordinal + 1).as_bytes());
    Properties {
        name: format!("Coxa CPU ({target})"),
        uuid,
        pci_address: [PCI_DOMAIN, ordinal + 1, 0],
        target,
        features,
        chip_id: target.card().chip_id,
        capabilities: Capabilities {
            cooperative_launch: true,
            cooperative_launch_across_devices: true,
            virtual_memory: true,
            shares_memory: true,
            host_atomics: true,
            concurrent_managed_access: true,
            registers_in_place: true,
            cluster_launch: true,
            guards_freed_memory: true,
        },
        memory_bytes,
        cache_bytes: machine_info::cache_bytes(),
        multiprocessors,
        threads_per_multiprocessor: 2048,
        blocks_per_multiprocessor: (executor::RESIDENT_WORKGROUPS / multiprocessors).clamp(1, 32),
        lds_bytes_per_block: target.max_lds_bytes(),
        lds_bytes_per_multiprocessor: target.max_lds_bytes(),
        clock_kilohertz: 100_000,
        wall_clock_kilohertz: 100_000,
        max_blocks: Properties::USUAL_MAX_BLOCKS,
        shared_aperture: coxa_ir::SHARED_APERTURE,
        private_aperture: coxa_ir::PRIVATE_APERTURE,
        has_timeout: options.executor.timeout.is_some(),
    }
}

impl Device for CpuDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        Ok(MemoryUse { free_bytes: self.memory.free.load(Relaxed), total_bytes: self.memory.total })
    }

    fn allocate(&self, kind: MemoryKind, bytes: u64) -> Result<u64> {
        self.budget(kind).take(bytes)?;
        self.machine.arena.allocate(bytes).inspect_err(|_| self.budget(kind).give_back(bytes))
    }

    fn free(&self, kind: MemoryKind, address: u64, bytes: u64) {
        self.machine.sharing.forget(address);
        self.machine.arena.free(address, bytes);
        self.budget(kind).give_back(bytes);
    }

    fn allocate_for_pool(&self, bytes: u64) -> Result<u64> {
        let (Machine { arena, spare, .. }, budget) = (&*self.machine, self.budget(MemoryKind::Device));
        budget.take(bytes)?;
        spare
            .take(arena, bytes)
            .map_or_else(|| arena.allocate(bytes), Ok)
            .inspect_err(|_| budget.give_back(bytes))
    }

    fn free_for_reuse(&self, address: u64, bytes: u64) {
        let Machine { arena, spare, sharing, tool, .. } = &*self.machine;
        // Other processes may have exported pages, and the checker knows a block by its address.
        match sharing.forget(address) || tool.is_some() {
            true => arena.free(address, bytes),
            false => spare.keep(arena, address, bytes),
        }
        self.budget(MemoryKind::Device).give_back(bytes);
    }

    fn release_reusable(&self) {
        self.machine.spare.release(&self.machine.arena);
    }

    fn mapper(&self) -> Result<&dyn Mapper> {
        Ok(self)
    }

    fn export(&self, allocation: &Allocation, wait_idle: &dyn Fn() -> Result<()>) -> Result<IpcHandle> {
        self.machine.export(allocation, wait_idle)
    }

    fn import(&self, handle: &IpcHandle) -> Result<(u64, u64)> {
        self.machine.import(handle)
    }

    fn close_import(&self, address: u64, bytes: u64) {
        self.machine.arena.free(address, bytes);
    }

    fn can_access_peer(&self, peer: &dyn Device) -> bool {
        (peer as &dyn Any).is::<Self>()
    }

    fn load(&self, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
        self.machine.on_load.inspect(|on_load| on_load(object.bytes()));
        Ok(Box::new(module::CpuModule::load(&self.machine, object)?))
    }

    fn create_queue(&self, _priority: i32) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::CpuQueue(self.machine.clone())))
    }
}

/// Pages are committed only when touched, so the limit must be kept by counting.
struct Budget {
    total: u64,
    free: AtomicU64,
}

impl Budget {
    fn new(total: u64) -> Self {
        Self { total, free: AtomicU64::new(total) }
    }

    fn take(&self, bytes: u64) -> Result<()> {
        let taken =
            self.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(arena::whole_pages(bytes)?));
        taken.map(drop).map_err(|free| {
            error!(OutOfMemory, "{bytes} bytes were asked for, and {free} of {} are free", self.total)
        })
    }

    fn give_back(&self, bytes: u64) {
        self.free.fetch_add(arena::whole_pages(bytes).unwrap_or(0), Relaxed);
    }
}
