//! The numbers and structures that several families of calls share.

use coxa_runtime::{Context, ErrorCode, Location, Protection, Result, ensure, error};

use crate::api::array::ArrayHandle;
use crate::caller::Address;
use crate::thread::{context_at, contexts};
use crate::{AbiVersion, call};

c_numbers! {
    u32 {
        hipMemAllocationTypePinned = 1,
        hipMemHandleTypeNone = 0,
        hipMemHandleTypePosixFileDescriptor = 1,
        hipMemLocationTypeDevice = 1,
        hipMemLocationTypeHost = 2,
        hipMemLocationTypeHostNuma = 3,
        hipMemLocationTypeHostNumaCurrent = 4,
        hipMemAccessFlagsProtNone = 0,
        hipMemAccessFlagsProtRead = 1,
        hipMemAccessFlagsProtReadWrite = 3,
    }
    u32 {
        hipMemAttachGlobal = 0x1,
        hipMemAttachHost = 0x2,
        hipMemAttachSingle = 0x4,
    }
    u32 {
        hipLaunchAttributeAccessPolicyWindow = 1,
        hipLaunchAttributeCooperative = 2,
        hipLaunchAttributeSynchronizationPolicy = 3,
        hipLaunchAttributePriority = 8,
        hipLaunchAttributeMemSyncDomainMap = 9,
        hipLaunchAttributeMemSyncDomain = 10,
    }
    i32 {
        hipCpuDeviceId = -1,
        hipInvalidDeviceId = -2,
    }
    u32 in [6, 7] {
        hipMemoryTypeHost = 1,
        hipMemoryTypeDevice = 2,
        hipMemoryTypeManaged = 3,
        hipMemoryTypeArray = 10,
        hipMemoryTypeUnified = 11,
    }
}

mod hip5 {
    c_numbers! {
        u32 in [5] {
            hipMemoryTypeHost = 0,
            hipMemoryTypeDevice = 1,
            hipMemoryTypeArray = 2,
            hipMemoryTypeUnified = 3,
        }
    }

    /// Added after 5.2, whose headers are the ones tested.
    pub const hipMemoryTypeManaged: u32 = 4;
}

c_structs! {
    struct Dim3 = "dim3" {
        x: u32,
        y: u32,
        z: u32,
    }

    /// The width counts elements where an array takes part, and bytes otherwise.
    struct Extent3D = "hipExtent" {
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
        extent: Extent3D,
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

/// Reads a `hipMemAllocationHandleType`.
pub fn wants_export(handle_type: u32) -> Result<bool> {
    /// Each type of handle, of any system, is a bit below this.
    const END: u32 = 16;
    if handle_type >= END {
        // AMD's runtime does not look, so programs leave the field unset.
        coxa_runtime::diagnostics::print_warning(format_args!(
            "{handle_type} is no type of handle, and is taken as none; is the field uninitialised?"
        ));
        return Ok(false);
    }
    ensure!(
        matches!(handle_type, hipMemHandleTypeNone | hipMemHandleTypePosixFileDescriptor),
        NotSupported,
        "handles of type {handle_type} do not exist on Linux"
    );
    Ok(handle_type == hipMemHandleTypePosixFileDescriptor)
}

/// The `hipMemAccessFlags` value.
pub fn access_flags(access: Protection) -> u32 {
    match access {
        Protection::None => hipMemAccessFlagsProtNone,
        Protection::Read => hipMemAccessFlagsProtRead,
        Protection::ReadWrite => hipMemAccessFlagsProtReadWrite,
    }
}

impl AccessRequest {
    pub fn resolve(&self) -> Result<(&'static Context, Protection)> {
        ensure!(
            self.location.r#type == hipMemLocationTypeDevice,
            InvalidValue,
            "the location must be a device"
        );
        let context = context_at(self.location.id)?;
        let access = match self.flags {
            hipMemAccessFlagsProtNone => Protection::None,
            hipMemAccessFlagsProtRead => Protection::Read,
            hipMemAccessFlagsProtReadWrite => Protection::ReadWrite,
            other => return Err(error!(InvalidValue, "{other} is not a hipMemAccessFlags")),
        };
        Ok((context, access))
    }
}

impl MemoryLocation {
    pub fn of(context: &Context) -> Self {
        Self { r#type: hipMemLocationTypeDevice, id: context.index() as i32 }
    }

    /// The device for memory of a `hipMemAllocationType`.
    pub fn for_allocation(self, kind: u32) -> Result<&'static Context> {
        ensure!(
            kind == hipMemAllocationTypePinned,
            InvalidValue,
            "the type must be hipMemAllocationTypePinned"
        );
        ensure!(self.r#type == hipMemLocationTypeDevice, InvalidValue, "the location must be a device");
        contexts()?;
        context_at(self.id).map_err(|error| error.with_code(ErrorCode::InvalidValue))
    }

    pub fn resolve(self) -> Result<Location> {
        match self.r#type {
            hipMemLocationTypeDevice => Ok(Location::Device(context_at(self.id)?.index())),
            hipMemLocationTypeHost | hipMemLocationTypeHostNuma | hipMemLocationTypeHostNumaCurrent => {
                Ok(Location::Host)
            }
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
        let (in_hip5, later) = match self {
            Self::Host => (hip5::hipMemoryTypeHost, hipMemoryTypeHost),
            Self::Device => (hip5::hipMemoryTypeDevice, hipMemoryTypeDevice),
            Self::Array => (hip5::hipMemoryTypeArray, hipMemoryTypeArray),
            Self::Unified => (hip5::hipMemoryTypeUnified, hipMemoryTypeUnified),
            Self::Managed => (hip5::hipMemoryTypeManaged, hipMemoryTypeManaged),
        };
        if call::abi_version() == AbiVersion::Hip5 { in_hip5 } else { later }
    }

    pub fn from_number(number: u32) -> Result<Self> {
        let all = [Self::Host, Self::Device, Self::Array, Self::Unified, Self::Managed];
        let found = all.into_iter().find(|kind| kind.number() == number);
        found.ok_or_else(|| error!(InvalidValue, "{number} is not a hipMemoryType"))
    }
}
