//! 2D and 3D copies, between pitched memory and arrays.

use coxa_runtime::{ErrorCode, Extent, Region, Result, Transfer, ensure, error};

use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::array::ArrayHandle;
use crate::api::copy::SyncMode::{self, Async, Blocking};
use crate::api::copy::{self, CheckedCopy, check_kind, hipMemcpyDefault};
use crate::api::copy_parameters::{BatchCopy, DriverCopy2D, DriverCopy3D, PeerCopy};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::types::{Copy3D, Extent3D, PitchedPointer, Position};

/// `memPitch` among the device's properties.
pub const MAX_PITCH: usize = i32::MAX as usize;

pub const ENTRIES: &[Entry] = &[
    api!(hipMemcpy2D, "4.2", Full, spt = "5.2", |to: Address,
                                                 to_pitch: usize,
                                                 from: Address,
                                                 from_pitch: usize,
                                                 width: usize,
                                                 height: usize,
                                                 kind: u32| {
        copy_2d(pitched_side(to, to_pitch), pitched_side(from, from_pitch), [width, height], kind, Blocking)
    }),
    api!(
        hipMemcpy2DAsync,
        "4.2",
        Full,
        spt = "5.3",
        |to: Address,
         to_pitch: usize,
         from: Address,
         from_pitch: usize,
         width: usize,
         height: usize,
         kind: u32,
         stream: StreamHandle| {
            copy_2d(
                pitched_side(to, to_pitch),
                pitched_side(from, from_pitch),
                [width, height],
                kind,
                Async(stream),
            )
        }
    ),
    api!(
        hipMemcpy2DToArray,
        "4.2",
        Full,
        spt = "5.2",
        |to: ArrayHandle,
         x: usize,
         y: usize,
         from: Address,
         pitch: usize,
         width: usize,
         height: usize,
         kind: u32| {
            copy_2d(array_side(to, x, y), pitched_side(from, pitch), [width, height], kind, Blocking)
        }
    ),
    api!(
        hipMemcpy2DToArrayAsync,
        "4.3",
        Full,
        spt = "5.3",
        |to: ArrayHandle,
         x: usize,
         y: usize,
         from: Address,
         pitch: usize,
         width: usize,
         height: usize,
         kind: u32,
         stream: StreamHandle| {
            copy_2d(array_side(to, x, y), pitched_side(from, pitch), [width, height], kind, Async(stream))
        }
    ),
    api!(
        hipMemcpy2DFromArray,
        "4.2",
        Full,
        spt = "5.2",
        |to: Address,
         pitch: usize,
         from: ArrayHandle,
         x: usize,
         y: usize,
         width: usize,
         height: usize,
         kind: u32| {
            copy_2d(pitched_side(to, pitch), array_side(from, x, y), [width, height], kind, Blocking)
        }
    ),
    api!(
        hipMemcpy2DFromArrayAsync,
        "4.2",
        Full,
        spt = "5.3",
        |to: Address,
         pitch: usize,
         from: ArrayHandle,
         x: usize,
         y: usize,
         width: usize,
         height: usize,
         kind: u32,
         stream: StreamHandle| {
            copy_2d(pitched_side(to, pitch), array_side(from, x, y), [width, height], kind, Async(stream))
        }
    ),
    api!(hipMemcpy2DArrayToArray, "6.2", Full, |to: ArrayHandle,
                                                to_x: usize,
                                                to_y: usize,
                                                from: ArrayHandle,
                                                from_x: usize,
                                                from_y: usize,
                                                width: usize,
                                                height: usize,
                                                kind: u32| {
        copy_2d(array_side(to, to_x, to_y), array_side(from, from_x, from_y), [width, height], kind, Blocking)
    }),
    api!(hipMemcpyToArray, "4.2", Full, |to: ArrayHandle,
                                         x: usize,
                                         y: usize,
                                         from: Address,
                                         bytes: usize,
                                         kind: u32| {
        CheckedCopy::linear(address_in_array(to, x, y, bytes)?, from, bytes, kind)?.submit(Blocking)
    }),
    api!(
        hipMemcpyFromArray,
        "4.2",
        Full,
        spt = "5.3",
        |to: Address, from: ArrayHandle, x: usize, y: usize, bytes: usize, kind: u32| {
            CheckedCopy::linear(to, address_in_array(from, x, y, bytes)?, bytes, kind)?.submit(Blocking)
        }
    ),
    api!(hipMemcpyHtoA, "4.2", Full, |to: ArrayHandle, offset: usize, from: Address, bytes: usize| {
        check_one_row(to, offset, bytes)?;
        into_array(to, offset, from, bytes, Blocking)
    }),
    api!(hipMemcpyDtoA, "6.2", Full, |to: ArrayHandle, offset: usize, from: Address, bytes: usize| {
        into_array(to, offset, from, bytes, Blocking)
    }),
    api!(hipMemcpyHtoAAsync, "6.2", Full, |to: ArrayHandle,
                                           offset: usize,
                                           from: Address,
                                           bytes: usize,
                                           stream: StreamHandle| {
        into_array(to, offset, from, bytes, Async(stream))
    }),
    api!(hipMemcpyAtoH, "4.2", Full, |to: Address, from: ArrayHandle, offset: usize, bytes: usize| {
        check_one_row(from, offset, bytes)?;
        out_of_array(to, from, offset, bytes, Blocking)
    }),
    api!(hipMemcpyAtoD, "6.2", Full, |to: Address, from: ArrayHandle, offset: usize, bytes: usize| {
        out_of_array(to, from, offset, bytes, Blocking)
    }),
    api!(hipMemcpyAtoHAsync, "6.2", Full, |to: Address,
                                           from: ArrayHandle,
                                           offset: usize,
                                           bytes: usize,
                                           stream: StreamHandle| {
        out_of_array(to, from, offset, bytes, Async(stream))
    }),
    api!(hipMemcpyAtoA, "6.2", Full, |to: ArrayHandle,
                                      to_offset: usize,
                                      from: ArrayHandle,
                                      from_offset: usize,
                                      bytes: usize| {
        into_array(to, to_offset, address_in_array(from, from_offset, 0, bytes)?, bytes, Blocking)
    }),
    api!(hipMemcpyParam2D, "4.2", Full, |copy: Pointer<DriverCopy2D>| copy
        .read()?
        .widen()
        .resolve()?
        .submit(Blocking)),
    api!(hipDrvMemcpy2DUnaligned, "4.3", Full, |copy: Pointer<DriverCopy2D>| copy
        .read()?
        .widen()
        .resolve()?
        .submit(Blocking)),
    api!(hipMemcpyParam2DAsync, "4.2", Full, |copy: Pointer<DriverCopy2D>, stream: StreamHandle| {
        copy.read()?.widen().resolve()?.submit(Async(stream))
    }),
    api!(hipMemcpy3D, "4.2", Full, spt = "5.2", |copy: Pointer<Copy3D>| copy
        .read()?
        .resolve()?
        .submit(Blocking)),
    api!(hipMemcpy3DAsync, "4.2", Full, spt = "5.3", |copy: Pointer<Copy3D>, stream: StreamHandle| {
        copy.read()?.resolve()?.submit(Async(stream))
    }),
    api!(hipDrvMemcpy3D, "4.2", Full, |copy: Pointer<DriverCopy3D>| DriverCopy3D::read(copy)?
        .resolve()?
        .submit(Blocking)),
    api!(hipDrvMemcpy3DAsync, "4.2", Full, |copy: Pointer<DriverCopy3D>, stream: StreamHandle| {
        DriverCopy3D::read(copy)?.resolve()?.submit(Async(stream))
    }),
    api!(hipMemcpy3DPeer, "7.1", Full, |copy: Pointer<PeerCopy>| copy.read()?.submit(Blocking)),
    api!(hipMemcpy3DPeerAsync, "7.1", Full, |copy: Pointer<PeerCopy>, stream: StreamHandle| copy
        .read()?
        .submit(Async(stream))),
    api!(
        hipMemcpy3DBatchAsync,
        "7.1",
        Note(copy::BATCH_HINTS),
        |count: usize,
         copies: Pointer<BatchCopy>,
         failed: Pointer<usize>,
         flags: u64,
         stream: StreamHandle| {
            ensure!(flags == 0, InvalidValue, "the flags must be 0");
            copy::submit_batch(count, failed, stream, |index| copies.at(index).read()?.resolve())
        }
    ),
];

