//! Finds the accesses that leave LDS on purpose.
//!
//! The hardware gives zeros for a read outside LDS, and drops a write. Assembly kernels use that to clear registers and
//! to turn lanes off: they *park* the address at a constant far past the end. No index that has gone wrong looks like
//! that, so a far address is excused only where it can be that constant, chosen whole and not added to an index.

use std::ops::Range;

use coxa_ir::{Binary, Expr, Function, Op, Value};

/// Past any LDS, and short of the addresses that are just below zero.
const FAR: Range<u32> = 1 << 20..1 << 31;
/// The most instructions that are looked at for one address.
const BUDGET: usize = 32;

pub fn may_be_parked(function: &Function, address: Value) -> bool {
    let mut seen = vec![address];
    for index in 0..BUDGET {
        let Some(&value) = seen.get(index) else { break };
        let args = &function[value].args;
        let sources = match function[value].op {
            Op::Const(bits) if FAR.contains(&(bits as u32)) => return true,
            Op::Phi => &args[..],
            Op::Merge | Op::Select => &args[1..],
            Op::Binary(Binary::Add | Binary::Xor) if function.constant_of(args[1]).is_some() => &args[..1],
            _ => &[],
        };
        let new: Vec<Value> = sources.iter().copied().filter(|source| !seen.contains(source)).collect();
        seen.extend(new);
    }
    false
}

/// The lanes of an access whose addresses are not far.
pub fn other_lanes(access: Expr<'_>) -> Expr<'_> {
    access.arg(0) & (access.arg(1) - FAR.start).gt_unsigned(FAR.end - FAR.start - 1)
}
