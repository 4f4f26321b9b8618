//! The structures that several families of calls share.

use coxa_runtime::{Access, Context, ErrorCode, Location, Result, ensure, error};

use crate::api::array::ArrayHandle;
use crate::caller::Address;
use crate::thread::{context_at, contexts};
use crate::{Major, call};

c_structs! {
    struct Dim3 = "dim3" {
        x: u32,
        y: u32,
        z: u32,
    }

    /// The width counts elements where an array takes part, and bytes otherwise.
    struct Volume = "hipExtent" {
        width: usize,
        height: usize,
        depth: usize,
    }

    struct Position = "hipPos" {
        x: usize,
        y: usize,
        z: usize,
    }

    struct PitchedPointer = "hipPitchedPtr" {
        ptr: Address,
        pitch: usize,
        xsize: usize,
        ysize: usize,
    }

    struct Copy3D = "hipMemcpy3DParms" {
        src_array: ArrayHandle,
        src_pos: Position,
        src_ptr: PitchedPointer,
        dst_array: ArrayHandle,
        dst_pos: Position,
        dst_ptr: PitchedPointer,
        extent: Volume,
        kind: u32,
    }

    struct MemoryLocation = "hipMemLocation" {
        r#type: u32,
        id: i32,
    }

    struct AccessRequest = "hipMemAccessDesc" {
        location: MemoryLocation,
        flags: u32,
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

/// `hipMemAllocationTypePinned`, `hipMemLocationTypeDevice` and `hipMemHandleTypePosixFileDescriptor`.
pub const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
pub const FILE_DESCRIPTOR: u32 = 1;

/// Reads a `hipMemAllocationHandleType`.
pub fn wants_export(handle_type: u32) -> Result<bool> {
    ensure!(
        handle_type <= FILE_DESCRIPTOR,
        NotSupported,
        "handles of type {handle_type} do not exist on Linux"
    );
    Ok(handle_type == FILE_DESCRIPTOR)
}

/// `hipMemAccessFlags`.
pub fn access_number(access: Access) -> u32 {
    match access {
        Access::None => 0,
        Access::Read => 1,
        Access::ReadWrite => 3,
    }
}

impl AccessRequest {
    pub fn resolve(&self) -> Result<(&'static Context, Access)> {
        ensure!(self.location.r#type == ON_DEVICE, InvalidValue, "the location must be a device");
        let all = [Access::None, Access::Read, Access::ReadWrite];
        let access = all.into_iter().find(|&access| access_number(access) == self.flags);
        let context = context_at(self.location.id)?;
        Ok((
            context,
            access.ok_or_else(|| error!(InvalidValue, "{} is not a hipMemAccessFlags", self.flags))?,
        ))
    }
}

impl MemoryLocation {
    pub fn of(context: &Context) -> Self {
        Self { r#type: ON_DEVICE, id: context.index() as i32 }
    }

    /// The device for memory of a `hipMemAllocationType`.
    pub fn for_allocation(self, kind: u32) -> Result<&'static Context> {
        ensure!(kind == PINNED, InvalidValue, "the type must be hipMemAllocationTypePinned");
        ensure!(self.r#type == ON_DEVICE, InvalidValue, "the location must be a device");
        contexts()?;
        context_at(self.id).map_err(|error| error.with_code(ErrorCode::InvalidValue))
    }

    pub fn resolve(self) -> Result<Location> {
        match self.r#type {
            1 => Ok(Location::Device(context_at(self.id)?.index())),
            2..=4 => Ok(Location::Host),
            other => Err(error!(InvalidValue, "{other} is not a hipMemLocationType")),
        }
    }
}

/// `hipMemoryType`, which HIP 6 renumbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryType {
    Host,
    Device,
    Array,
    Unified,
    Managed,
}

impl MemoryType {
    pub fn number(self) -> u32 {
        let (old, new) = match self {
            Self::Host => (0, 1),
            Self::Device => (1, 2),
            Self::Array => (2, 10),
            Self::Unified => (3, 11),
            Self::Managed => (4, 3),
        };
        if call::major() == Major::Hip5 { old } else { new }
    }

    pub fn from_number(number: u32) -> Result<Self> {
        let all = [Self::Host, Self::Device, Self::Array, Self::Unified, Self::Managed];
        let found = all.into_iter().find(|kind| kind.number() == number);
        found.ok_or_else(|| error!(InvalidValue, "{number} is not a hipMemoryType"))
    }
}
