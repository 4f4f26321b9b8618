//! Integer and bitwise operations, at any width.

use coxa_ir::{Expr, Type, Unary};
use coxa_isa::Extension;

use super::Alu;
use crate::bits;
use crate::number::{Class, Number};

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    alu.write(result(alu)?)
}

pub(super) fn result<'b>(alu: &Alu<'_, 'b>) -> Option<Expr<'b>> {
    match Number::split(alu.name) {
        Some((_, number)) if number.is_float() => None,
        Some((stem, number)) => arithmetic(alu, stem, number)
            .or_else(|| bitwise(alu, stem, number))
            .or_else(|| {
                ordering(
                    stem,
                    |index| alu.bits(index, number),
                    |a, b| number.min(a, b),
                    |a, b| number.max(a, b),
                )
            })
            .or_else(|| bytewise(alu)),
        None => product_of_24_bits(alu),
    }
}

fn arithmetic<'b>(alu: &Alu<'_, 'b>, stem: &str, number: Number) -> Option<Expr<'b>> {
    let (a, b, c) = (|| alu.bits(0, number), || alu.bits(1, number), || alu.bits(2, number));
    let clamps = alu.vector.clamp;
    let wide = |value: Expr<'b>| number.extend(value, Type::I64);
    let carry_in = || stem.ends_with("_ci").then(|| alu.wave.read_mask(alu.operand(2)));
    let with_carry = |(value, carry): (Expr<'b>, Expr<'b>), limit: i32| {
        alu.write_mask(carry);
        if clamps { value.unless(carry, limit) } else { value }
    };
    let difference = |a: Expr<'b>, b: Expr<'b>| match number.class {
        _ if !clamps => a - b,
        Class::Signed => number.saturate(wide(a) - wide(b)),
        _ => a.max_unsigned(b) - b,
    };
    Some(match stem {
        "add_nc" if clamps && number.is_signed() => number.saturate(wide(a()) + wide(b())),
        "add_nc" if clamps => a().min_unsigned(!b()) + b(),
        "add_nc" => a() + b(),
        "sub_nc" => difference(a(), b()),
        "subrev_nc" => difference(b(), a()),
        "add_co" | "add_co_ci" => with_carry(bits::add(a(), b(), carry_in()), -1),
        "sub_co" | "sub_co_ci" => with_carry(bits::subtract(a(), b(), carry_in()), 0),
        "subrev_co" | "subrev_co_ci" => with_carry(bits::subtract(b(), a(), carry_in()), 0),
        "add3" => a() + b() + c(),
        "xad" => (a() ^ b()) + c(),
        "add_lshl" => (a() + b()) << c(),
        "lshl_add" if number.ty == Type::I64 => (a() << (alu.dword(1) & 7)) + c(),
        "lshl_add" => (a() << b()) + c(),
        "mul_lo" => a() * b(),
        "mul_hi" if number.is_signed() => a().mul_high_signed(b()),
        "mul_hi" => a().mul_high_unsigned(b()),
        "mad" | "mad_legacy" => multiply_add(alu, number, [a(), b(), c()]),
        "mad_u32" | "mad_i32" => {
            let [a, b] = [a(), b()].map(|factor| number.extend(factor, Type::I32));
            multiply_add(alu, Number { ty: Type::I32, ..number }, [a, b, alu.dword(2)])
        }
        "mad_u64" | "mad_i64" => {
            let (product, addend) = (wide(a()) * wide(b()), alu.bits(2, Number { ty: Type::I64, ..number }));
            let (sum, carry) = bits::add(product, addend, None);
            if !number.is_signed() {
                return Some(with_carry((sum, carry), -1));
            }
            let overflows = bits::overflows(product, addend, sum);
            alu.write_mask(sum.lt_signed(0) ^ overflows);
            if clamps { sum.unless(overflows, addend.shr_signed(63) ^ i64::MAX) } else { sum }
        }
        _ => return None,
    })
}

