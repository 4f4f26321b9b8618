//! A thread's own copies of what it needs to know about the memory that its kernel touches.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use coxa_ir::analysis::IMAGE;

use super::RunningLaunch;
use crate::blocks::Place;
use crate::regions::RegionKind;
use crate::shadow::SharedShadow;
use crate::variables::Variables;
use crate::{State, state};

/// A number that is nearer to zero than this is an offset.
const MIN_POINTER: u64 = 1 << 32;

/// Memory that the launch may touch.
pub struct View {
    /// All of an allocation, or a block of it, or what lies between its blocks.
    pub bounds: Range<u64>,
    pub allocation: Range<u64>,
    pub kind: RegionKind,
    pub shadow: Arc<SharedShadow>,
    pub variables: Option<Arc<Variables>>,
    pub is_mapping: bool,
    pub is_block: bool,
    /// Whether it is a block whose pointer may be meant as its pool's, since this thread has not touched it.
    starts_pool: bool,
    /// Whether a pointer into it must stay in it.
    pub confines: bool,
    /// Addresses that were found to have no taint, while the launch was writing none of them.
    clean: Cell<(u64, u64)>,
}

impl View {
    /// The address of the shadow's first byte. Its dwords are aligned as memory's are.
    #[inline(always)]
    pub fn origin(&self) -> u64 {
        self.allocation.start & !3
    }

    #[inline]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        self.bounds.contains(&address) && (bytes <= self.bounds.end - address || self.is_mapping)
    }

    /// For memory that the launch only reads: the stretch around an address that has no taint.
    pub fn clean_run(&self, address: u64) -> Range<u64> {
        let (start, end) = self.clean.get();
        if !(start..end).contains(&address) {
            let offsets = self.shadow.clean_run(address - self.origin());
            self.clean.set((self.origin() + offsets.start, self.origin() + offsets.end));
        }
        self.clean.get().0..self.clean.get().1
    }

    fn of_runtime(bounds: Range<u64>) -> Self {
        Self {
            allocation: bounds.clone(),
            bounds,
            kind: RegionKind::Internal,
            shadow: SharedShadow::new(0, true).into(),
            variables: None,
            // Only where an access starts is checked.
            is_mapping: true,
            is_block: false,
            starts_pool: false,
            confines: false,
            clean: Cell::default(),
        }
    }
}

impl State {
    /// `sees_heap` is false for the code of `malloc` and `free`, which works between the blocks.
    fn view(&mut self, launch: &RunningLaunch<'_>, address: u64, sees_heap: bool) -> Option<View> {
        let operation = &**launch.operation;
        if sees_heap {
            self.notice_inlined_allocator(address, launch.heap_state);
        }
        let region = self.regions.open(address)?;
        let is_live = region
            .freed
            .as_ref()
            .is_none_or(|freed| freed.after.as_ref().is_some_and(|after| after.follows(operation)));
        let allocation = region.bounds();
        let place = match (region.kind, &self.heap) {
            (RegionKind::Internal, Some(heap)) if sees_heap => heap.place(address, &allocation),
            _ => operation.pools.place(address, &allocation),
        };
        let (bounds, is_block) = match place {
            _ if !is_live => return None,
            Place::Unmarked(bounds) => (bounds, false),
            Place::Block(block) if block.freed.is_none() => {
                block.prepare(region, self.blind_operations);
                (block.bounds.clone(), true)
            }
            _ => return None,
        };
        Some(View {
            starts_pool: is_block
                && (bounds.start == allocation.start || operation.pools.starts_at(bounds.start)),
            bounds,
            allocation,
            kind: region.kind,
            shadow: region.shadow.clone(),
            variables: region.variables.clone(),
            is_mapping: region.is_mapping() && !is_block,
            is_block,
            confines: region.freed.is_none() && !region.is_mapping(),
            clean: Cell::default(),
        })
    }
}

pub struct Views<'l> {
    launch: &'l RunningLaunch<'l>,
    structures: [Range<u64>; 3],
    pub sees_heap: bool,
    all: Vec<View>,
    by_start: BTreeMap<u64, usize>,
    /// The last pointer that was found to be in no allocation.
    nowhere: u64,
    /// The allocations that the kernel writes. `None` until it has said, or if one is unknown.
    written: Option<Vec<u64>>,
}

