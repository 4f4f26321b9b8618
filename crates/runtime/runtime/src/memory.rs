//! The table of all memory that devices can reach, by address.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use coxa_host::sync::{RankedLock, RankedSharedLock, rank};

use crate::advice::AdviceMap;
use crate::diagnostics::current_call;
use crate::{Context, Extent, Marker, Region, Result, Stream, ensure, error, observer, pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The host must not touch it.
    Device,
    Pinned,
    Managed,
    /// The program's own memory, which devices have been given access to.
    Registered,
}

/// When a GPU's and the host's writes to memory reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// Only between kernels. Some GPUs' float atomics work on no other.
    Coarse,
    /// While a kernel runs.
    Fine,
    /// As `Fine`, and past the GPU's caches.
    Uncached,
}

impl Grain {
    pub fn usual_for(kind: MemoryKind) -> Self {
        if kind == MemoryKind::Device { Self::Coarse } else { Self::Fine }
    }
}

/// How an allocation came to be. It decides what the checker expects of the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// The program allocated it and must free it: linear memory, an array, or a block from a pool.
    Allocated,
    /// It is from one of HSA's pools. The runtimes that stand on HSA keep such memory to the end, so it is never a
    /// leak.
    HsaPool,
    /// It belongs to an allocation node that the program added to a graph.
    GraphNode,
    /// The program's own memory, from `hipHostRegister`.
    Registered,
    /// Physical memory that the program mapped into a reserved range.
    Mapping,
    /// Another process's memory.
    Imported,
    /// A `__device__` or `__constant__` variable, which lies in its code object's image.
    DeviceVariable,
    /// A `__managed__` variable.
    ManagedVariable,
    /// Coxa allocated it and will free it, as it does the printf buffer.
    Internal,
}

pub struct Allocation {
    /// Unique in the process.
    pub id: u64,
    pub address: u64,
    pub bytes: u64,
    pub kind: MemoryKind,
    pub context: &'static Context,
    pub flags: u32,
    pub grain: Grain,
    pub provenance: Provenance,
    /// The call that made it, or what it is for. Only messages use this.
    pub made_by: &'static str,
    /// `None` for memory that came straight from the device.
    pub owner: Option<Arc<dyn Owner>>,
    pub synchronous_operations: AtomicBool,
    /// The other devices on which a copy to or from it has been queued.
    pub copiers: RankedLock<rank::Leaf, Vec<&'static Context>>,
    pub advice: RankedLock<rank::Leaf, AdviceMap>,
}

/// What an allocation belongs to, which decides how it is freed: a module, an array, a pool or a mapping.
pub trait Owner: Any + Send + Sync {
    /// Implements `hipFree`. It refuses, or takes the memory back and [`remove`]s it.
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()>;

    /// Implements `hipFreeAsync`.
    fn free_after(&self, allocation: &Arc<Allocation>, _stream: &Arc<Stream>) -> Result<()> {
        self.free(allocation)
    }

    /// Whether `bytes` from `address`, which run past the allocation's end, may be used as one piece.
    fn is_contiguous(&self, _address: u64, _bytes: u64) -> bool {
        false
    }
}

