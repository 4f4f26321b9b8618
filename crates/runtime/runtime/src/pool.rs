//! Memory that is allocated and freed in the order of a stream.
//!
//! A pool caches each freed block with the marker at which it was freed. The same stream can reuse the block at once.
//! Another stream can reuse it once it waits for that marker, or once the marker has been reached.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use coxa_host::sync::{RankedGuard, RankedLock, rank};

use crate::graph::{GraphMemory, Operation};
use crate::memory::{self, Owner};
use crate::{Allocation, Context, Marker, MemoryKind, Observer, Protection, Result, Stream, capture, ensure};

/// How many cached blocks are tested for being ready, before a new one is allocated.
const MAX_CANDIDATES: usize = 8;

/// The pools that hold freed blocks.
static CACHING_POOLS: RankedLock<rank::ResourceList, Vec<Arc<Pool>>> = RankedLock::new(Vec::new());
static ANY_CACHING_POOL: AtomicBool = AtomicBool::new(false);

/// A number of bytes, and its high-water mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    pub current: u64,
    pub highest: u64,
}

impl Gauge {
    pub fn set(&mut self, bytes: u64) {
        self.current = bytes;
        self.highest = self.highest.max(bytes);
    }
}

pub struct Pool {
    context: &'static Context,
    /// The most that it may reserve.
    limit: u64,
    is_exportable: bool,
    weak_self: Weak<Self>,
    state: RankedLock<rank::Resource, PoolState>,
}

pub struct PoolState {
    pub used: Gauge,
    pub reserved: Gauge,
    /// Synchronising returns freed blocks to the device until no more than this is reserved.
    pub release_threshold: u64,
    /// HIP's three policies for reusing a block in another stream: following events, opportunistically, and by adding
    /// a dependency. Coxa never adds one, so the third acts as the second.
    pub reuse_policies: [bool; 3],
    /// By device, for those other than the pool's own.
    pub access: BTreeMap<usize, Protection>,
    /// The cached blocks by size and address, each with the marker after which no work uses it.
    freed: BTreeMap<(u64, u64), Option<Marker>>,
    /// Those that have a marker, by its stream's ID, size and address.
    by_stream: BTreeSet<(u64, u64, u64)>,
}

/// A block in use, which may be larger than its allocation.
struct PoolBlock {
    pool: Arc<Pool>,
    block_bytes: u64,
}

impl Pool {
    pub fn new(context: &'static Context, limit: Option<u64>, is_exportable: bool) -> Arc<Self> {
        let state = RankedLock::new(PoolState {
            used: Gauge::default(),
            reserved: Gauge::default(),
            release_threshold: 0,
            reuse_policies: [true; 3],
            access: BTreeMap::new(),
            freed: BTreeMap::new(),
            by_stream: BTreeSet::new(),
        });
        let limit = limit.unwrap_or(u64::MAX);
        Arc::new_cyclic(|weak_self| Self {
            context,
            limit,
            is_exportable,
            weak_self: weak_self.clone(),
            state,
        })
    }

    /// The pool that an allocation came from.
    pub fn of(allocation: &Allocation) -> Option<&Arc<Self>> {
        allocation.owner_as::<PoolBlock>().map(|block| &block.pool)
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    pub fn is_exportable(&self) -> bool {
        self.is_exportable
    }

    pub fn state(&self) -> RankedGuard<'_, PoolState> {
        self.state.lock()
    }

    /// Returns `bytes`, more than zero, that the stream's later work may use. A capture gets an allocation node.
    pub fn allocate(self: &Arc<Self>, bytes: u64, stream: &Arc<Stream>) -> Result<u64> {
        let mut address = 0;
        let node = || {
            let memory = GraphMemory::captured(self.context, bytes)?;
            address = memory.address();
            Ok(Operation::Allocate(memory).into())
        };
        if capture::try_add_node(stream, node)? {
            return Ok(address);
        }
        let reused = self.state().take_fitting(bytes, stream);
        let (block_bytes, address) = reused.map_or_else(|| self.grow(bytes), Ok)?;
        let mut state = self.state();
        let used = state.used.current + block_bytes;
        state.used.set(used);
        drop(state);
        let owner: Arc<dyn Owner> = Arc::new(PoolBlock { pool: self.clone(), block_bytes });
        memory::insert(Allocation {
            owner: Some(owner),
            ..Allocation::new(self.context, MemoryKind::Device, address, bytes)
        })
        .inspect_err(|_| self.cache_block(block_bytes, address, None))?;
        Ok(address)
    }

    /// Returns blocks that no work uses to the device, until no more than `kept_bytes` are reserved.
    pub fn trim(&self, kept_bytes: u64) {
        self.trim_largest(usize::MAX, kept_bytes);
        self.context.device().release_reusable();
    }

    /// As [`trim`](Self::trim), but it considers only the largest `count` blocks, and lets the device keep their
    /// pages for the next.
    fn trim_largest(&self, count: usize, kept_bytes: u64) {
        let mut state = self.state();
        if state.reserved.current <= kept_bytes {
            return;
        }
        let blocks = state.freed.iter().rev().take(count);
        let ready: Vec<(u64, u64)> =
            blocks.filter(|(_, freed)| has_passed(freed)).map(|(&block, _)| block).collect();
        for (bytes, address) in ready {
            if state.reserved.current <= kept_bytes {
                break;
            }
            state.remove_freed((bytes, address));
            state.reserved.current -= bytes;
            self.context.device().free_for_reuse(address, bytes);
        }
    }

