//! Which uniform values stay the same across a wave whose parts take branches on a `LocalAny` by themselves.
//!
//! A value can be uniform and yet be right only in the parts that ran the code that wrote it: a scalar that the others
//! have no use for, or a vector register whose merges were bypassed. Such a value comes through a phi that a local
//! branch decides, or out of a loop that one ends.

use super::{Flow, Loops, Uses};
use crate::{Block, Function, Op, Value};

pub struct Steadiness {
    /// `None` if no branch is local.
    unsteady: Option<Vec<bool>>,
}

impl Steadiness {
    pub fn new(function: &Function, flow: &Flow) -> Self {
        if !function.block_ids().any(|block| function.branches_locally(block)) {
            return Self { unsteady: None };
        }
        let mut unsteady = vec![false; function.insts.len()];
        let loops = Loops::new(function, flow).0;
        let is_local = |block: Block| function.branches_locally(block);
        let divergent_loops =
            loops.iter().filter(|each| each.latches.len() > 1 || each.exiting(function).any(is_local));
        for block in
            divergent_joins(function, flow).into_iter().chain(divergent_loops.map(|each| each.header))
        {
            function[block].phis.iter().for_each(|phi| unsteady[phi.index()] = true);
        }
        let across_lanes = |op: Op| matches!(op, Op::Ballot | Op::Any | Op::FirstLane | Op::ReadLane);
        Uses::new(function).spread(&mut unsteady, |user| !across_lanes(function[user].op));
        Self { unsteady: Some(unsteady) }
    }

    /// False for a value made since the analysis, if any branch is local.
    pub fn is_steady(&self, value: Value) -> bool {
        self.unsteady.as_ref().is_none_or(|unsteady| unsteady.get(value.index()) == Some(&false))
    }
}

/// The blocks with a local branch on some path from their immediate dominator.
fn divergent_joins(function: &Function, flow: &Flow) -> Vec<Block> {
    // For each block, the position of the nearest dominator that branches locally, or that is just above such a join.
    let mut nearest: Vec<Option<u32>> = vec![None; function.blocks.len()];
    let mut joins = Vec::new();
    for &block in &flow.order {
        if let Some(parent) = flow.parent(block) {
            let forward = || function[block].predecessors.iter().filter(|&&from| !flow.retreats(from, block));
            let inherited = forward().map(|from| nearest[from.index()]).max().flatten();
            let since_parent = inherited >= Some(flow.position(parent));
            joins.extend((since_parent && forward().count() > 1).then_some(block));
            nearest[block.index()] = if since_parent { Some(flow.position(parent)) } else { inherited };
        }
        if function.branches_locally(block) {
            nearest[block.index()] = Some(flow.position(block));
        }
    }
    joins
}
