//! Conversions to and from bfloat16 and the floats of eight bits or fewer, scaled and stochastic ones too.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::Operation::{v_cvt_f32_fp8, v_cvt_pk_fp8_f32, v_cvt_sr_fp8_f32};
use coxa_isa::{DataType, Feature, Operand, Vector};

use super::{Alu, integer};
use crate::element::{ElementType, Rounding, SCALE_BIAS, SCALE_NAN, SmallFloat, pack_fields};
use crate::number::NumberType;
use crate::{bits, mode};

/// What a conversion does, apart from the two types in its name.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    count: u32,
    /// Whether the numbers come from the first two sources in turn.
    interleaves: bool,
    scale: Option<Scale>,
    seeds: Option<Seeds>,
}

/// Where in the last source the scale is.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// The exponent of a binary32.
    Exponent,
    /// A byte of some lane, as `scale_sel` says.
    Byte,
}

/// How much of a random dword each number takes for stochastic rounding.
#[derive(Clone, Copy, PartialEq)]
enum Seeds {
    Whole,
    Halves,
}

impl Conversion {
    /// Of this many numbers in each lane.
    pub fn of(count: u32) -> Self {
        Self { count, interleaves: false, scale: None, seeds: None }
    }

    pub fn interleaved(self) -> Self {
        Self { interleaves: true, ..self }
    }

    pub fn scaled(self) -> Self {
        Self { scale: Some(Scale::Exponent), ..self }
    }

    pub fn scaled_by_block(self) -> Self {
        Self { scale: Some(Scale::Byte), ..self }
    }

    pub fn stochastic(self) -> Self {
        Self { seeds: Some(Seeds::Whole), ..self }
    }

    pub fn stochastic_by_halves(self) -> Self {
        Self { seeds: Some(Seeds::Halves), ..self }
    }
}

struct Converter<'a, 'b> {
    alu: &'a Alu<'a, 'b>,
    from: ElementType,
    to: ElementType,
    conversion: Conversion,
    /// The biased exponent that narrowing divides by, and widening multiplies by.
    scale: Option<Expr<'b>>,
}

pub(super) fn lift(alu: &Alu<'_, '_>, mut conversion: Conversion) -> Option<()> {
    let is_e5m3 = alu.vector.clamp
        && alu.wave.has(Feature::Fp8E5m3)
        && matches!(alu.operation, v_cvt_f32_fp8 | v_cvt_pk_fp8_f32 | v_cvt_sr_fp8_f32);
    let vector = Vector { clamp: alu.vector.clamp && !is_e5m3, ..alu.vector.clone() };
    let alu = &Alu::new(alu.wave, alu.operation, &vector);
    let element = |data_type| match data_type {
        DataType::Fp8 if is_e5m3 => Some(ElementType::Small(SmallFloat::E5M3)),
        _ => ElementType::new(data_type, alu.wave.facts.target, false),
    };
    let from = element(alu.operation.source_type()?)?;
    let to = element(alu.operation.result_type()?)?;
    // Two binary32 numbers come in two sources, unless the second source is the random number.
    conversion.interleaves |=
        conversion.count == 2 && from == ElementType::Single && conversion.seeds.is_none();
    let scale = match conversion.scale {
        Some(Scale::Exponent) => Some(alu.dword(vector.src.iter().flatten().count() - 1).exponent_field()),
        Some(Scale::Byte) => Some(block_scale(alu, from)?),
        None => None,
    };
    let converter = Converter { alu, from, to, conversion, scale };
    converter.write(converter.results())
}

/// The lowest bit of `scale_sel` picks the half of the wave that has the scales for both halves, and the rest a byte
/// for each half. `None` for the values whose meaning is not known.
fn block_scale<'b>(alu: &Alu<'_, 'b>, from: ElementType) -> Option<Expr<'b>> {
    let select = u32::from(alu.vector.op_sel);
    let [low, high] = [1, 2].map(|bit| select >> bit & 1);
    let (byte, step) = match (from.bits(), select) {
        (8, ..8) => (2 * low + high, 0),
        (8, 8) => (0, 1),
        (8, _) => return None,
        _ if high == 0 => (2 * low, 1),
        _ => (low, 2),
    };
    let lane = alu.wave.lane();
    let scales = alu.dword(1).shuffle(lane & 15 | (select & 1) << 4);
    Some(scales >> (((lane >> 4) * step + byte) << 3) & 0xff)
}