/// One side of a copy. The corner's `x` is in bytes.
#[derive(Clone, Copy)]
pub enum CopySide {
    Pitched { address: Address, pitch: usize, rows: usize, corner: Position },
    Array { array: ArrayHandle, corner: Position },
}

fn pitched_side(address: Address, pitch: usize) -> CopySide {
    CopySide::Pitched { address, pitch, rows: 0, corner: Position { x: 0, y: 0, z: 0 } }
}

fn array_side(array: ArrayHandle, x: usize, y: usize) -> CopySide {
    CopySide::Array { array, corner: Position { x, y, z: 0 } }
}

impl CopySide {
    /// The memory that a copy of `extent` uses on this side. A pitch or row count of 0 is taken from the extent.
    fn region(self, extent: Extent) -> Result<Region> {
        let (whole, corner, limit) = match self {
            Self::Array { array, corner } => {
                let array = array.resolve()?;
                (array.region(), corner, array.extent())
            }
            Self::Pitched { address, pitch, rows, corner } => {
                ensure!(address != 0, InvalidValue, "the pointer is null");
                ensure!(pitch < MAX_PITCH, InvalidValue, "the pitch, {pitch}, is over the device's limit");
                let row_pitch = if pitch == 0 { extent.row_bytes } else { pitch as u64 };
                let has_slices = extent.slices > 1 || corner.z > 0;
                let rows = if rows == 0 { extent.rows } else { rows as u64 };
                let limit = Extent {
                    row_bytes: row_pitch,
                    rows: if has_slices { rows } else { u64::MAX },
                    slices: u64::MAX,
                };
                (Region { address, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) }, corner, limit)
            }
        };
        let [x, y, z] = [corner.x, corner.y, corner.z].map(|coordinate| coordinate as u64);
        for (start, size, limit, unit) in [
            (x, extent.row_bytes, limit.row_bytes, "bytes of a row"),
            (y, extent.rows, limit.rows, "rows"),
            (z, extent.slices, limit.slices, "slices"),
        ] {
            let fits = start.checked_add(size).is_some_and(|end| end <= limit);
            ensure!(fits, InvalidValue, "{size} {unit} from number {start} do not fit the {limit} there are");
        }
        let offsets = [x, y.saturating_mul(whole.row_pitch), z.saturating_mul(whole.slice_pitch)];
        let address = offsets.into_iter().fold(whole.address, u64::saturating_add);
        // Checked from the pointer itself, so that a corner cannot lead into another allocation.
        let to_far_corner = Extent::linear(
            Region { address, ..whole }
                .span(extent)
                .unwrap_or(u64::MAX)
                .saturating_add(address - whole.address),
        );
        coxa_runtime::memory::find_box(Region::linear(whole.address), to_far_corner)?;
        Ok(Region { address, ..whole })
    }
}

