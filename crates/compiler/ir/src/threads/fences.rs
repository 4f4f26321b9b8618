//! Drops the fences that add nothing, since each costs a GPU a wait for all its accesses.
//!
//! A full fence orders all that a later one of no wider scope would, if no access lies between. A barrier does so for
//! the workgroup. It looks only within a block.

use crate::{Function, Op, Scope};

pub fn drop_implied(function: &mut Function) {
    let insts = &function.insts;
    for block in &mut function.blocks {
        let mut fenced = None;
        block.body.retain(|value| match insts[value.index()].op {
            Op::Fence(scope) | Op::Release(scope) if fenced >= Some(scope as u8) => false,
            op => {
                fenced = match op {
                    Op::Fence(scope) => Some(scope as u8),
                    Op::Barrier => Some(Scope::Workgroup as u8),
                    _ => fenced.filter(|_| op.is_pure()),
                };
                true
            }
        });
    }
}
