//! Turns the steps by which compilers divide floats back into a division.

use crate::{Expr, Function, Math, Op, Unary};

pub fn recognize(function: &mut Function) {
    function.rewrite(|expr| {
        let [quotient, denominator, numerator] = math(expr, Math::DivFixup)?;
        is_refined_quotient(quotient, denominator, numerator)?.then(|| numerator.fdiv(denominator))
    });
}

fn arguments<const COUNT: usize>(expr: Expr<'_>, op: Op) -> Option<[Expr<'_>; COUNT]> {
    (expr.op() == op).then(|| std::array::from_fn(|index| unflushed(expr.arg(index))))
}

fn math<const COUNT: usize>(expr: Expr<'_>, op: Math) -> Option<[Expr<'_>; COUNT]> {
    (expr.op() == Op::Math(op)).then(|| std::array::from_fn(|index| expr.arg(index)))
}

/// Scaling keeps the steps clear of denormals, so flushing them changes nothing.
fn unflushed(expr: Expr<'_>) -> Expr<'_> {
    math(expr, Math::FlushDenormal).map_or(expr, |[inner]| inner)
}

/// Checks the last step: `quotient + remainder * reciprocal`, with the remainder of these operands, scaled.
fn is_refined_quotient<'b>(result: Expr<'b>, denominator: Expr<'b>, numerator: Expr<'b>) -> Option<bool> {
    let [remainder, reciprocal, quotient, flag] = arguments(unflushed(result), Op::Math(Math::DivFmas))?;
    let [a, b, scaled_numerator] = arguments(remainder, Op::Fma)?;
    let scaled_denominator = unflushed(if a == quotient { b } else { a }.as_unary(Unary::FloatNegate)?);
    let operands = |first: Expr<'b>| Some([first, denominator, numerator]);
    Some(
        (a == quotient || b == quotient)
            && reciprocal.op() == Op::Fma
            && math(flag, Math::DivScaleFlag) == operands(numerator)
            && math(scaled_numerator, Math::DivScale) == operands(numerator)
            && math(scaled_denominator, Math::DivScale) == operands(denominator),
    )
}
