//! The memory pools of each agent. Each pool is also a region, which is the standard API's name for one.

use coxa_host::PAGE_BYTES;
use coxa_hsa_abi::info::{agent_pool, pool, region};
use coxa_hsa_abi::pool_flag::{COARSE_GRAINED, EXTENDED_SCOPE_FINE_GRAINED, FINE_GRAINED, KERNARG_INIT};
use coxa_hsa_abi::{LinkInfo, Status, Visitor, link_type, pool_access, segment};

use crate::agents::Agent;
use crate::caller::{unknown_attribute, visit, write};
use crate::error::{Error, Result};
use crate::strict;

/// The size of an allocation is rounded up to a multiple of this.
pub const GRANULE_BYTES: u64 = PAGE_BYTES;
const ALIGNMENT_BYTES: u64 = 256;
const HANDLE_STEP: u64 = 16;

// The pools are in the order of AMD's library.
/// The flags describe global memory, so the LDS pool has none.
const LDS_FLAGS: u32 = 0;
const GPU_POOL_FLAGS: &[u32] = &[COARSE_GRAINED, FINE_GRAINED, EXTENDED_SCOPE_FINE_GRAINED, LDS_FLAGS];
const HOST_POOL_FLAGS: &[u32] =
    &[FINE_GRAINED, EXTENDED_SCOPE_FINE_GRAINED, FINE_GRAINED | KERNARG_INIT, COARSE_GRAINED];

/// The link from an agent to any other agent's pool that it can reach. No latency or bandwidth is known.
fn link() -> LinkInfo {
    LinkInfo {
        latency_range: [0; 2],
        bandwidth_range: [0; 2],
        has_32_bit_atomics: strict::has_link_atomics(),
        has_64_bit_atomics: strict::has_link_atomics(),
        is_coherent: true,
        reserved: 0,
        link_type: link_type::PCIE,
        numa_distance: 20,
    }
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub owner: Agent,
    pub flags: u32,
}

impl Pool {
    fn all_of(owner: Agent) -> impl Iterator<Item = Self> {
        let flag_sets = if owner.is_gpu() { GPU_POOL_FLAGS } else { HOST_POOL_FLAGS };
        // HIP 5 aborts at a pool of the host that has this grain.
        let is_shown =
            move |&flags: &u32| flags != EXTENDED_SCOPE_FINE_GRAINED || owner.is_gpu() || strict::is_on();
        flag_sets.iter().copied().filter(is_shown).map(move |flags| Self { owner, flags })
    }

    pub fn coarse(owner: Agent) -> Self {
        Self { owner, flags: COARSE_GRAINED }
    }

    pub fn get(handle: u64) -> Result<Self> {
        let found = Agent::all().flat_map(Self::all_of).find(|pool| pool.handle() == handle);
        found.ok_or_else(|| error!(ERROR_INVALID_MEMORY_POOL, "{handle:#x} is not a pool or region"))
    }

    pub fn get_region(handle: u64) -> Result<Self> {
        Self::get(handle).map_err(|error| Error { status: Status::ERROR_INVALID_REGION, ..error })
    }

    /// An agent's pools differ in their flags, and their handles follow the agent's.
    pub fn handle(self) -> u64 {
        self.owner.handle() + HANDLE_STEP * u64::from(self.flags + 1)
    }

    pub fn is_global(self) -> bool {
        self.flags != LDS_FLAGS
    }

    pub fn is_fine_grained(self) -> bool {
        self.flags & (FINE_GRAINED | EXTENDED_SCOPE_FINE_GRAINED) != 0
    }

    /// Of virtual memory.
    fn granule_bytes(self) -> u64 {
        self.owner.context().device().mapper().map_or(GRANULE_BYTES, |mapper| mapper.granularity())
    }

    pub fn bytes(self) -> u64 {
        let properties = self.owner.context().properties();
        if self.is_global() { properties.memory_bytes } else { properties.lds_bytes_per_block.into() }
    }

