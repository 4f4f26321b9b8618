//! The buffer instructions that convert between a format in memory and floats or integers in registers.
//!
//! A descriptor's format is known only at run time, so everything about it is an expression.

use coxa_ir::{Expr, Type, Unary};
use coxa_isa::{Buffer, Feature};

use super::access::{Action, Dwords, Shape, choose, coherence, under_d16_load};
use super::buffer::Element;
use super::descriptor::DescriptorLayout;
use crate::bits;
use crate::element::{Rounding, SmallFloat, pack_fields};
use crate::number::{Class, Number};
use crate::wave::Wave;

// The kinds of number, in the order in which formats list them. The odd ones before FLOAT are signed.
const UNORM: u32 = 0;
const SNORM: u32 = 1;
const UINT: u32 = 4;
const SINT: u32 = 5;
const FLOAT: u32 = 6;

/// The layouts whose components have one width: the width, the count, the data format before gfx10, and the
/// first unified format on gfx10 and from gfx11 on.
const LAYOUTS: [(u32, u32, [u32; 3]); 10] = [
    (8, 1, [1, 1, 1]),
    (16, 1, [2, 7, 7]),
    (8, 2, [3, 14, 14]),
    (32, 1, [4, 20, 20]),
    (16, 2, [5, 23, 23]),
    (8, 4, [10, 56, 42]),
    (32, 2, [11, 62, 48]),
    (16, 4, [12, 65, 51]),
    (32, 3, [13, 72, 58]),
    (32, 4, [14, 75, 61]),
];

struct Format<'b> {
    width: Expr<'b>,
    /// Zero for an unbound buffer, which reads as zero.
    count: Expr<'b>,
    kind: Expr<'b>,
}

pub(super) fn lift<'b>(
    wave: &Wave<'b>,
    name: &str,
    buffer: &Buffer,
    element: &Element<'_, 'b>,
) -> Option<()> {
    let builder = wave.builder;
    let data = buffer.data?;
    let descriptor = &element.descriptor;
    let components = name.rsplit('_').next()?.len() as u32;
    let code = buffer.format.map_or_else(|| descriptor.format(), |code| builder.u32(code.into()));
    let format = Format::decode(wave, descriptor.layout, code);
    // A typed instruction takes the components in order, whatever the descriptor selects.
    let selector = |index: u32| {
        if buffer.format.is_some() { builder.u32(4 + index) } else { descriptor.component_select(index) }
    };
    // Which register holds a component, and which half if it has 16 bits.
    let place = |index: u32| match name {
        _ if !name.contains("d16") => (index, None),
        _ if name.contains("_hi_") => (0, Some(16)),
        _ if wave.has(Feature::UnpackedD16Vmem) => (index, Some(0)),
        _ => (index / 2, Some(index % 2 * 16)),
    };
    let access = |action: fn(Shape) -> Action, inputs: &[Expr<'b>]| {
        let mut dwords: Dwords<'b> = [builder.u32(0); 4].into();
        for bytes in [1u32, 2, 4, 8, 12, 16] {
            let (is_this_size, inputs) =
                ((format.width * format.count).equals(8 * bytes), inputs.get(..bytes.div_ceil(4) as usize));
            let read = element.perform_whole(
                action(Shape::bytes(bytes)),
                is_this_size,
                coherence(buffer.cache),
                inputs.unwrap_or_default(),
            );
            choose(&mut dwords, is_this_size, &read);
        }
        dwords
    };
    if name.starts_with("store") {
        let is_in_order = (0..4).fold(format.count.le_unsigned(components), |holds, index| {
            holds & (format.count.le_unsigned(index) | selector(index).equals(4 + index))
        });
        wave.require(is_in_order, "is not supported unless it gives every component of its format, in order");
        let component = |index: u32| {
            let (register, half) = place(index.min(components - 1));
            let dword = wave.dword(data, register);
            format.encode(half.map_or(dword, |first| format.widen_half(dword >> first)))
        };
        access(Action::Store, &format.pack([0, 1, 2, 3].map(component)));
        return Some(());
    }
    let dwords = access(Action::Load, &[]);
    let stored = [0, 1, 2, 3].map(|index| format.value(&dwords, index));
    let one = builder.u32(1).unless(!format.is_integer(), 1.0).unless(format.count.equals(0), 0);
    let mut registers: Dwords<'b> =
        (0..=place(components - 1).0).map(|index| under_d16_load(wave, data, index)).collect();
    for index in 0..components {
        let constant = selector(index).equals(1).select(one, 0);
        let value = (4u32..)
            .zip(stored)
            .fold(constant, |held, (code, value)| held.unless(selector(index).equals(code), value));
        let (register, half) = place(index);
        let register = &mut registers[register as usize];
        *register =
            half.map_or(value, |first| bits::insert(*register, format.narrow_to_half(value), first, 16));
    }
    (0..).zip(registers).for_each(|(index, value)| wave.write_dword(data, index, value));
    Some(())
}

