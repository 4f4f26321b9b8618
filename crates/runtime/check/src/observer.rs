//! Follows the runtime's allocations, commands and errors, and the host's own faults.

use std::cell::RefCell;
use std::sync::Arc;

use coxa_runtime::diagnostics::current_call;
use coxa_runtime::{Allocation, Command, Error, ErrorCode, Marker, Observer, Provenance, Stream};

use crate::guards::{self, HostAccess};
use crate::host::Stack;
use crate::kernel::LaunchInfo;
use crate::order::{Area, Operation};
use crate::record::Kind;
use crate::regions::{Freed, RegionKind, TrackedRegion};
use crate::{State, is_checked_process, state};

thread_local! {
    /// The operation that this thread is running.
    pub static CURRENT: RefCell<Option<Arc<Operation>>> = const { RefCell::new(None) };
}

/// A library's finalisers run after the program's exit handlers and static destructors.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = report_leaks;

pub fn install() {
    coxa_runtime::observe(Box::new(Checker));
    guards::install(|| drop(state()));
}

struct Checker;

impl Observer for Checker {
    fn allocated(&self, allocation: &Allocation) {
        // A variable lies in its code object's image.
        if allocation.provenance != Provenance::DeviceVariable {
            let region = TrackedRegion::of(allocation);
            state().regions.insert(region);
        }
    }

    fn exported(&self, allocation: &Allocation) {
        if let Some(region) = state().regions.find_mut(allocation.address) {
            region.stop_guarding();
            region.kind = RegionKind::HostVisible;
            region.shadow.reset(false);
        }
    }

    fn freed(&self, allocation: &Allocation, after: Option<&Marker>) {
        let stack = Stack::capture();
        let mut state = state();
        let after = after.map(|marker| state.order.point_from_now(marker.stream().id(), marker.sequence()));
        state.regions.free(allocation, Freed { call: current_call(), stack, after });
        state.report_unordered_free(allocation.address);
    }

    fn submitted(&self, stream: &Stream, sequence: u64, command: &Command) {
        let area = |region, extent, is_written| Area { region, extent, is_written };
        let (areas, kernel) = match command {
            Command::Launch(launch) => (Vec::new(), Some(LaunchInfo::of(launch))),
            Command::Copy(copy) => {
                (vec![area(copy.target, copy.extent, true), area(copy.source, copy.extent, false)], None)
            }
            Command::Fill(fill) => (vec![area(fill.target, fill.extent, true)], None),
            _ => (Vec::new(), None),
        };
        let stack = (kernel.is_some() || !areas.is_empty()).then(Stack::capture);
        let mut state = state();
        let awaited = if let Command::Wait(marker) = command {
            Some(state.order.point(marker.stream().id(), marker.sequence()))
        } else {
            None
        };
        let point =
            state.order.submit(stream.id(), sequence, awaited, matches!(command, Command::WaitValue(_)));
        if let Some(stack) = stack {
            state.order.queue(Operation { point, call: current_call(), stack, areas, kernel });
        }
    }

    fn starting(&self, stream: &Stream, sequence: u64, command: &Command) {
        let mut state = state();
        state.progress += 1;
        match command {
            Command::Host(_) => {
                state.host_functions.push((stream.id(), sequence));
                // A host function can tell any of the host's threads that the work before it is done.
                state.host_synchronized(stream.id(), sequence);
            }
            Command::WaitValue(wait) => {
                // The host polls the word.
                if let Some(region) = state.regions.find_mut(wait.address) {
                    region.stop_guarding();
                }
            }
            _ => {}
        }
        if let Some(operation) = state.order.start(stream.id(), sequence) {
            state.running_operations += 1;
            state.start_transfer(&operation);
            CURRENT.set(Some(operation));
        }
    }

    fn finished(&self, stream: &Stream, sequence: u64) {
        // This fails only in a thread that is exiting, whose `CURRENT` is gone already.
        _ = CURRENT.try_with(RefCell::take);
        let mut state = state();
        state.host_functions.retain(|&callback| callback != (stream.id(), sequence));
        if state.order.finish(stream.id(), sequence) {
            state.running_operations -= 1;
            if state.running_operations == 0 {
                state.regions.close();
            }
            state.findings.flush_counts();
        }
    }

    fn host_waits(&self, starts: bool) {
        let mut state = state();
        state.waiting_threads = if starts { state.waiting_threads + 1 } else { state.waiting_threads - 1 };
    }

    fn host_waited(&self, marker: &Marker) {
        state().host_synchronized(marker.stream().id(), marker.sequence());
    }

    fn call_failed(&self, call: &str, error: &Error) {
        // A kernel's failure is quiet because it was printed already. Correct programs provoke the other quiet errors.
        let is_from_kernel = matches!(
            error.code(),
            ErrorCode::Assert
                | ErrorCode::LaunchFailure
                | ErrorCode::IllegalAddress
                | ErrorCode::LaunchTimeOut
        );
        if error.is_quiet() && !is_from_kernel {
            return;
        }
        let stack = Stack::capture();
        let name = error.code().name();
        let describe =
            |_: &_| (format!("{call} gave {name}: {error}"), vec![stack.note("the call was made")]);
        state().findings.add(Kind::Api, (call, name, &stack), describe);
    }
}

impl State {
    fn host_synchronized(&mut self, stream: u64, sequence: u64) {
        self.order.host_synchronized(&self.order.point(stream, sequence));
        self.regions.prune(&self.order);
    }

    #[cold]
    pub(crate) fn host_accessed(&mut self, HostAccess { address, instruction, stack }: HostAccess) {
        let Some(region) = self.regions.find_mut(address) else { return };
        region.stop_guarding();
        self.findings.add(Kind::HostAccess, instruction, |_| {
            let notes = [stack.note("the access was made")].into_iter().chain(region.notes()).collect();
            (format!("the host touched device memory, {}", region.describe_position(address, 1)), notes)
        });
        // The host's later accesses to it will not be seen.
        region.kind = RegionKind::HostVisible;
        region.shadow.reset(false);
    }
}

extern "C" fn report_leaks() {
    if !is_checked_process() {
        return;
    }
    let State { regions, findings, .. } = &mut *state();
    for region in regions.all().filter(|region| region.needs_freeing()) {
        findings.add(Kind::Leak, &region.made_at, |_| {
            (format!("{} was never freed", region.name()), region.notes())
        });
    }
    findings.flush_counts();
}
