//! Which uniform values stay the same across a wave when its strips skip code by themselves.
//!
//! Compilers branch on an empty EXEC only to save time, so a strip may take such a branch when its own
//! lanes are off. What it then holds is right for its active lanes, but may not be what other strips hold.

use super::{Flow, Uses};
use crate::{Function, Op, Value};

pub struct Steadiness {
    unsteady: Vec<bool>,
}

impl Steadiness {
    pub fn new(function: &Function, flow: &Flow) -> Self {
        let mut unsteady = vec![false; function.insts.len()];
        for value in function.values() {
            unsteady[value.index()] = Self::deciding_test(function, flow, value).is_some();
        }
        let across_lanes = |op: Op| matches!(op, Op::Ballot | Op::Any | Op::FirstLane | Op::ReadLane);
        Uses::new(function).spread(&mut unsteady, |user| !across_lanes(function[user].op));
        Self { unsteady }
    }

    /// False for a value made since the analysis.
    pub fn is_steady(&self, value: Value) -> bool {
        self.unsteady.get(value.index()) == Some(&false)
    }

    /// Whether a value tests a mask for having any lane, which each strip may do alone.
    pub fn is_mask_test(function: &Function, value: Value) -> bool {
        function[value].op == Op::Any && function.constant_of(function[value].args[1]) == Some(1)
    }

    /// The mask test that a value is, or whose branch joins at the value's phi.
    pub fn deciding_test(function: &Function, flow: &Flow, value: Value) -> Option<Value> {
        let inst = &function[value];
        let test = if inst.op == Op::Phi {
            let mut forward =
                function[inst.block].predecessors.iter().filter(|&&from| !flow.retreats(from, inst.block));
            forward.nth(1)?;
            function[flow.parent(inst.block)?].terminator.condition()?
        } else {
            value
        };
        Self::is_mask_test(function, test).then_some(test)
    }
}
