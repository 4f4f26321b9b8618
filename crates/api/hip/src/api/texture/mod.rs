//! Texture objects and surface objects. An object's handle is the address of its descriptors in device memory.

mod descriptor;
pub mod reference;
mod types;

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Zeroable;
use coxa_isa::Feature;
use coxa_runtime::memory::{self, OwnedBy};
use coxa_runtime::{Allocation, Command, Context, ErrorCode, Handles, Lock, MemoryKind, Provenance};
use coxa_runtime::{Result, Transfer, ensure};

use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::array::{ArrayHandle, hipArraySurfaceLoadStore};
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use descriptor::{Descriptors, Image};
pub use descriptor::{MAX_LINEAR_BYTES, MAX_PITCHED_SIDE};
use types::*;

handle_type!(TextureHandle);
handle_type!(SurfaceHandle);

/// How many destroyed objects keep their memory, on a device that would let a kernel read it once it is freed.
const QUARANTINE_LENGTH: usize = 256;
const NO_BORDER_COLOR: &str = "the border is zero whatever its colour is set to, as on AMD's runtime";

struct Texture {
    memory: Arc<Allocation>,
    resource: Resource,
    sampling: Sampling,
    view: View,
    /// If a reference owns it: how many bytes before the program's pointer its memory starts.
    binding: Option<usize>,
}

static TEXTURES: Handles<Arc<Texture>> =
    Handles::new("texture object", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
static SURFACES: Handles<Arc<Allocation>> =
    Handles::new("surface object", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
static QUARANTINE: Lock<VecDeque<Arc<Allocation>>> = Lock::new(VecDeque::new());

pub const ENTRIES: &[Entry] = &[
    api!(
        hipCreateTextureObject,
        "4.2",
        Note(NO_BORDER_COLOR),
        |texture: Pointer<TextureHandle>,
         resource: Pointer<Resource>,
         sampling: Pointer<Sampling>,
         view: Pointer<View>| {
            texture.write_with(|| create(resource.read()?, sampling.read()?, optional(view)?, None))
        }
    ),
    api!(
        hipTexObjectCreate,
        "4.2",
        Note(NO_BORDER_COLOR),
        |texture: Pointer<TextureHandle>,
         resource: Pointer<DriverResource>,
         sampling: Pointer<DriverSampling>,
         view: Pointer<View>| {
            let resource = Resource::from_driver(resource.read()?)?;
            let sampling = Sampling::from_driver(sampling.read()?);
            texture.write_with(|| create(resource, sampling, optional(view)?, None))
        }
    ),
    api!(hipDestroyTextureObject, "4.2", Full, |texture: TextureHandle| texture.destroy()),
    api!(hipTexObjectDestroy, "4.2", Full, |texture: TextureHandle| texture.destroy()),
    api!(
        hipGetTextureObjectResourceDesc,
        "4.2",
        Full,
        |resource: Pointer<Resource>, texture: TextureHandle| {
            resource.write(TEXTURES.get(texture.0)?.resource)
        }
    ),
    api!(
        hipGetTextureObjectTextureDesc,
        "4.2",
        Full,
        |sampling: Pointer<Sampling>, texture: TextureHandle| {
            sampling.write(TEXTURES.get(texture.0)?.sampling)
        }
    ),
    api!(hipGetTextureObjectResourceViewDesc, "4.2", Full, |view: Pointer<View>, texture: TextureHandle| {
        view.write(TEXTURES.get(texture.0)?.view)
    }),
    api!(
        hipTexObjectGetResourceDesc,
        "4.2",
        Full,
        |resource: Pointer<DriverResource>, texture: TextureHandle| {
            resource.write(TEXTURES.get(texture.0)?.resource.for_driver()?)
        }
    ),
    api!(
        hipTexObjectGetTextureDesc,
        "4.2",
        Full,
        |sampling: Pointer<DriverSampling>, texture: TextureHandle| {
            sampling.write(TEXTURES.get(texture.0)?.sampling.for_driver())
        }
    ),
    api!(
        hipTexObjectGetResourceViewDesc,
        "4.2",
        Full,
        |view: Pointer<DriverView>, texture: TextureHandle| {
            view.write(DriverView { view: TEXTURES.get(texture.0)?.view, reserved: [0; 16] })
        }
    ),
    api!(
        hipCreateSurfaceObject,
        "4.2",
        Full,
        |surface: Pointer<SurfaceHandle>, resource: Pointer<Resource>| {
            surface.write_with(|| create_surface(resource.read()?))
        }
    )
    .aliases(&["_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc"]),
    api!(hipDestroySurfaceObject, "4.2", Full, |surface: SurfaceHandle| {
        if surface.0 == 0 { Ok(()) } else { retire(&SURFACES.remove(surface.0)?) }
    })
    .aliases(&["_Z23hipDestroySurfaceObjectP13__hip_surface"]),
];

impl TextureHandle {
    fn destroy(self) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { retire(&TEXTURES.remove(self.0)?.memory) }
    }
}

pub fn destroy_all(context: &Context) {
    let textures = TEXTURES.remove_where(|texture| texture.memory.context == context);
    let surfaces = SURFACES.remove_where(|memory| memory.context == context);
    for memory in textures.iter().map(|texture| &texture.memory).chain(&surfaces) {
        // This cannot fail, since nothing but the object frees its memory.
        let _ = memory::release(memory);
    }
    let destroyed = {
        let mut quarantine = QUARANTINE.lock();
        let (own, others): (VecDeque<_>, _) =
            quarantine.drain(..).partition(|memory| memory.context == context);
        *quarantine = others;
        own
    };
    destroyed.iter().for_each(give_back);
}

fn optional(view: Pointer<View>) -> Result<Option<View>> {
    (!view.is_null()).then(|| view.read()).transpose()
}

/// The current device, if the card that it stands for has textures.
fn context_with_images() -> Result<&'static Context> {
    let context = current_context()?;
    let target = context.properties().target;
    ensure!(target.has(Feature::ImageInsts), NotSupported, "{target} has no textures or surfaces");
    Ok(context)
}

