//! The controls of CDNA5's matrix products.

use super::Printer;
use crate::decode::is_scale_prefix;
use crate::encoding::Role;
use crate::row::{OpSelSyntax, OperandType, Slot};
use crate::{Extension, Vector};

const FORMATS: [&str; 5] = ["FP8", "BF8", "FP6", "BF6", "FP4"];
const SCALE_FORMATS: [&str; 3] = ["E8", "E5M3", "E4M3"];

impl Printer {
    pub(super) fn wmma_controls(&mut self, vector: &Vector) {
        let is_prefix = is_scale_prefix(self.syntax.row.operation);
        let (formats, scale_formats) = match vector.extension {
            Extension::ScaledMatrix { cbsz, blgp, scales, scale_formats } => {
                let is_wide = self.text.starts_with("v_wmma_scale16");
                let slot = Slot::new(Role::Src0, if is_wide { OperandType::B64 } else { OperandType::B32 });
                for scale in scales {
                    self.push_operand(self.operand(scale, slot, slot.registers(self.decoder.wave)));
                }
                ([cbsz, blgp], Some(scale_formats))
            }
            Extension::Matrix { cbsz, blgp, .. } => ([cbsz, blgp], None),
            _ => ([0; 2], is_prefix.then_some([vector.neg, vector.abs])),
        };
        self.push_for_each_factor("fmt", "FMT", &FORMATS, formats);
        if let Some(scale_formats) = scale_formats {
            self.push_for_each_factor("scale", "SCALE", &["ROW0", "ROW1"], [vector.op_sel, vector.op_sel_hi]);
            self.push_for_each_factor("scale_fmt", "SCALE_FMT", &SCALE_FORMATS, scale_formats);
        }
        if self.syntax.row.op_sel_syntax == OpSelSyntax::IndexKey {
            self.push_number("index_key", vector.op_sel);
        }
        self.push_modifier(vector.reused & 1 != 0, "matrix_a_reuse");
        self.push_modifier(vector.reused & 2 != 0, "matrix_b_reuse");
        if !is_prefix {
            self.push_list("neg_lo", vector.neg, 3);
            self.push_list("neg_hi", vector.abs, 3);
        }
        self.push_modifier(vector.clamp, "clamp");
    }

    fn push_for_each_factor(&mut self, control: &str, kind: &str, names: &[&str], values: [u8; 2]) {
        for (factor, value) in ['a', 'b'].into_iter().zip(values) {
            let name = names.get(usize::from(value)).map(|name| format!("MATRIX_{kind}_{name}"));
            let name = name.unwrap_or(value.to_string());
            self.push_modifier(value != 0, format_args!("matrix_{factor}_{control}:{name}"));
        }
    }
}