impl<'b> Format<'b> {
    fn decode(wave: &Wave<'b>, layout: DescriptorLayout, code: Expr<'b>) -> Self {
        let zero = wave.builder.u32(0);
        let column = match layout {
            DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9 => 0,
            DescriptorLayout::Gfx10 => 1,
            DescriptorLayout::Gfx11 => 2,
        };
        let mut format = Self { width: wave.builder.u32(8), count: zero, kind: zero };
        for (width, count, codes) in LAYOUTS {
            let (least, most) =
                (if width == 32 { UINT } else { UNORM }, if width == 8 { SINT } else { FLOAT });
            let (has_layout, kind) = match column {
                0 => ((code & 15).equals(codes[0]), (code >> 4).min_unsigned(FLOAT)),
                _ => (wave.builder.bool(true), code - codes[column] + least),
            };
            let is_this = has_layout & (kind - least).le_unsigned(most - least);
            format.width = format.width.unless(is_this, width);
            format.count = format.count.unless(is_this, count);
            format.kind = format.kind.unless(is_this, kind);
        }
        let is_unbound = if column == 0 { code & 15 } else { code }.equals(0);
        wave.require(is_unbound | format.count.differs(0), "is not supported with this format");
        format
    }

    fn is_integer(&self) -> Expr<'b> {
        (self.kind - UINT).lt_unsigned(2)
    }

    fn is_signed(&self) -> Expr<'b> {
        self.kind.has(1)
    }

    /// The largest code of a component.
    fn most(&self) -> Expr<'b> {
        self.width.builder.u32(u32::MAX) >> (self.is_signed().low() - self.width)
    }

    /// What one is as a code: the largest for a normalised number, and otherwise one.
    fn unit(&self) -> Expr<'b> {
        self.kind.le_unsigned(SNORM).select(self.most(), 1).unary(Unary::SignedToFloat)
    }

    fn value(&self, dwords: &[Expr<'b>], index: u32) -> Expr<'b> {
        let first = self.width * index;
        let dword = (0u32..)
            .zip(dwords)
            .fold(dwords[0], |held, (at, &dword)| held.unless((first >> 5).equals(at), dword));
        let at_top = dword >> first << -self.width;
        let code = self.is_signed().select(at_top.shr_signed(-self.width), at_top >> -self.width);
        let fixed_point = code.unary(Unary::SignedToFloat).fdiv(self.unit());
        let value = fixed_point.unless(self.kind.equals(SNORM), fixed_point.fmax(-1.0));
        let value = value.unless(self.kind.equals(FLOAT), SmallFloat::F16.widen(code));
        value.unless(self.is_integer() | self.width.equals(32), code).unless(self.count.le_unsigned(index), 0)
    }

    fn encode(&self, value: Expr<'b>) -> Expr<'b> {
        let most = self.most();
        let least = self.is_signed().select(self.kind.equals(SNORM).select(-most, !most), 0);
        let fixed_point = value.fmul(self.unit()).unary(Unary::RoundEven).unary(Unary::FloatToSigned);
        let code = fixed_point.unless(self.is_integer(), value).clamp_signed(least, most);
        let code = code.unless(self.kind.equals(UINT), value.min_unsigned(most));
        code.unless(self.kind.equals(FLOAT), value.to_float(Type::I16).low())
            .unless(self.width.equals(32), value)
    }

    fn pack(&self, codes: [Expr<'b>; 4]) -> Dwords<'b> {
        let mut dwords = Dwords::from(codes);
        for width in [8, 16] {
            choose(
                &mut dwords,
                self.width.equals(width),
                &pack_fields(codes.map(|code| code.field(0, width)), width),
            );
        }
        dwords
    }

    fn widen_half(&self, half: Expr<'b>) -> Expr<'b> {
        let integer = self.is_signed().select(half.signed_field(0, 16), half & 0xffff);
        self.is_integer().select(integer, SmallFloat::F16.widen(half))
    }

    fn narrow_to_half(&self, value: Expr<'b>) -> Expr<'b> {
        let narrow = |rounding| SmallFloat::F16.narrow(value, rounding, value.builder.bool(false));
        let float = self.width.equals(32).select(narrow(Rounding::TowardZero), narrow(Rounding::NearestEven));
        let signed = Number { class: Class::Signed, ty: Type::I16 }.saturate(value).low();
        self.is_integer().select(self.is_signed().select(signed, value.min_unsigned(0xffff)), float)
    }
}
