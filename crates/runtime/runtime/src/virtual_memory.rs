//! Ranges of addresses, and the physical memory that a program maps into them itself.

use std::any::Any;
use std::collections::BTreeMap;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use coxa_host::sync::{RankedLock, rank};

use crate::memory::{self, Owner};
use crate::{Allocation, Context, Location, MemoryKind, Provenance, Result, ensure, error};

/// What a device may do with mapped memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    #[default]
    None,
    Read,
    ReadWrite,
}

/// A device's virtual memory calls. Addresses and sizes are multiples of the granularity, and have been checked.
pub trait Mapper: Send + Sync {
    fn granularity(&self) -> u64;

    fn reserve(&self, bytes: u64, alignment: u64) -> Result<u64>;

    fn unreserve(&self, address: u64, bytes: u64);

    fn create(&self, bytes: u64, is_exportable: bool) -> Result<Box<dyn Backing>>;

    fn import(&self, file: BorrowedFd<'_>) -> Result<Box<dyn Backing>>;

    fn unmap(&self, address: u64, bytes: u64) -> Result<()>;

    /// Sets this device's access. `widest` is the most that any device now has.
    fn set_access(&self, address: u64, bytes: u64, access: Protection, widest: Protection) -> Result<()>;
}

/// Physical memory. Dropping it frees it.
pub trait Backing: Any + Send + Sync {
    /// Its size, if the device can tell.
    fn bytes(&self) -> Option<u64>;

    /// Maps its first `bytes`, with no access for any device yet.
    fn map(&self, address: u64, bytes: u64) -> Result<()>;

    fn export(&self) -> Result<OwnedFd>;
}

pub struct Physical {
    pub context: &'static Context,
    pub is_exportable: bool,
    backing: Box<dyn Backing>,
}

/// The reserved ranges by their start: the size, and the device that reserved each.
static RESERVED: RankedLock<rank::ResourceList, BTreeMap<u64, (u64, &'static Context)>> =
    RankedLock::new(BTreeMap::new());

struct Mapping {
    physical: Arc<Physical>,
    access: RankedLock<rank::Resource, BTreeMap<Location, Protection>>,
}

fn check_granular(context: &Context, what: &str, value: u64) -> Result<()> {
    let granularity = context.device().mapper()?.granularity();
    ensure!(
        value > 0 && value.is_multiple_of(granularity),
        InvalidValue,
        "the {what}, {value:#x}, must be a multiple of the granularity, {granularity:#x}, and not 0"
    );
    Ok(())
}

impl Physical {
    pub fn create(context: &'static Context, bytes: u64, is_exportable: bool) -> Result<Arc<Self>> {
        check_granular(context, "size", bytes)?;
        let backing = context.device().mapper()?.create(bytes, is_exportable)?;
        Ok(Arc::new(Self { context, is_exportable, backing }))
    }

    pub fn import(context: &'static Context, file: BorrowedFd<'_>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { context, is_exportable: true, backing: context.device().mapper()?.import(file)? }))
    }

    pub fn export(&self) -> Result<OwnedFd> {
        ensure!(self.is_exportable, InvalidValue, "the memory was created with no requestedHandleType");
        self.backing.export()
    }

    /// The memory that is mapped at an address.
    pub fn at(address: u64) -> Result<Arc<Self>> {
        Ok(mapping_of(&*memory::get(address)?)?.physical.clone())
    }

    pub fn map(self: &Arc<Self>, address: u64, bytes: u64) -> Result<()> {
        check_granular(self.context, "address", address)?;
        check_granular(self.context, "size", bytes)?;
        let size = self.backing.bytes().unwrap_or(bytes);
        ensure!(bytes <= size, InvalidValue, "{bytes} bytes are more than the memory's {size}");
        let reserved = RESERVED.lock();
        let room = reserved
            .range(..=address)
            .next_back()
            .and_then(|(start, (size, _))| (start + size).checked_sub(address));
        ensure!(
            room.is_some_and(|room| bytes <= room),
            InvalidValue,
            "{bytes} bytes from {address:#x} are not within one reserved range"
        );
        let owner = Arc::new(Mapping { physical: self.clone(), access: RankedLock::default() });
        let allocation = Allocation {
            provenance: Provenance::Mapping,
            owner: Some(owner),
            ..Allocation::new(self.context, MemoryKind::Device, address, bytes)
        };
        let allocation =
            memory::insert(allocation).map_err(|error| error.with_code(crate::ErrorCode::InvalidValue))?;
        self.backing.map(address, bytes).or_else(|error| memory::remove(&allocation).and(Err(error)))
    }
}

