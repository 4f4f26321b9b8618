//! Turns a dispatch packet into a launch.

use std::sync::Arc;

use coxa_hsa_abi::Status;
use coxa_hsa_abi::queue::Dispatch;
use coxa_object::{ArgumentKind, Hidden, Kernel};
use coxa_runtime::{
    Allocation, Cooperation, ErrorCode, Function, Launch, MemoryKind, Shape, diagnostics, memory,
};

use crate::error::{Error, Result};
use crate::queues::Queue;
use crate::{caller, symbols};

/// For a kernel that may recurse and does not say so. It is what LLVM's OpenMP runtime gives one that does.
const UNDECLARED_STACK_BYTES: u32 = 16 << 10;

/// The memory behind [`Hidden::LinearScratch`], for one launch.
pub struct LinearScratch(Arc<Allocation>);

impl LinearScratch {
    fn new(function: &Function, shape: &Shape) -> Result<Self> {
        let kernel = function.kernel();
        let lanes = kernel.wave_size(function.module().object().target()).lanes();
        let threads = shape.block.into_iter().map(u64::from).product::<u64>().next_multiple_of(lanes.into());
        let per_block = threads.saturating_mul(kernel.descriptor.scratch_bytes_per_lane().into());
        // A wave's offset into it has 32 bits.
        let bytes = u32::try_from(shape.block_count().saturating_mul(per_block));
        let bytes =
            bytes.map_err(|_| error!(ERROR_OUT_OF_RESOURCES, "{shape} need over 4 GiB of scratch"))?;
        Ok(Self(memory::allocate_internal(
            function.context(),
            MemoryKind::Device,
            bytes.max(1).into(),
            "scratch",
        )?))
    }
}

impl Drop for LinearScratch {
    fn drop(&mut self) {
        // It fails only if a reset of the device has freed the memory.
        _ = memory::release(&self.0);
    }
}

/// The arguments that the metadata declares must be there. What else the kernel may read is copied if it is.
fn read_kernarg(address: u64, declared: &Kernel, dispatched: &Kernel) -> Result<Vec<u8>> {
    let room = dispatched.kernarg_bytes.into();
    let readable = coxa_host::caller::readable_length(address, room).max(declared.kernarg_bytes.into());
    let mut kernarg = caller::read_bytes(address, readable)?;
    kernarg.resize(room as usize, 0);
    Ok(kernarg)
}

pub fn prepare_launch(queue: &Queue, dispatch: &Dispatch) -> Result<(Launch, Option<LinearScratch>)> {
    ensure!(dispatch.dimensions > 0, ERROR_INCOMPATIBLE_ARGUMENTS, "the dispatch has no dimensions");
    let found = symbols::kernel_at(dispatch.kernel_object).filter(|(loaded, _)| loaded.agent == queue.agent);
    let (loaded, function) = found.ok_or_else(|| {
        error!(ERROR_INVALID_CODE_OBJECT, "{:#x} is not a kernel of this agent", dispatch.kernel_object)
    })?;
    let max_lds_bytes = function.context().properties().lds_bytes_per_block;
    ensure!(
        dispatch.lds_bytes <= max_lds_bytes,
        ERROR_INVALID_ALLOCATION,
        "{} bytes of group memory are over {max_lds_bytes}",
        dispatch.lds_bytes
    );
    // The sizes of the axes beyond the packet's dimensions are ignored.
    let used_axes = |sizes: [u32; 3]| {
        std::array::from_fn(|axis| if axis < dispatch.dimensions.into() { sizes[axis] } else { 1 })
    };
    let kernel = function.kernel();
    let shape = Shape {
        cluster: [1; 3],
        grid: used_axes(dispatch.grid),
        block: used_axes(dispatch.block.map(u32::from)),
        dynamic_lds_bytes: dispatch.lds_bytes.saturating_sub(kernel.descriptor.static_lds_bytes()),
    };
    let declared = &loaded.object.kernels()[function.index()];
    let stack_bytes =
        match kernel.descriptor.uses_dynamic_stack() && !declared.descriptor.uses_dynamic_stack() {
            true => UNDECLARED_STACK_BYTES,
            false => dispatch.scratch_bytes.saturating_sub(kernel.descriptor.scratch_bytes_per_lane()),
        };
    warn_of_large_block(&function, declared, &shape);
    let mut kernarg = read_kernarg(dispatch.kernarg, declared, kernel)?;
    let slot = kernel.arguments.iter().find(|it| it.kind == ArgumentKind::Hidden(Hidden::LinearScratch));
    let scratch = slot.map(|_| LinearScratch::new(&function, &shape)).transpose()?;
    if let Some((slot, LinearScratch(memory))) = slot.zip(scratch.as_ref()) {
        kernarg[slot.offset as usize..].copy_from_slice(&memory.address.to_le_bytes());
    }
    let cooperation = queue.is_cooperative.then(|| Cooperation::alone(&shape));
    match Launch::with_kernarg(function, shape, cooperation, stack_bytes, &kernarg) {
        Ok(launch) => Ok((launch, scratch)),
        Err(cause) if cause.code() == ErrorCode::InvalidImage => {
            Err(Error { status: Status::ERROR_ILLEGAL_INSTRUCTION, ..cause.into() })
        }
        Err(cause) => Err(cause.into()),
    }
}

/// The hardware runs any block, and AMD's HIP runtime relies on that. But the compiler has laid out group memory, and
/// left out barriers, for the size that it was told.
fn warn_of_large_block(function: &Function, declared: &Kernel, shape: &Shape) {
    let (threads, most) =
        (shape.block.into_iter().map(u64::from).product::<u64>(), declared.max_workgroup_size);
    if most > 0
        && threads > most.into()
        && declared.descriptor.static_lds_bytes() + shape.dynamic_lds_bytes > 0
    {
        diagnostics::print_warning(format_args!(
            "kernel {} runs with {threads} threads in a workgroup, but was compiled for at most {most}",
            function.display_name()
        ));
    }
}
