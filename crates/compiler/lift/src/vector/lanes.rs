//! Moves: between registers, between lanes, and to and from scalar registers.

use coxa_ir::{Expr, Op, Type, Unary};
use coxa_isa::{Extension, Operand};

use super::Alu;
use super::dpp::LaneFetch;
use crate::bits::{self, RelativeMove};
use crate::number::NumberType;
use crate::registers::Register;

/// The first source, which these operations need to be a vector register.
fn vector_source(alu: &Alu<'_, '_>) -> Option<Operand> {
    alu.vector.src[0].filter(|operand| matches!(operand, Operand::Vgpr(_)))
}

fn uniform_source<'b>(alu: &Alu<'_, 'b>, index: usize) -> Expr<'b> {
    alu.wave.read_uniform(alu.operand(index), NumberType::U32)
}

/// The lane whose number is the second source.
fn named_lane<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    uniform_source(alu, 1) & (alu.wave.lanes - 1)
}

/// SDWA and DPP are not supported here.
pub(super) fn move_to_relative(alu: &Alu<'_, '_>) -> Option<()> {
    (alu.vector.extension == Extension::None)
        .then(|| alu.wave.write_relative(alu.destination(), alu.wave.m0(), alu.dword(0)))
}

/// SDWA and DPP are not supported here.
pub(super) fn move_relative(alu: &Alu<'_, '_>, kind: RelativeMove) -> Option<()> {
    let wave = alu.wave;
    let source = vector_source(alu).filter(|_| alu.vector.extension == Extension::None)?;
    let [from, to] = kind.offsets(wave.m0());
    wave.write_relative(alu.destination(), to, wave.read_relative(source, from));
    Some(())
}

pub(super) fn swap(alu: &Alu<'_, '_>) -> Option<()> {
    alu.wave.write(alu.destination(), alu.dword(0));
    alu.wave.write(vector_source(alu)?, alu.accumulator(Type::I32));
    Some(())
}

pub(super) fn swap_relative(alu: &Alu<'_, '_>) -> Option<()> {
    let wave = alu.wave;
    let source = vector_source(alu)?;
    let destination = alu.destination();
    let [from, to] = RelativeMove::BothSeparately.offsets(wave.m0());
    let (first, second) = (wave.read_relative(source, from), wave.read_relative(destination, to));
    wave.write_relative(destination, to, first);
    // The second write rewrites every register that it might go to, so it must see the first.
    wave.commit();
    wave.write_relative(source, from, second);
    Some(())
}

pub(super) fn swap_halves(alu: &Alu<'_, '_>) -> Option<()> {
    let wave = alu.wave;
    let op_sel = u32::from(alu.vector.op_sel);
    let (from_source, from_destination) =
        (alu.bits(0, NumberType::unsigned(Type::I16)), alu.accumulator(Type::I16));
    let put = |operand: Operand, value, first: u32| {
        wave.write(operand, bits::insert(wave.dword(operand, 0), value, first, 16));
        // The two halves can be in one register.
        wave.commit();
    };
    put(alu.destination(), from_source, 16 * (op_sel >> 3));
    put(alu.operand(0), from_destination, 16 * (op_sel & 1));
    Some(())
}

pub(super) fn read_first_lane(alu: &Alu<'_, '_>) -> Option<()> {
    alu.wave.write(alu.destination(), alu.wave.exec().first_lane(alu.dword(0)));
    Some(())
}

pub(super) fn read_lane(alu: &Alu<'_, '_>) -> Option<()> {
    alu.wave.write(alu.destination(), alu.dword(0).read_lane(named_lane(alu)));
    Some(())
}

/// It ignores EXEC.
pub(super) fn write_lane(alu: &Alu<'_, '_>) -> Option<()> {
    let Operand::Vgpr(number) = alu.destination() else { return None };
    let args = [alu.accumulator(Type::I32), named_lane(alu), uniform_source(alu, 0)];
    alu.wave.set(Register::Vector(number), alu.wave.builder.emit(Op::WriteLane, Type::I32, &args));
    Some(())
}

