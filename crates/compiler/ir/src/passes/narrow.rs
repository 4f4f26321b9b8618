//! Narrows 64-bit arithmetic to 32 bits where only the low half is used. Compilers emit such code for a 32-bit
//! `a * b + c`.
//!
//! The low half of a sum, difference, product, `And`, `Or` or left shift by less than 32 depends only on the low halves
//! of its operands. The high half becomes zero. Nothing sees that, because every user truncates the value or is
//! narrowed itself.
//!
//! It declines a value with any other user, including a phi, and operations that move high bits down.

use crate::analysis::Uses;
use crate::{Binary, Expr, Function, Op, Type, Unary};

pub fn narrow(function: &mut Function) {
    let uses = Uses::new(function);
    let mut low_only = vec![false; function.insts.len()];
    for value in function.values().rev() {
        let wants_low =
            |user: &crate::Value| low_only[user.index()] || function[*user].op == Op::Unary(Unary::Truncate);
        low_only[value.index()] = function[value].ty == Type::I64
            && matches!(
                function[value].op,
                Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::And | Binary::Or)
            )
            && uses.of(value).iter().all(wants_low);
    }
    function.rewrite(|expr| {
        let low = |index: usize| low_half(expr.arg(index));
        let Op::Binary(op) = expr.op() else { return None };
        low_only[expr.value.index()].then(|| low(0).binary(op, low(1)).resize(Type::I64))
    });
}

/// Looks through a left shift, since folding turns a product with a power of two into one.
fn low_half(whole: Expr<'_>) -> Expr<'_> {
    match whole.with_constant(Binary::ShiftLeft) {
        Some((shifted, count @ ..32)) => shifted.low() << count,
        _ => whole.low(),
    }
}
