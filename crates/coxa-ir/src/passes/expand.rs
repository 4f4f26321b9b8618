//! Defines each [`Math`] operation by simpler ones, so that every engine computes the same bits.

use crate::{Expr, Function, Math, Op};

/// Replaces each `Math` operation for which `native` is false.
pub fn expand(function: &mut Function, native: impl Fn(Math, crate::Type) -> bool) {
    while function.rewrite(|expr| match expr.op() {
        Op::Math(op) if !native(op, expr.arg(0).ty()) => definition(op, &expr.args()),
        _ => None,
    }) {}
}

fn definition<'b>(op: Math, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    Some(match (op, args) {
        (Math::Carry, &[a, b]) => (a + b).lt_unsigned(a),
        (Math::AddWithCarry, &[a, b, carry]) => a + b + carry.resize(a.ty()),
        (Math::SubWithBorrow, &[a, b, borrow]) => a - b - borrow.resize(a.ty()),
        _ => return None,
    })
}