/// Adds to the second source the number of the first one's bits that stand for lower lanes.
pub(super) fn count_below<'b>(alu: &Alu<'_, 'b>, is_high_half: bool) -> Expr<'b> {
    let lane = alu.wave.lane();
    let mask = alu.dword(0);
    let addend = alu.dword(1);
    let in_low_half = lane.min_unsigned(32);
    if mask.is_all_ones() {
        let mut counted = addend;
        while counted.op() == Op::Merge && counted.arg(0) == alu.wave.exec() {
            counted = counted.arg(1);
        }
        // CodeReader gets its lane number from both halves with a full mask, so that pair is recognised.
        let is_second_half =
            is_high_half && counted.with_constant(coxa_ir::Binary::MinUnsigned) == Some((lane, 32));
        return match is_high_half {
            _ if is_second_half => lane,
            true => lane - in_low_half + addend,
            false => in_low_half + addend,
        };
    }
    let lower = bits::ones(NumberType::U32, lane);
    let is_low_lane = lane.lt_unsigned(32);
    let lower = if is_high_half { lower.unless(is_low_lane, 0) } else { is_low_lane.select(lower, -1) };
    (mask & lower).unary(Unary::CountOnes) + addend
}

/// The second and third sources have four bits for each lane of a row: the column that it reads.
pub(super) fn selected_column<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let selectors = uniform_source(alu, 1).pack(uniform_source(alu, 2));
    (selectors >> ((alu.wave.lane() & 15) << 2)).low()
}

/// Each lane reads a column of a row of 16 lanes: its own row, or with a `distance` of 16 the neighbouring one.
pub(super) fn permute_rows<'b>(alu: &Alu<'_, 'b>, column: Expr<'b>, distance: u32) -> Option<()> {
    let wave = alu.wave;
    let [fetch_inactive, bound_control] = [1, 2].map(|bit| alu.vector.op_sel & bit != 0);
    let row = wave.lane() & !15 ^ distance;
    let lane_fetch =
        LaneFetch::new(wave, row | column & 15, wave.builder.bool(true), fetch_inactive, bound_control);
    let value = lane_fetch.fetch(alu.dword(0));
    wave.write(alu.destination(), lane_fetch.is_enabled.select(value, alu.accumulator(Type::I32)));
    Some(())
}

/// Each lane reads another, active or not, in groups as wide as the third source says. `source` is given the lane's
/// place in its group, the second source and the width. A lane reads itself if that gives a place past the group's end.
pub(super) fn permute_groups<'b>(
    alu: &Alu<'_, 'b>,
    source: fn(Expr<'b>, Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Option<()> {
    let lane = alu.wave.lane();
    let width = uniform_source(alu, 2);
    let first = lane & -width;
    let place = source(lane - first, uniform_source(alu, 1), width);
    alu.write(alu.dword(0).shuffle(place.lt_unsigned(width).select(first + place, lane)))
}

/// As for [`permute_groups`]. Unlike the other moves, it can lead into an earlier group.
pub(super) fn butterfly(alu: &Alu<'_, '_>) -> Option<()> {
    let lane = alu.wave.lane();
    let (mask, width) = (uniform_source(alu, 1), uniform_source(alu, 2));
    let is_in_reach = mask.lt_unsigned(alu.wave.lanes) & (lane ^ mask).lt_unsigned((lane & -width) + width);
    alu.write(alu.dword(0).shuffle(is_in_reach.select(lane ^ mask, lane)))
}

/// The address at which `ds_bpermute_b32` reads a lane of this one's group.
pub(super) fn address_in_group<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let in_group = uniform_source(alu, 1) - 1;
    ((alu.dword(0) & 63 & in_group) + (alu.wave.lane() & !in_group)) << 2
}

/// Exchanges the destination's odd rows of `row_lanes` lanes with the source's even rows.
pub(super) fn swap_rows(alu: &Alu<'_, '_>, row_lanes: u32) -> Option<()> {
    let wave = alu.wave;
    let lane = wave.lane();
    let source = vector_source(alu)?;
    let (first, second) = (alu.accumulator(Type::I32), alu.dword(0));
    let is_odd = lane.has(row_lanes);
    wave.write(alu.destination(), first.unless(is_odd, second.shuffle(lane ^ row_lanes)));
    wave.write(source, second.unless(!is_odd, first.shuffle(lane ^ row_lanes)));
    Some(())
}

/// It does nothing in wave32.
pub(super) fn swap_wave_halves(alu: &Alu<'_, '_>) -> Option<()> {
    if alu.wave.lanes == 64 {
        alu.wave.write(alu.destination(), alu.dword(0).shuffle(alu.wave.lane() ^ 32));
    }
    Some(())
}
