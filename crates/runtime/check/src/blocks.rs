//! Blocks within allocations: those that a program's pool allocator marks, and those of a kernel's `malloc`.

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rpds::RedBlackTreeMapSync;

use crate::findings::Folder;
use crate::host::Stack;
use crate::kernel::ThreadLocation;
use crate::record::Note;
use crate::regions::{RegionKind, TrackedRegion, describe_position};

/// Who made or freed a block.
#[derive(Clone)]
pub enum Caller {
    Host(Stack),
    Kernel(ThreadLocation),
}

pub struct Block {
    pub bounds: Range<u64>,
    made_by: Caller,
    pub freed: Option<Caller>,
    /// Whether no operation has touched it yet.
    is_fresh: AtomicBool,
    /// [`State::blind_operations`](crate::State::blind_operations) when it was made.
    blind_operations: u64,
}

impl Block {
    /// Makes it uninitialised at its first use. Until then, earlier work may still be using its memory.
    pub fn prepare(&self, region: &TrackedRegion, blind_operations: u64) {
        let is_fresh = self.is_fresh.swap(false, Relaxed) && blind_operations == self.blind_operations;
        if is_fresh && region.kind == RegionKind::Device {
            // With no memory for the shadow, it stays as it was.
            _ = region.shadow.assign(
                region.offset(self.bounds.start),
                self.bounds.end - self.bounds.start,
                false,
            );
        }
    }

    pub fn name(&self) -> String {
        let maker = if matches!(self.made_by, Caller::Host(_)) { "a pool" } else { "a kernel's malloc" };
        format!("a {}-byte block from {maker}", self.bounds.end - self.bounds.start)
    }

    pub fn describe_position(&self, address: u64, bytes: u64) -> String {
        describe_position(&self.name(), &self.bounds, address, bytes)
    }

    pub fn notes(&self, folder: &Folder) -> Vec<Note> {
        let note = |caller: &Caller, text: &str| match caller {
            Caller::Host(stack) => stack.note(text),
            Caller::Kernel(location) => location.note(&format!("{text} by"), folder),
        };
        let freed = self.freed.iter().map(|caller| note(caller, "it was freed"));
        [note(&self.made_by, "the block was made")].into_iter().chain(freed).collect()
    }
}

pub enum Place<'p> {
    /// In this stretch of an allocation, which has no marks.
    Unmarked(Range<u64>),
    Block(&'p Block),
    /// In a pool, between its blocks.
    Gap,
}

/// Copies share their storage, so each operation can keep the marks as they were when it was queued.
#[derive(Clone, Default)]
pub struct Pools {
    /// By their starts. A freed block stays until another takes its place.
    blocks: RedBlackTreeMapSync<u64, Arc<Block>>,
    /// The end of each pool, by its start.
    pools: RedBlackTreeMapSync<u64, u64>,
}

impl Pools {
    /// `allocation` holds the address.
    pub fn place(&self, address: u64, allocation: &Range<u64>) -> Place<'_> {
        let later = (Bound::Excluded(address), Bound::Unbounded);
        let block = self.blocks.range(..=address).next_back().map(|(_, block)| &**block);
        let pool_end = self.pools.range(..=address).next_back().map_or(0, |(_, &end)| end);
        match block {
            Some(block) if block.bounds.contains(&address) => Place::Block(block),
            _ if address < pool_end => Place::Gap,
            _ => {
                let next = [
                    self.blocks.range(later).map(|it| *it.0).next(),
                    self.pools.range(later).map(|it| *it.0).next(),
                ];
                let start = allocation.start.max(pool_end).max(block.map_or(0, |block| block.bounds.end));
                Place::Unmarked(start..next.into_iter().flatten().fold(allocation.end, u64::min))
            }
        }
    }

    /// The block that holds an address, or else the nearest in its allocation.
    pub fn nearest(&self, address: u64, allocation: &Range<u64>) -> Option<&Block> {
        let below = self.blocks.range(allocation.start..=address).next_back();
        let above = self.blocks.range(address..allocation.end).next();
        let distance = |block: &&Block| {
            block.bounds.start.saturating_sub(address).max((address + 1).saturating_sub(block.bounds.end))
        };
        below.into_iter().chain(above).map(|(_, block)| &**block).min_by_key(distance)
    }

    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Block> {
        let earlier = self.blocks.range(..range.end).rev().map(|(_, block)| &**block);
        earlier.take_while(move |block| block.bounds.end > range.start)
    }

    fn remove_blocks(&mut self, range: Range<u64>) {
        let starts: Vec<u64> = self.overlapping(range).map(|block| block.bounds.start).collect();
        starts.iter().for_each(|start| _ = self.blocks.remove_mut(start));
    }

    /// Drops all the marks in a range.
    pub fn forget(&mut self, range: Range<u64>) {
        let earlier = self.pools.range(..range.end).rev().take_while(|(_, end)| **end > range.start);
        let starts: Vec<u64> = earlier.map(|(&start, _)| start).collect();
        starts.iter().for_each(|start| _ = self.pools.remove_mut(start));
        self.remove_blocks(range);
    }

    pub fn add_pool(&mut self, range: Range<u64>) {
        self.forget(range.clone());
        self.pools.insert_mut(range.start, range.end);
    }

    pub fn starts_at(&self, address: u64) -> bool {
        self.pools.contains_key(&address)
    }

    pub fn ensure_pool(&mut self, range: Range<u64>) {
        if !self.starts_at(range.start) {
            self.add_pool(range);
        }
    }

    /// It takes the place of any that it overlaps.
    pub fn add_block(&mut self, bounds: Range<u64>, made_by: Caller, blind_operations: u64) {
        self.remove_blocks(bounds.clone());
        let block = Block { bounds, made_by, freed: None, is_fresh: true.into(), blind_operations };
        self.blocks.insert_mut(block.bounds.start, block.into());
    }

    /// Says whether a block that is in use starts there.
    pub fn free_block(&mut self, start: u64, caller: Caller) -> bool {
        let Some(block) = self.blocks.get(&start).filter(|block| block.freed.is_none()) else { return false };
        let (bounds, made_by) = (block.bounds.clone(), block.made_by.clone());
        let freed =
            Block { bounds, made_by, freed: Some(caller), is_fresh: false.into(), blind_operations: 0 };
        self.blocks.insert_mut(start, freed.into());
        true
    }
}
