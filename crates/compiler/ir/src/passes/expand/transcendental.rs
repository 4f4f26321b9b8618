//! The functions that the hardware approximates, each within one unit in the last place and without branches.
//!
//! The polynomials are minimax fits for relative error, lowest coefficient first.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use super::fields::{is_converted_integer, is_tiny};
use crate::{Expr, IntoExpr, Math, Op, Type, Unary};

/// (2^x - 1) / x, for x within a half of zero.
const EXP2: [f64; 6] = [LN_2, 0.240226479, 0.0555033247, 0.00961843737, 0.00133988748, 0.000153533585];
/// (log2(1 + x) / x - log2(e)) / x, for 1 + x between the square roots of a half and of two.
const LOG2: [f64; 9] = [
    -0.721347352,
    0.480898234,
    -0.360696612,
    0.288567616,
    -0.239618319,
    0.204598445,
    -0.191054242,
    0.186181684,
    -0.109974518,
];
/// (sin(2πx) / x - 2π) / x² and (cos(2πx) - 1) / x², in powers of x², for x within an eighth of zero.
const SINE: [f64; 3] = [-41.3416732, 81.5939369, -75.4533922];
const COSINE: [f64; 4] = [-19.7392087, 64.9393265, -85.4437417, 59.2459618];

/// Adding it to a small binary32 rounds that to a whole number, which the low bits then hold.
const ROUNDER: f64 = 12_582_912.0;

fn polynomial<'b>(x: Expr<'b>, coefficients: &[f64]) -> Expr<'b> {
    let terms = coefficients.iter().rev().map(|coefficient| coefficient.like(x));
    terms.reduce(|sum, coefficient| sum.fma(x, coefficient)).expect("there are coefficients")
}

/// `x * (leading + y * rest)`, with the leading coefficient held to twice the precision.
fn with_leading_term<'b>(x: Expr<'b>, leading: f64, y: Expr<'b>, rest: &[f64]) -> Expr<'b> {
    x.fma(leading, x.fmul(polynomial(y, rest).fma(y, leading - f64::from(leading as f32))))
}

fn flushed(x: Expr<'_>) -> Expr<'_> {
    if x.ty() == Type::I32 { x.math(Math::FlushDenormal, &[]) } else { x }
}

/// Correctly rounded, since integer division goes wrong if it is ever too large.
pub(super) fn reciprocal(x: Expr<'_>) -> Expr<'_> {
    let quotient = 1.0.like(x).fdiv(flushed(x));
    if is_converted_integer(x) { quotient } else { flushed(quotient) }
}

pub(super) fn sqrt(x: Expr<'_>) -> Expr<'_> {
    flushed(x).unary(Unary::Sqrt)
}

pub(super) fn reciprocal_sqrt(x: Expr<'_>) -> Expr<'_> {
    reciprocal_sqrt_of_any(flushed(x))
}

/// To take a denormal, compilers scale it by 2^24 and the result by 2^12. Powers of four change no rounding here, so
/// this gives the same bits without the scaling.
pub(super) fn unscaled_reciprocal_sqrt(expr: Expr<'_>) -> Option<Expr<'_>> {
    let bits = |float: f32| u64::from(float.to_bits());
    let (was_tiny, result) = expr.as_scaled_if(bits(4096.0)).filter(|_| expr.ty() == Type::I32)?;
    let [scaled] = result.arguments_of(Op::Math(Math::ReciprocalSqrt))?;
    let (is_tiny, x) = scaled.as_scaled_if(bits(16_777_216.0))?;
    (is_tiny == was_tiny && is_tiny.as_float_below(bits(f32::MIN_POSITIVE)) == Some(x))
        .then(|| reciprocal_sqrt_of_any(x))
}

fn reciprocal_sqrt_of_any(x: Expr<'_>) -> Expr<'_> {
    let rough = 1.0.like(x).fdiv(x.unary(Unary::Sqrt));
    if x.ty() == Type::I64 {
        return rough;
    }
    // One Newton step corrects the error of rounding twice. The error is NaN at zero and at infinity, where any
    // positive one keeps the result.
    let error = x.fmul(rough).fneg().fma(rough, 1.0);
    rough.fmul(0.5).fma(error.flt(1.0).select(error, 1.0), rough)
}

pub(super) fn exp2(x: Expr<'_>) -> Expr<'_> {
    let shifted = x.fadd(ROUNDER);
    let fraction = x.fsub(shifted.fsub(ROUNDER));
    let power = polynomial(fraction, &EXP2).fma(fraction, 1.0) + (shifted << 23);
    x.flt(128.0).select(power, x.fadd(f64::INFINITY)).unless(x.flt(-126.0), 0)
}

pub(super) fn log2(x: Expr<'_>) -> Expr<'_> {
    let exponent = (x - FRAC_1_SQRT_2).shr_signed(23);
    let excess = (x - (exponent << 23)).fsub(1.0);
    let logarithm =
        with_leading_term(excess, LOG2_E, excess, &LOG2).fadd(exponent.unary(Unary::SignedToFloat));
    x.flt(f64::INFINITY)
        .select(logarithm, x)
        .unless(x.flt(0.0), f64::NAN)
        .unless(is_tiny(x), f64::NEG_INFINITY)
}

/// The sine of an angle in revolutions, plus `quarters` right angles.
pub(super) fn sine(angle: Expr<'_>, quarters: u32) -> Expr<'_> {
    let fraction = angle.fsub(angle.unary(Unary::RoundEven));
    let shifted = fraction.fma(4.0, ROUNDER);
    let rest = shifted.fsub(ROUNDER).fma(-0.25, fraction);
    let square = rest.fmul(rest);
    let quadrant = shifted + quarters;
    let size = quadrant
        .has(1)
        .select(polynomial(square, &COSINE).fma(square, 1.0), with_leading_term(rest, TAU, square, &SINE));
    // Adding zero makes an exact zero positive.
    (size ^ (quadrant << 30).sign()).fadd(0.0)
}
