//! The kinds of memory that each agent has. A pool is also a region, HSA's older name for one.

use coxa_hsa_abi::attributes::{pool::*, pool_access};
use coxa_hsa_abi::{COARSE_GRAINED, FINE_GRAINED, GLOBAL_SEGMENT, GROUP_SEGMENT, KERNARG, Status, Visitor};

use crate::agents::Agent;
use crate::caller::{unknown_attribute, visit, write};
use crate::entry::{Error, Result};

pub const GRANULE_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Pool {
    pub owner: Agent,
    /// Zero for LDS.
    pub flags: u32,
}

impl Pool {
    fn of(owner: Agent) -> impl Iterator<Item = Self> {
        let kinds: &[u32] = if owner.is_gpu() {
            &[COARSE_GRAINED, 0]
        } else {
            &[FINE_GRAINED, FINE_GRAINED | KERNARG, COARSE_GRAINED]
        };
        kinds.iter().map(move |&flags| Self { owner, flags })
    }

    pub fn get(handle: u64) -> Result<Self> {
        let found = Agent::all().flat_map(Self::of).find(|pool| pool.handle() == handle);
        found.ok_or_else(|| error!(ERROR_INVALID_MEMORY_POOL, "{handle:#x} is not a pool or region"))
    }

    pub fn get_region(handle: u64) -> Result<Self> {
        Self::get(handle).map_err(|error| Error { status: Status::ERROR_INVALID_REGION, ..error })
    }

    fn handle(self) -> u64 {
        self.owner.handle() + 16 * u64::from(self.flags + 1)
    }

    pub fn is_global(self) -> bool {
        self.flags != 0
    }

    pub fn bytes(self) -> u64 {
        let properties = self.owner.context().properties();
        if self.is_global() { properties.memory_bytes } else { properties.lds_bytes_per_block.into() }
    }

    fn describe(self, attribute: u32, value: u64) -> Result {
        let global_only = |bytes: u64| write(value, if self.is_global() { bytes } else { 0 });
        match attribute {
            SEGMENT => write(value, if self.is_global() { GLOBAL_SEGMENT } else { GROUP_SEGMENT }),
            FLAGS => write(value, self.flags),
            SIZE => write(value, self.bytes()),
            MAX_ALLOCATION | REGION_MAX_ALLOCATION => global_only(self.bytes()),
            ALLOCATION_ALLOWED => write(value, self.is_global()),
            GRANULE => global_only(GRANULE_BYTES),
            ALIGNMENT => global_only(256),
            ACCESSIBLE_BY_ALL | REGION_HOST_ACCESSIBLE => write(value, !self.owner.is_gpu()),
            _ => unknown_attribute(),
        }
    }

    /// 0 for never, 1 for always, and 2 for once it is allowed.
    fn access_by(self, agent: Agent) -> u32 {
        let is_peer =
            || agent.is_gpu() && self.is_global() && agent.context().can_access(self.owner.context());
        if agent == self.owner { 1 } else { 2 * u32::from(!self.owner.is_gpu() || is_peer()) }
    }
}

api! {
    fn hsa_amd_agent_iterate_memory_pools(agent: u64, visitor: Option<Visitor>, data: u64) {
        visit(Pool::of(Agent::get(agent)?).map(Pool::handle), visitor, data)
    }

    fn hsa_agent_iterate_regions(agent: u64, visitor: Option<Visitor>, data: u64) {
        let own = Some(Agent::get(agent)?).filter(|agent| agent.is_gpu());
        visit(own.into_iter().chain([Agent::HOST]).flat_map(Pool::of).map(Pool::handle), visitor, data)
    }

    fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: u64) {
        Pool::get(pool)?.describe(attribute, value)
    }

    fn hsa_region_get_info(region: u64, attribute: u32, value: u64) {
        Pool::get_region(region)?.describe(attribute, value)
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: u64, pool: u64, attribute: u32, value: u64) {
        // No latency or bandwidth is known. It is PCIe, with atomics of both sizes, and coherent.
        const LINK: [u32; 7] = [0, 0, 0, 0, 0x01_0101, 2, 20];
        let (agent, pool) = (Agent::get(agent)?, Pool::get(pool)?);
        let has_link = pool.access_by(agent) == 2;
        match attribute {
            pool_access::ACCESS => write(value, pool.access_by(agent)),
            pool_access::LINK_HOPS => write(value, u32::from(has_link)),
            pool_access::LINKS => write(value, if has_link { LINK } else { [0; 7] }),
            _ => unknown_attribute(),
        }
    }
}
