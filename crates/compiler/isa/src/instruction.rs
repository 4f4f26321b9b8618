//! A decoded instruction, in a form that hides which family's encoding it came from.

use crate::{Operation, Syntax};

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// LLVM's name on this target, without `_e32`, `_e64`, `_dpp` or `_sdwa`.
    pub mnemonic: &'static str,
    /// Two instructions that differ in meaning never share one.
    pub operation: Operation,
    /// In bytes, with any literal.
    pub size: u8,
    pub operands: Operands,
    pub syntax: Syntax,
}

impl Instruction {
    /// Where it goes, if it is at this address and is an `s_add_pc_i64` of a constant.
    pub fn long_branch_target(&self, address: u32) -> Option<u32> {
        let Operands::Scalar(scalar) = &self.operands else { return None };
        let distance = match scalar.src[0].filter(|_| self.operation == Operation::s_add_pc_i64)? {
            Operand::Integer(distance) => distance.into(),
            Operand::Literal(distance) => distance as i32,
            Operand::Literal64(distance) => (distance as i64).try_into().ok()?,
            _ => return None,
        };
        Some(address.wrapping_add(self.size.into()).wrapping_add_signed(distance))
    }
}

/// An instruction's operands and modifiers, by the unit that runs it.
#[derive(Clone, Debug, PartialEq)]
pub enum Operands {
    Scalar(Scalar),
    ScalarMemory(ScalarMemory),
    Vector(Vector),
    /// VOPD. Each half is a `Vector` whose operation is the single-issue one (`v_add_f32`).
    Dual(Box<[Instruction; 2]>),
    Lds(Lds),
    Flat(Flat),
    Buffer(Buffer),
    Image(Box<Image>),
    Tensor(Tensor),
    /// Exports, interpolations and the image instructions that HIP lacks. Only their name and size are decoded.
    Graphics,
}

/// A source or destination. A value wider than 32 bits starts at the register named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// `s0` to `s105`, or one of the numbers in [`sgpr`].
    Sgpr(u8),
    Vgpr(u16),
    Agpr(u8),
    /// Reads as zero and ignores writes.
    Null,
    Integer(i8),
    Float(InlineFloat),
    Literal(u32),
    Literal64(u64),
    Scc,
    Vccz,
    Execz,
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    FlatScratchBase,
    FlatScratchBaseHigh,
    /// A source that only graphics code reads, by LLVM's name.
    Graphics(&'static str),
}

/// Numbers of the named scalar registers. They are the same for every target, however it encodes them.
pub mod sgpr {
    pub const VCC: u8 = 106;
    pub const TTMP0: u8 = 108;
    pub const M0: u8 = 124;
    pub const EXEC: u8 = 126;
    pub const FLAT_SCRATCH: u8 = 128;
    pub const XNACK_MASK: u8 = 130;
    pub const TBA: u8 = 132;
    pub const TMA: u8 = 134;
    pub const COUNT: usize = 136;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    InverseTwoPi,
}

/// SOP1, SOP2, SOPC, SOPK and SOPP.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scalar {
    /// The SDST field, also where SOPK only reads it (`s_cmpk_*`, `s_setreg_b32`).
    pub dst: Option<Operand>,
    /// In assembly order. The constant of `s_setreg_imm32_b32` and `s_fmaak_f32` is a `Literal` here.
    pub src: [Option<Operand>; 3],
    /// SIMM16, or the message of `s_sendmsg_rtn_*`.
    pub immediate: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalarMemory {
    pub data: Option<Operand>,
    /// An address, or a buffer descriptor if `is_buffer`.
    pub base: Option<Operand>,
    pub is_buffer: bool,
    pub register_offset: Option<Operand>,
    pub offset: i32,
    /// `scale_offset`: the register counts in units of the access's size.
    pub scales_offset: bool,
    pub cache: CachePolicy,
}

/// Every vector ALU encoding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vector {
    /// A vector register, or a scalar one for `v_readlane_b32` and `v_readfirstlane_b32`.
    pub dst: Option<Operand>,
    /// Where a compare or a carry goes, implicit VCC included. `None` for a `v_cmpx` that writes EXEC alone.
    pub mask_dst: Option<Operand>,
    /// In assembly order, with the implicit VCC of `v_cndmask_b32` and of carries and the constant of
    /// `v_fmamk_f32`. The accumulator of `v_fmac_f32` and the VCC of `v_div_fmas_f32` are not listed.
    pub src: [Option<Operand>; 3],
    /// Bit `i` is for source `i`. In VOP3P, `neg` is `neg_lo` and `abs` is `neg_hi`.
    pub neg: u8,
    pub abs: u8,
    /// Bit `i` selects the high half of source `i`, and bit 3 of the destination. Includes true16's `.h`.
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub clamp: bool,
    /// 0 for none, then times 2, times 4 and divided by 2.
    pub output_modifier: u8,
    /// A bit for each factor of a matrix product that the next one uses again. It is only a hint.
    pub reused: u8,
    /// The Boolean function of `v_bitop3_*`.
    pub truth_table: u8,
    pub extension: Extension,
}

