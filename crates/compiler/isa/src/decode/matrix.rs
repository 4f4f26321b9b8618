//! What is particular to matrix products: sources whose size follows a format, and the prefix that scales them.

use super::{DecodeError, Reader};
use crate::Operation::{self, *};
use crate::encoding::Role;
use crate::row::{Row, Slot};
use crate::{DataType, Extension, Instruction, Operands, Vector, WaveSize};

/// The size of a source of an `f8f6f4` product, which follows its format field.
pub(crate) fn matrix_source_registers(row: &Row, slot: Slot, cbsz: u8, blgp: u8) -> Option<u8> {
    let format = match slot.role {
        Role::Src0 => cbsz,
        Role::Src1 => blgp,
        _ => return None,
    };
    // The row gives the size for 8 bits, which LLVM also takes for a reserved format.
    let bits = DataType::selected_by(format).unwrap_or(DataType::Fp8).bits() as u8;
    (row.operation.source_type() == Some(DataType::F8f6f4))
        .then(|| slot.registers(WaveSize::Wave32) / 8 * bits)
}

pub(crate) fn is_scale_prefix(operation: Operation) -> bool {
    matches!(operation, v_mfma_ld_scale_b32 | v_wmma_ld_scale_paired_b32 | v_wmma_ld_scale16_paired_b64)
}

/// What a prefix and the product after it make together.
pub(crate) fn scaled_operation(prefix: Operation, product: Operation) -> Option<Operation> {
    Some(match (prefix, product) {
        (v_mfma_ld_scale_b32, v_mfma_f32_16x16x128_f8f6f4) => v_mfma_scale_f32_16x16x128_f8f6f4,
        (v_mfma_ld_scale_b32, v_mfma_f32_32x32x64_f8f6f4) => v_mfma_scale_f32_32x32x64_f8f6f4,
        (v_wmma_ld_scale_paired_b32, v_wmma_f32_16x16x128_f8f6f4) => v_wmma_scale_f32_16x16x128_f8f6f4,
        (v_wmma_ld_scale_paired_b32, v_wmma_f32_32x16x128_f4) => v_wmma_scale_f32_32x16x128_f4,
        (v_wmma_ld_scale16_paired_b64, v_wmma_f32_16x16x128_f8f6f4) => v_wmma_scale16_f32_16x16x128_f8f6f4,
        (v_wmma_ld_scale16_paired_b64, v_wmma_f32_32x16x128_f4) => v_wmma_scale16_f32_32x16x128_f4,
        _ => return None,
    })
}

impl Reader {
    /// A scale prefix, which makes one instruction with the matrix product that follows it.
    pub(super) fn scaled_matrix(mut self) -> Result<Instruction, DecodeError> {
        let scale = self.vector()?;
        let encoding = self.syntax.encoding;
        let second = self.syntax.word >> 64;
        // MFMA's product has a bit to say that it is scaled.
        let uses_scale = encoding.field(Role::Abid).encode(1);
        let follows = self.size == 8 && encoding.matches(second as u32) && second & uses_scale == uses_scale;
        let product = follows.then(|| self.decoder.reader(encoding, second & !uses_scale).ok()).flatten();
        let scaled = product.and_then(|product| {
            Some((scaled_operation(self.syntax.row.operation, product.syntax.row.operation)?, product))
        });
        let (Some((operation, mut product)), [Some(a), Some(b), _]) = (scaled, scale.src) else {
            return Ok(self.finish(Operands::Vector(scale)));
        };
        let (cbsz, blgp) = (product.modifier(Role::Cbsz), product.modifier(Role::Blgp));
        let scale_formats = [scale.neg, scale.abs];
        let vector = Vector {
            op_sel: scale.op_sel,
            op_sel_hi: scale.op_sel_hi,
            reused: scale.reused,
            extension: Extension::ScaledMatrix { cbsz, blgp, scales: [a, b], scale_formats },
            ..product.vector()?
        };
        if product.size != 8 {
            return Err(product.invalid("a literal that its encoding cannot hold"));
        }
        let mnemonic = operation.name();
        Ok(Instruction { mnemonic, operation, size: 16, ..product.finish(Operands::Vector(vector)) })
    }
}
