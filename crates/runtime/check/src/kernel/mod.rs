//! Answers the probes of one running launch.

mod fast_path;
mod lanes;
mod locations;
mod races;
mod reports;
mod runs;
mod slow_path;
mod workgroup;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coxa_host::sync::{RankedLock, rank};
use coxa_ir::Space;
use coxa_runtime::{Launch, Result, error};
use coxa_workgroup::{Dispatch, Probe, ProbeHandler};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::{AccessKind, Cell};
use crate::instrument::protocol::{Action, MemoryAccess, ProbeKind};
use crate::observer::CURRENT;
use crate::order::Operation;
use crate::record::Kind;
use crate::regions::{RegionKind, TrackedRegion};
use crate::variables::Variables;
use crate::{State, state};
pub use locations::{LaunchInfo, ThreadLocation};
pub use races::Conflict;
use races::HappensBefore;
use reports::Reporter;
use workgroup::{DivergentBarrier, Workgroup};

/// A kernel that polls this often and this long, while the host waits and nothing makes progress, is in a deadlock.
const DEADLOCK_POLLS: u64 = 1 << 16;
const DEADLOCK_TIME: Duration = Duration::from_secs(3);
/// A wave that reads this often with no poll is doing real work, and may yet write what others wait for.
const WORKING_READS: u64 = 1 << 10;
/// The most poll fingerprints that are remembered. It is more than the number of waves that can be resident.
const MAX_WAITS: usize = 1 << 16;

struct LaunchChecker<'r> {
    operation: &'r Arc<Operation>,
    kernel: &'r LaunchInfo,
    cancel: &'r AtomicBool,
    lds_bytes: u32,
    /// The memory that the runtime gives the kernel: its arguments and the state of its grid barrier.
    runtime_memory: Vec<Range<u64>>,
    /// By the caller's site and the instruction's address.
    sites: FxHashMap<(u32, u32), u32>,
    /// Whether any wanted check needs to know who made earlier accesses.
    records_accesses: bool,
    first_time: u64,
    /// The logical times that the launch has taken and not used up. The start is the present, and each write uses one.
    times: Range<u64>,
    /// The operations of other streams that are not ordered with this one.
    concurrent: Vec<Arc<Operation>>,
    /// The version of the stream order for which `concurrent` was computed.
    order_version: u64,
    /// A hash of what the latest synchronising access found.
    poll_fingerprint: u64,
    stall: Option<Stall>,
    is_deadlocked: bool,
}

/// A stretch of time in which waves have only polled.
struct Stall {
    progress: u64,
    polls: u64,
    since: Instant,
    seen: FxHashSet<u64>,
}

/// Runs a launch with its probes answered.
pub fn run_launch(
    launch: &Launch,
    dispatch: Dispatch<'_>,
    run: &dyn Fn(&ProbeHandler<'_>) -> Result<()>,
) -> Result<()> {
    let unknown = || error!(Unknown, "the checker was not told of a launch");
    let operation =
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten().ok_or_else(unknown)?;
    let times = state().start_launch(launch, dispatch.image_base, &operation);
    let mut runtime_memory = Vec::new();
    runtime_memory.push(dispatch.kernarg..dispatch.kernarg + launch.kernarg().len() as u64);
    if let Some((offset, block)) = launch.grid_sync() {
        // SAFETY: the arguments that the device was given are as long as the launch's own.
        let address = unsafe { ((dispatch.kernarg + offset as u64) as *const u64).read_unaligned() };
        runtime_memory.push(address..address + size_of_val(&block) as u64);
        // The counter that the grids of all devices share.
        runtime_memory.push(block[0]..block[0] + size_of::<u64>() as u64);
    }
    let checked = LaunchChecker {
        operation: &operation,
        kernel: operation.kernel.as_ref().ok_or_else(unknown)?,
        cancel: dispatch.cancel,
        lds_bytes: launch.function().kernel().descriptor.static_lds_bytes()
            + launch.shape().dynamic_lds_bytes,
        runtime_memory,
        sites: FxHashMap::default(),
        records_accesses: [Kind::Race, Kind::UseAfterFree]
            .into_iter()
            .any(|kind| state().findings.wants(kind)),
        first_time: times.start,
        times,
        concurrent: Vec::new(),
        order_version: 0,
        poll_fingerprint: 0,
        stall: None,
        is_deadlocked: false,
    };
    let shared = RankedLock::<rank::CheckedLaunch, _>::new((checked, FxHashMap::default()));
    let answer = |mut probe: Probe<'_>| {
        let (checked, groups) = &mut *shared.lock();
        checked.answer(&mut state(), groups.entry(probe.context).or_insert_with(Workgroup::new), &mut probe);
    };
    let outcome = run(&answer);
    if shared.lock().0.is_deadlocked {
        return Err(error!(
            LaunchFailure,
            "kernel {} was stopped in a deadlock",
            launch.function().display_name()
        ));
    }
    outcome
}

impl State {
    fn start_launch(&mut self, launch: &Launch, image_base: u64, operation: &Arc<Operation>) -> Range<u64> {
        let object = launch.function().module().object();
        let bytes = object.image_size() as u64;
        let is_known = |region: &TrackedRegion| {
            region.kind == RegionKind::Image && (region.start, region.bytes) == (image_base, bytes)
        };
        if !self.regions.find(image_base).is_some_and(is_known) {
            self.regions.insert(TrackedRegion::image(image_base, bytes, Variables::of(object, image_base)));
        }
        self.order.take_times(operation)
    }
}

