//! Arrays and mipmapped arrays. They are plain rows of device memory, reached by copies.

use std::sync::Arc;

use bytemuck::Zeroable;
use coxa_runtime::memory::{self, OwnedBy};
use coxa_runtime::{Allocation, Context, ErrorCode, Extent, Handles, MemoryKind, Region, Result};
use coxa_runtime::{capture, ensure, error};

use crate::Entry;
use crate::Support::Full;
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::types::Extent3D;

handle_type!(ArrayHandle);
handle_type!(MipmapHandle);

c_numbers! {
    u32 {
        hipChannelFormatKindSigned = 0,
        hipChannelFormatKindUnsigned = 1,
        hipChannelFormatKindFloat = 2,
    }
    u32 {
        HIP_AD_FORMAT_UNSIGNED_INT8 = 0x01,
        HIP_AD_FORMAT_UNSIGNED_INT16 = 0x02,
        HIP_AD_FORMAT_UNSIGNED_INT32 = 0x03,
        HIP_AD_FORMAT_SIGNED_INT8 = 0x08,
        HIP_AD_FORMAT_SIGNED_INT16 = 0x09,
        HIP_AD_FORMAT_SIGNED_INT32 = 0x0a,
        HIP_AD_FORMAT_HALF = 0x10,
        HIP_AD_FORMAT_FLOAT = 0x20,
    }
    u32 {
        hipArrayDefault = 0x0,
        hipArrayLayered = 0x1,
        hipArraySurfaceLoadStore = 0x2,
        hipArrayCubemap = 0x4,
        hipArrayTextureGather = 0x8,
    }
}

c_structs! {
    /// The bits of each channel, and in `f` their `hipChannelFormatKind`.
    struct Channels = "hipChannelFormatDesc" {
        x: i32,
        y: i32,
        z: i32,
        w: i32,
        f: u32,
    }

    struct Descriptor2D = "HIP_ARRAY_DESCRIPTOR" {
        width: usize,
        height: usize,
        format: u32,
        num_channels: u32,
    }

    /// A height or depth of 0 means that the array lacks that axis.
    struct Descriptor3D = "HIP_ARRAY3D_DESCRIPTOR" {
        width: usize,
        height: usize,
        depth: usize,
        format: u32,
        num_channels: u32,
        flags: u32,
    }

    /// HIP 5 programs can read these fields, so an array's handle is the address of this structure.
    struct ArrayHeader = "hipArray" in [5] {
        data: Address,
        desc: Channels,
        r#type: u32,
        width: u32,
        height: u32,
        depth: u32,
        format: u32,
        num_channels: u32,
        is_drv: u8,
        texture_type: u32,
    }
}

/// Each `hipArray_Format`, with its kind of channel and bits.
const FORMATS: [(u32, u32, i32); 8] = [
    (HIP_AD_FORMAT_UNSIGNED_INT8, hipChannelFormatKindUnsigned, 8),
    (HIP_AD_FORMAT_UNSIGNED_INT16, hipChannelFormatKindUnsigned, 16),
    (HIP_AD_FORMAT_UNSIGNED_INT32, hipChannelFormatKindUnsigned, 32),
    (HIP_AD_FORMAT_SIGNED_INT8, hipChannelFormatKindSigned, 8),
    (HIP_AD_FORMAT_SIGNED_INT16, hipChannelFormatKindSigned, 16),
    (HIP_AD_FORMAT_SIGNED_INT32, hipChannelFormatKindSigned, 32),
    (HIP_AD_FORMAT_HALF, hipChannelFormatKindFloat, 16),
    (HIP_AD_FORMAT_FLOAT, hipChannelFormatKindFloat, 32),
];

const SHAPE_FLAGS: u32 = hipArrayLayered | hipArrayCubemap | hipArrayTextureGather;
const CUBE_FACES: usize = 6;
const MAX_ELEMENTS_ON_AN_AXIS: usize = 1 << 27;

pub struct Array {
    header: ArrayHeader,
    descriptor: Descriptor3D,
    memory: Arc<Allocation>,
    is_level: bool,
}

