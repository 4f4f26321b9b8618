//! Follows the runtime's allocations, commands and errors, and the host's own faults.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Arc;

use coxa_runtime::diagnostics::current_call;
use coxa_runtime::{Allocation, Caller, Command, Error, ErrorCode, Marker, Observer, Provenance, Stream};

use crate::blocks::Pools;
use crate::guards::{self, UnseenAccess};
use crate::host::Stack;
use crate::kernel::{LaunchInfo, note_progress};
use crate::order::{Area, Operation};
use crate::record::Kind;
use crate::regions::{Freed, TrackedRegion};
use crate::{State, is_checked_process, state, version};

thread_local! {
    /// The operation that this thread is running, and a logical time up to which all come before it.
    pub static CURRENT: RefCell<Option<(Arc<Operation>, u64)>> = const { RefCell::new(None) };
    /// Who asked for the work that this thread submits, if it only passes work on.
    static PRINCIPAL: RefCell<Option<Stack>> = const { RefCell::new(None) };
}

/// A library's finalisers run after the program's exit handlers and static destructors.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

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
            region.expose();
        }
    }

    fn freed(&self, allocation: &Allocation, after: Option<&Marker>) {
        let stack = Stack::capture();
        let state = &mut *state();
        let after = after.map(|marker| state.order.point(marker.stream().id(), marker.sequence()));
        state.regions.free(allocation, Freed { call: current_call(), stack, after: after.clone() });
        for pools in state.heap.iter_mut().chain([&mut state.pools]) {
            pools.forget(allocation.address..allocation.address + allocation.bytes);
        }
        if let Some(after) = after {
            state.report_unordered_free(allocation.address, &after);
        }
    }

    fn submitted(&self, stream: &Stream, sequence: u64, command: &Command) {
        let area = |region, extent, is_written| Area { region, extent, is_written };
        let areas = match command {
            Command::Copy(copy) => {
                vec![area(copy.target, copy.extent, true), area(copy.source, copy.extent, false)]
            }
            Command::Fill(fill) => vec![area(fill.target, fill.extent, true)],
            _ => Vec::new(),
        };
        let launch = if let Command::Launch(launch) = command { Some(launch) } else { None };
        let stack = (launch.is_some() || !areas.is_empty()).then(|| {
            let principal = PRINCIPAL.try_with(|it| it.borrow().clone()).ok().flatten();
            principal.unwrap_or_else(Stack::capture)
        });
        let state = &mut *state();
        let awaited = if let Command::Wait(marker) = command {
            Some((marker.stream().id(), marker.sequence()))
        } else {
            None
        };
        let point =
            state.order.submit(stream.id(), sequence, awaited, matches!(command, Command::WaitValue(_)));
        let Some(stack) = stack else { return };
        let kernel = launch.map(|launch| state.kernels.launch(launch, &mut state.findings));
        if kernel.as_ref().is_some_and(LaunchInfo::hides_heap) && state.heap.take().is_some() {
            version::change_memory();
        }
        // A graph goes on using the blocks that it was captured with, whatever has been marked since.
        let is_replayed = current_call().starts_with("hipGraphLaunch");
        state.blind_operations +=
            u64::from(is_replayed || kernel.as_ref().is_some_and(|it| !it.code.is_chosen));
        let pools = if is_replayed { Pools::default() } else { state.pools.clone() };
        let known_in = u64::MAX.into();
        state.order.queue(Operation { point, known_in, call: current_call(), stack, areas, kernel, pools });
        version::change();
        if !std::mem::replace(&mut state.findings.status.is_busy, true) {
            state.findings.flush();
        }
    }

    fn starting(&self, stream: &Stream, sequence: u64, command: &Command) {
        let mut state = state();
        note_progress();
        match command {
            Command::Host(_) => {
                state.host_functions.push((stream.id(), sequence));
                // A host function can tell any of the host's threads that the work before it is done.
                state.host_synchronized(stream.id(), sequence);
            }
            // The host polls the word.
            Command::WaitValue(wait) => _ = state.regions.stop_guarding(wait.address),
            _ => {}
        }
        if let Some((operation, ordered_until)) = state.order.start(stream.id(), sequence) {
            state.running_operations += 1;
            match &operation.kernel {
                Some(kernel) => state.findings.count_launch(kernel.code.is_chosen),
                None => state.start_transfer(&operation, ordered_until),
            }
            CURRENT.set(Some((operation, ordered_until)));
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
            if !state.order.is_busy() {
                state.findings.status.is_busy = false;
                state.findings.flush();
            }
        }
    }

    fn host_waits(&self, marker: &Marker, starts: bool) {
        state().order.host_waits(marker.stream().id(), marker.sequence(), starts);
        version::change();
    }

    fn host_waited(&self, marker: &Marker) {
        state().host_synchronized(marker.stream().id(), marker.sequence());
    }

    fn follows_stream(&self, stream: &Stream) -> bool {
        state().order.follows_stream(stream.id())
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
        report_failed_call(call, error.code().name(), error);
    }

    fn caller(&self) -> Caller {
        Stack::capture().0
    }

    fn submits_for(&self, caller: Caller) {
        PRINCIPAL.set(Some(Stack(caller)));
    }

    fn hsa_call_failed(&self, call: &str, status: &str, message: &str) {
        report_failed_call(call, status, message);
    }
}

fn report_failed_call(call: &str, code: &str, message: impl Display) {
    let stack = Stack::capture();
    let describe = |_: &_| (format!("{call} gave {code}: {message}"), vec![stack.note("the call was made")]);
    state().findings.add(Kind::Api, (call, code, &stack), describe);
}

impl State {
    fn host_synchronized(&mut self, stream: u64, sequence: u64) {
        self.order.host_synchronized(stream, sequence);
        self.regions.prune(&self.order);
    }

    #[cold]
    pub(crate) fn accessed_unseen(&mut self, UnseenAccess { address, by_host }: UnseenAccess) {
        let Some(region) = self.regions.stop_guarding(address) else { return };
        let Some((instruction, stack)) = by_host else { return region.shadow.make_clean() };
        self.findings.add(Kind::HostAccess, instruction, |_| {
            let notes = [stack.note("the access was made")].into_iter().chain(region.notes()).collect();
            (format!("the host touched device memory, {}", region.describe_position(address, 1)), notes)
        });
        // The host's later accesses to it will not be seen.
        region.expose();
    }
}

extern "C" fn at_exit() {
    if !is_checked_process() {
        return;
    }
    let State { regions, findings, .. } = &mut *state();
    for region in regions.all().filter(|region| region.needs_freeing()) {
        findings.add(Kind::Leak, &region.made_at, |_| {
            (format!("{} was never freed", region.name()), region.notes())
        });
    }
    findings.status.has_exited = true;
    findings.flush();
    if findings.has_untold_loss {
        // SAFETY: the program is ending, and only its status is left to tell of the loss.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1);
        }
    }
}
