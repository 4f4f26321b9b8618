//! How many registers each operand of an instruction spans.

use crate::decode::{data_registers, matrix_source_registers};
use crate::encoding::Role;
use crate::row::OperandType;
use crate::{Decoder, Extension, Instruction, Operands};

/// A count of registers for each field of an instruction's [`Operands`]. An operand that has no field here spans one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Widths {
    pub dst: u8,
    pub mask_dst: u8,
    pub src: [u8; 3],
    pub address: u8,
    pub data: [u8; 2],
    /// A scalar address or a buffer descriptor.
    pub base: u8,
}

impl Decoder {
    /// For VOPD, ask about each half.
    pub fn widths(&self, instruction: &Instruction) -> Widths {
        let row = instruction.syntax.row;
        let formats = match &instruction.operands {
            Operands::Vector(vector) => match vector.extension {
                Extension::Matrix { cbsz, blgp, .. } | Extension::ScaledMatrix { cbsz, blgp, .. } => {
                    Some((cbsz, blgp))
                }
                _ => None,
            },
            _ => None,
        };
        let mut widths = Widths { dst: 1, mask_dst: 1, src: [1; 3], address: 1, data: [1; 2], base: 1 };
        let mut sources = widths.src.iter_mut();
        for slot in row.slots().filter(|slot| !slot.is_immediate()) {
            let width = match slot.role {
                Role::Dst | Role::Mask if slot.ty == OperandType::Mask => Some(&mut widths.mask_dst),
                Role::Dst => Some(&mut widths.dst),
                Role::Address => Some(&mut widths.address),
                Role::Data0 => Some(&mut widths.data[0]),
                Role::Data1 => Some(&mut widths.data[1]),
                Role::Base => Some(&mut widths.base),
                _ => sources.next(),
            };
            if let Some(width) = width {
                let by_format =
                    formats.and_then(|(cbsz, blgp)| matrix_source_registers(row, slot, cbsz, blgp));
                *width = by_format.unwrap_or(slot.registers(self.wave));
            }
        }
        match &instruction.operands {
            Operands::Flat(flat) if flat.scalar_address.is_some() => widths.address = 1,
            Operands::Buffer(buffer) => {
                widths.address = u8::from(buffer.indexed) + u8::from(buffer.has_offset);
                widths.data[0] += u8::from(buffer.texture_fail_enable);
            }
            Operands::Image(image) => {
                widths.data[0] = data_registers(instruction.operation, image.channels);
                widths.base = 8;
            }
            _ => {}
        }
        widths
    }
}
