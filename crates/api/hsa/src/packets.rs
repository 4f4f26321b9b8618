//! The packet processor: it runs a queue's packets, one after another.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::queue::{AnyPacket, BarrierPacket, BarrierValuePacket, Dispatch, Packet, type_of};
use coxa_hsa_abi::{Status, amd_packet_type, packet_type};
use coxa_runtime::{Command, Stream, diagnostics};

use crate::dispatch::prepare_launch;
use crate::error::{Result, catch_panic};
use crate::queues::Queue;
use crate::signals::Signal;
use crate::waiting::{Condition, wait_for, wake_all};
use crate::{handlers, strict, system};

/// Returns when the queue is stopped, or at its first error.
pub fn process(queue: &Arc<Queue>, stream: &Arc<Stream>) {
    diagnostics::enter_call("an HSA packet");
    for index in 0u64.. {
        let slot = &queue.ring[index as usize % queue.ring.len()];
        if !wait_until(queue, || slot.has_packet() && queue.shared.write_index.load(SeqCst) > index) {
            return;
        }
        let packet = slot.take();
        if let Some(observer) = coxa_platform::observer() {
            observer.submits_for(queue.caller_of(index));
        }
        queue.shared.read_index.store(index + 1, SeqCst);
        if let Err(error) = catch_panic(|| run(queue, stream, &packet)) {
            let status = error.report(&format!("packet {index} of queue {}", queue.shared.id));
            return call_error_handler(queue, status);
        }
    }
}

/// Gives false if the queue was stopped first.
fn wait_until(queue: &Queue, is_ready: impl Fn() -> bool) -> bool {
    let poll = || {
        if queue.is_stopped.load(SeqCst) {
            Some(false)
        } else {
            (is_ready() && !strict::are_queues_evicted()).then_some(true)
        }
    };
    wait_for(None, poll) == Some(true)
}

/// A callback that calls `exit` may run destructors that use the stopped queue, and would wait for it for ever.
fn watch_for_later_packets(queue: Arc<Queue>, has_returned: Arc<AtomicBool>) {
    const PATIENCE_TICKS: u64 = 2 * system::TICKS_PER_SECOND;
    let submitted = queue.shared.write_index.load(SeqCst);
    let watch = move || {
        let has_returned = || has_returned.load(SeqCst);
        wait_for(None, || {
            (has_returned() || queue.shared.write_index.load(SeqCst) > submitted).then_some(())
        });
        if wait_for(Some(PATIENCE_TICKS), || has_returned().then_some(())).is_none() {
            strict::end_process("the error callback is waiting for the queue that has stopped");
        }
    };
    // Without the thread there is only no such check.
    _ = coxa_runtime::spawn("coxa-hsa-watch", watch);
}

fn call_error_handler(queue: &Arc<Queue>, status: Status) {
    let is_handled = status == Status::ERROR_MEMORY_FAULT && handlers::report_memory_fault(queue.agent);
    match queue.on_error {
        _ if is_handled || queue.is_stopped.load(SeqCst) => {}
        Some((callback, data)) => {
            let has_returned = Arc::new(AtomicBool::new(false));
            watch_for_later_packets(queue.clone(), has_returned.clone());
            // SAFETY: the program gave this function for these arguments.
            unsafe { callback(status, &queue.shared, data) };
            has_returned.store(true, SeqCst);
            wake_all();
        }
        None => strict::end_process("the queue has no error callback"),
    }
}

/// Waits for a barrier's condition, and gives the signals that it then comes after. `None` if the queue was stopped.
fn wait_for_barrier(queue: &Queue, packet: &Packet) -> Result<Option<Vec<Arc<Signal>>>> {
    let AnyPacket { header, vendor_format, .. } = bytemuck::cast(*packet);
    let barrier: BarrierPacket = bytemuck::cast(*packet);
    let listed = || barrier.dependencies.into_iter().filter(|&handle| handle != 0).map(Signal::get);
    let (signals, has_passed): (Vec<_>, _) = match type_of(header) {
        packet_type::BARRIER_AND => {
            let signals = listed().collect::<Result<Vec<_>>>()?;
            let has_passed = signals.iter().all(|signal| wait_until(queue, || signal.load() == 0));
            (signals, has_passed)
        }
        packet_type::BARRIER_OR => {
            let signals = listed().collect::<Result<Vec<_>>>()?;
            let has_passed =
                wait_until(queue, || signals.is_empty() || signals.iter().any(|signal| signal.load() == 0));
            (signals, has_passed)
        }
        packet_type::VENDOR_SPECIFIC => {
            ensure!(
                vendor_format == amd_packet_type::BARRIER_VALUE,
                ERROR_INVALID_PACKET_FORMAT,
                "AMD's format {vendor_format} is not supported"
            );
            let barrier: BarrierValuePacket = bytemuck::cast(*packet);
            let condition = Condition::new(barrier.condition, barrier.operand)?;
            let signals = Vec::from_iter(Signal::optional(barrier.signal)?);
            let has_passed = signals
                .iter()
                .all(|signal| wait_until(queue, || condition.holds(signal.load() & barrier.mask)));
            (signals, has_passed)
        }
        other => return Err(error!(ERROR_INVALID_PACKET_FORMAT, "a GPU takes no packet of type {other}")),
    };
    Ok(has_passed.then_some(signals))
}

fn run(queue: &Queue, stream: &Arc<Stream>, packet: &Packet) -> Result {
    coxa_host::ensure_fault_handler();
    let AnyPacket { header, completion, .. } = bytemuck::cast(*packet);
    let completion = Signal::optional(completion)?;
    let start = system::timestamp();
    if type_of(header) == packet_type::KERNEL_DISPATCH {
        let (launch, _scratch) = prepare_launch(queue, &Dispatch::from_packet(packet))?;
        stream.run_as_device(Command::Launch(Arc::new(launch)))?;
    } else {
        let Some(signals) = wait_for_barrier(queue, packet)? else { return Ok(()) };
        for work in signals.iter().flat_map(|signal| signal.unseen_work()) {
            stream.run_as_device(Command::Wait(work))?;
        }
    }
    if let Some(signal) = completion.filter(|_| !strict::are_queues_evicted()) {
        signal.complete(start, Some(stream.end()));
    }
    Ok(())
}
