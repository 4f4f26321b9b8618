//! Conversions to and from bfloat16 and the floats of eight bits or fewer, scaled and stochastic ones too.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::{Feature, Operand};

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
    is_scaled: bool,
    is_stochastic: bool,
}

impl Conversion {
    /// Of this many numbers in each lane.
    pub fn of(count: u32) -> Self {
        Self { count, interleaves: false, is_scaled: false, is_stochastic: false }
    }

    pub fn interleaved(self) -> Self {
        Self { interleaves: true, ..self }
    }

    pub fn scaled(self) -> Self {
        Self { is_scaled: true, ..self }
    }

    pub fn stochastic(self) -> Self {
        Self { is_stochastic: true, ..self }
    }
}

struct Converter<'a, 'b> {
    alu: &'a Alu<'a, 'b>,
    from: ElementType,
    to: ElementType,
    conversion: Conversion,
}

pub(super) fn lift(alu: &Alu<'_, '_>, mut conversion: Conversion) -> Option<()> {
    let element = |data_type| ElementType::new(data_type, alu.wave.facts.target, false);
    let from = element(alu.operation.source_type()?)?;
    let to = element(alu.operation.result_type()?)?;
    // Two binary32 numbers come in two sources, unless the second source is the random number.
    conversion.interleaves |=
        conversion.count == 2 && from == ElementType::Single && !conversion.is_stochastic;
    let converter = Converter { alu, from, to, conversion };
    converter.write(converter.results())
}

impl<'b> Converter<'_, 'b> {
    fn results(&self) -> Vec<Expr<'b>> {
        let alu = self.alu;
        let wave = self.alu.wave;
        let mut random = self.conversion.is_stochastic.then(|| alu.dword(1));
        let convert = |index: u32| {
            let value = self.scaled(self.source(index));
            let ElementType::Small(format) = self.to else { return alu.finish_float(value) };
            let rounding = random.map_or(Rounding::NearestEven, Rounding::Stochastic);
            random = random.map(integer::next_random);
            // gfx12's manual says that an infinity saturates too, but rocjitsu records from gfx1201 that it does not.
            let is_exempt = value.is_infinite() & u32::from(wave.has(Feature::Fp8OverflowKeepsInfinity));
            let saturates =
                wave.mode_bit(mode::HALF_OVERFLOW) & u32::from(format != SmallFloat::BF16) & !is_exempt;
            let code = format.narrow(alu.clamped(value), rounding, saturates);
            if format == SmallFloat::F16 && !self.conversion.is_scaled {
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
            8 if self.conversion.is_scaled => op_sel & 3,
            8 => (op_sel & 1) << 1 | op_sel >> 1 & 1,
            16 => op_sel & 1,
            _ => 0,
        };
        let value = alu.with_sign(source, self.from.get(dword, part * self.conversion.count + index));
        if self.from == ElementType::Single { alu.wave.flush_input(value) } else { value }
    }

    /// Only the exponent of the last source counts. Narrowing divides by it, and widening multiplies.
    fn scaled(&self, value: Expr<'b>) -> Expr<'b> {
        if !self.conversion.is_scaled {
            return value;
        }

        let exponent = self.alu.dword(self.alu.vector.src.iter().flatten().count() - 1).exponent_field();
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
