//! Conversions.

use coxa_isa::{Operand, Vector};

use super::chip::Generation;
use super::number::{Class, Number, Specials};
use super::vector::Lane;
use super::{Wave, value};

/// Gives the result and its format, or nothing once it has written several results itself.
pub fn execute(
    lane: &Lane<'_>,
    stem: &str,
    numbers: &[Number],
    next: &mut Wave,
) -> Option<Option<(Number, u64)>> {
    let to = numbers[0];
    let from = numbers[numbers.len() - 1];
    let dword = Number::unsigned(32);
    let is_small = |number: Number| number.is_float() && number != Number::float(number.bits.max(16));
    if is_small(to) || is_small(from) || stem.starts_with("cvt_sr") || stem == "cvt_pk" && to.is_float() {
        return small_floats(lane, stem, to, from, next).map(|()| None);
    }
    let source = |index: usize| lane.float(index, from);
    let normalized = |value: f64| {
        let least = if to.class == Class::Signed { -1.0 } else { 0.0 };
        to.encode((value.clamp(least, 1.0) * to.saturate(i128::MAX) as f64).round_ties_even())
    };
    let pair = |convert: &dyn Fn(usize) -> u64, bits: u32| {
        Some(Some((Number::unsigned(2 * bits), convert(1) << bits | convert(0))))
    };
    let with_byte = |old: u64| {
        let first = 8 * (lane.whole(1, dword) & 3);
        Some(Some((dword, old & !(255 << first) | to.encode(source(0).round_ties_even()) << first)))
    };
    let half = if stem == "pack" { from } else { to };
    next.tolerance = half.is_float().then_some((half, 0));
    // A packed result has no output modifier. On an integer result the clamp only enables an exception.
    let finish_half = |value: f64| half.encode(lane.wave.output(half, lane.clamped(value)));
    let value = match stem {
        "cvt_floor" | "cvt_nearest"
            if source(0).is_nan() && lane.wave.chip.generation >= Generation::Gfx11 =>
        {
            f64::INFINITY.copysign(source(0))
        }
        "cvt" | "cvt_off" => source(0) / if stem == "cvt" { 1.0 } else { 16.0 },
        "cvt_floor" => source(0).floor(),
        "cvt_nearest" => (source(0) + 0.5).floor(),
        "frexp_exp" => value::frexp(source(0)).1.into(),
        "cvt_norm" => return Some(Some((to, normalized(source(0))))),
        "cvt_pk_norm" => return pair(&|index| normalized(source(index)), 16),
        "cvt_pk" if to.bits == 8 => return with_byte(lane.whole(2, dword)),
        "cvt_pkaccum" => return with_byte(lane.wave.read(lane.vector.dst?, dword, lane.lane)),
        "cvt_pk" => return pair(&|index| to.encode(source(index)), 16),
        "pack" => return pair(&|index| finish_half(source(index)), 16),
        "cvt_pk_rtz" => {
            let finite = |value: f64| if value.is_finite() { value.clamp(-65504.0, 65504.0) } else { value };
            return pair(
                &|index| finish_half(to.decode(to.encode_with(finite(source(index)), f64::trunc))),
                16,
            );
        }
        "sat_pk" => return pair(&|index| to.saturate(from.integer(lane.whole(0, dword) >> (16 * index))), 8),
        "sat_pk4" => {
            let nibble =
                |index: u32| to.saturate(from.integer(lane.whole(0, dword) >> (8 * index))) << (4 * index);
            return Some(Some((Number::unsigned(16), (0..4).map(nibble).sum())));
        }
        "ashr_pk" => {
            return pair(&|index| to.saturate(source(index) as i128 >> (lane.whole(2, dword) % 32)), 8);
        }
        _ => {
            (lane.whole(0, dword) >> (8 * stem.strip_prefix("cvt_ubyte")?.parse::<u32>().ok()?) & 255) as f64
        }
    };
    Some(Some((to, if to.is_float() { lane.finished(to, value) } else { to.encode(value) })))
}

