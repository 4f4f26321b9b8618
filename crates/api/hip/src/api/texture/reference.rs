//! Texture references. The host's structure holds the settings. Binding makes a texture object from them, and copies
//! the structure, with that object's handle, to the device's variable.

use std::sync::{Arc, Weak};

use bytemuck::Zeroable;
use coxa_runtime::{Command, ErrorCode, Lock, Result, Transfer, ensure, error, memory};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::descriptor::view_format;
use super::types::*;
use super::{MAX_LINEAR_BYTES, NO_BORDER_COLOR, TEXTURES, TextureHandle, context_with_images, create};
use crate::Support::{Full, Note};
use crate::api::array::{ArrayHandle, Descriptor2D, MipmapHandle};
use crate::api::channels::{Channels, HIP_AD_FORMAT_FLOAT};
use crate::api::memory::PITCH_ALIGNMENT;
use crate::api::module::ModuleHandle;
use crate::binary::Binary;
use crate::caller::{Address, Pointer, Text};
use crate::{Entry, registry};

type Texref = Pointer<Reference>;

/// A reference that a module declares, for which the program has no structure of its own.
struct Declared {
    /// Only the program's pointer reaches it.
    structure: Box<std::cell::UnsafeCell<Reference>>,
    binary: Weak<Binary>,
    name: String,
}

static DECLARED: Lock<Vec<Declared>> = Lock::new(Vec::new());
/// The structure has no member for it.
static BORDER_COLORS: Lock<FxHashMap<Address, [f32; 4]>> = Lock::new(FxHashMap::with_hasher(FxBuildHasher));

