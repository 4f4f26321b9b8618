//! Removes redundant fences, since each makes a GPU wait for all its accesses.
//!
//! If no access lies between them, a full fence orders everything that a later fence of the same or a narrower scope
//! would. A barrier does the same for the workgroup's scope.
//!
//! It looks only within a block.

use crate::{Function, Op, Scope};

pub fn remove(function: &mut Function) {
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
