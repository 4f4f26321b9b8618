//! Which values are the same in every lane, active or not.

use super::Uses;
use crate::{Coherence, Function, Input, Op, Space, Value};

pub struct Uniformity {
    varying: Vec<bool>,
}

impl Uniformity {
    /// Branches are uniform, so a value varies only by its operation or through an argument.
    pub fn new(function: &Function) -> Self {
        let mut varying: Vec<bool> =
            function.insts.iter().map(|inst| always_varies(function, inst.op)).collect();
        Uses::new(function).spread(&mut varying, |user| !always_uniform(function[user].op));
        Self { varying }
    }

    /// Takes in the values made since the last look. New phis count as varying.
    pub fn extend(&mut self, function: &Function) {
        for inst in &function.insts[self.varying.len()..] {
            let through_argument =
                inst.args.iter().any(|arg| self.varying.get(arg.index()).is_none_or(|&varies| varies));
            let varies = always_varies(function, inst.op)
                || inst.op == Op::Phi
                || through_argument && !always_uniform(inst.op);
            self.varying.push(varies);
        }
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        !self.varying[value.index()]
    }
}

fn always_varies(function: &Function, op: Op) -> bool {
    match op {
        // Strips can read different values from one address, as they read it at different times.
        Op::Load(access) if function.in_strips => access.space == Space::Scratch,
        Op::Load(access) => !matches!(access.coherence, Coherence::Scalar | Coherence::Invariant),
        Op::Probe(_) => true,
        Op::Clock => !function.in_strips,
        Op::Phi => function.branches_diverge,
        Op::Input(input) => matches!(input, Input::WorkItemId(_) | Input::LaneId | Input::Launched),
        _ => matches!(
            op,
            Op::LaneBit | Op::WriteLane | Op::Shuffle | Op::Atomic(..) | Op::Pattern(_) | Op::Address { .. }
        ),
    }
}

fn always_uniform(op: Op) -> bool {
    matches!(op, Op::Ballot | Op::Any | Op::LocalAny(_) | Op::Differs | Op::FirstLane | Op::ReadLane)
}
