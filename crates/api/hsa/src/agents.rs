//! Agents: the host, and a GPU for each of Coxa's devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::sync::Lock;
use coxa_hsa_abi::info::agent::*;
use coxa_hsa_abi::{
    ClockCounters, HdpFlush, Visitor, agent_feature, coherency, device_type, extension, machine_model,
    profile, queue_type, rounding_mode,
};
use coxa_platform::{agents, driver_files};
use coxa_runtime::{Context, Function, Stream, StreamKind, StreamOptions};

use crate::caller::{read_list, unknown_attribute, visit, write, write_list, write_text};
use crate::error::Result;
use crate::system::HSA_VERSION;
use crate::{copies, isas, queues, system};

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
const PITCH_ALIGNMENT_BYTES: u32 = 256;
const MEMORY_BUS_BITS: u32 = 64;

/// What `hsa_amd_coherency_set_type` was last told for each agent.
static COHERENCY: Lock<BTreeMap<Agent, u32>> = Lock::new(BTreeMap::new());

/// It holds 0 for the host, and from 1 for the GPUs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Agent(usize);

impl Agent {
    pub const HOST: Self = Self(0);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..=agents().len()).map(Self)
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
        agents()[self.0.saturating_sub(1)].context
    }

    /// The GPU that has this context. One that HIP shows is always an agent.
    pub fn of(context: &Context) -> Self {
        Self(agents().iter().position(|agent| agent.context == context).map_or(0, |index| index + 1))
    }

    /// A stream that is ordered with no other.
    pub fn new_stream(self) -> Result<Arc<Stream>> {
        Ok(Stream::new(
            self.context(),
            StreamOptions { kind: StreamKind::NonBlocking, ..Default::default() },
        )?)
    }

    /// Its number in the driver's topology, which also has the GPUs that are hidden.
    fn node(self) -> u32 {
        self.0.checked_sub(1).map_or(0, |index| agents()[index].node)
    }

    pub fn is_gpu(self) -> bool {
        self != Self::HOST
    }

    /// Levels 1 to 4.
    pub fn cache_bytes(self) -> [u32; 4] {
        [L1_CACHE_BYTES, self.context().properties().cache_bytes, 0, 0]
    }

    fn write_info(self, attribute: u32, value: u64) -> Result {
        let is_gpu = self.is_gpu();
        let properties = self.context().properties();
        let target = properties.target;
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
            NODE | DRIVER_NODE_ID => write(value, self.node()),
            DRIVER_UID => write_or_zero(driver_files::gpu_id(self.node())),
            NEAREST_CPU => write(value, if is_gpu { Self::HOST.handle() } else { 0 }),
            MACHINE_MODEL => write(value, machine_model::LARGE),
            DEFAULT_FLOAT_ROUNDING_MODE => write(value, rounding_mode::NEAR),
            BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => write(value, 1u32 << rounding_mode::NEAR),
            VERSION_MAJOR => write(value, HSA_VERSION.major),
            VERSION_MINOR => write(value, HSA_VERSION.minor),
            // As on a GPU with no texture units, images are listed and their limits are zero. AMD's HIP runtime gets
            // the alignment of a pitch only if they are listed.
            EXTENSIONS if is_gpu => {
                write(value, system::extension_mask(&[extension::AMD_LOADER, extension::IMAGES]))
            }
            EXTENSIONS => write(value, system::extension_mask(&[extension::AMD_LOADER])),
            IMAGE_1D_MAX_ELEMENTS..=MAX_SAMPLER_HANDLERS => write(value, 0u32),
            IMAGE_LINEAR_ROW_PITCH_ALIGNMENT => write(value, PITCH_ALIGNMENT_BYTES),
            ISA => write(value, if is_gpu { isas::handle(properties.target_id()) } else { 0 }),
            FAST_F16_OPERATION => write(value, is_gpu),
            COOPERATIVE_QUEUES => write(value, is_gpu && properties.capabilities.cooperative_launch),
            SVM_DIRECT_HOST_ACCESS => write(value, false),
            WAVEFRONT_SIZE => write_or_zero(target.native_wave_size().lanes()),
            WORKGROUP_MAX_DIM => write(value, [if is_gpu { Function::MAX_THREADS as u16 } else { 0 }; 3]),
            WORKGROUP_MAX_SIZE => write_or_zero(Function::MAX_THREADS),
            GRID_MAX_DIM => write(value, [if is_gpu { u32::MAX } else { 0 }; 3]),
            GRID_MAX_SIZE => write_or_zero(u32::MAX),
            FBARRIER_MAX_SIZE => write_or_zero(isas::MAX_FBARRIERS),
            QUEUES_MAX => write_or_zero(queues::MAX_QUEUES),
            QUEUE_MIN_SIZE => write_or_zero(queues::MIN_PACKETS),
            QUEUE_MAX_SIZE => write_or_zero(queues::MAX_PACKETS),
            QUEUE_TYPE => write(value, queue_type::MULTI),
            CACHE_SIZE => write(value, self.cache_bytes()),
            CACHELINE_SIZE => write(value, CACHE_LINE_BYTES),
            COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => {
                write(value, if is_gpu { properties.compute_units() } else { cores() })
            }
            MAX_WAVES_PER_CU => write_or_zero(properties.waves_per_compute_unit()),
            NUM_SIMDS_PER_CU => write_or_zero(properties.simds_per_compute_unit()),
            NUM_SHADER_ENGINES | NUM_SHADER_ARRAYS_PER_SE | NUM_XCC => write_or_zero(1),
            // In megahertz.
            MAX_CLOCK_FREQUENCY => write_or_zero(properties.clock_kilohertz / 1000),
            TIMESTAMP_FREQUENCY => write(value, 1000 * u64::from(properties.wall_clock_kilohertz)),
            BDFID => write_or_zero(properties.pci_location()),
            DOMAIN => write_or_zero(properties.pci_address[0]),
            MEMORY_WIDTH => write_or_zero(MEMORY_BUS_BITS),
            MEMORY_AVAIL => write(value, self.context().device().memory_use()?.free_bytes),
            CHIP_ID => write_or_zero(properties.chip_id.into()),
            NUM_SDMA_ENG => write_or_zero(copies::ENGINES),
            // Scratch is made for each launch, so there is none for the limits to reclaim.
            SCRATCH_LIMIT_MAX | SCRATCH_LIMIT_CURRENT => write(value, 0u64),
            CLOCK_COUNTERS => {
                let counters = [system::timestamp(); 3];
                write(value, ClockCounters { counters, system_frequency: system::TICKS_PER_SECOND })
            }
            // There is no firmware or IOMMU.
            MAX_ADDRESS_WATCH_POINTS
            | MEMORY_MAX_FREQUENCY
            | ASIC_REVISION
            | ASIC_FAMILY_ID
            | UCODE_VERSION
            | SDMA_UCODE_VERSION
            | NUM_SDMA_XGMI_ENG
            | IOMMU_SUPPORT => write(value, 0u32),
            // Masks in which no bit is set.
            MEMORY_PROPERTIES | AQL_EXTENSIONS => write(value, [0u8; 8]),
            HDP_FLUSH => write(value, HdpFlush::default()),
            _ => unknown_attribute(attribute),
        }
    }
}

api! {
    #[support(Full)]
    fn hsa_iterate_agents(visitor: Option<Visitor>, data: u64) {
        visit(Agent::all().map(Agent::handle), visitor, data)
    }

    #[support(Full)]
    fn hsa_agent_get_info(agent: u64, attribute: u32, value: u64) {
        Agent::get(agent)?.write_info(attribute, value)
    }

    #[support(Full)]
    fn hsa_agent_get_exception_policies(agent: u64, profile: u32, result: u64) {
        Agent::get(agent)?;
        isas::write_exception_policies(profile, result)
    }

    #[support(Note("it has no effect: scratch is made for each launch"))]
    fn hsa_amd_agent_set_async_scratch_limit(agent: u64, _bytes: u64) {
        ensure!(Agent::get(agent)?.is_gpu(), ERROR_INVALID_AGENT, "the host has no scratch");
        Ok(())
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
