//! Answers the screens and probes of running launches.
//!
//! Each thread has a [`GroupChecker`] for the workgroups that it runs. That keeps what it has learnt of the process, and
//! takes the checker's own lock only to learn more, or to report.

mod array_bounds;
mod clock;
mod fast_path;
mod flights;
mod group_checker;
mod heap;
mod lane_checker;
mod lanes;
mod locations;
mod races;
mod reports;
mod runs;
mod slow_path;
mod stalls;
mod traces;
mod tracing;
mod views;
mod waits;
mod windows;
mod workgroup;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::sync::{RankedLock, rank};
use coxa_runtime::{Launch, Result, error};
use coxa_workgroup::{
    AccessFault, Dispatch, LaunchTool, Probe, Screen, Sharing, Shortcuts, WorkgroupPlace, WorkgroupTool,
};
use rustc_hash::FxHashSet;

use crate::observer::CURRENT;
use crate::order::Operation;
use crate::regions::{RegionKind, TrackedRegion};
use crate::variables::Variables;
use crate::{State, options, state};
use clock::LaunchClock;
use group_checker::GroupChecker;
pub use locations::{Kernels, LaunchInfo, ThreadLocation};
pub use races::{Conflict, Order, record_reads};
pub use stalls::note_progress;

/// What all the threads of a launch share.
struct RunningLaunch<'r> {
    operation: &'r Arc<Operation>,
    kernel: &'r LaunchInfo,
    dispatch: Dispatch<'r>,
    arguments: &'r [u8],
    /// What the kernel asks for. The hardware rounds that up.
    lds_bytes: u32,
    /// The memory that the runtime gives the kernel: its arguments and the state of its grid barrier.
    runtime_memory: Vec<Range<u64>>,
    /// OpenMP's runtimes pair barriers at different places by design, and GCC's reaches them with one lane of a wave.
    judges_barriers: bool,
    /// [`options::records_accesses`], kept at hand for the fast path.
    records_accesses: bool,
    /// All logical times up to this one come before the launch.
    ordered_until: u64,
    /// How many unchecked launches had finished when it started.
    unchecked_before: usize,
    /// The address of what the device library's allocator keeps.
    heap_state: Option<u64>,
    /// The starts of the pools whose first blocks it has touched.
    touched_pools: RankedLock<rank::Leaf, FxHashSet<u64>>,
    clock: LaunchClock<'r>,
    is_deadlocked: AtomicBool,
}

/// Runs a launch, with a checker if its kernel is one of those chosen.
pub fn run_launch(
    launch: &Launch,
    dispatch: Dispatch<'_>,
    run: &dyn Fn(Option<&dyn LaunchTool>) -> Result<()>,
) -> Result<()> {
    let unknown = || error!(Unknown, "the checker was not told of a launch");
    let (operation, ordered_until) =
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten().ok_or_else(unknown)?;
    let kernel = operation.kernel.as_ref().ok_or_else(unknown)?;
    if !kernel.code.is_chosen {
        return crate::unchecked::run(|| run(None));
    }
    state().add_image(launch, dispatch.image_base);
    let mut runtime_memory = Vec::new();
    runtime_memory.push(dispatch.kernarg..dispatch.kernarg + launch.kernarg().len() as u64);
    if let Some((offset, block)) = launch.grid_sync() {
        // SAFETY: the arguments that the device was given are as long as the launch's own.
        let address = unsafe { ((dispatch.kernarg + offset as u64) as *const u64).read_unaligned() };
        runtime_memory.push(address..address + size_of_val(&block) as u64);
        // The counter that the grids of all devices share.
        runtime_memory.push(block[0]..block[0] + size_of::<u64>() as u64);
    }
    let running = RunningLaunch {
        operation: &operation,
        kernel,
        dispatch,
        arguments: launch.kernarg(),
        lds_bytes: launch.function().kernel().descriptor.static_lds_bytes()
            + launch.shape().dynamic_lds_bytes,
        runtime_memory,
        judges_barriers: !launch.function().kernel().is_openmp(),
        records_accesses: options::records_accesses(),
        ordered_until,
        unchecked_before: crate::unchecked::finished(),
        heap_state: heap::state_of(launch),
        touched_pools: RankedLock::default(),
        clock: LaunchClock::new(&operation),
        is_deadlocked: false.into(),
    };
    crate::version::change();
    let outcome = run(Some(&Lender { launch: &running, spare: RankedLock::default() }));
    if running.is_deadlocked.load(Relaxed) {
        let name = launch.function().display_name();
        return Err(error!(LaunchFailure, "kernel {name} was stopped in a deadlock"));
    }
    outcome
}

impl State {
    fn add_image(&mut self, launch: &Launch, image_base: u64) {
        let object = launch.function().module().object();
        let bytes = object.image_size() as u64;
        let is_known = |region: &TrackedRegion| {
            region.kind == RegionKind::Image && (region.start, region.bytes) == (image_base, bytes)
        };
        if !self.regions.find(image_base).is_some_and(is_known) {
            self.regions.insert(TrackedRegion::image(image_base, bytes, Variables::of(object, image_base)));
        }
    }
}

/// Keeps a launch's checkers between the short turns for which the executor wants them.
struct Lender<'l> {
    launch: &'l RunningLaunch<'l>,
    spare: RankedLock<rank::Leaf, Vec<GroupChecker<'l>>>,
}

struct Lent<'o, 'l> {
    /// It is there until this is dropped.
    checker: std::mem::ManuallyDrop<GroupChecker<'l>>,
    lender: &'o Lender<'l>,
}

impl LaunchTool for Lender<'_> {
    fn for_workgroups(&self, place: WorkgroupPlace) -> Box<dyn WorkgroupTool + '_> {
        let spare = self.spare.lock().pop();
        let mut checker = spare.unwrap_or_else(|| GroupChecker::new(self.launch, place.clone()));
        checker.place = place;
        Box::new(Lent { checker: std::mem::ManuallyDrop::new(checker), lender: self })
    }

    fn sharing(&self) -> Sharing {
        Sharing::Coarse
    }
}

impl WorkgroupTool for Lent<'_, '_> {
    fn shortcuts(&mut self) -> *mut Shortcuts {
        &raw mut *self.checker.windows.shortcuts
    }

    fn start(&mut self, id: [u32; 3], size: [u32; 3]) {
        self.checker.start(id, size);
    }

    fn pause(&mut self) {
        self.checker.pause();
    }

    fn screen(&mut self, screen: &Screen<'_>) -> bool {
        lanes::with_simd(
            #[inline(always)]
            || self.checker.screen(screen),
        )
    }

    fn probe(&mut self, probe: Probe<'_>) -> std::result::Result<(), AccessFault> {
        self.checker.probe(probe);
        Ok(())
    }
}

impl Drop for Lent<'_, '_> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let checker = unsafe { std::mem::ManuallyDrop::take(&mut self.checker) };
        self.lender.spare.lock().push(checker);
    }
}
