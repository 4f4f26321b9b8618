//! The vector ALU encodings, with their SDWA and DPP words.

use super::operand::{FIRST_VGPR, LITERAL, LITERAL_64};
use super::{DecodeError, Reader, matrix_source_registers};
use crate::Operation::*;
use crate::encoding::{EncodingKind, Role};
use crate::row::{OperandType, Slot};
use crate::{
    Dpp, DppControl, Extension, Feature, Instruction, Operand, Operands, Sdwa, SdwaSelect, UnusedBits,
    Vector, WaveSize, sgpr,
};

// Codes of the first source that mean that one more word follows.
const DPP8: u32 = 0xe9;
const DPP8_FETCH_INACTIVE: u32 = 0xea;
const SDWA: u32 = 0xf9;
const DPP16: u32 = 0xfa;

/// In a short encoding, the bit of a register number that names the high half of a 16-bit operand.
const HIGH_HALF: u32 = 128;

const MODIFIERS: [Role; 11] = {
    use Role::*;
    [Neg, Abs, OpSel, Clamp, Omod, Cbsz, Abid, Blgp, Acc, TruthTable, Reuse]
};

/// The numbers of the first two sources and of the mask destination, where a trailing word overrides them.
#[derive(Default)]
struct Overrides {
    sources: [Option<u32>; 2],
    mask: Option<u32>,
}

fn bits(word: u32, lowest: u32, width: u32) -> u32 {
    word >> lowest & ((1 << width) - 1)
}

impl Reader {
    pub(super) fn vector(&mut self) -> Result<Vector, DecodeError> {
        let is_long = matches!(self.syntax.encoding.kind, EncodingKind::Vop3 | EncodingKind::Vop3p);
        let row = self.syntax.row;
        let is_in_long_pair = row.kind == EncodingKind::Vopd3;
        let mut vector = if is_long || is_in_long_pair { self.modifiers()? } else { Vector::default() };
        let takes_dpp = row.dpp[usize::from(is_long)] && !matches!(row.kind, EncodingKind::Vopd);
        let overrides = match self.syntax.get(Role::Src0) {
            SDWA if row.sdwa && !is_long => self.sdwa(&mut vector)?,
            DPP16 if takes_dpp => self.dpp(&mut vector, is_long)?,
            code @ (DPP8 | DPP8_FETCH_INACTIVE) if takes_dpp && self.has(Feature::Dpp8) => {
                let word = self.trailing_word();
                vector.extension = Extension::Dpp8 { selectors: word >> 8, fetch_inactive: code != DPP8 };
                Overrides { sources: [Some(FIRST_VGPR + bits(word, 0, 8)), None], mask: None }
            }
            _ => Overrides::default(),
        };
        let has_room_for_literal = self.size == self.syntax.encoding.size
            && (!is_long || self.has(Feature::Vop3Literal))
            && !is_in_long_pair;
        let mut sources = 0;
        for slot in row.slots() {
            let mut code = self.operand_code(slot, &overrides);
            if slot.is_half && !is_long && code >= FIRST_VGPR + HIGH_HALF {
                vector.op_sel |= row.modifier_bit(slot);
                code -= HIGH_HALF;
            }
            if code == LITERAL && !has_room_for_literal {
                return Err(self.invalid("a literal that its encoding cannot hold"));
            }
            let operand = Some(self.vector_operand(slot, code)?);
            match (slot.role, slot.ty) {
                (Role::Dst | Role::Mask, OperandType::Mask) => vector.mask_dst = operand,
                (Role::Dst, _) => vector.dst = operand,
                _ => {
                    vector.src[sources] = operand;
                    sources += 1;
                }
            }
        }
        Ok(vector)
    }

    /// The operand's number as a nine-bit source field would hold it.
    fn operand_code(&self, slot: Slot, overrides: &Overrides) -> u32 {
        let field = self.syntax.encoding.field(slot.role);
        let is_short = self.syntax.encoding.size == 4;
        match (slot.role, overrides) {
            (Role::Literal, _) if slot.ty == OperandType::F64 => LITERAL_64,
            (Role::Literal, _) => LITERAL,
            (Role::Src0, &Overrides { sources: [Some(code), _], .. })
            | (Role::Src1, &Overrides { sources: [_, Some(code)], .. })
            | (Role::Dst, &Overrides { mask: Some(code), .. }) => code,
            _ if slot.ty == OperandType::Mask && is_short => sgpr::VCC.into(),
            _ if slot.ty == OperandType::Mask || slot.is_scalar || field.width() == 9 => {
                self.syntax.get(slot.role)
            }
            _ => FIRST_VGPR + self.syntax.get(slot.role),
        }
    }

