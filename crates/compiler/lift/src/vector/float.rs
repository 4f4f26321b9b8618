//! Float arithmetic, at any width.

use coxa_ir::{Expr, Math, Type, Unary};
use coxa_isa::{Feature, Operand, sgpr};

use super::{Alu, min_max};
use crate::mode::flush;
use crate::number::NumberType;
use crate::wave::Wave;

pub(super) fn multiply<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    // Compilers multiply by one to make a NaN quiet, and LLVM would drop that product.
    if is_plus_or_minus_one(alu.a()) {
        min_max::quieted(alu.b() ^ alu.a().sign())
    } else {
        alu.wave.float_multiply(alu.a(), alu.b())
    }
}

fn is_plus_or_minus_one(float: Expr<'_>) -> bool {
    float.constant().is_some() && float.fabs().feq(1.0).is_all_ones()
}

pub(super) fn fused<'b>(alu: &Alu<'_, 'b>, addend: Expr<'b>) -> Expr<'b> {
    alu.wave.float_fma(alu.a(), alu.b(), addend)
}

/// `v_mad` and `v_mac` round twice, and flush every denormal.
pub(super) fn unfused<'b>(alu: &Alu<'_, 'b>, addend: Expr<'b>) -> Expr<'b> {
    unfused_from(alu.wave, [flush(alu.a()), flush(alu.b())], addend)
}

/// The same, of factors that have been flushed already.
pub(super) fn unfused_from<'b>(wave: &Wave<'b>, [a, b]: [Expr<'b>; 2], addend: Expr<'b>) -> Expr<'b> {
    flush(wave.float_add(flush(wave.float_multiply(a, b)), flush(addend)))
}

/// Factors for which zero times anything is zero, as in DirectX 9.
fn dx9_factors<'b>(a: Expr<'b>, b: Expr<'b>) -> [Expr<'b>; 2] {
    [a, b].map(|factor| factor.unless(a.feq(0.0) | b.feq(0.0), 0))
}

pub(super) fn multiply_dx9<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b] = dx9_factors(alu.a(), alu.b());
    alu.wave.float_multiply(a, b)
}

pub(super) fn fused_dx9<'b>(alu: &Alu<'_, 'b>, addend: Expr<'b>) -> Expr<'b> {
    let [a, b] = dx9_factors(alu.a(), alu.b());
    alu.wave.float_fma(a, b, addend)
}

pub(super) fn fma_dx9<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    if !alu.wave.has(Feature::Dx9FmaFlushesDenormals) {
        return fused_dx9(alu, alu.c());
    }
    let [a, b] = dx9_factors(flush(alu.a()), flush(alu.b()));
    flush(alu.wave.float_fma(a, b, flush(alu.c())))
}

pub(super) fn unfused_dx9<'b>(alu: &Alu<'_, 'b>, addend: Expr<'b>) -> Expr<'b> {
    unfused_from(alu.wave, dx9_factors(flush(alu.a()), flush(alu.b())), addend)
}

/// The specular term of a lighting equation.
pub(super) fn multiply_for_lighting<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let lowest = f64::from(f32::MIN);
    multiply_dx9(alu).unless(!(alu.b().fgt(lowest) & alu.c().fgt(0.0)), lowest)
}

pub(super) fn ldexp_half<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    // Within these limits the binary32 is exact, so the result is rounded only once.
    let exponent =
        alu.bits(1, NumberType::unsigned(Type::I16)).resize_signed(Type::I32).clamp_signed(-64, 64);
    alu.wave.float_narrow(alu.a().to_float(Type::I32).math(Math::Ldexp, &[exponent]), Type::I16)
}

pub(super) fn ldexp<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let nearest = alu.a().math(Math::Ldexp, &[alu.dword(1)]);
    alu.wave.round(nearest, || alu.a().fsub(nearest.math(Math::Ldexp, &[-alu.dword(1)])))
}

/// It is always below one, even where the difference rounds up to one.
pub(super) fn fraction<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let fraction = alu.a().fsub(alu.a().float_unary(Unary::Floor));
    fraction.unless(fraction.feq(1.0), alu.wave.builder.float(fraction.ty(), 1.0) - 1)
}

