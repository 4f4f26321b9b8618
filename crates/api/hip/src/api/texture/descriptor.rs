//! Checks what a program asks of a texture, and puts it in the form that kernels read.

use std::sync::Arc;

use coxa_ir::texture::{self, DWORDS, Field, number};
use coxa_isa::{Feature, Target};
use coxa_runtime::{Extent, Region, Result, ensure, error, memory};

use super::types::*;
use crate::api::array::{Array, ArrayHandle, CUBE_FACES, MAX_SIDE, MipmapHandle, hipArrayCubemap};
use crate::api::channels::*;
use crate::api::copy_strided::MAX_PITCH;
use crate::api::memory::PITCH_ALIGNMENT;
use crate::caller::Address;

pub const MAX_LINEAR_BYTES: usize = i32::MAX as usize;
/// AMD's runtime allows pitched memory one less than an array.
pub const MAX_PITCHED_SIDE: usize = MAX_SIDE - 1;

/// The texels that an object reaches.
pub struct Image {
    channels: Channels,
    /// 0 for linear memory.
    axes: u32,
    /// In texels, rows and slices.
    sizes: [usize; 3],
    pitch: usize,
    is_cube: bool,
    /// Where each level starts.
    levels: Vec<Address>,
}

impl Image {
    pub fn new(resource: Resource, view: Option<View>) -> Result<Self> {
        let view_of = |levels: &[Arc<Array>]| Self::of_arrays(levels, view);
        match resource.res_type {
            hipResourceTypeArray => view_of(&[ArrayHandle(resource.handle).resolve_as_resource()?]),
            hipResourceTypeMipmappedArray => view_of(&MipmapHandle(resource.handle).levels()?),
            _ if resource.is_memory() => {
                ensure!(view.is_none(), InvalidValue, "only an array or a mipmapped array can have a view");
                Self::of_memory(resource)
            }
            other => Err(error!(InvalidValue, "{other} is not a hipResourceType")),
        }
    }

    fn of_memory(
        Resource { res_type, handle: start, channels, size, height, pitch }: Resource,
    ) -> Result<Self> {
        channels.format()?;
        let is_aligned = |value: usize| value.is_multiple_of(PITCH_ALIGNMENT);
        ensure!(
            is_aligned(start as usize),
            InvalidValue,
            "{start:#x} is not a multiple of {PITCH_ALIGNMENT}"
        );
        let texel = channels.bytes();
        let (axes, sizes, pitch) = if res_type == hipResourceTypeLinear {
            let fits = (texel..=MAX_LINEAR_BYTES).contains(&size);
            ensure!(
                fits,
                InvalidValue,
                "this linear texture has {texel} to {MAX_LINEAR_BYTES} bytes, not {size}"
            );
            (0, [size / texel, 1, 1], 0)
        } else {
            let fits = [size, height].iter().all(|side| (1..=MAX_PITCHED_SIDE).contains(side));
            ensure!(
                fits,
                InvalidValue,
                "{size} by {height} is not from 1 to {MAX_PITCHED_SIDE} on each side"
            );
            ensure!(
                is_aligned(pitch) && (size * texel..=MAX_PITCH).contains(&pitch),
                InvalidValue,
                "the pitch, {pitch}, must be a multiple of {PITCH_ALIGNMENT} that holds a row of {} bytes",
                size * texel
            );
            (2, [size, height, 1], pitch)
        };
        let extent = Extent { row_bytes: (sizes[0] * texel) as u64, rows: sizes[1] as u64, slices: 1 };
        memory::get(start)?;
        memory::find_box(Region { address: start, row_pitch: pitch as u64, slice_pitch: 0 }, extent)?;
        Ok(Self { channels, axes, sizes, pitch, is_cube: false, levels: vec![start] })
    }

    fn of_arrays(arrays: &[Arc<Array>], view: Option<View>) -> Result<Self> {
        let view = view.unwrap_or(bytemuck::Zeroable::zeroed());
        let whole = &arrays[0];
        let is_cube = whole.flags() & hipArrayCubemap != 0;
        let faces = if is_cube { CUBE_FACES } else { 1 };
        let layer_count = if whole.axes() == 3 { 1 } else { whole.sizes()[2] / faces };
        let layers = viewed("layers", view.first_layer, view.last_layer, layer_count)?;
        let arrays =
            &arrays[viewed("levels", view.first_mipmap_level, view.last_mipmap_level, arrays.len())?];
        let [width, height, depth] = arrays[0].sizes();
        let start = |array: &Arc<Array>| {
            array.region().address + (layers.start * faces) as u64 * array.region().slice_pitch
        };
        Ok(Self {
            channels: viewed_channels(view.format, whole.channels())?,
            axes: whole.axes(),
            sizes: [width, height, if whole.axes() == 3 { depth } else { layers.len() * faces }],
            pitch: 0,
            is_cube,
            levels: arrays.iter().map(start).collect(),
        })
    }

