//! The `ds_*` instructions that move values between lanes and touch no memory.

use coxa_ir::{Expr, Unary};
use coxa_isa::{Feature, Lds};

use crate::vector::quad_permutation;
use crate::wave::Wave;

pub(super) fn swizzle<'b>(wave: &Wave<'b>, lds: &Lds) -> Option<Expr<'b>> {
    // Its data is in the address field.
    Some(wave.exec().select(wave.dword(lds.address?, 0), 0).shuffle(swizzled(wave, lds.offset)))
}

/// Each lane reads the lane that it names. An inactive one gives zero.
pub(super) fn gather<'b>(wave: &Wave<'b>, lds: &Lds) -> Option<Expr<'b>> {
    Some(wave.exec().select(wave.dword(lds.data[0]?, 0), 0).shuffle(named_lane(wave, lds)?))
}

/// The same, but an inactive lane gives its value.
pub(super) fn gather_from_any_lane<'b>(wave: &Wave<'b>, lds: &Lds) -> Option<Expr<'b>> {
    Some(wave.dword(lds.data[0]?, 0).shuffle(named_lane(wave, lds)?))
}

/// The address is four times the lane's number.
fn named_lane<'b>(wave: &Wave<'b>, lds: &Lds) -> Option<Expr<'b>> {
    let lane = (wave.dword(lds.address?, 0) + u32::from(lds.offset)) >> 2;
    let is_split = wave.lanes == 64 && !wave.has(Feature::WaveWideBpermute);
    Some(if is_split { lane & 31 | wave.lane() & 32 } else { lane })
}

/// The lane that each lane reads.
fn swizzled<'b>(wave: &Wave<'b>, pattern: u16) -> Expr<'b> {
    // Below these, the pattern is three masks to AND, OR and XOR the lane's number with.
    const QUAD_MODE: u16 = 0x8000;
    const ROTATE_MODE: u16 = 0xc000;
    const FFT_MODE: u16 = 0xe000;
    let lane = wave.lane();
    let bits = u32::from(pattern);
    let mask = bits & 31;
    let middle = bits >> 5 & 31;
    let has_rotations = wave.has(Feature::DsSwizzleRotate);
    let in_half = match pattern {
        FFT_MODE.. if has_rotations => {
            lane.unary(Unary::ReverseBits) >> 27 >> mask.count_ones() | lane & mask
        }
        ROTATE_MODE.. if has_rotations => {
            let rotated = if bits >> 10 & 1 != 0 { lane - middle } else { lane + middle };
            lane & mask | rotated & (!mask & 31)
        }
        QUAD_MODE.. => return quad_permutation(lane, pattern as u8),
        _ => return (lane & (mask | 32) | middle) ^ (bits >> 10),
    };
    lane & 32 | in_half
}

/// Each active lane sends its value to the lane that it names. The highest sender wins.
pub(super) fn scatter<'b>(wave: &Wave<'b>, lds: &Lds) -> Option<Expr<'b>> {
    let value = wave.dword(lds.data[0]?, 0);
    let target = named_lane(wave, lds)?;
    let target = wave.exec().select(target & (wave.lanes - 1), -1);
    Some((0..wave.lanes).map(|sender| wave.builder.u32(sender)).fold(
        wave.builder.u32(0),
        |received, sender| {
            received.unless(target.read_lane(sender).equals(wave.lane()), value.read_lane(sender))
        },
    ))
}
