//! A synchronous queue: each command is done when its method returns.

use std::sync::Arc;

use coxa_hsa_abi::queue::Dispatch;
use coxa_object::{ArgumentKind, Hidden};
use coxa_runtime::{Error, Fill, Launch, Queue, Result, Transfer, ValueWait};

use crate::fault::Running;
use crate::gpu::Gpu;
use crate::memory::Buffer;
use crate::module::AmdKernel;
use crate::ring::Ring;
use crate::transfer;

/// The room after the arguments for the state of a grid's barrier.
const GRID_STATE_BYTES: u64 = 64;

pub struct AmdQueue(pub Arc<Gpu>);

/// The block of a cooperative launch follows the arguments, and the count of grids follows that.
fn write_arguments(ring: &Ring, buffer: &Buffer, launch: &Launch) -> u64 {
    let [shared, private] = ring.apertures();
    let queue = ring.address();
    let given = launch.kernarg();
    let address = buffer.address;
    // SAFETY: the buffer is host memory of this size, and no kernel has it yet.
    let memory = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, buffer.bytes as usize) };
    let (arguments, rest) = memory.split_at_mut(given.len());
    arguments.copy_from_slice(given);
    let mut set = |offset: usize, bytes: &[u8]| arguments[offset..][..bytes.len()].copy_from_slice(bytes);
    for argument in &launch.function().kernel().arguments {
        match argument.kind {
            ArgumentKind::Hidden(Hidden::SharedBase) => set(argument.offset as usize, &shared.to_le_bytes()),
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
    address
}

fn watched(name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    Running::start()?.blame(work(), || name.into())
}

impl Queue for AmdQueue {
    fn launch(&self, launch: &Launch) -> Result<()> {
        let gpu = &self.0;
        let kernel = launch.kernel::<AmdKernel>()?;
        let shape = launch.shape();
        // The grid's barrier is made of atomics, so it needs no cooperative queue. HSA's would abort at an error.
        let _alone = launch.cooperation().map(|_| gpu.cooperation.lock());
        let running = Running::start()?;
        let ring = Ring::choose(gpu)?;
        let arguments = gpu.arguments.take(gpu, launch.kernarg().len() as u64 + GRID_STATE_BYTES)?;
        let descriptor = &kernel.kernel().descriptor;
        let dispatch = Dispatch {
            dimensions: 3,
            block: shape.block.map(|size| size as u16),
            grid: shape.grid,
            scratch_bytes: descriptor.scratch_bytes_per_lane()
                + launch.stack_bytes() * u32::from(descriptor.uses_dynamic_stack()),
            lds_bytes: descriptor.static_lds_bytes() + shape.dynamic_lds_bytes,
            kernel_object: kernel.kernel_object,
            kernarg: write_arguments(&ring, &arguments, launch),
        };
        let name = || format!("kernel {}", launch.function().display_name());
        let outcome = ring.run(&dispatch, || launch.serve_hostcalls()).map_err(|error| {
            Error::new(error.code(), format_args!("{} {error}; `coxa check` finds the place", name()))
        });
        running.blame(outcome, name).map(|()| gpu.arguments.give_back(arguments))
    }

    fn copy(&self, transfer: &Transfer) -> Result<()> {
        watched("a copy", || transfer::copy(&self.0, transfer))
    }

    fn fill(&self, fill: &Fill) -> Result<()> {
        watched("a fill", || transfer::fill(&self.0, fill))
    }

    fn wait_value(&self, wait: &ValueWait) -> Result<()> {
        wait.poll(|| {
            let mut word = 0u64;
            self.copy(&Transfer::linear(&raw mut word as u64, wait.address, wait.word_bytes.into()))
                .map(|()| word)
        })
    }
}