    /// The size of what [`contents`](Self::contents) gives.
    pub fn object_bytes(&self) -> u64 {
        (4 * DWORDS + size_of_val(&self.levels[..])) as u64
    }

    /// What an object at this address holds: its descriptors, then the table of its levels.
    pub fn contents(&self, mut descriptors: Descriptors, object: Address) -> Vec<u8> {
        let address = if let [only] = self.levels[..] { only } else { object + 4 * DWORDS as u64 };
        descriptors.set(texture::ADDRESS[0], address as u32).set(texture::ADDRESS[1], (address >> 32) as u32);
        [bytemuck::cast_slice(&descriptors.0), bytemuck::cast_slice(&self.levels)].concat()
    }

    pub fn as_surface(&self) -> Descriptors {
        let mut descriptors = self.descriptors(self.number(false));
        descriptors.set(texture::IS_SURFACE, 1);
        descriptors
    }

    pub fn as_texture(&self, sampling: Sampling, target: Target) -> Result<Descriptors> {
        check_modes(sampling)?;
        let number = self.number(sampling.read_mode == hipReadModeNormalizedFloat);
        // AMD's runtime has the curve only for four channels.
        let is_srgb = sampling.srgb == 1 && self.channels.w != 0;
        let has_curve = number == number::UNORM && self.channels.x == 8;
        ensure!(
            !is_srgb || has_curve,
            InvalidValue,
            "sRGB needs unsigned bytes that are read as normalised floats"
        );
        let is_linear = sampling.filter_mode == hipFilterModeLinear;
        ensure!(
            !is_linear || self.sizes[2] == 1 || target.has(Feature::ExtendedImageInsts),
            NotSupported,
            "{target} has no linear filter for an array with a depth or layers"
        );
        let is_normalized = sampling.normalized_coords != 0 || self.is_cube;
        let can_blend = !matches!(number, number::UINT | number::SINT);
        let last = (self.levels.len() - 1) as f32;
        // A description that was only cleared has a greatest level of 0, which AMD's runtime does not apply.
        let max = if sampling.max_mipmap_level_clamp > 0.0 {
            sampling.max_mipmap_level_clamp.min(last)
        } else {
            last
        };
        let blends_levels = sampling.mipmap_filter_mode == hipFilterModeLinear && last > 0.0;
        let mut descriptors = self.descriptors(number);
        descriptors
            .set(texture::IS_SRGB, is_srgb.into())
            .set(texture::COUNTS_TEXELS, (!is_normalized).into())
            .set(texture::KEEPS_COORDINATES, 1)
            .set(texture::BLENDS_TEXELS, (is_linear && can_blend).into())
            .set(texture::BLENDS_LEVELS, (blends_levels && can_blend).into())
            .set(texture::MIN_LEVEL, sampling.min_mipmap_level_clamp.max(0.0).min(max).to_bits())
            .set(texture::MAX_LEVEL, max.to_bits());
        for (field, mode) in texture::ADDRESS_MODES.into_iter().zip(sampling.address_mode) {
            let repeats = matches!(mode, hipAddressModeWrap | hipAddressModeMirror);
            let clamps = self.is_cube || repeats && !is_normalized;
            descriptors.set(field, if clamps { hipAddressModeClamp } else { mode });
        }
        Ok(descriptors)
    }

    /// Integers of 32 bits are never normalised.
    fn number(&self, normalizes: bool) -> u32 {
        match (self.channels.f, normalizes && self.channels.x < 32) {
            (hipChannelFormatKindUnsigned, true) => number::UNORM,
            (hipChannelFormatKindUnsigned, false) => number::UINT,
            (hipChannelFormatKindSigned, true) => number::SNORM,
            (hipChannelFormatKindSigned, false) => number::SINT,
            _ => number::FLOAT,
        }
    }

