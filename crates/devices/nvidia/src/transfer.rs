//! Copies and fills.

use coxa_host::caller::{self, AccessMode, BadAddress};
use coxa_runtime::{Extent, Fill, Region, Result, Transfer, error, memory};

use crate::driver::{Plane, PlaneCopy};
use crate::gpu::{Gpu, call};

/// Says whether either side is the program's own memory, and fails if the driver would crash on it.
pub fn probe_pageable(gpu: &Gpu, transfer: &Transfer) -> Result<bool> {
    Ok(probe_if_pageable(gpu, transfer.source, transfer.extent, AccessMode::Read)?
        | probe_if_pageable(gpu, transfer.target, transfer.extent, AccessMode::Write)?)
}

pub fn copy(gpu: &Gpu, stream: u64, &Transfer { target, source, extent }: &Transfer) -> Result<()> {
    let is_plain = |region: &Region| region.row_pitch == extent.row_bytes || extent.rows == 1;
    let is_pitched = |region: &Region| (extent.row_bytes..1 << 31).contains(&region.row_pitch);
    for first in (0..extent.slices).map(|slice| slice * extent.rows) {
        let [to, from] = [target, source].map(|region| region.row(extent, first));
        // SAFETY: the caller has checked both sides.
        unsafe {
            if is_plain(&target) && is_plain(&source) {
                call!(gpu, cuMemcpyAsync(to, from, extent.row_bytes * extent.rows, stream))?;
            } else if is_pitched(&target) && is_pitched(&source) {
                let source = Plane::new(from, source.row_pitch);
                let target = Plane::new(to, target.row_pitch);
                call!(
                    gpu,
                    cuMemcpy2DAsync_v2(
                        &PlaneCopy { source, target, row_bytes: extent.row_bytes, rows: extent.rows },
                        stream
                    )
                )?;
            } else {
                for row in first..first + extent.rows {
                    call!(
                        gpu,
                        cuMemcpyAsync(
                            target.row(extent, row),
                            source.row(extent, row),
                            extent.row_bytes,
                            stream
                        )
                    )?;
                }
            }
        }
    }
    Ok(())
}

fn probe_if_pageable(gpu: &Gpu, region: Region, extent: Extent, mode: AccessMode) -> Result<bool> {
    const CU_POINTER_ATTRIBUTE_MEMORY_TYPE: i32 = 2;
    // Memory whose free is queued has left the runtime's table already.
    let is_known_to_driver = || {
        // SAFETY: the result goes to a temporary.
        unsafe { call!(gpu, cuPointerGetAttribute(&mut 0, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, region.address)) }
            .is_ok()
    };
    if memory::find(region.address).is_some() || is_known_to_driver() {
        return Ok(false);
    }
    let rows = (0..extent.rows * extent.slices).map(|row| region.row(extent, row) - region.address);
    match caller::probe_rows(region.address, rows, extent.row_bytes, mode) {
        Ok(()) => Ok(true),
        Err(BadAddress(address)) => {
            Err(error!(InvalidValue, "a copy reached {address:#x}, which is not mapped for it"))
        }
    }
}

pub fn fill(gpu: &Gpu, stream: u64, &Fill { target, extent, value, element_bytes }: &Fill) -> Result<()> {
    let width = extent.row_bytes / u64::from(element_bytes);
    let pitch = target.row_pitch;
    let rows = extent.rows;
    for first in (0..extent.slices).map(|slice| slice * rows) {
        let start = target.row(extent, first);
        // SAFETY: the runtime has checked the memory.
        unsafe {
            match (element_bytes, rows == 1 || pitch == extent.row_bytes) {
                (1, true) => call!(gpu, cuMemsetD8Async(start, value as u8, width * rows, stream)),
                (2, true) => call!(gpu, cuMemsetD16Async(start, value as u16, width * rows, stream)),
                (4, true) => call!(gpu, cuMemsetD32Async(start, value as u32, width * rows, stream)),
                (1, _) => call!(gpu, cuMemsetD2D8Async(start, pitch, value as u8, width, rows, stream)),
                (2, _) => call!(gpu, cuMemsetD2D16Async(start, pitch, value as u16, width, rows, stream)),
                (4, _) => call!(gpu, cuMemsetD2D32Async(start, pitch, value as u32, width, rows, stream)),
                // One word is how a stream writes a value, which must not be seen in halves.
                _ if width * rows == 1 => {
                    call!(gpu, cuMemcpyAsync(start, &raw const value as u64, 8, stream))
                }
                _ => (first..first + rows).map(|row| target.row(extent, row)).try_for_each(|start| {
                    call!(gpu, cuMemsetD2D32Async(start, 8, value as u32, 1, width, stream))?;
                    call!(gpu, cuMemsetD2D32Async(start + 4, 8, (value >> 32) as u32, 1, width, stream))
                }),
            }
        }?;
    }
    Ok(())
}
