//! Copies and fills.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::Lock;
use coxa_hsa_abi::{Dim3, PitchedPointer, Status, copy_direction, pointer_type};
use coxa_runtime::diagnostics::{enter_call, print_error};
use coxa_runtime::{Caller, Command, ErrorCode, Extent, Fill, Marker, Observer, Region, Stream, Transfer};

use crate::agents::Agent;
use crate::caller::{read, write};
use crate::error::{Result, catch_panic};
use crate::memory::{check_range, not_allocated};
use crate::signals::{ALWAYS_TIMED, Signal};
use crate::thread::LazyThread;
use crate::waiting::{wait_for, wake_all};
use crate::{handlers, pointers, strict, svm, system};

/// HSA reports a failed copy by a negative value of its completion signal.
const COPY_FAILED: i64 = -1;
const FILL_WORD_BYTES: u64 = size_of::<u32>() as u64;

pub const ENGINES: u32 = 2;
const ALL_ENGINES: u32 = (1 << ENGINES) - 1;
const ONE_AT_A_TIME: &str = "a GPU has two engines, which are always free; copies run one at a time";

struct AsyncCopy {
    agent: Agent,
    /// `None` if it only passes on its dependencies.
    transfer: Option<Transfer>,
    /// The signals that have not yet been seen at zero.
    dependencies: Vec<Arc<Signal>>,
    /// The work that completed the others.
    after: Vec<Marker>,
    completion: Option<Arc<Signal>>,
    caller: Option<Caller>,
}

/// Oldest first.
static PENDING: Lock<VecDeque<AsyncCopy>> = Lock::new(VecDeque::new());
/// It runs whichever copy is ready, so a copy that waits holds up no other.
static COPY_THREAD: LazyThread = LazyThread::new("coxa-hsa-copy", run_async_copies);

impl AsyncCopy {
    fn run(self, streams: &mut BTreeMap<Agent, Arc<Stream>>) {
        coxa_host::ensure_fault_handler();
        let start = system::timestamp();
        if let Some((observer, caller)) = coxa_platform::observer().zip(self.caller) {
            observer.submits_for(caller);
        }
        if strict::is_on() && self.transfer.is_some_and(|transfer| !is_mapped(&transfer)) {
            handlers::report_memory_fault(self.agent);
            return;
        }
        let outcome = catch_panic(|| {
            let stream = match streams.entry(self.agent) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.agent.new_stream()?),
            };
            let copy = self.transfer.filter(|transfer| !transfer.extent.is_empty()).map(Command::Copy);
            let mut commands = self.after.into_iter().map(Command::Wait).chain(copy);
            Ok(commands.try_fold(None, |_, command| stream.run_as_device(command).map(Some))?)
        });
        match (outcome.map_err(|error| error.report("an asynchronous copy")), self.completion) {
            (Ok(work), Some(signal)) => signal.complete(start, work),
            (Err(_), Some(signal)) => signal.update(|value| value.store(COPY_FAILED, SeqCst)),
            (_, None) => {}
        }
    }
}

/// Whether one GPU can reach both sides. A copy engine faults on any other memory.
fn is_mapped(transfer: &Transfer) -> bool {
    let reaches =
        |gpu: Agent, address| pointers::users(address).contains(&gpu) || svm::is_accessible(address, gpu);
    let sides = [transfer.target.address, transfer.source.address];
    let is_on_host = |address| pointers::describe(address).owner == Agent::HOST.handle();
    let is_mapped = sides.into_iter().all(is_on_host)
        || Agent::all()
            .any(|agent| agent.is_gpu() && sides.into_iter().all(|address| reaches(agent, address)));
    if !is_mapped {
        let [target, source] = sides;
        print_error(format_args!(
            "an asynchronous copy: no GPU has been allowed both {target:#x} and {source:#x}"
        ));
    }
    is_mapped
}

fn run_async_copies() {
    enter_call("hsa_amd_memory_async_copy");
    let mut streams = BTreeMap::new();
    loop {
        // Idle time is a wait of its own, so that it does not slow the polling of the next copy's dependencies.
        wait_for(None, || (!PENDING.lock().is_empty()).then_some(()));
        if let Some(copy) = wait_for(None, take_ready_copy) {
            copy.run(&mut streams);
        }
    }
}

