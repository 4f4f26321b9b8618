//! Arithmetic on bfloat16 numbers. It is done in binary32, keeps denormals, and rounds to nearest.

use coxa_ir::{Expr, Math, Type};

use super::Alu;
use crate::element::{Rounding, SmallFloat};
use crate::mode;

/// What takes a denormal into the range in which binary32's approximations work.
const DENORMAL_EXPONENT: i32 = 32;

/// Applies the clamp, and rounds a binary32.
pub(super) fn finish<'b>(alu: &Alu<'_, 'b>, value: Expr<'b>) -> Expr<'b> {
    let saturates = alu.wave.mode_bit(mode::HALF_OVERFLOW);
    SmallFloat::BF16.narrow(alu.clamped(value), Rounding::NearestEven, saturates).resize(Type::I16)
}

/// A binary32 has more than twice the digits, so rounding a sum or a product twice does no harm.
pub(super) fn binary<'b>(alu: &Alu<'_, 'b>, function: fn(Expr<'b>, Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    finish(alu, function(alu.bfloat(0), alu.bfloat(1)))
}

/// An inexact binary32 is made odd, so that it is never taken for a tie.
pub(super) fn fused<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b, c] = [0, 1, 2].map(|index| alu.bfloat(index));
    let nearest = a.fma(b, c);
    let [a, b, c, wide] = [a, b, c, nearest].map(|term| term.to_float(Type::I64));
    let error = a.fmul(b).fsub(wide).fadd(c);
    let is_inexact = error.fabs().fgt(0.0) & !nearest.is_infinite();
    let shrinks = error.lt_signed(0) ^ nearest.lt_signed(0);
    finish(alu, nearest.unless(is_inexact, (nearest - shrinks.low()) | 1))
}

/// For a function that the IR has in binary64, where no source or result is denormal.
pub(super) fn in_binary64<'b>(alu: &Alu<'_, 'b>, function: Math) -> Expr<'b> {
    finish(alu, alu.bfloat(0).to_float(Type::I64).float_math(function).to_float(Type::I32))
}

pub(super) fn exp2<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let source = alu.bfloat(0);
    let shift = source.flt(-64.0).select(alu.wave.builder.float(Type::I32, DENORMAL_EXPONENT.into()), 0);
    let exponent = shift.differs(0).select(alu.wave.builder.u32(-DENORMAL_EXPONENT as u32), 0);
    finish(alu, source.fadd(shift).float_math(Math::Exp2).math(Math::Ldexp, &[exponent]))
}

pub(super) fn log2<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let source = alu.bfloat(0);
    let is_denormal = source.exponent_field().equals(0);
    let logarithm =
        source.unless(is_denormal, source.fmul(2f64.powi(DENORMAL_EXPONENT))).float_math(Math::Log2);
    finish(alu, logarithm.unless(is_denormal, logarithm.fsub(f64::from(DENORMAL_EXPONENT))))
}
