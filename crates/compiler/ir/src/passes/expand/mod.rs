//! Defines each [`Math`] operation in simpler operations, so that every engine computes the same bits.

mod division;
mod fields;
mod transcendental;

use crate::{Compare, Expr, Function, Math, Op, Type};

/// Replaces each `Math` operation for which `native` is false.
pub fn expand(function: &mut Function, native: impl Fn(Math, Type) -> bool) {
    let rsqrt = Math::ReciprocalSqrt;
    if !native(rsqrt, Type::I32) && function.contains(|op| op == Op::Math(rsqrt)) {
        function.rewrite(transcendental::unscaled_reciprocal_sqrt);
    }
    while function.rewrite(|expr| match expr.op() {
        Op::Math(op) if !native(op, expr.arg(0).ty()) => Some(definition(op, expr)),
        _ => None,
    }) {}
}

fn definition(op: Math, expr: Expr<'_>) -> Expr<'_> {
    let a = expr.arg(0);
    let b = || expr.arg(1);
    let c = || expr.arg(2);
    match op {
        Math::FloatMin => extreme(a, b(), false),
        Math::FloatMax => extreme(a, b(), true),
        Math::Reciprocal => transcendental::reciprocal(a),
        Math::ReciprocalSqrt => transcendental::reciprocal_sqrt(a),
        Math::ApproximateSqrt => transcendental::sqrt(a),
        Math::Exp2 => transcendental::exp2(a),
        Math::Log2 => transcendental::log2(a),
        Math::Sin => transcendental::sine(a.fabs(), 0) ^ a.sign(),
        Math::Cos => transcendental::sine(a, 1),
        Math::Ldexp => fields::ldexp(a, b()),
        Math::FrexpMantissa => fields::frexp(a).0,
        Math::FrexpExponent => fields::frexp(a).1,
        Math::Class => fields::is_in_classes(a, b()),
        Math::FlushDenormal => fields::flush(a),
        Math::DivScale => division::scale(a, b(), c()).0,
        Math::DivScaleFlag => division::scale(a, b(), c()).1,
        Math::DivFmas => division::scaled_fma(a, b(), c(), expr.arg(3)),
        Math::DivFixup => division::fix_up(a, b(), c()),
        // The product of two binary16 numbers is exact in binary32.
        Math::HalfFma => sum_rounding_to_odd(a.fmul(b()), c()).to_float(Type::I16).to_float(Type::I32),
        Math::PickBytes => pick_bytes(a, b(), c()),
        Math::Cycles => a,
        Math::Carry => (a + b()).lt_unsigned(a),
        Math::AddWithCarry => a + b() + c().resize(a.ty()),
        Math::SubWithBorrow => a - b() - c().resize(a.ty()),
        Math::DotSigned | Math::DotUnsigned | Math::DotMixed => {
            let product = |first: u32| {
                byte(a, first, op == Math::DotSigned) * byte(b(), first, op != Math::DotUnsigned)
            };
            (0..32).step_by(8).map(product).fold(c(), |sum, term| sum + term)
        }
    }
}

/// Adds binary32 numbers so that narrowing the sum causes no double rounding. Knuth's TwoSum gives the exact error.
fn sum_rounding_to_odd<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let sum = a.fadd(b);
    let part = sum.fsub(a);
    let error = a.fsub(sum.fsub(part)).fadd(b.fsub(part));
    let toward_zero = sum + (sum ^ error).shr_signed(31);
    sum.unless(error.compare(Compare::FloatLessOrGreater, 0), toward_zero | 1)
}

pub(crate) fn pick_bytes<'b>(high: Expr<'b>, low: Expr<'b>, selectors: Expr<'b>) -> Expr<'b> {
    let picked = |first_bit: u32| {
        let selector = selectors >> first_bit;
        (selector.has(4).select(high, low) >> ((selector & 3) << 3) & 0xff) << first_bit
    };
    picked(0) | picked(8) | picked(16) | picked(24)
}

fn byte(dword: Expr<'_>, first_bit: u32, is_signed: bool) -> Expr<'_> {
    if is_signed { dword.signed_field(first_bit, 8) } else { dword.field(first_bit, 8) }
}

/// The greater or the lesser float. If one is a constant, this takes one comparison and one select.
fn extreme<'b>(a: Expr<'b>, b: Expr<'b>, is_max: bool) -> Expr<'b> {
    let (a, b) = if a.constant().is_some() { (b, a) } else { (a, b) };
    let (lesser, greater) = if is_max { (b, a) } else { (a, b) };
    if let Some(bits) = b.constant() {
        let loses_ties = bits == if is_max { a.ty().sign_bit() } else { 0 };
        return ((if loses_ties { lesser.fle(greater) } else { lesser.flt(greater) }) | b.is_nan())
            .select(a, b);
    }
    // Equal numbers differ at most in the sign of zero.
    let tie = if is_max { a & b } else { a | b };
    (lesser.flt(greater) | b.is_nan()).select(a, b).unless(a.feq(b), tie)
}
