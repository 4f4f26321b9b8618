//! Allocations from the pools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coxa_host::sync::Lock;
use coxa_runtime::{Allocation, Grain, MemoryKind, memory};

use crate::agents::Agent;
use crate::caller::{clear_result, read_list, required, write};
use crate::error::Result;
use crate::pointers;
use crate::pools::{GRANULE_BYTES, Pool};

const ONLY_A_HINT: &str = "it is a hint, and has no effect";

/// Gets the address that it was registered for, and the caller's data.
type FreeCallback = unsafe extern "C" fn(u64, u64);

pub struct Block {
    pub allocation: Arc<Allocation>,
    pub pool: Pool,
    pub user_data: u64,
    /// The agents that have been allowed to reach it, beside its owner.
    pub guests: BTreeSet<Agent>,
    callbacks: Vec<(FreeCallback, u64, u64)>,
}

/// By start address.
static BLOCKS: Lock<BTreeMap<u64, Block>> = Lock::new(BTreeMap::new());

/// Gives `action` the block that holds `address`.
pub fn with_block<T>(address: u64, action: impl FnOnce(&mut Block) -> T) -> Option<T> {
    let mut blocks = BLOCKS.lock();
    let (_, block) = blocks.range_mut(..=address).next_back()?;
    (address < block.allocation.end()).then(|| action(block))
}

/// Fails if the range is null, overflows, or starts in an allocation and ends outside it.
pub fn check_range(address: u64, bytes: u64) -> Result {
    ensure!(
        address != 0 && address.checked_add(bytes).is_some(),
        ERROR_INVALID_ARGUMENT,
        "{bytes} bytes cannot be at {address:#x}"
    );
    let Some(room) = with_block(address, |block| block.allocation.end() - address) else { return Ok(()) };
    ensure!(
        bytes <= room,
        ERROR_INVALID_ARGUMENT,
        "the allocation has {room} bytes from {address:#x}, not {bytes}"
    );
    Ok(())
}

fn allocate(pool: Pool, bytes: u64, result: u64) -> Result {
    ensure!(bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
    ensure!(pool.is_global(), ERROR_INVALID_ALLOCATION, "group memory cannot be allocated");
    ensure!(
        bytes <= pool.bytes(),
        ERROR_INVALID_ALLOCATION,
        "{bytes} bytes are over the pool's {}",
        pool.bytes()
    );
    clear_result(result)?;
    let kind = if pool.owner.is_gpu() { MemoryKind::Device } else { MemoryKind::Pinned };
    // The rest of the last granule would hide an overrun from the checker.
    let bytes =
        if coxa_platform::observer().is_some() { bytes } else { bytes.next_multiple_of(GRANULE_BYTES) };
    let grain = if pool.is_fine_grained() { Grain::Fine } else { Grain::Coarse };
    let allocation = memory::allocate_for_hsa(pool.owner.context(), kind, grain, bytes)?;
    let address = allocation.address;
    let block = Block { allocation, pool, user_data: 0, guests: BTreeSet::new(), callbacks: Vec::new() };
    BLOCKS.lock().insert(address, block);
    write(result, address)
}

fn free(address: u64) -> Result {
    if address == 0 {
        return Ok(());
    }
    let block = BLOCKS.lock().remove(&address);
    let block = block.ok_or_else(|| {
        let place = memory::describe(address).unwrap_or("not the start of an allocation".into());
        error!(ERROR_INVALID_ALLOCATION, "{address:#x} is {place}")
    })?;
    for (callback, registered, data) in block.callbacks {
        // SAFETY: the program gave this function for these arguments.
        unsafe { callback(registered, data) };
    }
    Ok(memory::release(&block.allocation)?)
}

/// The host's memory is open to every agent already.
pub fn connect(agent: Agent, owner: Agent) -> Result {
    if agent == owner || !agent.is_gpu() || !owner.is_gpu() {
        return Ok(());
    }
    match agent.context().set_peer_access(owner.context(), true) {
        // The quiet error says that access was enabled before.
        Err(error) if !error.is_quiet() => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn not_allocated(address: u64) -> crate::error::Error {
    error!(ERROR_INVALID_ALLOCATION, "{address:#x} is in no allocation")
}

api! {
    #[support(Note("the flags are ignored"))]
    fn hsa_amd_memory_pool_allocate(pool: u64, bytes: u64, _flags: u32, result: u64) {
        allocate(Pool::get(pool)?, bytes, result)
    }

    #[support(Full)]
    fn hsa_memory_allocate(region: u64, bytes: u64, result: u64) {
        allocate(Pool::get_region(region)?, bytes, result)
    }

    #[support(Full)]
    fn hsa_memory_free | hsa_amd_memory_pool_free(address: u64) {
        free(address)
    }

    #[support(Note("a kernel can reach memory that its GPU has not been allowed"))]
    fn hsa_amd_agents_allow_access(count: u32, agents: u64, _reserved: u64, address: u64) {
        let owner = Agent::get(pointers::describe(address).owner).ok().filter(|_| count > 0).ok_or_else(|| {
            error!(ERROR_INVALID_ARGUMENT, "it needs an agent, and {address:#x} to be an allocation")
        })?;
        let guests = read_list(agents, count)?.into_iter().map(Agent::get).collect::<Result<BTreeSet<_>>>()?;
        guests.iter().try_for_each(|&agent| connect(agent, owner))?;
        with_block(address, |block| block.guests.extend(guests));
        Ok(())
    }

    #[support(Note(ONLY_A_HINT))]
    fn hsa_memory_register(address: u64, bytes: u64) {
        ensure!(address == 0 || bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
        Ok(())
    }

    #[support(Note(ONLY_A_HINT))]
    fn hsa_memory_deregister(_address: u64, _bytes: u64) {
        Ok(())
    }

    #[support(Note("it has no effect: memory is always coherent, and access is not restricted"))]
    fn hsa_memory_assign_agent(address: u64, agent: u64, _access: u32) {
        Agent::get(agent)?;
        check_range(address, 0)
    }

    #[support(Full)]
    fn hsa_amd_register_deallocation_callback(address: u64, callback: Option<FreeCallback>, data: u64) {
        let callback = required(callback)?;
        check_range(address, 0)?;
        with_block(address, |block| block.callbacks.push((callback, address, data)))
            .ok_or_else(|| not_allocated(address))
    }

    #[support(Full)]
    fn hsa_amd_deregister_deallocation_callback(address: u64, callback: Option<FreeCallback>) {
        let callback = required(callback)?;
        let is_this = |&mut (other, registered, _): &mut (FreeCallback, u64, u64)| {
            std::ptr::fn_addr_eq(other, callback) && registered == address
        };
        let removed = with_block(address, |block| block.callbacks.extract_if(.., is_this).count());
        ensure!(removed > Some(0), ERROR_INVALID_ARGUMENT, "{address:#x} has no such callback");
        Ok(())
    }
}
