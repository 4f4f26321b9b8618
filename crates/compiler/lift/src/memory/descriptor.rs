//! The fields of a buffer descriptor, the four dwords that AMD's manuals call a buffer resource.

use coxa_ir::{Expr, Function, Op, Type, Value};
use coxa_isa::{Family, Operand};
use rustc_hash::FxHashSet;

use crate::wave::Wave;

/// `ADD_TID_ENABLE` in the last word, which adds the lane's number to the index. Only scratch uses it.
const ADD_LANE: u32 = 1 << 23;
/// What a kernel is given: base 0, swizzled, with no limit, and with an index stride of 64.
pub(crate) const SCRATCH_DESCRIPTOR: [u32; 4] = [0, 1 << 31, u32::MAX, ADD_LANE | 0x6_0000];

/// Where a descriptor keeps its format, and how it states its range. Each is named for the first family to have it.
#[derive(Clone, Copy)]
pub(super) enum DescriptorLayout {
    /// A data format and a number format. The range is always in bytes.
    Gfx8,
    /// The same formats. The range of an indexed access is in records.
    Gfx9,
    /// One unified format of seven bits. A field selects the range check.
    Gfx10,
    /// The unified formats are renumbered to fit six bits, and the swizzle field has two.
    Gfx11,
    /// No format. The base has 57 bits, and the range 45, which always count bytes.
    Cdna5,
}

pub(super) struct Descriptor<'b> {
    pub words: [Expr<'b>; 4],
    pub layout: DescriptorLayout,
}

impl<'b> Descriptor<'b> {
    pub fn read(wave: &Wave<'b>, operand: Operand) -> Self {
        let layout = match wave.facts.target.family() {
            Family::Gfx8 => DescriptorLayout::Gfx8,
            // gfx9 went back to gfx7's rule for what is in range.
            Family::Gfx7 | Family::Gfx9 | Family::Cdna2 | Family::Cdna3 => DescriptorLayout::Gfx9,
            Family::Gfx10 => DescriptorLayout::Gfx10,
            Family::Gfx11 | Family::Gfx12 => DescriptorLayout::Gfx11,
            Family::Cdna5 => DescriptorLayout::Cdna5,
        };
        Self { words: [0, 1, 2, 3].map(|index| wave.dword(operand, index)), layout }
    }

    pub fn base(&self) -> Expr<'b> {
        let high_bits = if self.is_wide() { 25 } else { 16 };
        self.words[0].pack(self.words[1].field(0, high_bits))
    }

    pub fn stride(&self) -> Expr<'b> {
        if !self.is_wide() {
            return self.words[1].field(16, 14);
        }
        // A field scales it by 1, 4, 8 or 32.
        let shift = self.words[3].builder.u32(0x5320) >> (self.words[3].field(26, 2) << 2) & 15;
        self.words[3].field(12, 14) << shift
    }

    fn is_wide(&self) -> bool {
        matches!(self.layout, DescriptorLayout::Cdna5)
    }

    /// The size of the whole buffer, as an `I64`.
    pub fn bytes(&self) -> Expr<'b> {
        if self.is_wide() {
            self.words[2].pack(self.words[3] & 63) << 7 | (self.words[1] >> 25).resize(Type::I64)
        } else {
            self.records().resize(Type::I64) * self.stride().max_unsigned(1).resize(Type::I64)
        }
    }

    /// The stride as vector instructions see it. In the older layouts, a descriptor that adds the lane's number has
    /// four more bits of it in place of the data format, unless the instruction uses that format.
    pub fn vector_stride(&self, uses_format: bool) -> Expr<'b> {
        let can_be_long =
            matches!(self.layout, DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9) && !uses_format;
        let is_long = self.adds_lane() & u32::from(can_be_long);
        self.stride() | is_long.select(self.words[3].field(15, 4) << 14, 0)
    }

    pub fn records(&self) -> Expr<'b> {
        self.words[2]
    }

    pub fn adds_lane(&self) -> Expr<'b> {
        self.words[3].has(if self.is_wide() { 0 } else { ADD_LANE })
    }

    pub fn is_swizzled(&self) -> Expr<'b> {
        match self.layout {
            DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9 | DescriptorLayout::Gfx10 => {
                self.words[1].has(1u32 << 31)
            }
            DescriptorLayout::Gfx11 => self.words[1].has(3u32 << 30),
            DescriptorLayout::Cdna5 => self.words[3].has(1u32 << 28),
        }
    }

    /// As a `tbuffer_*` instruction of the same family encodes it.
    pub fn format(&self) -> Expr<'b> {
        let word = self.words[3];
        match self.layout {
            DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9 => word.field(15, 4) | word.field(12, 3) << 4,
            DescriptorLayout::Gfx10 => word.field(12, 7),
            DescriptorLayout::Gfx11 => word.field(12, 6),
            DescriptorLayout::Cdna5 => word.builder.u32(0),
        }
    }

    /// `DST_SEL` for one component: 0 and 1 stand for themselves, and 4 to 7 for the components in memory.
    pub fn component_select(&self, component: u32) -> Expr<'b> {
        self.words[3].field(3 * component, 3)
    }

    /// `OOB_SELECT`, which picks the range check in the layouts that have a unified format.
    pub fn out_of_bounds_select(&self) -> Expr<'b> {
        self.words[3].field(28, 2)
    }

    /// A descriptor with no format has no records, even for an instruction that uses no format. MIOpen's kernels
    /// switch accesses off that way.
    pub fn is_bound(&self) -> Expr<'b> {
        let format_bits = match self.layout {
            DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9 => 15 << 15,
            DescriptorLayout::Gfx10 => 127 << 12,
            DescriptorLayout::Gfx11 => 63 << 12,
            DescriptorLayout::Cdna5 => return self.words[3].builder.bool(true),
        };
        self.words[3].has(format_bits | ADD_LANE)
    }
}

/// Whether each of these values is, on every path, the last word of a scratch descriptor.
pub(crate) fn are_scratch_descriptors(function: &Function, mut pending: Vec<Value>) -> bool {
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        match function[value].op {
            Op::Phi if seen.insert(value) => pending.extend(&function[value].args),
            Op::Phi | Op::Undefined => {}
            Op::Const(bits) if bits as u32 & ADD_LANE != 0 => {}
            _ => return false,
        }
    }
    true
}