/// An owner that refuses `hipFree`. The text completes "the memory belongs to".
pub struct OwnedBy(pub &'static str);

impl Owner for OwnedBy {
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()> {
        Err(error!(InvalidValue, "the memory at {:#x} belongs to {}", allocation.address, self.0))
    }
}

impl Allocation {
    /// Memory that the program has allocated or registered in the current call.
    pub fn new(context: &'static Context, kind: MemoryKind, address: u64, bytes: u64) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            address,
            bytes,
            kind,
            context,
            flags: 0,
            grain: Grain::usual_for(kind),
            provenance: if kind == MemoryKind::Registered {
                Provenance::Registered
            } else {
                Provenance::Allocated
            },
            made_by: current_call(),
            owner: None,
            synchronous_operations: AtomicBool::new(false),
            copiers: RankedLock::default(),
            advice: RankedLock::default(),
        }
    }

    pub fn managed_variable(context: &'static Context, address: u64, bytes: u64) -> Self {
        Self {
            provenance: Provenance::ManagedVariable,
            made_by: "__managed__",
            owner: Some(Arc::new(OwnedBy("a __managed__ variable"))),
            ..Self::new(context, MemoryKind::Managed, address, bytes)
        }
    }

    pub fn internal(
        context: &'static Context,
        kind: MemoryKind,
        address: u64,
        bytes: u64,
        name: &'static str,
    ) -> Self {
        Self { provenance: Provenance::Internal, made_by: name, ..Self::new(context, kind, address, bytes) }
    }

    /// Makes [`free`] wait for that device too.
    pub fn note_copier(&self, context: &'static Context) {
        let mut copiers = self.copiers.lock();
        if context != self.context && !copiers.contains(&context) {
            copiers.push(context);
        }
    }

    pub fn end(&self) -> u64 {
        self.address + self.bytes
    }

    /// Checks that `bytes` from `address`, which is inside, do not pass the end.
    pub fn check_holds(&self, address: u64, bytes: u64) -> Result<()> {
        let room = self.end() - address;
        ensure!(
            bytes <= room || self.owner.as_ref().is_some_and(|owner| owner.is_contiguous(address, bytes)),
            InvalidValue,
            "{bytes} bytes from {address:#x} run {} past the end of {}",
            bytes - room,
            self.summary()
        );
        Ok(())
    }

    /// Checks that a call which frees the allocation was given its start.
    pub fn check_start(&self, address: u64) -> Result<()> {
        let start = self.address;
        ensure!(address == start, InvalidValue, "{}; pass its start, {start:#x}", explain_unknown(address));
        Ok(())
    }

    pub fn owner_as<T: Owner>(&self) -> Option<&T> {
        (self.owner.as_deref()? as &dyn Any).downcast_ref()
    }

    fn summary(&self) -> Summary {
        Summary { address: self.address, bytes: self.bytes, made_by: self.made_by }
    }
}

/// What messages say of an allocation, even after it is freed.
#[derive(Clone, Copy)]
struct Summary {
    address: u64,
    bytes: u64,
    made_by: &'static str,
}

