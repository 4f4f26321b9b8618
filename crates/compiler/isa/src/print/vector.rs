//! Vector ALU instructions.

use super::Printer;
use crate::Operation::*;
use crate::decode::{is_scale_prefix, matrix_source_registers};
use crate::encoding::{EncodingKind, Role};
use crate::row::{OpSelSyntax, OperandType, Slot};
use crate::{DataType, Dpp, DppControl, Extension, Feature, Operand, Sdwa, SdwaSelect, UnusedBits, Vector};

/// `[a,b,...]` of the first `count` values of `width` bits each.
fn list(packed: u32, count: u8, width: u8) -> String {
    let values = (0..count).map(|index| (packed >> (index * width) & ((1 << width) - 1)).to_string());
    format!("[{}]", values.collect::<Vec<_>>().join(","))
}

impl Printer {
    pub(super) fn vector(&mut self, vector: &Vector) {
        let is_long = matches!(self.syntax.encoding.kind, EncodingKind::Vop3 | EncodingKind::Vop3p);
        self.text += self.suffix(vector, is_long);
        let mut sources = vector.src.iter().copied();
        for slot in self.syntax.row.slots() {
            let operand = match (slot.role, slot.ty) {
                (Role::Dst | Role::Mask, OperandType::Mask) => vector.mask_dst,
                (Role::Dst, _) => vector.dst,
                _ => sources.next().flatten(),
            };
            if let Some(operand) = operand {
                self.push_operand(self.modified_operand(vector, operand, slot));
            }
        }
        let operation = self.syntax.row.operation;
        let is_matrix = operation.matrix_shape().is_some() || is_scale_prefix(operation);
        if let table @ 1.. = vector.truth_table {
            self.text +=
                &if table <= 10 { format!(" bitop3:{table}") } else { format!(" bitop3:{table:#x}") };
        }
        match vector.extension {
            _ if self.syntax.has_field(Role::Reuse) && is_matrix => return self.wmma_controls(vector),
            Extension::ScaledMatrix { scales, .. } => {
                for scale in scales {
                    self.push_operand(self.operand(scale, Slot::new(Role::Src0, OperandType::B32), 1));
                }
                self.push_list("op_sel", vector.op_sel, 3);
                self.text += &format!(" op_sel_hi:{}", list(vector.op_sel_hi.into(), 3, 1));
            }
            _ if is_long => self.selectors(vector),
            _ => {}
        }
        self.push_modifier(vector.clamp, "clamp");
        let scaling = ["", "mul:2", "mul:4", "div:2"][usize::from(vector.output_modifier & 3)];
        self.push_modifier(!scaling.is_empty(), scaling);
        self.extension(vector.extension);
    }

    fn suffix(&self, vector: &Vector, is_long: bool) -> &'static str {
        let row = self.syntax.row;