static ARRAYS: Handles<Arc<Array>> =
    Handles::new("array", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);
static MIPMAPS: Handles<Arc<[ArrayHandle]>> =
    Handles::new("mipmapped array", ErrorCode::InvalidValue, ErrorCode::InvalidHandle);

pub const ENTRIES: &[Entry] = &[
    value_api!(
        hipCreateChannelDesc,
        "4.2",
        Full,
        Channels,
        Channels::zeroed(),
        |x: i32, y: i32, z: i32, w: i32, f: u32| { Ok(Channels { x, y, z, w, f }) }
    ),
    api!(hipMallocArray, "4.2", Full, |array: Pointer<ArrayHandle>,
                                       channels: Pointer<Channels>,
                                       width: usize,
                                       height: usize,
                                       flags: u32| {
        array.write_with(|| {
            create(descriptor_of(channels.read()?, Extent3D { width, height, depth: 0 }, flags)?, false)
        })
    }),
    api!(hipMalloc3DArray, "4.2", Full, |array: Pointer<ArrayHandle>,
                                         channels: Pointer<Channels>,
                                         extent: Extent3D,
                                         flags: u32| {
        array.write_with(|| create(descriptor_of(channels.read()?, extent, flags)?, false))
    }),
    api!(hipArrayCreate, "4.2", Full, |array: Pointer<ArrayHandle>, descriptor: Pointer<Descriptor2D>| {
        let Descriptor2D { width, height, format, num_channels } = descriptor.read()?;
        array.write_with(|| {
            create(
                Descriptor3D { width, height, depth: 0, format, num_channels, flags: hipArrayDefault },
                false,
            )
        })
    }),
    api!(hipArray3DCreate, "4.2", Full, |array: Pointer<ArrayHandle>, descriptor: Pointer<Descriptor3D>| {
        array.write_with(|| create(descriptor.read()?, false))
    }),
    api!(hipFreeArray, "4.2", Full, |array: ArrayHandle| destroy(array)),
    api!(hipArrayDestroy, "4.3", Full, |array: ArrayHandle| destroy(array)),
    api!(hipArrayGetInfo, "5.6", Full, |channels: Pointer<Channels>,
                                        extent: Pointer<Extent3D>,
                                        flags: Pointer<u32>,
                                        array: ArrayHandle| {
        let array = array.resolve()?;
        let Descriptor3D { width, height, depth, .. } = array.descriptor;
        channels.write_unless_null(array.header.desc)?;
        extent.write_unless_null(Extent3D { width, height, depth })?;
        flags.write_unless_null(array.descriptor.flags)
    }),
    api!(hipGetChannelDesc, "4.2", Full, |channels: Pointer<Channels>, array: ArrayHandle| {
        channels.write_with(|| Ok(array.resolve()?.header.desc))
    }),
    api!(hipArrayGetDescriptor, "5.6", Full, |descriptor: Pointer<Descriptor2D>, array: ArrayHandle| {
        let Descriptor3D { width, height, format, num_channels, .. } = array.resolve()?.descriptor;
        descriptor.write(Descriptor2D { width, height, format, num_channels })
    }),
    api!(hipArray3DGetDescriptor, "5.6", Full, |descriptor: Pointer<Descriptor3D>, array: ArrayHandle| {
        descriptor.write(array.resolve()?.descriptor)
    }),
    api!(hipMallocMipmappedArray, "4.2", Full, |mipmap: Pointer<MipmapHandle>,
                                                channels: Pointer<Channels>,
                                                extent: Extent3D,
                                                levels: u32,
                                                flags: u32| {
        mipmap.write_with(|| create_mipmap(descriptor_of(channels.read()?, extent, flags)?, levels))
    }),
    api!(hipMipmappedArrayCreate, "4.2", Full, |mipmap: Pointer<MipmapHandle>,
                                                descriptor: Pointer<Descriptor3D>,
                                                levels: u32| {
        mipmap.write_with(|| create_mipmap(descriptor.read()?, levels))
    }),
    api!(hipFreeMipmappedArray, "4.2", Full, |mipmap: MipmapHandle| release_all(&MIPMAPS.remove(mipmap.0)?)),
    api!(hipMipmappedArrayDestroy, "4.2", Full, |mipmap: MipmapHandle| release_all(
        &MIPMAPS.remove(mipmap.0)?
    )),
    api!(
        hipGetMipmappedArrayLevel,
        "4.2",
        Full,
        |array: Pointer<ArrayHandle>, mipmap: MipmapHandle, level: u32| {
            array.write(level_of(mipmap, level)?)
        }
    ),
    api!(
        hipMipmappedArrayGetLevel,
        "4.2",
        Full,
        |array: Pointer<ArrayHandle>, mipmap: MipmapHandle, level: u32| {
            array.write(level_of(mipmap, level)?)
        }
    ),
];

