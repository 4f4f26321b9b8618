//! From an [`Instruction`] to the text that LLVM's disassembler gives for it.

mod image;
mod immediate;
mod matrix;
mod memory;
mod operand;
mod vector;

use std::fmt::Display;

use crate::Operation::{s_endpgm, s_endpgm_ordered_ps_done, s_endpgm_saved};
use crate::decode::Syntax;
use crate::encoding::Role;
use crate::{Decoder, Instruction, Operands, Scalar};

impl Decoder {
    /// LLVM's text for an instruction that this decoder made. A graphics instruction is only named.
    pub fn print(&self, instruction: &Instruction) -> String {
        let text = instruction.mnemonic.to_owned();
        let mut printer = Printer { decoder: *self, syntax: instruction.syntax, text, operands: 0 };
        match &instruction.operands {
            Operands::Scalar(scalar) => printer.scalar(scalar),
            Operands::ScalarMemory(memory) => printer.scalar_memory(memory),
            Operands::Vector(vector) => printer.vector(vector),
            Operands::Dual(halves) => {
                return format!("{} :: {}", self.print(&halves[0]), self.print(&halves[1]));
            }
            Operands::Lds(lds) => printer.lds(lds),
            Operands::Flat(flat) => printer.flat(flat),
            Operands::Buffer(buffer) => printer.buffer(buffer),
            Operands::Image(image) => printer.image(image),
            Operands::Tensor(tensor) => printer.tensor(tensor),
            Operands::Graphics => {}
        }
        printer.text
    }
}

struct Printer {
    decoder: Decoder,
    syntax: Syntax,
    text: String,
    operands: usize,
}

impl Printer {
    fn push_operand(&mut self, text: impl Display) {
        self.text += &format!("{} {text}", if self.operands == 0 { "" } else { "," });
        self.operands += 1;
    }

    fn push_modifier(&mut self, is_present: bool, text: impl Display) {
        if is_present {
            self.text += &format!(" {text}");
        }
    }

    /// `name:value`, unless the value is zero.
    fn push_number(&mut self, name: &str, value: impl Into<i64>) {
        let value = value.into();
        self.push_modifier(value != 0, format_args!("{name}:{value}"));
    }

    fn scalar(&mut self, scalar: &Scalar) {
        let mut sources = scalar.src.iter().copied();
        for slot in self.syntax.row.slots() {
            if slot.is_immediate() {
                let is_optional =
                    matches!(self.syntax.row.operation, s_endpgm | s_endpgm_saved | s_endpgm_ordered_ps_done);
                if scalar.immediate != 0 || !is_optional {
                    self.push_operand(self.immediate(slot.ty, scalar.immediate));
                }
            } else if let Some(operand) =
                if slot.role == Role::Dst { scalar.dst } else { sources.next().flatten() }
            {
                self.push_operand(self.operand(operand, slot, slot.registers(self.decoder.wave)));
            }
        }
    }
}
