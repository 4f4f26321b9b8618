//! Shares a launch's workgroups among threads, starting them in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{array, thread};

use coxa_host::{Fault, StandardFloats, catch_fault, catch_panic};
use coxa_runtime::Shape;
use coxa_workgroup::Sharing;

use super::bespoke::Class;
use super::code::KernelCode;
use super::packet::DispatchPacket;
use super::pool::Pool;
use super::promotion::on_a_core;
use super::tiering::COMPILER_POLL;
use super::tuning::Sample;
use super::variant::{Choice, LaunchFacts, Variant};
use super::workgroup::{SliceEnd, Workgroup};
use super::{Failure, FailureKind, LaunchRequest};

/// Leaves room for each thread to claim past the end without overflow.
const MAX_WORKGROUPS: u64 = 1 << 62;

/// Each thread can hold this many unfinished workgroups, so a launch can rely on it with one core.
pub const MAX_RESIDENT_WORKGROUPS: usize = 1024;

/// A launch that takes less than this is over before a worker would be of use.
const WORTH_SHARING_NANOSECONDS: u64 = 8_000;
/// A report names the threads that met a bug first. So a checked launch of a few work-items runs in one order, unless it
/// takes long.
const SMALL_CHECKED_ITEMS: u64 = 2048;
const WORTH_SHARING_CHECKED_NANOSECONDS: u64 = 20_000_000;
/// A thread claims neighbouring workgroups, as many as take about this long.
const CHUNK_NANOSECONDS: u64 = 250_000;
/// Neighbours share pages of the checker's shadow, which are slow to move between cores.
const CHECKED_CHUNK_NANOSECONDS: u64 = 8_000_000;
/// Toward the end it claims fewer, down to those that take this long.
const MIN_CHUNK_NANOSECONDS: u64 = 2_000;
/// A thread that resumes parked workgroups yields its core at least this often.
const SLICES_PER_YIELD: usize = 32;

struct Scheduler<'l> {
    launch: &'l LaunchRequest<'l>,
    choice: Choice<'l>,
    class: Option<&'l Class>,
    packet: DispatchPacket,
    counts: [u32; 3],
    total: u64,
    threads: u64,
    sharing: Sharing,
    /// The first workgroup that no thread has claimed.
    next: AtomicU64,
    failure: OnceLock<Failure>,
}

/// # Safety
///
/// The kernel must touch no mapped memory that the program does not own.
pub unsafe fn run(pool: &Pool, launch: &LaunchRequest<'_>) -> Result<(), Failure> {
    let items = launch.shape.block.iter().try_fold(1u32, |items, &size| items.checked_mul(size));
    if !items.is_some_and(|items| (1..=coxa_ir::MAX_WORKGROUP_SIZE).contains(&items)) {
        return Err(FailureKind::Internal(format!(
            "it was launched with a block of {:?}",
            launch.shape.block
        ))
        .into());
    }
    // SAFETY: the kernel reads its arguments too.
    let arguments = unsafe { launch.arguments() };
    let choice =
        launch.kernel.choose(LaunchFacts { shape: launch.shape, image_base: launch.image_base, arguments });
    let counts: [u32; 3] = array::from_fn(|axis| launch.shape.grid[axis].div_ceil(launch.shape.block[axis]));
    let scheduler = Scheduler {
        launch,
        packet: DispatchPacket::new(launch, &launch.kernel.starting_code(&choice)?.metadata)?,
        class: launch.kernel.class_of(&choice),
        choice,
        counts,
        total: counts
            .iter()
            .fold(1u64, |total, &count| total.saturating_mul(count.into()))
            .min(MAX_WORKGROUPS),
        threads: pool.threads() as u64,
        sharing: launch.tool.map_or(Sharing::Usual, |tool| tool.sharing()),
        next: AtomicU64::new(0),
        failure: OnceLock::new(),
    };
    pool.run(&|| scheduler.run_worker(&mut |_| ()), |wake| scheduler.run_worker(wake));
    if let Some(baseline) = launch.kernel.baseline() {
        baseline.finish_launch();
    }
    scheduler.failure.into_inner().map_or(Ok(()), Err)
}