pub const ENTRIES: &[Entry] = &[
    api!(hipModuleGetTexRef, "4.2", Full, |result: Pointer<Texref>, module: ModuleHandle, name: Text| {
        let name = name.name()?;
        result.write_with(|| declared_in(&module.resolve()?, name))
    }),
    api!(hipGetTextureReference, "4.2", Full, |result: Pointer<Texref>, symbol: Texref| {
        result.write_with(|| device_variable(symbol).map(|_| symbol))
    }),
    api!(hipGetTextureAlignmentOffset, "4.2", Full, |offset: Pointer<usize>, texref: Texref| {
        offset.write(
            TEXTURES.find(read(texref)?.texture_object).map_or(0, |texture| texture.binding.unwrap_or(0)),
        )
    }),
    api!(hipBindTexture, "4.2", Full, |offset: Pointer<usize>,
                                       texref: Texref,
                                       start: Address,
                                       channels: Pointer<Channels>,
                                       bytes: usize| {
        bind_linear(offset, texref, start, channels.read()?, bytes)
    }),
    api!(hipTexRefSetAddress, "4.2", Full, |offset: Pointer<usize>,
                                            texref: Texref,
                                            start: Address,
                                            bytes: usize| {
        let Reference { format, num_channels, .. } = read(texref)?;
        bind_linear(offset, texref, start, Channels::of(format, num_channels)?, bytes)
    }),
    api!(hipBindTexture2D, "4.2", Full, |offset: Pointer<usize>,
                                         texref: Texref,
                                         start: Address,
                                         channels: Pointer<Channels>,
                                         width: usize,
                                         height: usize,
                                         pitch: usize| {
        let resource = Resource {
            channels: channels.read()?,
            size: width,
            height,
            pitch,
            ..Resource::new(hipResourceTypePitch2D, start)
        };
        bind_memory(offset, texref, resource)
    }),
    api!(hipTexRefSetAddress2D, "4.2", Full, |texref: Texref,
                                              shape: Pointer<Descriptor2D>,
                                              start: Address,
                                              pitch: usize| {
        let Descriptor2D { width, height, format, num_channels } = shape.read()?;
        let channels = Channels::of(format, num_channels)?;
        bind(
            texref,
            Resource { channels, size: width, height, pitch, ..Resource::new(hipResourceTypePitch2D, start) },
            None,
            0,
        )
    }),
    api!(
        hipBindTextureToArray,
        "4.2",
        Full,
        |texref: Texref, array: ArrayHandle, channels: Pointer<Channels>| {
            bind_view(texref, Resource::new(hipResourceTypeArray, array.0), channels.read()?)
        }
    ),
    api!(
        hipBindTextureToMipmappedArray,
        "4.2",
        Full,
        |texref: Texref, mipmap: MipmapHandle, channels: Pointer<Channels>| {
            bind_view(texref, Resource::new(hipResourceTypeMipmappedArray, mipmap.0), channels.read()?)
        }
    ),
    api!(hipTexRefSetArray, "4.2", Full, |texref: Texref, array: ArrayHandle, flags: u32| {
        let channels = array.resolve_as_resource()?.channels();
        bind_overriding(texref, Resource::new(hipResourceTypeArray, array.0), channels, flags)
    }),
    api!(hipTexRefSetMipmappedArray, "4.2", Full, |texref: Texref, mipmap: MipmapHandle, flags: u32| {
        let channels = mipmap.levels()?[0].channels();
        bind_overriding(texref, Resource::new(hipResourceTypeMipmappedArray, mipmap.0), channels, flags)
    }),
    api!(hipUnbindTexture, "4.2", Full, |texref: Texref| publish(texref, || Ok(TextureHandle(0)))),
    api!(hipTexRefGetAddress, "4.2", Full, |start: Pointer<Address>, texref: Texref| {
        start.write(bound(texref, "linear or pitched memory", Resource::is_memory)?)
    }),
    api!(hipTexRefGetArray, "4.2", Full, |array: Pointer<Address>, texref: Texref| {
        array.write(bound(texref, "an array", |resource| resource.res_type == hipResourceTypeArray)?)
    }),
    api!(hipTexRefGetMipMappedArray, "4.2", Full, |mipmap: Pointer<Address>, texref: Texref| {
        mipmap.write(bound(texref, "a mipmapped array", |resource| {
            resource.res_type == hipResourceTypeMipmappedArray
        })?)
    }),
    api!(hipTexRefSetAddressMode, "4.2", Full, |texref: Texref, axis: i32, mode: u32| {
        let axis = checked_axis(axis)?;
        ensure!(mode <= hipAddressModeBorder, InvalidValue, "{mode} is not a hipTextureAddressMode");
        update(texref, |reference| reference.address_mode[axis] = mode)
    }),
    api!(hipTexRefGetAddressMode, "4.2", Full, |mode: Pointer<u32>, texref: Texref, axis: i32| {
        mode.write(read(texref)?.address_mode[checked_axis(axis)?])
    }),
    api!(hipTexRefSetFilterMode, "4.2", Full, |texref: Texref, mode: u32| {
        check_filter(mode)?;
        update(texref, |reference| reference.filter_mode = mode)
    }),
    api!(hipTexRefGetFilterMode, "4.2", Full, |mode: Pointer<u32>, texref: Texref| mode
        .write(read(texref)?.filter_mode)),
    api!(hipTexRefSetMipmapFilterMode, "4.2", Full, |texref: Texref, mode: u32| {
        check_filter(mode)?;
        update(texref, |reference| reference.mipmap_filter_mode = mode)
    }),
    api!(hipTexRefGetMipmapFilterMode, "4.2", Full, |mode: Pointer<u32>, texref: Texref| {
        mode.write(read(texref)?.mipmap_filter_mode)
    }),
    api!(hipTexRefSetFlags, "4.2", Full, |texref: Texref, flags: u32| {
        let Flags { read_mode, normalized, srgb } = Flags::unpack(flags);
        update(texref, |reference| *reference = Reference { read_mode, normalized, srgb, ..*reference })
    }),
    api!(hipTexRefGetFlags, "4.2", Full, |flags: Pointer<u32>, texref: Texref| {
        let Reference { read_mode, normalized, srgb, .. } = read(texref)?;
        flags.write(Flags { read_mode, normalized, srgb }.pack())
    }),
    api!(hipTexRefSetFormat, "4.2", Full, |texref: Texref, format: u32, num_channels: u32| {
        Channels::of(format, num_channels)?;
        update(texref, |reference| *reference = Reference { format, num_channels, ..*reference })
    }),
    api!(hipTexRefGetFormat, "4.2", Full, |format: Pointer<u32>, channels: Pointer<u32>, texref: Texref| {
        let reference = read(texref)?;
        channels.check_writable()?;
        format.write(reference.format).and_then(|()| channels.write(reference.num_channels))
    }),
    api!(hipTexRefSetMaxAnisotropy, "4.2", Full, |texref: Texref, ratio: u32| {
        update(texref, |reference| reference.max_anisotropy = ratio)
    }),
    api!(hipTexRefGetMaxAnisotropy, "4.2", Full, |ratio: Pointer<u32>, texref: Texref| {
        ratio.write(read(texref)?.max_anisotropy)
    }),
    api!(hipTexRefSetMipmapLevelBias, "4.2", Full, |texref: Texref, bias: f32| {
        update(texref, |reference| reference.mipmap_level_bias = bias)
    }),
    api!(hipTexRefGetMipmapLevelBias, "4.2", Full, |bias: Pointer<f32>, texref: Texref| {
        bias.write(read(texref)?.mipmap_level_bias)
    }),
    api!(hipTexRefSetMipmapLevelClamp, "4.2", Full, |texref: Texref, min: f32, max: f32| {
        update(texref, |reference| {
            (reference.min_mipmap_level_clamp, reference.max_mipmap_level_clamp) = (min, max)
        })
    }),
    api!(
        hipTexRefGetMipmapLevelClamp,
        "4.2",
        Full,
        |min: Pointer<f32>, max: Pointer<f32>, texref: Texref| {
            let reference = read(texref)?;
            max.check_writable()?;
            min.write(reference.min_mipmap_level_clamp)
                .and_then(|()| max.write(reference.max_mipmap_level_clamp))
        }
    ),
    api!(
        hipTexRefSetBorderColor,
        "4.2",
        Note(NO_BORDER_COLOR),
        |texref: Texref, color: Pointer<[f32; 4]>| {
            let color = read(texref).and(color.read())?;
            BORDER_COLORS.lock().insert(texref.0, color);
            Ok(())
        }
    ),
    api!(hipTexRefGetBorderColor, "4.2", Full, |color: Pointer<[f32; 4]>, texref: Texref| {
        read(texref)?;
        let found = BORDER_COLORS.lock().get(&texref.0).copied();
        color.write(found.unwrap_or_default())
    }),
];

