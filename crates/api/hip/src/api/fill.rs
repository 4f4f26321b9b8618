//! The memset calls.

use coxa_runtime::{Command, Extent, Fill, Region, Result, ensure, error, memory};

use crate::Entry;
use crate::Support::Full;
use crate::api::copy::MemoryClass;
use crate::api::copy::SyncMode::{self, Async, Blocking};
use crate::api::stream::StreamHandle;
use crate::caller::Address;
use crate::thread::contexts;
use crate::types::{Extent3D, PitchedPointer};

pub const ENTRIES: &[Entry] = &[
    api!(hipMemset, "4.2", Full, spt = "5.2", |target: Address, value: i32, bytes: usize| {
        fill_1d(target, value as u8, bytes, Blocking)
    }),
    api!(
        hipMemsetAsync,
        "4.2",
        Full,
        spt = "5.3",
        |target: Address, value: i32, bytes: usize, stream: StreamHandle| {
            fill_1d(target, value as u8, bytes, Async(stream))
        }
    ),
    api!(hipMemsetD8, "4.2", Full, |target: Address, value: u8, count: usize| fill_1d(
        target, value, count, Blocking
    )),
    api!(hipMemsetD16, "4.2", Full, |target: Address, value: u16, count: usize| fill_1d(
        target, value, count, Blocking
    )),
    api!(hipMemsetD32, "4.2", Full, |target: Address, value: u32, count: usize| fill_1d(
        target, value, count, Blocking
    )),
    api!(hipMemsetD8Async, "4.2", Full, |target: Address, value: u8, count: usize, stream: StreamHandle| {
        fill_1d(target, value, count, Async(stream))
    }),
    api!(hipMemsetD16Async, "4.2", Full, |target: Address,
                                          value: u16,
                                          count: usize,
                                          stream: StreamHandle| {
        fill_1d(target, value, count, Async(stream))
    }),
    api!(hipMemsetD32Async, "4.2", Full, |target: Address,
                                          value: u32,
                                          count: usize,
                                          stream: StreamHandle| {
        fill_1d(target, value, count, Async(stream))
    }),
    api!(
        hipMemset2D,
        "4.2",
        Full,
        spt = "5.2",
        |target: Address, pitch: usize, value: i32, width: usize, height: usize| {
            fill_2d(target, pitch, value as u8, [width, height], Blocking)
        }
    ),
    api!(
        hipMemset2DAsync,
        "4.2",
        Full,
        spt = "5.3",
        |target: Address, pitch: usize, value: i32, width: usize, height: usize, stream: StreamHandle| {
            fill_2d(target, pitch, value as u8, [width, height], Async(stream))
        }
    ),
    api!(hipMemsetD2D8, "7.1", Full, |target: Address,
                                      pitch: usize,
                                      value: u8,
                                      width: usize,
                                      height: usize| {
        fill_2d(target, pitch, value, [width, height], Blocking)
    }),
    api!(hipMemsetD2D16, "7.1", Full, |target: Address,
                                       pitch: usize,
                                       value: u16,
                                       width: usize,
                                       height: usize| {
        fill_2d(target, pitch, value, [width, height], Blocking)
    }),
    api!(hipMemsetD2D32, "7.1", Full, |target: Address,
                                       pitch: usize,
                                       value: u32,
                                       width: usize,
                                       height: usize| {
        fill_2d(target, pitch, value, [width, height], Blocking)
    }),
    api!(hipMemsetD2D8Async, "7.1", Full, |target: Address,
                                           pitch: usize,
                                           value: u8,
                                           width: usize,
                                           height: usize,
                                           stream: StreamHandle| {
        fill_2d(target, pitch, value, [width, height], Async(stream))
    }),
    api!(
        hipMemsetD2D16Async,
        "7.1",
        Full,
        |target: Address, pitch: usize, value: u16, width: usize, height: usize, stream: StreamHandle| {
            fill_2d(target, pitch, value, [width, height], Async(stream))
        }
    ),
    api!(
        hipMemsetD2D32Async,
        "7.1",
        Full,
        |target: Address, pitch: usize, value: u32, width: usize, height: usize, stream: StreamHandle| {
            fill_2d(target, pitch, value, [width, height], Async(stream))
        }
    ),
    api!(hipMemset3D, "4.2", Full, spt = "5.2", |target: PitchedPointer, value: i32, extent: Extent3D| {
        fill(target, value as u8, extent, Blocking)
    }),
    api!(
        hipMemset3DAsync,
        "4.2",
        Full,
        spt = "5.3",
        |target: PitchedPointer, value: i32, extent: Extent3D, stream: StreamHandle| {
            fill(target, value as u8, extent, Async(stream))
        }
    ),
];

fn fill_1d<T: Into<u64>>(target: Address, value: T, count: usize, mode: SyncMode) -> Result<()> {
    fill_2d(target, count.saturating_mul(size_of::<T>()), value, [count, 1], mode)
}

fn fill_2d<T: Into<u64>>(
    ptr: Address,
    pitch: usize,
    value: T,
    [width, height]: [usize; 2],
    mode: SyncMode,
) -> Result<()> {
    fill(
        PitchedPointer { ptr, pitch, xsize: width, ysize: height },
        value,
        Extent3D { width, height, depth: 1 },
        mode,
    )
}

fn fill<T: Into<u64>>(target: PitchedPointer, value: T, size: Extent3D, mode: SyncMode) -> Result<()> {
    let (fill, class) = checked_fill(target, value.into(), size_of::<T>() as u8, size)?;
    mode.submit((!fill.extent.is_empty()).then_some(Command::Fill(fill)), class)
}

/// The width counts elements.
pub fn checked_fill(
    target: PitchedPointer,
    value: u64,
    element_bytes: u8,
    size: Extent3D,
) -> Result<(Fill, MemoryClass)> {
    contexts()?;
    let row_bytes = (size.width as u64).saturating_mul(element_bytes.into());
    let extent = Extent { row_bytes, rows: size.height as u64, slices: size.depth as u64 };
    let row_pitch = target.pitch as u64;
    let rows = target.ysize as u64;
    let region = Region { address: target.ptr, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) };
    let fill = Fill { target: region, extent, value, element_bytes };
    if extent.is_empty() {
        return Ok((fill, MemoryClass::Device));
    }
    ensure!(
        row_bytes <= row_pitch,
        InvalidValue,
        "a row of {row_bytes} bytes is over the pitch, {row_pitch}"
    );
    ensure!(extent.slices == 1 || extent.rows <= rows, InvalidValue, "a slice has only {rows} rows");
    let allocation = memory::find_box(region, extent)?;
    let allocation =
        allocation.ok_or_else(|| error!(InvalidValue, "{}", memory::explain_unknown(target.ptr)))?;
    Ok((fill, MemoryClass::of(&allocation)))
}