impl<'b> Converter<'_, 'b> {
    fn results(&self) -> Vec<Expr<'b>> {
        let alu = self.alu;
        let wave = self.alu.wave;
        let by_halves = self.conversion.seeds == Some(Seeds::Halves);
        let mut random =
            self.conversion.seeds.map(|_| alu.dword(1 + usize::from(self.conversion.interleaves)));
        let convert = |index: u32| {
            let value = self.scaled(self.source(index));
            let ElementType::Small(format) = self.to else { return alu.finish_float(value) };
            let is_low_half = by_halves && index.is_multiple_of(2);
            let seed = random.map(|dword| match by_halves {
                true => dword.field(16 * (index % 2), 16) << 16,
                false => dword,
            });
            let rounding = seed.map_or(Rounding::NearestEven, Rounding::Stochastic);
            random = random.map(|dword| if is_low_half { dword } else { integer::next_random(dword) });
            // gfx12's manual says that an infinity saturates too, but rocjitsu records from gfx1201 that it does not.
            let is_exempt = value.is_infinite() & u32::from(wave.has(Feature::Fp8OverflowKeepsInfinity));
            let saturates =
                wave.mode_bit(mode::HALF_OVERFLOW) & u32::from(format != SmallFloat::BF16) & !is_exempt;
            let code = format.narrow(alu.clamped(value), rounding, saturates);
            if format == SmallFloat::F16 && self.scale.is_none() {
                wave.flush_output(code.resize(Type::I16)).low()
            } else {
                code
            }
        };
        pack_fields((0..self.conversion.count).map(convert), self.to.bits())
    }

    /// One of the numbers to convert, as a binary32.
    fn source(&self, index: u32) -> Expr<'b> {
        let alu = self.alu;
        let op_sel = u32::from(self.alu.vector.op_sel);
        let (source, index) =
            if self.conversion.interleaves { (index as usize % 2, index / 2) } else { (0, index) };
        let is_f16 = self.from == ElementType::F16;
        let dword = |at: u32| match (at, alu.operand(source)) {
            (0, Operand::Float(_)) if is_f16 => alu.whole(source, NumberType::float(Type::I16)).low(),
            (0, Operand::Float(_)) if self.from.bits() == 16 => alu.dword(source) >> 16,
            (0, _) => alu.dword(source),
            (_, operand) => alu.wave.dword(operand, at),
        };
        // Where the numbers fill only a part of a register, `op_sel` says which.
        let part = match self.conversion.count * self.from.bits() {
            8 if self.scale.is_some() => op_sel & 3,
            8 => (op_sel & 1) << 1 | op_sel >> 1 & 1,
            16 => op_sel & 1,
            _ => 0,
        };
        let value = alu.with_sign(source, self.from.get(dword, part * self.conversion.count + index));
        if self.from == ElementType::Single { alu.wave.flush_input(value) } else { value }
    }

    fn scaled(&self, value: Expr<'b>) -> Expr<'b> {
        let Some(exponent) = self.scale else { return value };
        let power =
            if self.to.bits() < self.from.bits() { -exponent + SCALE_BIAS } else { exponent - SCALE_BIAS };
        value.math(Math::Ldexp, &[power]).unless(exponent.equals(SCALE_NAN), f64::NAN)
    }

    fn write(&self, dwords: Vec<Expr<'b>>) -> Option<()> {
        let alu = self.alu;
        let op_sel = u32::from(self.alu.vector.op_sel);
        let inserted =
            |first, width| bits::insert(alu.wave.dword(alu.destination(), 0), dwords[0], first, width);
        match self.conversion.count * self.to.bits() {
            8 => alu.write_whole(inserted(8 * (op_sel >> 2), 8)),
            16 => alu.write_whole(inserted(16 * (op_sel >> 3), 16)),
            // SDWA only picks the source's byte for an 8-bit format.
            32 if self.from.bits() == 16 => alu.write(dwords[0]),
            32 => alu.write_whole(dwords[0]),
            64 => alu.write_whole(dwords[0].pack(dwords[1])),
            _ => {
                let destination = alu.vector.dst?;
                for (index, dword) in (0..).zip(dwords) {
                    alu.wave.write_dword(destination, index, dword);
                }
                Some(())
            }
        }
    }
}