impl LaunchChecker<'_> {
    fn answer(&mut self, state: &mut State, group: &mut Workgroup, probe: &mut Probe<'_>) {
        let wave = probe.wave as usize;
        let mask = probe.request.mask;
        if group.id != Some(probe.workgroup) {
            self.tick(state);
            group.start(self.kernel, probe, self.times.start);
        }
        let caller = group.waves[wave].caller();
        let sites = &self.kernel.sites;
        let site = *self
            .sites
            .entry((caller, probe.origin))
            .or_insert_with(|| sites.lock().add(caller, probe.origin));
        let reporter = Reporter {
            operation: self.operation,
            kernel: self.kernel,
            site,
            first_thread: group.first_thread + probe.wave * self.kernel.lanes,
        };
        let first_thread = group.first_thread;
        let report = |state: &mut State, missed: Option<DivergentBarrier>| {
            if let Some(missed) = missed {
                reporter.barrier(&mut state.findings, missed, first_thread);
            }
        };
        if group.has_passed(wave) {
            report(state, group.pass_barrier(self.kernel.lanes, self.times.start));
            self.tick(state);
        }
        match ProbeKind::of(probe.number) {
            ProbeKind::Barrier => report(state, group.arrive(wave, site, mask)),
            ProbeKind::Call => group.waves[wave].enter(site, probe.origin),
            ProbeKind::Return => group.waves[wave].resume(probe.origin),
            // A wait that reads a clock may time out.
            ProbeKind::Clock => state.progress += 1,
            ProbeKind::UninitializedUse(outcome) => reporter.decided(state, outcome, probe.request),
            ProbeKind::Access(access) => {
                if access.space != Space::Scratch {
                    report(state, group.touch(wave, site, mask));
                }
                self.answer_access(state, group, probe, access, reporter);
            }
        }
    }

    #[inline(always)]
    fn answer_access(
        &mut self,
        state: &mut State,
        group: &mut Workgroup,
        probe: &mut Probe<'_>,
        access: MemoryAccess,
        reporter: Reporter<'_>,
    ) {
        let mask = probe.request.mask;
        if access.action.writes() {
            self.tick(state);
        }
        if self.order_version != state.order.version {
            self.order_version = state.order.version;
            self.concurrent = state.order.concurrent(&self.operation.point);
        }
        let outcome = match self.fast_path(state, group, probe, access, reporter.site) {
            Ok(true) => Ok(false),
            _ => self.slow_path(state, group, probe, access, reporter),
        };
        let is_host_visible = outcome.unwrap_or_else(|_| {
            state.report_exhaustion();
            true
        });
        let reads = &mut group.waves[probe.wave as usize].reads;
        match access.action {
            _ if access.space == Space::Scratch => {}
            Action::Write => state.progress += 1,
            // The host can end a wait on memory that it can write, so such a wait is never a deadlock.
            _ if access.kind == AccessKind::Synchronizing && !is_host_visible => {
                *reads = 0;
                self.poll(state, reporter, mask);
            }
            action => {
                *reads += u64::from(access.space == Space::Global);
                state.progress += u64::from(action.writes() || *reads > WORKING_READS);
            }
        }
    }

    /// The cell for the present access, with no thread or bytes yet.
    fn cell(&self, site: u32, kind: AccessKind) -> Cell {
        Cell::new(self.times.start, if site < Cell::SITES { site } else { 0 }, kind)
    }

    #[inline]
    fn happens_before(&self, group: &Workgroup, wave: u32, space: Space) -> HappensBefore {
        // In global memory, earlier times belong to finished operations. Shared memory has no other workgroups, so
        // there everything before the latest barrier is finished.
        let finished_until = match space {
            Space::Global => self.first_time - 1,
            _ => group.barrier_time.max(group.start_time - 1),
        };
        let LaunchInfo { lanes, waves, .. } = *self.kernel;
        HappensBefore {
            ordered_until: group.waves[wave as usize].acquired.max(finished_until),
            finished_until,
            barrier_time: group.barrier_time,
            wave: (group.first_thread + wave * lanes, lanes),
            group: (group.first_thread, waves * lanes),
        }
    }

    fn tick(&mut self, state: &mut State) {
        self.times.start += 1;
        if self.times.is_empty() {
            self.times = state.order.take_times(self.operation);
        }
    }

    /// Counts a poll, and stops the kernel if it is in a deadlock.
    fn poll(&mut self, state: &mut State, reporter: Reporter<'_>, mask: u64) {
        let host_may_act = state.waiting_threads == 0 || !state.host_functions.is_empty();
        self.stall.take_if(|stall| stall.progress != state.progress || host_may_act);
        let stall = self.stall.get_or_insert_with(|| Stall {
            progress: state.progress,
            polls: 0,
            since: Instant::now(),
            seen: FxHashSet::default(),
        });
        stall.polls += 1;
        // An atomic that makes progress keeps finding something new.
        if stall.seen.insert(self.poll_fingerprint) {
            stall.polls = 1;
            stall.since = Instant::now();
        }
        if stall.seen.len() > MAX_WAITS {
            stall.seen.clear();
        }
        if stall.polls.is_multiple_of(DEADLOCK_POLLS)
            && stall.since.elapsed() > DEADLOCK_TIME
            && state.findings.wants(Kind::Deadlock)
        {
            reporter.deadlock(&mut state.findings, mask.trailing_zeros());
            self.is_deadlocked = true;
            self.cancel.store(true, Relaxed);
        }
    }
}
