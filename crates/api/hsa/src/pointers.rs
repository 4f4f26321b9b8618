//! What an address is part of.

use std::mem::offset_of;

use coxa_hsa_abi::{PointerInfo, Status, pointer_type, pool_flag};
use coxa_runtime::{Allocation, MemoryKind, Provenance, memory};

use crate::agents::Agent;
use crate::caller::{read, write, write_list};
use crate::error::Result;
use crate::locking::with_locked;
use crate::memory::with_block;
use crate::{executables, virtual_memory};

/// The program's `malloc`, or one like it.
type Allocator = unsafe extern "C" fn(usize) -> u64;

pub fn describe(address: u64) -> PointerInfo {
    let allocated = with_block(address, |block| PointerInfo {
        user_data: block.user_data,
        flags: block.pool.flags,
        ..of_allocation(&block.allocation)
    });
    let locked = || {
        with_locked(address, |start, locked| PointerInfo {
            agent_address: locked.agent_address(start),
            user_data: locked.user_data,
            flags: locked.pool_flags,
            ..of_range(pointer_type::LOCKED, Agent::HOST, start, locked.bytes)
        })
    };
    let loaded = || {
        let loaded = executables::loaded_at(address)?;
        Some(of_range(pointer_type::HSA, loaded.agent, loaded.base, loaded.bytes()))
    };
    let reserved = || {
        let (start, bytes) = virtual_memory::reservation(address)?;
        Some(PointerInfo {
            kind: pointer_type::RESERVED_ADDR,
            host_address: start,
            bytes,
            ..PointerInfo::default()
        })
    };
    let known = allocated.or_else(locked).or_else(loaded);
    let known = known.or_else(|| memory::find(address).map(|it| of_allocation(&it))).or_else(reserved);
    known.unwrap_or(PointerInfo { kind: pointer_type::UNKNOWN, ..PointerInfo::default() })
}

fn of_range(kind: u32, owner: Agent, start: u64, bytes: u64) -> PointerInfo {
    PointerInfo {
        kind,
        agent_address: start,
        host_address: if owner.is_gpu() { 0 } else { start },
        bytes,
        owner: owner.handle(),
        flags: if owner.is_gpu() { pool_flag::COARSE_GRAINED } else { pool_flag::FINE_GRAINED },
        is_registered: 1,
        ..PointerInfo::default()
    }
}

/// It may be one of the HIP runtime beside this library.
fn of_allocation(allocation: &Allocation) -> PointerInfo {
    let kind = match allocation.provenance {
        Provenance::Registered => pointer_type::LOCKED,
        Provenance::Imported => pointer_type::IPC,
        Provenance::Mapping => pointer_type::HSA_VMEM,
        _ => pointer_type::HSA,
    };
    let owner =
        if allocation.kind == MemoryKind::Device { Agent::of(allocation.context) } else { Agent::HOST };
    of_range(kind, owner, allocation.address, allocation.bytes)
}

/// The agents that may reach the memory.
pub fn users(address: u64) -> Vec<Agent> {
    let info = describe(address);
    if matches!(info.kind, pointer_type::HSA_VMEM | pointer_type::RESERVED_ADDR) {
        return Agent::all().filter(|&agent| virtual_memory::may_reach(agent, address)).collect();
    }
    let guests = with_block(address, |block| block.guests.clone());
    let may_reach = |agent: &Agent| {
        agent.handle() == info.owner
            || guests.as_ref().map_or(info.host_address != 0, |it| it.contains(agent))
    };
    Agent::all().filter(may_reach).collect()
}

/// Writes only as much as the caller's version of the structure holds.
fn write_pointer_info(result: u64, mut info: PointerInfo) -> Result {
    const MIN_BYTES: u32 = offset_of!(PointerInfo, agent_address) as u32;
    let room: u32 = read(result)?;
    ensure!(room >= MIN_BYTES, ERROR_INVALID_ARGUMENT, "the structure's size is {room}");
    info.own_size = room.min(size_of::<PointerInfo>() as u32);
    write_list(result, &bytemuck::bytes_of(&info)[..info.own_size as usize])
}

api! {
    #[support(Full)]
    fn hsa_amd_pointer_info(
        address: u64, result: u64, allocator: Option<Allocator>, count_result: u64, agents_result: u64,
    ) {
        write_pointer_info(result, describe(address))?;
        let Some(allocator) = allocator.filter(|_| count_result != 0 && agents_result != 0) else {
            return Ok(());
        };
        let agents: Vec<u64> = users(address).into_iter().map(Agent::handle).collect();
        write(count_result, agents.len() as u32)?;
        write(agents_result, 0u64)?;
        if agents.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller gave this function to allocate with.
        let list = unsafe { allocator(size_of_val(&agents[..])) };
        write_list(list, &agents).map_err(|_| Status::ERROR_OUT_OF_RESOURCES)?;
        write(agents_result, list)
    }

    #[support(Full)]
    fn hsa_amd_pointer_info_set_userdata(address: u64, data: u64) {
        with_block(address, |block| block.user_data = data)
            .or_else(|| with_locked(address, |_, locked| locked.user_data = data))
            .ok_or_else(|| error!(ERROR_INVALID_ARGUMENT, "{address:#x} is in no allocation"))
    }
}
