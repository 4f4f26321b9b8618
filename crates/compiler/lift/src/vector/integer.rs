//! Integer and bitwise operations, at any width.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::Feature;

use super::Alu;
use crate::bits;
use crate::number::NumberType;

/// Extends a source to 64 bits, in which a clamped result cannot overflow.
fn widen<'b>(alu: &Alu<'_, 'b>, value: Expr<'b>) -> Expr<'b> {
    alu.source_type.extend(value, Type::I64)
}

pub(super) fn add<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    if alu.vector.clamp { saturating_add(alu) } else { alu.a() + alu.b() }
}

fn saturating_add<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    if alu.source_type.is_signed() {
        alu.source_type.saturate(widen(alu, alu.a()) + widen(alu, alu.b()))
    } else {
        alu.a().min_unsigned(!alu.b()) + alu.b()
    }
}

/// The sum always saturates. The clamp keeps the result from being negative.
pub(super) fn add_and_limit<'b>(
    alu: &Alu<'_, 'b>,
    limit: fn(NumberType, Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Expr<'b> {
    let number = alu.source_type;
    let result = limit(number, saturating_add(alu), alu.c());
    if alu.vector.clamp { number.max(result, alu.wave.builder.constant(number.ty, 0)) } else { result }
}

pub(super) fn shift_and_add_64<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let count = alu.dword(1) & 7;
    let is_ignored = count.gt_unsigned(4) & u32::from(alu.wave.has(Feature::LongShiftIsNone));
    (alu.a() << count.unless(is_ignored, 0)) + alu.c()
}

pub(super) fn subtract<'b>(alu: &Alu<'_, 'b>, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    if !alu.vector.clamp {
        a - b
    } else if alu.source_type.is_signed() {
        alu.source_type.saturate(widen(alu, a) - widen(alu, b))
    } else {
        a.max_unsigned(b) - b
    }
}

/// Writes the carry, and gives the sum, which the clamp saturates.
pub(super) fn with_carry<'b>(alu: &Alu<'_, 'b>, (sum, carry): (Expr<'b>, Expr<'b>)) -> Expr<'b> {
    alu.write_mask(carry);
    if alu.vector.clamp { sum.unless(carry, -1) } else { sum }
}

/// Writes the borrow, and gives the difference, which the clamp saturates.
pub(super) fn with_borrow<'b>(alu: &Alu<'_, 'b>, (difference, borrow): (Expr<'b>, Expr<'b>)) -> Expr<'b> {
    alu.write_mask(borrow);
    if alu.vector.clamp { difference.unless(borrow, 0) } else { difference }
}

pub(super) fn multiply_add<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    clamped_multiply_add(alu, [alu.a(), alu.b(), alu.c()])
}

/// Of 16-bit factors and a 32-bit addend.
pub(super) fn multiply_add_widening<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b] = [alu.a(), alu.b()].map(|factor| alu.source_type.extend(factor, Type::I32));
    clamped_multiply_add(alu, [a, b, alu.dword(2)])
}

/// A plain product has no third source, which reads as zero.
pub(super) fn multiply_add_24<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b] = factors_24(alu);
    clamped_multiply_add(alu, [a, b, alu.dword(2)])
}

pub(super) fn multiply_high_24<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b] = factors_24(alu);
    alu.result_type.multiply_high(a, b)
}

fn factors_24<'b>(alu: &Alu<'_, 'b>) -> [Expr<'b>; 2] {
    let extract = if alu.result_type.is_signed() { Expr::signed_field } else { Expr::field };
    [0, 1].map(|index| extract(alu.dword(index), 0, 24))
}

/// The terms have the result's type.
fn clamped_multiply_add<'b>(alu: &Alu<'_, 'b>, terms: [Expr<'b>; 3]) -> Expr<'b> {
    let number = alu.result_type;
    let [a, b, c] =
        terms.map(|term| number.extend(term, if alu.vector.clamp { Type::I64 } else { number.ty }));
    if alu.vector.clamp { number.saturate(a * b + c) } else { a * b + c }
}

/// Of 32-bit factors and a 64-bit addend. The mask destination gets bit 64 of the sum.
pub(super) fn multiply_add_64<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let product = widen(alu, alu.a()) * widen(alu, alu.b());
    let addend = alu.bits(2, alu.result_type);
    let (sum, carry) = bits::add(product, addend, None);
    if !alu.result_type.is_signed() {
        return with_carry(alu, (sum, carry));
    }
    let overflows = bits::overflows(product, addend, sum);
    alu.write_mask(sum.lt_signed(0) ^ overflows);
    if alu.vector.clamp { sum.unless(overflows, addend.shr_signed(63) ^ i64::MAX) } else { sum }
}

/// The first source of a reversed shift, which has at most 32 bits.
pub(super) fn shift_count<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    alu.bits(0, NumberType::unsigned(alu.source_type.ty.min(Type::I32)))
}

/// A funnel shift: the low dword of the first two sources together, shifted right by less than 32 bits.
pub(super) fn align<'b>(alu: &Alu<'_, 'b>, count_in_bits: impl Fn(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    let count = alu.bits(2, NumberType::unsigned(Type::I16)).low();
    let (high, low) = (alu.a(), alu.b());
    let count = count_in_bits(count);
    high << 1 << (count ^ 31) | low >> count
}

/// One step of the linear-feedback shift register that stochastic rounding draws from.
pub(super) fn next_random(state: Expr<'_>) -> Expr<'_> {
    const TAPS: u32 = 0b1100_0101;
    state << 1 ^ state.shr_signed(31) & TAPS
}

pub(super) fn apply_truth_table<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let zero = alu.wave.builder.constant(alu.source_type.ty, 0);
    truth_table(alu.vector.truth_table.into(), &[alu.a(), alu.b(), alu.c()], zero)
}

/// Bit `i` of the table is the result for the inputs that spell `i`, the first being the highest bit.
fn truth_table<'b>(table: u32, inputs: &[Expr<'b>], zero: Expr<'b>) -> Expr<'b> {
    let Some((&first, rest)) = inputs.split_first() else { return if table & 1 == 0 { zero } else { !zero } };
    let (if_clear, if_set) = (table, table >> (1 << rest.len()));
    truth_table(if_clear, rest, zero) ^ first & truth_table(if_clear ^ if_set, rest, zero)
}

/// A selector from 0 to 7 copies a byte, and one from 8 to 11 spreads a half's sign. 12 gives zero, and the rest 0xff.
pub(super) fn permute_bytes<'b>(high: Expr<'b>, low: Expr<'b>, selectors: Expr<'b>) -> Expr<'b> {
    const ONES: u32 = 0x0101_0101;
    const TOPS: u32 = 0x80 * ONES;
    let pick = |selectors: Expr<'b>| high.math(Math::PickBytes, &[low, selectors]);
    let fill = |tops: Expr<'b>| (tops - (tops >> 7)) | tops;
    // These work on the top bit of all four bytes at once. The first folds to zero for selectors that are masked.
    let is_special = (((selectors & (0x78 * ONES)) + 0x78 * ONES) | selectors) & TOPS;
    let at_least = |least: u32| ((selectors & !TOPS) + (0x80 - least) * ONES) | selectors;
    let is_sign = is_special & !at_least(12);
    let is_set = pick(selectors << 1 | ONES) & is_sign | is_special & at_least(13);
    pick(selectors) & !fill(is_special) | fill(is_set)
}
