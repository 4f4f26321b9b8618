//! The multiply-adds of mixed precision, which work in binary32.

use coxa_ir::{Expr, Type};

use super::{Alu, bfloat, float};
use crate::bits;
use crate::mode::flush;

/// `op_sel_hi` says which sources are binary16.
fn sources<'b>(alu: &Alu<'_, 'b>) -> [Expr<'b>; 3] {
    [0, 1, 2].map(|index| {
        let ty = if alu.vector.op_sel_hi >> index & 1 != 0 { Type::I16 } else { Type::I32 };
        alu.float(index, ty).to_float(Type::I32)
    })
}

pub(super) fn fused<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b, c] = sources(alu);
    alu.wave.float_fma(a, b, c)
}

/// There `op_sel_hi` says which sources are bfloat16.
pub(super) fn fused_from_bfloats<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b, c] = [0, 1, 2].map(|index| match alu.vector.op_sel_hi >> index & 1 {
        0 => alu.float(index, Type::I32),
        _ => alu.bfloat(index),
    });
    alu.wave.float_fma(a, b, c)
}

pub(super) fn unfused<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let [a, b, c] = sources(alu);
    float::unfused_from(alu.wave, [flush(a), flush(b)], c)
}

pub(super) fn write_whole<'b>(alu: &Alu<'_, 'b>, result: Expr<'b>) -> Option<()> {
    alu.write_whole(alu.finish_float(result))
}

/// Narrows the result into the half of the destination that starts at `first_bit`, and keeps the other half.
pub(super) fn write_half<'b>(alu: &Alu<'_, 'b>, result: Expr<'b>, first_bit: u32) -> Option<()> {
    let old = alu.accumulator(Type::I32);
    let half = alu.finish_float(alu.wave.float_narrow(result, Type::I16));
    alu.write_whole(bits::insert(old, half, first_bit, 16))
}

pub(super) fn write_bfloat(alu: &Alu<'_, '_>, first_bit: u32) -> Option<()> {
    let half = bfloat::finish(alu, fused_from_bfloats(alu));
    alu.write_whole(bits::insert(alu.accumulator(Type::I32), half, first_bit, 16))
}