fn multiply_add<'b>(alu: &Alu<'_, 'b>, number: Number, terms: [Expr<'b>; 3]) -> Expr<'b> {
    let [a, b, c] =
        terms.map(|term| number.extend(term, if alu.vector.clamp { Type::I64 } else { number.ty }));
    if alu.vector.clamp { number.saturate(a * b + c) } else { a * b + c }
}

fn product_of_24_bits<'b>(alu: &Alu<'_, 'b>) -> Option<Expr<'b>> {
    let (stem, number) = Number::split(alu.name.strip_suffix("_i24").or(alu.name.strip_suffix("_u24"))?)?;
    let extract = if number.is_signed() { Expr::signed_field } else { Expr::field };
    let [a, b] = [0, 1].map(|index| extract(alu.dword(index), 0, 24));
    Some(match stem {
        "mul" | "mad" => multiply_add(alu, number, [a, b, alu.dword(2)]),
        "mul_hi" if number.is_signed() => a.mul_high_signed(b),
        "mul_hi" => a.mul_high_unsigned(b),
        _ => return None,
    })
}

fn bitwise<'b>(alu: &Alu<'_, 'b>, stem: &str, number: Number) -> Option<Expr<'b>> {
    let (a, b, c) = (|| alu.bits(0, number), || alu.bits(1, number), || alu.bits(2, number));
    let count = || alu.bits(0, Number::unsigned(number.ty.min(Type::I32)));
    Some(match stem {
        "and" | "or" | "xor" | "xnor" => bits::logic(stem, a(), b())?,
        "not" => !a(),
        "or3" => a() | b() | c(),
        "xor3" => a() ^ b() ^ c(),
        "and_or" => a() & b() | c(),
        "lshl_or" => a() << b() | c(),
        "lshlrev" => b() << count(),
        "lshrrev" | "ashrrev" => bits::shift_right(number, b(), count()),
        "bfe" => bits::extract(number, a(), b(), c() & 31),
        "bfi" => a() & b() | !a() & c(),
        "bfm" => bits::ones(number, a()) << b(),
        "bfrev" => a().unary(Unary::ReverseBits),
        "bcnt_u32" => a().unary(Unary::CountOnes) + b(),
        "alignbit" | "alignbyte" => {
            let count = alu.bits(2, Number::unsigned(Type::I16)).low();
            funnel_shift(a(), b(), if stem == "alignbit" { count & 31 } else { (count & 3) << 3 })
        }
        "perm" => permute_bytes(a(), b(), c()),
        "bitop3" => {
            let Extension::TruthTable(table) = alu.vector.extension else { return None };
            truth_table(table.into(), &[a(), b(), c()], alu.wave.builder.constant(number.ty, 0))
        }
        "clz_i32" | "ctz_i32" | "cls" => bits::scan(stem, a())?,
        "prng" => next_random(a()),
        _ => return None,
    })
}

/// One step of the shift register that stochastic rounding draws from.
pub(super) fn next_random(state: Expr<'_>) -> Expr<'_> {
    state << 1 ^ state.shr_signed(31) & 197
}

/// The low dword of `high` and `low` together, shifted right by less than 32.
fn funnel_shift<'b>(high: Expr<'b>, low: Expr<'b>, count: Expr<'b>) -> Expr<'b> {
    high << 1 << (count ^ 31) | low >> count
}

/// Bit `i` of the table is the result for the inputs that spell `i`, the first being the highest bit.
fn truth_table<'b>(table: u32, inputs: &[Expr<'b>], zero: Expr<'b>) -> Expr<'b> {
    let Some((&first, rest)) = inputs.split_first() else { return if table & 1 == 0 { zero } else { !zero } };
    let (if_clear, if_set) = (table, table >> (1 << rest.len()));
    truth_table(if_clear, rest, zero) ^ first & truth_table(if_clear ^ if_set, rest, zero)
}

