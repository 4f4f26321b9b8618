//! The structures by which the driver-style, peer and batch calls describe a copy.

use coxa_runtime::{Result, ensure, error};

use crate::api::array::ArrayHandle;
use crate::api::copy::{Copy, DEVICE_TO_DEVICE, INFERRED, When, between_peers};
use crate::api::copy_box::{Side, checked_box, common_element_bytes};
use crate::caller::{Address, Plain, Pointer};
use crate::types::{Copy3D, MemoryType, PitchedPointer, Position, Volume};
use crate::{Major, call};

c_structs! {
    struct DriverCopy2D = "hip_Memcpy2D" {
        src_x_in_bytes: usize,
        src_y: usize,
        src_memory_type: u32,
        src_host: Address,
        src_device: Address,
        src_array: ArrayHandle,
        src_pitch: usize,
        dst_x_in_bytes: usize,
        dst_y: usize,
        dst_memory_type: u32,
        dst_host: Address,
        dst_device: Address,
        dst_array: ArrayHandle,
        dst_pitch: usize,
        width_in_bytes: usize,
        height: usize,
    }

    /// The fields that `HIP_MEMCPY3D` has for each side.
    struct DriverSide = "" {
        corner: Position,
        level: usize,
        memory_type: u32,
        host: Address,
        device: Address,
        array: ArrayHandle,
        pitch: usize,
        rows: usize,
    }

    struct DriverCopy3D = "HIP_MEMCPY3D" {
        source: DriverSide,
        target: DriverSide,
        size: Volume,
    }

    struct OldDriverSide = "" {
        corner: [u32; 3],
        level: u32,
        memory_type: u32,
        host: Address,
        device: Address,
        array: ArrayHandle,
        pitch: u32,
        rows: u32,
    }

    struct OldDriverCopy3D = "5:HIP_MEMCPY3D" {
        source: OldDriverSide,
        target: OldDriverSide,
        size: [u32; 3],
    }

    /// HIP 7's `hipMemcpy3DPeerParms`.
    struct PeerCopy = "" {
        src_array: ArrayHandle,
        src_pos: Position,
        src_ptr: PitchedPointer,
        src_device: i32,
        dst_array: ArrayHandle,
        dst_pos: Position,
        dst_ptr: PitchedPointer,
        dst_device: i32,
        extent: Volume,
    }

    /// HIP 7's `hipMemcpy3DOperand`: a pointer with its row length and layer height, or an array with a corner.
    struct Operand = "" {
        kind: u32,
        base: Address,
        numbers: [usize; 3],
    }

    /// HIP 7's `hipMemcpy3DBatchOp`. All its sizes count elements.
    struct BatchCopy = "" {
        source: Operand,
        target: Operand,
        extent: Volume,
        access_order: u32,
        flags: u32,
    }
}

impl DriverCopy2D {
    pub fn widen(self) -> DriverCopy3D {
        let side = |[x, y]: [usize; 2], memory_type, [host, device]: [Address; 2], array, pitch| DriverSide {
            corner: Position { x, y, z: 0 },
            memory_type,
            host,
            device,
            array,
            pitch,
            ..DriverSide::zeroed()
        };
        DriverCopy3D {
            source: side(
                [self.src_x_in_bytes, self.src_y],
                self.src_memory_type,
                [self.src_host, self.src_device],
                self.src_array,
                self.src_pitch,
            ),
            target: side(
                [self.dst_x_in_bytes, self.dst_y],
                self.dst_memory_type,
                [self.dst_host, self.dst_device],
                self.dst_array,
                self.dst_pitch,
            ),
            size: Volume { width: self.width_in_bytes, height: self.height, depth: 1 },
        }
    }
}

impl DriverCopy3D {
    /// HIP 5's form has 32-bit numbers.
    pub fn read(pointer: Pointer<Self>) -> Result<Self> {
        if call::major() >= Major::Hip6 {
            return pointer.read();
        }
        let old: OldDriverCopy3D = pointer.cast().read()?;
        let side = |OldDriverSide { corner, level, memory_type, host, device, array, pitch, rows }| {
            let [x, y, z] = corner.map(|number| number as usize);
            let [level, pitch, rows] = [level, pitch, rows].map(|number| number as usize);
            DriverSide { corner: Position { x, y, z }, level, memory_type, host, device, array, pitch, rows }
        };
        let [width, height, depth] = old.size.map(|number| number as usize);
        Ok(Self { source: side(old.source), target: side(old.target), size: Volume { width, height, depth } })
    }

    pub fn check(&self) -> Result<Copy> {
        checked_box(self.target.resolve()?, self.source.resolve()?, self.size, INFERRED)
    }
}

impl DriverSide {
    fn resolve(self) -> Result<Side> {
        let Self { corner, array, pitch, rows, .. } = self;
        let address = match MemoryType::from_number(self.memory_type)? {
            MemoryType::Array => {
                ensure!(array.0 != 0, InvalidValue, "the array is null");
                return Ok(Side::Array { array, corner });
            }
            MemoryType::Host => self.host,
            _ => self.device,
        };
        Ok(Side::Pitched { address, pitch, rows, corner })
    }
}

impl PeerCopy {
    pub fn submit(self, when: When) -> Result<()> {
        let Self { src_array, src_pos, src_ptr, dst_array, dst_pos, dst_ptr, extent, .. } = self;
        let copy = Copy3D {
            src_array,
            src_pos,
            src_ptr,
            dst_array,
            dst_pos,
            dst_ptr,
            extent,
            kind: DEVICE_TO_DEVICE,
        };
        between_peers(self.dst_device, self.src_device, when, copy.check())
    }
}

const POINTER_OPERAND: u32 = 1;
const ARRAY_OPERAND: u32 = 2;

impl BatchCopy {
    pub fn check(&self) -> Result<Copy> {
        let operands = [self.target, self.source];
        let arrays =
            operands.map(|operand| ArrayHandle(if operand.kind == ARRAY_OPERAND { operand.base } else { 0 }));
        let element_bytes = common_element_bytes(arrays)?;
        let side = |Operand { kind, base, numbers: [first, second, third] }| {
            let bytes = first.saturating_mul(element_bytes);
            match kind {
                POINTER_OPERAND => Ok(Side::Pitched {
                    address: base,
                    pitch: bytes,
                    rows: second,
                    corner: Position::zeroed(),
                }),
                ARRAY_OPERAND => Ok(Side::Array {
                    array: ArrayHandle(base),
                    corner: Position { x: bytes, y: second, z: third },
                }),
                _ => Err(error!(InvalidValue, "{kind} is not a hipMemcpy3DOperandType")),
            }
        };
        let size = Volume { width: self.extent.width.saturating_mul(element_bytes), ..self.extent };
        checked_box(side(self.target)?, side(self.source)?, size, INFERRED)
    }
}
