//! The structures that several families of calls share.

use coxa_runtime::{Location, Result, error};

use crate::api::array::ArrayHandle;
use crate::caller::Address;
use crate::thread::context_at;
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
}

impl From<Dim3> for [u32; 3] {
    fn from(Dim3 { x, y, z }: Dim3) -> Self {
        [x, y, z]
    }
}

impl MemoryLocation {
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