impl<'l> Views<'l> {
    pub fn new(launch: &'l RunningLaunch<'l>, structures: [Range<u64>; 3], sees_heap: bool) -> Self {
        Self {
            launch,
            structures,
            sees_heap,
            all: Vec::new(),
            by_start: BTreeMap::new(),
            nowhere: 0,
            written: None,
        }
    }

    pub fn clear(&mut self) {
        (self.all, self.by_start, self.nowhere) = Default::default();
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &View {
        &self.all[index]
    }

    /// The index of the view that holds an address. `guess` may be any number.
    #[inline(always)]
    pub fn find(&mut self, address: u64, guess: usize) -> Option<usize> {
        let is_right = self.all.get(guess).is_some_and(|view| view.bounds.contains(&address));
        if is_right { Some(guess) } else { self.touch(address) }
    }

    fn touch(&mut self, address: u64) -> Option<usize> {
        let index = self.search(address)?;
        let view = &mut self.all[index];
        if std::mem::take(&mut view.starts_pool) {
            self.launch.touched_pools.lock().insert(view.bounds.start);
        }
        Some(index)
    }

    fn search(&mut self, address: u64) -> Option<usize> {
        let below = self.by_start.range(..=address).next_back().map(|(_, &index)| index);
        below.filter(|&index| self.all[index].bounds.contains(&address)).or_else(|| {
            let mut own = self.launch.runtime_memory.iter().chain(&self.structures);
            let view = match own.find(|range| range.contains(&address)) {
                Some(range) => View::of_runtime(range.clone()),
                None => state().view(self.launch, address, self.sees_heap)?,
            };
            self.by_start.insert(view.bounds.start, self.all.len());
            self.all.push(view);
            Some(self.all.len() - 1)
        })
    }

    /// One of the pointers that an address in a view was made from, if they show that it was meant for other memory.
    #[inline(always)]
    pub fn strayed_from(&mut self, index: usize, pointers: [u64; 2]) -> Option<u64> {
        let bounds = &self.all[index].bounds;
        let is_home = pointers.iter().any(|pointer| bounds.contains(pointer)) || pointers == [0; 2];
        if is_home { None } else { self.find_other_home(index, pointers) }
    }

    fn find_other_home(&mut self, index: usize, pointers: [u64; 2]) -> Option<u64> {
        let mut left = None;
        for pointer in pointers.into_iter().filter(|&pointer| (pointer as i64).unsigned_abs() >= MIN_POINTER)
        {
            let Some(home) = (pointer != self.nowhere).then(|| self.search(pointer)).flatten() else {
                self.nowhere = pointer;
                continue;
            };
            let [home, landed] = [home, index].map(|index| &self.all[index]);
            let may_be_base = || home.starts_pool && !self.launch.touched_pools.lock().contains(&pointer);
            if home.allocation != landed.allocation {
                left = left.or(home.confines.then_some(pointer));
            // Blocks lie side by side. So only a block's start counts, and not if it is also the other's end.
            } else if home.is_block
                && pointer == home.bounds.start
                && pointer != landed.bounds.end
                && !may_be_base()
            {
                left = Some(pointer);
            } else {
                return None;
            }
        }
        left
    }

    pub fn start_written(&mut self) {
        self.written = Some(Vec::new());
    }

    /// `root` is a pointer's offset in the arguments.
    pub fn add_written(&mut self, root: u32) {
        let pointer = match self.launch.arguments.get(root as usize..).and_then(<[u8]>::first_chunk) {
            _ if root == IMAGE => self.launch.dispatch.image_base,
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => u64::MAX / 2,
        };
        if (pointer as i64).unsigned_abs() >= MIN_POINTER {
            let start = state().regions.find(pointer).filter(|it| !it.is_mapping()).map(|it| it.start);
            self.written = self.written.take().zip(start).map(|(all, start)| [all, vec![start]].concat());
        }
    }

    /// Whether the launch writes nothing in the allocation of a view.
    #[inline]
    pub fn is_read_only(&self, index: usize) -> bool {
        self.written.as_ref().is_some_and(|written| !written.contains(&self.all[index].allocation.start))
    }

    /// For a write that the kernel's pointers did not announce.
    pub fn forget_written(&mut self) {
        self.written = None;
    }
}