/// The width is in bytes.
pub fn strided_copy(target: CopySide, source: CopySide, size: Extent3D, kind: u32) -> Result<CheckedCopy> {
    check_kind(kind)?;
    let extent = Extent { row_bytes: size.width as u64, rows: size.height as u64, slices: size.depth as u64 };
    if extent.is_empty() {
        return CheckedCopy::linear(0, 0, 0, kind);
    }
    let target = target.region(extent).map_err(|error| error.about("the destination"))?;
    let source = source.region(extent).map_err(|error| error.about("the source"))?;
    CheckedCopy::new(Transfer { target, source, extent }, kind)
}

fn copy_2d(
    target: CopySide,
    source: CopySide,
    [width, height]: [usize; 2],
    kind: u32,
    mode: SyncMode,
) -> Result<()> {
    check_kind(kind)?;
    for side in [target, source] {
        match side {
            CopySide::Array { array, .. } => drop(array.resolve()?),
            CopySide::Pitched { pitch, .. } => {
                ensure!(
                    height == 0 || width <= pitch,
                    InvalidPitchValue,
                    "a row of {width} bytes is over the pitch, {pitch}"
                );
            }
        }
    }
    strided_copy(target, source, Extent3D { width, height, depth: 1 }, kind)?.submit(mode)
}

