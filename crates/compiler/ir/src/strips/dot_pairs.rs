//! Joins two dot products of bytes into one of `I64`s, where one adds to the other and each factor's two dwords are
//! neighbours in a load. The code generator then need not sort a strip's dwords into low and high ones.
//!
//! The sums wrap, so their order makes no difference.

use crate::{Expr, Function, Math, Op};

pub fn join(function: &mut Function) {
    function.rewrite(|expr| {
        let op @ Op::Math(Math::DotSigned | Math::DotUnsigned | Math::DotMixed) = expr.op() else {
            return None;
        };
        let [a, b, inner] = expr.arguments_of(op)?;
        let [other_a, other_b, addend] = inner.arguments_of(op)?;
        let factors = [([a, other_a], [b, other_b]), ([other_a, a], [other_b, b])];
        let (a, b) = factors.into_iter().find(|&(a, b)| are_neighbours(a) && are_neighbours(b))?;
        Some(expr.builder.emit(op, expr.ty(), &[a[0].pack(a[1]), b[0].pack(b[1]), addend]))
    });
}

fn are_neighbours([low, high]: [Expr<'_>; 2]) -> bool {
    let is_next = matches!((low.op(), high.op()), (Op::Part(first), Op::Part(second)) if first % 2 == 0 && second == first + 1);
    is_next && low.ty() == high.ty() && low.ty().bytes() == 4 && low.arg(0) == high.arg(0)
}
