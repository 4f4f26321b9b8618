//! The buffer instructions that convert between a format in memory and floats or integers in registers.

use coxa_ir::Expr;
use coxa_ir::texture::number::{FLOAT, SINT, UINT, UNORM};
use coxa_isa::{Buffer, Feature, Operand, Operation};

use super::access::{Action, DataShape, Dwords, choose, coherence, under_d16_load};
use super::buffer::BufferElement;
use super::components::Components;
use super::descriptor::DescriptorLayout;
use super::image;
use crate::bits;
use crate::wave::Wave;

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

/// How components lie in registers.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    Dwords,
    Halves,
    /// One component, in the high half of its register.
    HighHalf,
}

/// What a formatted load and a formatted store have in common.
struct FormattedAccess<'a, 'b> {
    wave: &'a Wave<'b>,
    buffer: &'a Buffer,
    element: BufferElement<'a, 'b>,
    format: Components<'b>,
    packing: Packing,
}

// Values of `Descriptor::component_select`.
const SELECT_ONE: u32 = 1;
const SELECT_FIRST_COMPONENT: u32 = 4;

pub(super) fn load<'b>(
    wave: &Wave<'b>,
    operation: Operation,
    buffer: &Buffer,
    components: u32,
    packing: Packing,
) -> Option<()> {
    let data = buffer.data?;
    let element = BufferElement::new(wave, buffer, true)?;
    let from_buffer = || FormattedAccess::new(wave, buffer, element, packing).load(data, components);
    let registers = if wave.has(Feature::ImageInsts) && image::may_fetch_texel(operation, buffer) {
        image::fetch_texel(wave, buffer, components, from_buffer)?
    } else {
        from_buffer()
    };
    for (index, value) in (0..).zip(registers) {
        wave.write_dword(data, index, value);
    }
    Some(())
}

pub(super) fn store(wave: &Wave<'_>, buffer: &Buffer, components: u32, packing: Packing) -> Option<()> {
    let access = FormattedAccess::new(wave, buffer, BufferElement::new(wave, buffer, true)?, packing);
    let format = &access.format;
    let data = buffer.data?;
    let is_in_order = (0..4).fold(format.count.le_unsigned(components), |holds, index| {
        holds
            & (format.count.le_unsigned(index)
                | access.selector(index).equals(SELECT_FIRST_COMPONENT + index))
    });
    wave.require(is_in_order, "is not supported unless it gives every component of its format, in order");
    let component = |index: u32| {
        let (register, half) = access.locate(index.min(components - 1));
        let dword = wave.dword(data, register);
        format.encode(half.map_or(dword, |first| format.widen_half(dword >> first)))
    };
    access.perform(Action::Store, &format.pack([0, 1, 2, 3].map(component)));
    Some(())
}

impl<'a, 'b> FormattedAccess<'a, 'b> {
    fn new(wave: &'a Wave<'b>, buffer: &'a Buffer, element: BufferElement<'a, 'b>, packing: Packing) -> Self {
        let code =
            buffer.format.map_or_else(|| element.descriptor.format(), |code| wave.builder.u32(code.into()));
        let format = Components::decode(wave, element.descriptor.layout, code);
        Self { wave, buffer, element, format, packing }
    }

    /// What the registers from `data` on hold after a load.
    fn load(&self, data: Operand, components: u32) -> Dwords<'b> {
        let format = &self.format;
        let dwords = self.perform(Action::Load, &[]);
        let stored = [0, 1, 2, 3].map(|index| format.value(&dwords, index));
        let one = format.one().unless(format.count.equals(0), 0);
        let last_register = self.locate(components - 1).0;
        let mut registers: Dwords<'b> =
            (0..=last_register).map(|index| under_d16_load(self.wave, data, index)).collect();
        for index in 0..components {
            let mut value = self.selector(index).equals(SELECT_ONE).select(one, 0);
            for (code, component) in (SELECT_FIRST_COMPONENT..).zip(stored) {
                value = value.unless(self.selector(index).equals(code), component);
            }
            let (register, half) = self.locate(index);
            let register = &mut registers[register as usize];
            *register =
                half.map_or(value, |first| bits::insert(*register, format.narrow_to_half(value), first, 16));
        }
        registers
    }

    /// A typed instruction takes the components in order, whatever the descriptor selects.
    fn selector(&self, component: u32) -> Expr<'b> {
        match self.buffer.format {
            Some(_) => self.wave.builder.u32(SELECT_FIRST_COMPONENT + component),
            None => self.element.descriptor.component_select(component),
        }
    }

    /// The register that holds a component, and its first bit there if it has only 16.
    fn locate(&self, component: u32) -> (u32, Option<u32>) {
        match self.packing {
            Packing::Dwords => (component, None),
            Packing::HighHalf => (0, Some(16)),
            Packing::Halves if self.wave.has(Feature::UnpackedD16Vmem) => (component, Some(0)),
            Packing::Halves => (component / 2, Some(component % 2 * 16)),
        }
    }

    /// Builds an access of every size that a format can have, each on the condition that it is this format's.
    fn perform(&self, action: fn(DataShape) -> Action, inputs: &[Expr<'b>]) -> Dwords<'b> {
        let mut dwords: Dwords<'b> = [self.wave.builder.u32(0); 4].into();
        for bytes in [1u32, 2, 4, 8, 12, 16] {
            let is_this_size = (self.format.width * self.format.count).equals(8 * bytes);
            let inputs = inputs.get(..bytes.div_ceil(4) as usize).unwrap_or_default();
            let read = self.element.perform_whole(
                action(DataShape::bytes(bytes)),
                is_this_size,
                coherence(self.buffer.cache),
                inputs,
            );
            choose(&mut dwords, is_this_size, &read);
        }
        dwords
    }
}

impl<'b> Components<'b> {
    fn decode(wave: &Wave<'b>, layout: DescriptorLayout, code: Expr<'b>) -> Self {
        let zero = wave.builder.u32(0);
        let column = match layout {
            DescriptorLayout::Gfx8 | DescriptorLayout::Gfx9 => 0,
            DescriptorLayout::Gfx10 => 1,
            DescriptorLayout::Gfx11 | DescriptorLayout::Cdna5 => 2,
        };
        let mut format = Self { width: wave.builder.u32(8), count: zero, kind: zero };
        for (width, count, codes) in LAYOUTS {
            let (min, max) = (if width == 32 { UINT } else { UNORM }, if width == 8 { SINT } else { FLOAT });
            let (has_layout, kind) = match column {
                0 => ((code & 15).equals(codes[0]), (code >> 4).min_unsigned(FLOAT)),
                _ => (wave.builder.bool(true), code - codes[column] + min),
            };
            let is_this = has_layout & (kind - min).le_unsigned(max - min);
            format.width = format.width.unless(is_this, width);
            format.count = format.count.unless(is_this, count);
            format.kind = format.kind.unless(is_this, kind);
        }
        let is_unbound = if column == 0 { code & 15 } else { code }.equals(0);
        wave.require(is_unbound | format.count.differs(0), "is not supported with this format");
        format
    }
}
