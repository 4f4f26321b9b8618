//! The loads that transpose a tile of a matrix between the lanes that read it.

use coxa_ir::Expr;

use crate::element::pack_fields;
use crate::wave::Wave;

/// From LDS: 16 lanes read a tile with rows of 16 elements, and each gets a column.
pub(super) fn in_rows_of_16<'b>(wave: &Wave<'b>, dwords: &[Expr<'b>], width: u32) -> Vec<Expr<'b>> {
    let lane = wave.lane();
    let count = 32 * dwords.len() as u32 / width;
    let first = lane & !15 | (lane & 15) >> count.trailing_zeros();
    gather(dwords, width, (0..count).map(|row| first + row * 16 / count), lane & (count - 1))
}

/// For WMMA, from global memory or from LDS.
pub(super) fn for_wmma<'b>(wave: &Wave<'b>, dwords: &[Expr<'b>], width: u32) -> Vec<Expr<'b>> {
    if width >= 8 {
        return in_rows_of_8(wave, dwords, width);
    }
    // Each half of the wave gets the columns of a tile of 16 rows. Runs of lanes give rows to each tile in turn.
    let run = if width == 4 { 8 } else { 4 };
    let first = (wave.lane() >> 4) * run;
    gather(dwords, width, (0..16).map(|row| first + (row / run * 2 * run + row % run)), wave.lane() & 15)
}

/// 8 lanes get the columns of a square tile. In wave64 the upper lanes take their second halves.
///
/// With 16-bit elements, the same 8 lanes give the addresses of the rows. With bytes, 16 lanes give those of two
/// tiles, alternating between the tiles every four lanes.
fn in_rows_of_8<'b>(wave: &Wave<'b>, dwords: &[Expr<'b>], width: u32) -> Vec<Expr<'b>> {
    let lane = wave.lane();
    let count = 8 * 32 / wave.lanes;
    let (first, second_half) = if width == 8 { (lane & 16 | (lane & 8) >> 1, 8) } else { (lane & 24, 4) };
    let source = |row: u32| first + ((lane >> 5) + row / 4) * second_half + row % 4;
    gather(dwords, width, (0..count).map(source), lane & 7)
}

/// Packs the element at `column` of each of these lanes.
fn gather<'b>(
    dwords: &[Expr<'b>],
    width: u32,
    lanes: impl Iterator<Item = Expr<'b>>,
    column: Expr<'b>,
) -> Vec<Expr<'b>> {
    let bit = column * width;
    let zero = column.builder.u32(0);
    let element = |lane: Expr<'b>| {
        let row: Vec<_> = dwords.iter().map(|dword| dword.shuffle(lane)).collect();
        let dword_at = |at: Expr<'b>| {
            (0u32..).zip(&row).fold(zero, |so_far, (index, &dword)| so_far.unless(at.equals(index), dword))
        };
        let low = dword_at(bit >> 5) >> bit;
        let crossing = if 32 % width == 0 { zero } else { dword_at((bit >> 5) + 1) << 1 << !bit };
        (low | crossing).field(0, width)
    };
    pack_fields(lanes.map(element), width)
}
