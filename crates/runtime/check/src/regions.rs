//! The global memory that kernels may touch, and what was freed lately.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use coxa_runtime::{Allocation, MemoryKind, Provenance};

use crate::guards::Guard;
use crate::host::{self, Stack};
use crate::order::{Order, Point};
use crate::record::Note;
use crate::shadow::Shadow;
use crate::variables::Variables;

/// How many frees are remembered.
const HISTORY_LENGTH: usize = 4096;
/// How far from an allocation a stray address is still described by it.
const NEARBY_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Only devices touch it, so all that happens to it is seen.
    Device,
    /// The host, another process or another mapping can write it unseen.
    Open,
    /// A code object's variables and constants.
    Image,
    /// The device library's, for printf and malloc. Only its bounds are checked.
    Internal,
}

impl Class {
    fn of(allocation: &Allocation) -> Self {
        // Device memory that was allocated with flags is fine-grained or uncached, so the host may touch it.
        let is_device_only = allocation.kind == MemoryKind::Device && allocation.flags == 0;
        match allocation.provenance {
            Provenance::Allocated | Provenance::GraphNode if is_device_only => Self::Device,
            Provenance::Allocated
            | Provenance::GraphNode
            | Provenance::Registered
            | Provenance::Mapping
            | Provenance::Imported => Self::Open,
            Provenance::DeviceVariable => Self::Image,
            Provenance::ManagedVariable | Provenance::Internal => Self::Internal,
        }
    }
}

pub struct Region {
    pub id: u64,
    pub start: u64,
    pub bytes: u64,
    pub class: Class,
    pub provenance: Provenance,
    /// Only messages use this.
    pub made_by: &'static str,
    pub made_at: Stack,
    pub freed: Option<Freed>,
    pub shadow: Shadow,
    /// `None` if the host may touch it. Otherwise, whether it can at the moment.
    pub is_reachable: Option<bool>,
    /// Stays until the free, since one thread's fault may come after another's has opened the memory.
    guard: Option<Guard>,
    /// Only an image has any.
    pub variables: Variables,
}

pub struct Freed {
    pub call: &'static str,
    pub stack: Stack,
    /// For a free in a stream's order.
    pub after: Option<Point>,
}

impl Region {
    pub fn of(allocation: &Allocation) -> Self {
        let Allocation { id, address: start, bytes, provenance, made_by, .. } = *allocation;
        let class = Class::of(allocation);
        let is_closed =
            class == Class::Device && allocation.owner.is_none() && host::set_reachable(start, bytes, false);
        let shadow = Shadow::new(class == Class::Device);
        Self {
            id,
            start,
            bytes,
            class,
            provenance,
            made_by,
            made_at: Stack::capture(),
            freed: None,
            shadow,
            is_reachable: is_closed.then_some(false),
            guard: is_closed.then(|| Guard::new(start, bytes)),
            variables: Variables::default(),
        }
    }

    pub fn image(start: u64, bytes: u64, variables: Variables) -> Self {
        let (made_by, made_at, shadow) = ("code object", Stack::default(), Shadow::new(false));
        Self {
            id: 0,
            start,
            bytes,
            class: Class::Image,
            provenance: Provenance::DeviceVariable,
            made_by,
            made_at,
            freed: None,
            shadow,
            is_reachable: None,
            guard: None,
            variables,
        }
    }

    #[inline]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes && bytes <= self.start + self.bytes - address
    }

    /// An address's place in the shadow, whose dwords are aligned as memory's are.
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
        match self.class {
            Class::Image => "a code object's variables".into(),
            _ => format!("a {}-byte {} allocation", self.bytes, self.made_by),
        }
    }

    /// Says where an access lies.
    pub fn place(&self, address: u64, bytes: u64) -> String {
        place_in(&self.name(), &(self.start..self.start + self.bytes), address, bytes)
    }

    pub fn notes(&self) -> Vec<Note> {
        let made = (self.class != Class::Image)
            .then(|| self.made_at.note(format!("the {}-byte allocation was made", self.bytes)));
        made.into_iter()
            .chain(self.freed.iter().map(|freed| freed.stack.note(format!("it was freed by {}", freed.call))))
            .collect()
    }

    /// Leaves it in the host's reach for good.
    pub fn stop_guarding(&mut self) {
        if self.is_reachable.take() == Some(false) {
            host::set_reachable(self.start, self.bytes, true);
        }
    }
}

/// Says where an access lies, from the memory that has this name and these bounds.
pub fn place_in(name: &str, &Range { start, end }: &Range<u64>, address: u64, bytes: u64) -> String {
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
    by_start: BTreeMap<u64, Region>,
    /// Starts and IDs.
    freed: VecDeque<(u64, u64)>,
    /// The starts of those that have been freed in a stream's order, and still have their shadows.
    lingering: Vec<u64>,
    /// The starts of those that a running operation has needed in reach.
    opened: Vec<u64>,
}

impl Regions {
    /// It takes the place of what it overlaps, which is gone.
    pub fn insert(&mut self, region: Region) {
        let earlier = self.by_start.range(..region.start + region.bytes).rev();
        let overlapped: Vec<u64> = earlier
            .take_while(|(_, old)| old.start + old.bytes > region.start)
            .map(|(&start, _)| start)
            .collect();
        overlapped.iter().for_each(|start| _ = self.by_start.remove(start));
        self.by_start.insert(region.start, region);
    }

    pub fn find(&self, address: u64) -> Option<&Region> {
        self.by_start
            .range(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|region| region.holds(address, 1))
    }

    pub fn find_mut(&mut self, address: u64) -> Option<&mut Region> {
        self.by_start
            .range_mut(..=address)
            .next_back()
            .map(|(_, region)| region)
            .filter(|region| region.holds(address, 1))
    }

    /// As [`find_mut`](Self::find_mut), for an operation that is about to touch it.
    pub fn open(&mut self, address: u64) -> Option<&mut Region> {
        let (_, region) =
            self.by_start.range_mut(..=address).next_back().filter(|(_, region)| region.holds(address, 1))?;
        if region.is_reachable == Some(false) {
            region.is_reachable = Some(host::set_reachable(region.start, region.bytes, true));
            self.opened.push(region.start);
        }
        Some(region)
    }

    /// No operation is running.
    pub fn close(&mut self) {
        for start in self.opened.drain(..) {
            if let Some(region) = self.by_start.get_mut(&start).filter(|region| region.is_reachable.is_some())
            {
                region.is_reachable = Some(!host::set_reachable(region.start, region.bytes, false));
            }
        }
    }

    pub fn nearest(&self, address: u64) -> Option<&Region> {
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
            Some(_) => self.lingering.push(region.start),
            None => region.shadow = Shadow::new(false),
        }
        region.freed = Some(freed);
        self.freed.push_back((region.start, region.id));
        if self.freed.len() > HISTORY_LENGTH
            && let Some((start, id)) = self.freed.pop_front()
            && self.by_start.get(&start).is_some_and(|old| old.id == id)
            && !self.lingering.contains(&start)
        {
            self.by_start.remove(&start);
        }
    }

    /// Drops the shadows of the memory whose free has been passed.
    pub fn forget_the_past(&mut self, order: &Order) {
        self.lingering.retain(|start| {
            let Some(Region { freed: Some(Freed { after: Some(point), .. }), shadow, .. }) =
                self.by_start.get_mut(start)
            else {
                return false;
            };
            let is_past = order.is_past(point);
            if is_past {
                *shadow = Shadow::new(false);
            }
            !is_past
        });
    }

    pub fn all(&self) -> impl Iterator<Item = &Region> {
        self.by_start.values()
    }
}
