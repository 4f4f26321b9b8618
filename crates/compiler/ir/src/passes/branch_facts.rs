//! Beyond a branch, its condition is a constant, and so is all that it was made from. For threads this turns masks
//! back into branches, since a thread that has passed the test of a mask is in that mask.
//!
//! Each edge of a branch gets a block of its own, and a fact holds wherever that block dominates. The condition's
//! definition dominates the branch, so it cannot run again on the way there without the branch running again too. A
//! phi's argument is judged at the end of its predecessor. Whatever takes a branch together (a wave, a strip or one
//! thread) has one value of the condition, so the fact holds in all its lanes.
//!
//! It learns nothing from a false `And` or a true `Or`, and nothing about single lanes from an `Any`. A fact ends
//! where paths join, but for the edges that [`shortcuts`] sends round the join.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Observer, Pass, shortcuts};
use crate::analysis::Flow;
use crate::{Binary, Block, Function, Op, Terminator, Type, Unary, Value};

/// Each round can settle the masks of loops one deeper.
const MAX_ROUNDS: usize = 8;
/// Each shortcut looks at every instruction. This bounds their product in a round.
const SHORTCUT_BUDGET: usize = 1 << 21;

/// With `keeps_order`, what the wave ran in turn does not become two sides of one branch, which run in any order.
pub fn unmask_threads(function: &mut Function, keeps_order: bool, observer: &mut Observer<'_>) {
    Pass::DivergentBranches.run(function, observer, |function| {
        function.branches_diverge = true;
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

/// Leaves the branches as they are.
pub fn settle(function: &mut Function) {
    round(function, true);
}

/// For each boolean, the blocks from which on it is known, and what it is there.
#[derive(Default)]
struct Facts(FxHashMap<Value, SmallVec<[(Block, bool); 2]>>);

impl Facts {
    fn at(&self, flow: &Flow, value: Value, block: Block) -> Option<bool> {
        self.0.get(&value)?.iter().find(|(from, _)| flow.dominates(*from, block)).map(|&(_, truth)| truth)
    }

    /// What a boolean will be in `block`, on coming by this edge.
    fn through(
        &self,
        function: &Function,
        flow: &Flow,
        value: Value,
        (block, edge): (Block, usize),
    ) -> Option<bool> {
        let (inst, from) = (&function[value], function[block].predecessors[edge]);
        let outside = |value: Value| {
            function.constant_of(value).map(|bits| bits != 0).or_else(|| self.at(flow, value, from))
        };
        let arg = |index: usize| self.through(function, flow, inst.args[index], (block, edge));
        match inst.op {
            _ if inst.block != block => outside(value),
            Op::Phi => outside(inst.args[edge]),
            Op::Unary(Unary::Not) => arg(0).map(|truth| !truth),
            Op::Binary(op @ (Binary::And | Binary::Or)) => {
                let (decisive, sides) = (op == Binary::Or, [arg(0), arg(1)]);
                if sides.contains(&Some(decisive)) { Some(decisive) } else { sides[0].and(sides[1]) }
            }
            _ => None,
        }
    }

    /// An edge into `block` that decides its branch, as the blocks before and after.
    fn shortcut(&self, function: &Function, flow: &Flow, block: Block) -> Option<[Block; 3]> {
        let Terminator::Branch(condition, targets) = function[block].terminator else { return None };
        let predecessors = &function[block].predecessors;
        if !shortcuts::can_bypass(function, block)
            || predecessors.iter().any(|&from| flow.retreats(from, block))
        {
            return None;
        }
        predecessors.iter().enumerate().find_map(|(edge, &from)| {
            Some([
                from,
                block,
                targets[usize::from(!self.through(function, flow, condition, (block, edge))?)],
            ])
        })
    }

    fn learn(&mut self, function: &Function, flow: &Flow, block: Block, value: Value, truth: bool) {
        let mut pending = vec![(value, truth)];
        while let Some((value, truth)) = pending.pop() {
            let inst = &function[value];
            if function.constant_of(value).is_some() || self.at(flow, value, block).is_some() {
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
    let flow = Flow::new(function);
    branches.retain(|&(block, ..)| flow.is_reachable(block));
    branches.sort_by_key(|&(block, ..)| flow.position(block));
    let mut facts = Facts::default();
    branches
        .into_iter()
        .for_each(|(block, condition, truth)| facts.learn(function, &flow, block, condition, truth));

    let constants = [0, 1].map(|bits| function.constant(Type::Bool, bits));
    let mut changed = false;
    let mut settle = |value: &mut Value, block: Block| {
        if let Some(truth) = facts.at(&flow, *value, block) {
            *value = constants[usize::from(truth)];
            changed = true;
        }
    };
    for &block in &flow.order {
        let data = &mut function.blocks[block.index()];
        for value in data.values() {
            let inst = &mut function.insts[value.index()];
            for (index, arg) in inst.args.iter_mut().enumerate() {
                settle(arg, if inst.op == Op::Phi { data.predecessors[index] } else { block });
            }
        }
        if let Terminator::Branch(condition, _) = &mut data.terminator {
            settle(condition, block);
        }
    }
    let found = flow
        .order
        .iter()
        .filter(|_| !keeps_order)
        .filter_map(|&block| facts.shortcut(function, &flow, block));
    for [from, block, to] in found.take(SHORTCUT_BUDGET / function.insts.len()).collect::<Vec<_>>() {
        shortcuts::bypass(function, from, block, to);
        changed = true;
    }
    changed
}