    fn vector_operand(&mut self, slot: Slot, code: u32) -> Result<Operand, DecodeError> {
        let (cbsz, blgp) = (self.modifier(Role::Cbsz), self.modifier(Role::Blgp));
        let registers = matrix_source_registers(self.syntax.row, slot, cbsz, blgp)
            .unwrap_or(slot.registers(self.decoder.wave));
        let accumulator_bit = match slot.role {
            Role::Src0 => 1,
            Role::Src1 => 2,
            // The third source of a sparse product is its index register.
            Role::Src2 if self.syntax.row.flags.is_sparse => 0,
            _ => 4,
        };
        match code {
            FIRST_VGPR.. => {
                let is_accumulator = slot.is_accumulator || self.modifier(Role::Acc) & accumulator_bit != 0;
                self.vector_register(code - FIRST_VGPR, registers, is_accumulator)
            }
            _ if matches!(slot.role, Role::Dst | Role::Mask) => self.scalar_register(code as u8, registers),
            _ => self.source(code, registers),
        }
    }

    pub(super) fn modifier(&self, role: Role) -> u8 {
        self.syntax.get(role) as u8 & self.syntax.row.modifier_mask(role)
    }

    fn modifiers(&self) -> Result<Vector, DecodeError> {
        let encoding = self.syntax.encoding;
        let row = self.syntax.row;
        let encode = |role, mask: u8| encoding.field(role).encode(mask.into());
        let present = MODIFIERS.iter().fold(0, |all, &role| all | encode(role, u8::MAX));
        let mut allowed = MODIFIERS.iter().fold(0, |all, &role| all | encode(role, row.modifier_mask(role)));
        // Assemblers set op_sel_hi for sources that an instruction does not have.
        allowed |= encode(Role::OpSelHi, u8::MAX);
        // These operands lie where other instructions have modifiers.
        for role in [Role::Mask, Role::Src2].into_iter().filter(|&role| row.slot(role).is_some()) {
            allowed |= encode(role, u8::MAX);
        }
        if self.syntax.word & present & !allowed != 0 {
            return Err(self.invalid("a modifier that it does not take"));
        }
        let has = |role| row.modifier_mask(role) != 0;
        let extension = if has(Role::Cbsz) {
            let [cbsz, abid, blgp] = [Role::Cbsz, Role::Abid, Role::Blgp].map(|role| self.modifier(role));
            Extension::Matrix { cbsz, abid, blgp }
        } else {
            Extension::None
        };
        Ok(Vector {
            neg: self.modifier(Role::Neg),
            abs: self.modifier(Role::Abs),
            op_sel: self.modifier(Role::OpSel),
            op_sel_hi: match encoding.kind {
                EncodingKind::Vop3p if !has(Role::OpSelHi) => 0b111,
                _ => self.modifier(Role::OpSelHi),
            },
            clamp: self.modifier(Role::Clamp) != 0,
            output_modifier: self.modifier(Role::Omod),
            truth_table: self.modifier(Role::TruthTable),
            reused: self.modifier(Role::Reuse),
            extension,
            ..Vector::default()
        })
    }

    fn sdwa(&mut self, vector: &mut Vector) -> Result<Overrides, DecodeError> {
        let word = self.trailing_word();

        let is_compare = self.syntax.encoding.kind == EncodingKind::Vopc;
        let field = |lowest| match bits(word, lowest, 3) as u8 {
            byte @ 0..=3 => Ok(SdwaSelect::Byte(byte)),
            half @ 4..=5 => Ok(SdwaSelect::Word(half - 4)),
            6 => Ok(SdwaSelect::Dword),
            _ => Err(self.invalid("a reserved SDWA selector")),
        };
        let mut sdwa = Sdwa {
            dst: SdwaSelect::Dword,
            unused: UnusedBits::Pad,
            src: [SdwaSelect::Dword; 2],
            sign_extend: [false; 2],
        };
        let mut overrides = Overrides::default();
        let numbers = [(Role::Src0, bits(word, 0, 8)), (Role::Src1, self.syntax.get(Role::Src1))];
        for (index, (role, number)) in numbers.into_iter().enumerate() {
            if self.syntax.row.slot(role).is_some() {
                let lowest = 16 + 8 * index as u32;
                sdwa.src[index] = field(lowest)?;
                sdwa.sign_extend[index] = bits(word, lowest + 3, 1) != 0;
                vector.neg |= (bits(word, lowest + 4, 1) as u8) << index;
                vector.abs |= (bits(word, lowest + 5, 1) as u8) << index;
                let is_scalar = self.has(Feature::SdwaScalar) && bits(word, lowest + 7, 1) != 0;
                overrides.sources[index] = Some(if is_scalar { number } else { FIRST_VGPR + number });
            }
        }
        if is_compare && self.has(Feature::SdwaSdst) {
            overrides.mask = (bits(word, 15, 1) != 0).then(|| bits(word, 8, 7));
        } else {
            vector.clamp = bits(word, 13, 1) != 0;
        }
        if !is_compare {
            sdwa.dst = field(8)?;
            sdwa.unused = match bits(word, 11, 2) {
                0 => UnusedBits::Pad,
                1 => UnusedBits::SignExtend,
                2 => UnusedBits::Preserve,
                _ => return Err(self.invalid("a reserved SDWA rule for unused bits")),
            };
            vector.output_modifier = if self.has(Feature::SdwaOmod) { bits(word, 14, 2) as u8 } else { 0 };
        }
        vector.extension = Extension::Sdwa(sdwa);
        Ok(overrides)
    }

