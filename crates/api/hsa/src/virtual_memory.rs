//! Ranges of addresses, and the physical memory that a program maps into them itself.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::os::fd::{AsFd, IntoRawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::PAGE_BYTES;
use coxa_host::sync::Lock;
use coxa_hsa_abi::{AccessDescription, access_permission, memory_type, reserve_flag};
use coxa_runtime::virtual_memory::{self, Physical};
use coxa_runtime::{Location, Protection, shared_file};
use memmap2::{MmapMut, MmapOptions};

use crate::agents::Agent;
use crate::caller::{clear_result, read_list, write};
use crate::error::Result;
use crate::pools::Pool;
use crate::strict;

const ANY_ADDRESS: &str = "the address that is asked for is ignored";

struct Handle {
    physical: Arc<Physical>,
    pool: Pool,
    kind: u32,
    /// How often the program must still release it. At 0 it is kept while it is mapped, since it can be retained again.
    references: u64,
}

static HANDLES: Lock<BTreeMap<u64, Handle>> = Lock::new(BTreeMap::new());
/// The ranges that were reserved as plain pages of the host, by their start, with their size.
static UNREGISTERED: Lock<BTreeMap<u64, (u64, MmapMut)>> = Lock::new(BTreeMap::new());

fn insert(physical: Arc<Physical>, pool: Pool, kind: u32, result: u64) -> Result {
    static NEXT: AtomicU64 = AtomicU64::new(0x3e30_0000);
    let handle = NEXT.fetch_add(1, Relaxed);
    write(result, handle)?;
    HANDLES.lock().insert(handle, Handle { physical, pool, kind, references: 1 });
    Ok(())
}

fn with_handle<T>(handle: u64, action: impl FnOnce(&mut Handle) -> T) -> Result<T> {
    let found = HANDLES.lock().get_mut(&handle).filter(|it| it.references > 0).map(action);
    found.ok_or_else(|| error!(ERROR_INVALID_ALLOCATION, "{handle:#x} is not a handle of memory"))
}

fn free_unused() {
    HANDLES.lock().retain(|_, it| it.references > 0 || Arc::strong_count(&it.physical) > 1);
}

fn reserve(result: u64, bytes: u64, alignment: u64, flags: u64) -> Result {
    let is_valid = bytes > 0 && bytes.is_multiple_of(PAGE_BYTES) && alignment.count_ones() <= 1;
    ensure!(
        is_valid,
        ERROR_INVALID_ARGUMENT,
        "{bytes} bytes are not whole pages, or {alignment} is no alignment"
    );
    clear_result(result)?;
    if flags & reserve_flag::NO_REGISTER == 0 {
        return write(result, virtual_memory::reserve(Agent::HOST.context(), bytes, alignment)?);
    }
    let pages = MmapOptions::new().len(bytes.saturating_add(alignment) as usize).no_reserve_swap().map_anon();
    let pages = pages.map_err(|cause| error!(ERROR_OUT_OF_RESOURCES, "{cause}"))?;
    let address = (pages.as_ptr() as u64).next_multiple_of(alignment.max(1));
    UNREGISTERED.lock().insert(address, (bytes, pages));
    write(result, address)
}

fn location(agent: Agent) -> Location {
    if agent.is_gpu() { Location::Device(agent.context().index()) } else { Location::Host }
}

pub fn may_reach(agent: Agent, address: u64) -> bool {
    virtual_memory::access(address, location(agent)).is_ok_and(|access| access != Protection::None)
}

/// The start and size of the reserved range that holds an address.
pub fn reservation(address: u64) -> Option<(u64, u64)> {
    let below = UNREGISTERED.lock().range(..=address).next_back().map(|(&start, &(bytes, _))| (start, bytes));
    below.filter(|&(start, bytes)| address - start < bytes).or_else(|| virtual_memory::reservation(address))
}

fn set_access(address: u64, bytes: u64, description: AccessDescription) -> Result {
    let protection = match description.permissions {
        access_permission::NONE => Protection::None,
        access_permission::RO => Protection::Read,
        access_permission::WO | access_permission::RW => Protection::ReadWrite,
        other => return Err(error!(ERROR_INVALID_ARGUMENT, "{other} is no permission")),
    };
    let agent = Agent::get(description.agent)?;
    if agent.is_gpu() {
        return Ok(virtual_memory::set_access(address, bytes, agent.context(), protection)?);
    }
    ensure!(strict::shares_host_memory(), ERROR_INVALID_AGENT, "the host cannot map an NVIDIA GPU's memory");
    Ok(virtual_memory::set_host_access(address, bytes, protection)?)
}

