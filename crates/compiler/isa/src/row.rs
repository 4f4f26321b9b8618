//! One line of an opcode table. `tables/README.md` describes the columns.

use crate::encoding::{EncodingKind, Role, named};
use crate::{Operation, WaveSize};

named!(
    /// Decides an operand's width and how its constants are printed. Those from `Decimal` on are for immediates.
    OperandType {
        B32 = "b32", B64 = "b64", F64 = "f64", I16 = "i16", F16 = "f16", Bf16 = "bf16",
        PackedF16 = "pk_f16", PackedBf16 = "pk_bf16", SplatF16 = "splat_f16",
        Mask = "mask",
        Decimal = "decimal", Hex = "hex", Number = "number", HardwareRegister = "hwreg", Message = "message",
        Counters = "counters", Dependencies = "dependencies", Delay = "delay", IndexMode = "index_mode",
        Version = "version",
    }
);

/// An operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    pub role: Role,
    pub ty: OperandType,
    /// How many elements it has in wave32 and in wave64.
    counts: [u8; 2],
    /// Whether a vector field names a scalar register here.
    pub is_scalar: bool,
    pub is_accumulator: bool,
    /// Whether it names half of a vector register.
    pub is_half: bool,
}

impl Slot {
    pub const fn new(role: Role, ty: OperandType) -> Self {
        Self { role, ty, counts: [1, 1], is_scalar: false, is_accumulator: false, is_half: false }
    }

    fn parse(role: Role, text: &str) -> Option<Self> {
        let (file, rest) = text.split_once('.').filter(|(file, _)| file.len() == 1).unwrap_or(("v", text));
        let (rest, is_half) = rest.strip_suffix(".l").map_or((rest, false), |rest| (rest, true));
        let (ty, counts) = match OperandType::from_name(rest) {
            Some(ty) => (ty, "1"),
            None => rest
                .split_once('x')
                .and_then(|(name, counts)| Some((OperandType::from_name(name)?, counts)))?,
        };
        let (in_wave32, in_wave64) = counts.split_once('/').unwrap_or((counts, counts));
        let counts = [in_wave32.parse().ok()?, in_wave64.parse().ok()?];
        Some(Self { role, ty, counts, is_scalar: file == "s", is_accumulator: file == "a", is_half })
    }

    pub fn registers(self, wave: WaveSize) -> u8 {
        let is_wave64 = wave == WaveSize::Wave64;
        let is_wide = matches!(self.ty, OperandType::B64 | OperandType::F64)
            || self.ty == OperandType::Mask && is_wave64;
        self.counts[usize::from(is_wave64)] << u8::from(is_wide)
    }

    pub fn is_immediate(self) -> bool {
        self.ty as u8 >= OperandType::Decimal as u8
    }
}

/// How the `op_sel` field is written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OpSelSyntax {
    /// It shows only as `.h` on the operands.
    #[default]
    Hidden,
    List(u8),
    ScaleSelect,
    IndexKey,
    LaneFlags,
}

#[derive(Debug)]
pub(crate) struct Row {
    pub kind: EncodingKind,
    #[cfg_attr(not(feature = "examples"), expect(dead_code, reason = "the decoder finds rows by an index"))]
    pub opcode: u16,
    pub mnemonic: &'static str,
    pub operation: Operation,
    /// In assembly order.
    slots: [Option<Slot>; 5],
    /// For each VOP3 or VOP3P modifier, which of its bits the instruction has.
    modifiers: [u8; Role::COUNT],
    pub op_sel_syntax: OpSelSyntax,
    /// The bits of `op_sel` that are written as `byte_sel`.
    pub byte_select_bits: u8,
    /// Whether `neg` and `abs` negate the low and high halves.
    pub negates_halves: bool,
    /// The opcode of the VOP3 form of a VOP1, VOP2 or VOPC instruction.
    pub long_opcode: Option<u16>,
    /// Whether LLVM writes `_e32` and `_e64`.
    pub suffixed: [bool; 2],
    /// Whether the short and the long form can take a DPP word.
    pub dpp: [bool; 2],
    pub sdwa: bool,
    pub flags: RowFlags,
}

/// What an instruction is, where its operands do not show that. `tables/README.md` describes each.
#[derive(Debug, Default)]
pub(crate) struct RowFlags {
    pub is_atomic: bool,
    pub is_store: bool,
    pub is_lds_transfer: bool,
    pub is_async: bool,
    pub has_two_offsets: bool,
    pub is_typed: bool,
    pub is_sparse: bool,
    pub is_graphics: bool,
}

