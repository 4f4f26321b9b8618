//! The steps of a float division. They scale the operands away from the ends of the range, and back.
//!
//! The thresholds are those that AMD's emulator, rocjitsu, records from gfx1100 and gfx1201.

use super::fields::{bias, is_tiny};
use crate::{Expr, Type};

/// The exponent of the factor by which operands are scaled.
fn step(float: Expr<'_>) -> i32 {
    if float.ty() == Type::I32 { 64 } else { 128 }
}

/// Returns `value`, which is one of the two operands, after scaling. Also returns whether the quotient must be scaled
/// back.
pub(super) fn scale<'b>(value: Expr<'b>, denominator: Expr<'b>, numerator: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    let ty = value.ty();
    let bias = bias(value);
    let (far, least_numerator) = if ty == Type::I32 { (96, 25) } else { (768, 54) };
    let factor = |sign: i32| value.builder.float(ty, 2f64.powi(sign * step(value)));
    let up = factor(1);
    let down = factor(-1);
    let one = factor(0);
    let gap = numerator.exponent_field() - denominator.exponent_field();
    let is_huge = gap.gt_signed(far - 1);
    let is_minute = gap.le_signed(-far);
    let is_denominator = value.fabs().equals(denominator.fabs());
    let with_large_denominator = down.unless(is_minute & !is_denominator, one);
    let factor = one
        .unless(numerator.exponent_field().lt_unsigned(least_numerator), up)
        .unless(is_minute, is_denominator.select(one, up))
        .unless(denominator.exponent_field().gt_signed(2 * bias - 2), with_large_denominator)
        .unless(is_tiny(denominator), up)
        .unless(is_huge, is_denominator.select(up, one));
    (value.fmul(factor).unless(denominator.feq(0.0) | numerator.feq(0.0), f64::NAN), is_huge | is_minute)
}

/// `a * b + c`, scaled if `is_scaled`: up if `c` is at least 2 in size, else down. It rounds once.
pub(super) fn scaled_fma<'b>(a: Expr<'b>, b: Expr<'b>, c: Expr<'b>, is_scaled: Expr<'b>) -> Expr<'b> {
    let (up, down) = (2f64.powi(step(a)), 2f64.powi(-step(a)));
    let sum = a.fma(b, c);
    let small = sum.fmul(down);
    // If `small` is denormal, it was rounded twice. That is wrong only if `sum` was a tie and the exact sum lies beyond
    // it.
    let least_denormal = a.builder.constant(a.ty(), 1);
    let dropped = sum.fsub(small.fmul(up));
    let error = a.fmul(up).fma(b, c.fsub(sum).fmul(up));
    let is_tie = dropped.fabs().feq(least_denormal.fmul(up / 2.0));
    let is_past = error.fabs().fgt(0.0) & error.sign().equals(dropped.sign());
    let small = small
        .unless(is_tie & is_past, small.fadd(least_denormal | dropped.sign()))
        .unless(sum.is_infinite(), a.fmul(down).fma(b, c.fmul(down)));
    is_scaled.select(c.fabs().flt(2.0).select(small, sum.fmul(up)), sum)
}

/// Gives the quotient its sign, and handles zeros, infinities, NaNs and underflow.
pub(super) fn fix_up<'b>(quotient: Expr<'b>, denominator: Expr<'b>, numerator: Expr<'b>) -> Expr<'b> {
    let gap = numerator.exponent_field() - denominator.exponent_field();
    let underflows = gap.lt_signed(-bias(quotient) - quotient.fraction_bits() as i32);
    let is_infinite = denominator.feq(0.0) | numerator.is_infinite();
    let is_zero = numerator.feq(0.0) | denominator.is_infinite();
    let size = quotient.is_finite().select(quotient.fabs(), f64::INFINITY);
    let size = size.unless(underflows | is_zero, 0).unless(is_infinite, f64::INFINITY);
    let is_nan = is_infinite & is_zero | denominator.is_nan() | numerator.is_nan();
    (size | (denominator ^ numerator).sign()).unless(is_nan, f64::NAN)
}
