//! Arrays and mipmapped arrays. They are plain rows of device memory.

use std::sync::Arc;

use bytemuck::Zeroable;
use coxa_runtime::memory::{self, OwnedBy};
use coxa_runtime::{Allocation, Context, ErrorCode, Extent, Handles, MemoryKind, Region, Result};
use coxa_runtime::{capture, ensure, error};

use crate::Entry;
use crate::Support::Full;
use crate::api::channels::Channels;
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::types::Extent3D;

handle_type!(ArrayHandle);
handle_type!(MipmapHandle);

c_numbers! {
    u32 {
        hipArrayDefault = 0x0,
        hipArrayLayered = 0x1,
        hipArraySurfaceLoadStore = 0x2,
        hipArrayCubemap = 0x4,
        hipArrayTextureGather = 0x8,
    }
}

c_structs! {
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

    /// The same holds for a mipmapped array, in every version. HIP 5 lacks the last field.
    struct MipmapHeader = "hipMipmappedArray" in [6, 7] {
        data: Address,
        desc: Channels,
        r#type: u32,
        width: u32,
        height: u32,
        depth: u32,
        min_mipmap_level: u32,
        max_mipmap_level: u32,
        flags: u32,
        format: u32,
        num_channels: u32,
    }
}

const SHAPE_FLAGS: u32 = hipArrayLayered | hipArrayCubemap | hipArrayTextureGather;
pub const CUBE_FACES: usize = 6;
/// AMD's limits on the width and the height, and on the depth or the layers.
pub const MAX_SIDE: usize = 16384;
pub const MAX_DEPTH: usize = 8192;

pub struct Array {
    header: ArrayHeader,
    descriptor: Descriptor3D,
    memory: Arc<Allocation>,
    is_level: bool,
}

struct Mipmap {
    header: MipmapHeader,
    levels: Vec<ArrayHandle>,
}

static ARRAYS: Handles<Arc<Array>> =
    Handles::new("array", ErrorCode::InvalidHandle, ErrorCode::InvalidHandle);
static MIPMAPS: Handles<Arc<Mipmap>> =
    Handles::new("mipmapped array", ErrorCode::InvalidValue, ErrorCode::ContextIsDestroyed);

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
    api!(hipFreeMipmappedArray, "4.2", Full, |mipmap: MipmapHandle| release_all(
        &MIPMAPS.remove(mipmap.0)?.levels
    )),
    api!(hipMipmappedArrayDestroy, "4.2", Full, |mipmap: MipmapHandle| release_all(
        &MIPMAPS.remove(mipmap.0)?.levels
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

    /// In the description of a texture or a surface, a bad handle is a bad value.
    pub fn resolve_as_resource(self) -> Result<Arc<Array>> {
        self.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue))
    }
}

impl MipmapHandle {
    pub fn levels(self) -> Result<Vec<Arc<Array>>> {
        let mipmap = MIPMAPS.get(self.0).map_err(|error| error.with_code(ErrorCode::InvalidValue))?;
        mipmap.levels.iter().map(|level| level.resolve()).collect()
    }
}

impl Array {
    pub fn channels(&self) -> Channels {
        self.header.desc
    }

    pub fn flags(&self) -> u32 {
        self.descriptor.flags
    }

    pub fn element_bytes(&self) -> usize {
        self.channels().bytes()
    }

    /// In elements, rows and slices.
    pub fn sizes(&self) -> [usize; 3] {
        [self.descriptor.width, self.descriptor.height, self.descriptor.depth].map(|size| size.max(1))
    }

    /// Layers and a cube's faces are not an axis.
    pub fn axes(&self) -> u32 {
        let Descriptor3D { height, depth, .. } = self.descriptor;
        1 + u32::from(height > 0) + u32::from(depth > 0 && !has_layers(self.descriptor))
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

fn has_layers(descriptor: Descriptor3D) -> bool {
    descriptor.flags & (hipArrayLayered | hipArrayCubemap) != 0
}

fn extent_of(Descriptor3D { width, height, depth, .. }: Descriptor3D, channels: Channels) -> Extent {
    let row_bytes = (width * channels.bytes()) as u64;
    Extent { row_bytes, rows: height.max(1) as u64, slices: depth.max(1) as u64 }
}

fn descriptor_of(
    channels: Channels,
    Extent3D { width, height, depth }: Extent3D,
    flags: u32,
) -> Result<Descriptor3D> {
    let (format, num_channels) = channels.format()?;
    Ok(Descriptor3D { width, height, depth, format, num_channels, flags })
}

/// Fails if no array can have this descriptor.
fn channels_of(descriptor: Descriptor3D) -> Result<Channels> {
    let Descriptor3D { width, height, depth, format, num_channels, flags } = descriptor;
    let channels = Channels::of(format, num_channels)?;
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
        width.max(height) <= MAX_SIDE && depth <= MAX_DEPTH,
        InvalidValue,
        "{width} by {height} by {depth} is over an array's limit, {MAX_SIDE} by {MAX_SIDE} by {MAX_DEPTH}"
    );
    Ok(channels)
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
    MIPMAPS.remove_where(|mipmap| !is_array(mipmap.levels[0].0));
}

fn create_mipmap(base: Descriptor3D, levels: u32) -> Result<MipmapHandle> {
    channels_of(base)?;
    let has_layers = has_layers(base);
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
    let ArrayHeader { data, desc, width, height, depth, format, num_channels, .. } =
        arrays[0].resolve()?.header;
    let header = MipmapHeader {
        data,
        desc,
        width,
        height,
        depth,
        format,
        num_channels,
        flags: base.flags,
        max_mipmap_level: levels,
        ..MipmapHeader::zeroed()
    };
    let mipmap = Arc::new(Mipmap { header, levels: arrays });
    let handle = std::ptr::from_ref(&mipmap.header) as u64;
    MIPMAPS.insert_at(handle, mipmap);
    Ok(MipmapHandle(handle))
}

fn level_of(mipmap: MipmapHandle, level: u32) -> Result<ArrayHandle> {
    let levels = &MIPMAPS.get(mipmap.0).map_err(|error| error.with_code(ErrorCode::InvalidHandle))?.levels;
    levels
        .get(level as usize)
        .copied()
        .ok_or_else(|| error!(InvalidValue, "there are {} levels", levels.len()))
}