/// Frees the references of a module that is being unloaded, and what they are bound to.
pub fn forget(binary: &Arc<Binary>) -> Result<()> {
    let is_its = |declared: &mut Declared| std::ptr::eq(declared.binary.as_ptr(), Arc::as_ptr(binary));
    let own: Vec<Declared> = DECLARED.lock().extract_if(.., is_its).collect();
    own.iter().try_for_each(|declared| {
        BORDER_COLORS.lock().remove(&declared.texref().0);
        destroy_if_live(declared.texref().read()?.texture_object)
    })
}

impl Declared {
    fn texref(&self) -> Texref {
        Pointer::new(self.structure.get() as Address)
    }
}

fn declared_in(binary: &Arc<Binary>, name: String) -> Result<Texref> {
    let (_, bytes) = binary.variable(context_with_images()?, &name)?;
    ensure!(bytes == size_of::<Reference>() as u64, NotFound, "`{name}` is not a texture reference");
    let mut all = DECLARED.lock();
    let binary = Arc::downgrade(binary);
    if let Some(earlier) = all.iter().find(|other| other.binary.ptr_eq(&binary) && other.name == name) {
        return Ok(earlier.texref());
    }
    let defaults = Reference {
        read_mode: hipReadModeNormalizedFloat,
        address_mode: [hipAddressModeClamp; 3],
        format: HIP_AD_FORMAT_FLOAT,
        num_channels: 1,
        ..Reference::zeroed()
    };
    let declared = Declared { structure: Box::new(defaults.into()), binary, name };
    let texref = declared.texref();
    all.push(declared);
    Ok(texref)
}

/// The address of the reference's copy on the current device.
fn device_variable(texref: Texref) -> Result<Address> {
    read(texref)?;
    let context = context_with_images()?;
    let declared = DECLARED
        .lock()
        .iter()
        .find(|declared| declared.texref().0 == texref.0)
        .and_then(|declared| Some((declared.binary.upgrade()?, declared.name.clone())));
    let found = match declared {
        Some((binary, name)) => binary.variable(context, &name),
        None => registry::variable(context, texref.0),
    };
    match found {
        Ok((address, bytes)) if bytes == size_of::<Reference>() as u64 => Ok(address),
        Err(error) if error.code() != ErrorCode::InvalidSymbol => Err(error),
        _ => Err(error!(InvalidSymbol, "{texref:?} is not a texture reference that device code declares")),
    }
}

fn read(texref: Texref) -> Result<Reference> {
    let reference = texref.read()?;
    context_with_images()?;
    Ok(reference)
}

