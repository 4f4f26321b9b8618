//! Follows the waves of the workgroups that one thread runs, and passes their accesses to the fast and slow paths.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_ir::Space;
use coxa_waits::Plan;
use coxa_workgroup::{Lanes, Probe, Request, Rows, Screen, WorkgroupPlace, lanes_of};
use rustc_hash::FxHashMap;

use super::RunningLaunch;
use super::array_bounds::ArrayBounds;
use super::clock::Clock;
use super::flights::Flight;
use super::races::{AmongStreams, HappensBefore};
use super::reports::Reporter;
use super::stalls::{self, Stall, WORKING_READS};
use super::traces::{Mode, Trace};
use super::views::Views;
use super::windows::{self, OpenWindows};
use super::workgroup::{DivergentBarrier, Workgroup};
use crate::instrument::protocol::{Action, MemoryAccess, ProbeKind};
use crate::record::Kind;
use crate::shadow::{AccessKind, Cell, Shadow, SharedShadow};
use crate::times::Lookup;
use crate::{options, state, times, unchecked, version};

/// What is known of the screen with some index.
#[derive(Clone, Copy, Default)]
pub struct KnownScreen {
    /// The caller's site and the instruction's address, for which `site` holds.
    key: (u32, u32),
    site: u32,
    /// The view that it was last in.
    pub view: u32,
}

/// How the launch stands among the process's other work.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    version: u64,
    memory_version: u64,
    /// Every access that has been recorded is the launch's own, or is ordered before it.
    pub is_alone: bool,
    /// Every access that is still to be recorded is its own, or is ordered after it.
    pub precedes_the_rest: bool,
    /// A kernel that is not checked may have passed on a signal from work that is not ordered before the present.
    pub has_unseen_company: bool,
}

type ShadowDword = (Arc<SharedShadow>, usize);

pub struct GroupChecker<'l> {
    pub launch: &'l RunningLaunch<'l>,
    pub place: WorkgroupPlace,
    pub group: Workgroup,
    pub clock: Clock<'l>,
    pub standing: Standing,
    pub views: Views<'l>,
    /// Those that are not in use: for the allocator's own code, or for all other code.
    pub other_views: Option<Box<Views<'l>>>,
    pub arrays: ArrayBounds,
    /// It is there if the waits for writes to LDS are followed. All the kernel's accesses to LDS must then be seen.
    pub lds_plan: Option<&'l Plan>,
    pub lookup: Lookup<'l>,
    pub windows: OpenWindows,
    pub flight: Flight,
    /// The wave and the instruction of the last screen. Its store is still to come if a probe follows.
    screened: (u32, u32),
    pub stall: Stall,
    pub trace: Trace,
    pub screens: Vec<KnownScreen>,
    /// By the caller's site and the instruction's address.
    sites: FxHashMap<(u32, u32), u32>,
    /// The dwords of global memory that a wave has just read to synchronise. Another thread may write one between the
    /// probe and the read, so they are looked at again afterwards. `None` stands for any whose writes leave no cell.
    pub polled: Vec<(u32, Option<ShadowDword>)>,
}

impl<'l> GroupChecker<'l> {
    pub fn new(launch: &'l RunningLaunch<'l>, place: WorkgroupPlace) -> Self {
        Self {
            launch,
            group: Workgroup::default(),
            clock: Clock::new(&launch.clock),
            standing: Standing::default(),
            views: Views::new(launch, place.structures.clone(), true),
            other_views: None,
            arrays: ArrayBounds::default(),
            lds_plan: launch.kernel.wait_plan().filter(|plan| plan.follows_lds()),
            lookup: Lookup::new(&launch.operation.point),
            windows: OpenWindows::new(),
            flight: Flight::default(),
            screened: (0, 0),
            stall: Stall::default(),
            trace: Trace::default(),
            screens: Vec::new(),
            sites: FxHashMap::default(),
            polled: Vec::new(),
            place,
        }
    }

    pub fn start(&mut self, id: [u32; 3], size: [u32; 3]) {
        self.flight.land();
        self.catch_up();
        self.clock.tick();
        self.windows.close_lds();
        self.stall.end();
        self.group.start(self.launch.kernel, id, size, self.clock.now());
        self.start_tracing(size);
    }

    pub fn pause(&mut self) {
        self.catch_up();
        self.flight.release();
        self.windows.close_global();
        self.clock.synchronize();
    }

    /// Completes the last read, and learns what has changed in the process.
    #[inline(always)]
    fn catch_up(&mut self) {
        if self.standing.version != version::any() {
            self.update_standing();
        }
        if !self.polled.is_empty() {
            self.acquire_polled();
        }
    }

