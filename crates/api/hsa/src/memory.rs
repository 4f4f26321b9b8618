//! Allocations, and the program's own memory that it has locked.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_hsa_abi::{COARSE_GRAINED, PointerInfo, Status};
use coxa_runtime::{Allocation, Lock, MemoryKind, memory};

use crate::agents::Agent;
use crate::caller::{read, read_all, write, write_all};
use crate::entry::Result;
use crate::pools::{GRANULE_BYTES, Pool};

struct Block {
    bytes: u64,
    pool: Pool,
    origin: Origin,
    user_data: u64,
}

enum Origin {
    Allocated(Arc<Allocation>),
    Locked { times: u64 },
}

static BLOCKS: Lock<BTreeMap<u64, Block>> = Lock::new(BTreeMap::new());

fn with_block<T>(address: u64, action: impl FnOnce(u64, &mut Block) -> T) -> Option<T> {
    let mut blocks = BLOCKS.lock();
    let (&start, block) = blocks.range_mut(..=address).next_back()?;
    (address - start < block.bytes).then(|| action(start, block))
}

/// Fails if the range starts in an allocation and ends outside it.
pub fn check_range(address: u64, bytes: u64) -> Result {
    ensure!(
        address != 0 && address.checked_add(bytes).is_some(),
        ERROR_INVALID_ARGUMENT,
        "{bytes} bytes cannot be at {address:#x}"
    );
    let room = |start: u64, block: &mut Block| {
        matches!(block.origin, Origin::Allocated(_)).then_some(start + block.bytes - address)
    };
    let room = with_block(address, room).flatten().unwrap_or(bytes);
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
    write(result, 0u64)?;
    let kind = if pool.owner.is_gpu() { MemoryKind::Device } else { MemoryKind::Pinned };
    let bytes = bytes.next_multiple_of(GRANULE_BYTES);
    let allocation = memory::allocate(pool.owner.context(), kind, bytes, 0)?;
    let address = allocation.address;
    BLOCKS.lock().insert(address, Block { bytes, pool, origin: Origin::Allocated(allocation), user_data: 0 });
    write(result, address)
}

fn free(address: u64) -> Result {
    let mut blocks = BLOCKS.lock();
    match blocks.get(&address).map(|block| &block.origin) {
        Some(Origin::Allocated(allocation)) => memory::release(allocation)?,
        _ => {
            ensure!(address == 0, ERROR_INVALID_ALLOCATION, "{address:#x} is not the start of an allocation")
        }
    }
    blocks.remove(&address);
    Ok(())
}

fn lock(address: u64, bytes: u64, agents: u64, count: i32, flags: u32, result: u64) -> Result {
    ensure!(bytes > 0 && count >= 0, ERROR_INVALID_ARGUMENT, "the size is {bytes}, for {count} agents");
    check_range(address, bytes)?;
    Agent::check_list(agents, count as u64)?;
    write(result, address)?;
    let mut blocks = BLOCKS.lock();
    match blocks.get_mut(&address) {
        Some(Block { origin: Origin::Locked { times }, bytes: known, .. }) => {
            (*times, *known) = (*times + 1, bytes.max(*known))
        }
        Some(_) => return Err(error!(ERROR_INVALID_ARGUMENT, "{address:#x} is an allocation of HSA's own")),
        None => {
            Agent::HOST.context().device().register_host(address, bytes)?;
            let (pool, origin) = (Pool { owner: Agent::HOST, flags }, Origin::Locked { times: 1 });
            blocks.insert(address, Block { bytes, pool, origin, user_data: 0 });
        }
    }
    Ok(())
}

fn describe(start: u64, block: &mut Block) -> PointerInfo {
    let is_locked = matches!(block.origin, Origin::Locked { .. });
    PointerInfo {
        kind: 1 + u32::from(is_locked),
        agent_address: start,
        host_address: if block.pool.owner.is_gpu() { 0 } else { start },
        bytes: block.bytes,
        user_data: block.user_data,
        owner: block.pool.owner.handle(),
        flags: block.pool.flags,
        ..PointerInfo::default()
    }
}

