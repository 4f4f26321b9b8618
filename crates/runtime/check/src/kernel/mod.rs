//! Answers the probes of one running launch.

mod access;
mod group;
mod lanes;
mod places;
mod races;
mod reports;
mod runs;
mod sweep;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coxa_ir::Space;
use coxa_runtime::{Launch, Lock, Result, error};
use coxa_workgroup::{Dispatch, Probe, ProbeHandler};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::{Cell, Manner};
use crate::instrument::question::{Action, Question};
use crate::observer::CURRENT;
use crate::order::Operation;
use crate::record::Kind;
use crate::regions::{Class, Region};
use crate::variables::Variables;
use crate::{State, state};
use group::{Group, Missed};
pub use places::{Kernel, Place};
use races::Horizon;
use reports::Reporter;

/// A kernel that polls this often and this long, while the host waits and nothing makes progress, is in a deadlock.
const DEADLOCK_POLLS: u64 = 1 << 16;
const DEADLOCK_TIME: Duration = Duration::from_secs(3);
/// A wave that reads this often with no poll is at work, and may yet write what others wait for.
const WORKING_READS: u64 = 1 << 10;
/// More different waits than the waves that can be under way.
const MAX_WAITS: usize = 1 << 16;

struct Run<'r> {
    operation: &'r Arc<Operation>,
    kernel: &'r Kernel,
    cancel: &'r AtomicBool,
    lds_bytes: u32,
    /// What the runtime gives the kernel to read.
    given: Vec<Range<u64>>,
    /// By their callers and addresses.
    sites: FxHashMap<(u32, u32), u32>,
    /// Whether any wanted check needs to know who made earlier accesses.
    keeps_cells: bool,
    first_time: u64,
    /// The start is the present. Each write takes one.
    times: Range<u64>,
    /// The operations of other streams that nothing orders with this one, as of a version of the order.
    rivals: (u64, Vec<Arc<Operation>>),
    /// Stands for what the latest signal found.
    polled: u64,
    stall: Option<Stall>,
    is_deadlocked: bool,
}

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
    let mut given = Vec::new();
    given.push(dispatch.kernarg..dispatch.kernarg + launch.kernarg().len() as u64);
    if let Some((offset, block)) = launch.grid_sync() {
        // SAFETY: the arguments that the engine was given are as long as the launch's own.
        let address = unsafe { ((dispatch.kernarg + offset as u64) as *const u64).read_unaligned() };
        given.extend([address..address + size_of_val(&block) as u64, block[0]..block[0] + 8]);
    }
    let checked = Run {
        operation: &operation,
        kernel: operation.kernel.as_ref().ok_or_else(unknown)?,
        cancel: dispatch.cancel,
        lds_bytes: launch.function().kernel().descriptor.static_lds_bytes()
            + launch.shape().dynamic_lds_bytes,
        given,
        sites: FxHashMap::default(),
        keeps_cells: [Kind::Race, Kind::UseAfterFree].into_iter().any(|kind| state().findings.wants(kind)),
        first_time: times.start,
        times,
        rivals: (0, Vec::new()),
        polled: 0,
        stall: None,
        is_deadlocked: false,
    };
    let shared = Lock::new((checked, FxHashMap::default()));
    let answer = |mut probe: Probe<'_>| {
        let (checked, groups) = &mut *shared.lock();
        checked.answer(&mut state(), groups.entry(probe.resident).or_insert_with(Group::new), &mut probe);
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
        let is_known = |region: &Region| {
            region.class == Class::Image && (region.start, region.bytes) == (image_base, bytes)
        };
        if !self.regions.find(image_base).is_some_and(is_known) {
            self.regions.insert(Region::image(image_base, bytes, Variables::of(object, image_base)));
        }
        self.order.take_times(operation)
    }
}

impl Run<'_> {
    fn answer(&mut self, state: &mut State, group: &mut Group, probe: &mut Probe<'_>) {
        let (wave, mask) = (probe.wave as usize, probe.request.mask);
        if group.id != Some(probe.workgroup) {
            self.tick(state);
            group.start(self.kernel, probe, self.times.start);
        }
        let (caller, sites) = (group.waves[wave].caller(), &self.kernel.sites);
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
        let report = |state: &mut State, missed: Option<Missed>| {
            if let Some(missed) = missed {
                reporter.barrier(&mut state.findings, missed, first_thread);
            }
        };
        if group.has_passed(wave) {
            report(state, group.pass_barrier(self.kernel.lanes, self.times.start));
            self.tick(state);
        }
        match Question::of(probe.number) {
            Question::Barrier => report(state, group.arrive(wave, site, mask)),
            Question::Call => group.waves[wave].enter(site, probe.origin),
            Question::Return => group.waves[wave].resume(probe.origin),
            // The time may end a wait.
            Question::Clock => state.progress += 1,
            Question::Decides(outcome) => reporter.decided(state, outcome, probe.request),
            Question::Access(access) => {
                if access.space != Space::Scratch {
                    report(state, group.touch(wave, site, mask));
                }
                if access.action.writes() {
                    self.tick(state);
                }
                if self.rivals.0 != state.order.version {
                    self.rivals = (state.order.version, state.order.rivals(&self.operation.point));
                }
                let is_open = match self.sweep(state, group, probe, access, site) {
                    Ok(true) => Ok(false),
                    _ => self.access(state, group, probe, access, reporter),
                };
                let is_open = is_open.unwrap_or_else(|_| {
                    state.report_exhaustion();
                    true
                });
                let reads = &mut group.waves[wave].reads;
                match access.action {
                    _ if access.space == Space::Scratch => {}
                    Action::Write => state.progress += 1,
                    // The host can end a wait on memory that it reaches.
                    _ if access.manner == Manner::Signal && !is_open => {
                        *reads = 0;
                        self.poll(state, reporter, mask);
                    }
                    action => {
                        *reads += u64::from(access.space == Space::Global);
                        state.progress += u64::from(action.writes() || *reads > WORKING_READS);
                    }
                }
            }
        }
    }

    /// Of the present access, with no thread or bytes yet.
    fn cell(&self, site: u32, manner: Manner) -> Cell {
        Cell::new(self.times.start, if site < Cell::SITES { site } else { 0 }, manner)
    }

    #[inline]
    fn horizon(&self, group: &Group, wave: u32, space: Space) -> Horizon {
        // Earlier times are of operations that are over. In shared memory, there are no other groups.
        let over = match space {
            Space::Global => self.first_time - 1,
            _ => group.barrier_time.max(group.start_time - 1),
        };
        let Kernel { lanes, waves, .. } = *self.kernel;
        Horizon {
            settled: group.waves[wave as usize].acquired.max(over),
            over,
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

    fn poll(&mut self, state: &mut State, reporter: Reporter<'_>, mask: u64) {
        let host_may_act = state.waiting == 0 || !state.callbacks.is_empty();
        self.stall.take_if(|stall| stall.progress != state.progress || host_may_act);
        let stall = self.stall.get_or_insert_with(|| Stall {
            progress: state.progress,
            polls: 0,
            since: Instant::now(),
            seen: FxHashSet::default(),
        });
        stall.polls += 1;
        // An atomic that makes progress keeps finding something new.
        if stall.seen.insert(self.polled) {
            (stall.polls, stall.since) = (1, Instant::now());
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
