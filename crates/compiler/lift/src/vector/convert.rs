//! Conversions of one number to another format.

use coxa_ir::{Expr, Math, Type, Unary};
use coxa_isa::Feature;

use super::Alu;
use crate::number::Number;

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    if let Some(byte) = alu.name.strip_prefix("cvt_f32_ubyte") {
        let byte = alu.dword(0).field(8 * byte.parse::<u32>().ok()?, 8);
        return alu.write_float(byte.unary(Unary::SignedToFloat));
    }
    if alu.name == "cvt_off_f32_i4" {
        return alu.write_float(alu.dword(0).signed_field(0, 4).unary(Unary::SignedToFloat).fmul(0.0625));
    }
    let (rest, from) = Number::split(alu.name)?;
    let (stem, to) = Number::split(rest)?;
    let source = || alu.source(0, from);
    let widened = || source().to_float(from.ty.max(Type::I32));
    let floor = || source().unary(Unary::Floor);
    // The manuals have a NaN give zero here too, but rocjitsu records from gfx1100 and gfx1201 that it gives a limit.
    let write_rounded = |whole| {
        let saturates = source().is_nan() & u32::from(alu.wave.has(Feature::RoundedConvertSaturatesNan));
        alu.write(to_integer(whole, to).unless(saturates, source().shr_signed(31) ^ i32::MAX))
    };
    match stem {
        "cvt" if to.is_float() && !from.is_float() => {
            let (nearest, exact) = (to_float(source(), from, to.ty), || to_float(source(), from, Type::I64));
            alu.write_float(alu.wave.round(nearest, || exact().fsub(nearest.to_float(Type::I64))))
        }
        "cvt" if to.is_float() && to.ty > from.ty => alu.write_float(source().to_float(to.ty)),
        "cvt" if to.is_float() => alu.write_float(alu.wave.float_narrow(source(), to.ty)),
        "cvt" if from.is_float() => alu.write(to_integer(widened(), to)),
        "cvt" => alu.write(from.extend(source(), to.ty)),
        "cvt_floor" => write_rounded(floor()),
        "cvt_nearest" => write_rounded(floor().unless(!source().fsub(floor()).flt(0.5), floor().fadd(1.0))),
        "frexp_exp" => alu.write(widened().math(Math::FrexpExponent, &[]).resize(to.ty)),
        _ => None,
    }
}

fn to_float(integer: Expr<'_>, from: Number, ty: Type) -> Expr<'_> {
    let op = if from.is_signed() { Unary::SignedToFloat } else { Unary::UnsignedToFloat };
    from.extend(integer, Type::I32).convert(op, ty.max(Type::I32)).to_float(ty)
}

/// Of a binary32 or binary64: toward zero, and saturating.
pub(super) fn to_integer(float: Expr<'_>, to: Number) -> Expr<'_> {
    match to {
        Number::U32 => float.convert(Unary::FloatToUnsigned, Type::I32),
        Number { ty: Type::I32, .. } => float.convert(Unary::FloatToSigned, Type::I32),
        _ => to.saturate(float.convert(Unary::FloatToSigned, Type::I32)),
    }
}