impl Summary {
    /// Says where an address lies in, or after, the allocation.
    fn locate(&self, address: u64) -> String {
        match address - self.address {
            0 => format!("the start of {self}"),
            offset if offset < self.bytes => format!("{offset} bytes into {self}"),
            offset => format!("{} bytes past the end of {self}", offset - self.bytes),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a {}-byte {} allocation", self.bytes, self.made_by)
    }
}

struct Table {
    live: BTreeMap<u64, Arc<Allocation>>,
    /// The latest frees, with the call that made each.
    freed: VecDeque<(Summary, &'static str)>,
}

const HISTORY_LENGTH: usize = 256;
/// How far from an allocation a stray address is still described by it.
const NEARBY_BYTES: u64 = 64 << 10;

static TABLE: RankedSharedLock<rank::Leaf, Table> =
    RankedSharedLock::new(Table { live: BTreeMap::new(), freed: VecDeque::new() });
/// Bounds on all allocations ever made. Most launch arguments are no pointers, and these let them skip the look-up.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

/// The allocation that holds `address`.
pub fn find(address: u64) -> Option<Arc<Allocation>> {
    if address < LOWEST.load(Relaxed) || address >= HIGHEST.load(Relaxed) {
        return None;
    }
    TABLE
        .read()
        .live
        .range(..=address)
        .next_back()
        .map(|(_, below)| below)
        .filter(|below| address < below.end())
        .cloned()
}

/// The start of the allocation that holds `address`, if no pointer into another allocation can reach its memory.
/// A mapping or a registered range may be one part of an array, or a second view of the same pages.
pub fn separate_allocation(address: u64) -> Option<u64> {
    let found = find(address)?;
    let may_alias = matches!(found.provenance, Provenance::Registered | Provenance::Mapping);
    (!may_alias).then_some(found.address)
}

/// As [`find`], but an address in no allocation is an error.
pub fn get(address: u64) -> Result<Arc<Allocation>> {
    find(address).ok_or_else(|| error!(InvalidValue, "{}", explain_unknown(address)))
}

/// The allocation that holds a box of memory, or `None` if the box starts outside them all.
pub fn find_box(region: Region, extent: Extent) -> Result<Option<Arc<Allocation>>> {
    ensure!(region.address != 0, InvalidValue, "the pointer is null");
    let Some(span) = region.span(extent) else {
        return Err(error!(InvalidValue, "the size overflows the address space"));
    };
    let allocation = find(region.address);
    if let Some(allocation) = &allocation {
        allocation.check_holds(region.address, span)?;
    }
    Ok(allocation)
}

/// Says where an address lies among the live and the recently freed allocations, if it is near one.
pub fn describe(address: u64) -> Option<String> {
    let table = TABLE.read();
    let below = table.live.range(..=address).next_back().map(|(_, below)| below.summary());
    let within = |summary: &Summary, margin| address.wrapping_sub(summary.address) < summary.bytes + margin;
    if let Some(live) = below.filter(|below| within(below, 0)) {
        return Some(live.locate(address));
    }
    if let Some((freed, call)) = table.freed.iter().rfind(|(freed, _)| within(freed, 0)) {
        return Some(format!("{} that {call} has freed", freed.locate(address)));
    }
    let past = below
        .filter(|below| within(below, NEARBY_BYTES))
        .map(|below| (address - below.address - below.bytes, below.locate(address)));
    let before =
        table.live.range(address..address.saturating_add(NEARBY_BYTES)).next().map(|(start, above)| {
            (start - address, format!("{} bytes before {}", start - address, above.summary()))
        });
    past.into_iter().chain(before).min().map(|(_, place)| place)
}

/// Describes, for an error message, an address that a call cannot accept.
pub fn explain_unknown(address: u64) -> String {
    match describe(address) {
        _ if address == 0 => "the pointer is null".into(),
        Some(place) => format!("{address:#x} is {place}"),
        None => format!("{address:#x} is not in memory that HIP allocated or registered"),
    }
}

/// Adds memory to the table, unless part of it is there already.
pub fn insert(allocation: Allocation) -> Result<Arc<Allocation>> {
    let allocation = Arc::new(allocation);
    let mut table = TABLE.write();
    if let Some((_, other)) = table.live.range(..allocation.end()).next_back() {
        ensure!(
            other.end() <= allocation.address,
            HostMemoryAlreadyRegistered,
            "{} bytes from {:#x} overlap {} at {:#x}",
            allocation.bytes,
            allocation.address,
            other.summary(),
            other.address
        );
    }
    LOWEST.fetch_min(allocation.address, Relaxed);
    HIGHEST.fetch_max(allocation.end(), Relaxed);
    table.live.insert(allocation.address, allocation.clone());
    drop(table);
    observer::notify(|observer| observer.allocated(&allocation));
    Ok(allocation)
}

/// Takes memory out of the table. Of several threads that try, one succeeds.
pub fn remove(allocation: &Allocation) -> Result<()> {
    remove_after(allocation, None)
}

/// As [`remove`], for memory that the work before a point may still use.
pub(crate) fn remove_after(allocation: &Allocation, after: Option<&Marker>) -> Result<()> {
    let mut table = TABLE.write();
    let is_live = table.live.get(&allocation.address).is_some_and(|live| live.id == allocation.id);
    ensure!(is_live, InvalidValue, "{} at {:#x} was freed already", allocation.summary(), allocation.address);
    table.live.remove(&allocation.address);
    if table.freed.len() == HISTORY_LENGTH {
        table.freed.pop_front();
    }
    table.freed.push_back((allocation.summary(), current_call()));
    drop(table);
    observer::notify(|observer| observer.freed(allocation, after));
    Ok(())
}

/// Allocates `bytes`, more than zero, for the program.
pub fn allocate(
    context: &'static Context,
    kind: MemoryKind,
    grain: Grain,
    bytes: u64,
    flags: u32,
) -> Result<Arc<Allocation>> {
    let address = allocate_on_device(context, kind, grain, bytes, pool::reclaim)?;
    insert_or_free(Allocation { flags, grain, ..Allocation::new(context, kind, address, bytes) })
}

/// Allocates [`Provenance::HsaPool`] memory.
pub fn allocate_for_hsa(
    context: &'static Context,
    kind: MemoryKind,
    grain: Grain,
    bytes: u64,
) -> Result<Arc<Allocation>> {
    let address = allocate_on_device(context, kind, grain, bytes, pool::reclaim)?;
    insert_or_free(Allocation {
        grain,
        provenance: Provenance::HsaPool,
        ..Allocation::new(context, kind, address, bytes)
    })
}

/// Allocates [`Provenance::Internal`] memory, which messages call `name`.
pub fn allocate_internal(
    context: &'static Context,
    kind: MemoryKind,
    bytes: u64,
    name: &'static str,
) -> Result<Arc<Allocation>> {
    let address = allocate_on_device(context, kind, Grain::usual_for(kind), bytes, pool::reclaim)?;
    insert_or_free(Allocation::internal(context, kind, address, bytes, name))
}

/// As [`allocate_internal`], for a running kernel. It never waits for queued work, which may be behind that kernel.
pub(crate) fn allocate_for_kernel(
    context: &'static Context,
    bytes: u64,
    name: &'static str,
) -> Result<Arc<Allocation>> {
    let trim_pools = || {
        pool::trim_all();
        Ok(())
    };
    let address = allocate_on_device(context, MemoryKind::Device, Grain::Coarse, bytes, trim_pools)?;
    insert_or_free(Allocation::internal(context, MemoryKind::Device, address, bytes, name))
}

/// If the device refuses, calls `make_room` and tries once more.
fn allocate_on_device(
    context: &Context,
    kind: MemoryKind,
    grain: Grain,
    bytes: u64,
    make_room: impl FnOnce() -> Result<()>,
) -> Result<u64> {
    context.device().allocate_with_grain(kind, grain, bytes).or_else(|_| {
        make_room()?;
        context.device().release_reusable();
        context.device().allocate_with_grain(kind, grain, bytes)
    })
}

/// Adds memory that is fresh from its device to the table, or else gives it back.
pub(crate) fn insert_or_free(allocation: Allocation) -> Result<Arc<Allocation>> {
    let Allocation { context, kind, address, bytes, .. } = allocation;
    insert(allocation).inspect_err(|_| context.device().free(kind, address, bytes))
}

/// Gives devices access to the program's own memory, as [`MemoryKind::Registered`] or, with an owner, as any kind.
pub fn register(allocation: Allocation) -> Result<Arc<Allocation>> {
    let allocation = insert(allocation)?;
    if let Err(error) =
        allocation.context.device().register_host(allocation.address, allocation.bytes, allocation.grain)
    {
        remove(&allocation)?;
        return Err(error);
    }
    Ok(allocation)
}

/// The allocation that starts at `address`, if a call may free it.
pub fn get_to_free(address: u64) -> Result<Arc<Allocation>> {
    let allocation = get(address)?;
    allocation.check_start(address)?;
    ensure!(
        allocation.kind != MemoryKind::Registered,
        InvalidValue,
        "registered memory needs hipHostUnregister"
    );
    Ok(allocation)
}

/// Waits for its device and for those that copy it, then gives the memory back to where it came from.
pub fn free(allocation: &Arc<Allocation>) -> Result<()> {
    let copiers = allocation.copiers.lock().clone();
    copiers.into_iter().try_for_each(Context::wait_idle)?;
    if let Some(owner) = &allocation.owner {
        return owner.free(allocation);
    }
    allocation.context.wait_idle()?;
    release(allocation)
}

/// Gives memory that no queued work uses back to the device.
pub fn release(allocation: &Allocation) -> Result<()> {
    remove(allocation)?;
    let device = allocation.context.device();
    match allocation.kind {
        MemoryKind::Registered => device.unregister_host(allocation.address),
        kind => device.free(kind, allocation.address, allocation.bytes),
    }
    Ok(())
}

pub(crate) fn any_within(address: u64, bytes: u64) -> bool {
    TABLE.read().live.range(address..address + bytes).next().is_some()
}

/// Every live allocation, in order of address.
pub fn all() -> Vec<Arc<Allocation>> {
    TABLE.read().live.values().cloned().collect()
}

pub(crate) fn free_all(context: &Context) {
    for allocation in all().iter().filter(|allocation| allocation.context == context) {
        // This fails for memory that its owner keeps, or that another thread has just freed. A reset leaves those.
        let _ = free(allocation);
    }
}