api! {
    #[support(Note(ANY_ADDRESS))]
    fn hsa_amd_vmem_address_reserve(result: u64, bytes: u64, _address: u64, flags: u64) {
        reserve(result, bytes, 0, flags)
    }

    #[support(Note(ANY_ADDRESS))]
    fn hsa_amd_vmem_address_reserve_align(result: u64, bytes: u64, _address: u64, alignment: u64, flags: u64) {
        reserve(result, bytes, alignment, flags)
    }

    #[support(Full)]
    fn hsa_amd_vmem_address_free(address: u64, bytes: u64) {
        if let Entry::Occupied(range) = UNREGISTERED.lock().entry(address)
            && range.get().0 == bytes
        {
            range.remove();
            return Ok(());
        }
        let size = virtual_memory::reservation(address).filter(|&(start, _)| start == address).map(|it| it.1);
        ensure!(size.is_some(), ERROR_INVALID_ALLOCATION, "{address:#x} is not the start of a reserved range");
        virtual_memory::unreserve(address, bytes).map_err(|cause| match size == Some(bytes) {
            true => error!(ERROR_RESOURCE_FREE, "{cause}"),
            false => cause.into(),
        })
    }

    #[support(Full)]
    fn hsa_amd_vmem_handle_create(pool: u64, bytes: u64, kind: u32, _reserved: u64, result: u64) {
        let pool = Pool::get(pool)?;
        let is_known = matches!(kind, memory_type::NONE | memory_type::PINNED);
        ensure!(is_known, ERROR_INVALID_ARGUMENT, "{kind} is no type of memory");
        ensure!(pool.is_global(), ERROR_INVALID_ALLOCATION, "group memory cannot be allocated");
        insert(Physical::create(pool.owner.context(), bytes, true)?, pool, kind, result)
    }

    #[support(Full)]
    fn hsa_amd_vmem_handle_release(memory: u64) {
        with_handle(memory, |it| it.references -= 1)?;
        free_unused();
        Ok(())
    }

    #[support(Note("the offset must be 0"))]
    fn hsa_amd_vmem_map(address: u64, bytes: u64, offset: u64, memory: u64, _reserved: u64) {
        let physical = with_handle(memory, |it| it.physical.clone())?;
        ensure!(offset == 0, ERROR_INVALID_ARGUMENT, "the offset is {offset}, and must be 0");
        Ok(physical.map(address, bytes)?)
    }

    #[support(Full)]
    fn hsa_amd_vmem_unmap(address: u64, bytes: u64) {
        virtual_memory::unmap(address, bytes)?;
        free_unused();
        Ok(())
    }

    #[support(Note("every agent gets the widest access that any has been given"))]
    fn hsa_amd_vmem_set_access(address: u64, bytes: u64, descriptions: u64, count: usize) {
        ensure!(count > 0, ERROR_INVALID_ARGUMENT, "the list of agents is empty");
        let descriptions = read_list(descriptions, count.try_into().unwrap_or(u32::MAX))?;
        descriptions.into_iter().try_for_each(|description| set_access(address, bytes, description))
    }

    #[support(Full)]
    fn hsa_amd_vmem_get_access(address: u64, result: u64, agent: u64) {
        let access = virtual_memory::access(address, location(Agent::get(agent)?));
        write(result, match access.map_err(|cause| error!(ERROR_INVALID_ALLOCATION, "{cause}"))? {
            Protection::None => access_permission::NONE,
            Protection::Read => access_permission::RO,
            Protection::ReadWrite => access_permission::RW,
        })
    }

    #[support(Note("only Coxa can import the descriptor, which is not a DMA buffer"))]
    fn hsa_amd_vmem_export_shareable_handle(result: u64, memory: u64, _reserved: u64) {
        let physical = with_handle(memory, |it| it.physical.clone())?;
        write(result, -1i32)?;
        write(result, physical.export()?.into_raw_fd())
    }

    #[support(Full)]
    fn hsa_amd_vmem_import_shareable_handle(file: i32, result: u64) {
        let context = Agent::HOST.context();
        let physical = Physical::import(context, shared_file::duplicate(file)?.as_fd())?;
        insert(physical, Pool::coarse(Agent::of(context)), memory_type::NONE, result)
    }

    #[support(Full)]
    fn hsa_amd_vmem_retain_alloc_handle(result: u64, address: u64) {
        let physical = Physical::at(address).map_err(|cause| error!(ERROR_INVALID_ALLOCATION, "{cause}"))?;
        if let Some((&handle, known)) = HANDLES.lock().iter_mut().find(|(_, it)| Arc::ptr_eq(&it.physical, &physical)) {
            return write(result, handle).map(|()| known.references += 1);
        }
        // The HIP runtime beside this library has made it.
        let pool = Pool::coarse(Agent::of(physical.context));
        insert(physical, pool, memory_type::NONE, result)
    }

    #[support(Full)]
    fn hsa_amd_vmem_get_alloc_properties_from_handle(memory: u64, pool_result: u64, kind_result: u64) {
        let (pool, kind) = with_handle(memory, |it| (it.pool, it.kind))?;
        write(pool_result, pool.handle())?;
        write(kind_result, kind)
    }
}
