//! Finds the local branches that the whole wave must decide together after all, because its strips have to stay on one
//! path to reach the same meeting point.
//!
//! Only a `LocalAny` can send strips different ways, and they are on one path again at the block that post-dominates
//! it. So it needs a vote just if strips meet before that block. A vote is a meeting too. It is right to vote on any
//! of them, since the wave's own answer is always one that a `LocalAny` may give.
//!
//! A [`Skip::Stale`] branch leaves a strip with values that only other lanes' code uses. But once any branch is the whole
//! wave's, strips run code for which they have no lane. So then such a branch is voted on as well.
//!
//! A strip that ends is not waited for. So a branch needs no vote for a meeting that passes no values, if the strips
//! that skip it have nothing left to do in memory.

use rustc_hash::FxHashSet;

use crate::analysis::Flow;
use crate::{Block, Function, Op, Skip, Space, Terminator, Value};

/// `needs_all` says at which instructions every strip must take part, and `waits` at which others, besides barriers,
/// they wait for each other.
pub fn votes(
    function: &Function,
    needs_all: &dyn Fn(Value) -> bool,
    waits: &dyn Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let holds = |wanted: &dyn Fn(Value) -> bool| -> Vec<bool> {
        function.blocks.iter().map(|block| block.values().any(wanted)).collect()
    };
    let has_wait = holds(&|value| function[value].op == Op::Barrier || waits(value));
    let mut has_meeting = holds(needs_all);
    let acts_later =
        reaching(function, |block| function[block].values().any(|value| is_shared(function, value)));
    let reversed = Flow::reversed(function);
    let mut votes = FxHashSet::default();
    loop {
        let (known, has_idle_strips) = (votes.len(), has_meeting.contains(&true));
        let waits_later = reaching(function, |block| has_meeting[block.index()] || has_wait[block.index()]);
        for block in function.block_ids().rev().filter(|&block| function.branches_locally(block)) {
            let Terminator::Branch(test, sides) = function[block].terminator else { continue };
            let join = reversed.parent(block);
            let is_done = |to: &Block| !waits_later[to.index()] && !acts_later[to.index()];
            let one_side_ends = sides.iter().any(is_done);
            let meets =
                |inner: Block| has_meeting[inner.index()] || has_wait[inner.index()] && !one_side_ends;
            let needs_vote = || {
                has_idle_strips && function[test].op == Op::LocalAny(Skip::Stale)
                    || sides.iter().any(|to| waits_later[to.index()])
                        && is_in_region(function, &sides, join, meets)
            };
            if !votes.contains(&test) && needs_vote() {
                votes.insert(test);
                has_meeting[function[test].block.index()] = true;
            }
        }
        if votes.len() == known {
            return votes;
        }
    }
}

/// Whether it touches memory that other lanes can change or see.
pub fn is_shared(function: &Function, value: Value) -> bool {
    let op = function[value].op;
    !op.is_pure() && op.space().is_some_and(|space| space != Space::Scratch)
}

/// For each block, whether it or one that can follow it is wanted.
pub fn reaching(function: &Function, wanted: impl Fn(Block) -> bool) -> Vec<bool> {
    let mut reaches = vec![false; function.blocks.len()];
    let mut pending: Vec<Block> = function.block_ids().filter(|&block| wanted(block)).collect();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut reaches[block.index()], true) {
            pending.extend(&function[block].predecessors);
        }
    }
    reaches
}

/// Whether a block on these sides of a branch, before they join, is wanted.
fn is_in_region(
    function: &Function,
    sides: &[Block],
    join: Option<Block>,
    wanted: impl Fn(Block) -> bool,
) -> bool {
    let mut seen = FxHashSet::default();
    let mut pending = sides.to_vec();
    while let Some(block) = pending.pop() {
        if Some(block) != join && seen.insert(block) {
            if wanted(block) {
                return true;
            }
            pending.extend(function[block].terminator.successors());
        }
    }
    false
}