impl Row {
    /// An operand's bit in `neg`, `abs` and `op_sel`. A literal between two sources counts as one.
    pub fn modifier_bit(&self, slot: Slot) -> u8 {
        let follows_literal = || {
            self.slots()
                .map(|other| other.role)
                .take_while(|&role| role != slot.role)
                .any(|role| role == Role::Literal)
        };
        match slot.role {
            Role::Src0 => 1,
            Role::Src1 if follows_literal() => 4,
            Role::Src1 => 2,
            Role::Src2 => 4,
            Role::Dst => 8,
            _ => 0,
        }
    }

    pub fn parse(
        kind: EncodingKind,
        opcode: u16,
        mut words: impl Iterator<Item = &'static str>,
    ) -> Option<Self> {
        let name = words.next()?;
        let (mnemonic, operation) = name.split_once('=').unwrap_or((name, name));
        let mut row = Self {
            kind,
            opcode,
            mnemonic,
            operation: Operation::from_name(operation)?,
            slots: [None; 5],
            modifiers: [0; Role::COUNT],
            op_sel_syntax: OpSelSyntax::Hidden,
            byte_select_bits: 0,
            negates_halves: false,
            long_opcode: None,
            suffixed: [false; 2],
            dpp: [false; 2],
            sdwa: false,
            flags: RowFlags::default(),
        };
        words.try_for_each(|word| row.add(word))?;
        Some(row)
    }

    fn add(&mut self, word: &str) -> Option<()> {
        let (name, value) =
            word.split_once([':', '=']).map_or((word, None), |(name, value)| (name, Some(value)));
        match name {
            "e64" => {
                self.long_opcode = Some(parse_hex(value?)?);
                self.suffixed = [true; 2];
            }
            "suffixed" => self.suffixed = [true; 2],
            "bare32" => self.suffixed[0] = false,
            "bare64" => self.suffixed[1] = false,
            "dpp" => self.dpp[0] = true,
            "vop3_dpp" => self.dpp[1] = true,
            "sdwa" => self.sdwa = true,
            "atomic" => self.flags.is_atomic = true,
            "store" => self.flags.is_store = true,
            "lds_transfer" => self.flags.is_lds_transfer = true,
            "async" => self.flags.is_async = true,
            "two_offsets" => self.flags.has_two_offsets = true,
            "typed" => self.flags.is_typed = true,
            "sparse" => self.flags.is_sparse = true,
            "graphics" => self.flags.is_graphics = true,

            _ => match Role::from_name(name) {
                // The roles of operands come before those of modifiers.
                Some(role) if role as u8 <= Role::ScalarOffset as u8 => {
                    let slot = value
                        .map_or(Some(Slot::new(role, OperandType::B32)), |text| Slot::parse(role, text))?;
                    *self.slots.iter_mut().find(|slot| slot.is_none())? = Some(slot);
                }
                role => {
                    let role = role.or_else(|| self.respelled_modifier(name))?;
                    let bits = value.map_or(Ok(u8::MAX), |bits| u8::from_str_radix(bits, 2)).ok()?;
                    self.modifiers[role as usize] |= bits;
                    if name == "byte_sel" {
                        self.byte_select_bits = bits;
                    }
                }
            },
        }
        Some(())
    }

    /// The field that holds a modifier for which this instruction has a name of its own.
    fn respelled_modifier(&mut self, name: &str) -> Option<Role> {
        self.op_sel_syntax = match name {
            "neg_lo" | "neg_hi" => {
                self.negates_halves = true;
                return Some(if name == "neg_lo" { Role::Neg } else { Role::Abs });
            }
            "byte_sel" => self.op_sel_syntax,
            "scale_sel" => OpSelSyntax::ScaleSelect,
            "index_key" => OpSelSyntax::IndexKey,
            "lane_flags" => OpSelSyntax::LaneFlags,
            "op_sel0" => OpSelSyntax::Hidden,
            _ => OpSelSyntax::List(name.strip_prefix("op_sel")?.parse().ok()?),
        };
        Some(Role::OpSel)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.slots.iter().map_while(|slot| *slot)
    }

    pub fn slot(&self, role: Role) -> Option<Slot> {
        self.slots().find(|slot| slot.role == role)
    }

    pub fn modifier_mask(&self, role: Role) -> u8 {
        self.modifiers[role as usize]
    }
}

pub(crate) fn parse_hex(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}
