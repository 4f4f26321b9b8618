//! The operations for video: sums of absolute differences (SAD), and averages.

use coxa_ir::{Expr, Type};

use super::Alu;
use crate::bits;
use crate::number::NumberType;

/// The sum of the absolute differences between fields. If `is_masked`, a zero field of `b` is left out.
fn distance<'b>(a: Expr<'b>, b: Expr<'b>, width: u32, is_masked: bool) -> Expr<'b> {
    (0..32).step_by(width as usize).fold(a.builder.u32(0), |sum, first| {
        let [a, b] = [a, b].map(|dword| dword.field(first, width));
        sum + (a.max_unsigned(b) - a.min_unsigned(b)).unless(b.equals(0) & u32::from(is_masked), 0)
    })
}

fn accumulate<'b>(alu: &Alu<'_, 'b>, total: Expr<'b>, term: Expr<'b>) -> Expr<'b> {
    if alu.vector.clamp { total.min_unsigned(!term) + term } else { total + term }
}

pub(super) fn plain<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    accumulate(alu, alu.dword(2), distance(alu.dword(0), alu.dword(1), alu.source_type.ty.bits(), false))
}

pub(super) fn in_high_half<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    accumulate(alu, alu.dword(2), distance(alu.dword(0), alu.dword(1), 8, false) << 16)
}

pub(super) fn masked<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    accumulate(alu, alu.dword(2), distance(alu.dword(0), alu.dword(1), 8, true))
}

/// The distance of the second source from the four bytes of the first that start at `byte`.
fn at_window<'b>(alu: &Alu<'_, 'b>, byte: u32, is_masked: bool) -> Expr<'b> {
    let window = (alu.bits(0, NumberType::unsigned(Type::I64)) >> (8 * byte)).low();
    distance(window, alu.dword(1), 8, is_masked)
}

pub(super) fn four_packed<'b>(alu: &Alu<'_, 'b>, is_masked: bool) -> Expr<'b> {
    let sum = |index: u32| {
        let total = (alu.bits(2, NumberType::unsigned(Type::I64)) >> (16 * index)).resize(Type::I16);
        accumulate(alu, total, at_window(alu, index, is_masked).resize(Type::I16))
    };
    bits::halves(sum(0), sum(1)).pack(bits::halves(sum(2), sum(3)))
}

/// Gives the first of the four sums, and writes the others.
pub(super) fn four_masked_dwords<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let sum =
        |index: u32| accumulate(alu, alu.wave.dword(alu.operand(2), index), at_window(alu, index, true));
    for index in 1..4 {
        alu.wave.write_dword(alu.destination(), index, sum(index));
    }
    sum(0)
}

/// The low bit of each byte of the third source says whether to round up.
pub(super) fn average_bytes<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let field = |source: usize, first: u32, width: u32| alu.dword(source).field(first, width);
    let mean = |first: u32| (field(0, first, 8) + field(1, first, 8) + field(2, first, 1)) >> 1 << first;
    mean(0) | mean(8) | mean(16) | mean(24)
}
