//! Propagates branch conditions. On each side of a branch its condition is a known constant, and so are the operands
//! that this implies. For GPU threads this turns masks back into branches, since a thread that has passed the test of a
//! mask is in that mask.
//!
//! Each edge of a branch gets a block of its own, and a fact holds wherever that block dominates. The condition's
//! definition dominates the branch, so it cannot run again on the way there unless the branch runs again too. A phi's
//! argument is judged at the end of its predecessor. Whatever takes a branch together (a wave, a strip or one thread)
//! has one value of the condition, so the fact holds in all its lanes.
//!
//! It learns nothing from a false `And` or a true `Or`, and nothing about single lanes from an `Any`. A fact ends where
//! paths join, except on the edges that [`jump_threading`] routes past the join.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Observer, Pass, jump_threading};
use crate::analysis::DominatorTree;
use crate::{Binary, Block, Function, Op, Stage, Terminator, Type, Unary, Value};

/// Each round can resolve the masks of one more level of nested loops.
const MAX_ROUNDS: usize = 8;
/// Threading an edge visits every instruction. This limits edges times instructions in one round.
const THREADING_BUDGET: usize = 1 << 21;

/// Moves the function to [`Stage::Threads`], in which each thread branches on its own bit of a mask.
///
/// `keeps_order` turns jump threading off. Threading can make two regions, which the wave ran one after the other, into the
/// sides of one branch, which run in any order.
pub fn make_branches_divergent(function: &mut Function, keeps_order: bool, observer: &mut Observer<'_>) {
    Pass::DivergentBranches.run(function, observer, |function| {
        function.stage = Stage::Threads;
        function.rewrite(|expr| matches!(expr.op(), Op::LocalAny(_)).then(|| expr.arg(0)));
    });
    for _ in 0..MAX_ROUNDS {
        let changed = Pass::BranchConditions
            .run_and_clean_up(function, observer, |function| round(function, keeps_order));
        if !changed {
            return;
        }
    }
}

/// Replaces known conditions by constants, with no jump threading.
pub fn propagate(function: &mut Function) {
    round(function, true);
}

/// For each boolean, its known values. Each holds in the blocks that the given block dominates.
#[derive(Default)]
struct KnownConditions(FxHashMap<Value, SmallVec<[(Block, bool); 2]>>);

impl KnownConditions {
    fn at(&self, dominators: &DominatorTree, value: Value, block: Block) -> Option<bool> {
        self.0
            .get(&value)?
            .iter()
            .find(|(from, _)| dominators.dominates(*from, block))
            .map(|&(_, truth)| truth)
    }

    /// The value that a boolean has in `block` when the block is entered by this edge.
    fn through(
        &self,
        function: &Function,
        dominators: &DominatorTree,
        value: Value,
        (block, edge): (Block, usize),
    ) -> Option<bool> {
        let inst = &function[value];
        let from = function[block].predecessors[edge];
        let outside = |value: Value| {
            function.constant_of(value).map(|bits| bits != 0).or_else(|| self.at(dominators, value, from))
        };
        let arg = |index: usize| self.through(function, dominators, inst.args[index], (block, edge));
        match inst.op {
            _ if inst.block != block => outside(value),
            Op::Phi => outside(inst.args[edge]),
            Op::Unary(Unary::Not) => arg(0).map(|truth| !truth),
            Op::Binary(op @ (Binary::And | Binary::Or)) => {
                let decisive = op == Binary::Or;
                let sides = [arg(0), arg(1)];
                if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) }
            }
            _ => None,
        }
    }

    /// Finds an edge into `block` that decides its branch. Returns the predecessor, `block`, and the successor that is
    /// taken.
    fn threadable_edge(
        &self,
        function: &Function,
        dominators: &DominatorTree,
        block: Block,
    ) -> Option<[Block; 3]> {
        let Terminator::Branch(condition, targets) = function[block].terminator else { return None };
        let predecessors = &function[block].predecessors;
        if !jump_threading::can_thread(function, block)
            || predecessors.iter().any(|&from| dominators.is_back_edge(from, block))
        {
            return None;
        }
        predecessors.iter().enumerate().find_map(|(edge, &from)| {
            Some([
                from,
                block,
                targets[usize::from(!self.through(function, dominators, condition, (block, edge))?)],
            ])
        })
    }

    fn learn(
        &mut self,
        function: &Function,
        dominators: &DominatorTree,
        block: Block,
        value: Value,
        truth: bool,
    ) {
        let mut pending = vec![(value, truth)];
        while let Some((value, truth)) = pending.pop() {
            let inst = &function[value];
            if function.constant_of(value).is_some() || self.at(dominators, value, block).is_some() {
                continue;
            }
            self.0.entry(value).or_default().push((block, truth));
            match (inst.op, truth) {
                (Op::Unary(Unary::Not), _) => pending.push((inst.args[0], !truth)),
                (Op::Binary(Binary::And), true) | (Op::Binary(Binary::Or), false) => {
                    pending.extend(inst.args.iter().map(|&arg| (arg, truth)));
                }
                _ => {}
            }
        }
    }
}

fn round(function: &mut Function, keeps_order: bool) -> bool {
    let mut branches = Vec::new();
    for block in function.block_ids() {
        if let Terminator::Branch(condition, targets) = function[block].terminator {
            for (target, truth) in targets.into_iter().zip([true, false]) {
                let is_own = function[target].predecessors.len() == 1;
                branches.push((
                    if is_own { target } else { function.split_edge(block, target) },
                    condition,
                    truth,
                ));
            }
        }
    }
    let dominators = DominatorTree::new(function);
    branches.retain(|&(block, ..)| dominators.is_reachable(block));
    branches.sort_by_key(|&(block, ..)| dominators.position(block));
    let mut facts = KnownConditions::default();
    branches
        .into_iter()
        .for_each(|(block, condition, truth)| facts.learn(function, &dominators, block, condition, truth));

    let constants = [0, 1].map(|bits| function.constant(Type::Bool, bits));
    let mut changed = false;
    let mut propagate = |value: &mut Value, block: Block| {
        if let Some(truth) = facts.at(&dominators, *value, block) {
            *value = constants[usize::from(truth)];
            changed = true;
        }
    };
    for &block in &dominators.order {
        let data = &mut function.blocks[block.index()];
        for value in data.values() {
            let inst = &mut function.insts[value.index()];
            for (index, arg) in inst.args.iter_mut().enumerate() {
                propagate(arg, if inst.op == Op::Phi { data.predecessors[index] } else { block });
            }
        }
        if let Terminator::Branch(condition, _) = &mut data.terminator {
            propagate(condition, block);
        }
    }
    let found = dominators
        .order
        .iter()
        .filter(|_| !keeps_order)
        .filter_map(|&block| facts.threadable_edge(function, &dominators, block));
    for [from, block, to] in found.take(THREADING_BUDGET / function.insts.len()).collect::<Vec<_>>() {
        jump_threading::thread_edge(function, from, block, to);
        changed = true;
    }
    changed
}
