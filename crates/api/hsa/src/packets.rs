//! The packet processor: it runs a queue's packets, one after another.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::queue::{AnyPacket, BarrierPacket, BarrierValuePacket, Dispatch, Packet, type_of};
use coxa_hsa_abi::{Status, amd_packet_type, packet_type};
use coxa_runtime::{Cooperation, ErrorCode, Launch, Queue as DeviceQueue, Shape};

use crate::error::{Error, Result, catch_panic};
use crate::queues::Queue;
use crate::signals::Signal;
use crate::waiting::{Condition, wait_for};
use crate::{caller, handlers, symbols, system};

/// Returns when the queue is stopped, or at its first error.
pub fn process(queue: &Queue, device: &dyn DeviceQueue) {
    for index in 0u64.. {
        let slot = &queue.ring[index as usize % queue.ring.len()];
        if !wait_until(queue, || slot.has_packet() && queue.shared.write_index.load(SeqCst) > index) {
            return;
        }
        let packet = slot.take();
        queue.shared.read_index.store(index + 1, SeqCst);
        if let Err(error) = catch_panic(|| run(queue, device, &packet)) {
            let status = error.report(&format!("packet {index} of queue {}", queue.shared.id));
            return call_error_handler(queue, status);
        }
    }
}

/// Gives false if the queue was stopped first.
fn wait_until(queue: &Queue, is_ready: impl Fn() -> bool) -> bool {
    let poll = || if queue.is_stopped.load(SeqCst) { Some(false) } else { is_ready().then_some(true) };
    wait_for(None, poll) == Some(true)
}

fn call_error_handler(queue: &Queue, status: Status) {
    if status == Status::ERROR_MEMORY_FAULT && handlers::report_memory_fault(queue.agent) {
        return;
    }
    if let Some((callback, data)) = queue.on_error
        && !queue.is_stopped.load(SeqCst)
    {
        // SAFETY: the program gave this function for these arguments.
        unsafe { callback(status, &queue.shared, data) };
    }
}

fn optional_signal(handle: u64) -> Result<Option<Arc<Signal>>> {
    (handle != 0).then(|| Signal::get(handle)).transpose()
}

fn dependencies(packet: &Packet) -> Result<Vec<Arc<Signal>>> {
    let barrier: BarrierPacket = bytemuck::cast(*packet);
    barrier.dependencies.into_iter().filter(|&handle| handle != 0).map(Signal::get).collect()
}

fn run(queue: &Queue, device: &dyn DeviceQueue, packet: &Packet) -> Result {
    coxa_host::ensure_fault_handler();
    let AnyPacket { header, vendor_format, completion, .. } = bytemuck::cast(*packet);
    let completion = optional_signal(completion)?;
    let start = system::timestamp();
    // A barrier is left unfinished if its queue is stopped.
    let is_finished = match type_of(header) {
        packet_type::KERNEL_DISPATCH => {
            let launch = prepare_launch(queue, &Dispatch::from_packet(packet))?;
            device.launch(&launch)?;
            device.finish()?;
            true
        }
        packet_type::BARRIER_AND => {
            dependencies(packet)?.iter().all(|signal| wait_until(queue, || signal.load() == 0))
        }
        packet_type::BARRIER_OR => {
            let signals = dependencies(packet)?;
            wait_until(queue, || signals.is_empty() || signals.iter().any(|signal| signal.load() == 0))
        }
        packet_type::VENDOR_SPECIFIC => {
            ensure!(
                vendor_format == amd_packet_type::BARRIER_VALUE,
                ERROR_INVALID_PACKET_FORMAT,
                "AMD's format {vendor_format} is not supported"
            );
            let barrier: BarrierValuePacket = bytemuck::cast(*packet);
            let condition = Condition::new(barrier.condition, barrier.operand)?;
            optional_signal(barrier.signal)?
                .is_none_or(|signal| wait_until(queue, || condition.holds(signal.load() & barrier.mask)))
        }
        other => return Err(error!(ERROR_INVALID_PACKET_FORMAT, "a GPU takes no packet of type {other}")),
    };
    if is_finished && let Some(signal) = completion {
        signal.complete(start);
    }
    Ok(())
}

fn prepare_launch(queue: &Queue, dispatch: &Dispatch) -> Result<Launch> {
    ensure!(dispatch.dimensions > 0, ERROR_INCOMPATIBLE_ARGUMENTS, "the dispatch has no dimensions");
    let function = symbols::kernel_at(dispatch.kernel_object)
        .filter(|function| function.context() == queue.agent.context());
    let function = function.ok_or_else(|| {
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
    let stack_bytes = dispatch.scratch_bytes.saturating_sub(kernel.descriptor.scratch_bytes_per_lane());
    let kernarg = caller::read_bytes(dispatch.kernarg, kernel.kernarg_bytes.into())?;
    let cooperation = queue.is_cooperative.then(|| Cooperation::alone(&shape));
    Launch::with_kernarg(function, shape, cooperation, stack_bytes, &kernarg).map_err(|cause| {
        match cause.code() {
            ErrorCode::InvalidImage => Error { status: Status::ERROR_ILLEGAL_INSTRUCTION, ..cause.into() },
            _ => cause.into(),
        }
    })
}
