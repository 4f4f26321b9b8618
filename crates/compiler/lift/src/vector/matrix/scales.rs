//! The scales of a microscaled product: one for each block of a row of A, and of a column of B.

use coxa_ir::{Expr, Math};
use coxa_isa::Operation::{v_wmma_scale16_f32_16x16x128_f8f6f4, v_wmma_scale16_f32_32x16x128_f4};
use coxa_isa::{Extension, Operand};

use super::Product;
use super::layout::LaneScheme;
use crate::element::{SCALE_BIAS, SCALE_NAN, SmallFloat};
use crate::wave::is_per_lane;

/// By the number in an instruction. The first is an exponent alone.
const FORMATS: [Option<SmallFloat>; 3] = [None, Some(SmallFloat::E5M3), Some(SmallFloat::E4M3)];

impl<'b> Product<'_, 'b> {
    pub(super) fn has_known_scales(&self) -> bool {
        let Extension::ScaledMatrix { scales, scale_formats, .. } = self.alu.vector.extension else {
            return true;
        };
        let is_known = |(scale, format): (Operand, u8)| match scale {
            _ if self.layout.scheme != LaneScheme::Cdna5 => true,
            Operand::Vgpr(_) | Operand::Sgpr(_) => usize::from(format) < FORMATS.len(),
            // The manual gives a meaning to no other constant.
            constant => constant == Operand::Integer(0) && format == 0,
        };
        scales.into_iter().zip(scale_formats).all(is_known)
    }

    /// How many consecutive elements share a scale.
    pub(super) fn scale_block(&self) -> u32 {
        match self.alu.operation {
            v_wmma_scale16_f32_16x16x128_f8f6f4 | v_wmma_scale16_f32_32x16x128_f4 => 16,
            _ => 32,
        }
    }

    /// The code of the scale for one block of the row or column that starts in `first_lane`.
    pub(super) fn scale(
        &self,
        source: usize,
        operand: Operand,
        first_lane: Expr<'b>,
        block: u32,
    ) -> Expr<'b> {
        let (wave, vector) = (self.alu.wave, self.alu.vector);
        if self.layout.scheme != LaneScheme::Cdna5 {
            let dword = wave.dword(operand, 0);
            let byte = vector.op_sel >> source & 1 | (vector.op_sel_hi >> source & 1) << 1;
            let own = if is_per_lane(operand) {
                dword.field(8 * u32::from(byte), 8)
            } else {
                dword.exponent_field()
            };
            return own.shuffle(first_lane + block * self.layout.size);
        }
        let has_two_tiles = self.alu.operation.matrix_shape().is_some_and(|shape| shape.rows > shape.size);
        let half = match source {
            0 if has_two_tiles => self.tile,
            0 => vector.op_sel.into(),
            _ => vector.op_sel_hi.into(),
        };
        match operand {
            Operand::Vgpr(_) => {
                wave.dword(operand, block / 4).shuffle(first_lane + 16 * half).field(block % 4 * 8, 8)
            }
            Operand::Sgpr(_) => wave.dword(operand, 0).field(0, 8),
            _ => wave.builder.u32(SCALE_BIAS),
        }
    }
}

/// Multiplies a block's sum by the scales of both factors.
pub(super) fn apply<'b>(mut sum: Expr<'b>, codes: [Expr<'b>; 2], formats: [u8; 2]) -> Expr<'b> {
    let mut exponent = sum.builder.u32(0);
    for (code, format) in codes.into_iter().zip(formats) {
        match FORMATS[usize::from(format)] {
            Some(format) => sum = sum.fmul(format.widen(code)),
            None => {
                exponent = exponent + code - SCALE_BIAS;
                sum = sum.unless(code.equals(SCALE_NAN), f64::NAN);
            }
        }
    }
    sum.math(Math::Ldexp, &[exponent])
}
