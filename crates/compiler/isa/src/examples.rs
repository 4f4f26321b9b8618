//! An example of each of a target's instructions, for tests to start from. The product is built without it.

use crate::Operation::*;
use crate::decode::{is_scale_prefix, scaled_operation};
use crate::encoding::{EncodingKind, Role};
use crate::row::{OperandType, Row, Slot};
use crate::{Decoder, Family, ImageDimension, Operation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownInstruction {
    pub mnemonic: &'static str,
    pub operation: Operation,
    /// Whether only its name and size are decoded.
    pub is_graphics: bool,
    /// For each of its encodings, bytes that start with a plain instance of it. Operands are registers that
    /// do not overlap, from `s16` and `v40` up. A VOPD instruction is the second half of its pair if it can be.
    pub examples: Vec<[u8; 16]>,
}

impl Decoder {
    /// Every instruction of the target, once however many encodings it has.
    pub fn known_instructions(&self) -> impl Iterator<Item = KnownInstruction> + use<> {
        let decoder = *self;
        self.table.rows.iter().map(move |row| {
            let is_first_half = row.kind == EncodingKind::Vopd3 && row.mnemonic.ends_with("64");
            let forms = [(if is_first_half { EncodingKind::Vopd3X } else { row.kind }, row.opcode)]
                .into_iter()
                .chain(row.long_opcode.map(|long| (EncodingKind::Vop3, long)));
            let mut examples: Vec<_> =
                forms.map(|(kind, opcode)| decoder.example(row, kind, opcode)).collect();
            if is_scale_prefix(row.operation) {
                examples = decoder.scaled_products(row);
            }
            KnownInstruction {
                mnemonic: row.mnemonic,
                operation: row.operation,
                is_graphics: row.flags.is_graphics,
                examples: examples.into_iter().map(u128::to_le_bytes).collect(),
            }
        })
    }

    /// The scale prefix means nothing alone, so its examples are the products that can follow it.
    fn scaled_products(&self, prefix_row: &Row) -> Vec<u128> {
        let encoding = self.table.encoding(EncodingKind::Vop3p);
        let encode = |role, value| encoding.field(role).encode(value);
        let unused = if self.target.family() == Family::Cdna5 { 256 } else { 0 };
        let scales =
            encode(Role::Src0, 256 + 200) | encode(Role::Src1, 256 + 202) | encode(Role::Src2, unused);
        let prefix = u128::from(encoding.prefix) | encode(Role::Op, prefix_row.opcode.into()) | scales;
        let products = self
            .table
            .rows
            .iter()
            .filter(|row| scaled_operation(prefix_row.operation, row.operation).is_some());
        products
            .map(|row| prefix | (self.example(row, row.kind, row.opcode) | encode(Role::Abid, 1)) << 64)
            .collect()
    }

    fn example(&self, row: &Row, kind: EncodingKind, opcode: u16) -> u128 {
        let encoding = self.table.encoding(kind);
        let encode = |role, value| encoding.field(role).encode(value);
        let mut word = u128::from(encoding.prefix) | encode(Role::Op, opcode.into());
        for (index, slot) in (0..).zip(row.slots().filter(|slot| !slot.is_immediate())) {
            word |= encode(
                slot.role,
                match encoding.field(slot.role).width() {
                    32 => 0x4049_3e0d,
                    _ if names_scalar_register(row, slot) => 16 * (index + 1),
                    9 => 256 + 40 * (index + 1),
                    _ => 40 * (index + 1),
                },
            );
        }
        if let Some((role, value)) = usual_operand(row.operation) {
            word = word & !encode(role, u32::MAX) | encode(role, value);
        }
        let has = |role| row.slot(role).is_some();
        let family = self.target.family();
        let cannot_return = family == Family::Gfx9 && row.operation.name().contains("add_f");
        let returns = encode(Role::Cache, (row.flags.is_atomic && !cannot_return).into());
        word | match kind {
            EncodingKind::Vop3p if row.modifier_mask(Role::Cbsz) != 0 => 0,
            EncodingKind::Vop3p if row.modifier_mask(Role::Reuse) != 0 => encode(Role::OpSelHi, 3),
            EncodingKind::Vop3p
                if !row.operation.name().contains("_mix") && !row.operation.name().contains("mfma") =>
            {
                encode(Role::OpSelHi, 7)
            }
            EncodingKind::Vop3 if row.kind == EncodingKind::Vopc && !has(Role::Dst) => encode(Role::Dst, 126),
            EncodingKind::Smem if has(Role::Base) && encoding.field(Role::HasOffset).width() == 0 => {
                encode(Role::Offset, 8)
            }
            EncodingKind::Smem if has(Role::Base) => {
                encode(Role::HasOffset, 1) | encode(Role::Offset, 8) | returns
            }
            EncodingKind::Ds if row.flags.has_two_offsets => encode(Role::Offset, 0x201),
            EncodingKind::Ds if has(Role::Address) => encode(Role::Offset, 16),
            EncodingKind::Mubuf | EncodingKind::Mtbuf if has(Role::Address) => {
                encode(Role::HasOffset, 1) | encode(Role::Offset, 16) | returns
            }
            EncodingKind::Flat => {
                let null = match family {
                    Family::Gfx7 | Family::Gfx8 | Family::Gfx9 | Family::Cdna2 | Family::Cdna3 => 0,
                    Family::Gfx10 => 125,
                    Family::Gfx11 | Family::Gfx12 | Family::Cdna5 => 124,
                };
                let is_scratch = row.operation.name().starts_with("scratch");
                let offset = encode(Role::Offset, if has(Role::Address) { 16 } else { 0 });
                let base = encode(Role::Base, if has(Role::Base) { 0 } else { null });
                base | offset | returns | encode(Role::HasAddress, is_scratch.into())
            }
            EncodingKind::Image | EncodingKind::Sample if !row.flags.is_graphics => {
                let registers =
                    [(Role::Data0, 40), (Role::Address, 80), (Role::Base, 16), (Role::Sampler, 32)];
                let samples = !row.operation.name().contains("_load") && !row.flags.is_store;
                let operands = registers.into_iter().filter(|&(role, _)| samples || role != Role::Sampler);
                let shape = encode(Role::Channels, 1) | encode(Role::Dimension, ImageDimension::Plane as u32);
                operands.fold(shape, |word, (role, value)| word | encode(role, value))
            }
            // The first half moves s0 to v1.
            EncodingKind::Vopd => {
                let first = self.table.encoding(EncodingKind::VopdX);
                first.field(Role::Op).encode(8) | first.field(Role::Dst).encode(1)
            }
            // The other half moves s0 to v1.
            EncodingKind::Vopd3 | EncodingKind::Vopd3X => {
                let other =
                    if kind == EncodingKind::Vopd3 { EncodingKind::Vopd3X } else { EncodingKind::Vopd3 };
                let other = self.table.encoding(other);
                other.field(Role::Op).encode(8) | other.field(Role::Dst).encode(1)
            }
            // Fields that the image encoding has are fixed. The groups are `s[16:19]`, `s[32:39]`, `s[48:51]` and
            // `s[64:67]`.
            EncodingKind::Tensor => 1 | 1 << 22 | 124 << 56 | encode(Role::Address, 0x4030_2010),
            _ => 0,
        }
    }
}

/// For an instruction whose operand selects what it does, the value that compiled kernels use.
fn usual_operand(operation: Operation) -> Option<(Role, u32)> {
    const INTERRUPT: u32 = 1;
    const REAL_TIME: u32 = 0x83;
    /// The four bits of the mode register that say what happens to denormals.
    const DENORMAL_MODE: u32 = 3 << 11 | 4 << 6 | 1;
    /// As an inline constant. It names the workgroup's barrier.
    const MINUS_ONE: u32 = 193;
    const ZERO: u32 = 128;
    const M0: u32 = 125;
    Some(match operation {
        s_sendmsg => (Role::Immediate, INTERRUPT),
        s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64 => (Role::Src0, REAL_TIME),
        s_getreg_b32 | s_setreg_b32 | s_setreg_imm32_b32 => (Role::Immediate, DENORMAL_MODE),
        s_barrier_signal | s_barrier_signal_isfirst => (Role::Src0, MINUS_ONE),
        s_barrier_init | s_barrier_join | s_get_barrier_state => (Role::Src0, M0),
        s_add_pc_i64 => (Role::Src0, ZERO),
        s_barrier_wait => (Role::Immediate, 0xffff),
        _ => return None,
    })
}

fn names_scalar_register(row: &Row, slot: Slot) -> bool {
    let is_scalar_unit = row.operation.name().starts_with("s_") || row.operation.name().starts_with("v_s_");
    let is_lane_operand = match row.operation {
        v_cndmask_b16 => slot.role == Role::Src2,
        v_writelane_b32 => slot.role != Role::Dst,
        v_readlane_b32
        | v_permlane16_b32
        | v_permlanex16_b32
        | v_permlane_bcast_b32
        | v_permlane_up_b32
        | v_permlane_down_b32
        | v_permlane_xor_b32
        | v_permlane_idx_gen_b32 => {
            matches!(slot.role, Role::Src1 | Role::Src2)
        }
        _ => false,
    };
    let is_scalar_field = matches!(slot.role, Role::Base | Role::ScalarOffset);
    is_scalar_unit || is_lane_operand || is_scalar_field || slot.is_scalar || slot.ty == OperandType::Mask
}