api! {
    fn hsa_amd_memory_pool_allocate(pool: u64, bytes: u64, _flags: u32, result: u64) {
        allocate(Pool::get(pool)?, bytes, result)
    }

    fn hsa_memory_allocate(region: u64, bytes: u64, result: u64) {
        allocate(Pool::get_region(region)?, bytes, result)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        free(address)
    }

    fn hsa_memory_free(address: u64) {
        free(address)
    }

    fn hsa_amd_agents_allow_access(count: u32, agents: u64, _flags: u64, address: u64) {
        let owner = with_block(address, |_, block| block.pool.owner).filter(|_| count > 0);
        let owner = owner.ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "it needs an agent, and {address:#x} to be an allocation"))?;
        for handle in read_all(agents, count.into())? {
            let agent = Agent::get(handle)?;
            if agent != owner && agent.is_gpu() && owner.is_gpu() {
                match agent.context().set_peer_access(owner.context(), true) {
                    Err(error) if !error.is_quiet() => return Err(error.into()),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn hsa_amd_memory_lock(address: u64, bytes: u64, agents: u64, count: i32, result: u64) {
        lock(address, bytes, agents, count, COARSE_GRAINED, result)
    }

    fn hsa_amd_memory_lock_to_pool(address: u64, bytes: u64, agents: u64, count: i32, pool: u64, _flags: u32, result: u64) {
        lock(address, bytes, agents, count, Pool::get(pool)?.flags, result)
    }

    fn hsa_amd_memory_unlock(address: u64) {
        let mut blocks = BLOCKS.lock();
        let Some(Block { origin: Origin::Locked { times }, .. }) = blocks.get_mut(&address) else {
            return Err(error!(ERROR_INVALID_ARGUMENT, "{address:#x} is not locked"));
        };
        *times -= 1;
        if *times == 0 {
            blocks.remove(&address);
            Agent::HOST.context().device().unregister_host(address);
        }
        Ok(())
    }

    // These three are hints.
    fn hsa_memory_register(address: u64, bytes: u64) {
        ensure!(address == 0 || bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
        Ok(())
    }

    fn hsa_memory_deregister(_address: u64, _bytes: u64) {
        Ok(())
    }

    fn hsa_memory_assign_agent(address: u64, agent: u64, _access: u32) {
        Agent::get(agent).and_then(|_| check_range(address, 0))
    }

    fn hsa_amd_pointer_info(address: u64, result: u64, allocator: Option<unsafe extern "C" fn(usize) -> u64>, count: u64, agents: u64) {
        let (mut info, room) = (with_block(address, describe).unwrap_or_default(), read::<u32>(result)?);
        ensure!(room >= 8, ERROR_INVALID_ARGUMENT, "the structure's size is {room}");
        info.own_size = room.min(size_of::<PointerInfo>() as u32);
        // SAFETY: it is integers with no padding.
        let bytes: [u8; size_of::<PointerInfo>()] = unsafe { std::mem::transmute(info) };
        write_all(result, &bytes[..info.own_size as usize])?;
        let Some(allocator) = allocator.filter(|_| count != 0 && agents != 0) else { return Ok(()) };
        let reaches = |&handle: &u64| info.host_address != 0 || handle == info.owner;
        let handles: Vec<u64> = Agent::all().map(Agent::handle).filter(reaches).collect();
        // SAFETY: the caller gave this function to allocate with.
        let list = unsafe { allocator(size_of_val(&handles[..])) };
        write_all(list, &handles).map_err(|_| Status::ERROR_OUT_OF_RESOURCES)?;
        write(count, handles.len() as u32).and_then(|()| write(agents, list))
    }

    fn hsa_amd_pointer_info_set_userdata(address: u64, data: u64) {
        with_block(address, |_, block| block.user_data = data).ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is in no allocation"))
    }
}
