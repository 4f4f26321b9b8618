//! Recognises the instruction sequence that compilers emit for a float division, and replaces it by `FloatDiv`.
//!
//! With `d` and `n` for the operands after `DivScale`, the steps are these. Each multiply-add is fused.
//!
//! - `r = 1 / d` roughly, then `r += (1 - d * r) * r`, once for binary32 and twice for binary64.
//! - `q = n * r`, then `q += (n - d * q) * r`, twice for binary32 and once for binary64. The last of these is a
//!   `DivFmas`.
//! - `DivFixup`, for the sign and the special cases.
//!
//! LLVM emits them for a correctly rounded division, which is what `FloatDiv` is. Scaling keeps every step but the
//! remainders `n - d * q` from being denormal, so flushing any other step changes nothing. A flush of the result is
//! kept.
//!
//! It declines a sequence in which a step is missing or has other operands, or a remainder is flushed, since that may
//! round differently.

use crate::{Binary, Expr, Function, Math, Op, Type, Unary};

pub fn recognize(function: &mut Function) {
    function.rewrite(|expr| {
        let [result, denominator, numerator] = expr.arguments_of(Op::Math(Math::DivFixup))?;
        let last_step = unflushed(result).arguments_of(Op::Math(Math::DivFmas))?;
        Operands { denominator, numerator }.end_in(last_step).then(|| {
            let quotient = numerator.fdiv(denominator);
            if unflushed(result) == result { quotient } else { quotient.math(Math::FlushDenormal, &[]) }
        })
    });
}

fn unflushed(expr: Expr<'_>) -> Expr<'_> {
    expr.arguments_of(Op::Math(Math::FlushDenormal)).map_or(expr, |[inner]| inner)
}

fn either_way<'b>(a: Expr<'b>, b: Expr<'b>, holds: impl Fn(Expr<'b>, Expr<'b>) -> bool) -> bool {
    holds(a, b) || holds(b, a)
}

/// Whether `expr` is `previous + error * factor`, where `is_step(error, factor, previous)`.
fn is_correction<'b>(expr: Expr<'b>, is_step: impl Fn(Expr<'b>, Expr<'b>, Expr<'b>) -> bool) -> bool {
    unflushed(expr).arguments_of(Op::Fma).is_some_and(|[a, b, previous]| {
        either_way(a, b, |error, factor| is_step(error, unflushed(factor), unflushed(previous)))
    })
}

#[derive(Clone, Copy)]
struct Operands<'b> {
    denominator: Expr<'b>,
    numerator: Expr<'b>,
}

impl<'b> Operands<'b> {
    /// Whether these are the arguments of the `DivFmas` that ends the whole sequence.
    fn end_in(self, [a, b, quotient, flag]: [Expr<'b>; 4]) -> bool {
        let (reciprocal_steps, quotient_steps) = if quotient.ty() == Type::I32 { (1, 1) } else { (2, 0) };
        let quotient = unflushed(quotient);
        self.scales(flag, Math::DivScaleFlag, self.numerator)
            && either_way(a, b, |remainder, reciprocal| {
                self.is_remainder(remainder, quotient)
                    && self.is_reciprocal(reciprocal, reciprocal_steps)
                    && self.is_quotient(quotient, unflushed(reciprocal), quotient_steps)
            })
    }

    fn scales(self, expr: Expr<'b>, op: Math, operand: Expr<'b>) -> bool {
        unflushed(expr).arguments_of(Op::Math(op)) == Some([operand, self.denominator, self.numerator])
    }

    /// If `expr` is `c - d * estimate`, returns `c`.
    fn minuend(self, expr: Expr<'b>, estimate: Expr<'b>) -> Option<Expr<'b>> {
        let [a, b, minuend] = expr.arguments_of(Op::Fma)?;
        let is_minus_d = |factor: Expr<'b>| {
            let negated = unflushed(factor).as_unary(Unary::FloatNegate);
            negated.is_some_and(|scaled| self.scales(scaled, Math::DivScale, self.denominator))
        };
        either_way(a, b, |a, b| is_minus_d(a) && unflushed(b) == estimate).then_some(minuend)
    }

    fn is_remainder(self, expr: Expr<'b>, quotient: Expr<'b>) -> bool {
        self.minuend(expr, quotient).is_some_and(|scaled| self.scales(scaled, Math::DivScale, self.numerator))
    }

    fn is_reciprocal(self, expr: Expr<'b>, steps: u32) -> bool {
        if steps == 0 {
            return unflushed(expr)
                .arguments_of(Op::Math(Math::Reciprocal))
                .is_some_and(|[scaled]| self.scales(scaled, Math::DivScale, self.denominator));
        }
        is_correction(expr, |error, factor, previous| {
            factor == previous
                && self.minuend(unflushed(error), previous) == Some(expr.builder.float(expr.ty(), 1.0))
                && self.is_reciprocal(previous, steps - 1)
        })
    }

    fn is_quotient(self, expr: Expr<'b>, reciprocal: Expr<'b>, steps: u32) -> bool {
        if steps == 0 {
            return expr.as_binary(Binary::FloatMul).is_some_and(|(a, b)| {
                either_way(a, b, |a, b| {
                    self.scales(a, Math::DivScale, self.numerator) && unflushed(b) == reciprocal
                })
            });
        }
        is_correction(expr, |remainder, factor, previous| {
            factor == reciprocal
                && self.is_remainder(remainder, previous)
                && self.is_quotient(previous, reciprocal, steps - 1)
        })
    }
}