impl ArrayHandle {
    pub fn resolve(self) -> Result<Arc<Array>> {
        ARRAYS.get(self.0)
    }
}

impl Array {
    pub fn element_bytes(&self) -> usize {
        element_bytes(self.header.desc)
    }

    pub fn extent(&self) -> Extent {
        extent_of(self.descriptor, self.header.desc)
    }

    pub fn region(&self) -> Region {
        let Extent { row_bytes, rows, .. } = self.extent();
        Region { address: self.memory.address, row_pitch: row_bytes, slice_pitch: row_bytes * rows }
    }
}

pub fn is_array(handle: Address) -> bool {
    ARRAYS.find(handle).is_some()
}

fn element_bytes(Channels { x, y, z, w, .. }: Channels) -> usize {
    (x + y + z + w) as usize / 8
}

fn extent_of(Descriptor3D { width, height, depth, .. }: Descriptor3D, channels: Channels) -> Extent {
    let row_bytes = (width * element_bytes(channels)) as u64;
    Extent { row_bytes, rows: height.max(1) as u64, slices: depth.max(1) as u64 }
}

fn descriptor_of(
    channels: Channels,
    Extent3D { width, height, depth }: Extent3D,
    flags: u32,
) -> Result<Descriptor3D> {
    let bits = [channels.x, channels.y, channels.z, channels.w];
    let count = bits.iter().take_while(|&&size| size == channels.x).count();
    let format = FORMATS.iter().find(|&&(_, kind, size)| (kind, size) == (channels.f, channels.x));
    match format.filter(|_| bits[count..].iter().all(|&size| size == 0)) {
        Some(&(format, ..)) => {
            Ok(Descriptor3D { width, height, depth, format, num_channels: count as u32, flags })
        }
        None => {
            Err(error!(InvalidValue, "{channels:?} is not a format: channels are equal, of 8, 16 or 32 bits"))
        }
    }
}

/// Fails if no array can have this descriptor.
fn channels_of(descriptor: Descriptor3D) -> Result<Channels> {
    let Descriptor3D { width, height, depth, format, num_channels, flags } = descriptor;
    let found = FORMATS.iter().find(|row| row.0 == format);
    let &(_, f, bits) = found.ok_or_else(|| error!(InvalidValue, "{format} is not a hipArray_Format"))?;
    ensure!(
        matches!(num_channels, 1 | 2 | 4),
        InvalidValue,
        "an array has 1, 2 or 4 channels, not {num_channels}"
    );
    ensure!(
        flags & !(SHAPE_FLAGS | hipArraySurfaceLoadStore) == 0,
        InvalidValue,
        "{flags:#x} holds a flag that arrays do not have"
    );
    let has_shape = match flags & SHAPE_FLAGS {
        hipArrayDefault => height > 0 || depth == 0,
        hipArrayLayered => depth > 0,
        hipArrayTextureGather => height > 0 && depth == 0,
        hipArrayCubemap => width == height && depth == CUBE_FACES,
        both => {
            both == hipArrayLayered | hipArrayCubemap
                && width == height
                && depth > 0
                && depth % CUBE_FACES == 0
        }
    };
    ensure!(
        width > 0 && has_shape,
        InvalidValue,
        "no array with these flags is {width} by {height} by {depth}"
    );
    ensure!(
        width.max(height).max(depth) <= MAX_ELEMENTS_ON_AN_AXIS,
        InvalidValue,
        "an array has at most {MAX_ELEMENTS_ON_AN_AXIS} elements on an axis"
    );
    let [x, y, z, w] = [0, 1, 2, 3].map(|channel| if channel < num_channels { bits } else { 0 });
    Ok(Channels { x, y, z, w, f })
}

