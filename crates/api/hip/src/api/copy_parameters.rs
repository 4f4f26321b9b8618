//! The structures by which the driver-style, peer and batch calls describe a copy.

use bytemuck::Zeroable;
use coxa_runtime::{Result, ensure, error};

use crate::api::array::ArrayHandle;
use crate::api::copy::{CheckedCopy, SyncMode, between_peers, hipMemcpyDefault, hipMemcpyDeviceToDevice};
use crate::api::copy_strided::{CopySide, common_element_bytes, strided_copy};
use crate::caller::{Address, Pointer};
use crate::types::{Copy3D, Extent3D, MemoryType, PitchedPointer, Position};
use crate::{AbiVersion, call};

c_numbers! {
    u32 {
        hipMemcpyOperandTypePointer = 1,
        hipMemcpyOperandTypeArray = 2,
    }
}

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
    struct DriverSide = "HIP_MEMCPY3D" in [6, 7] with prefixes ["src", "dst"] {
        x_in_bytes: usize,
        y: usize,
        z: usize,
        lod: usize,
        memory_type: u32,
        host: Address,
        device: Address,
        array: ArrayHandle,
        pitch: usize,
        height: usize,
    }

    struct DriverCopy3D = "HIP_MEMCPY3D" in [6, 7] {
        source: DriverSide = "srcXInBytes..srcHeight",
        target: DriverSide = "dstXInBytes..dstHeight",
        size: Extent3D = "WidthInBytes..Depth",
    }

    struct Hip5DriverSide = "HIP_MEMCPY3D" in [5] with prefixes ["src", "dst"] {
        x_in_bytes: u32,
        y: u32,
        z: u32,
        lod: u32,
        memory_type: u32,
        host: Address,
        device: Address,
        array: ArrayHandle,
        pitch: u32,
        height: u32,
    }

    struct Hip5DriverCopy3D = "HIP_MEMCPY3D" in [5] {
        source: Hip5DriverSide = "srcXInBytes..srcHeight",
        target: Hip5DriverSide = "dstXInBytes..dstHeight",
        size: [u32; 3] = "WidthInBytes..Depth",
    }

    struct PeerCopy = "hipMemcpy3DPeerParms" {
        src_array: ArrayHandle,
        src_pos: Position,
        src_ptr: PitchedPointer,
        src_device: i32,
        dst_array: ArrayHandle,
        dst_pos: Position,
        dst_ptr: PitchedPointer,
        dst_device: i32,
        extent: Extent3D,
    }

    /// A union of a pointer with its row length and layer height, and an array with a corner.
    struct BatchOperand = "hipMemcpy3DOperand" {
        kind: u32 = "type",
        base: Address = "op.ptr.ptr" | "op.array.array",
        row_length_or_x: usize = "op.ptr.rowLength" | "op.array.offset.x",
        layer_height_or_y: usize = "op.ptr.layerHeight" | "op.array.offset.y",
        z: usize = "op.array.offset.z",
    }

    /// All its sizes count elements.
    struct BatchCopy = "hipMemcpy3DBatchOp" {
        source: BatchOperand = "src",
        target: BatchOperand = "dst",
        extent: Extent3D,
        src_access_order: u32,
        flags: u32,
    }
}

impl DriverCopy2D {
    pub fn widen(self) -> DriverCopy3D {
        DriverCopy3D {
            source: DriverSide {
                x_in_bytes: self.src_x_in_bytes,
                y: self.src_y,
                memory_type: self.src_memory_type,
                host: self.src_host,
                device: self.src_device,
                array: self.src_array,
                pitch: self.src_pitch,
                ..DriverSide::zeroed()
            },
            target: DriverSide {
                x_in_bytes: self.dst_x_in_bytes,
                y: self.dst_y,
                memory_type: self.dst_memory_type,
                host: self.dst_host,
                device: self.dst_device,
                array: self.dst_array,
                pitch: self.dst_pitch,
                ..DriverSide::zeroed()
            },
            size: Extent3D { width: self.width_in_bytes, height: self.height, depth: 1 },
        }
    }
}

impl DriverCopy3D {
    /// HIP 5's layout has 32-bit numbers.
    pub fn read(pointer: Pointer<Self>) -> Result<Self> {
        if call::abi_version() >= AbiVersion::Hip6 {
            return pointer.read();
        }
        let old: Hip5DriverCopy3D = pointer.cast().read()?;
        let side = |old: Hip5DriverSide| DriverSide {
            x_in_bytes: old.x_in_bytes as usize,
            y: old.y as usize,
            z: old.z as usize,
            lod: old.lod as usize,
            memory_type: old.memory_type,
            host: old.host,
            device: old.device,
            array: old.array,
            pitch: old.pitch as usize,
            height: old.height as usize,
        };
        let [width, height, depth] = old.size.map(|number| number as usize);
        Ok(Self {
            source: side(old.source),
            target: side(old.target),
            size: Extent3D { width, height, depth },
        })
    }

    pub fn resolve(&self) -> Result<CheckedCopy> {
        strided_copy(self.target.resolve()?, self.source.resolve()?, self.size, hipMemcpyDefault)
    }
}

impl DriverSide {
    fn resolve(self) -> Result<CopySide> {
        let Self { array, pitch, height: rows, .. } = self;
        let corner = Position { x: self.x_in_bytes, y: self.y, z: self.z };
        let address = match MemoryType::from_number(self.memory_type)? {
            MemoryType::Array => {
                ensure!(array.0 != 0, InvalidValue, "the array is null");
                return Ok(CopySide::Array { array, corner });
            }
            MemoryType::Host => self.host,
            _ => self.device,
        };
        Ok(CopySide::Pitched { address, pitch, rows, corner })
    }
}

impl PeerCopy {
    pub fn submit(self, mode: SyncMode) -> Result<()> {
        let Self { src_array, src_pos, src_ptr, dst_array, dst_pos, dst_ptr, extent, .. } = self;
        let copy = Copy3D {
            src_array,
            src_pos,
            src_ptr,
            dst_array,
            dst_pos,
            dst_ptr,
            extent,
            kind: hipMemcpyDeviceToDevice,
        };
        between_peers(self.dst_device, self.src_device, mode, copy.resolve())
    }
}

impl BatchCopy {
    pub fn resolve(&self) -> Result<CheckedCopy> {
        let operands = [self.target, self.source];
        let arrays = operands.map(|operand| {
            ArrayHandle(if operand.kind == hipMemcpyOperandTypeArray { operand.base } else { 0 })
        });
        let element_bytes = common_element_bytes(arrays)?;
        let side = |BatchOperand { kind, base, row_length_or_x, layer_height_or_y, z }| {
            let bytes = row_length_or_x.saturating_mul(element_bytes);
            match kind {
                hipMemcpyOperandTypePointer => Ok(CopySide::Pitched {
                    address: base,
                    pitch: bytes,
                    rows: layer_height_or_y,
                    corner: Position::zeroed(),
                }),
                hipMemcpyOperandTypeArray => Ok(CopySide::Array {
                    array: ArrayHandle(base),
                    corner: Position { x: bytes, y: layer_height_or_y, z },
                }),
                _ => Err(error!(InvalidValue, "{kind} is not a hipMemcpy3DOperandType")),
            }
        };
        let size = Extent3D { width: self.extent.width.saturating_mul(element_bytes), ..self.extent };
        strided_copy(side(self.target)?, side(self.source)?, size, hipMemcpyDefault)
    }
}