    /// Allocates a new block, and returns its size and address.
    fn grow(&self, bytes: u64) -> Result<(u64, u64)> {
        let (threshold, policies) = {
            let state = self.state();
            (state.release_threshold, state.reuse_policies)
        };
        // The device would hand the same block straight back, which is the reuse that was turned off.
        if policies[1..].contains(&true) {
            self.trim_largest(MAX_CANDIDATES, threshold);
        }
        let take = || {
            let mut state = self.state();
            let reserved = state.reserved.current;
            let limit = self.limit;
            ensure!(
                bytes <= limit - reserved,
                OutOfMemory,
                "{bytes} bytes were asked for, and the pool has {reserved} of its maxSize, {limit}"
            );
            let address = self.context.device().allocate_for_pool(bytes)?;
            state.reserved.set(reserved + bytes);
            Ok((bytes, address))
        };
        take().or_else(|_| {
            reclaim()?;
            take()
        })
    }

    fn cache_block(&self, block_bytes: u64, address: u64, after: Option<Marker>) {
        let mut state = self.state();
        state.used.current -= block_bytes;
        if let Some(marker) = &after {
            state.by_stream.insert((marker.stream().id(), block_bytes, address));
        }
        state.freed.insert((block_bytes, address), after);
        drop(state);
        let mut pools = CACHING_POOLS.lock();
        if !pools.iter().any(|pool| std::ptr::eq(&**pool, self)) {
            pools.extend(self.weak_self.upgrade());
        }
        ANY_CACHING_POOL.store(true, Relaxed);
    }
}

impl PoolState {
    /// Takes a cached block that is at most an eighth larger than `bytes`, and returns its size and address.
    fn take_fitting(&mut self, bytes: u64, stream: &Stream) -> Option<(u64, u64)> {
        // The checker can find a use after free only as long as the address is not reused.
        if <dyn Observer>::installed().is_some() {
            return None;
        }
        let largest = bytes.saturating_add(bytes / 8);
        let own = self.by_stream.range((stream.id(), bytes, 0)..=(stream.id(), largest, u64::MAX)).next();
        let block = own.map(|&(_, bytes, address)| (bytes, address)).or_else(|| {
            let [follows_events, rest @ ..] = self.reuse_policies;
            let is_ready = |freed: &Option<Marker>| {
                freed.as_ref().is_none_or(|marker| follows_events && stream.follows(marker))
                    || rest.contains(&true) && has_passed(freed)
            };
            let fitting = self.freed.range((bytes, 0)..=(largest, u64::MAX));
            fitting.take(MAX_CANDIDATES).find(|(_, freed)| is_ready(freed)).map(|(&block, _)| block)
        })?;
        self.remove_freed(block);
        Some(block)
    }

    fn remove_freed(&mut self, (bytes, address): (u64, u64)) {
        if let Some(Some(marker)) = self.freed.remove(&(bytes, address)) {
            self.by_stream.remove(&(marker.stream().id(), bytes, address));
        }
    }
}

fn has_passed(freed: &Option<Marker>) -> bool {
    freed.as_ref().is_none_or(|marker| !matches!(marker.is_reached(), Ok(false)))
}

/// Trims each pool to its threshold. The calls that synchronise do this.
pub(crate) fn release_excess() {
    if !ANY_CACHING_POOL.load(Relaxed) {
        return;
    }
    let mut pools = CACHING_POOLS.lock();
    pools.retain(|pool| {
        let threshold = pool.state().release_threshold;
        pool.trim_largest(usize::MAX, threshold);
        !pool.state().freed.is_empty()
    });
    ANY_CACHING_POOL.store(!pools.is_empty(), Relaxed);
}

/// Returns to their devices all freed blocks that no queued work uses.
pub(crate) fn trim_all() {
    let pools = CACHING_POOLS.lock().clone();
    pools.iter().for_each(|pool| pool.trim(0));
}

/// Waits until no work uses the cached blocks, and returns them all to their devices. For when memory runs out.
pub(crate) fn reclaim() -> Result<()> {
    let pools = CACHING_POOLS.lock().clone();
    for pool in pools {
        let frees: Vec<Marker> = pool.state().freed.values().flatten().cloned().collect();
        frees.iter().try_for_each(Marker::wait)?;
        pool.trim(0);
    }
    Ok(())
}

/// Frees the memory that starts at `address` once the stream's earlier work is done. A capture gets a free node.
pub fn free_after(address: u64, stream: &Arc<Stream>) -> Result<()> {
    let node = || GraphMemory::add_free_node(address, |memory| Ok(Operation::Free(memory).into()));
    if capture::try_add_node(stream, node)? {
        return Ok(());
    }
    let allocation = memory::get_to_free(address)?;
    match &allocation.owner {
        Some(owner) => owner.free_after(&allocation, stream),
        None => memory::free(&allocation),
    }
}

pub fn is_pooled(allocation: &Allocation) -> bool {
    allocation.owner_as::<PoolBlock>().is_some()
}

impl Owner for PoolBlock {
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()> {
        allocation.context.wait_idle()?;
        memory::remove(allocation)?;
        self.pool.cache_block(self.block_bytes, allocation.address, None);
        release_excess();
        Ok(())
    }

    fn free_after(&self, allocation: &Arc<Allocation>, stream: &Arc<Stream>) -> Result<()> {
        let marker = stream.mark()?;
        memory::remove_after(allocation, Some(&marker))?;
        self.pool.cache_block(self.block_bytes, allocation.address, Some(marker));
        Ok(())
    }
}