    fn descriptors(&self, number: u32) -> Descriptors {
        // HSA's numbers for unsigned channels of each size, and for R, RG and RGBA. Only their sizes are used.
        const HSA_TYPES: [u32; 3] = [11, 12, 13];
        const HSA_ORDERS: [u32; 3] = [1, 3, 8];
        let [width, height, slices] = self.sizes.map(|size| size as u32);
        let size = (self.channels.x / 8).ilog2();
        let components = self.channels.bytes().ilog2() - size;
        let mut descriptors = Descriptors([0; DWORDS]);
        if self.axes == 0 {
            descriptors.set(texture::TEXELS, width);
        } else {
            descriptors.set(texture::LAST_ROW, height - 1);
        }
        descriptors
            .set(texture::MARK, texture::LIVE)
            .set(texture::COMPONENT_SIZE, size)
            .set(texture::COMPONENTS, components)
            .set(texture::NUMBER, number)
            .set(texture::AXES, self.axes)
            .set(texture::IS_CUBE, self.is_cube.into())
            .set(texture::LAST_LEVEL, self.levels.len() as u32 - 1)
            .set(texture::LAST_SLICE, slices - 1)
            .set(texture::WIDTH, width)
            .set(texture::PITCH, self.pitch as u32)
            .set(texture::HSA_CHANNEL_TYPE, HSA_TYPES[size as usize])
            .set(texture::HSA_CHANNEL_ORDER, HSA_ORDERS[components as usize])
            .set(texture::HSA_WIDTH, width);
        descriptors
    }
}

pub struct Descriptors([u32; DWORDS]);

impl Descriptors {
    fn set(&mut self, field: Field, value: u32) -> &mut Self {
        field.set(&mut self.0, value);
        self
    }
}

fn check_modes(sampling: Sampling) -> Result<()> {
    let modes = sampling.address_mode.map(|mode| (mode, hipAddressModeBorder, "hipTextureAddressMode"));
    let others = [
        (sampling.filter_mode, hipFilterModeLinear, "hipTextureFilterMode"),
        (sampling.mipmap_filter_mode, hipFilterModeLinear, "hipTextureFilterMode"),
        (sampling.read_mode, hipReadModeNormalizedFloat, "hipTextureReadMode"),
    ];
    for (value, max, name) in modes.into_iter().chain(others) {
        ensure!(
            value <= max,
            InvalidValue,
            "{value} is not a {name}; clear the description before filling it in"
        );
    }
    ensure!(sampling.max_anisotropy == 0, NotSupported, "maxAnisotropy must be 0, as on AMD's runtime");
    ensure!(
        sampling.mipmap_level_bias == 0.0,
        NotSupported,
        "mipmapLevelBias must be 0, as on AMD's runtime"
    );
    Ok(())
}

/// A view that names only the first, as a cleared one does, has them all.
fn viewed(what: &str, first: u32, last: u32, count: usize) -> Result<std::ops::Range<usize>> {
    if (first, last) == (0, 0) {
        return Ok(0..count);
    }
    let fits = first <= last && (last as usize) < count;
    ensure!(fits, InvalidValue, "the view has {what} {first} to {last}, and the array has {count}");
    Ok(first as usize..last as usize + 1)
}

/// Each format of the list has a view of 1, 2 and 4 channels.
fn viewed_channels(format: u32, own: Channels) -> Result<Channels> {
    match format {
        hipResViewFormatNone => Ok(own),
        1..=hipResViewFormatFloat4 => {
            let channels = Channels::of(FORMATS[(format as usize - 1) / 3].0, 1 << ((format - 1) % 3))?;
            let (bytes, own) = (channels.bytes(), own.bytes());
            ensure!(
                bytes == own,
                InvalidValue,
                "the view's elements have {bytes} bytes, and the array's {own}"
            );
            Ok(channels)
        }
        _ if format <= hipResViewFormatUnsignedBlockCompressed7 => {
            Err(error!(NotSupported, "block-compressed formats are not supported, as on AMD's runtime"))
        }
        _ => Err(error!(InvalidValue, "{format} is not a hipResourceViewFormat")),
    }
}

/// The `hipResourceViewFormat` of these channels.
pub fn view_format(channels: Channels) -> Result<u32> {
    let (format, count) = channels.format()?;
    Ok(1 + 3 * FORMATS.iter().take_while(|row| row.0 != format).count() as u32 + count.ilog2())
}
