//! The global memory that kernels may touch, and what was freed recently.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use coxa_runtime::{Allocation, Grain, MemoryKind, Provenance};
use rustc_hash::FxHashSet;

use crate::guards::ProtectedRange;
use crate::host::{self, Stack};
use crate::instrument::protocol::MAX_BYTES;
use crate::order::{StreamOrder, StreamPoint};
use crate::record::Note;
use crate::shadow::SharedShadow;
use crate::variables::Variables;
use crate::{unchecked, version};

/// How many frees are remembered.
const HISTORY_LENGTH: usize = 4096;
/// How far from an allocation a stray address is still described by it.
const NEARBY_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionKind {
    /// Only devices touch it, so the checker sees every access.
    Device,
    /// The host, another process or another mapping can write it unseen.
    HostVisible,
    /// A code object's variables and constants.
    Image,
    /// Coxa's own, such as the buffers for printf and malloc, or a `__managed__` variable. Only bounds are checked.
    Internal,
}

impl RegionKind {
    fn of(allocation: &Allocation) -> Self {
        // The host may touch device memory that is fine-grained or uncached.
        let is_device_only = allocation.kind == MemoryKind::Device && allocation.grain == Grain::Coarse;
        match allocation.provenance {
            Provenance::Allocated | Provenance::HsaPool | Provenance::GraphNode if is_device_only => {
                Self::Device
            }
            Provenance::Allocated
            | Provenance::HsaPool
            | Provenance::GraphNode
            | Provenance::Registered
            | Provenance::Mapping
            | Provenance::Imported => Self::HostVisible,
            Provenance::DeviceVariable => Self::Image,
            Provenance::ManagedVariable | Provenance::Internal => Self::Internal,
        }
    }
}

pub struct TrackedRegion {
    pub id: u64,
    pub start: u64,
    pub bytes: u64,
    pub kind: RegionKind,
    pub provenance: Provenance,
    /// Only messages use this.
    pub made_by: &'static str,
    pub made_at: Stack,
    pub freed: Option<Freed>,
    pub shadow: Arc<SharedShadow>,
    /// `None` if the host may touch it. Otherwise, whether its pages are unprotected at the moment.
    pub is_accessible: Option<bool>,
    /// Stays until the free, since one thread's fault may come after another's has unprotected the memory.
    guard: Option<ProtectedRange>,
    /// Only an image has any.
    pub variables: Option<Arc<Variables>>,
}

pub struct Freed {
    pub call: &'static str,
    pub stack: Stack,
    /// Where a stream-ordered free takes effect.
    pub after: Option<StreamPoint>,
}

impl TrackedRegion {
    pub fn of(allocation: &Allocation) -> Self {
        let Allocation { id, address: start, bytes, provenance, made_by, .. } = *allocation;
        let kind = RegionKind::of(allocation);
        let is_protected = kind == RegionKind::Device
            && allocation.owner.is_none()
            && host::set_accessible(start, bytes, false);
        // An access may run from one mapping into the next.
        let slack = if provenance == Provenance::Mapping { MAX_BYTES.into() } else { 0 };
        let shadow = SharedShadow::new(start % 4 + bytes + slack, kind != RegionKind::Device).into();
        Self {
            id,
            start,
            bytes,
            kind,
            provenance,
            made_by,
            made_at: Stack::capture(),
            freed: None,
            shadow,
            is_accessible: is_protected.then_some(false),
            guard: is_protected.then(|| ProtectedRange::new(start, bytes)),
            variables: None,
        }
    }

    pub fn image(start: u64, bytes: u64, variables: Variables) -> Self {
        Self {
            id: 0,
            start,
            bytes,
            kind: RegionKind::Image,
            provenance: Provenance::DeviceVariable,
            made_by: "code object",
            made_at: Stack::default(),
            freed: None,
            shadow: SharedShadow::new(bytes, true).into(),
            is_accessible: None,
            guard: None,
            variables: Some(variables.into()),
        }
    }

    pub fn bounds(&self) -> Range<u64> {
        self.start..self.start + self.bytes
    }