pub(super) fn div_scale<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [value, denominator, numerator] = [alu.a(), alu.b(), alu.c()];
    alu.write_mask(value.math(Math::DivScaleFlag, &[denominator, numerator]));
    value.math(Math::DivScale, &[denominator, numerator])
}

pub(super) fn div_fmas<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let ty = alu.source_type.ty;
    alu.require_nearest_rounding(ty);
    let [a, b, c] = [0, 1, 2].map(|index| alu.exact_float(index, ty));
    a.math(Math::DivFmas, &[b, c, alu.wave.read_mask(Operand::Sgpr(sgpr::VCC))])
}

pub(super) fn div_fixup<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let ty = alu.source_type.ty;
    let sources = [alu.exact_float(0, ty), alu.b(), alu.c()];
    let [quotient, denominator, numerator] = sources.map(|source| source.to_float(ty.max(Type::I32)));
    quotient.math(Math::DivFixup, &[denominator, numerator]).to_float(ty)
}

/// The sources are a direction, which points at a face of a cube map. Gives the candidate for that face's axis.
fn on_major_axis<'b>(alu: &Alu<'_, 'b>, candidates: impl Fn([Expr<'b>; 3]) -> [Expr<'b>; 3]) -> Expr<'b> {
    let direction = [alu.a(), alu.b(), alu.c()];
    let [on_x, on_y, on_z] = candidates(direction);
    let [x, y, z] = direction.map(Expr::fabs);
    (x.fle(z) & y.fle(z)).select(on_z, x.fle(y).select(on_y, on_x))
}

fn flipped_by<'b>(value: Expr<'b>, axis: Expr<'b>) -> Expr<'b> {
    value.unless(axis.flt(0.0), value.fneg())
}

pub(super) fn cube_face<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let face =
        |axis: Expr<'b>, first: f64| axis.builder.float(Type::I32, first).unless(axis.flt(0.0), first + 1.0);
    on_major_axis(alu, |[x, y, z]| [face(x, 0.0), face(y, 2.0), face(z, 4.0)])
}

pub(super) fn cube_s<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    on_major_axis(alu, |[x, _, z]| [flipped_by(z.fneg(), x), x, flipped_by(x, z)])
}

pub(super) fn cube_t<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    on_major_axis(alu, |[_, y, z]| [y.fneg(), flipped_by(z, y), y.fneg()])
}

pub(super) fn cube_major_axis<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    on_major_axis(alu, |direction| direction.map(|axis| axis.fmul(2.0)))
}

/// Of a binary32, within a few units in the last place.
pub(super) fn tanh(value: Expr<'_>) -> Expr<'_> {
    /// Of the Taylor series, from the term in x^15 down to that in x^3.
    const COEFFICIENTS: [f64; 7] = [
        -929_569.0 / 638_512_875.0,
        21_844.0 / 6_081_075.0,
        -1382.0 / 155_925.0,
        62.0 / 2835.0,
        -17.0 / 315.0,
        2.0 / 15.0,
        -1.0 / 3.0,
    ];
    let constant = |number: f64| value.builder.float(Type::I32, number);
    let (x, square) = (value.fabs(), value.fmul(value));
    let series = COEFFICIENTS.iter().fold(constant(0.0), |sum, &next| sum.fma(square, constant(next)));
    let power = x.fmul(2.0 * std::f64::consts::LOG2_E).float_math(Math::Exp2);
    let far = power.fadd(1.0).float_math(Math::Reciprocal).fma(constant(-2.0), constant(1.0));
    // Nearer to zero, that difference would cancel.
    x.flt(0.55).select(series.fmul(square).fma(x, x), far) | value.sign()
}

/// gfx7's legacy minimum and maximum, which LLVM uses for a compare and a select. A NaN gives the second source.
pub(super) fn first_if<'b>(alu: &Alu<'_, 'b>, holds: fn(Expr<'b>, Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    let [a, b] = [0, 1].map(|index| alu.exact_float(index, Type::I32));
    alu.clamped(alu.scaled(holds(a, b).select(a, b)))
}
