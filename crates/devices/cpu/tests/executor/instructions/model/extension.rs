//! SDWA and DPP, as a plain instruction between moves to and from registers that no case uses.

use coxa_isa::{Dpp, DppControl, Extension, Operand, Sdwa, SdwaSelect, UnusedBits, Vector, sgpr};

use super::{Wave, value, vector};

const SPARE: [Operand; 3] = [Operand::Vgpr(0), Operand::Vgpr(2), Operand::Vgpr(4)];
const EXEC: Operand = Operand::Sgpr(sgpr::EXEC);

pub fn execute(wave: &Wave, name: &str, vector: &Vector, next: &mut Wave) -> Option<()> {
    let is_active = |lane: usize| wave.exec() >> lane & 1 != 0;
    match vector.extension {
        Extension::Sdwa(sdwa) => in_fields(wave, name, vector, sdwa, next),
        Extension::Dpp(dpp) => across_lanes(wave, name, vector, next, |lane| {
            let is_chosen = dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane % 16 / 4) & 1 != 0;
            let from = source_lane(dpp, lane).filter(|&from| dpp.fetch_inactive || is_active(from));
            (is_chosen && (from.is_some() || dpp.bound_control)).then_some(from)
        }),
        Extension::Dpp8 { selectors, fetch_inactive } => across_lanes(wave, name, vector, next, |lane| {
            let from = lane / 8 * 8 + (selectors as usize >> (lane % 8 * 3)) % 8;
            Some((fetch_inactive || is_active(from)).then_some(from))
        }),
        _ => vector::execute(wave, name, vector, next),
    }
}

/// The first bit and the width.
fn span(field: SdwaSelect) -> (u32, u32) {
    match field {
        SdwaSelect::Byte(index) => (8 * u32::from(index), 8),
        SdwaSelect::Word(index) => (16 * u32::from(index), 16),
        SdwaSelect::Dword => (0, 32),
    }
}

fn in_fields(wave: &Wave, name: &str, vector: &Vector, sdwa: Sdwa, next: &mut Wave) -> Option<()> {
    // An accumulator or a pair of results has no field to go in.
    let is_whole = name.contains("mac") || name.starts_with("cvt_pk_f32");
    (!is_whole || sdwa.dst == SdwaSelect::Dword && !name.starts_with("pk")).then_some(())?;
    let mut before = wave.clone();
    let mut plain = Vector { extension: Extension::None, ..vector.clone() };
    for (index, source) in vector.src[..2].iter().flatten().enumerate() {
        let (first, width) = span(sdwa.src[index]);
        for lane in 0..wave.lanes {
            let field =
                value::bit_field(wave.dword(*source, 0, lane).into(), first, width, sdwa.sign_extend[index]);
            before.write(SPARE[index], 32, lane, field as u64);
        }
        plain.src[index] = Some(SPARE[index]);
    }
    let Some(destination) = vector.dst.filter(|_| !is_whole) else {
        return vector::execute(&before, name, &plain, next);
    };
    vector::execute(&before, name, &Vector { dst: Some(SPARE[2]), ..plain }, next)?;
    let (first, width) = span(sdwa.dst);
    for lane in wave.active_lanes() {
        let result = next.dword(SPARE[2], 0, lane);
        if sdwa.unused == UnusedBits::Preserve {
            next.set_field(destination, width, (first / width) as usize, lane, result.into());
        } else {
            let field = value::bit_field(result.into(), 0, width, sdwa.unused == UnusedBits::SignExtend);
            next.write(destination, 32, lane, (field << first) as u64);
        }
        // A part of a NaN or of an approximate result cannot be compared.
        let is_inexact = |(number, ulps): (super::Number, u64)| {
            ulps > 0
                || (0..32)
                    .step_by(number.bits as usize)
                    .any(|at| number.decode((result >> at).into()).is_nan())
        };
        if sdwa.dst != SdwaSelect::Dword && next.tolerance.is_some_and(is_inexact) {
            next.undefined_lanes.insert(lane);
        }
    }
    Some(())
}

/// `source` gives nothing for a lane that is disabled, and no lane for one that reads zero.
fn across_lanes(
    wave: &Wave,
    name: &str,
    vector: &Vector,
    next: &mut Wave,
    source: impl Fn(usize) -> Option<Option<usize>>,
) -> Option<()> {
    let mut before = wave.clone();
    let mut plain = Vector { extension: Extension::None, ..vector.clone() };
    let mut enabled = 0;
    for (lane, from) in wave.active_lanes().filter_map(|lane| Some((lane, source(lane)?))) {
        enabled |= 1 << lane;
        before.write(
            SPARE[0],
            64,
            lane,
            from.map_or(0, |from| wave.field(vector.src[0].unwrap(), 64, 0, from)),
        );
    }
    before.write(EXEC, wave.lanes as u32, 0, enabled);
    plain.src[0] = Some(SPARE[0]);
    vector::execute(&before, name, &plain, next)
}

fn source_lane(dpp: Dpp, lane: usize) -> Option<usize> {
    let (row, column) = (lane / 16 * 16, lane % 16);
    let in_row = |column: Option<usize>| column.filter(|&column| column < 16).map(|column| row + column);
    match dpp.control {
        DppControl::QuadPermute(selectors) => {
            Some(lane / 4 * 4 + usize::from(selectors >> (lane % 4 * 2)) % 4)
        }
        DppControl::RowShiftLeft(count) => in_row(Some(column + usize::from(count))),
        DppControl::RowShiftRight(count) => in_row(column.checked_sub(count.into())),
        DppControl::RowRotateRight(count) => Some(row + (column + 16 - usize::from(count)) % 16),
        DppControl::WaveShiftLeft => (lane < 63).then_some(lane + 1),
        DppControl::WaveRotateLeft => Some((lane + 1) % 64),
        DppControl::WaveShiftRight => lane.checked_sub(1),
        DppControl::WaveRotateRight => Some((lane + 63) % 64),
        DppControl::RowMirror => Some(row + 15 - column),
        DppControl::RowHalfMirror => Some(lane / 8 * 8 + 7 - lane % 8),
        DppControl::RowBroadcast15 => row.checked_sub(1).or(Some(lane)),
        DppControl::RowBroadcast31 => Some(if lane > 31 { 31 } else { lane }),
        DppControl::RowShare(column) => Some(row + usize::from(column)),
        DppControl::RowXor(mask) => Some(row + (column ^ usize::from(mask))),
    }
}