fn permute_bytes<'b>(high: Expr<'b>, low: Expr<'b>, selectors: Expr<'b>) -> Expr<'b> {
    let byte = |index: u32| {
        let selector = selectors.field(8 * index, 8);
        let copied = selector.has(4).select(high, low) >> ((selector & 3) << 3) & 0xff;
        let sign = (selector.has(2).select(high, low) << ((!selector & 1) << 4)).shr_signed(31) & 0xff;
        let constant = selector.equals(12).select(low.builder.u32(0), 0xff);
        selector.lt_unsigned(8).select(copied, selector.lt_unsigned(12).select(sign, constant)) << (8 * index)
    };
    byte(0) | byte(1) | byte(2) | byte(3)
}

/// The minima, maxima and medians, of anything that has a `min` and a `max`.
pub(super) fn ordering<T: Copy>(
    stem: &str,
    source: impl Fn(usize) -> T,
    min: impl Fn(T, T) -> T,
    max: impl Fn(T, T) -> T,
) -> Option<T> {
    Some(match stem {
        "min" => min(source(0), source(1)),
        "max" => max(source(0), source(1)),
        "min3" => min(min(source(0), source(1)), source(2)),
        "max3" => max(max(source(0), source(1)), source(2)),
        "minmax" => max(min(source(0), source(1)), source(2)),
        "maxmin" => min(max(source(0), source(1)), source(2)),
        "med3" => {
            let [a, b, c] = [0, 1, 2].map(source);
            max(min(a, b), min(max(a, b), c))
        }
        _ => return None,
    })
}

/// The sum of the absolute differences between fields. If `masked`, a zero field of `b` is left out.
fn distance<'b>(a: Expr<'b>, b: Expr<'b>, width: u32, masked: bool) -> Expr<'b> {
    (0..32).step_by(width as usize).fold(a.builder.u32(0), |sum, first| {
        let (a, b) = (a.field(first, width), b.field(first, width));
        sum + (a.max_unsigned(b) - a.min_unsigned(b)).unless(b.equals(0) & u32::from(masked), 0)
    })
}

/// The operations for video: sums of absolute differences, and averages.
fn bytewise<'b>(alu: &Alu<'_, 'b>) -> Option<Expr<'b>> {
    let (a, b, c) = (|| alu.dword(0), || alu.dword(1), || alu.dword(2));
    let accumulate = |total: Expr<'b>, term: Expr<'b>| {
        if alu.vector.clamp { total.min_unsigned(!term) + term } else { total + term }
    };
    let long = |index: usize| alu.bits(index, Number::unsigned(Type::I64));
    let window = |byte: u32| distance((long(0) >> (8 * byte)).low(), b(), 8, alu.name.starts_with('m'));
    Some(match alu.name {
        "sad_u8" => accumulate(c(), distance(a(), b(), 8, false)),
        "sad_hi_u8" => accumulate(c(), distance(a(), b(), 8, false) << 16),
        "sad_u16" => accumulate(c(), distance(a(), b(), 16, false)),
        "sad_u32" => accumulate(c(), distance(a(), b(), 32, false)),
        "msad_u8" => accumulate(c(), distance(a(), b(), 8, true)),
        "qsad_pk_u16_u8" | "mqsad_pk_u16_u8" => {
            let sum =
                |at: u32| accumulate((long(2) >> (16 * at)).resize(Type::I16), window(at).resize(Type::I16));
            bits::halves(sum(0), sum(1)).pack(bits::halves(sum(2), sum(3)))
        }
        "mqsad_u32_u8" => {
            let sum = |at: u32| accumulate(alu.wave.dword(alu.operand(2), at), window(at));
            (1..4).for_each(|at| alu.wave.write_dword(alu.destination(), at, sum(at)));
            sum(0)
        }
        "lerp_u8" => {
            let mean =
                |first: u32| (a().field(first, 8) + b().field(first, 8) + c().field(first, 1)) >> 1 << first;
            mean(0) | mean(8) | mean(16) | mean(24)
        }
        _ => return None,
    })
}
