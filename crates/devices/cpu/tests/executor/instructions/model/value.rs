//! Operations on numbers, whichever unit and encoding they come in.

use std::cmp::Ordering;
use std::f64::consts::TAU;

use super::number::Number;

/// A result, and by how many units in the last place (ULPs) the hardware's may differ.
pub fn float(stem: &str, number: Number, [a, b, c]: [f64; 3]) -> Option<(f64, u64)> {
    let (stem, is_dx9) = stem.strip_suffix("_dx9_zero").map_or((stem, stem == "mullit"), |stem| (stem, true));
    let (x, y) = if is_dx9 && (a == 0.0 || b == 0.0) { (0.0, 0.0) } else { (a, b) };
    let flush = |value: f64| number.flush(number.round(value));
    let face = if c.abs() >= a.abs() && c.abs() >= b.abs() { 2 } else { usize::from(b.abs() >= a.abs()) };
    let major = [a, b, c][face];
    let is_back = [a, b, c][face] < 0.0;
    let exact = match stem {
        "add" => a + b,
        "sub" => a - b,
        "subrev" => b - a,
        "mul" => x * y,
        "mullit" if b > f32::MIN.into() && c > 0.0 => x * y,
        "mullit" => f32::MIN.into(),
        "fma" | "fmac" | "fmaak" | "fmamk" if number.bits == 32 => {
            (x as f32).mul_add(y as f32, c as f32).into()
        }
        // An addend too small for a binary64 to show still breaks a tie.
        "fma" if number.bits == 16 && c != 0.0 && (x * y).is_finite() && c.abs() < (x * y).abs() * 1e-10 => {
            x * y + ((x * y) * 1e-10).copysign(c)
        }
        "fma" | "fmac" | "fmaak" | "fmamk" => x.mul_add(y, c),
        "mad" | "mac" | "madak" | "madmk" if is_dx9 && (flush(a) == 0.0 || flush(b) == 0.0) => {
            flush(0.0 + flush(c))
        }
        "mad" | "mac" | "madak" | "madmk" => flush(flush(flush(x) * flush(y)) + flush(c)),
        "floor" => a.floor(),
        "ceil" => a.ceil(),
        "trunc" => a.trunc(),
        "rndne" => a.round_ties_even(),
        "fract" if number.round(a - a.floor()) == 1.0 => number.decode(number.encode(1.0) - 1),
        "fract" => a - a.floor(),
        "frexp_mant" => frexp(a).0,
        "ldexp" => ldexp(a, b as i32),
        "cubeid" => (2 * face + usize::from(is_back)) as f64,
        "cubema" => 2.0 * major,
        "cubesc" => [[-c, c], [a, a], [a, -a]][face][usize::from(is_back)],
        "cubetc" => [[-b, -b], [c, -c], [-b, -b]][face][usize::from(is_back)],
        _ => {
            let ordered = min_max(stem, [a, b, c].map(|value| (value, false)));
            return ordered.map(|value| (value, 0)).or_else(|| approximate(stem, number, a));
        }
    };
    Some((exact, 0))
}

/// A minimum, maximum or median. Each source comes with whether it signals, which makes its step give a quiet NaN.
pub fn min_max(stem: &str, sources: [(f64, bool); 3]) -> Option<f64> {
    let has_nan = sources.iter().any(|(value, _)| value.is_nan());
    let min: fn(_, _) -> _ =
        |(a, first), (b, second)| (if first || second { f64::NAN } else { least(a, b) }, false);
    let max: fn(_, _) -> _ = |(a, first): (f64, _), (b, second): (f64, _)| {
        (if first || second { f64::NAN } else { -least(-a, -b) }, false)
    };
    let stem_without_nan =
        if stem == "med3" && has_nan { "min3".to_owned() } else { stem.replace("imum", "") };
    let (value, _) = ordering(&stem_without_nan, sources, min, max)?;
    Some(if stem.contains("imum") && has_nan { f64::NAN } else { value })
}