fn create(descriptor: Descriptor3D, is_level: bool) -> Result<ArrayHandle> {
    let context = current_context()?;
    let desc = channels_of(descriptor)?;
    capture::on_unsafe_call()?;
    let bytes = extent_of(descriptor, desc).bytes();
    let data = context.device().allocate(MemoryKind::Device, bytes)?;
    let owner = Some(Arc::new(OwnedBy("an array; use hipFreeArray")) as _);
    let memory =
        memory::insert(Allocation { owner, ..Allocation::new(context, MemoryKind::Device, data, bytes) })?;
    let Descriptor3D { format, num_channels, .. } = descriptor;
    let [width, height, depth] =
        [descriptor.width, descriptor.height, descriptor.depth].map(|size| size as u32);
    let header =
        ArrayHeader { data, desc, width, height, depth, format, num_channels, ..ArrayHeader::zeroed() };
    let array = Arc::new(Array { header, descriptor, memory, is_level });
    let handle = std::ptr::from_ref(&array.header) as u64;
    ARRAYS.insert_at(handle, array);
    Ok(ArrayHandle(handle))
}

fn destroy(handle: ArrayHandle) -> Result<()> {
    capture::on_unsafe_call()?;
    let code = if handle.0 == 0 { ErrorCode::InvalidValue } else { ErrorCode::ContextIsDestroyed };
    let array = handle.resolve().map_err(|error| error.with_code(code))?;
    ensure!(!array.is_level, InvalidValue, "the array is a level of a mipmapped array; free that");
    release_all(&[handle])
}

fn release_all(handles: &[ArrayHandle]) -> Result<()> {
    handles.iter().try_for_each(|handle| {
        handle.resolve()?.memory.context.wait_idle()?;
        memory::release(&ARRAYS.remove(handle.0)?.memory)
    })
}

pub fn destroy_all(context: &Context) {
    for array in ARRAYS.remove_where(|array| array.memory.context == context) {
        // This cannot fail, since nothing but the array frees its memory.
        let _ = memory::release(&array.memory);
    }
    MIPMAPS.remove_where(|levels| !is_array(levels[0].0));
}

fn create_mipmap(base: Descriptor3D, levels: u32) -> Result<MipmapHandle> {
    channels_of(base)?;
    let has_layers = base.flags & (hipArrayLayered | hipArrayCubemap) != 0;
    let max_levels = base.width.max(base.height).max(if has_layers { 0 } else { base.depth }).ilog2() + 1;
    ensure!(levels <= max_levels, InvalidValue, "an array of this size has at most {max_levels} levels");
    let mut arrays = Vec::new();
    for level in 0..levels.max(1) {
        let halve = |size: usize| if size == 0 { 0 } else { (size >> level).max(1) };
        let depth = if has_layers { base.depth } else { halve(base.depth) };
        match create(
            Descriptor3D { width: halve(base.width), height: halve(base.height), depth, ..base },
            true,
        ) {
            Ok(array) => arrays.push(array),
            Err(error) => return release_all(&arrays).and(Err(error)),
        }
    }
    Ok(MipmapHandle(MIPMAPS.insert(arrays.into())))
}

fn level_of(mipmap: MipmapHandle, level: u32) -> Result<ArrayHandle> {
    let levels = MIPMAPS.get(mipmap.0)?;
    levels
        .get(level as usize)
        .copied()
        .ok_or_else(|| error!(InvalidValue, "there are {} levels", levels.len()))
}