/// The controls that only some vector instructions have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Extension {
    #[default]
    None,
    Sdwa(Sdwa),
    Dpp(Dpp),
    /// Three bits for each of eight lanes, naming the lane that it reads.
    Dpp8 {
        selectors: u32,
        fetch_inactive: bool,
    },
    /// MFMA's broadcast and lane-pattern controls, or the formats of an `f8f6f4` product.
    Matrix {
        cbsz: u8,
        abid: u8,
        blgp: u8,
    },
    /// `v_mfma_scale_*` and `v_wmma_scale*`. The formats of the two sources are in `cbsz` and `blgp`. For MFMA,
    /// `op_sel` and `op_sel_hi` pick a byte of each scale. For WMMA, they pick the lanes of the first and the second.
    ScaledMatrix {
        cbsz: u8,
        blgp: u8,
        scales: [Operand; 2],
        /// 0 for E8M0, 1 for E5M3 and 2 for E4M3.
        scale_formats: [u8; 2],
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sdwa {
    pub dst: SdwaSelect,
    pub unused: UnusedBits,
    pub src: [SdwaSelect; 2],
    pub sign_extend: [bool; 2],
}

/// A part of a 32-bit register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SdwaSelect {
    Byte(u8),
    Word(u8),
    Dword,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnusedBits {
    Pad,
    SignExtend,
    Preserve,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dpp {
    pub control: DppControl,
    pub row_mask: u8,
    pub bank_mask: u8,
    /// The encoded bit: a lane with no valid source reads zero, instead of being disabled.
    pub bound_control: bool,
    pub fetch_inactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppControl {
    QuadPermute(u8),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    RowBroadcast15,
    RowBroadcast31,
    /// `row_share`, and CDNA's `row_newbcast`.
    RowShare(u8),
    RowXor(u8),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lds {
    pub dst: Option<Operand>,
    pub address: Option<Operand>,
    pub data: [Option<Operand>; 2],
    /// Two-address operations keep `offset0` in the low byte and `offset1` in the high one.
    pub offset: u16,
    pub gds: bool,
}

/// The `flat_*`, `global_*` and `scratch_*` instructions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flat {
    pub segment: Segment,
    /// `None` for an atomic that returns nothing, and for a load into LDS.
    pub dst: Option<Operand>,
    pub address: Option<Operand>,
    pub scalar_address: Option<Operand>,
    pub data: Option<Operand>,
    /// Where in LDS each lane's data goes to, or comes from, in an asynchronous copy.
    pub lds_address: Option<Operand>,
    pub offset: i32,
    /// `scale_offset`: the vector address counts in units of the access's size.
    pub scales_offset: bool,
    pub to_lds: bool,
    pub cache: CachePolicy,
}

/// What the address of a [`Flat`] instruction points into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Segment {
    /// Global memory, LDS or scratch, as each lane's address says.
    #[default]
    Flat,
    Scratch,
    Global,
}

/// MUBUF and MTBUF.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buffer {
    pub data: Option<Operand>,
    /// The index if `indexed`, then the offset if `has_offset`.
    pub address: Option<Operand>,
    pub descriptor: Option<Operand>,
    pub scalar_offset: Option<Operand>,
    pub offset: u32,
    pub indexed: bool,
    pub has_offset: bool,
    /// Whether an atomic writes the old value to `data`.
    pub returns: bool,
    pub to_lds: bool,
    pub texture_fail_enable: bool,
    /// MTBUF's format field, as encoded.
    pub format: Option<u8>,
    pub cache: CachePolicy,
}

/// A load, a store, a sample or a gather whose coordinates and components each fill a register.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// A register for each of `channels`, or four for a gather.
    pub data: Operand,
    /// Any gradients, then the coordinates, then any level. Without a `dimension`, it is as many as there can be.
    pub addresses: Vec<Operand>,
    pub descriptor: Operand,
    pub sampler: Option<Operand>,
    /// `dmask`: a bit for each of the four components.
    pub channels: u8,
    /// Before gfx10, only the descriptor says.
    pub dimension: Option<ImageDimension>,
    /// Whether the last coordinate is a layer, or a cube's face.
    pub is_layered: bool,
    /// `unorm`: the coordinates count texels, whatever the sampler says.
    pub counts_texels: bool,
    pub cache: CachePolicy,
}

/// A copy of a tile between memory and LDS.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The parts of its descriptor, which have [`Self::GROUP_REGISTERS`]. One that is `Null` reads as zero.
    pub groups: [Operand; 4],
    pub cache: CachePolicy,
}

impl Tensor {
    pub const GROUP_REGISTERS: [u8; 4] = [4, 8, 4, 4];
}

/// In the order of their encodings. Those of multisampled images follow, and are not decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageDimension {
    Line,
    Plane,
    Volume,
    Cube,
    Lines,
    Planes,
}

impl ImageDimension {
    /// How many coordinates it filters along.
    pub fn axes(self) -> u8 {
        match self {
            Self::Line | Self::Lines => 1,
            Self::Plane | Self::Planes | Self::Cube => 2,
            Self::Volume => 3,
        }
    }

    pub fn is_layered(self) -> bool {
        matches!(self, Self::Cube | Self::Lines | Self::Planes)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CachePolicy {
    /// Whether the access bypasses a cache, as volatile and atomic loads do: `glc`, `dlc`, `sc0`, `sc1`
    /// or a scope wider than the compute unit.
    pub coherent: bool,
    /// The encoded bits, whose meaning depends on the family.
    pub bits: u8,
}