    #[inline]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes && bytes <= self.start + self.bytes - address
    }

    /// An address's offset in the shadow, whose dwords are aligned as memory's are.
    #[inline]
    pub fn offset(&self, address: u64) -> u64 {
        address - (self.start & !3)
    }

    /// A program may lay mappings side by side, and use them as one.
    pub fn is_mapping(&self) -> bool {
        self.provenance == Provenance::Mapping
    }

    /// Whether the program has yet to free it.
    pub fn needs_freeing(&self) -> bool {
        self.provenance == Provenance::Allocated && self.freed.is_none()
    }

    pub fn name(&self) -> String {
        match self.kind {
            RegionKind::Image => "a code object's variables".into(),
            _ => format!("a {}-byte {} allocation", self.bytes, self.made_by),
        }
    }

    /// Says where an access lies.
    pub fn describe_position(&self, address: u64, bytes: u64) -> String {
        describe_position(&self.name(), &self.bounds(), address, bytes)
    }

    pub fn notes(&self) -> Vec<Note> {
        let made = (self.kind != RegionKind::Image)
            .then(|| self.made_at.note(format!("the {}-byte allocation was made", self.bytes)));
        made.into_iter()
            .chain(self.freed.iter().map(|freed| freed.stack.note(format!("it was freed by {}", freed.call))))
            .collect()
    }

    /// For memory that the host, or another process, may write unseen from now on.
    pub fn expose(&mut self) {
        self.stop_guarding();
        self.kind = RegionKind::HostVisible;
        self.shadow.make_clean();
        version::change_memory();
    }

    fn drop_shadow(&mut self) {
        self.shadow = SharedShadow::new(0, true).into();
    }

    /// Unprotects it for good.
    fn stop_guarding(&mut self) {
        if self.is_accessible.take() == Some(false) {
            host::set_accessible(self.start, self.bytes, true);
        }
    }
}

/// Says where an access lies, relative to the memory with this name and these bounds.
pub fn describe_position(name: &str, &Range { start, end }: &Range<u64>, address: u64, bytes: u64) -> String {
    match address.checked_sub(start) {
        None => format!("{} before the start of {name}", count_bytes(start - address)),
        Some(_) if address >= end => format!("{} past the end of {name}", count_bytes(address - end)),
        Some(_) if address + bytes > end => {
            format!("running {} past the end of {name}", count_bytes(address + bytes - end))
        }
        Some(offset) => format!("{} into {name}", count_bytes(offset)),
    }
}

pub fn count_bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

#[derive(Default)]
pub struct Regions {
    by_start: BTreeMap<u64, TrackedRegion>,
    /// The start and ID of each region that was freed recently, oldest first.
    freed: VecDeque<(u64, u64)>,
    /// The start and ID of each region that has a stream-ordered free, and whose shadow is still needed. With each is the
    /// first epoch in which the host was seen to have waited for the free.
    pending_frees: VecDeque<(u64, u64, Option<u64>)>,
    /// The starts of the regions that may have a taint, and that a kernel could touch with no fault.
    exposed: FxHashSet<u64>,
    /// The starts of the regions that were unprotected for a running operation.
    opened: Vec<u64>,
}

impl Regions {
    /// Replaces any regions that it overlaps, since their memory must have been freed.
    pub fn insert(&mut self, region: TrackedRegion) {
        let earlier = self.by_start.range(..region.start + region.bytes).rev();
        let overlapped: Vec<u64> = earlier
            .take_while(|(_, old)| old.start + old.bytes > region.start)
            .map(|(&start, _)| start)
            .collect();
        for start in &overlapped {
            self.by_start.remove(start);
            version::change_memory();
        }
        if region.kind == RegionKind::Device && region.is_accessible.is_none() {
            self.exposed.insert(region.start);
        }
        self.by_start.insert(region.start, region);
    }

    pub fn find(&self, address: u64) -> Option<&TrackedRegion> {
        self.by_start
            .range(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|region| region.holds(address, 1))
    }

    pub fn find_mut(&mut self, address: u64) -> Option<&mut TrackedRegion> {
        self.by_start
            .range_mut(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|region| region.holds(address, 1))
    }

