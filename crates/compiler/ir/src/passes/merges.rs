//! Lets each use bypass the merge with a register's old value, where no lane that matters can see it.
//!
//! Each varying value has a *demand*: the lanes in which it can change what the kernel does, as a function of
//! [`MaskFacts`]' atoms. An access demands its address and data inside its mask, arithmetic passes its own demand
//! on, and a choice splits it by the condition. Demands only grow, and one that is too hard to work out is every
//! lane.
//!
//! An argument is replaced by one that equals it in the lanes that its use demands, or by `Undefined` if there are
//! none. The replacement was already demanded there, through the merge. So, by induction over a run, each value
//! keeps its bits in its demanded lanes. Uniform values, and the masks of accesses, keep theirs in every lane.
//!
//! What reads other lanes (`Ballot`, `ReadLane`, `Shuffle`), or is not listed here, demands them all. So does
//! `FirstLane` unless its mask is known to have a lane, and a divisor, which must not be zero in any.

use crate::analysis::{Bdd, Flow, MaskFacts, Uniformity};
use crate::{Binary, Function, Op, Type, Value};

/// After this many sweeps, a demand that still grows becomes every lane.
const PATIENT_SWEEPS: usize = 6;
/// How many merges one use may step through.
const MAX_BYPASSED: usize = 64;

pub fn bypass(function: &mut Function) {
    let constants = [0, 1].map(|bits| function.constant(Type::Bool, bits));
    let flow = Flow::new(function);
    let mut demand = Demand {
        facts: MaskFacts::new(function, &flow),
        uniformity: Uniformity::new(function),
        lanes: vec![Bdd::FALSE; function.insts.len()],
        function,
    };
    demand.solve(&flow);
    let mut changes = Vec::new();
    for user in function.values() {
        for (index, &arg) in function[user].args.iter().enumerate() {
            if !demand.uniformity.is_uniform(arg) {
                let lanes = demand.of_argument(user, index);
                let source = (lanes != Bdd::FALSE
                    || !function[user].op.is_arithmetic() && function[user].op != Op::Phi)
                    .then(|| demand.source(arg, lanes, constants));
                changes.extend((source != Some(arg)).then_some((user, index, source)));
            }
        }
    }
    for (user, index, source) in changes {
        let ty = function[function[user].args[index]].ty;
        function[user].args[index] = source.unwrap_or_else(|| function.floating(Op::Undefined, ty));
    }
    function
        .rewrite(|expr| (expr.op() == Op::Merge && expr.arg(2).op() == Op::Undefined).then(|| expr.arg(1)));
}

/// For each varying value, the lanes in which it can change what the kernel does.
struct Demand<'f> {
    function: &'f Function,
    facts: MaskFacts,
    uniformity: Uniformity,
    lanes: Vec<Bdd>,
}

impl Demand<'_> {
    fn solve(&mut self, flow: &Flow) {
        let function = self.function;
        let mut stale = vec![true; function.insts.len()];
        for sweep in 0.. {
            let mut changed = false;
            for user in flow.order.iter().rev().flat_map(|&block| function[block].values().rev()) {
                if !std::mem::take(&mut stale[user.index()]) {
                    continue;
                }
                for (index, &arg) in function[user].args.iter().enumerate() {
                    let known = self.lanes[arg.index()];
                    if known == Bdd::TRUE || self.uniformity.is_uniform(arg) {
                        continue;
                    }
                    let lanes = self.of_argument(user, index);
                    let lanes = self.facts.as_seen_from(arg, lanes);
                    let both = self.facts.diagrams.or(known, lanes).unwrap_or(Bdd::TRUE);
                    if both != known {
                        self.lanes[arg.index()] = if sweep < PATIENT_SWEEPS { both } else { Bdd::TRUE };
                        stale[arg.index()] = true;
                        changed = true;
                    }
                }
            }
            if !changed {
                return;
            }
        }
    }

    fn of_argument(&mut self, user: Value, index: usize) -> Bdd {
        let inst = &self.function[user];
        let wanted = self.lanes[user.index()];
        let mask = |facts: &MaskFacts| facts.of(inst.args[0]);
        match (inst.op, index) {
            (Op::Phi, _) => self.facts.before_edge(self.function, inst.block, index, wanted),
            (Op::Merge | Op::Select, 1) => {
                let mask = mask(&self.facts);
                self.facts.diagrams.and(wanted, mask).unwrap_or(wanted)
            }
            (Op::Merge | Op::Select, 2) => {
                let mask = mask(&self.facts);
                self.facts.diagrams.without(wanted, mask).unwrap_or(wanted)
            }
            // Only one side may rely on the other: were both wrong where both are false, so could the result be.
            (Op::Binary(Binary::And), _)
                if inst.ty == Type::Bool && self.is_later(inst.args[index], inst.args[1 - index]) =>
            {
                let other = self.facts.of(inst.args[1 - index]);
                self.facts.diagrams.and(wanted, other).unwrap_or(wanted)
            }
            (Op::FirstLane, 1) if !self.facts.has_lane(inst.args[0], inst.block) => Bdd::TRUE,
            (Op::Binary(Binary::DivUnsigned), 1) => Bdd::TRUE,
            (Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::Any | Op::FirstLane, 1..) => mask(&self.facts),
            (Op::Math(_) | Op::Part(_) | Op::WriteLane, _) | (Op::Shuffle, 1) => wanted,
            (op, _) if op.is_arithmetic() => wanted,
            _ => Bdd::TRUE,
        }
    }

    /// EXEC is known before the conditions that narrow it. Values are numbered in order, floating ones last.
    fn is_later(&self, value: Value, than: Value) -> bool {
        let rank = |value: Value| (!self.function[value].op.is_floating(), value);
        rank(value) > rank(than)
    }

    /// A simpler value that equals `value` in `lanes`.
    fn source(&mut self, mut value: Value, lanes: Bdd, [no, yes]: [Value; 2]) -> Value {
        for _ in 0..MAX_BYPASSED {
            let inst = &self.function[value];
            let mut decided = |condition: Value| {
                let condition = self.facts.of(condition);
                let diagrams = &mut self.facts.diagrams;
                if diagrams.implies(lanes, condition) {
                    Some(true)
                } else {
                    diagrams.excludes(lanes, condition).then_some(false)
                }
            };
            if inst.ty == Type::Bool
                && let Some(answer) = decided(value)
            {
                return if answer { yes } else { no };
            }
            let next = match inst.op {
                Op::Merge | Op::Select => {
                    decided(inst.args[0]).map(|taken| inst.args[if taken { 1 } else { 2 }])
                }
                Op::Binary(op @ (Binary::And | Binary::Or)) if inst.ty == Type::Bool => (0..2)
                    .find(|&side| decided(inst.args[side]) == Some(op == Binary::And))
                    .map(|side| inst.args[1 - side]),
                _ => None,
            };
            let Some(next) = next else { break };
            value = next;
        }
        value
    }
}
