//! The two high bits that `s_set_vgpr_msb` gives to the numbers of vector registers.

use crate::{Instruction, Operand, Operands, Operation};

/// Two bits for each of three sources, then two for the destination, as `s_set_vgpr_msb` has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct VgprMsbs(u8);

const DESTINATION: usize = 3;

impl VgprMsbs {
    /// Where MODE keeps them.
    pub const MODE_BITS: u32 = 0xff << Self::FIRST_MODE_BIT;
    const FIRST_MODE_BIT: u32 = 12;

    /// Its other byte has the old value, for a trap handler.
    pub fn of_immediate(immediate: u16) -> Self {
        Self(immediate as u8)
    }

    /// MODE has the destination's first.
    pub fn from_mode(mode: u32) -> Self {
        Self(((mode >> Self::FIRST_MODE_BIT) as u8).rotate_right(2))
    }

    pub fn in_mode(self, mode: u32) -> u32 {
        mode & !Self::MODE_BITS | u32::from(self.0.rotate_left(2)) << Self::FIRST_MODE_BIT
    }

    /// What this instruction sets them to, if it does.
    pub fn set_by(instruction: &Instruction) -> Option<Self> {
        match &instruction.operands {
            Operands::Scalar(scalar) if instruction.operation == Operation::s_set_vgpr_msb => {
                Some(Self::of_immediate(scalar.immediate))
            }
            _ => None,
        }
    }

    /// Applies them to the next instruction on a path, and follows its change to them.
    pub fn step(&mut self, instruction: &mut Instruction) {
        self.apply(instruction);
        *self = Self::set_by(instruction).unwrap_or(*self);
    }

    /// Makes each of an instruction's vector registers the one that it stands for.
    pub fn apply(self, instruction: &mut Instruction) {
        if self == Self::default() {
            return;
        }
        let extend = |operand: &mut Option<Operand>, field: usize| {
            if let Some(Operand::Vgpr(number)) = operand {
                *number += u16::from(self.0 >> (2 * field) & 3) << 8;
            }
        };
        match &mut instruction.operands {
            // The scales of a matrix product are always among the first 256.
            Operands::Vector(vector) => {
                extend(&mut vector.dst, DESTINATION);
                vector.src.iter_mut().enumerate().for_each(|(field, source)| extend(source, field));
            }
            Operands::Dual(halves) => halves.iter_mut().for_each(|half| self.apply(half)),
            Operands::Lds(lds) => {
                extend(&mut lds.dst, DESTINATION);
                extend(&mut lds.address, 0);
                lds.data.iter_mut().zip(1..).for_each(|(data, field)| extend(data, field));
            }
            Operands::Flat(flat) => {
                extend(&mut flat.dst, DESTINATION);
                extend(&mut flat.address, 0);
                extend(&mut flat.data, 1);
                let is_store = instruction.syntax.row.flags.is_store;
                extend(&mut flat.lds_address, if is_store { 1 } else { DESTINATION });
            }
            Operands::Buffer(buffer) => {
                extend(&mut buffer.data, DESTINATION);
                extend(&mut buffer.address, 0);
            }
            Operands::Scalar(_) | Operands::ScalarMemory(_) | Operands::Tensor(_) => {}
            Operands::Image(_) | Operands::Graphics => {}
        }
    }

    /// Whether they make any difference to an instruction.
    pub fn matter_to(instruction: &Instruction) -> bool {
        let mut extended = instruction.clone();
        Self(u8::MAX).apply(&mut extended);
        extended != *instruction
    }
}
