//! The image instructions, as arithmetic and ordinary loads and stores. `docs/textures.md` says what they give.

mod sampler;
mod texels;

use coxa_ir::texture::{self, Field};
use coxa_ir::{Coherence, Expr};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Buffer, Feature, Image, ImageDimension, Operand};

use super::access::coherence;
use crate::control::Values;
use crate::wave::Wave;
use sampler::Sampler;

const CUBE_FACES: u32 = 6;

/// A texture object or a surface object, as far as the instruction has it in registers.
struct Texture<'a, 'b> {
    wave: &'a Wave<'b>,
    image: Operand,
    sampler: Operand,
    /// The active lanes, or none if the descriptor is not one that the instruction can use.
    mask: Expr<'b>,
    coherence: Coherence,
}

/// What an instruction's address registers hold. Whatever it lacks is zero.
#[derive(Clone, Copy)]
struct Address<'b> {
    position: [Expr<'b>; 3],
    layer: Expr<'b>,
    level: Expr<'b>,
    /// How the position changes along the screen's two axes.
    gradients: [[Expr<'b>; 3]; 2],
}

pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, image: &Image) -> Option<()> {
    let texture = Texture::of_image(wave, image);
    let address = texture.address(operation, image);
    let channels: Vec<u32> = (0..4).filter(|channel| image.channels >> channel & 1 != 0).collect();
    let sampler = || Sampler::new(&texture, image, address);
    let zero = wave.builder.u32(0);
    let results = match operation {
        image_load | image_load_mip => {
            let (mask, place) = texture.locate(address);
            texture.load(mask, place, &channels)
        }
        image_store | image_store_mip => {
            let (mask, place) = texture.locate(address);
            texture.store(mask, place, stored_components(wave, image, &channels));
            Values::new()
        }
        image_sample_lz => sampler().sample(zero, &channels),
        image_sample_l => sampler().sample(address.level, &channels),
        image_sample_d => sampler().sample(sampler().level_from_gradients(), &channels),
        image_sample => {
            let takes_first_level = u32::from(!wave.has(Feature::ExtendedImageInsts));
            let is_known = texture.get(texture::LAST_LEVEL).equals(0) | takes_first_level;
            wave.require(is_known, "is not supported with a mipmapped texture");
            sampler().sample(zero, &channels)
        }
        image_gather4_lz => sampler().gather(channels[0]),
        _ => return None,
    };
    (0..).zip(results).for_each(|(index, value)| wave.write_dword(image.data, index, value));
    Some(())
}

/// Whether a formatted load has the form in which `tex1Dfetch` gives it a texture object, in place of a descriptor.
pub(crate) fn may_fetch_texel(operation: Operation, buffer: &Buffer) -> bool {
    matches!(
        operation,
        buffer_load_format_x | buffer_load_format_xy | buffer_load_format_xyz | buffer_load_format_xyzw
    ) && buffer.indexed
        && buffer.offset == 0
}

/// For a load that [`may_fetch_texel`]. `from_buffer` gives its components if the descriptor is a buffer's after all.
pub(super) fn fetch_texel<'b>(
    wave: &Wave<'b>,
    buffer: &Buffer,
    components: u32,
    from_buffer: impl FnOnce() -> Values<'b>,
) -> Option<Values<'b>> {
    let (image, address) = (buffer.descriptor?, buffer.address?);
    let index = wave.dword(address, 0);
    let coherence = coherence(buffer.cache);
    let texture = Texture { wave, image, sampler: Operand::Null, mask: wave.exec(), coherence };
    let from_texture = || {
        let is_linear = texture.is_live() & texture.get(texture::AXES).equals(0);
        wave.require(texture.is_live(), NOT_LIVE);
        wave.require(is_linear, "was given a texture that is not of linear memory, as tex1Dfetch needs");
        if buffer.has_offset {
            // Where the library's function is not inlined, it passes its zero in a register.
            wave.require(
                !texture.mask.any(wave.dword(address, 1).differs(0)),
                "was given a texture and an offset into a texel",
            );
        }
        let mask = texture.mask & is_linear & index.lt_unsigned(texture.get(texture::TEXELS));
        let place = texture.first_address() + (index.resize(coxa_ir::Type::I64) << texture.texel_size());
        texture.load(mask, place, &[0, 1, 2, 3][..components as usize])
    };
    // A buffer's type, in the top bits, is zero.
    Some(wave.choose((texture.get(texture::MARK) >> 10).differs(0), from_texture, from_buffer))
}

const NOT_LIVE: &str = "was given a texture or surface object that was destroyed, or never created";

