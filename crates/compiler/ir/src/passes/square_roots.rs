//! Recognises the instruction sequence that compilers emit for a binary32 square root, and replaces it by `Sqrt`.
//!
//! It scales a tiny operand up, takes the approximate root `s`, and moves to a neighbour of `s` if the remainder against
//! that neighbour says so. It then scales back, and passes zeros and infinity through. LLVM emits this for a correctly
//! rounded root, which is what `Sqrt` is.
//!
//! It declines a sequence in which a step is missing, is flushed or has other constants, since that may round
//! differently.

use crate::{Binary, Compare, Expr, Function, Math, Op, Unary};

/// Operands below 2^-96 are scaled by 2^32, and their roots by 2^-16.
const TINY: u64 = 0x0f80_0000;
const SCALE_UP: u64 = 0x4f80_0000;
const SCALE_DOWN: u64 = 0x3780_0000;
/// Both zeros and plus infinity, as classes.
const PASSED_THROUGH: u64 = 0x260;

pub fn recognize(function: &mut Function) {
    if function.contains(|op| op == Op::Math(Math::ApproximateSqrt)) {
        function.rewrite(|expr| Some(operand_of_root(expr)?.unary(Unary::Sqrt)));
    }
}

fn operand_of_root<'b>(expr: Expr<'b>) -> Option<Expr<'b>> {
    let [is_special, scaled, unscaled_root] = expr.arguments_of(Op::Select)?;
    let [classified, classes] = is_special.arguments_of(Op::Math(Math::Class))?;
    let (is_tiny, operand) = scaled.as_scaled_if(SCALE_UP)?;
    let (was_tiny, root) = unscaled_root.as_scaled_if(SCALE_DOWN)?;
    let [is_low, above, rest] = root.arguments_of(Op::Select)?;
    let [is_high, below, rough] = rest.arguments_of(Op::Select)?;
    let [zero, remainder_above] = is_low.arguments_of(Op::Compare(Compare::FloatLess))?;
    let [remainder_below, other_zero] = is_high.arguments_of(Op::Compare(Compare::FloatLessEqual))?;
    let is_step = |remainder: Expr<'b>, neighbour: Expr<'b>, distance: u32| {
        neighbour.with_constant(Binary::Add) == Some((rough, distance.into()))
            && remainder.arguments_of(Op::Fma).is_some_and(|[a, b, c]| {
                a.as_unary(Unary::FloatNegate) == Some(neighbour) && b == rough && c == scaled
            })
    };
    let is_whole = classified == scaled
        && classes.constant() == Some(PASSED_THROUGH)
        && is_tiny == was_tiny
        && is_tiny.as_float_below(TINY) == Some(operand)
        && rough.arguments_of(Op::Math(Math::ApproximateSqrt)) == Some([scaled])
        && zero.is_zero()
        && other_zero.is_zero()
        && is_step(remainder_above, above, 1)
        && is_step(remainder_below, below, u32::MAX);
    is_whole.then_some(operand)
}