    fn acquire_polled(&mut self) {
        for (wave, place) in std::mem::take(&mut self.polled) {
            let order =
                AmongStreams { own: self.happens_before(wave, Space::Global), lookup: Some(&self.lookup) };
            let written = match place {
                Some((shadow, dword)) => (&*shadow)
                    .with_page(dword, |page| Ok(order.time_to_acquire(page, dword, true)))
                    .unwrap_or(0),
                None => self.latest_time(),
            };
            self.acquire(wave, written);
        }
    }

    /// No access so far has a later one.
    pub fn latest_time(&self) -> u64 {
        if self.standing.is_alone { self.launch.clock.latest(&self.clock) } else { times::last() }
    }

    pub fn acquire(&mut self, wave: u32, time: u64) {
        let acquired = &mut self.group.waves[wave as usize].acquired;
        *acquired = time.max(*acquired);
        self.clock.pass(time);
    }

    #[cold]
    fn update_standing(&mut self) {
        let launch = self.launch;
        let (version, memory_version) = (version::any(), version::of_memory());
        let is_alone = launch.ordered_until + 1 == launch.clock.first && launch.clock.is_uninterrupted();
        let state = state();
        let has_unseen_company = unchecked::has_run_since(if is_alone { launch.unchecked_before } else { 0 });
        let precedes_the_rest = state.order.precedes_the_rest(launch.operation);
        drop(state);
        if memory_version != self.standing.memory_version {
            self.views.clear();
            self.other_views.iter_mut().for_each(|views| views.clear());
        }
        self.windows.close_global();
        self.standing = Standing { version, memory_version, is_alone, precedes_the_rest, has_unseen_company };
    }

    /// Does what comes before any event of a wave, and returns the event's site. `known` is in `screens`.
    #[inline(always)]
    fn begin(&mut self, wave: u32, origin: u32, known: Option<usize>) -> u32 {
        self.catch_up();
        if self.trace.mode == Mode::Following {
            self.follow_barriers(wave);
        }
        if self.group.has_passed(wave as usize) {
            self.pass_barrier();
        }
        if self.group.waves[wave as usize].in_allocator.is_some() == self.views.sees_heap {
            self.swap_views();
        }
        let key = (self.group.waves[wave as usize].caller(), origin);
        match known.and_then(|index| self.screens.get(index)) {
            Some(screen) if screen.key == key => screen.site,
            _ => self.find_site(key, known),
        }
    }

    pub fn pass_barrier(&mut self) {
        let missed = self.group.pass_barrier(self.launch.kernel.lanes, self.clock.now());
        self.report_barrier(missed);
        self.clock.tick();
        if !self.group.has_met_in_full {
            self.stop_tracing();
        }
    }

    pub fn find_site(&mut self, key: (u32, u32), known: Option<usize>) -> u32 {
        let site = *self.sites.entry(key).or_insert_with(|| self.launch.kernel.code.site(key));
        if let Some(index) = known {
            self.screens.resize(self.screens.len().max(index + 1), KnownScreen::default());
            self.screens[index] = KnownScreen { key, site, view: 0 };
        }
        site
    }

    /// The size of shared or private memory.
    #[inline(always)]
    pub fn own_bytes(&self, space: Space) -> u32 {
        if space == Space::Lds { self.launch.lds_bytes } else { self.place.scratch_bytes }
    }

