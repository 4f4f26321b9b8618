//! The numbering of registers and constants in operand fields.

use super::{DecodeError, Reader};
use crate::{Generation, InlineFloat, Operand, sgpr};

pub(super) const LITERAL: u32 = 255;

/// The named scalar registers that come as a low and a high half.
pub(crate) const NAMED_PAIRS: [(u8, &str); 6] = [
    (sgpr::VCC, "vcc"),
    (sgpr::EXEC, "exec"),
    (sgpr::FLAT_SCRATCH, "flat_scratch"),
    (sgpr::XNACK_MASK, "xnack_mask"),
    (sgpr::TBA, "tba"),
    (sgpr::TMA, "tma"),
];

const INLINE_FLOATS: [InlineFloat; 9] = {
    use InlineFloat::*;
    [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InverseTwoPi]
};

impl Reader {
    /// An operand of `registers` registers, from a field that holds a scalar register, a constant or
    /// (from 256 on) a vector register.
    pub(super) fn source(&mut self, code: u32, registers: u8) -> Result<Operand, DecodeError> {
        Ok(match code {
            0..=127 => self.scalar_register(code as u8, registers)?,
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            235 => Operand::SharedBase,
            236 => Operand::SharedLimit,
            237 => Operand::PrivateBase,
            238 => Operand::PrivateLimit,
            239 => Operand::Graphics("src_pops_exiting_wave_id"),
            240..=248 => Operand::Float(INLINE_FLOATS[code as usize - 240]),
            251 => Operand::Vccz,
            252 => Operand::Execz,
            253 => Operand::Scc,
            254 => Operand::Graphics("src_lds_direct"),
            LITERAL => Operand::Literal(self.trailing_word()),
            256.. => self.vector_register(code - 256, registers, false)?,
            _ => return Err(self.invalid("a reserved operand number")),
        })
    }

    pub(super) fn vector_register(
        &self,
        number: u32,
        registers: u8,
        is_accumulator: bool,
    ) -> Result<Operand, DecodeError> {
        if number + u32::from(registers) > 256 {
            return Err(self.invalid("an operand that runs past the last vector register"));
        }
        Ok(if is_accumulator { Operand::Agpr(number as u8) } else { Operand::Vgpr(number as u8) })
    }

    pub(super) fn scalar_register(&self, code: u8, registers: u8) -> Result<Operand, DecodeError> {
        let generation = self.decoder.target.generation();
        let (null, m0) = if generation >= Generation::Gfx11 { (124, 125) } else { (125, 124) };
        let general = if generation >= Generation::Gfx10 { 106 } else { 102 };
        let first_trap = if generation == Generation::Gfx8 { 112 } else { 108 };
        // The first register of the group that the code is in, the code's place there, and the group's size.
        let (first, index, count) = match code {
            _ if code < general => (0, code, 106),
            _ if code == null && generation >= Generation::Gfx10 => return Ok(Operand::Null),
            _ if code == null => return Err(self.invalid("a reserved operand number")),
            _ if code == m0 => (sgpr::M0, 0, 1),
            102..=103 => (sgpr::FLAT_SCRATCH, code & 1, 2),
            104..=105 => (sgpr::XNACK_MASK, code & 1, 2),
            106..=107 => (sgpr::VCC, code & 1, 2),
            126..=127 => (sgpr::EXEC, code & 1, 2),
            128.. => return Err(self.invalid("a constant where it needs a register")),
            _ if code >= first_trap => (sgpr::TTMP0, code - first_trap, 16),
            108..=109 => (sgpr::TBA, code & 1, 2),
            _ => (sgpr::TMA, code & 1, 2),
        };
        if index % registers.next_power_of_two().min(4) != 0 {
            return Err(self.invalid("a misaligned scalar register"));
        }
        if index + registers > count {
            return Err(self.invalid("an operand that runs past the last scalar register"));
        }
        Ok(Operand::Sgpr(first + index))
    }
}