fn take_ready_copy() -> Option<AsyncCopy> {
    let mut pending = PENDING.lock();
    for (index, copy) in pending.iter_mut().enumerate().filter(|_| !strict::are_queues_evicted()) {
        let done = copy.dependencies.extract_if(.., |signal| signal.load() == 0);
        copy.after.extend(done.flat_map(|signal| signal.unseen_work()));
        if copy.dependencies.is_empty() {
            return pending.remove(index);
        }
    }
    None
}

fn check_transfer(transfer: &Transfer) -> Result {
    [transfer.target, transfer.source].into_iter().try_for_each(|side| {
        let span = if transfer.extent.is_empty() { Some(0) } else { side.span(transfer.extent) };
        // A span that overflows is refused as too large.
        check_range(side.address, span.unwrap_or(u64::MAX))
    })
}

/// Runs a copy or a fill on the GPU that owns the memory, if any does.
fn run_now(addresses: &[u64], command: Command) -> Result {
    let owners = addresses.iter().filter_map(|&address| Agent::get(pointers::describe(address).owner).ok());
    let gpu = owners.into_iter().find(|owner| owner.is_gpu());
    if gpu.is_some() {
        strict::hang_if_evicted();
    }
    gpu.unwrap_or(Agent::HOST).context().run_unordered(command).map_err(|cause| match cause.code() {
        // The stream has printed the diagnosis.
        ErrorCode::IllegalAddress => Status::ERROR_INVALID_ARGUMENT.into(),
        _ => cause.into(),
    })
}

fn queue(
    agent: Agent,
    transfer: Option<Transfer>,
    dependencies: Vec<Arc<Signal>>,
    completion: Option<Arc<Signal>>,
) -> Result {
    COPY_THREAD.start()?;
    let caller = coxa_platform::observer().map(Observer::caller);
    PENDING.lock().push_back(AsyncCopy {
        agent,
        transfer,
        dependencies,
        after: Vec::new(),
        completion,
        caller,
    });
    wake_all();
    Ok(())
}

fn copy_async(agent: Agent, transfer: Transfer, count: u32, dependencies: u64, completion: u64) -> Result {
    check_transfer(&transfer)?;
    let has_list = !strict::is_on() || (count == 0) == (dependencies == 0);
    ensure!(has_list, ERROR_INVALID_ARGUMENT, "an empty list of dependencies must be null");
    let (dependencies, completion) = (Signal::get_list(dependencies, count)?, Signal::get(completion)?);
    // AMD's library never completes an empty copy's signal.
    if strict::is_on() && transfer.extent.is_empty() {
        return Ok(());
    }
    queue(agent, Some(transfer), dependencies, Some(completion))
}

/// Completes a signal, if there is one, once the dependencies are zero.
pub fn signal_after(count: u32, dependencies: u64, completion: u64) -> Result {
    queue(Agent::HOST, None, Signal::get_list(dependencies, count)?, Signal::optional(completion)?)
}

/// The one that does a copy between the two.
fn copier(target_agent: u64, source_agent: u64) -> Result<Agent> {
    let (target, source) = (Agent::get(target_agent)?, Agent::get(source_agent)?);
    Ok(if source.is_gpu() { source } else { target })
}

fn write_engines(target_agent: u64, source_agent: u64, engines: u32, result: u64) -> Result {
    ensure!(copier(target_agent, source_agent)?.is_gpu(), ERROR_INVALID_AGENT, "neither agent is a GPU");
    write(result, engines)
}

/// The offset is in bytes, rows and slices.
fn read_region(pitched_pointer: u64, offset: u64) -> Result<Region> {
    let PitchedPointer { base, row_pitch, slice_pitch } = read(pitched_pointer)?;
    let Dim3 { x, y, z } = read(offset)?;
    ensure!(
        !strict::is_on() || (base | row_pitch | slice_pitch).is_multiple_of(FILL_WORD_BYTES),
        ERROR_INVALID_ARGUMENT,
        "the base {base:#x} and the pitches {row_pitch} and {slice_pitch} must be multiples of 4"
    );
    let address = base
        .saturating_add(slice_pitch.saturating_mul(z.into()))
        .saturating_add(row_pitch.saturating_mul(y.into()))
        .saturating_add(x.into());
    Ok(Region { address, row_pitch, slice_pitch })
}

