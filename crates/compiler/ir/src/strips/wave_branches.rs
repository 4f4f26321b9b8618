//! Finds the local branches that must be *wave-wide* after all: decided by the whole wave together, so that its strips
//! stay converged and reach the same sync point.
//!
//! Only a `LocalAny` can send strips different ways, and they reconverge at the branch's immediate post-dominator. So
//! the branch must be wave-wide only if there is a sync point before that block. A wave-wide branch is itself a sync
//! point. Making any branch wave-wide is correct, since the whole wave's answer is always one that a `LocalAny` may
//! give.
//!
//! A [`Skip::Stale`] branch leaves a strip with stale values that only the code for other lanes uses. But once any
//! branch is wave-wide, strips run code for which they have no lane. So every such branch is then made wave-wide too.
//!
//! A strip that has ended is not waited for. So a branch can stay local around a sync point that passes no values, if
//! the strips that skip it have no memory access left to make.

use rustc_hash::FxHashSet;

use crate::analysis::DominatorTree;
use crate::{Block, Function, Op, Skip, Space, Terminator, Value};

/// Returns the tests of the branches that must be wave-wide. `needs_all` says at which instructions every strip must
/// take part. `waits` says at which others, besides barriers, strips wait for each other.
pub fn wave_branches(
    function: &Function,
    needs_all: &dyn Fn(Value) -> bool,
    waits: &dyn Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let holds = |wanted: &dyn Fn(Value) -> bool| -> Vec<bool> {
        function.blocks.iter().map(|block| block.values().any(wanted)).collect()
    };
    let has_wait = holds(&|value| function[value].op == Op::Barrier || waits(value));
    let mut has_sync_point = holds(needs_all);
    let acts_later =
        reaching(function, |block| function[block].values().any(|value| is_shared(function, value)));
    let post_dominators = DominatorTree::post_dominators(function);
    let mut wave_branches = FxHashSet::default();
    loop {
        let known = wave_branches.len();
        let has_idle_strips = has_sync_point.contains(&true);
        let waits_later =
            reaching(function, |block| has_sync_point[block.index()] || has_wait[block.index()]);
        for block in function.block_ids().rev().filter(|&block| function.branches_locally(block)) {
            let Terminator::Branch(test, sides) = function[block].terminator else { continue };
            let join = post_dominators.idom(block);
            let is_done = |to: &Block| !waits_later[to.index()] && !acts_later[to.index()];
            let one_side_ends = sides.iter().any(is_done);
            let syncs =
                |inner: Block| has_sync_point[inner.index()] || has_wait[inner.index()] && !one_side_ends;
            let must_be_wave_wide = || {
                has_idle_strips && function[test].op == Op::LocalAny(Skip::Stale)
                    || sides.iter().any(|to| waits_later[to.index()])
                        && is_in_region(function, &sides, join, syncs)
            };
            if !wave_branches.contains(&test) && must_be_wave_wide() {
                wave_branches.insert(test);
                has_sync_point[function[test].block.index()] = true;
            }
        }
        if wave_branches.len() == known {
            return wave_branches;
        }
    }
}

/// Whether it touches memory that other lanes can change or see.
pub fn is_shared(function: &Function, value: Value) -> bool {
    let op = function[value].op;
    !op.is_pure() && op.space().is_some_and(|space| space != Space::Scratch)
}

/// For each block, whether it can reach a block for which `wanted` holds. A block reaches itself.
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

/// Whether `wanted` holds for a block between the sides of a branch and their `join`.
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
