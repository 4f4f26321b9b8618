//! A synchronous queue: each command is done when its method returns.

use std::sync::Arc;

use coxa_host::caller::{self, AccessMode, BadAddress};
use coxa_hsa_abi::queue::Dispatch;
use coxa_hsa_abi::{PointerInfo, pointer_type, queue_type};
use coxa_object::{ArgumentKind, Hidden};
use coxa_runtime::{Error, Extent, Fill, Launch, Queue, Region, Result, Transfer, ValueWait, error};

use crate::gpu::{Gpu, check_for_fault};
use crate::library::call;
use crate::module::AmdKernel;
use crate::ring::Ring;

/// A fill copies a pattern of this size.
const PATTERN_BYTES: u64 = 4 << 20;

pub struct AmdQueue(pub Arc<Gpu>);

impl AmdQueue {
    /// The block of a cooperative launch follows the arguments, and the count of grids follows that.
    fn write_arguments(&self, ring: &mut Ring, launch: &Launch) -> Result<u64> {
        let [shared, private] = ring.apertures();
        let queue = ring.address();
        let given = launch.kernarg();
        let memory = ring.arguments(&self.0, given.len() + 64)?;
        let address = memory.as_ptr() as u64;
        let (arguments, rest) = memory.split_at_mut(given.len());
        arguments.copy_from_slice(given);
        let mut set = |offset: usize, bytes: &[u8]| arguments[offset..][..bytes.len()].copy_from_slice(bytes);
        for argument in &launch.function().kernel().arguments {
            match argument.kind {
                ArgumentKind::Hidden(Hidden::SharedBase) => {
                    set(argument.offset as usize, &shared.to_le_bytes())
                }
                ArgumentKind::Hidden(Hidden::PrivateBase) => {
                    set(argument.offset as usize, &private.to_le_bytes())
                }
                ArgumentKind::Hidden(Hidden::Queue) => set(argument.offset as usize, &queue.to_le_bytes()),
                _ => {}
            }
        }
        if let Some((offset, mut block)) = launch.grid_sync() {
            let start = address + given.len() as u64;
            block[0] = start + size_of_val(&block) as u64;
            let bytes = block.into_iter().chain([0; 2]).flat_map(u64::to_le_bytes);
            rest.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
            set(offset, &start.to_le_bytes());
        }
        Ok(address)
    }

    /// Fails if it is the program's own memory and HSA would crash on it.
    fn probe_if_pageable(&self, region: Region, extent: Extent, mode: AccessMode) -> Result<()> {
        let mut info = PointerInfo { own_size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: the result goes to a local of the size given.
        unsafe { call!(self.0.hsa, hsa_amd_pointer_info(region.address, &mut info, 0, 0, 0)) }?;
        if info.kind != pointer_type::UNKNOWN {
            return Ok(());
        }
        let rows = (0..extent.rows * extent.slices).map(|row| region.row(extent, row) - region.address);
        caller::probe_rows(region.address, rows, extent.row_bytes, mode).map_err(|BadAddress(address)| {
            error!(InvalidValue, "a copy reached {address:#x}, which is not mapped for it")
        })
    }
}

impl Queue for AmdQueue {
    fn launch(&self, launch: &Launch) -> Result<()> {
        let blame = |subject: &str, error: Error| {
            Error::new(error.code(), format_args!("{subject} {error}; `coxa check` finds the place"))
        };
        check_for_fault()
            .map_err(|fault| blame("the GPU is unusable since an earlier kernel", fault).quiet())?;
        let kernel = launch.kernel::<AmdKernel>()?;
        let shape = launch.shape();
        let is_cooperative = launch.cooperation().is_some();
        let mut ring =
            if is_cooperative { Ring::new(&self.0, queue_type::COOPERATIVE) } else { Ring::take(&self.0) }?;
        let descriptor = &kernel.kernel().descriptor;
        let dispatch = Dispatch {
            dimensions: 3,
            block: shape.block.map(|size| size as u16),
            grid: shape.grid,
            scratch_bytes: descriptor.scratch_bytes_per_lane()
                + launch.stack_bytes() * u32::from(descriptor.uses_dynamic_stack()),
            lds_bytes: descriptor.static_lds_bytes() + shape.dynamic_lds_bytes,
            kernel_object: kernel.kernel_object,
            kernarg: self.write_arguments(&mut ring, launch)?,
        };
        ring.run(&dispatch, || launch.serve_hostcalls())
            .map_err(|error| blame(&format!("kernel {}", launch.function().display_name()), error))?;
        if !is_cooperative {
            self.0.idle_rings.lock().push(ring);
        }
        Ok(())
    }

    fn copy(&self, &Transfer { target, source, extent }: &Transfer) -> Result<()> {
        self.probe_if_pageable(source, extent, AccessMode::Read)?;
        self.probe_if_pageable(target, extent, AccessMode::Write)?;
        let copy_row =
            |row: u64| self.0.copy(target.row(extent, row), source.row(extent, row), extent.row_bytes);
        (0..extent.rows * extent.slices).try_for_each(copy_row)
    }

    fn fill(&self, &Fill { target, extent, value, element_bytes }: &Fill) -> Result<()> {
        let elements = extent.row_bytes.min(PATTERN_BYTES) as usize / usize::from(element_bytes);
        let pattern = value.to_le_bytes()[..element_bytes.into()].repeat(elements);
        for start in (0..extent.rows * extent.slices).map(|row| target.row(extent, row)) {
            for done in (0..extent.row_bytes).step_by(PATTERN_BYTES as usize) {
                self.0.copy(
                    start + done,
                    pattern.as_ptr() as u64,
                    (extent.row_bytes - done).min(pattern.len() as u64),
                )?;
            }
        }
        Ok(())
    }

    fn wait_value(&self, wait: &ValueWait) -> Result<()> {
        wait.poll(|| {
            let mut word = 0u64;
            self.0.copy(&raw mut word as u64, wait.address, wait.word_bytes.into()).map(|()| word)
        })
    }
}
