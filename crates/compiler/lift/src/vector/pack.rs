//! Conversions that put several integers or binary16 numbers into one register.

use coxa_ir::{Expr, Type, Unary};

use super::Alu;
use super::convert::to_integer;
use crate::element::{Rounding, SmallFloat, pack_fields};
use crate::{bits, mode};

/// The first two sources, each converted to 16 bits.
pub(super) fn pair<'b>(alu: &Alu<'_, 'b>, convert: impl Fn(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    bits::halves(convert(alu.a()), convert(alu.b()))
}

pub(super) fn halves_toward_zero<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    pair(alu, |value| {
        let narrowed = SmallFloat::F16.narrow(value, Rounding::TowardZero, value.builder.bool(false));
        alu.finish_packed(narrowed.resize(Type::I16))
    })
}

/// Converts the first source to a byte, and puts it in `old` where the second source says. Unlike the other
/// conversions to an integer, this one follows the rounding mode.
pub(super) fn insert_byte<'b>(alu: &Alu<'_, 'b>, old: Expr<'b>) -> Expr<'b> {
    let directed = [
        (mode::UPWARD, Unary::Ceil),
        (mode::DOWNWARD, Unary::Floor),
        (mode::TOWARD_ZERO, Unary::RoundToZero),
    ];
    let mut rounded = alu.a().unary(Unary::RoundEven);
    for (direction, op) in directed {
        rounded = rounded.unless(alu.wave.rounding(Type::I32).equals(direction), alu.a().unary(op));
    }
    let byte = to_integer(rounded, alu.result_type).low();
    let first_bit = (alu.dword(1) & 3) << 3;
    old & !(old.builder.u32(0xff) << first_bit) | byte << first_bit
}

pub(super) fn saturate_halves<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    two_bytes(alu, alu.dword(0).signed_field(0, 16), alu.dword(0).shr_signed(16))
}

pub(super) fn shift_and_saturate<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    two_bytes(alu, alu.a().shr_signed(alu.c()), alu.b().shr_signed(alu.c()))
}

fn two_bytes<'b>(alu: &Alu<'_, 'b>, low: Expr<'b>, high: Expr<'b>) -> Expr<'b> {
    let byte = |value| alu.result_type.saturate(value).resize(Type::I16);
    byte(low) | byte(high) << 8
}

pub(super) fn normalize_one<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    normalized(alu.a(), alu.result_type.is_signed()).resize(Type::I16)
}

pub(super) fn normalize_pair<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    pair(alu, |value| normalized(value, alu.result_type.is_signed()))
}

/// The 16-bit fixed-point number that is nearest to a float between 0 (or -1) and 1.
fn normalized(value: Expr<'_>, is_signed: bool) -> Expr<'_> {
    let max = if is_signed { i32::from(i16::MAX) } else { u16::MAX.into() };
    let scaled = value
        .to_float(Type::I64)
        .fmul(f64::from(max))
        .unary(Unary::RoundEven)
        .convert(Unary::FloatToSigned, Type::I32);
    scaled.clamp_signed(if is_signed { -max } else { 0 }, max)
}

/// Four bytes, each saturated to four bits.
pub(super) fn saturate_bytes<'b>(alu: &Alu<'_, 'b>, is_signed: bool) -> Expr<'b> {
    let nibble = |byte: u32| match is_signed {
        true => alu.dword(0).signed_field(8 * byte, 8).clamp_signed(-8, 7) & 15,
        false => alu.dword(0).field(8 * byte, 8).min_unsigned(15),
    };
    pack_fields((0..4).map(nibble), 4)[0].resize(Type::I16)
}
