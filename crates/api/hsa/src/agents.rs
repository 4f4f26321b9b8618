//! Agents: the host, and a GPU for each of Coxa's devices.

use std::collections::BTreeMap;

use coxa_host::sync::Lock;
use coxa_hsa_abi::info::agent::*;
use coxa_hsa_abi::{
    HdpFlush, Visitor, agent_feature, coherency, device_type, machine_model, profile, queue_type,
    rounding_mode,
};
use coxa_platform::open_contexts;
use coxa_runtime::{Context, Function};

use crate::caller::{read_list, unknown_attribute, visit, write, write_list, write_text};
use crate::error::Result;
use crate::system::{HSA_VERSION, SOME_ATTRIBUTES};
use crate::{isas, queues, system};

const FIRST_HANDLE: u64 = 0xa6e7_0000;
/// It leaves room for the handles of the agent's pools.
const HANDLE_STEP: u64 = 0x100;

/// The size of the array that takes a name.
const NAME_BYTES: usize = 64;
const GPU_UUID_BYTES: usize = "GPU-0123456789abcdef\0".len();
/// HSA's text for a CPU with no UUID.
const CPU_UUID: &[u8] = b"CPU-XX\0";
const HOST_NAME: &str = "Host CPU";

// Typical figures for what Coxa's devices do not describe.
const L1_CACHE_BYTES: u32 = 32 << 10;
const CACHE_LINE_BYTES: u32 = 64;
const MEMORY_BUS_BITS: u32 = 64;

const WAVE64_LANES: u32 = 64;

/// What `hsa_amd_coherency_set_type` was last told for each agent.
static COHERENCY: Lock<BTreeMap<Agent, u32>> = Lock::new(BTreeMap::new());