fn approximate(stem: &str, number: Number, a: f64) -> Option<(f64, u64)> {
    let flush = |value: f64| if number.bits == 32 { number.flush(value) } else { value };
    let unflushed = a;
    let a = if matches!(stem, "sin" | "cos") { a } else { flush(a) };
    // Whole quarter turns come off first, so that the zeros are exact.
    let sine = |quarters_ahead: f64| {
        let quarters = (4.0 * a).round();
        let rest = (a - quarters / 4.0) * TAU;
        [rest.sin(), rest.cos(), -rest.sin(), -rest.cos()]
            [(quarters.rem_euclid(4.0) + quarters_ahead) as usize % 4]
    };
    let value = match stem {
        "rcp" | "rcp_iflag" => 1.0 / a,
        "rsq" => 1.0 / a.sqrt(),
        "sqrt" => a.sqrt(),
        "exp" => a.exp2(),
        "log" => a.log2(),
        "tanh" => return Some((unflushed.tanh(), 3)),
        "sin" => return Some((sine(0.0), 4)),
        "cos" => return Some((sine(1.0), 4)),
        _ => return None,
    };
    Some((flush(value), if number.bits == 64 { 2 } else { 1 }))
}

pub fn least(a: f64, b: f64) -> f64 {
    if a.is_nan() || !b.is_nan() && b.total_cmp(&a).is_lt() { b } else { a }
}

pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let boost = if value.is_subnormal() { 64 } else { 0 };
    let bits = (value * 2f64.powi(boost)).to_bits();
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), (bits >> 52 & 0x7ff) as i32 - 1022 - boost)
}

fn ldexp(value: f64, power: i32) -> f64 {
    let (fraction, exponent) = frexp(value);
    let total = power.saturating_add(exponent).clamp(-1500, 1500);
    fraction * 2f64.powi(total / 2) * 2f64.powi(total - total / 2)
}

fn ordering<T: Copy>(stem: &str, [a, b, c]: [T; 3], min: fn(T, T) -> T, max: fn(T, T) -> T) -> Option<T> {
    Some(match stem {
        "min" => min(a, b),
        "max" => max(a, b),
        "min3" => min(min(a, b), c),
        "max3" => max(max(a, b), c),
        "minmax" => max(min(a, b), c),
        "maxmin" => min(max(a, b), c),
        "med3" => min(min(max(a, b), max(a, c)), max(b, c)),
        _ => return None,
    })
}

pub fn compare(relation: &str, order: Option<Ordering>) -> Option<bool> {
    let less = Some(Ordering::Less);
    let equal = Some(Ordering::Equal);
    let greater = Some(Ordering::Greater);
    Some(match relation {
        "f" | "t" => relation == "t",
        "o" | "u" => order.is_some() == (relation == "o"),
        "eq" => order == equal,
        "lt" => order == less,
        "gt" => order == greater,
        "le" => order == less || order == equal,
        "ge" => order == greater || order == equal,
        "lg" | "ne" => order == less || order == greater,
        _ => !compare(relation.strip_prefix('n')?, order)?,
    })
}

pub fn order(number: Number, a: u64, b: u64) -> Option<Ordering> {
    if number.is_float() {
        number.decode(a).partial_cmp(&number.decode(b))
    } else {
        Some(number.integer(a).cmp(&number.integer(b)))
    }
}

pub fn logic(stem: &str, a: i128, b: i128) -> Option<i128> {
    Some(match stem {
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "nand" | "nor" => !logic(&stem[1..], a, b)?,
        "xnor" => !(a ^ b),
        _ => stem
            .strip_suffix("_not0")
            .map_or_else(|| logic(stem.strip_suffix("_not1")?, a, !b), |stem| logic(stem, !a, b))?,
    })
}