/// The address of a linear range in an array, which may cross from one row to the next.
fn address_in_array(array: ArrayHandle, x: usize, y: usize, bytes: usize) -> Result<Address> {
    let array = array.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue))?;
    let offset = (y as u64).saturating_mul(array.region().row_pitch).saturating_add(x as u64);
    let size = array.extent().bytes();
    let fits = offset.checked_add(bytes as u64).is_some_and(|end| end <= size);
    ensure!(fits, InvalidValue, "{bytes} bytes from offset {offset} do not fit an array of {size} bytes");
    Ok(array.region().address + offset)
}

/// For the calls that are meant for an array of one dimension.
fn check_one_row(array: ArrayHandle, offset: usize, bytes: usize) -> Result<()> {
    let row_bytes = array.resolve().map_or(u64::MAX, |array| array.extent().row_bytes);
    let fits = offset.saturating_add(bytes) as u64 <= row_bytes;
    ensure!(
        fits,
        InvalidValue,
        "{bytes} bytes from offset {offset} do not fit an array's row of {row_bytes} bytes"
    );
    Ok(())
}

fn into_array(
    target: ArrayHandle,
    offset: usize,
    source: Address,
    bytes: usize,
    mode: SyncMode,
) -> Result<()> {
    CheckedCopy::linear(address_in_array(target, offset, 0, bytes)?, source, bytes, hipMemcpyDefault)?
        .submit(mode)
}

fn out_of_array(
    target: Address,
    source: ArrayHandle,
    offset: usize,
    bytes: usize,
    mode: SyncMode,
) -> Result<()> {
    CheckedCopy::linear(target, address_in_array(source, offset, 0, bytes)?, bytes, hipMemcpyDefault)?
        .submit(mode)
}

/// The bytes in an element of the arrays that take part, or 1 with none.
pub fn common_element_bytes(arrays: [ArrayHandle; 2]) -> Result<usize> {
    let size = |array: ArrayHandle| (array.0 != 0).then(|| Ok(array.resolve()?.element_bytes())).transpose();
    match arrays.map(size) {
        [Err(error), _] | [_, Err(error)] => Err(error),
        [Ok(Some(first)), Ok(Some(second))] if first != second => {
            Err(error!(InvalidValue, "the arrays have elements of {first} and of {second} bytes"))
        }
        [Ok(first), Ok(second)] => Ok(first.or(second).unwrap_or(1)),
    }
}

impl Copy3D {
    pub fn resolve(&self) -> Result<CheckedCopy> {
        let element_bytes = common_element_bytes([self.dst_array, self.src_array])?;
        let side = |array: ArrayHandle, corner: Position, pitched: PitchedPointer| {
            let PitchedPointer { ptr: address, pitch, xsize, ysize: rows } = pitched;
            ensure!(
                (array.0 == 0) != (address == 0),
                InvalidValue,
                "each side is either an array or a pointer"
            );
            if array.0 != 0 {
                return Ok(CopySide::Array {
                    array,
                    corner: Position { x: corner.x.saturating_mul(element_bytes), ..corner },
                });
            }
            ensure!(xsize <= pitch, InvalidPitchValue, "a row of {xsize} bytes is over the pitch, {pitch}");
            Ok(CopySide::Pitched { address, pitch, rows, corner })
        };
        let target = side(self.dst_array, self.dst_pos, self.dst_ptr)?;
        let source = side(self.src_array, self.src_pos, self.src_ptr)?;
        let size = Extent3D { width: self.extent.width.saturating_mul(element_bytes), ..self.extent };
        strided_copy(target, source, size, self.kind)
    }
}