/// The components that `dmask` leaves out are zero, or from gfx12 on the first.
fn stored_components<'b>(wave: &Wave<'b>, image: &Image, channels: &[u32]) -> [Expr<'b>; 4] {
    let repeats = wave.has(Feature::DefaultComponentBroadcast);
    let mut components = [if repeats { wave.dword(image.data, 0) } else { wave.builder.u32(0) }; 4];
    for (index, &channel) in (0..).zip(channels) {
        components[channel as usize] = wave.dword(image.data, index);
    }
    components
}

impl<'a, 'b> Texture<'a, 'b> {
    fn of_image(wave: &'a Wave<'b>, image: &Image) -> Self {
        let sampler = image.sampler.unwrap_or(Operand::Null);
        let coherence = coherence(image.cache);
        let texture = Self { wave, image: image.descriptor, sampler, mask: wave.exec(), coherence };
        let has_axes = texture.get(texture::AXES).differs(0);
        let can_sample = texture.get(texture::IS_SURFACE).equals(0) | u32::from(image.sampler.is_none());
        wave.require(texture.is_live(), NOT_LIVE);
        wave.require(has_axes, "was given a texture of linear memory, which only tex1Dfetch can read");
        wave.require(can_sample, "was given a surface object in place of a texture object");
        Self { mask: texture.mask & texture.is_live() & has_axes & can_sample, ..texture }
    }

    fn get(&self, field: Field) -> Expr<'b> {
        field.get(|dword| match dword.checked_sub(texture::SAMPLER) {
            Some(dword) => self.wave.dword(self.sampler, dword as u32),
            None => self.wave.dword(self.image, dword as u32),
        })
    }

    fn is_set(&self, field: Field) -> Expr<'b> {
        self.get(field).differs(0)
    }

    fn is_live(&self) -> Expr<'b> {
        self.get(texture::MARK).equals(texture::LIVE)
    }

    /// Before gfx10, the descriptor's axes decide how many registers the position has.
    fn address(&self, operation: Operation, image: &Image) -> Address<'b> {
        let with = |axes, is_layered| self.address_with(operation, image, axes, is_layered);
        if let Some(dimension) = image.dimension {
            return with(dimension.axes().into(), image.is_layered);
        }
        let axes = self.get(texture::AXES);
        let volume = with(ImageDimension::Volume.axes().into(), false);
        let flat = with(1, image.is_layered).unless(axes.equals(2), with(2, image.is_layered));
        flat.unless(axes.equals(3), volume)
    }

    fn address_with(
        &self,
        operation: Operation,
        image: &Image,
        axes: usize,
        is_layered: bool,
    ) -> Address<'b> {
        let zero = self.wave.builder.u32(0);
        let mut registers = image.addresses.iter();
        let mut next_if = |is_present: bool| {
            is_present
                .then(|| registers.next())
                .flatten()
                .map_or(zero, |&register| self.wave.dword(register, 0))
        };
        let mut vector = |is_present: bool| [0, 1, 2].map(|axis| next_if(is_present && axis < axes));
        let gradients = [(); 2].map(|()| vector(operation == image_sample_d));
        let position = vector(true);
        let layer = next_if(is_layered);
        let level = next_if(matches!(operation, image_sample_l | image_load_mip | image_store_mip));
        Address { position, layer, level, gradients }
    }

    /// The lanes whose texel exists, and its address, for coordinates that are integers.
    fn locate(&self, Address { position: [x, y, z], layer, level, .. }: Address<'b>) -> (Expr<'b>, Expr<'b>) {
        // HIP's headers pass a surface's layer as its level. A surface has only one level.
        let is_surface = self.is_set(texture::IS_SURFACE);
        let faces = self.is_set(texture::IS_CUBE).select(x.builder.u32(CUBE_FACES), 1);
        let layers = self.get(texture::LAST_SLICE) + 1;
        let slice = z + layer + is_surface.select(level.min_unsigned(layers) * faces, 0);
        let level = level.unless(is_surface, 0);
        let mask = self.mask & level.le_unsigned(self.get(texture::LAST_LEVEL));
        let level = self.level(level, mask);
        let is_inside = |mask: Expr<'b>, (index, size): (Expr<'b>, Expr<'b>)| mask & index.lt_unsigned(size);
        ([x, y, slice].into_iter().zip(level.sizes).fold(mask, is_inside), level.address_of([x, y, slice]))
    }
}

impl<'b> Address<'b> {
    fn unless(self, condition: Expr<'b>, other: Self) -> Self {
        let vector = |own: [Expr<'b>; 3], other: [Expr<'b>; 3]| {
            [0, 1, 2].map(|axis| own[axis].unless(condition, other[axis]))
        };
        Self {
            position: vector(self.position, other.position),
            layer: self.layer.unless(condition, other.layer),
            level: self.level.unless(condition, other.level),
            gradients: [0, 1].map(|along| vector(self.gradients[along], other.gradients[along])),
        }
    }
}
