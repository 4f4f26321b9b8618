//! The scalar ALU encodings.

use super::{DecodeError, Reader};
use crate::encoding::Role;
use crate::{Operand, Scalar};

impl Reader {
    pub(super) fn scalar(&mut self) -> Result<Scalar, DecodeError> {
        let mut scalar = Scalar::default();
        let mut sources = scalar.src.iter_mut();
        for slot in self.syntax.row.slots() {
            let code = self.syntax.get(slot.role);
            let registers = slot.registers(self.decoder.wave);
            let source = match slot.role {
                _ if slot.is_immediate() => {
                    scalar.immediate = code as u16;
                    continue;
                }
                Role::Dst => {
                    scalar.dst = Some(self.scalar_register(code as u8, registers)?);
                    continue;
                }
                Role::Literal => Operand::Literal(self.trailing_word()),
                _ => self.source(code, registers)?,
            };
            if let Some(next) = sources.next() {
                *next = Some(source);
            }
        }
        Ok(scalar)
    }
}
