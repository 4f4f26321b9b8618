//! The memory of allocation nodes. Its address is fixed when the node is made; each launch allocates it anew.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use coxa_host::sync::{RankedLock, rank};

use crate::memory::{self, Owner};
use crate::pool::Gauge;
use crate::{Allocation, Context, MemoryKind, Provenance, Result, Stream, ensure, error};

/// By device.
static USAGE: RankedLock<rank::Leaf, BTreeMap<usize, GraphMemoryUse>> = RankedLock::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, Default)]
pub struct GraphMemoryUse {
    pub used: Gauge,
    /// The most that was in use since the last trim.
    pub reserved: Gauge,
}

impl GraphMemoryUse {
    pub fn with<T>(context: &Context, work: impl FnOnce(&mut Self) -> T) -> T {
        work(USAGE.lock().entry(context.index()).or_default())
    }
}

pub struct GraphMemory {
    allocation: Arc<Allocation>,
    /// Refers to itself while it is allocated, so that the memory can outlive its graph.
    allocated: RankedLock<rank::Leaf, Option<Arc<Self>>>,
    has_free_node: AtomicBool,
}

struct GraphOwner(RankedLock<rank::Leaf, Weak<GraphMemory>>);

impl GraphMemory {
    /// For a node that the program adds itself.
    pub fn new(context: &'static Context, bytes: u64) -> Result<Arc<Self>> {
        Self::with_provenance(context, bytes, Provenance::GraphNode)
    }

    /// For a captured `hipMallocAsync`.
    pub(crate) fn captured(context: &'static Context, bytes: u64) -> Result<Arc<Self>> {
        Self::with_provenance(context, bytes, Provenance::Allocated)
    }

    fn with_provenance(context: &'static Context, bytes: u64, provenance: Provenance) -> Result<Arc<Self>> {
        let owner = Arc::new(GraphOwner(RankedLock::default()));
        let address = context.device().allocate(MemoryKind::Device, bytes)?;
        let allocation = memory::insert_or_free(Allocation {
            provenance,
            owner: Some(owner.clone()),
            ..Allocation::new(context, MemoryKind::Device, address, bytes)
        })?;
        let memory =
            Arc::new(Self { allocation, allocated: RankedLock::new(None), has_free_node: false.into() });
        *owner.0.lock() = Arc::downgrade(&memory);
        Ok(memory)
    }

    /// Calls `add` to make the node that frees the memory at `address`. The memory can have only one such node.
    pub fn add_free_node<T>(address: u64, add: impl FnOnce(Arc<Self>) -> Result<T>) -> Result<T> {
        let allocation = memory::get(address)?;
        let owner = allocation.owner_as::<GraphOwner>();
        let memory =
            owner.and_then(|owner| owner.0.lock().upgrade()).filter(|_| allocation.address == address);
        let memory = memory.ok_or_else(|| {
            error!(
                InvalidValue,
                "{}; a graph frees only what a graph allocates",
                memory::explain_unknown(address)
            )
        })?;
        ensure!(
            !memory.has_free_node.swap(true, SeqCst),
            InvalidValue,
            "another node frees {address:#x} already"
        );
        add(memory.clone()).inspect_err(|_| memory.has_free_node.store(false, SeqCst))
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    pub fn address(&self) -> u64 {
        self.allocation.address
    }

    pub(super) fn is_allocated(&self) -> bool {
        self.allocated.lock().is_some()
    }

    pub(super) fn allocate(self: &Arc<Self>) {
        if self.allocated.lock().replace(self.clone()).is_none() {
            GraphMemoryUse::with(self.allocation.context, |usage| {
                usage.used.set(usage.used.current + self.allocation.bytes);
                usage.reserved.set(usage.reserved.current.max(usage.used.current));
            });
        }
    }

    /// Marks it as freed. The caller must keep the result, or the node, until the queued work is done.
    pub(super) fn take(&self) -> Result<Arc<Self>> {
        let taken = self.allocated.lock().take().ok_or_else(|| {
            error!(
                InvalidValue,
                "the memory at {:#x} is a graph's, and no launch has allocated it",
                self.address()
            )
        })?;
        GraphMemoryUse::with(self.allocation.context, |usage| {
            usage.used.set(usage.used.current - self.allocation.bytes);
        });
        Ok(taken)
    }
}

impl GraphOwner {
    fn take(&self) -> Result<Arc<GraphMemory>> {
        let memory = self.0.lock().upgrade();
        memory.ok_or_else(|| error!(InvalidValue, "the memory went with its graph"))?.take()
    }
}

impl Owner for GraphOwner {
    fn free(&self, allocation: &Arc<Allocation>) -> Result<()> {
        allocation.context.wait_idle()?;
        self.take().map(drop)
    }

    fn free_after(&self, _allocation: &Arc<Allocation>, stream: &Arc<Stream>) -> Result<()> {
        stream.release_in_order(self.take()?)
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        // Only this drop removes the allocation.
        let _ = memory::release(&self.allocation);
    }
}
