//! The blocks that have been translated, in a table that waves read without a lock.

use std::hash::BuildHasher;
use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use coxa_compile::{BlockKey, RegionBlock, Result};
use coxa_ir::Trap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::interpreter::{Bytecode, Interpreter, POLL_COST};

/// A block that has run this often is worth compiling.
pub const HOT_RUNS: u32 = 32;
/// Counting stops here, so that threads do not go on writing to one cache line.
const MAX_RUNS: u32 = 4096;
const STEPS_PER_FUEL: usize = 64;
/// The bits of [`Block::region`] that hold the block's index.
const INDEX_BITS: u32 = 24;

pub struct Block {
    pub key: BlockKey,
    pub code: Interpreter,
    pub traps: Vec<Trap>,
    /// What a wave pays to run it.
    pub fuel: i32,
    polls: bool,
    runs: AtomicU32,
    /// Whether a computed jump is known to be allowed here.
    pub is_jump_target: AtomicBool,
    /// Zero, or one more than the number of the latest region that has it, and its index there.
    region: AtomicU32,
}

/// A block's bytecode and traps.
#[derive(Serialize, Deserialize)]
pub struct EncodedBlock(#[serde(with = "serde_bytes")] Vec<u8>);

impl Block {
    pub fn new(key: BlockKey, bytecode: Bytecode, traps: Vec<Trap>) -> (Self, EncodedBlock) {
        let encoded =
            postcard::to_allocvec(&(&bytecode, &traps)).expect("all that it holds has a known length");
        (Self::link(key, &bytecode, traps), EncodedBlock(encoded))
    }

    pub fn decode(key: BlockKey, encoded: &EncodedBlock) -> Option<Self> {
        let (bytecode, traps) = postcard::from_bytes(&encoded.0).ok()?;
        Some(Self::link(key, &bytecode, traps))
    }

    fn link(key: BlockKey, bytecode: &Bytecode, traps: Vec<Trap>) -> Self {
        let code = bytecode.link();
        let polls = bytecode.polls();
        let fuel = if polls { POLL_COST } else { 1 } + (code.step_count() / STEPS_PER_FUEL) as i32;
        Self { key, code, traps, fuel, polls, runs: 0.into(), is_jump_target: false.into(), region: 0.into() }
    }

    /// Returns true the first time that it counts as hot.
    #[inline]
    pub fn count_run(&self) -> bool {
        match self.runs.load(Relaxed) {
            MAX_RUNS.. => false,
            _ => self.runs.fetch_add(1, Relaxed) + 1 == HOT_RUNS,
        }
    }

    /// The number of a region, and the block's index there.
    #[inline]
    pub fn region(&self) -> Option<(usize, u32)> {
        let place = self.region.load(Acquire);
        Some(((place >> INDEX_BITS).checked_sub(1)? as usize, place % (1 << INDEX_BITS)))
    }

    pub fn set_region(&self, number: usize, index: u32) {
        // It keeps its place in any later region.
        self.runs.store(MAX_RUNS, Relaxed);
        self.region.store((number as u32 + 1) << INDEX_BITS | index, Release);
    }
}

/// What a region is made from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RegionPlan {
    /// In order of address.
    pub blocks: Vec<RegionBlock>,
    /// About how many of the interpreter's steps they have.
    pub steps: usize,
}

/// A hash table that only grows. Each bucket is a list.
pub struct BlockTable {
    buckets: Box<[Link]>,
}

type Link = OnceLock<Box<Node>>;

struct Node {
    key: BlockKey,
    block: Result<Block>,
    next: Link,
}

impl BlockTable {
    /// For a kernel of about this many instructions.
    pub fn new(instructions: usize) -> Self {
        let count = (instructions / 8).clamp(64, 1 << 16).next_power_of_two();
        Self { buckets: (0..count).map(|_| Link::new()).collect() }
    }

    #[inline]
    fn bucket(&self, key: BlockKey) -> &Link {
        &self.buckets[FxBuildHasher.hash_one(key.address) as usize & (self.buckets.len() - 1)]
    }

    #[inline]
    pub fn get(&self, key: BlockKey) -> Option<&Block> {
        nodes(self.bucket(key)).find(|node| node.key == key)?.block.as_ref().ok()
    }

    /// Of threads that want the same block, one makes it and the others wait.
    pub fn get_or_make(&self, key: BlockKey, make: impl Fn() -> Result<Block>) -> Result<&Block> {
        let mut link = self.bucket(key);
        loop {
            let node = link.get_or_init(|| Box::new(Node { key, block: make(), next: Link::new() }));
            if node.key == key {
                return node.block.as_ref().map_err(Clone::clone);
            }
            link = &node.next;
        }
    }

    pub fn hottest(&self, least_runs: u32, max_steps: usize) -> RegionPlan {
        let all = self.buckets.iter().flat_map(nodes).filter_map(|node| node.block.as_ref().ok());
        let mut hot: Vec<_> = all.map(|block| (block.runs.load(Relaxed), block)).collect();
        hot.retain(|&(runs, _)| runs >= least_runs);
        hot.sort_by_key(|&(runs, block)| (std::cmp::Reverse(runs), block.key));
        let mut steps = 0;
        let fitting = hot.into_iter().take_while(|(_, block)| {
            let before = steps;
            steps += block.code.step_count();
            before < max_steps
        });
        let mut chosen: Vec<_> =
            fitting.map(|(_, &Block { key, fuel, polls, .. })| RegionBlock { key, fuel, polls }).collect();
        chosen.sort_by_key(|block| block.key);
        RegionPlan { blocks: chosen, steps }
    }
}

#[inline]
fn nodes(bucket: &Link) -> impl Iterator<Item = &Node> {
    iter::successors(bucket.get(), |node| node.next.get()).map(|node| &**node)
}