/// An `alignment` of 0 asks for the granularity.
pub fn reserve(context: &'static Context, bytes: u64, alignment: u64) -> Result<u64> {
    // AMD's runtime returns this code.
    check_granular(context, "size", bytes).map_err(|error| error.with_code(crate::ErrorCode::OutOfMemory))?;
    ensure!(alignment.count_ones() <= 1, OutOfMemory, "the alignment, {alignment}, is not a power of two");
    let mapper = context.device().mapper()?;
    let address = mapper.reserve(bytes, alignment.max(mapper.granularity()))?;
    RESERVED.lock().insert(address, (bytes, context));
    Ok(address)
}

pub fn unreserve(address: u64, bytes: u64) -> Result<()> {
    let mut reserved = RESERVED.lock();
    let &(size, context) = reserved
        .get(&address)
        .ok_or_else(|| error!(InvalidValue, "{address:#x} is not the start of a reserved range"))?;
    ensure!(bytes == size, InvalidValue, "the range has {size} bytes, not {bytes}");
    ensure!(
        !memory::any_within(address, bytes),
        InvalidValue,
        "memory is mapped in the range; unmap it first"
    );
    reserved.remove(&address);
    context.device().mapper()?.unreserve(address, bytes);
    Ok(())
}

/// Waits for the device, and removes the whole mappings that make up a range.
pub fn unmap(address: u64, bytes: u64) -> Result<()> {
    let allocations = mappings_in(address, bytes)?;
    let is_whole = allocations.iter().all(|part| part.address >= address && part.end() - address <= bytes);
    ensure!(is_whole, InvalidValue, "{bytes} bytes from {address:#x} are part of a mapping; unmap all of it");
    allocations.iter().try_for_each(|allocation| {
        allocation.context.wait_idle()?;
        let _no_other_thread_maps = RESERVED.lock();
        memory::remove(allocation)?;
        allocation.context.device().mapper()?.unmap(allocation.address, allocation.bytes)
    })
}

pub fn set_access(address: u64, bytes: u64, context: &Context, access: Protection) -> Result<()> {
    change_access(address, bytes, context, Location::Device(context.index()), access)
}

/// Only for memory of a device that shares the host's.
pub fn set_host_access(address: u64, bytes: u64, access: Protection) -> Result<()> {
    change_access(address, bytes, memory::get(address)?.context, Location::Host, access)
}

fn change_access(
    address: u64,
    bytes: u64,
    context: &Context,
    user: Location,
    access: Protection,
) -> Result<()> {
    check_granular(context, "address", address)?;
    check_granular(context, "size", bytes)?;
    let _no_other_thread_unmaps = RESERVED.lock();
    for allocation in mappings_in(address, bytes)? {
        let mut all = mapping_of(&allocation)?.access.lock();
        let mut changed = all.clone();
        changed.insert(user, access);
        let own = changed.get(&Location::Device(context.index())).copied().unwrap_or_default();
        let widest = changed.values().copied().fold(own, Protection::max);
        let (start, end) = (address.max(allocation.address), allocation.end().min(address + bytes));
        context.device().mapper()?.set_access(start, end - start, own, widest)?;
        *all = changed;
    }
    Ok(())
}

pub fn access(address: u64, user: Location) -> Result<Protection> {
    Ok(mapping_of(&*memory::get(address)?)?.access.lock().get(&user).copied().unwrap_or_default())
}

/// The start and size of the reserved range that holds an address.
pub fn reservation(address: u64) -> Option<(u64, u64)> {
    let reserved = RESERVED.lock();
    let (&start, &(bytes, _)) = reserved.range(..=address).next_back()?;
    (address - start < bytes).then_some((start, bytes))
}

fn mapping_of(allocation: &Allocation) -> Result<&Mapping> {
    let mapping = allocation.owner_as();
    mapping.ok_or_else(|| {
        error!(InvalidValue, "{}, which is not a mapping", memory::explain_unknown(allocation.address))
    })
}

/// The mappings that cover a range with no gap.
fn mappings_in(address: u64, bytes: u64) -> Result<Vec<Arc<Allocation>>> {
    ensure!(bytes > 0, InvalidValue, "the size is 0");
    let mut found = Vec::new();
    let mut next = address;
    while next - address < bytes {
        let allocation = memory::get(next)?;
        mapping_of(&allocation)?;
        next = allocation.end();
        found.push(allocation);
    }
    Ok(found)
}

impl Owner for Mapping {
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()> {
        Err(error!(
            InvalidValue,
            "the memory at {:#x} is from hipMemMap, and needs hipMemUnmap", allocation.address
        ))
    }

    fn is_contiguous(&self, address: u64, bytes: u64) -> bool {
        mappings_in(address, bytes).is_ok()
    }
}
