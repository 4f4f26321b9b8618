//! Conversions that put several integers or binary16 numbers into one register.

use coxa_ir::{Expr, Type, Unary};

use super::Alu;
use super::convert::to_integer;
use crate::bits;
use crate::element::{Rounding, SmallFloat};
use crate::number::{Class, Number};

pub(super) fn lift<'b>(alu: &Alu<'_, 'b>) -> Option<()> {
    let (rest, from) = Number::split(alu.name)?;
    let (stem, to) = Number::split(rest)?;
    let source = |index: usize| alu.source(index, from);
    let pair = |convert: &dyn Fn(Expr<'b>) -> Expr<'b>| bits::halves(convert(source(0)), convert(source(1)));
    let two_bytes = |low: Expr<'b>, high: Expr<'b>| {
        to.saturate(low).resize(Type::I16) | to.saturate(high).resize(Type::I16) << 8
    };
    // Unlike the other conversions to an integer, this one follows the rounding mode.
    let with_byte = |old: Expr<'b>| {
        let nearest = source(0).unary(Unary::RoundEven);
        let whole = (1u32..)
            .zip([Unary::Ceil, Unary::Floor, Unary::RoundToZero])
            .fold(nearest, |held, (mode, op)| {
                held.unless(alu.wave.rounding(Type::I32).equals(mode), source(0).unary(op))
            });
        let (byte, first) = (to_integer(whole, to).low(), (alu.dword(1) & 3) << 3);
        old & !(old.builder.u32(0xff) << first) | byte << first
    };
    alu.write(match (stem, from.class, to.ty) {
        ("pack", ..) => pair(&|half| alu.finish_packed(half)),
        ("cvt_pk_rtz", ..) => pair(&|value| {
            let narrowed = SmallFloat::F16.narrow(value, Rounding::TowardZero, value.builder.bool(false));
            alu.finish_packed(narrowed.resize(Type::I16))
        }),
        ("cvt_pk", _, Type::I8) => with_byte(alu.dword(2)),
        ("cvt_pkaccum", ..) => with_byte(alu.accumulator(Type::I32)),
        ("cvt_pk", Class::Float, _) if !to.is_float() => pair(&|value| to_integer(value, to)),
        ("cvt_pk", Class::Signed, _) => pair(&|value| to.saturate(value)),
        ("cvt_pk", Class::Unsigned, _) => pair(&|value| value.min_unsigned(0xffff)),
        ("cvt_pk_norm", ..) => pair(&|value| normalized(value, 16, to.is_signed())),
        ("cvt_norm", ..) => normalized(source(0), 16, to.is_signed()).resize(Type::I16),
        ("sat_pk", ..) => two_bytes(alu.dword(0).signed_field(0, 16), alu.dword(0).shr_signed(16)),
        ("ashr_pk", ..) => two_bytes(source(0).shr_signed(source(2)), source(1).shr_signed(source(2))),
        _ => return None,
    })
}

/// The fixed-point number of this width that is nearest to a float between 0 (or -1) and 1.
fn normalized(value: Expr<'_>, width: u32, is_signed: bool) -> Expr<'_> {
    let most = f64::from((1u32 << (width - u32::from(is_signed))) - 1);
    let scaled =
        value.to_float(Type::I64).fmul(most).unary(Unary::RoundEven).convert(Unary::FloatToSigned, Type::I32);
    scaled.clamp_signed(if is_signed { -most as i32 } else { 0 }, most as i32)
}