    pub fn reporter(&self, wave: u32, site: u32) -> Reporter<'l> {
        let RunningLaunch { operation, kernel, .. } = *self.launch;
        Reporter { operation, kernel, site, first_thread: self.group.first_thread + wave * kernel.lanes }
    }

    #[inline(always)]
    fn report_barrier(&self, missed: Option<DivergentBarrier>) {
        if let Some(missed) = missed.filter(|_| self.launch.judges_barriers) {
            self.reporter(0, missed.site).barrier(missed);
        }
    }

    #[inline(always)]
    pub fn screen(&mut self, screen: &Screen<'_>) -> bool {
        let Screen { wave, origin, lanes, .. } = *screen;
        let kind = ProbeKind::of(screen.question.number());
        self.flight.land();
        self.screened = (wave, origin);
        let is_traced =
            matches!(kind, ProbeKind::Barrier | ProbeKind::Access(MemoryAccess { space: Space::Lds, .. }));
        if is_traced && self.trace.mode == Mode::Following && self.repeats_trace(screen) {
            return true;
        }
        let site = self.begin(wave, origin, Some(screen.question.index()));
        match kind {
            ProbeKind::Access(access) => {
                self.note_access((wave, origin, site), access, &screen.lanes);
                if !self.fast_path(screen, access, site).unwrap_or(false) {
                    return false;
                }
            }
            ProbeKind::Barrier => {
                let missed = self.group.arrive(wave as usize, site, lanes.mask);
                self.report_barrier(missed);
            }
            ProbeKind::Entry => {
                self.windows.open(screen, None, 0..1, 1);
                let is_first = !std::mem::replace(&mut self.group.knows_writes, true);
                if is_first {
                    self.views.start_written();
                }
                return !is_first;
            }
            ProbeKind::WrittenRoot => self.views.add_written(lanes.address(0) as u32),
            ProbeKind::Call => self.group.waves[wave as usize].enter(site, origin, screen.pointers[0] as u32),
            ProbeKind::Return => self.group.waves[wave as usize].resume(origin),
            // A wait that reads a clock may time out.
            ProbeKind::Clock => self.stall.end(),
            ProbeKind::Step => self.step(wave, origin, screen.pointers[0]),
            _ => {}
        }
        if is_traced && self.trace.mode == Mode::Recording {
            self.trace.record(screen, site, self.windows.of(screen), self.group.barriers);
        }
        true
    }

    pub fn probe(&mut self, probe: Probe<'_>) {
        let Probe { number, origin, wave, request } = probe;
        let site = self.begin(wave, origin, None);
        let reporter = self.reporter(wave, site);
        match ProbeKind::of(number) {
            ProbeKind::Access(access) => {
                if std::mem::take(&mut self.screened) != (wave, origin) {
                    self.flight.land();
                }
                let lanes = Lanes { mask: request.mask, rows: Rows::SCATTERED, starts: &request.addresses };
                self.note_access((wave, origin, site), access, &lanes);
                self.probe_access(wave, site, access, request);
            }
            ProbeKind::UninitializedUse(outcome) => reporter.decided(outcome, request),
            ProbeKind::Allocator { frees } => self.enter_allocator(wave, request, frees),
            ProbeKind::Returned => self.leave_allocator(wave, site, request),
            ProbeKind::Nan => {
                let was_read = lanes_of(request.mask).all(|lane| request.data[0][lane] != 0);
                let origin = reporter.nan_origin(was_read);
                let lanes = request.mask;
                request.data[Request::ROWS - 1] =
                    std::array::from_fn(|lane| (lanes >> lane & 1) as u32 * origin);
            }
            _ => {}
        }
    }

    /// Follows what an access shows of barriers and of progress.
    #[inline(always)]
    fn note_access(
        &mut self,
        (wave, origin, site): (u32, u32, u32),
        access: MemoryAccess,
        lanes: &Lanes<'_>,
    ) {
        if access.action.writes() {
            self.clock.tick();
        }
        if access.space == Space::Scratch {
            return;
        }
        if let (Space::Lds, Some(plan)) = (access.space, self.lds_plan) {
            self.follow_lds_writes(plan, (wave, origin, site), access, lanes);
        }
        let missed = self.group.touch(wave as usize, site, lanes.mask);
        self.report_barrier(missed);
        let reads = &mut self.group.waves[wave as usize].reads;
        *reads += u64::from(access.space == Space::Global);
        if access.action == Action::Write
            || access.kind != AccessKind::Synchronizing && (access.action.writes() || *reads > WORKING_READS)
        {
            self.stall.end();
        }
    }

    /// Counts a poll, and stops the kernel if it is in a deadlock.
    pub fn poll(&mut self, wave: u32, site: u32, mask: u64, fingerprint: impl FnOnce() -> u64) {
        self.group.waves[wave as usize].reads = 0;
        if stalls::is_watched() {
            self.windows.close_global();
        }
        let may_end = || {
            let state = state();
            let host_may_act = !state.order.is_host_waiting() || !state.host_functions.is_empty();
            host_may_act || unchecked::is_running() || windows::hide_reads()
        };
        if options::wants(Kind::Deadlock) && self.stall.poll(fingerprint, may_end) {
            self.reporter(wave, site).deadlock(mask.trailing_zeros());
            self.launch.is_deadlocked.store(true, Relaxed);
            self.launch.dispatch.cancel.store(true, Relaxed);
        }
    }

    /// The cell for the present access, with no thread or bytes yet.
    #[inline(always)]
    pub fn cell(&self, site: u32, kind: AccessKind) -> Cell {
        Cell::new(self.clock.now(), if site < Cell::SITES { site } else { 0 }, kind)
    }

    #[inline(always)]
    pub fn happens_before(&self, wave: u32, space: Space) -> HappensBefore {
        let group = &self.group;
        // Shared memory has no other workgroups, so there everything before the latest barrier is finished.
        let finished_until = match space {
            Space::Global => self.launch.ordered_until,
            _ => group.lds_barrier_time.max(group.start_time - 1),
        };
        let (lanes, waves) = (self.launch.kernel.lanes, self.launch.kernel.waves);
        HappensBefore {
            ordered_until: group.waves[wave as usize].acquired.max(finished_until),
            finished_until,
            barrier_time: if space == Space::Global { group.barrier_time } else { 0 },
            wave: (group.first_thread + wave * lanes, lanes),
            group: (group.first_thread, waves * lanes),
        }
    }
}
