//! Finds which uniform values are *wave-uniform*: still equal across the whole wave when its parts take local branches
//! separately.
//!
//! A uniform value can be correct only in the parts that ran the code that computed it. Examples are a scalar that the
//! other parts never use, and a vector register whose merges were bypassed. Such a value comes through a phi that a
//! local branch decides, or out of a loop that a local branch ends. So those phis, and all that is computed from them
//! within a lane, are not wave-uniform.

use super::{DominatorTree, Loops, Uses};
use crate::{Block, Function, Op, Value};

pub struct WaveUniformity {
    /// Whether each value may differ between parts. `None` if the function has no local branch.
    divergent: Option<Vec<bool>>,
}

impl WaveUniformity {
    pub fn new(function: &Function, dominators: &DominatorTree) -> Self {
        if !function.block_ids().any(|block| function.branches_locally(block)) {
            return Self { divergent: None };
        }
        let mut divergent = vec![false; function.insts.len()];
        let loops = Loops::new(function, dominators).0;
        let is_local = |block: Block| function.branches_locally(block);
        let divergent_loops =
            loops.iter().filter(|each| each.latches.len() > 1 || each.exiting(function).any(is_local));
        for block in
            divergent_joins(function, dominators).into_iter().chain(divergent_loops.map(|each| each.header))
        {
            function[block].phis.iter().for_each(|phi| divergent[phi.index()] = true);
        }
        let across_lanes = |op: Op| matches!(op, Op::Ballot | Op::Any | Op::FirstLane | Op::ReadLane);
        Uses::new(function).spread(&mut divergent, |user| !across_lanes(function[user].op));
        Self { divergent: Some(divergent) }
    }

    /// If the function has a local branch, this is false for a value that was created after the analysis.
    pub fn is_wave_uniform(&self, value: Value) -> bool {
        self.divergent.as_ref().is_none_or(|divergent| divergent.get(value.index()) == Some(&false))
    }
}

/// The blocks with a local branch on some path from their immediate dominator.
fn divergent_joins(function: &Function, dominators: &DominatorTree) -> Vec<Block> {
    // For each block, the position of the nearest dominator that ends in a local branch, or that is the immediate
    // dominator of such a join.
    let mut nearest: Vec<Option<u32>> = vec![None; function.blocks.len()];
    let mut joins = Vec::new();
    for &block in &dominators.order {
        if let Some(idom) = dominators.idom(block) {
            let forward =
                || function[block].predecessors.iter().filter(|&&from| !dominators.is_back_edge(from, block));
            let inherited = forward().map(|from| nearest[from.index()]).max().flatten();
            let since_idom = inherited >= Some(dominators.position(idom));
            joins.extend((since_idom && forward().count() > 1).then_some(block));
            nearest[block.index()] = if since_idom { Some(dominators.position(idom)) } else { inherited };
        }
        if function.branches_locally(block) {
            nearest[block.index()] = Some(dominators.position(block));
        }
    }
    joins
}
