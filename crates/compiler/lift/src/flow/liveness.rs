//! Finds the registers that may still be read after each block of a region, so that no other is computed or written.
//!
//! It lifts the blocks that can follow, in the region or not, and solves the usual backward dataflow problem. All
//! registers are live after a computed jump, and at the blocks that it has no budget for.

use coxa_ir::analysis::Uses;
use coxa_ir::{Function, Op, register};
use coxa_isa::sgpr;
use rustc_hash::FxHashMap;

use super::BlockKey;

/// It looks at this many blocks for each of the region's, and a few more.
const BLOCKS_FOR_EACH: usize = 3;
const EXTRA_BLOCKS: usize = 32;
const WORDS: usize = (register::COUNT as usize).div_ceil(64);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RegisterSet([u64; WORDS]);

impl RegisterSet {
    const ALL: Self = Self([u64::MAX; WORDS]);

    pub fn contains(&self, number: u16) -> bool {
        self.0[usize::from(number / 64)] >> (number % 64) & 1 != 0
    }

    fn insert(&mut self, number: u16) {
        self.0[usize::from(number / 64)] |= 1 << (number % 64);
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| with(self.0[index], other.0[index])))
    }

    /// Those that decide which block runs next. If the scratch descriptor is dead, either version of a block is right.
    fn for_dispatch() -> Self {
        let mut set = Self::default();
        let hardware = [sgpr::EXEC, sgpr::EXEC + 1].map(u16::from);
        hardware
            .into_iter()
            .chain(register::MODE..register::FIRST_VECTOR)
            .for_each(|number| set.insert(number));
        set
    }
}

struct Node {
    reads: RegisterSet,
    writes: RegisterSet,
    successors: Option<Vec<usize>>,
}

/// `lift` gives a block's function, and keys that cover all that may run next, if those are known.
pub(super) fn live_after(
    blocks: &[BlockKey],
    lift: impl Fn(BlockKey) -> (Function, Option<Vec<BlockKey>>),
) -> Vec<RegisterSet> {
    let mut keys = blocks.to_vec();
    let mut indices: FxHashMap<BlockKey, usize> = blocks.iter().copied().zip(0..).collect();
    let mut nodes = Vec::new();
    while nodes.len() < keys.len().min(BLOCKS_FOR_EACH * blocks.len() + EXTRA_BLOCKS) {
        let (function, next) = lift(keys[nodes.len()]);
        let mut index_of = |key: BlockKey| {
            *indices.entry(key).or_insert_with(|| {
                keys.push(key);
                keys.len() - 1
            })
        };
        let successors = next.map(|next| next.into_iter().map(&mut index_of).collect());
        let mut node = Node { reads: RegisterSet::default(), writes: RegisterSet::default(), successors };
        let uses = Uses::new(&function);
        for value in function.values() {
            match function[value].op {
                Op::ReadRegister(number) if !uses.of(value).is_empty() => node.reads.insert(number),
                Op::WriteRegister(number) => node.writes.insert(number),
                _ => {}
            }
        }
        nodes.push(node);
    }
    let mut before = vec![RegisterSet::default(); nodes.len()];
    before.resize(keys.len(), RegisterSet::ALL);
    let after = |node: &Node, before: &[RegisterSet]| match &node.successors {
        Some(next) => next
            .iter()
            .fold(RegisterSet::for_dispatch(), |live, &next| live.combine(before[next], |a, b| a | b)),
        None => RegisterSet::ALL,
    };
    let mut backwards: Vec<usize> = (0..nodes.len()).collect();
    backwards.sort_by_key(|&index| std::cmp::Reverse(keys[index]));
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &index in &backwards {
            let node = &nodes[index];
            let passing = after(node, &before).combine(node.writes, |live, written| live & !written);
            let live = passing.combine(node.reads, |a, b| a | b);
            changed |= std::mem::replace(&mut before[index], live) != live;
        }
    }
    nodes[..blocks.len()].iter().map(|node| after(node, &before)).collect()
}
