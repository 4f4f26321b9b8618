//! The `ds_*` instructions that move values between lanes and touch no memory.

use coxa_ir::{Expr, Unary};
use coxa_isa::{Feature, Lds};

use crate::vector::quad_permutation;
use crate::wave::Wave;

pub(super) fn lift<'b>(wave: &Wave<'b>, name: &str, lds: &Lds) -> Option<()> {
    let first = || Some(wave.dword(lds.address?, 0));
    let data = || Some(wave.dword(lds.data[0]?, 0));
    let named_lane = || {
        let lane = (first()? + u32::from(lds.offset)) >> 2;

        let is_split = wave.lanes == 64 && !wave.has(Feature::WaveWideBpermute);
        Some(if is_split { lane & 31 | wave.lane() & 32 } else { lane })
    };
    let result = match name {
        "swizzle_b32" => wave.exec().select(first()?, 0).shuffle(swizzled(wave, lds.offset)),
        "bpermute_b32" => wave.exec().select(data()?, 0).shuffle(named_lane()?),
        "bpermute_fi_b32" => data()?.shuffle(named_lane()?),
        "permute_b32" => scatter(wave, data()?, named_lane()?),
        _ => return None,
    };
    lds.dst.map(|destination| wave.write(destination, result))
}

/// The lane that each lane reads.
fn swizzled<'b>(wave: &Wave<'b>, pattern: u16) -> Expr<'b> {
    let (lane, bits) = (wave.lane(), u32::from(pattern));
    let (mask, middle) = (bits & 31, bits >> 5 & 31);
    let has_rotations = wave.has(Feature::DsSwizzleRotate);
    let in_half = match pattern {
        0xe000.. if has_rotations => lane.unary(Unary::ReverseBits) >> 27 >> mask.count_ones() | lane & mask,
        0xc000.. if has_rotations => {
            let rotated = if bits >> 10 & 1 != 0 { lane - middle } else { lane + middle };
            lane & mask | rotated & (!mask & 31)
        }
        0x8000.. => return quad_permutation(lane, pattern as u8),
        _ => return (lane & (mask | 32) | middle) ^ (bits >> 10),
    };
    lane & 32 | in_half
}

/// Each active lane sends its value to the lane that it names. The highest sender wins.
fn scatter<'b>(wave: &Wave<'b>, value: Expr<'b>, target: Expr<'b>) -> Expr<'b> {
    let target = wave.exec().select(target & (wave.lanes - 1), -1);
    (0..wave.lanes).map(|sender| wave.builder.u32(sender)).fold(wave.builder.u32(0), |received, sender| {
        received.unless(target.read_lane(sender).equals(wave.lane()), value.read_lane(sender))
    })
}
