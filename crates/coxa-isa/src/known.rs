//! The list of a target's instructions.

use crate::encoding::{Kind, Role};
use crate::row::{Element, Row};
use crate::{Decoder, Generation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownInstruction {
    pub mnemonic: &'static str,
    pub operation: &'static str,
    /// Whether it is an image, export or interpolation instruction.
    pub is_graphics: bool,
    /// Bytes that start with an instance of it, with registers for operands and no modifiers.
    /// A VOPD instruction is the second half there.
    pub example: [u8; 16],
}

impl Decoder {
    /// Every instruction of the target, once however many encodings it has.
    pub fn known_instructions(&self) -> impl Iterator<Item = KnownInstruction> + use<> {
        let decoder = *self;
        self.table.rows.iter().map(move |row| KnownInstruction {
            mnemonic: row.mnemonic,
            operation: row.operation,
            is_graphics: row.is_graphics,
            example: decoder.example(row).to_le_bytes(),
        })
    }

    fn example(&self, row: &Row) -> u128 {
        let encoding = self.table.encoding(row.kind);
        let mut word = u128::from(encoding.prefix) | encoding.field(Role::Op).place(row.opcode.into());
        for (index, slot) in (1..).zip(row.slots().filter(|slot| !slot.is_immediate())) {
            let field = encoding.field(slot.role);
            let is_lane_number =
                row.operation.contains("lane") && !row.operation.contains("swap") && index > 2;
            let is_scalar = slot.element == Element::Mask
                || row.operation.starts_with("v_s_")
                || row.operation == "v_writelane_b32"
                || is_lane_number && !row.operation.contains("_var_");
            word |= field.place(16 * index + if field.width() == 9 && !is_scalar { 256 } else { 0 });
        }
        word | match row.kind {
            Kind::Vop3p if row.negates_halves => encoding.field(Role::OpSelHi).place(7),
            Kind::Smem if row.slot(Role::Base).is_some() => encoding.field(Role::HasOffset).place(1),
            Kind::Flat if row.slot(Role::Base).is_none() => {
                let null = match self.target.generation() {
                    Generation::Gfx8 | Generation::Gfx9 => 0,
                    Generation::Gfx10 => 125,
                    _ => 124,
                };
                encoding.field(Role::Base).place(null)
            }
            // The first half is a move to v1.
            Kind::Vopd => {
                let first = self.table.encoding(Kind::VopdX);
                first.field(Role::Op).place(8) | first.field(Role::Dst).place(1)
            }
            _ => 0,
        }
    }
}
