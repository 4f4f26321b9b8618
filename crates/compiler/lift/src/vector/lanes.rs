//! Moves: between registers, between lanes, and to and from scalar registers.

use coxa_ir::{Expr, Op, Type, Unary};
use coxa_isa::Operand;

use super::Alu;
use super::dpp::Movement;
use crate::bits;
use crate::number::Number;
use crate::registers::Register;
use crate::wave::Wave;

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    if matches!(alu.name, "nop" | "clrexcp" | "pipeflush") {
        return Some(());
    }
    let (stem, number) = Number::split(alu.name)?;
    let (wave, builder, destination) = (alu.wave, alu.wave.builder, alu.destination());
    let signed = |index: usize| alu.with_sign(index, alu.bits(index, number));
    let uniform = |index: usize| wave.read_uniform(alu.operand(index), Number::U32);
    match stem {
        "mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => return alu.write(signed(0)),
        "cndmask" => return alu.write(wave.read_mask(alu.operand(2)).select(signed(1), signed(0))),
        "swap" if number.ty == Type::I16 => swap_halves(alu),
        "swap" => {
            wave.write(destination, alu.dword(0));
            wave.write(vector_source(alu)?, alu.accumulator(Type::I32));
        }
        "swaprel" => {
            let ([from, to], source) = (relative_indices(wave, "movrelsd_2")?, vector_source(alu)?);
            let (first, second) = (wave.read_relative(source, from), wave.read_relative(destination, to));
            wave.write_relative(destination, to, first);
            wave.commit();
            wave.write_relative(source, from, second);
        }
        "movreld" => wave.write_relative(destination, wave.m0(), plain(alu).map(|()| alu.dword(0))?),
        "movrels" | "movrelsd" | "movrelsd_2" => {
            let [from, to] = plain(alu).and_then(|()| relative_indices(wave, stem))?;
            wave.write_relative(destination, to, wave.read_relative(vector_source(alu)?, from));
        }
        "readfirstlane" => wave.write(destination, wave.exec().first_lane(alu.dword(0))),
        "readlane" => wave.write(destination, alu.dword(0).read_lane(uniform(1) & (wave.lanes - 1))),
        "writelane" => {
            let Operand::Vgpr(number) = destination else { return None };
            let args = [alu.accumulator(Type::I32), uniform(1) & (wave.lanes - 1), uniform(0)];
            wave.set(Register::Vector(number), builder.emit(Op::WriteLane, Type::I32, &args));
        }
        "mbcnt_lo_u32" | "mbcnt_hi_u32" => return alu.write(count_below(alu, stem == "mbcnt_hi_u32")),
        "permlane64" if wave.lanes == 32 => {}
        "permlane64" => wave.write(destination, alu.dword(0).shuffle(wave.lane() ^ 32)),
        "permlane16" | "permlanex16" => {
            let selectors = uniform(1).pack(uniform(2));
            permute_rows(alu, (selectors >> ((wave.lane() & 15) << 2)).low());
        }
        "permlane16_var" | "permlanex16_var" => permute_rows(alu, alu.dword(1)),
        "permlane16_swap" | "permlane32_swap" => {
            let distance = if stem == "permlane16_swap" { 16 } else { 32 };
            let (lane, source) = (wave.lane(), vector_source(alu)?);
            let (first, second, is_odd) = (alu.accumulator(Type::I32), alu.dword(0), lane.has(distance));
            wave.write(destination, first.unless(is_odd, second.shuffle(lane ^ distance)));
            wave.write(source, second.unless(!is_odd, first.shuffle(lane ^ distance)));
        }
        _ => return None,
    }
    Some(())
}

fn vector_source(alu: &Alu<'_, '_>) -> Option<Operand> {
    alu.vector.src[0].filter(|operand| matches!(operand, Operand::Vgpr(_)))
}

/// Refuses SDWA and DPP.
fn plain(alu: &Alu<'_, '_>) -> Option<()> {
    (alu.vector.extension == coxa_isa::Extension::None).then_some(())
}

/// What a `movrel` operation adds to the numbers of its source and its destination.
pub(crate) fn relative_indices<'b>(wave: &Wave<'b>, stem: &str) -> Option<[Expr<'b>; 2]> {
    let (m0, zero) = (wave.m0(), wave.builder.u32(0));
    Some(match stem {
        "movrels" => [m0, zero],
        "movreld" => [zero, m0],
        "movrelsd" => [m0, m0],
        "movrelsd_2" => [m0.field(0, 10), m0.field(16, 10)],
        _ => return None,
    })
}

fn swap_halves(alu: &Alu<'_, '_>) {
    let (wave, op_sel) = (alu.wave, u32::from(alu.vector.op_sel));
    let (from_source, from_destination) =
        (alu.bits(0, Number::unsigned(Type::I16)), alu.accumulator(Type::I16));
    let put = |operand: Operand, value, first: u32| {
        wave.write(operand, bits::insert(wave.dword(operand, 0), value, first, 16));
        // The two halves can be in one register.
        wave.commit();
    };
    put(alu.destination(), from_source, 16 * (op_sel >> 3));
    put(alu.operand(0), from_destination, 16 * (op_sel & 1));
}

/// Adds to the second source the number of the first one's bits that stand for lower lanes.
fn count_below<'b>(alu: &Alu<'_, 'b>, is_high_half: bool) -> Expr<'b> {
    let (lane, mask, addend) = (alu.wave.lane(), alu.dword(0), alu.dword(1));
    let in_low_half = lane.min_unsigned(32);
    if mask.is_all_ones() {
        let mut counted = addend;
        while counted.op() == Op::Merge && counted.arg(0) == alu.wave.exec() {
            counted = counted.arg(1);
        }
        // The two halves together are how code asks for its lane number.
        let is_second_half =
            is_high_half && counted.with_constant(coxa_ir::Binary::MinUnsigned) == Some((lane, 32));
        return match is_high_half {
            _ if is_second_half => lane,
            true => lane - in_low_half + addend,
            false => in_low_half + addend,
        };
    }
    let lower = bits::ones(Number::U32, lane);
    let is_low_lane = lane.lt_unsigned(32);
    let lower = if is_high_half { lower.unless(is_low_lane, 0) } else { is_low_lane.select(lower, -1) };
    (mask & lower).unary(Unary::CountOnes) + addend
}

/// Each lane reads a column of its own row of 16 lanes, or for `permlanex16` of the neighbouring row.
fn permute_rows<'b>(alu: &Alu<'_, 'b>, column: Expr<'b>) {
    let (wave, op_sel) = (alu.wave, alu.vector.op_sel);
    let row = wave.lane() & !15 ^ if alu.name.starts_with("permlanex") { 16 } else { 0 };
    let movement =
        Movement::new(wave, row | column & 15, wave.builder.bool(true), op_sel & 1 != 0, op_sel & 2 != 0);
    let value = movement.fetch(alu.dword(0));
    wave.write(alu.destination(), movement.is_enabled.select(value, alu.accumulator(Type::I32)));
}