    /// Takes the attributes of pools and of regions, whose numbers do not clash.
    fn write_info(self, attribute: u32, value: u64) -> Result {
        let write_or_zero = |bytes: u64| write(value, if self.is_global() { bytes } else { 0 });
        match attribute {
            pool::SEGMENT => write(value, if self.is_global() { segment::GLOBAL } else { segment::GROUP }),
            pool::GLOBAL_FLAGS => write(value, self.flags),
            pool::SIZE => write(value, self.bytes()),
            pool::ALLOC_MAX_SIZE | region::ALLOC_MAX_SIZE => write_or_zero(self.bytes()),
            pool::RUNTIME_ALLOC_ALLOWED => write(value, self.is_global()),
            pool::LOCATION => write(value, u32::from(self.owner.is_gpu())),
            pool::RUNTIME_ALLOC_GRANULE | pool::RUNTIME_ALLOC_REC_GRANULE => {
                write_or_zero(self.granule_bytes())
            }
            region::BASE => write(value, 0u64),
            region::BUS_WIDTH | region::MAX_CLOCK_FREQUENCY | region::ALLOC_MAX_PRIVATE_WORKGROUP_SIZE => {
                write(value, 0u32)
            }
            pool::RUNTIME_ALLOC_ALIGNMENT => write_or_zero(ALIGNMENT_BYTES),
            pool::ACCESSIBLE_BY_ALL | region::HOST_ACCESSIBLE => write(value, !self.owner.is_gpu()),
            _ => unknown_attribute(attribute),
        }
    }

    /// Gives a `pool_access`.
    fn access_by(self, agent: Agent) -> u32 {
        let is_peer =
            || agent.is_gpu() && self.is_global() && agent.context().can_access(self.owner.context());
        if agent == self.owner {
            pool_access::ALLOWED_BY_DEFAULT
        } else if !self.owner.is_gpu() || is_peer() {
            pool_access::DISALLOWED_BY_DEFAULT
        } else {
            pool_access::NEVER_ALLOWED
        }
    }
}

api! {
    #[support(Full)]
    fn hsa_amd_agent_iterate_memory_pools(agent: u64, visitor: Option<Visitor>, data: u64) {
        visit(Pool::all_of(Agent::get(agent)?).map(Pool::handle), visitor, data)
    }

    #[support(Full)]
    fn hsa_agent_iterate_regions(agent: u64, visitor: Option<Visitor>, data: u64) {
        // A GPU's regions include the host's.
        let gpu = Some(Agent::get(agent)?).filter(|agent| agent.is_gpu());
        let owners = gpu.into_iter().chain([Agent::HOST]);
        // The standard API has no such grain.
        let regions = owners.flat_map(Pool::all_of).filter(|pool| pool.flags != EXTENDED_SCOPE_FINE_GRAINED);
        visit(regions.map(Pool::handle), visitor, data)
    }

    #[support(Full)]
    fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: u64) {
        Pool::get(pool)?.write_info(attribute, value)
    }

    #[support(Full)]
    fn hsa_region_get_info(region: u64, attribute: u32, value: u64) {
        Pool::get_region(region)?.write_info(attribute, value)
    }

    // As in AMD's library, nothing can.
    #[support(Full)]
    fn hsa_amd_memory_pool_can_migrate(pool: u64, other_pool: u64, result: u64) {
        Pool::get(pool).and(Pool::get(other_pool))?;
        write(result, false)
    }

    #[support(Note("every link is one coherent PCIe hop, with no latency or bandwidth given"))]
    fn hsa_amd_agent_memory_pool_get_info(agent: u64, pool: u64, attribute: u32, value: u64) {
        let agent = Agent::get(agent)?;
        let access = Pool::get(pool)?.access_by(agent);
        let has_link = access == pool_access::DISALLOWED_BY_DEFAULT;
        match attribute {
            agent_pool::ACCESS => write(value, access),
            agent_pool::NUM_LINK_HOPS => write(value, u32::from(has_link)),
            agent_pool::LINK_INFO => write(value, if has_link { link() } else { LinkInfo::default() }),
            _ => unknown_attribute(attribute),
        }
    }
}
