//! Finds which values are *uniform*: the same in every lane, active or not.
//!
//! Branches are uniform, so a value varies only because of its operation or an argument. At [`Stage::Threads`] branches
//! diverge, so every phi varies too. At [`Stage::Strips`] the lanes are those of one strip.

use super::Uses;
use crate::{Coherence, Function, Input, Op, Space, Stage, Value, register};

pub struct Uniformity {
    varying: Vec<bool>,
}

impl Uniformity {
    pub fn new(function: &Function) -> Self {
        let mut varying: Vec<bool> =
            function.insts.iter().map(|inst| always_varies(function, inst.op)).collect();
        Uses::new(function).spread(&mut varying, |user| !always_uniform(function[user].op));
        Self { varying }
    }

    /// Adds the values that were created since the last call. New phis count as varying.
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
        _ if function.lanes == 1 => false,
        // A strip reads a uniform address once. Other strips may get other values, as they read it at other times.
        Op::Load(access) if function.stage == Stage::Strips => access.space == Space::Scratch,
        Op::Load(access) => !matches!(access.coherence, Coherence::Scalar | Coherence::Invariant),
        Op::Probe(_) | Op::Relayout(_) | Op::MatrixProduct(_) => true,
        Op::ReadRegister(number) => !register::is_scalar(number),
        Op::Clock => function.stage != Stage::Strips,
        Op::Phi => function.stage == Stage::Threads,
        Op::Input(input) => matches!(input, Input::WorkItemId(_) | Input::LaneId | Input::Launched),
        _ => matches!(
            op,
            Op::LaneBit | Op::WriteLane | Op::Shuffle | Op::Atomic(..) | Op::Pattern(_) | Op::Address { .. }
        ),
    }
}

fn always_uniform(op: Op) -> bool {
    use Op::*;
    matches!(op, Ballot | Any | LocalAny(_) | Differs | FirstLane | ReadLane | Screen(_))
}