        let is_compare = row.kind == EncodingKind::Vopc;
        match vector.extension {
            Extension::Dpp(_) | Extension::Dpp8 { .. } if is_long => "_e64_dpp",
            Extension::Sdwa(_) | Extension::Dpp(_) | Extension::Dpp8 { .. }
                if row.slots().next().is_none() =>
            {
                ""
            }
            Extension::Sdwa(_) if is_compare && !self.decoder.target.has(Feature::SdwaSdst) => "",
            Extension::Sdwa(_) => "_sdwa",
            Extension::Dpp(_) | Extension::Dpp8 { .. } if is_compare => "",
            Extension::Dpp(_) | Extension::Dpp8 { .. } => "_dpp",
            _ if !row.suffixed[usize::from(is_long)] => "",
            _ if is_long => "_e64",
            _ => "_e32",
        }
    }

    fn modified_operand(&self, vector: &Vector, operand: Operand, slot: Slot) -> String {
        let formats = match vector.extension {
            Extension::Matrix { cbsz, blgp, .. } | Extension::ScaledMatrix { cbsz, blgp, .. } => (cbsz, blgp),
            _ => (0, 0),
        };
        let registers = matrix_source_registers(self.syntax.row, slot, formats.0, formats.1);
        let mut text = self.operand(operand, slot, registers.unwrap_or(slot.registers(self.decoder.wave)));
        let bit = self.syntax.row.modifier_bit(slot);
        if slot.is_half && matches!(operand, Operand::Vgpr(_)) {
            text += if vector.op_sel & bit == 0 { ".l" } else { ".h" };
        }
        if self.syntax.row.negates_halves {
            return text;
        }
        if let (Extension::Sdwa(sdwa), 1 | 2) = (vector.extension, bit)
            && sdwa.sign_extend[usize::from(bit / 2)]
        {
            text = format!("sext({text})");
        }
        let is_constant = matches!(operand, Operand::Integer(_) | Operand::Float(_) | Operand::Literal(_));
        match (vector.neg & bit != 0, vector.abs & bit != 0) {
            (true, true) => format!("-|{text}|"),
            (false, true) => format!("|{text}|"),
            (true, false) if is_constant && !text.starts_with("lit") => format!("neg({text})"),
            (true, false) => format!("-{text}"),
            (false, false) => text,
        }
    }

    pub(super) fn push_list(&mut self, name: &str, bits: u8, count: u8) {
        self.push_modifier(bits != 0, format_args!("{name}:{}", list(bits.into(), count, 1)));
    }

    fn selectors(&mut self, vector: &Vector) {
        let row = self.syntax.row;
        let sources = vector.src.iter().flatten().count() as u8;
        let op_sel = vector.op_sel & !row.byte_select_bits;
        match row.op_sel_syntax {
            OpSelSyntax::Hidden => {}
            OpSelSyntax::List(_) if row.kind == EncodingKind::Vopc && vector.extension != Extension::None => {
                self.push_list("op_sel", op_sel, sources)
            }
            // The destination's bit comes last, however many sources there are.
            OpSelSyntax::List(count) => {
                self.push_list("op_sel", op_sel & 7 | op_sel >> 3 << (count - 1), count)
            }
            OpSelSyntax::ScaleSelect => self.push_number("scale_sel", op_sel),
            OpSelSyntax::IndexKey => self.push_number("index_key", op_sel),
            OpSelSyntax::LaneFlags => {
                self.push_number("bound_ctrl", op_sel >> 1);
                self.push_number("fi", op_sel & 1);
            }
        }
        let byte = vector.op_sel & row.byte_select_bits;
        self.push_number("byte_sel", if sources == 1 { byte >> 1 | (byte & 1) << 1 } else { byte >> 2 });
        let high_mask = row.modifier_mask(Role::OpSelHi) & 7;
        let is_mixed = matches!(
            row.operation,
            v_fma_mix_f32
                | v_fma_mixlo_f16
                | v_fma_mixhi_f16
                | v_fma_mix_f32_bf16
                | v_fma_mixlo_bf16
                | v_fma_mixhi_bf16
                | v_mad_mix_f32
                | v_mad_mixlo_f16
                | v_mad_mixhi_f16
        );
        let usual = if is_mixed { 0 } else { high_mask };
        let is_unusual = high_mask != 0 && vector.op_sel_hi != usual;
        self.push_modifier(
            is_unusual,
            format_args!("op_sel_hi:{}", list(vector.op_sel_hi.into(), sources, 1)),
        );
        if row.negates_halves {
            self.push_list("neg_lo", vector.neg, sources);
            self.push_list("neg_hi", vector.abs, sources);
        }
    }

    fn extension(&mut self, extension: Extension) {
        match extension {
            Extension::None => {}
            Extension::Sdwa(sdwa) => self.sdwa(sdwa),
            Extension::Dpp(dpp) => self.dpp(dpp),
            Extension::Dpp8 { selectors, fetch_inactive } => {
                self.text += &format!(" dpp8:{}", list(selectors, 8, 3));
                self.push_number("fi", fetch_inactive);
            }
            Extension::Matrix { cbsz, abid, blgp } => {
                self.push_number("cbsz", cbsz);
                self.push_number("abid", abid);
                let is_double = self.syntax.row.operation.result_type() == Some(DataType::Float(64));
                if is_double && self.decoder.target.has(Feature::MfmaF64Neg) {
                    self.push_list("neg", blgp, 3);
                } else {
                    self.push_number("blgp", blgp);
                }
            }
            Extension::ScaledMatrix { cbsz, blgp, .. } => {
                self.extension(Extension::Matrix { cbsz, abid: 0, blgp })
            }
        }
    }

    fn sdwa(&mut self, sdwa: Sdwa) {
        let name = |field| match field {
            SdwaSelect::Byte(index) => format!("BYTE_{index}"),
            SdwaSelect::Word(index) => format!("WORD_{index}"),
            SdwaSelect::Dword => "DWORD".to_owned(),
        };
        let unused = match sdwa.unused {
            UnusedBits::Pad => "PAD",
            UnusedBits::SignExtend => "SEXT",
            UnusedBits::Preserve => "PRESERVE",
        };
        let row = self.syntax.row;
        let has_vector_dst = row.kind != EncodingKind::Vopc && row.slot(Role::Dst).is_some();
        self.push_modifier(
            has_vector_dst,
            format_args!("dst_sel:{} dst_unused:UNUSED_{unused}", name(sdwa.dst)),
        );
        for (index, role) in [Role::Src0, Role::Src1].into_iter().enumerate() {
            self.push_modifier(
                row.slot(role).is_some(),
                format_args!("src{index}_sel:{}", name(sdwa.src[index])),
            );
        }
    }

    fn dpp(&mut self, dpp: Dpp) {
        let control = match dpp.control {
            DppControl::QuadPermute(lanes) => format!("quad_perm:{}", list(lanes.into(), 4, 2)),
            DppControl::RowShiftLeft(amount) => format!("row_shl:{amount}"),
            DppControl::RowShiftRight(amount) => format!("row_shr:{amount}"),
            DppControl::RowRotateRight(amount) => format!("row_ror:{amount}"),
            DppControl::WaveShiftLeft => "wave_shl:1".to_owned(),
            DppControl::WaveRotateLeft => "wave_rol:1".to_owned(),
            DppControl::WaveShiftRight => "wave_shr:1".to_owned(),
            DppControl::WaveRotateRight => "wave_ror:1".to_owned(),
            DppControl::RowMirror => "row_mirror".to_owned(),
            DppControl::RowHalfMirror => "row_half_mirror".to_owned(),
            DppControl::RowBroadcast15 => "row_bcast:15".to_owned(),
            DppControl::RowBroadcast31 => "row_bcast:31".to_owned(),
            DppControl::RowShare(lane) if self.decoder.target.has(Feature::Dpp64Bit) => {
                format!("row_newbcast:{lane}")
            }
            DppControl::RowShare(lane) => format!("row_share:{lane}"),
            DppControl::RowXor(mask) => format!("row_xmask:{mask}"),
        };
        self.text += &format!(" {control} row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask);
        self.push_number("bound_ctrl", dpp.bound_control);
        self.push_number("fi", dpp.fetch_inactive);
    }
}