impl Scheduler<'_> {
    fn run_worker(&self, wake: &mut dyn FnMut(usize)) {
        let _floats = StandardFloats::enter();
        let mut worker = Worker {
            scheduler: self,
            claimed: 0..0,
            parked: VecDeque::new(),
            cursor: 0,
            resumed: 0,
            workgroup_nanoseconds: self.variant().workgroup_nanoseconds.load(Relaxed),
            has_waited: false,
            charged_until: Instant::now(),
            chunk_time: Duration::ZERO,
        };
        let outcome = catch_panic(|| worker.work(wake))
            .unwrap_or_else(|panic| Err(FailureKind::Internal(panic).into()));
        if let Err(failure) = outcome {
            _ = self.failure.set(failure);
            self.launch.cancel.store(true, Relaxed);
        }
    }

    fn variant(&self) -> &Variant {
        self.launch.kernel.variant(&self.choice)
    }

    fn unclaimed(&self) -> u64 {
        self.total.saturating_sub(self.next.load(Relaxed))
    }

    /// Runs workgroups from the front of `claimed`, until there are none or one does not finish.
    unsafe fn run_in_order(&self, workgroup: &mut Workgroup<'_>, claimed: &mut Range<u64>) -> SliceEnd {
        let Shape { grid, block, .. } = &self.launch.shape;
        let [width, height, _] = self.counts.map(u64::from);
        let row = claimed.start / width;
        let mut id = [claimed.start % width, row % height, row / height].map(|index| index as u32);
        let mut size = [0; 3];
        while !claimed.is_empty() {
            let own = array::from_fn(|axis| block[axis].min(grid[axis] - id[axis] * block[axis]));
            if own != size {
                size = own;
                workgroup.resize(size);
            }
            // The last of a row may be smaller.
            let alike = (grid[0] / block[0]).saturating_sub(id[0]).max(1);
            let end = id[0] + (claimed.end - claimed.start).min(alike.into()) as u32;
            // SAFETY: the caller's promise is the same.
            let slice_end = unsafe { workgroup.run_row(id, end) };
            let first = std::mem::replace(&mut id[0], workgroup.id()[0]);
            claimed.start += u64::from(id[0] - first + 1);
            if slice_end != SliceEnd::Finished || workgroup.is_cancelled() {
                return slice_end;
            }
            id = match id {
                [x, y, z] if x + 1 < self.counts[0] => [x + 1, y, z],
                [_, y, z] if y + 1 < self.counts[1] => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
        SliceEnd::Finished
    }
}

/// One thread's part in a launch.
struct Worker<'s, 'd> {
    scheduler: &'s Scheduler<'d>,
    claimed: Range<u64>,
    /// Workgroups that have used up a time slice, and may be waiting for others. The oldest is first.
    parked: VecDeque<Workgroup<'s>>,
    /// Goes round the parked workgroups.
    cursor: usize,
    resumed: usize,
    /// Nanoseconds for a workgroup, or zero if that is not known.
    workgroup_nanoseconds: u64,
    /// A thread waits for the compiler at most once in a launch.
    has_waited: bool,
    /// The kernel has been charged for this thread's time up to here.
    charged_until: Instant,
    /// The time since the thread last started or resumed a workgroup, less any wait.
    chunk_time: Duration,
}

impl<'s> Worker<'s, '_> {
    fn work(&mut self, wake: &mut dyn FnMut(usize)) -> Result<(), Failure> {
        let scheduler = self.scheduler;
        let started = self.charged_until;
        let mut slice_end = SliceEnd::Finished;
        let mut resumes_oldest = false;
        while !self.claimed.is_empty() || !self.parked.is_empty() || scheduler.unclaimed() > 0 {
            if scheduler.launch.cancel.load(Relaxed) {
                let between_workgroups = || FailureKind::Cancelled(String::new()).into();
                return Err(self.parked.front_mut().map_or_else(between_workgroups, Workgroup::cancellation));
            }
            // Workgroups mostly wait for earlier ones, so the oldest has every other time slice.
            // Those that never wait keep in step instead, and leave the other threads their share.
            let never_waits = self.parked.front().map(|oldest| oldest.code.metadata.layout.never_waits);
            resumes_oldest =
                never_waits == Some(false) && (!resumes_oldest || slice_end == SliceEnd::Finished);
            let has_share =
                never_waits == Some(true) && self.parked.len() as u64 * scheduler.threads >= scheduler.total;
            let may_start = !resumes_oldest && !has_share && self.parked.len() < MAX_RESIDENT_WORKGROUPS;
            let new = if may_start && self.claim() { self.new_workgroup()? } else { None };
            let expected = self
                .workgroup_nanoseconds
                .saturating_mul(scheduler.unclaimed())
                .saturating_add((self.charged_until - started).as_nanos() as u64);
            let is_worth_sharing = match scheduler.sharing {
                Sharing::Never => false,
                Sharing::Coarse if scheduler.launch.shape.thread_count() <= SMALL_CHECKED_ITEMS => {
                    expected > WORTH_SHARING_CHECKED_NANOSECONDS
                }
                _ => self.workgroup_nanoseconds == 0 || expected > WORTH_SHARING_NANOSECONDS,
            };
            if is_worth_sharing {
                wake(scheduler.unclaimed() as usize);
            }

            slice_end = match new {
                Some(workgroup) => self.run_guarded(workgroup, self.parked.len(), |workgroup, claimed| {
                    // SAFETY: the caller of `run` accepts what the kernel does.
                    unsafe { scheduler.run_in_order(workgroup, claimed) }
                })?,
                None => self.resume(resumes_oldest)?,
            };
        }
        // Forgets a slow launch gradually, since the same kernel often has quick and slow launches in turn.
        let remembered = &scheduler.variant().workgroup_nanoseconds;
        remembered.store(self.workgroup_nanoseconds.max(remembered.load(Relaxed) / 4 * 3), Relaxed);
        Ok(())
    }

    /// Whether this thread has a workgroup to start. Chunks shrink toward the end, so that threads end together.
    fn claim(&mut self) -> bool {
        let scheduler = self.scheduler;
        if self.claimed.is_empty() && scheduler.unclaimed() > 0 {
            let share = scheduler.unclaimed().div_ceil(2 * scheduler.threads);
            let lasting =
                |nanoseconds: u64| nanoseconds.checked_div(self.workgroup_nanoseconds).unwrap_or(0).max(1);
            // The time may be from quicker launches, so no thread takes a large part of this one on trust.
            let least = lasting(MIN_CHUNK_NANOSECONDS).min(scheduler.total.div_ceil(4 * scheduler.threads));
            let most = if scheduler.sharing == Sharing::Coarse {
                CHECKED_CHUNK_NANOSECONDS
            } else {
                CHUNK_NANOSECONDS
            };
            let count = share.clamp(least, lasting(most));
            let first = scheduler.next.fetch_add(count, Relaxed);
            self.claimed = first.min(scheduler.total)..(first + count).min(scheduler.total);
        }
        !self.claimed.is_empty()
    }

    /// `None` if there is no memory now, but a parked workgroup may free some.
    fn new_workgroup(&self) -> Result<Option<Workgroup<'s>>, Failure> {
        let Scheduler { launch, choice, packet, .. } = self.scheduler;
        let code = launch.kernel.code(choice)?;
        // Only slower code can follow a pointer into another code object.
        let code = match self.scheduler.class.and_then(Class::code) {
            _ if code.as_baseline().is_some() => code,
            Some(bespoke) => bespoke,
            None => self.scheduler.variant().tuning.contender(code),
        };
        match Workgroup::new(launch, packet, code) {
            Err(_) if self.scheduler.total > MAX_RESIDENT_WORKGROUPS as u64 && !self.parked.is_empty() => {
                Ok(None)
            }
            workgroup => Ok(Some(workgroup?)),
        }
    }

    /// Gives a time slice to the oldest parked workgroup, or to the next of the others.
    fn resume(&mut self, oldest: bool) -> Result<SliceEnd, Failure> {
        let count = self.parked.len();
        self.cursor = if oldest { self.cursor } else { self.cursor % count.max(1) + 1 };
        let place = if oldest { 0 } else { self.cursor % count.max(1) };
        let Some(workgroup) = self.parked.remove(place) else { return Ok(SliceEnd::Finished) };
        self.resumed += 1;
        if self.resumed.is_multiple_of(count.min(SLICES_PER_YIELD))
            && !workgroup.code.metadata.layout.never_waits
        {
            // What it waits for may need this core.
            thread::yield_now();
        }
        // SAFETY: it was started, and the caller of `run` accepts what the kernel does.
        self.run_guarded(workgroup, place, |workgroup, _| unsafe { workgroup.run_slice() })
    }

    /// Runs kernel code, and parks the workgroup at `place` if it does not finish.
    fn run_guarded(
        &mut self,
        mut workgroup: Workgroup<'s>,
        place: usize,
        run: impl FnOnce(&mut Workgroup<'s>, &mut Range<u64>) -> SliceEnd,
    ) -> Result<SliceEnd, Failure> {
        let code = workgroup.code;
        let first = self.claimed.start;
        self.chunk_time = Duration::ZERO;
        let mut outcome = guarded(&mut workgroup, |workgroup| run(workgroup, &mut self.claimed));
        while matches!(outcome, Ok(SliceEnd::Paused)) && !workgroup.is_cancelled() {
            self.charged_until += std::mem::take(&mut workgroup.progress.translating);
            workgroup.age += self.charged_until.elapsed();
            self.account(code, self.claimed.start - first, workgroup.age);
            // SAFETY: it was started, and the caller of `run` accepts what the kernel does.
            outcome = guarded(&mut workgroup, |workgroup| unsafe { workgroup.run_slice() });
        }
        self.charged_until += std::mem::take(&mut workgroup.progress.translating);
        if matches!(outcome, Ok(SliceEnd::Finished | SliceEnd::Unfinished)) {
            self.account(code, self.claimed.start - first, Duration::ZERO);
        }
        if matches!(outcome, Ok(SliceEnd::Finished)) && self.claimed.start > first {
            let Scheduler { launch, ref choice, class, total, .. } = *self.scheduler;
            let sample = Sample { spent: self.chunk_time, workgroups: self.claimed.start - first, total };
            launch.kernel.tune(choice, code, sample);
            launch.kernel.charge_class(choice, class, sample.spent);
        }
        match outcome {
            Err(fault) => Err(workgroup.memory_fault(fault)),
            Ok(SliceEnd::Failed(state)) => Err(workgroup.failure(state)),
            Ok(SliceEnd::Finished) => Ok(SliceEnd::Finished),
            Ok(SliceEnd::Unfinished | SliceEnd::Paused) => {
                self.parked.insert(place, workgroup);
                Ok(SliceEnd::Unfinished)
            }
        }
    }

    /// Learns from the time since the last call, in a time slice that has started `count` workgroups. `age` is that of
    /// one which is under way.
    fn account(&mut self, code: &KernelCode, count: u64, age: Duration) {
        let Scheduler { launch, ref choice, threads, .. } = *self.scheduler;
        let now = Instant::now();
        let spent = now - std::mem::replace(&mut self.charged_until, now);
        self.chunk_time += spent;
        let nanoseconds = self.chunk_time.as_nanos() as u64;
        if let Some(workgroup_nanoseconds) = nanoseconds.checked_div(count) {
            self.workgroup_nanoseconds = workgroup_nanoseconds.max(1);
        }
        let baseline = code.as_baseline();
        if baseline.is_none() && self.scheduler.variant().is_final() {
            return;
        }
        let spent = on_a_core(spent);
        if let Some(baseline) = baseline {
            launch.kernel.charge_baseline(choice, baseline, spent, age);
        }
        // A short sample is mostly page faults and cache misses.
        let unclaimed = if nanoseconds >= CHUNK_NANOSECONDS / 2 { self.scheduler.unclaimed() } else { 0 };
        let expected = Duration::from_nanos(self.workgroup_nanoseconds.saturating_mul(unclaimed));
        let rest = expected / threads as u32;
        // If the rest of the launch would take longer, the core is better left to the compiler.
        if launch.kernel.charge(choice, spent, expected).is_some_and(|compile_time| rest > compile_time)
            && !self.has_waited
        {
            self.wait_for_compiler(rest);
        }
    }

    fn wait_for_compiler(&mut self, longest: Duration) {
        let scheduler = self.scheduler;
        let launch = scheduler.launch;
        let started = Instant::now();
        self.has_waited = true;
        launch.kernel.explain_wait(|| {
            while scheduler.variant().is_being_compiled()
                && !launch.cancel.load(Relaxed)
                && started.elapsed() < longest
            {
                thread::sleep(COMPILER_POLL);
            }
        });
        self.charged_until = Instant::now();
    }
}

fn guarded<'d>(
    workgroup: &mut Workgroup<'d>,
    run: impl FnOnce(&mut Workgroup<'d>) -> SliceEnd,
) -> Result<SliceEnd, Fault> {
    workgroup.code.with_stack(|stack_bytes| {
        workgroup.progress.stack_bytes = stack_bytes;
        // SAFETY: kernel code and the interpreter hold nothing, and the launch's callbacks and the translation of blocks
        // run outside the guard. After a fault the workgroup is only described.
        let outcome = unsafe { catch_fault(|| run(workgroup)) };
        workgroup.pause();
        outcome
    })
}
