//! Image instructions.

use super::Printer;
use crate::decode::{address_count, data_registers, separate_addresses};
use crate::encoding::Role;
use crate::row::{OperandType, Slot};
use crate::{Image, Operation};

const DIMENSIONS: [&str; 6] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY"];

impl Printer {
    pub(super) fn image(&mut self, image: &Image) {
        let operation = self.syntax.row.operation;
        self.push_or_off(Some(image.data), data_registers(operation, image.channels));
        // Where the encoding does not say, LLVM shows the fewest registers that 16-bit addresses would take.
        let fewest = 1 + u8::from(operation == Operation::image_sample_d);
        let count = image.dimension.map_or(fewest, |dimension| address_count(operation, dimension));
        let named = (separate_addresses(self.syntax).len() as u8).min(count);
        let parts = (1..=named).zip(&image.addresses).map(|(number, &operand)| {
            let registers = if number == named { count - named + 1 } else { 1 };
            self.operand(operand, Slot::new(Role::Address, OperandType::B32), registers)
        });
        let list = parts.collect::<Vec<_>>().join(", ");
        self.push_operand(if named == 1 { list } else { format!("[{list}]") });
        self.push_or_off(Some(image.descriptor), 8);
        if image.sampler.is_some() {
            self.push_or_off(image.sampler, 4);
        }
        self.text += &format!(" dmask:{:#x}", image.channels);
        if let Some(dimension) = image.dimension {
            self.text += &format!(" dim:SQ_RSRC_IMG_{}", DIMENSIONS[dimension as usize]);
        }
        self.push_modifier(image.counts_texels, "unorm");
        self.cache_policy(image.cache);
        self.push_modifier(self.syntax.is_set(Role::Layered), "da");
    }
}