api! {
    #[support(Full)]
    fn hsa_memory_copy(target: u64, source: u64, bytes: u64) {
        let transfer = Transfer::linear(target, source, bytes);
        check_transfer(&transfer)?;
        if bytes == 0 { Ok(()) } else { run_now(&[target, source], Command::Copy(transfer)) }
    }

    #[support(Full)]
    fn hsa_amd_memory_fill(target: u64, value: u32, count: u64) {
        ensure!(
            target.is_multiple_of(FILL_WORD_BYTES),
            ERROR_INVALID_ARGUMENT,
            "{target:#x} is not aligned to {FILL_WORD_BYTES} bytes"
        );
        let bytes = count.saturating_mul(FILL_WORD_BYTES);
        check_range(target, bytes)?;
        if strict::is_on() && pointers::describe(target).kind == pointer_type::UNKNOWN {
            return Err(not_allocated(target));
        }
        if count == 0 {
            return Ok(());
        }
        let fill = Fill {
            target: Region::linear(target),
            extent: Extent::linear(bytes),
            value: value.into(),
            element_bytes: FILL_WORD_BYTES as u8,
        };
        run_now(&[target], Command::Fill(fill))
    }

    #[support(Full)]
    fn hsa_amd_memory_async_copy(
        target: u64, target_agent: u64, source: u64, source_agent: u64, bytes: u64,
        count: u32, dependencies: u64, completion: u64,
    ) {
        let transfer = Transfer::linear(target, source, bytes);
        copy_async(copier(target_agent, source_agent)?, transfer, count, dependencies, completion)
    }

    #[support(Note(ONE_AT_A_TIME))]
    fn hsa_amd_memory_async_copy_on_engine(
        target: u64, target_agent: u64, source: u64, source_agent: u64, bytes: u64,
        count: u32, dependencies: u64, completion: u64, engine: u32, _is_forced: u8,
    ) {
        let is_engine = engine.is_power_of_two() && engine & ALL_ENGINES != 0;
        ensure!(is_engine, ERROR_INVALID_ARGUMENT, "{engine:#x} is not one of the engines in {ALL_ENGINES:#x}");
        let transfer = Transfer::linear(target, source, bytes);
        copy_async(copier(target_agent, source_agent)?, transfer, count, dependencies, completion)
    }

    #[support(Note(ONE_AT_A_TIME))]
    fn hsa_amd_memory_copy_engine_status(target_agent: u64, source_agent: u64, result: u64) {
        write_engines(target_agent, source_agent, ALL_ENGINES, result)
    }

    // An empty mask says that any will do.
    #[support(Note(ONE_AT_A_TIME))]
    fn hsa_amd_memory_get_preferred_copy_engine(target_agent: u64, source_agent: u64, result: u64) {
        write_engines(target_agent, source_agent, 0, result)
    }

    #[support(Full)]
    fn hsa_amd_memory_async_copy_rect(
        target: u64, target_offset: u64, source: u64, source_offset: u64, size: u64, agent: u64, direction: u32,
        count: u32, dependencies: u64, completion: u64,
    ) {
        let is_on_gpu = direction != copy_direction::HostToHost && Agent::get(agent)?.is_gpu();
        ensure!(
            is_on_gpu || !strict::is_on(),
            ERROR_INVALID_ARGUMENT,
            "only a GPU copies a box, and not within the host"
        );
        let Dim3 { x, y, z } = read(size)?;
        let transfer = Transfer {
            target: read_region(target, target_offset)?,
            source: read_region(source, source_offset)?,
            extent: Extent { row_bytes: x.into(), rows: y.into(), slices: z.into() },
        };
        copy_async(Agent::get(agent)?, transfer, count, dependencies, completion)
    }

    #[support(Note(ALWAYS_TIMED))]
    fn hsa_amd_profiling_async_copy_enable(_enabled: u8) {
        Ok(())
    }

    #[support(Full)]
    fn hsa_amd_profiling_get_async_copy_time(signal: u64, result: u64) {
        write(result, Signal::get(signal)?.profiling_time())
    }
}
