//! The loops of a function. All the back edges to one block make one loop.

use rustc_hash::FxHashSet;

use super::DominatorTree;
use crate::{Block, Function};

pub struct Loop {
    pub header: Block,
    /// The blocks that have a back edge to the header.
    pub latches: Vec<Block>,
    pub blocks: FxHashSet<Block>,
    /// Whether the header is the only way in.
    pub reducible: bool,
}

/// Outer loops come before the loops inside them.
pub struct Loops(pub Vec<Loop>);

impl Loops {
    pub fn new(function: &Function, dominators: &DominatorTree) -> Self {
        Self(dominators.order.iter().filter_map(|&header| Loop::at(function, dominators, header)).collect())
    }

    /// How many loops each block is in.
    pub fn depths(&self, function: &Function) -> Vec<u32> {
        let mut depths = vec![0; function.blocks.len()];
        self.0.iter().flat_map(|each| &each.blocks).for_each(|block| depths[block.index()] += 1);
        depths
    }
}

impl Loop {
    fn at(function: &Function, dominators: &DominatorTree, header: Block) -> Option<Self> {
        let inside = |from: &Block| dominators.is_reachable(*from) && dominators.is_back_edge(*from, header);
        let latches: Vec<Block> = function[header].predecessors.iter().copied().filter(inside).collect();
        if latches.is_empty() {
            return None;
        }
        let mut blocks = FxHashSet::from_iter([header]);
        let mut pending = latches.clone();
        while let Some(block) = pending.pop() {
            if blocks.insert(block) {
                pending.extend(function[block].predecessors.iter().copied().filter(inside));
            }
        }
        let reducible = latches.iter().all(|&latch| dominators.dominates(header, latch));
        Some(Self { header, latches, blocks, reducible })
    }

    /// The blocks inside that can branch to one outside.
    pub fn exiting<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = Block> + 'a {
        let leaves = |block: &Block| {
            function[*block].terminator.successors().iter().any(|to| !self.blocks.contains(to))
        };
        self.blocks.iter().copied().filter(leaves)
    }
}