fn create(
    resource: Resource,
    sampling: Sampling,
    view: Option<View>,
    binding: Option<usize>,
) -> Result<TextureHandle> {
    let context = context_with_images()?;
    let image = Image::new(resource, view)?;
    ensure!(
        resource.res_type != hipResourceTypeMipmappedArray || sampling.normalized_coords != 0,
        InvalidValue,
        "a mipmapped texture needs normalizedCoords"
    );
    let descriptors = image.as_texture(sampling, context.properties().target)?;
    let provenance = if binding.is_some() { Provenance::Internal } else { Provenance::Allocated };
    let memory =
        store(context, &image, descriptors, provenance, "a texture object; use hipDestroyTextureObject")?;
    let handle = memory.address;
    TEXTURES.insert_at(
        handle,
        Arc::new(Texture { memory, resource, sampling, view: view.unwrap_or(View::zeroed()), binding }),
    );
    Ok(TextureHandle(handle))
}

fn create_surface(resource: Resource) -> Result<SurfaceHandle> {
    let context = context_with_images()?;
    ensure!(resource.res_type == hipResourceTypeArray, InvalidValue, "a surface's resource must be an array");
    let flags = ArrayHandle(resource.handle).resolve_as_resource()?.flags();
    let can_store = flags == 0 || flags & hipArraySurfaceLoadStore != 0;
    ensure!(can_store, InvalidValue, "the array was made with other flags than hipArraySurfaceLoadStore");
    let image = Image::new(resource, None)?;
    let owner = "a surface object; use hipDestroySurfaceObject";
    let memory = store(context, &image, image.as_surface(), Provenance::Allocated, owner)?;
    SURFACES.insert_at(memory.address, memory.clone());
    Ok(SurfaceHandle(memory.address))
}

fn store(
    context: &'static Context,
    image: &Image,
    descriptors: Descriptors,
    provenance: Provenance,
    owner: &'static str,
) -> Result<Arc<Allocation>> {
    let bytes = image.object_bytes();
    let address = context.device().allocate(MemoryKind::Device, bytes)?;
    let owner = Some(Arc::new(OwnedBy(owner)) as _);
    let memory = memory::insert(Allocation {
        owner,
        provenance,
        ..Allocation::new(context, MemoryKind::Device, address, bytes)
    })?;
    match upload(context, address, &image.contents(descriptors, address)) {
        Ok(()) => Ok(memory),
        Err(error) => memory::release(&memory).and(Err(error)),
    }
}

fn upload(context: &'static Context, target: Address, bytes: &[u8]) -> Result<()> {
    context.run_unordered(Command::Copy(Transfer::linear(target, bytes.as_ptr() as u64, bytes.len() as u64)))
}

/// A kernel that uses the object afterwards fails: at its freed memory, or else at its cleared descriptors.
fn retire(memory: &Arc<Allocation>) -> Result<()> {
    let context = memory.context;
    context.wait_idle()?;
    let cleared = upload(context, memory.address, &vec![0; memory.bytes as usize]);
    if context.properties().capabilities.guards_freed_memory {
        return memory::release(memory).and(cleared);
    }
    memory::remove(memory)?;
    let oldest = {
        let mut quarantine = QUARANTINE.lock();
        quarantine.push_back(memory.clone());
        (quarantine.len() > QUARANTINE_LENGTH).then(|| quarantine.pop_front()).flatten()
    };
    oldest.iter().for_each(give_back);
    cleared
}

fn give_back(memory: &Arc<Allocation>) {
    memory.context.device().free(memory.kind, memory.address, memory.bytes);
}
