//! Memory from HSA's pools, which GPUs may reach it, and buffers for the device's own use.

use std::collections::{BTreeMap, BTreeSet};

use coxa_host::PAGE_BYTES;
use coxa_runtime::{Grain, Lock, Result};

use crate::fault;
use crate::gpu::Gpu;
use crate::library::{Hsa, call};

/// An agent's pool for each grain. As in AMD's HIP runtime, one that it lacks is replaced by the nearest.
#[derive(Clone, Copy)]
pub struct Pools {
    pub coarse: u64,
    pub fine: u64,
    pub uncached: u64,
}

impl Pools {
    pub fn of_grain(&self, grain: Grain) -> u64 {
        match grain {
            Grain::Coarse => self.coarse,
            Grain::Fine => self.fine,
            Grain::Uncached => self.uncached,
        }
    }
}

/// A GPU's own memory. Mapping it for another GPU is slow, so that is done only once the program asks.
#[derive(Default)]
struct Owned {
    /// The size of each allocation, and whether every possible peer may reach it.
    allocations: BTreeMap<u64, (u64, bool)>,
    peers: BTreeSet<u64>,
}

/// By agent.
static OWNED: Lock<BTreeMap<u64, Owned>> = Lock::new(BTreeMap::new());

/// Whether a GPU may reach another's allocation.
pub fn is_mapped_for(agent: u64, owner: u64, start: u64) -> bool {
    OWNED
        .lock()
        .get(&owner)
        .is_some_and(|it| it.peers.contains(&agent) && it.allocations.contains_key(&start))
}

impl Hsa {
    fn allocate(&self, pool: u64, bytes: u64, guests: &[u64]) -> Result<u64> {
        fault::check()?;
        let mut address = 0;
        // SAFETY: the result goes to a local.
        unsafe { call!(self, hsa_amd_memory_pool_allocate(pool, bytes, 0, &mut address)) }
            .map_err(|error| error.about(format_args!("{bytes} bytes were asked for")))?;
        if !guests.is_empty() {
            self.allow_access(address, guests).inspect_err(|_| self.free(address))?;
        }
        Ok(address)
    }

    /// The list replaces any earlier one.
    fn allow_access(&self, address: u64, agents: &[u64]) -> Result<()> {
        // SAFETY: the list has the length given.
        unsafe { call!(self, hsa_amd_agents_allow_access(agents.len() as u32, agents.as_ptr(), 0, address)) }
    }

    pub fn free(&self, address: u64) {
        // SAFETY: HSA checks the address.
        _ = unsafe { call!(self, hsa_amd_memory_pool_free(address)) };
    }
}

impl Gpu {
    /// `is_open` memory is for every peer at once, as a pool's must be, since its access is set apart from the
    /// device's.
    pub fn allocate_own(&self, grain: Grain, bytes: u64, is_open: bool) -> Result<u64> {
        let mut all = OWNED.lock();
        let owned = all.entry(self.agent).or_default();
        let guests = if is_open { self.possible_peers.clone() } else { Vec::from_iter(owned.peers.clone()) };
        let address = self.hsa.allocate(self.pools.of_grain(grain), bytes, &guests)?;
        owned.allocations.insert(address, (bytes, is_open));
        Ok(address)
    }

    pub fn free_own(&self, address: u64) {
        OWNED.lock().entry(self.agent).or_default().allocations.remove(&address);
        self.hsa.free(address);
    }

    pub fn allocated_bytes(&self) -> u64 {
        OWNED.lock().entry(self.agent).or_default().allocations.values().map(|&(bytes, _)| bytes).sum()
    }

    pub fn allocate_on_host(&self, pool: u64, bytes: u64) -> Result<u64> {
        self.hsa.allocate(pool, bytes, &self.host.gpus)
    }

    /// Lets a peer reach all of this GPU's memory, now and later, or stops that.
    pub fn admit(&self, peer: u64, is_admitted: bool) -> Result<()> {
        let mut all = OWNED.lock();
        let Owned { allocations, peers } = all.entry(self.agent).or_default();
        let others = peers.iter().copied().filter(|&other| other != peer);
        let guests: BTreeSet<u64> = others.chain(is_admitted.then_some(peer)).collect();
        let agents: Vec<u64> = guests.iter().copied().chain([self.agent]).collect();
        let mut closed = allocations.iter().filter(|(_, (_, is_open))| !is_open);
        closed.try_for_each(|(&address, _)| self.hsa.allow_access(address, &agents))?;
        *peers = guests;
        Ok(())
    }
}

/// Host memory that every GPU reaches, for one piece of work at a time.
pub struct Buffers {
    pool: u64,
    /// The address and size of each.
    idle: Lock<Vec<(u64, u64)>>,
}

/// It is the host's to read and write. One that work may still be using is never given back.
pub struct Buffer {
    pub address: u64,
    pub bytes: u64,
}

impl Buffers {
    pub fn in_pool(pool: u64) -> Self {
        Self { pool, idle: Lock::default() }
    }

    pub fn take(&self, gpu: &Gpu, bytes: u64) -> Result<Buffer> {
        let idle = self.idle.lock().pop();
        match idle {
            Some((address, size)) if size >= bytes => return Ok(Buffer { address, bytes: size }),
            Some((too_small, _)) => gpu.hsa.free(too_small),
            None => {}
        }
        let bytes = bytes.next_power_of_two().max(PAGE_BYTES);
        Ok(Buffer { address: gpu.allocate_on_host(self.pool, bytes)?, bytes })
    }

    pub fn give_back(&self, buffer: Buffer) {
        self.idle.lock().push((buffer.address, buffer.bytes));
    }
}
