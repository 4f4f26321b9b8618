//! Runs a queue's packets, one after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::Status;
use coxa_hsa_abi::queue::{BARRIER_AND, BARRIER_OR, DISPATCH, Dispatch, INVALID, Packet, VENDOR};
use coxa_runtime::{Cooperation, ErrorCode, Launch, Shape};

use crate::entry::{Error, Result};
use crate::queues::Queue;
use crate::signals::Signal;
use crate::waiting::{Condition, wait_for};
use crate::{caller, handlers, symbols, system};

const BARRIER_VALUE: u8 = 2;

/// Ends when the queue is stopped, or at its first error.
pub fn serve(queue: &Queue, device: &dyn coxa_runtime::Queue) {
    for index in 0u64.. {
        let slot = &queue.ring[index as usize % queue.ring.len()].0;
        if !wait(queue, || {
            slot[0].load(SeqCst) as u8 != INVALID && queue.shared.write_index.load(SeqCst) > index
        }) {
            return;
        }
        let packet = slot.each_ref().map(|word| word.load(SeqCst));
        slot[0].store(packet[0] & !0xffff | u64::from(INVALID), SeqCst);
        queue.shared.read_index.store(index + 1, SeqCst);
        let outcome = catch_unwind(AssertUnwindSafe(|| run(queue, device, &packet)));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(error!(ERROR, "Coxa has a bug here"))) {
            return fail(queue, error.report(&format!("packet {index} of queue {}", queue.shared.id)));
        }
    }
}

/// Gives false if the queue was stopped first.
fn wait(queue: &Queue, is_ready: impl Fn() -> bool) -> bool {
    wait_for(None, || if queue.is_stopped.load(SeqCst) { Some(false) } else { is_ready().then_some(true) })
        == Some(true)
}

fn fail(queue: &Queue, status: Status) {
    if status == Status::ERROR_MEMORY_FAULT && handlers::tell_of_memory_fault(queue.agent) {
        return;
    }
    if let Some((callback, data)) = queue.on_error.filter(|_| !queue.is_stopped.load(SeqCst)) {
        // SAFETY: the program gave this function for these arguments.
        unsafe { callback(status, &queue.shared, data) };
    }
}

fn signal(handle: u64) -> Result<Option<Arc<Signal>>> {
    (handle != 0).then(|| Signal::get(handle)).transpose()
}

fn run(queue: &Queue, device: &dyn coxa_runtime::Queue, packet: &Packet) -> Result {
    coxa_host::keep_fault_signals();
    let (completion, start) = (signal(packet[7])?, system::timestamp());
    let dependencies =
        || packet[1..6].iter().filter_map(|&handle| signal(handle).transpose()).collect::<Result<Vec<_>>>();
    let is_done = match (packet[0] as u8, (packet[0] >> 16) as u8) {
        (DISPATCH, _) => {
            let launch = prepare(queue, &Dispatch::from_packet(packet))?;
            device.launch(&launch).and_then(|()| device.finish()).map(|()| true)?
        }
        (BARRIER_AND, _) => dependencies()?.iter().all(|signal| wait(queue, || signal.load() == 0)),
        (BARRIER_OR, _) => {
            let signals = dependencies()?;
            wait(queue, || signals.is_empty() || signals.iter().any(|signal| signal.load() == 0))
        }
        (VENDOR, BARRIER_VALUE) => {
            let (condition, mask) = (Condition::new(packet[4] as u32, packet[2] as i64)?, packet[3] as i64);
            signal(packet[1])?.is_none_or(|signal| wait(queue, || condition.holds(signal.load() & mask)))
        }
        (VENDOR, format) => {
            return Err(error!(ERROR_INVALID_PACKET_FORMAT, "AMD's format {format} is not supported"));
        }
        (kind, _) => return Err(error!(ERROR_INVALID_PACKET_FORMAT, "a GPU takes no packet of type {kind}")),
    };
    completion.filter(|_| is_done).inspect(|signal| signal.complete(start));
    Ok(())
}

fn prepare(queue: &Queue, dispatch: &Dispatch) -> Result<Launch> {
    ensure!(dispatch.dimensions > 0, ERROR_INCOMPATIBLE_ARGUMENTS, "the dispatch has no dimensions");
    let function = symbols::kernel_at(dispatch.kernel_object)
        .filter(|function| function.context() == queue.agent.context());
    let function = function.ok_or_else(|| {
        error!(ERROR_INVALID_CODE_OBJECT, "{:#x} is not a kernel of this agent", dispatch.kernel_object)
    })?;
    let (kernel, most_lds_bytes) = (function.kernel(), function.context().properties().lds_bytes_per_block);
    ensure!(
        dispatch.lds_bytes <= most_lds_bytes,
        ERROR_INVALID_ALLOCATION,
        "{} bytes of group memory are over {most_lds_bytes}",
        dispatch.lds_bytes
    );
    let used = |sizes: [u32; 3]| {
        [0, 1, 2].map(|axis| if axis < dispatch.dimensions { sizes[usize::from(axis)] } else { 1 })
    };
    let shape = Shape {
        grid: used(dispatch.grid),
        block: used(dispatch.block.map(u32::from)),
        dynamic_lds_bytes: dispatch.lds_bytes.saturating_sub(kernel.descriptor.static_lds_bytes()),
    };
    let stack_bytes = dispatch.scratch_bytes.saturating_sub(kernel.descriptor.scratch_bytes_per_lane());
    let kernarg = caller::read_bytes(dispatch.kernarg, kernel.kernarg_bytes.into())?;
    let cooperation = queue.is_cooperative.then(|| Cooperation::alone(&shape));
    Launch::as_given(function, shape, cooperation, stack_bytes, &kernarg).map_err(|cause| {
        match cause.code() {
            ErrorCode::InvalidImage => Error { status: Status::ERROR_ILLEGAL_INSTRUCTION, ..cause.into() },
            _ => cause.into(),
        }
    })
}
