//! The numbering of registers and constants in operand fields.

use super::{DecodeError, Reader};
use crate::{Family, Feature, InlineFloat, Operand, sgpr};

// Codes in a source field.
pub(super) const LITERAL_64: u32 = 254;
pub(super) const LITERAL: u32 = 255;
pub(super) const FIRST_VGPR: u32 = 256;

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

/// The codes of the scalar registers that move from one family to the next.
struct Numbering {
    /// How many codes, from zero, are ordinary registers.
    general: u8,
    first_trap: u8,
    m0: u8,
    null: Option<u8>,
}

impl Numbering {
    fn of(family: Family) -> Self {
        match family {
            Family::Gfx7 => Self { general: 104, first_trap: 112, m0: 124, null: None },
            Family::Gfx8 => Self { general: 102, first_trap: 112, m0: 124, null: None },
            Family::Gfx9 | Family::Cdna2 | Family::Cdna3 => {
                Self { general: 102, first_trap: 108, m0: 124, null: None }
            }
            Family::Gfx10 => Self { general: 106, first_trap: 108, m0: 124, null: Some(125) },
            Family::Gfx11 | Family::Gfx12 | Family::Cdna5 => {
                Self { general: 106, first_trap: 108, m0: 125, null: Some(124) }
            }
        }
    }
}

impl Reader {
    /// An operand of `registers` registers, from a field that holds a scalar register, a constant or
    /// (from 256 on) a vector register.
    pub(super) fn source(&mut self, code: u32, registers: u8) -> Result<Operand, DecodeError> {
        Ok(match code {
            0..=127 => self.scalar_register(code as u8, registers)?,
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            230 if self.has(Feature::GloballyAddressableScratch) => Operand::FlatScratchBase,
            231 if self.has(Feature::GloballyAddressableScratch) => Operand::FlatScratchBaseHigh,
            235 => Operand::SharedBase,
            236 => Operand::SharedLimit,
            237 => Operand::PrivateBase,
            238 => Operand::PrivateLimit,
            239 => Operand::Graphics("src_pops_exiting_wave_id"),
            248 if self.decoder.target.family() == Family::Gfx7 => {
                return Err(self.invalid("a reserved operand number"));
            }
            240..=248 => Operand::Float(INLINE_FLOATS[code as usize - 240]),
            251 => Operand::Vccz,
            252 => Operand::Execz,
            253 => Operand::Scc,
            LITERAL_64 if self.has(Feature::Literals64Bit) => {
                if self.syntax.encoding.size != 4 || registers != 2 {
                    return Err(self.invalid("a 64-bit literal where it cannot have one"));
                }
                Operand::Literal64(self.trailing_pair())
            }
            254 => Operand::Graphics("src_lds_direct"),
            LITERAL => Operand::Literal(self.trailing_word()),
            FIRST_VGPR.. => self.vector_register(code - FIRST_VGPR, registers, false)?,
            _ => return Err(self.invalid("a reserved operand number")),
        })
    }

    pub(super) fn vector_register(
        &self,
        number: u32,
        registers: u8,
        is_accumulator: bool,
    ) -> Result<Operand, DecodeError> {
        if number + u32::from(registers) > self.decoder.target.vector_registers() {
            return Err(self.invalid("an operand that runs past the last vector register"));
        }
        Ok(if is_accumulator { Operand::Agpr(number as u8) } else { Operand::Vgpr(number as u16) })
    }

    pub(super) fn scalar_register(&self, code: u8, registers: u8) -> Result<Operand, DecodeError> {
        let Numbering { general, first_trap, m0, null } = Numbering::of(self.decoder.target.family());
        // The first register of the group that the code is in, the code's index there, and the group's size.
        let (first, index, count) = match code {
            _ if code < general => (0, code, 106),
            _ if Some(code) == null => return Ok(Operand::Null),
            _ if code == m0 => (sgpr::M0, 0, 1),
            124..=125 => return Err(self.invalid("a reserved operand number")),
            _ if (general..=105).contains(&code) && code - general < 2 => (sgpr::FLAT_SCRATCH, code & 1, 2),
            102..=105 => (sgpr::XNACK_MASK, code & 1, 2),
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