fn small_floats(lane: &Lane<'_>, stem: &str, to: Number, from: Number, next: &mut Wave) -> Option<()> {
    let vector = lane.vector;
    let wave = lane.wave;
    let op_sel = usize::from(lane.vector.op_sel);
    matches!(vector.src[0], Some(Operand::Vgpr(_))).then_some(())?;
    let is_scaled = stem.contains("scale");
    let is_stochastic = stem.contains("_sr");
    let count = match stem.split_once("pk") {
        Some(_) if stem.ends_with("2xpk16") => 32,
        Some((_, digits)) => digits.parse().unwrap_or(2),
        None => 1,
    };
    let takes_two_sources =
        stem.ends_with("2xpk16") || stem == "cvt_sr_pk" || count == 2 && from.bits == 32 && !is_stochastic;
    // Between fp8 and binary32, the clamp bit picks an unsigned format with one more bit of exponent.
    let is_e5m3 = vector.clamp && lane.wave.chip.cdna == 5 && from.bits + to.bits == 40;
    let e5m3 = Number { class: Class::Float { fraction: 3, bias: 15, specials: Specials::OneNan }, bits: 9 };
    let plain = Vector { clamp: vector.clamp && !is_e5m3, ..vector.clone() };
    let lane = &Lane { vector: &plain, ..*lane };
    let [read_as, written_as] =
        [from, to].map(|number| if is_e5m3 && number.bits == 8 { e5m3 } else { number });
    let first_source = match count * from.bits as usize {
        8 if is_scaled => op_sel & 3,
        8 => [0, 2, 1, 3][op_sel & 3],
        16 => op_sel & 1,
        _ => 0,
    } * count;
    let first_result = match count * to.bits as usize {
        8 => op_sel >> 2,
        16 => op_sel >> 3,
        _ => 0,
    } * count;
    let exponent = match stem.starts_with("cvt_scale_") {
        true => block_scale(lane, from)?,
        false => lane.whole(vector.src.iter().flatten().count() - 1, Number::F32) >> 23 & 255,
    };
    let scale = match exponent {
        _ if !is_scaled => 1.0,
        255 => f64::NAN,
        exponent => 2f64.powi((exponent as i32 - 127) * if to.bits < from.bits { -1 } else { 1 }),
    };
    let Class::Float { fraction, specials, .. } = to.class else { return None };
    let mut random = lane.whole(if stem == "cvt_sr_pk" { 2 } else { 1 }, Number::unsigned(32));
    let takes_halves = wave.chip.cdna == 5 && count > 1;
    next.tolerance = (to.bits >= 8 && written_as == to).then_some((to, 0));
    for index in 0..count {
        let (source, field) =
            if takes_two_sources { (index % 2, index / 2) } else { (0, first_source + index) };
        let code = lane.signed(source, from, wave.field(vector.src[source]?, from.bits, field, lane.lane));
        let code = if from.bits == 32 { wave.input(from, code) } else { code };
        let value = lane.clamped(Number::F32.round(read_as.decode(code) * scale));
        if value.is_nan() && specials == Specials::Finite {
            next.undefined_lanes.insert(lane.lane);
        }
        let dropped = 2f64.powi(23 - fraction as i32);
        let seed = if takes_halves { random >> (index % 2 * 16) << 16 & 0xffff_0000 } else { random };
        let noise = (seed as f64 / 2f64.powi(32) * dropped).floor() / dropped;
        let code = if is_stochastic {
            written_as.encode_with(value, |places| (places + noise).floor())
        } else if to.bits == 32 {
            lane.finished(to, read_as.decode(code) * scale)
        } else {
            written_as.encode(value)
        };
        let code = if is_scaled || is_e5m3 { code } else { to.encode(wave.output(to, to.decode(code))) };
        next.set_field(vector.dst?, to.bits, first_result + index, lane.lane, code);
        if !takes_halves || index % 2 == 1 {
            random = value::integer("prng", 32, [random.into(), 0, 0])? as u64 & 0xffff_ffff;
        }
    }
    Some(())
}

/// For each `scale_sel`: the first lane that has scales, and the bytes for the lower and the upper lanes.
fn block_scale(lane: &Lane<'_>, from: Number) -> Option<u64> {
    const BYTES: [[usize; 3]; 9] = [
        [0, 0, 0],
        [16, 0, 0],
        [0, 2, 2],
        [16, 2, 2],
        [0, 1, 1],
        [16, 1, 1],
        [0, 3, 3],
        [16, 3, 3],
        [0, 0, 1],
    ];
    const NARROWER: [[usize; 3]; 8] =
        [[0, 0, 1], [16, 0, 1], [0, 2, 3], [16, 2, 3], [0, 0, 2], [16, 0, 2], [0, 1, 3], [16, 1, 3]];
    let select = usize::from(lane.vector.op_sel);
    let row = if from.bits == 8 { *BYTES.get(select)? } else { NARROWER[select % 8] };
    Some(lane.wave.field(lane.vector.src[1]?, 8, row[1 + lane.lane / 16], row[0] + lane.lane % 16))
}
