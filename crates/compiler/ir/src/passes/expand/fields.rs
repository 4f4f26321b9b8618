//! Operations on the sign, exponent and fraction of a binary32 or binary64.

use crate::{Expr, Op, Type, Unary};

pub(super) fn bias(float: Expr<'_>) -> i32 {
    if float.ty() == Type::I32 { 127 } else { 1023 }
}

/// Two to the power `exponent`, as a float of `float`'s width. The result must be in the normal range.
pub(super) fn power_of_two<'b>(float: Expr<'b>, exponent: Expr<'b>) -> Expr<'b> {
    (exponent + bias(float)).resize(float.ty()) << float.fraction_bits()
}

/// Whether it is zero or denormal.
pub(super) fn is_tiny(float: Expr<'_>) -> Expr<'_> {
    float.fabs().flt(1u64 << float.fraction_bits())
}

/// Whether it was converted from an integer. Then neither it nor its reciprocal is denormal.
pub(super) fn is_converted_integer(float: Expr<'_>) -> bool {
    matches!(float.op(), Op::Unary(Unary::SignedToFloat | Unary::UnsignedToFloat))
}

pub(super) fn flush(float: Expr<'_>) -> Expr<'_> {
    if is_converted_integer(float) { float } else { float.unless(is_tiny(float), float.sign()) }
}

pub(super) fn ldexp<'b>(float: Expr<'b>, exponent: Expr<'b>) -> Expr<'b> {
    let bias = bias(float);
    let power = |exponent| power_of_two(float, exponent);
    let is_normal = |exponent: &Expr<'_>| {
        exponent.constant().is_some_and(|bits| (1 - bias..=bias).contains(&(bits as i32)))
    };
    if exponent.op() == Op::Select && exponent.args()[1..].iter().all(is_normal) {
        return float.fmul(exponent.arg(0).select(power(exponent.arg(1)), power(exponent.arg(2))));
    }
    if is_normal(&exponent) || exponent.known_bits().max <= bias as u64 {
        return float.fmul(power(exponent));
    }
    // The result is rounded only once: if an earlier product rounds, the final one is so small that it is zero either
    // way.
    let last = exponent.clamp_signed(1 - bias, bias);
    let rest = (exponent - last).clamp_signed(2 - 2 * bias, 2 * bias);
    let half = rest.shr_signed(1);
    float.fmul(power(half)).fmul(power(rest - half)).fmul(power(last))
}

/// A mantissa in [0.5, 1), and its exponent. Zero, infinity and NaN are returned unchanged, with exponent 0.
pub(super) fn frexp(float: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let builder = float.builder;
    let fraction = float.fraction_bits();
    let is_tiny = is_tiny(float);
    let normal = float.unless(is_tiny, float.fmul(2f64.powi(fraction as i32)));
    let is_ordinary = float.is_finite() & !float.feq(0.0);
    let mantissa = normal & !builder.float(float.ty(), f64::INFINITY) | 0.5;
    let exponent = normal.exponent_field() - (bias(float) - 1) - is_tiny.select(builder.u32(fraction), 0);
    (is_ordinary.select(mantissa, float), is_ordinary.select(exponent, 0))
}

/// Bits 0 and 1 are the signalling and quiet NaNs. The rest run from minus infinity to plus infinity.
pub(super) fn is_in_classes<'b>(float: Expr<'b>, classes: Expr<'b>) -> Expr<'b> {
    let ite = |first: Expr<'b>, if_first: u32, otherwise: u32| {
        first.select(classes.has(1 << if_first), classes.has(1 << otherwise))
    };
    let wants = |distance: u32| ite(float.lt_signed(0), 5 - distance, 6 + distance);
    let zero = float.feq(0.0);
    let tiny = is_tiny(float);
    let finite = float.is_finite();
    let as_number =
        finite.select(tiny.select(zero.select(wants(0), wants(1)), wants(2)), wants(3) & float.is_infinite());
    as_number | float.is_nan() & ite(float.has(1u64 << (float.fraction_bits() - 1)), 1, 0)
}
