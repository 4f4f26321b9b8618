//! The host, and a GPU for each of Coxa's devices.

use coxa_hsa_abi::attributes::agent::*;
use coxa_hsa_abi::{CPU, GPU, Visitor, queue};
use coxa_platform::open_contexts;
use coxa_runtime::{Context, Function};

use crate::caller::{read_all, unknown_attribute, visit, write, write_text};
use crate::entry::Result;
use crate::{isas, queues, system};

const FIRST_HANDLE: u64 = 0xa6e7_0000;
pub const ROUND_TO_NEAREST: u32 = 2;

/// Its node. The host's is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Agent(usize);

impl Agent {
    pub const HOST: Self = Self(0);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..=open_contexts().len()).map(Self)
    }

    pub fn get(handle: u64) -> Result<Self> {
        let found = Self::all().find(|agent| agent.handle() == handle);
        found.ok_or_else(|| error!(ERROR_INVALID_AGENT, "{handle:#x} is not an agent"))
    }

    pub fn check_list(handles: u64, count: u64) -> Result {
        read_all(handles, count)?.into_iter().try_for_each(|handle| Self::get(handle).map(drop))
    }

    pub fn handle(self) -> u64 {
        FIRST_HANDLE + 0x100 * self.0 as u64
    }

    /// The host's memory and copies go through the first device.
    pub fn context(self) -> &'static Context {
        open_contexts()[self.0.saturating_sub(1)]
    }

    pub fn is_gpu(self) -> bool {
        self != Self::HOST
    }

    fn describe(self, attribute: u32, value: u64) -> Result {
        let (properties, is_gpu) = (self.context().properties(), self.is_gpu());
        let (target, [domain, bus, device]) = (properties.target, properties.pci_address);
        let gpu_only = |number: u32| write(value, if is_gpu { number } else { 0 });
        let lanes = target.native_wave_size().lanes();
        // AMD's runtime counts RDNA's units in pairs.
        let units = properties.multiprocessors * (64 / lanes);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from) as u32;
        match attribute {
            NAME => write_text::<64>(value, if is_gpu { target.name() } else { "Host CPU" }),
            PRODUCT_NAME => write_text::<64>(value, if is_gpu { &properties.name } else { "Host CPU" }),
            VENDOR_NAME => write_text::<64>(value, if is_gpu { "AMD" } else { "CPU" }),
            UUID if is_gpu => {
                write_text::<21>(value, &format!("GPU-{}", String::from_utf8_lossy(&properties.uuid)))
            }
            UUID => write_text::<7>(value, "CPU-XX"),
            DEVICE => write(value, if is_gpu { GPU } else { CPU }),
            PROFILE => write(value, u32::from(!is_gpu)),
            NODE | DRIVER_NODE => write(value, self.0 as u32),
            MACHINE_MODEL => write(value, system::LARGE_MODEL),
            ROUNDING_MODE => write(value, ROUND_TO_NEAREST),
            BASE_ROUNDING_MODES => write(value, 1u32 << ROUND_TO_NEAREST),
            VERSION_MAJOR | VERSION_MINOR => write(value, 1u16),
            EXTENSIONS => write(value, system::extensions()),
            ISA => write(value, if is_gpu { isas::handle(target) } else { 0 }),
            FAST_F16 | COOPERATIVE_QUEUES => write(value, is_gpu),
            SVM_DIRECT_HOST_ACCESS => write(value, false),
            WAVEFRONT_SIZE => gpu_only(lanes),
            WORKGROUP_MAX_DIM => write(value, [Function::MAX_THREADS as u16 * u16::from(is_gpu); 3]),
            WORKGROUP_MAX_SIZE => gpu_only(Function::MAX_THREADS),
            GRID_MAX_DIM => write(value, [u32::MAX * u32::from(is_gpu); 3]),
            GRID_MAX_SIZE => gpu_only(u32::MAX),
            FBARRIER_MAX_SIZE => gpu_only(32),
            QUEUES_MAX => gpu_only(queues::MAX_QUEUES),
            QUEUE_MIN_SIZE => gpu_only(queues::FEWEST_PACKETS),
            QUEUE_MAX_SIZE => gpu_only(queues::MAX_PACKETS),
            QUEUE_TYPE => write(value, queue::MULTI),
            CACHE_SIZE => write(value, [32 << 10, properties.cache_bytes, 0, 0]),
            CACHELINE_SIZE => write(value, 64u32),
            COMPUTE_UNITS | COOPERATIVE_UNITS => write(value, if is_gpu { units } else { cores() }),
            WAVES_PER_UNIT => gpu_only(properties.threads_per_multiprocessor / 64),
            SIMDS_PER_UNIT => gpu_only(lanes / 16),
            FEATURE | SHADER_ENGINES | ARRAYS_PER_ENGINE => gpu_only(1),
            MAX_MEGAHERTZ => gpu_only(properties.clock_kilohertz / 1000),
            TIMESTAMP_FREQUENCY => write(value, 1000 * u64::from(properties.wall_clock_kilohertz)),
            BDF_ID => gpu_only(bus << 8 | device << 3),
            DOMAIN => gpu_only(domain),
            MEMORY_WIDTH => gpu_only(64),
            MEMORY_AVAILABLE => write(value, self.context().device().memory_use()?.free_bytes),
            CHIP_ID | WATCH_POINTS | MEMORY_MEGAHERTZ | ASIC_REVISION => write(value, 0u32),
            HDP_FLUSH => write(value, [0u64; 2]),
            _ => unknown_attribute(),
        }
    }
}

api! {
    fn hsa_iterate_agents(visitor: Option<Visitor>, data: u64) {
        visit(Agent::all().map(Agent::handle), visitor, data)
    }

    fn hsa_agent_get_info(agent: u64, attribute: u32, value: u64) {
        Agent::get(agent)?.describe(attribute, value)
    }

    // Memory is always coherent, which serves a caller that asked for less.
    fn hsa_amd_coherency_set_type(agent: u64, kind: u32) {
        ensure!(kind <= 1, ERROR_INVALID_ARGUMENT, "{kind} is no kind of coherency");
        Agent::get(agent).map(drop)
    }

    fn hsa_amd_coherency_get_type(agent: u64, kind: u64) {
        Agent::get(agent).and_then(|_| write(kind, 0u32))
    }
}
