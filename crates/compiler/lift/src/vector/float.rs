//! Float arithmetic, at any width.

use coxa_ir::{Expr, Math, Type, Unary};
use coxa_isa::{Feature, Operand, sgpr};

use super::{Alu, extremes, two_over_pi};
use crate::mode::flush;
use crate::number::Number;

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    alu.write(result(alu)?)
}

pub(super) fn result<'b>(alu: &Alu<'_, 'b>) -> Option<Expr<'b>> {
    let (stem, number) = Number::split(alu.name).filter(|(_, number)| number.is_float())?;
    let stem = stem.strip_suffix("_legacy").unwrap_or(stem);
    let result = rounded(alu, stem, number.ty)
        .or_else(|| exact(alu, stem, number.ty))
        .or_else(|| approximate(alu, stem, number.ty))
        .or_else(|| cube(alu, stem));
    result.map(|result| alu.finish_float(result)).or_else(|| extremes::result(alu, stem, number.ty))
}

/// The operations whose result depends on the rounding mode.
fn rounded<'b>(alu: &Alu<'_, 'b>, stem: &str, ty: Type) -> Option<Expr<'b>> {
    let (stem, zero_wins) =
        stem.strip_suffix("_dx9_zero").map_or((stem, stem == "mullit"), |stem| (stem, true));
    let (a, b, c) = (|| alu.float(0, ty), || alu.float(1, ty), || alu.float(2, ty));
    let wave = alu.wave;
    let accumulator = || wave.flush_input(alu.accumulator(ty));
    // In DirectX 9, zero times anything is zero.
    let factors = |a: Expr<'b>, b: Expr<'b>| {
        if zero_wins { [a, b].map(|factor| factor.unless(a.feq(0.0) | b.feq(0.0), 0)) } else { [a, b] }
    };
    let fused = |addend: Expr<'b>| {
        let [a, b] = factors(a(), b());
        wave.float_fma(a, b, addend)
    };
    let unfused = |addend: Expr<'b>| {
        let [a, b] = factors(flush(a()), flush(b()));
        flush(wave.float_add(flush(wave.float_multiply(a, b)), flush(addend)))
    };
    Some(match stem {
        "add" => wave.float_add(a(), b()),
        "sub" => wave.float_subtract(a(), b()),
        "subrev" => wave.float_subtract(b(), a()),
        // This too makes a NaN quiet, and LLVM would drop a product with one.
        "mul" if !zero_wins && is_unit(a()) => extremes::quieted(b() ^ a().sign()),
        "mul" => {
            let [a, b] = factors(a(), b());
            wave.float_multiply(a, b)
        }
        // The specular term of a lighting equation.
        "mullit" => {
            let (lowest, [x, y]) = (f64::from(f32::MIN), factors(a(), b()));
            wave.float_multiply(x, y).unless(!(b().fgt(lowest) & c().fgt(0.0)), lowest)
        }
        "fma" if zero_wins && wave.has(Feature::Dx9FmaFlushesDenormals) => {
            let [a, b] = factors(flush(a()), flush(b()));
            flush(wave.float_fma(a, b, flush(c())))
        }
        "fma" | "fmaak" | "fmamk" => fused(c()),
        "fmac" => fused(accumulator()),
        "mad" | "madak" | "madmk" => unfused(c()),
        "mac" => unfused(accumulator()),
        "ldexp" if ty == Type::I16 => {
            let exponent = alu.bits(1, Number::unsigned(ty)).resize_signed(Type::I32).clamp_signed(-64, 64);
            wave.float_narrow(a().to_float(Type::I32).math(Math::Ldexp, &[exponent]), ty)
        }
        "ldexp" => {
            let nearest = a().math(Math::Ldexp, &[alu.dword(1)]);
            wave.round(nearest, || a().fsub(nearest.math(Math::Ldexp, &[-alu.dword(1)])))
        }
        "div_fmas" => {
            alu.require_nearest_rounding(ty);
            let [a, b, c] = [0, 1, 2].map(|index| alu.exact_float(index, ty));
            a.math(Math::DivFmas, &[b, c, alu.wave.read_mask(Operand::Sgpr(sgpr::VCC))])
        }
        _ => return None,
    })
}

fn is_unit(float: Expr<'_>) -> bool {
    float.constant().is_some() && float.fabs().feq(1.0).is_all_ones()
}

fn exact<'b>(alu: &Alu<'_, 'b>, stem: &str, ty: Type) -> Option<Expr<'b>> {
    let a = || alu.float(0, ty);
    Some(match stem {
        "floor" => a().float_unary(Unary::Floor),
        "ceil" => a().float_unary(Unary::Ceil),
        "trunc" => a().float_unary(Unary::RoundToZero),
        "rndne" => a().float_unary(Unary::RoundEven),
        "fract" => {
            let fraction = a().fsub(a().float_unary(Unary::Floor));
            fraction.unless(fraction.feq(1.0), alu.wave.builder.float(ty, 1.0) - 1)
        }
        "frexp_mant" => a().float_math(Math::FrexpMantissa),
        "div_scale" => {
            let [value, denominator, numerator] = [0, 1, 2].map(|index| alu.float(index, ty));
            alu.write_mask(value.math(Math::DivScaleFlag, &[denominator, numerator]));
            value.math(Math::DivScale, &[denominator, numerator])
        }
        "div_fixup" => {
            let sources = [alu.exact_float(0, ty), alu.float(1, ty), alu.float(2, ty)];
            let [quotient, denominator, numerator] = sources.map(|source| source.to_float(ty.max(Type::I32)));
            quotient.math(Math::DivFixup, &[denominator, numerator]).to_float(ty)
        }
        "trig_preop" => two_over_pi::segment(a(), alu.dword(1)),
        _ => return None,
    })
}

fn approximate<'b>(alu: &Alu<'_, 'b>, stem: &str, ty: Type) -> Option<Expr<'b>> {
    let op = match stem {
        "rcp" | "rcp_iflag" => Math::Reciprocal,
        "rsq" => Math::ReciprocalSqrt,
        "sqrt" => Math::ApproximateSqrt,
        "exp" => Math::Exp2,
        "log" => Math::Log2,
        "sin" => Math::Sin,
        "cos" => Math::Cos,
        _ => return None,
    };
    Some(alu.float(0, ty).float_math(op))
}

/// Which face of a cube a direction points at, and where on it.
fn cube<'b>(alu: &Alu<'_, 'b>, stem: &str) -> Option<Expr<'b>> {
    let part = stem.strip_prefix("cube")?;
    let [x, y, z] = [0, 1, 2].map(|index| alu.float(index, Type::I32));
    let flip = |value: Expr<'b>, axis: Expr<'b>| value.unless(axis.flt(0.0), value.fneg());
    let face =
        |axis: Expr<'b>, first: f64| axis.builder.float(Type::I32, first).unless(axis.flt(0.0), first + 1.0);
    let [on_x, on_y, on_z] = match part {
        "id" => [face(x, 0.0), face(y, 2.0), face(z, 4.0)],
        "sc" => [flip(z.fneg(), x), x, flip(x, z)],
        "tc" => [y.fneg(), flip(z, y), y.fneg()],
        "ma" => [x, y, z].map(|axis| axis.fmul(2.0)),
        _ => return None,
    };
    let [x, y, z] = [x, y, z].map(Expr::fabs);
    Some((x.fle(z) & y.fle(z)).select(on_z, x.fle(y).select(on_y, on_x)))
}
