//! The program's own memory that it has locked for the GPUs.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_host::caller::{self, AccessMode};
use coxa_host::sync::Lock;
use coxa_hsa_abi::pool_flag;
use coxa_runtime::{Allocation, MemoryKind, memory};
use memmap2::MmapOptions;

use crate::agents::Agent;
use crate::caller::{clear_result, write};
use crate::error::Result;
use crate::memory::{check_range, with_block};
use crate::pools::Pool;
use crate::strict;

pub struct Locked {
    pub bytes: u64,
    pub pool_flags: u32,
    pub user_data: u64,
    count: u64,
    /// HSA lets locked ranges overlap, and the runtime's table does not. Copies work on a range that is not there.
    registration: Option<Arc<Allocation>>,
    /// What a driver with no shared virtual memory gives the GPU in place of the host's address. It holds nothing.
    second_mapping: Option<memmap2::Mmap>,
}

impl Locked {
    pub fn agent_address(&self, start: u64) -> u64 {
        self.second_mapping.as_ref().map_or(start, |mapping| mapping.as_ptr() as u64)
    }
}

/// By start address.
static LOCKED: Lock<BTreeMap<u64, Locked>> = Lock::new(BTreeMap::new());

/// Gives `action` the last range to start that holds `address`, and its start.
pub fn with_locked<T>(address: u64, action: impl FnOnce(u64, &mut Locked) -> T) -> Option<T> {
    let mut all = LOCKED.lock();
    let (&start, locked) = all.range_mut(..=address).rfind(|(start, it)| address - **start < it.bytes)?;
    Some(action(start, locked))
}

fn second_mapping(bytes: u64) -> Result<memmap2::Mmap> {
    let mapping = MmapOptions::new().len(bytes as usize).map_anon().and_then(|it| it.make_read_only());
    let mapping = mapping.map_err(|cause| error!(ERROR_OUT_OF_RESOURCES, "{cause}"))?;
    // SAFETY: the pages are this function's own, and nothing reads them. A kernel that tries must fault.
    unsafe { libc::mprotect(mapping.as_ptr().cast_mut().cast(), mapping.len(), libc::PROT_NONE) };
    Ok(mapping)
}

fn lock(address: u64, bytes: u64, agents: u64, agent_count: i32, pool_flags: u32, result: u64) -> Result {
    ensure!(
        bytes > 0 && agent_count >= 0 && (agents == 0) == (agent_count == 0),
        ERROR_INVALID_ARGUMENT,
        "the size is {bytes}, for {agent_count} agents at {agents:#x}"
    );
    check_range(address, bytes)?;
    Agent::check_list(agents, agent_count as u32)?;
    clear_result(result)?;
    let is_on_gpu = with_block(address, |block| block.pool.owner.is_gpu()) == Some(true);
    ensure!(!is_on_gpu, ERROR_INVALID_ARGUMENT, "{address:#x} is a GPU's memory");
    // Without shared virtual memory, the driver pins pages for writing.
    let mode = if strict::keeps_locked_addresses() { AccessMode::Read } else { AccessMode::Write };
    caller::probe(address, bytes, mode)?;
    let second_mapping = (!strict::keeps_locked_addresses()).then(|| second_mapping(bytes)).transpose()?;
    let mut all = LOCKED.lock();
    let new = Locked { bytes: 0, pool_flags, user_data: 0, count: 0, registration: None, second_mapping };
    let locked = all.entry(address).or_insert(new);
    locked.count += 1;
    if bytes > locked.bytes {
        locked.bytes = bytes;
        locked.registration.take().map_or(Ok(()), |shorter| memory::release(&shorter))?;
        let range = Allocation::new(Agent::HOST.context(), MemoryKind::Registered, address, bytes);
        locked.registration = memory::register(range).ok();
    }
    write(result, locked.agent_address(address))
}

api! {
    #[support(Full)]
    fn hsa_amd_memory_lock(address: u64, bytes: u64, agents: u64, count: i32, result: u64) {
        lock(address, bytes, agents, count, pool_flag::COARSE_GRAINED, result)
    }

    #[support(Full)]
    fn hsa_amd_memory_lock_to_pool(
        address: u64, bytes: u64, agents: u64, count: i32, pool: u64, _reserved: u32, result: u64,
    ) {
        let pool = Pool::get(pool)?;
        ensure!(!pool.owner.is_gpu(), ERROR_INVALID_MEMORY_POOL, "the pool is a GPU's, and must be the host's");
        lock(address, bytes, agents, count, pool.flags, result)
    }

    #[support(Full)]
    fn hsa_amd_memory_unlock(address: u64) {
        let is_allocated = with_block(address, |_| ()).is_some();
        let mut all = LOCKED.lock();
        let locked = all.get_mut(&address);
        // AMD's library takes any address, and its own tests pass it an allocation.
        if is_allocated && locked.is_none() {
            return Ok(());
        }
        let locked = locked.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is not locked"))?;
        locked.count -= 1;
        if locked.count == 0
            && let Some(registration) = all.remove(&address).and_then(|it| it.registration)
        {
            memory::release(&registration)?;
        }
        Ok(())
    }
}
