//! Conversions to and from bfloat16 and the floats of eight bits or fewer, scaled and stochastic ones too.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::{Feature, Operand};

use super::{Alu, integer};
use crate::element::{Element, Rounding, SmallFloat, pack_fields};
use crate::number::Number;
use crate::{bits, mode};

/// A name such as `cvt_scalef32_sr_pk32_fp6_f16`, taken apart.
struct Conversion<'a, 'b> {
    alu: &'a Alu<'a, 'b>,
    from: Element,
    to: Element,
    count: u32,
    /// Whether the numbers come from the first two sources in turn.
    interleaves: bool,
    is_scaled: bool,
    is_stochastic: bool,
}

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    let mut words = alu.name.strip_prefix("cvt_")?.rsplit('_');
    let mut float = || {
        Element::parse(words.next()?, alu.wave.setting.target, false).filter(|format| !format.is_integer())
    };
    let (from, to) = (float()?, float()?);
    let mut conversion =
        Conversion { alu, from, to, count: 1, interleaves: false, is_scaled: false, is_stochastic: false };
    for word in words {
        match word {
            "pk" => conversion.count = 2,
            "pk32" => conversion.count = 32,
            "2xpk16" => (conversion.count, conversion.interleaves) = (32, true),
            "scalef32" => conversion.is_scaled = true,
            "sr" => conversion.is_stochastic = true,
            _ => return None,
        }
    }
    conversion.interleaves |= conversion.count == 2 && from == Element::Single && !conversion.is_stochastic;
    conversion.write(conversion.results())
}

impl<'b> Conversion<'_, 'b> {
    fn results(&self) -> Vec<Expr<'b>> {
        let (alu, wave) = (self.alu, self.alu.wave);
        let mut random = self.is_stochastic.then(|| alu.dword(1));
        let convert = |index: u32| {
            let value = self.scaled(self.source(index));
            let Element::Small(format) = self.to else { return alu.finish_float(value) };
            let rounding = random.map_or(Rounding::NearestEven, Rounding::Stochastic);
            random = random.map(integer::next_random);
            // The manual has an infinity saturate on gfx12 too, but rocjitsu records from gfx1201 that it does not.
            let is_exempt = value.is_infinite() & u32::from(wave.has(Feature::Fp8OverflowKeepsInfinity));
            let saturates =
                wave.mode_bit(mode::HALF_OVERFLOW) & u32::from(format != SmallFloat::BF16) & !is_exempt;
            let code = format.narrow(alu.clamped(value), rounding, saturates);
            if format == SmallFloat::F16 && !self.is_scaled {
                wave.flush_output(code.resize(Type::I16)).low()
            } else {
                code
            }
        };
        pack_fields((0..self.count).map(convert), self.to.bits())
    }

    /// One of the numbers to convert, as a binary32.
    fn source(&self, index: u32) -> Expr<'b> {
        let (alu, op_sel) = (self.alu, u32::from(self.alu.vector.op_sel));
        let (source, index) = if self.interleaves { (index as usize % 2, index / 2) } else { (0, index) };
        let is_f16 = self.from == Element::Small(SmallFloat::F16);
        let dword = |at: u32| match (at, alu.operand(source)) {
            (0, Operand::Float(_)) if is_f16 => alu.whole(source, Number::float(Type::I16)).low(),
            (0, Operand::Float(_)) if self.from.bits() == 16 => alu.dword(source) >> 16,
            (0, _) => alu.dword(source),
            (_, operand) => alu.wave.dword(operand, at),
        };
        // Where the numbers fill only a part of a register, `op_sel` says which.
        let part = match self.count * self.from.bits() {
            8 if self.is_scaled => op_sel & 3,
            8 => (op_sel & 1) << 1 | op_sel >> 1 & 1,
            16 => op_sel & 1,
            _ => 0,
        };
        let value = alu.with_sign(source, self.from.get(dword, part * self.count + index));
        if self.from == Element::Single { alu.wave.flush_input(value) } else { value }
    }

    /// Only the exponent of the last source counts. Narrowing divides by it, and widening multiplies.
    fn scaled(&self, value: Expr<'b>) -> Expr<'b> {
        if !self.is_scaled {
            return value;
        }
        let exponent = self.alu.dword(self.alu.vector.src.iter().flatten().count() - 1).exponent_field();
        let power = if self.to.bits() < self.from.bits() { -exponent + 127 } else { exponent - 127 };
        value.math(Math::Ldexp, &[power]).unless(exponent.equals(255), f64::NAN)
    }

    fn write(&self, dwords: Vec<Expr<'b>>) -> Option<()> {
        let (alu, op_sel) = (self.alu, u32::from(self.alu.vector.op_sel));
        let inserted =
            |first, width| bits::insert(alu.wave.dword(alu.destination(), 0), dwords[0], first, width);
        match self.count * self.to.bits() {
            8 => alu.write_whole(inserted(8 * (op_sel >> 2), 8)),
            16 => alu.write_whole(inserted(16 * (op_sel >> 3), 16)),
            // SDWA only picks the source's byte for an 8-bit format.
            32 if self.from.bits() == 16 => alu.write(dwords[0]),
            32 => alu.write_whole(dwords[0]),
            64 => alu.write_whole(dwords[0].pack(dwords[1])),
            _ => {
                let destination = alu.vector.dst?;
                (0..).zip(dwords).for_each(|(index, dword)| alu.wave.write_dword(destination, index, dword));
                Some(())
            }
        }
    }
}