fn update(texref: Texref, change: impl FnOnce(&mut Reference)) -> Result<()> {
    let mut reference = read(texref)?;
    change(&mut reference);
    texref.write(reference)
}

fn checked_axis(axis: i32) -> Result<usize> {
    ensure!((0..3).contains(&axis), InvalidValue, "the dimension is 0, 1 or 2, not {axis}");
    Ok(axis as usize)
}

fn check_filter(mode: u32) -> Result<()> {
    ensure!(mode <= hipFilterModeLinear, InvalidValue, "{mode} is not a hipTextureFilterMode");
    Ok(())
}

/// The handle or the address of what the reference is bound to, if it is of the kind that is `wanted`.
fn bound(texref: Texref, kind: &str, is_wanted: fn(Resource) -> bool) -> Result<Address> {
    let resource = TEXTURES.find(read(texref)?.texture_object).map(|texture| texture.resource);
    let resource = resource.filter(|&resource| is_wanted(resource));
    resource
        .map(|resource| resource.handle)
        .ok_or_else(|| error!(InvalidValue, "the reference is not bound to {kind}"))
}

fn bind_linear(
    offset: Pointer<usize>,
    texref: Texref,
    start: Address,
    channels: Channels,
    bytes: usize,
) -> Result<()> {
    // HIP's headers pass this for a size that the program leaves out.
    let is_whole = bytes == u32::MAX as usize;
    let size =
        if is_whole { ((memory::get(start)?.end() - start) as usize).min(MAX_LINEAR_BYTES) } else { bytes };
    bind_memory(offset, texref, Resource { channels, size, ..Resource::new(hipResourceTypeLinear, start) })
}

/// Binds from the aligned address at or below the start, and tells the program how far below that is.
fn bind_memory(offset: Pointer<usize>, texref: Texref, resource: Resource) -> Result<()> {
    resource.channels.format()?;
    let skipped = resource.handle as usize % PITCH_ALIGNMENT;
    if offset.is_null() {
        ensure!(
            skipped == 0,
            InvalidValue,
            "memory that is not aligned to {PITCH_ALIGNMENT} bytes needs an offset"
        );
    } else {
        offset.check_writable()?;
    }
    let unit = if resource.res_type == hipResourceTypeLinear { 1 } else { resource.channels.bytes() };
    let size = resource.size.saturating_add(skipped / unit);
    bind(texref, Resource { handle: resource.handle - skipped as u64, size, ..resource }, None, skipped)?;
    offset.write_unless_null(skipped)
}

fn bind_overriding(texref: Texref, resource: Resource, channels: Channels, flags: u32) -> Result<()> {
    ensure!(flags == HIP_TRSA_OVERRIDE_FORMAT, InvalidValue, "the flags must be HIP_TRSA_OVERRIDE_FORMAT");
    bind_view(texref, resource, channels)?;
    let (format, num_channels) = channels.format()?;
    update(texref, |reference| *reference = Reference { format, num_channels, ..*reference })
}

fn bind_view(texref: Texref, resource: Resource, channels: Channels) -> Result<()> {
    bind(texref, resource, Some(View { format: view_format(channels)?, ..View::zeroed() }), 0)
}

fn bind(texref: Texref, resource: Resource, view: Option<View>, offset: usize) -> Result<()> {
    publish(texref, || create(resource, Sampling::of_reference(texref.read()?), view, Some(offset)))
}

/// Gives the reference the object that `make` gives, for the work that follows in the null stream.
fn publish(texref: Texref, make: impl FnOnce() -> Result<TextureHandle>) -> Result<()> {
    let variable = device_variable(texref)?;
    texref.check_writable()?;
    let old = texref.read()?;
    let new = Reference { texture_object: make()?.0, ..old };
    texref.write(new)?;
    let copy = Transfer::linear(variable, &raw const new as Address, size_of::<Reference>() as u64);
    let context = context_with_images()?;
    context.legacy_stream().run(Command::Copy(copy))?;
    // Another device's variable still has the object that was bound there.
    let is_replaced =
        TEXTURES.find(old.texture_object).is_some_and(|texture| texture.memory.context == context);
    if is_replaced { destroy_if_live(old.texture_object) } else { Ok(()) }
}

/// A reset of the device may have destroyed it.
fn destroy_if_live(object: Address) -> Result<()> {
    let is_bound = TEXTURES.find(object).is_some_and(|texture| texture.binding.is_some());
    if is_bound { TextureHandle(object).destroy() } else { Ok(()) }
}
