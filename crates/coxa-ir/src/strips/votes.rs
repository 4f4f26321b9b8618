//! Finds the tests of a mask that the whole wave must decide together, because its strips have to stay on
//! one path to reach the same meeting point. Each strip decides the others alone.

use rustc_hash::FxHashSet;

use crate::analysis::{Flow, Steadiness};
use crate::{Block, Coherence, Function, Op, Value};

/// `meets` says at which instructions, besides barriers and these votes, the strips meet.
pub fn votes(function: &Function, meets: &dyn Fn(Value) -> bool) -> FxHashSet<Value> {
    let flow = Flow::new(function);
    let holds = |wanted: &dyn Fn(Value) -> bool| -> Vec<bool> {
        function.blocks.iter().map(|block| block.values().any(wanted)).collect()
    };
    let has_barrier = holds(&|value| function[value].op == Op::Barrier);
    let mut has_meeting = holds(meets);
    let mut voter = Voter {
        function,
        steadiness: Steadiness::new(function, &flow),
        flow,
        agreed: FxHashSet::default(),
        votes: FxHashSet::default(),
    };
    let reversed = Flow::reversed(function);
    let mut settled = vec![false; function.blocks.len()];
    loop {
        let known = voter.votes.len();
        let waits_later =
            reaching(function, |block| has_meeting[block.index()] || has_barrier[block.index()]);
        for block in function.block_ids() {
            let successors = function[block].terminator.successors();
            let Some(condition) = function[block].terminator.condition() else { continue };
            if settled[block.index()]
                || voter.steadiness.is_steady(condition)
                || !successors.iter().any(|to| waits_later[to.index()])
            {
                continue;
            }
            let region = region(function, block, reversed.parent(block));
            // A strip that leaves for good is not waited for at a barrier.
            let one_side_ends = successors.iter().any(|to| !waits_later[to.index()]);
            if region
                .iter()
                .any(|inner| has_meeting[inner.index()] || has_barrier[inner.index()] && !one_side_ends)
            {
                settled[block.index()] = true;
                voter.make_agree(condition);
                region.into_iter().for_each(|inner| voter.protect_idle_strips(inner));
            }
        }
        if voter.votes.len() == known {
            return voter.votes;
        }
        voter.votes.iter().for_each(|&vote| has_meeting[function[vote].block.index()] = true);
    }
}

/// For each block, whether it or one that can follow it is wanted.
fn reaching(function: &Function, wanted: impl Fn(Block) -> bool) -> Vec<bool> {
    let mut reaches = vec![false; function.blocks.len()];
    let mut pending: Vec<Block> = function.block_ids().filter(|&block| wanted(block)).collect();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut reaches[block.index()], true) {
            pending.extend(&function[block].predecessors);
        }
    }
    reaches
}

/// The blocks between a branch and the place where its sides join.
fn region(function: &Function, branch: Block, join: Option<Block>) -> FxHashSet<Block> {
    let mut region = FxHashSet::default();
    let mut pending = function[branch].terminator.successors().to_vec();
    while let Some(block) = pending.pop() {
        if Some(block) != join && region.insert(block) {
            pending.extend(function[block].terminator.successors());
        }
    }
    region
}

struct Voter<'f> {
    function: &'f Function,
    flow: Flow,
    steadiness: Steadiness,
    agreed: FxHashSet<Value>,
    votes: FxHashSet<Value>,
}

impl Voter<'_> {
    /// Votes on every test through which strips could come to hold different values.
    fn make_agree(&mut self, value: Value) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if !self.steadiness.is_steady(value) && self.agreed.insert(value) {
                self.votes.extend(Steadiness::deciding_test(self.function, &self.flow, value));
                if self.function[value].op != Op::Any {
                    pending.extend(&self.function[value].args);
                }
            }
        }
    }

    /// A strip with no active lane runs this block too, and must not load or loop by a value that it skipped making.
    fn protect_idle_strips(&mut self, block: Block) {
        let function = self.function;
        for &value in &function[block].body {
            if matches!(function[value].op, Op::Load(access) if access.coherence == Coherence::Invariant) {
                self.make_agree(function[value].args[1]);
            }
        }
        if let Some(condition) = function[block].terminator.condition()
            && !Steadiness::is_mask_test(function, condition)
        {
            self.make_agree(condition);
        }
    }
}