/// It holds the agent's node number: 0 for the host, and from 1 for the GPUs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn check_list(handles: u64, count: u32) -> Result {
        read_list(handles, count)?.into_iter().try_for_each(|handle| Self::get(handle).map(drop))
    }

    pub fn handle(self) -> u64 {
        FIRST_HANDLE + HANDLE_STEP * self.0 as u64
    }

    /// The host's memory and copies go through the first device.
    pub fn context(self) -> &'static Context {
        open_contexts()[self.0.saturating_sub(1)]
    }

    pub fn is_gpu(self) -> bool {
        self != Self::HOST
    }

    fn write_info(self, attribute: u32, value: u64) -> Result {
        let is_gpu = self.is_gpu();
        let properties = self.context().properties();
        let target = properties.target;
        let [pci_domain, pci_bus, pci_device] = properties.pci_address;
        let lanes = target.native_wave_size().lanes();
        // On RDNA, where waves have 32 lanes, HIP's multiprocessor is a pair of compute units.
        let compute_units = properties.multiprocessors * (WAVE64_LANES / lanes);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from) as u32;
        let write_name = |gpu, host| write_text::<NAME_BYTES>(value, if is_gpu { gpu } else { host });
        let write_or_zero = |number: u32| write(value, if is_gpu { number } else { 0 });
        match attribute {
            NAME => write_name(target.name(), HOST_NAME),
            PRODUCT_NAME => write_name(&properties.name, HOST_NAME),
            VENDOR_NAME => write_name("AMD", "CPU"),
            UUID if is_gpu => write_text::<GPU_UUID_BYTES>(
                value,
                &format!("GPU-{}", String::from_utf8_lossy(&properties.uuid)),
            ),
            UUID => write_list(value, CPU_UUID),
            DEVICE => write(value, if is_gpu { device_type::GPU } else { device_type::CPU }),
            FEATURE => write_or_zero(agent_feature::KERNEL_DISPATCH),
            PROFILE => write(value, if is_gpu { profile::BASE } else { profile::FULL }),
            NODE | DRIVER_NODE_ID => write(value, self.0 as u32),
            MACHINE_MODEL => write(value, machine_model::LARGE),
            DEFAULT_FLOAT_ROUNDING_MODE => write(value, rounding_mode::NEAR),
            BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => write(value, 1u32 << rounding_mode::NEAR),
            VERSION_MAJOR => write(value, HSA_VERSION.major),
            VERSION_MINOR => write(value, HSA_VERSION.minor),
            EXTENSIONS => write(value, system::extension_mask()),
            ISA => write(value, if is_gpu { isas::handle(target) } else { 0 }),
            FAST_F16_OPERATION | COOPERATIVE_QUEUES => write(value, is_gpu),
            SVM_DIRECT_HOST_ACCESS => write(value, false),
            WAVEFRONT_SIZE => write_or_zero(lanes),
            WORKGROUP_MAX_DIM => write(value, [if is_gpu { Function::MAX_THREADS as u16 } else { 0 }; 3]),
            WORKGROUP_MAX_SIZE => write_or_zero(Function::MAX_THREADS),
            GRID_MAX_DIM => write(value, [if is_gpu { u32::MAX } else { 0 }; 3]),
            GRID_MAX_SIZE => write_or_zero(u32::MAX),
            FBARRIER_MAX_SIZE => write_or_zero(isas::MAX_FBARRIERS),
            QUEUES_MAX => write_or_zero(queues::MAX_QUEUES),
            QUEUE_MIN_SIZE => write_or_zero(queues::MIN_PACKETS),
            QUEUE_MAX_SIZE => write_or_zero(queues::MAX_PACKETS),
            QUEUE_TYPE => write(value, queue_type::MULTI),
            // Levels 1 to 4.
            CACHE_SIZE => write(value, [L1_CACHE_BYTES, properties.cache_bytes, 0, 0]),
            CACHELINE_SIZE => write(value, CACHE_LINE_BYTES),
            COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => {
                write(value, if is_gpu { compute_units } else { cores() })
            }
            MAX_WAVES_PER_CU => write_or_zero(properties.threads_per_multiprocessor / WAVE64_LANES),
            // GCN and CDNA have four SIMDs of 16 lanes in a unit, and RDNA has two of 32.
            NUM_SIMDS_PER_CU => write_or_zero(if lanes == WAVE64_LANES { 4 } else { 2 }),
            NUM_SHADER_ENGINES | NUM_SHADER_ARRAYS_PER_SE => write_or_zero(1),
            // In megahertz.
            MAX_CLOCK_FREQUENCY => write_or_zero(properties.clock_kilohertz / 1000),
            TIMESTAMP_FREQUENCY => write(value, 1000 * u64::from(properties.wall_clock_kilohertz)),
            BDFID => write_or_zero(pci_bus << pci::BUS_SHIFT | pci_device << pci::DEVICE_SHIFT),
            DOMAIN => write_or_zero(pci_domain),
            MEMORY_WIDTH => write_or_zero(MEMORY_BUS_BITS),
            MEMORY_AVAIL => write(value, self.context().device().memory_use()?.free_bytes),
            CHIP_ID | MAX_ADDRESS_WATCH_POINTS | MEMORY_MAX_FREQUENCY | ASIC_REVISION => write(value, 0u32),
            HDP_FLUSH => write(value, HdpFlush::default()),
            _ => unknown_attribute(),
        }
    }
}

/// The layout of a PCI bus, device and function number.
mod pci {
    pub const BUS_SHIFT: u32 = 8;
    pub const DEVICE_SHIFT: u32 = 3;
}

api! {
    #[support(Full)]
    fn hsa_iterate_agents(visitor: Option<Visitor>, data: u64) {
        visit(Agent::all().map(Agent::handle), visitor, data)
    }

    #[support(Note(SOME_ATTRIBUTES))]
    fn hsa_agent_get_info(agent: u64, attribute: u32, value: u64) {
        Agent::get(agent)?.write_info(attribute, value)
    }

    #[support(Note("the type is stored and read back; memory is always coherent"))]
    fn hsa_amd_coherency_set_type(agent: u64, kind: u32) {
        let is_known = matches!(kind, coherency::COHERENT | coherency::NONCOHERENT);
        ensure!(is_known, ERROR_INVALID_ARGUMENT, "{kind} is no kind of coherency");
        let agent = Agent::get(agent)?;
        COHERENCY.lock().insert(agent, kind);
        Ok(())
    }

    #[support(Full)]
    fn hsa_amd_coherency_get_type(agent: u64, result: u64) {
        let agent = Agent::get(agent)?;
        let kind = COHERENCY.lock().get(&agent).copied();
        write(result, kind.unwrap_or(coherency::COHERENT))
    }
}
