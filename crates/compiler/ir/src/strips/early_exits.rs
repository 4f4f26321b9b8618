//! Lets a strip end before a barrier, if it would do nothing after it. A strip that has ended is not waited for, so the
//! others pass the barrier just as before, and this one need not be resumed.
//!
//! The barrier moves down past a branch, one side of which only returns. It declines if the branch's condition depends
//! on anything after the barrier, or if anything between them has an effect.

use crate::{Block, Function, Op, Scope, Terminator, Value};

pub fn sink_barriers(function: &mut Function) {
    for block in function.block_ids() {
        let Terminator::Branch(condition, targets) = function[block].terminator else { continue };
        let body = &function[block].body;
        let is_passed = |value: &Value| {
            !function[*value].op.has_effect() || function[*value].op == Op::Fence(Scope::Workgroup)
        };
        let Some(start) = body.iter().rposition(|value| !is_passed(value)) else { continue };
        let moved: Vec<Value> = body[start..].iter().copied().filter(|&value| value != condition).collect();
        let test = &function[condition];
        let stays = !body[start..].contains(&condition)
            || (test.op.is_arithmetic() || test.op == Op::Any)
                && !test.args.iter().any(|arg| moved.contains(arg));
        let Some(ending) = targets.iter().position(|&to| only_returns(function, to)) else { continue };
        if function[body[start]].op == Op::Barrier && stays {
            let side = function.split_edge(block, targets[1 - ending]);
            let was_after = function[block].body.drain(start..).any(|value| value == condition);
            function[block].body.extend(was_after.then_some(condition));
            moved.iter().for_each(|&value| function[value].block = side);
            function[side].body = moved;
        }
    }
}

fn only_returns(function: &Function, block: Block) -> bool {
    let is_empty = |block: Block| function[block].values().next().is_none();
    match function[block].terminator {
        Terminator::Jump(next) => {
            is_empty(block) && is_empty(next) && function[next].terminator == Terminator::Return
        }
        _ => is_empty(block) && function[block].terminator == Terminator::Return,
    }
}
