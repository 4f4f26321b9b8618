//! Conversions of one number to another type.

use coxa_ir::{Expr, Math, Type, Unary};
use coxa_isa::Feature;

use super::Alu;
use crate::number::NumberType;

pub(super) fn byte_to_float<'b>(alu: &Alu<'_, 'b>, byte: u32) -> Expr<'b> {
    alu.dword(0).field(8 * byte, 8).unary(Unary::SignedToFloat)
}

/// The source is a signed four-bit count of sixteenths.
pub(super) fn sixteenths_to_float<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    alu.dword(0).signed_field(0, 4).unary(Unary::SignedToFloat).fmul(1.0 / 16.0)
}

pub(super) fn integer_to_float<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let from = alu.source_type;
    let op = if from.is_signed() { Unary::SignedToFloat } else { Unary::UnsignedToFloat };
    let convert = |ty: Type| from.extend(alu.a(), Type::I32).convert(op, ty.max(Type::I32)).to_float(ty);
    let nearest = convert(alu.result_type.ty);
    // A binary64 holds every such integer exactly.
    alu.wave.round(nearest, || convert(Type::I64).fsub(nearest.to_float(Type::I64)))
}

pub(super) fn float_to_integer<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    to_integer(widened_source(alu), alu.result_type)
}

pub(super) fn exponent<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    widened_source(alu).math(Math::FrexpExponent, &[]).resize(alu.result_type.ty)
}

/// The float source, as a binary32 at least.
fn widened_source<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    alu.a().to_float(alu.source_type.ty.max(Type::I32))
}

pub(super) fn floor_to_integer<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    rounded_to_integer(alu, alu.a().unary(Unary::Floor))
}

/// A tie rounds up.
pub(super) fn nearest_integer<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let floor = || alu.a().unary(Unary::Floor);
    rounded_to_integer(alu, floor().unless(!alu.a().fsub(floor()).flt(0.5), floor().fadd(1.0)))
}

/// The manuals say that a NaN gives zero, but AMD's emulator, rocjitsu, records a limit from gfx1100 and gfx1201.
fn rounded_to_integer<'b>(alu: &Alu<'_, 'b>, rounded: Expr<'b>) -> Expr<'b> {
    let saturates = alu.a().is_nan() & u32::from(alu.wave.has(Feature::RoundedConvertSaturatesNan));
    to_integer(rounded, alu.result_type).unless(saturates, alu.a().shr_signed(31) ^ i32::MAX)
}

/// Converts a binary32 or binary64, rounding toward zero and saturating.
pub(super) fn to_integer(float: Expr<'_>, to: NumberType) -> Expr<'_> {
    match to {
        NumberType::U32 => float.convert(Unary::FloatToUnsigned, Type::I32),
        NumberType { ty: Type::I32, .. } => float.convert(Unary::FloatToSigned, Type::I32),
        _ => to.saturate(float.convert(Unary::FloatToSigned, Type::I32)),
    }
}