    /// As [`find_mut`](Self::find_mut), and unprotects the region for an operation that is about to touch it.
    pub fn open(&mut self, address: u64) -> Option<&mut TrackedRegion> {
        let (_, region) =
            self.by_start.range_mut(..=address).next_back().filter(|(_, region)| region.holds(address, 1))?;
        if region.is_accessible == Some(false) {
            region.is_accessible = Some(host::set_accessible(region.start, region.bytes, true));
            self.opened.push(region.start);
        }
        self.exposed.insert(region.start);
        if unchecked::is_running() {
            region.shadow.make_clean();
        }
        Some(region)
    }

    /// Takes all that can be touched with no fault to be initialised.
    pub fn clean_exposed(&mut self) {
        let exposed = std::mem::take(&mut self.exposed);
        exposed.iter().filter_map(|start| self.by_start.get(start)).for_each(|it| it.shadow.make_clean());
        self.exposed.extend(&self.opened);
    }

    /// Unprotects a region for good, since something that is not checked is going to use it.
    pub fn stop_guarding(&mut self, address: u64) -> Option<&mut TrackedRegion> {
        let start = self.find(address)?.start;
        self.exposed.insert(start);
        let region = self.by_start.get_mut(&start)?;
        region.stop_guarding();
        Some(region)
    }

    /// Protects the regions that were opened. No operation may be running.
    pub fn close(&mut self) {
        for start in self.opened.drain(..) {
            if let Some(region) =
                self.by_start.get_mut(&start).filter(|region| region.is_accessible.is_some())
            {
                region.is_accessible = Some(!host::set_accessible(region.start, region.bytes, false));
                if region.is_accessible == Some(false) {
                    self.exposed.remove(&start);
                }
            }
        }
    }

    pub fn nearest(&self, address: u64) -> Option<&TrackedRegion> {
        let below = self
            .by_start
            .range(..=address)
            .next_back()
            .map(|(_, region)| (address.saturating_sub(region.start + region.bytes), region));
        let above = self.by_start.range(address..).next().map(|(_, region)| (region.start - address, region));
        below
            .into_iter()
            .chain(above)
            .filter(|&(distance, _)| distance < NEARBY_BYTES)
            .min_by_key(|&(distance, _)| distance)
            .map(|(_, region)| region)
    }

    pub fn free(&mut self, allocation: &Allocation, freed: Freed) {
        let Some(region) =
            self.by_start.get_mut(&allocation.address).filter(|region| region.id == allocation.id)
        else {
            return;
        };
        region.stop_guarding();
        region.guard = None;
        match freed.after {
            Some(_) => {
                self.exposed.insert(region.start);
                self.pending_frees.push_back((region.start, region.id, None));
            }
            None => {
                self.exposed.remove(&region.start);
                region.drop_shadow();
                self.freed.push_back((region.start, region.id));
            }
        }
        region.freed = Some(freed);
        version::change_memory();
        self.trim_history();
    }

    fn trim_history(&mut self) {
        while self.freed.len() > HISTORY_LENGTH {
            let oldest = self
                .freed
                .pop_front()
                .filter(|(start, id)| self.by_start.get(start).is_some_and(|it| it.id == *id));
            oldest.map(|(start, _)| self.by_start.remove(&start));
        }
    }

    /// Drops the shadows of the regions whose stream-ordered free comes before all outstanding and future operations.
    pub fn prune(&mut self, order: &StreamOrder) {
        while let Some((start, id, epoch)) = self.pending_frees.front_mut() {
            if let Some(region) = self.by_start.get_mut(start).filter(|region| region.id == *id) {
                *epoch = epoch.or_else(|| order.epoch_after(region.freed.as_ref()?.after.as_ref()?));
                if epoch.is_none_or(|epoch| epoch > order.oldest_epoch()) {
                    break;
                }
                region.drop_shadow();
                self.exposed.remove(start);
                self.freed.push_back((*start, *id));
            }
            self.pending_frees.pop_front();
        }
        self.trim_history();
    }

    pub fn all(&self) -> impl Iterator<Item = &TrackedRegion> {
        self.by_start.values()
    }
}