/// The result before it wraps or saturates. `bits` is the width of the sources.
pub fn integer(stem: &str, bits: u32, [a, b, c]: [i128; 3]) -> Option<i128> {
    let count = |value: i128| value as u32 % bits;
    let bit = |index: u32| a >> index & 1;
    let first = |found: Option<usize>| found.map_or(-1, |index| index as i128);
    let fields = |value: i128, width: u32| {
        (0..32 / width).map(move |index| value >> (index * width) & ((1 << width) - 1))
    };
    let distance = || {
        fields(a, bits)
            .zip(fields(b, bits))
            .filter(|&(_, b)| b != 0 || stem != "msad")
            .map(|(a, b)| (a - b).abs())
            .sum::<i128>()
    };
    let from_bytes = |byte: &dyn Fn(u32) -> i128| (0..4).map(|index| byte(8 * index) << (8 * index)).sum();
    Some(match stem {
        "mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" | "sext" | "cvt" => a,
        "add" | "add_nc" | "add_co" | "add_co_ci" | "addc" | "add3" => a + b + c,
        "sub" | "sub_nc" | "sub_co" | "sub_co_ci" | "subb" => a - b - c,
        "subrev_nc" | "subrev_co" | "subrev_co_ci" => b - a - c,
        "mul" | "mul_lo" | "mad" | "mad_nc" => a.wrapping_mul(b).wrapping_add(c),
        "mul_hi" => (a * b) >> 32,
        "xad" => (a ^ b) + c,
        "add_lshl" => (a + b) << count(c),
        "lshl_add" if bits == 64 => (a << (b & 7)) + c,
        "lshl_add" => (a << count(b)) + c,
        "lshl_or" => a << count(b) | c,
        "lshl" => a << count(b),
        "lshr" | "ashr" => a >> count(b),
        "lshlrev" => b << count(a),
        "lshrrev" | "ashrrev" => b >> count(a),
        "not" => !a,
        "abs" => a.abs(),
        "or3" => a | b | c,
        "xor3" => a ^ b ^ c,
        "and_or" => a & b | c,
        "bfi" => a & b | !a & c,
        "bfm" => ((1 << count(a)) - 1) << count(b),
        "bfrev" | "brev" => (0..bits).map(|index| bit(index) << (bits - 1 - index)).sum(),
        "bcnt" | "bcnt1" => (0..bits).map(bit).sum::<i128>() + b,
        "bcnt0" => (0..bits).map(|index| 1 - bit(index)).sum(),
        "clz" => first((0..bits).rev().position(|index| bit(index) == 1)),
        "cls" => first((0..bits).rev().position(|index| bit(index) != bit(bits - 1))),
        "ctz" => first((0..bits).position(|index| bit(index) == 1)),
        "ff0" => first((0..bits).position(|index| bit(index) == 0)),
        "wqm" => (0..bits / 4).map(|quad| (15 * i128::from(a >> (4 * quad) & 15 != 0)) << (4 * quad)).sum(),
        "quadmask" => (0..bits / 4).map(|quad| i128::from(a >> (4 * quad) & 15 != 0) << quad).sum(),
        "bitreplicate" => (0..32).map(|index| (3 * bit(index)) << (2 * index)).sum(),
        "alignbit" => (a << 32 | b) >> (c & 31),
        "alignbyte" => (a << 32 | b) >> (8 * (c & 3)),
        "prng" => a << 1 ^ (197 * bit(31)),
        "sad" | "msad" => distance() + c,
        "sad_hi" => (distance() << 16) + c,
        "lerp" => from_bytes(&|at| ((a >> at & 255) + (b >> at & 255) + (c >> at & 1)) / 2),
        "perm" => from_bytes(&|at| match c >> at & 255 {
            byte @ 0..8 => (a << 32 | b) >> (8 * byte) & 255,
            sign @ 8..12 => 255 * ((a << 32 | b) >> (16 * (sign - 8) + 15) & 1),
            12 => 0,
            _ => 255,
        }),
        _ => return logic(stem, a, b).or_else(|| ordering(stem, [a, b, c], i128::min, i128::max)),
    })
}

pub fn bit_field(value: i128, first: u32, width: u32, is_signed: bool) -> i128 {
    let field = value >> first & ((1 << width) - 1);
    if is_signed && width > 0 && field >> (width - 1) != 0 { field - (1 << width) } else { field }
}
