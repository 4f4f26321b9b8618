//! Where texels lie, and how their components are read and written.

use coxa_ir::texture::{self, number};
use coxa_ir::{AccessFlags, Expr, Math, Space, Type};

use super::Texture;
use crate::control::Values;
use crate::memory::components::Components;

const ALPHA: u32 = 3;

/// One level of a mipmapped texture, or the whole of any other.
pub(super) struct Level<'b> {
    /// In texels, rows and slices.
    pub sizes: [Expr<'b>; 3],
    start: Expr<'b>,
    pitch: Expr<'b>,
    texel_size: Expr<'b>,
}

impl<'b> Level<'b> {
    pub fn address_of(&self, [x, y, slice]: [Expr<'b>; 3]) -> Expr<'b> {
        let row = (slice * self.sizes[1] + y).resize(Type::I64);
        self.start + row * self.pitch.resize(Type::I64) + (x << self.texel_size).resize(Type::I64)
    }
}

impl<'b> Texture<'_, 'b> {
    pub(super) fn first_address(&self) -> Expr<'b> {
        let [low, high] = texture::ADDRESS.map(|half| self.get(half));
        low.pack(high)
    }

    /// The base-2 logarithm of a texel's bytes.
    pub(super) fn texel_size(&self) -> Expr<'b> {
        self.get(texture::COMPONENT_SIZE) + self.get(texture::COMPONENTS)
    }

    pub(super) fn sizes(&self) -> [Expr<'b>; 3] {
        [self.get(texture::WIDTH), self.get(texture::LAST_ROW) + 1, self.get(texture::LAST_SLICE) + 1]
    }

    /// The level exists in the lanes of the mask.
    pub(super) fn level(&self, index: Expr<'b>, mask: Expr<'b>) -> Level<'b> {
        let [width, height, slices] = self.sizes();
        let halved = |size: Expr<'b>| (size >> index).max_unsigned(1);
        let depth = slices.unless(self.get(texture::AXES).equals(3), halved(slices));
        let first = self.first_address();
        let from_table = || {
            let entry = first + (index << 3).resize(Type::I64);
            let words = mask.builder.load(AccessFlags::plain(Space::Global), Type::Words(2), mask, entry);
            Values::from_elem(words.part(0, Type::I32).pack(words.part(1, Type::I32)), 1)
        };
        let start =
            self.wave.choose(self.is_set(texture::LAST_LEVEL), from_table, || Values::from_elem(first, 1));
        let texel_size = self.texel_size();
        let pitch = (halved(width) << texel_size).max_unsigned(self.get(texture::PITCH));
        Level { sizes: [halved(width), halved(height), depth], start: start[0], pitch, texel_size }
    }

    /// These components of the texel at each lane's address. Lanes outside the mask get zero.
    pub(super) fn load(&self, mask: Expr<'b>, address: Expr<'b>, channels: &[u32]) -> Values<'b> {
        let access = AccessFlags { space: Space::Global, coherence: self.coherence };
        self.for_component_type(|ty, format| {
            let component = |&channel: &u32| {
                let exists = self.has_channel(channel);
                let code = mask.builder.load(access, ty, mask & exists, address + channel * ty.bytes());
                let mut value = format.value(&[code.low()], 0);
                if ty == Type::I8 && channel != ALPHA {
                    let linear = || Values::from_elem(from_srgb(value), 1);
                    value = self
                        .wave
                        .choose(self.is_set(texture::IS_SRGB), linear, || Values::from_elem(value, 1))[0];
                }
                let absent = if channel == ALPHA { format.one() } else { mask.builder.u32(0) };
                mask.select(exists.select(value, absent), 0)
            };
            channels.iter().map(component).collect()
        })
    }

    pub(super) fn store(&self, mask: Expr<'b>, address: Expr<'b>, components: [Expr<'b>; 4]) {
        let access = AccessFlags { space: Space::Global, coherence: self.coherence };
        self.for_component_type(|ty, format| {
            for (channel, value) in (0..).zip(components) {
                let mask = mask & self.has_channel(channel);
                mask.builder.store(
                    access,
                    mask,
                    address + channel * ty.bytes(),
                    &[format.encode(value).resize(ty)],
                );
            }
            Values::new()
        });
    }

    fn has_channel(&self, channel: u32) -> Expr<'b> {
        let first_count = (channel + 1).next_power_of_two().ilog2();
        self.wave.builder.u32(first_count).le_unsigned(self.get(texture::COMPONENTS))
    }

    /// Builds an arm for each size that a component can have.
    fn for_component_type(&self, build: impl Fn(Type, &Components<'b>) -> Values<'b>) -> Values<'b> {
        let wave = self.wave;
        let arm = |ty: Type| {
            // No format has a float of eight bits, and this lets its conversion fold away.
            let kind = self.get(texture::NUMBER);
            let kind = if ty == Type::I8 { kind & number::SINT } else { kind };
            build(ty, &Components { width: wave.builder.u32(ty.bits()), count: wave.builder.u32(1), kind })
        };
        let size = self.get(texture::COMPONENT_SIZE);
        let narrow = || wave.choose(size.equals(1), || arm(Type::I16), || arm(Type::I8));
        wave.choose(size.equals(2), || arm(Type::I32), narrow)
    }
}

fn from_srgb(value: Expr<'_>) -> Expr<'_> {
    let power = value.fadd(0.055).fdiv(1.055).float_math(Math::Log2).fmul(2.4).float_math(Math::Exp2);
    power.unless(value.fle(0.04045), value.fdiv(12.92))
}