    fn dpp(&mut self, vector: &mut Vector, is_long: bool) -> Result<Overrides, DecodeError> {
        let word = self.trailing_word();
        let crosses_rows = self.has(Feature::DppWavefrontShifts);
        let shares_rows = self.has(Feature::DppRowShare);
        let amount = bits(word, 8, 4) as u8;
        let control = match bits(word, 8, 9) {
            lanes @ 0..=0xff => DppControl::QuadPermute(lanes as u8),
            0x101..=0x10f => DppControl::RowShiftLeft(amount),
            0x111..=0x11f => DppControl::RowShiftRight(amount),
            0x121..=0x12f => DppControl::RowRotateRight(amount),
            0x130 if crosses_rows => DppControl::WaveShiftLeft,
            0x134 if crosses_rows => DppControl::WaveRotateLeft,
            0x138 if crosses_rows => DppControl::WaveShiftRight,
            0x13c if crosses_rows => DppControl::WaveRotateRight,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 if crosses_rows => DppControl::RowBroadcast15,
            0x143 if crosses_rows => DppControl::RowBroadcast31,
            0x150..=0x15f if shares_rows || self.has(Feature::Dpp64Bit) => DppControl::RowShare(amount),
            0x160..=0x16f if shares_rows => DppControl::RowXor(amount),
            _ => return Err(self.invalid("a DPP control that this target lacks")),
        };
        if !is_long {
            vector.neg = (bits(word, 20, 1) | bits(word, 22, 1) << 1) as u8;
            vector.abs = (bits(word, 21, 1) | bits(word, 23, 1) << 1) as u8;
        }
        vector.extension = Extension::Dpp(Dpp {
            control,
            row_mask: bits(word, 28, 4) as u8,
            bank_mask: bits(word, 24, 4) as u8,
            bound_control: bits(word, 19, 1) != 0,
            fetch_inactive: shares_rows && bits(word, 18, 1) != 0,
        });
        Ok(Overrides { sources: [Some(FIRST_VGPR + bits(word, 0, 8)), None], mask: None })
    }

    /// Decodes both halves of a VOPD word. `self` reads the second half.
    pub(super) fn dual(mut self, first_kind: EncodingKind) -> Result<Instruction, DecodeError> {
        if self.decoder.wave == WaveSize::Wave64 {
            return Err(self.invalid("no wave64 form"));
        }
        let mut first = self.decoder.reader(self.decoder.table.encoding(first_kind), self.syntax.word)?;
        let mut vectors = [first.vector()?, self.vector()?];
        // The destinations are in banks of opposite parity, so the second has no bit for it.
        if let (EncodingKind::VopdX, Some(Operand::Vgpr(first)), Some(Operand::Vgpr(second))) =
            (first_kind, vectors[0].dst, &mut vectors[1].dst)
        {
            *second |= !first & 1;
        }
        self.size = self.size.max(first.size);
        let [x, y] = vectors;
        let halves = [(&first, x), (&self, y)].map(|(half, mut vector)| {
            if half.syntax.row.operation == v_cndmask_b32 {
                vector.src[2].get_or_insert(Operand::Sgpr(sgpr::VCC));
            }
            half.finish(Operands::Vector(vector))
        });
        let mnemonic = halves[0].mnemonic;
        Ok(Instruction { mnemonic, operation: v_dual, ..self.finish(Operands::Dual(Box::new(halves))) })
    }
}
