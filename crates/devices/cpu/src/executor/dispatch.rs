//! Shares a launch's workgroups among threads, starting them in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{array, thread};

use super::failure::catch_panic;
use super::packet::DispatchPacket;
use super::pool::Pool;
use super::program::Variant;
use super::resident::{Resident, Turn};
use super::{Failure, FailureKind, Launch};
use coxa_host::StandardFloats;
use coxa_host::catch_fault;

/// Each thread can hold this many unfinished workgroups, so a launch can rely on it with one core.
pub const RESIDENT_LIMIT: usize = 1024;

/// A launch that takes less than this is over before a worker would be of use.
const WORTH_SHARING_NANOSECONDS: u64 = 20_000;
/// A thread claims neighbouring workgroups, as many as take about this long.
const CHUNK_NANOSECONDS: u64 = 250_000;
const TURNS_PER_PAUSE: usize = 32;
const COMPILER_POLL: Duration = Duration::from_micros(500);

struct Dispatch<'l> {
    launch: &'l Launch<'l>,
    variant: &'l Variant,
    packet: DispatchPacket,
    counts: [u32; 3],
    total: u64,
    threads: u64,
    /// The first workgroup that no thread has claimed.
    next: AtomicU64,
    failure: OnceLock<Failure>,
}

/// # Safety
///
/// The kernel follows whatever addresses it computes.
pub unsafe fn run(pool: &Pool, launch: &Launch<'_>) -> Result<(), Failure> {
    let items = launch.block.iter().try_fold(1u32, |items, &size| items.checked_mul(size));
    if !items.is_some_and(|items| (1..=1024).contains(&items)) {
        return Err(
            FailureKind::Internal(format!("it was launched with a block of {:?}", launch.block)).into()
        );
    }
    // SAFETY: the kernel reads its arguments too.
    let variant = launch.program.variant(&unsafe { launch.shape() });
    let counts: [u32; 3] = array::from_fn(|axis| launch.grid[axis].div_ceil(launch.block[axis]));
    let dispatch = Dispatch {
        launch,
        variant,
        packet: DispatchPacket::new(launch, &launch.program.code(variant)?.needs),
        counts,
        total: counts.iter().fold(1u64, |total, &count| total.saturating_mul(count.into())).min(1 << 62),
        threads: pool.threads() as u64,
        next: AtomicU64::new(0),
        failure: OnceLock::new(),
    };
    match launch.probe {
        Some(_) => dispatch.take_part(&mut |_| ()),
        None => pool.run(&|| dispatch.take_part(&mut |_| ()), |invite| dispatch.take_part(invite)),
    }
    dispatch.failure.into_inner().map_or(Ok(()), Err)
}

impl Dispatch<'_> {
    fn take_part(&self, invite: &mut dyn FnMut(usize)) {
        let _floats = StandardFloats::enter();
        let mut worker = Worker {
            dispatch: self,
            claimed: 0..0,
            parked: VecDeque::new(),
            cursor: 0,
            resumed: 0,
            pace: self.variant.workgroup_nanoseconds.load(Relaxed),
            has_waited: false,
        };
        if let Err(failure) = catch_panic(|| worker.work(invite)) {
            _ = self.failure.set(failure);
            self.launch.cancel.store(true, Relaxed);
        }
    }

    fn unclaimed(&self) -> u64 {
        self.total.saturating_sub(self.next.load(Relaxed))
    }

    /// Runs workgroups from the front of `claimed`, until there are none or one does not finish.
    unsafe fn run_in_order(&self, resident: &mut Resident<'_>, claimed: &mut Range<u64>) -> Turn {
        let (Launch { grid, block, .. }, [width, height, _]) = (self.launch, self.counts.map(u64::from));
        let row = claimed.start / width;
        let mut id = [claimed.start % width, row % height, row / height].map(|index| index as u32);
        let mut size = [0; 3];
        for _ in claimed {
            let own = array::from_fn(|axis| block[axis].min(grid[axis] - id[axis] * block[axis]));
            if own != size {
                size = own;
                resident.resize(size);
            }
            resident.start(id);
            // SAFETY: the caller's promise is the same.
            let turn = unsafe { resident.take_turn() };
            if turn != Turn::Finished || resident.is_cancelled() {
                return turn;
            }
            id = match id {
                [x, y, z] if x + 1 < self.counts[0] => [x + 1, y, z],
                [_, y, z] if y + 1 < self.counts[1] => [0, y + 1, z],
                [_, _, z] => [0, 0, z + 1],
            };
        }
        Turn::Finished
    }
}

/// One thread's part in a launch.
struct Worker<'d> {
    dispatch: &'d Dispatch<'d>,
    claimed: Range<u64>,
    /// Workgroups that have used up a turn, and may be waiting for others. The oldest is first.
    parked: VecDeque<Resident<'d>>,
    cursor: usize,
    resumed: usize,
    /// Nanoseconds for a workgroup, or zero if that is not known.
    pace: u64,
    has_waited: bool,
}

impl<'d> Worker<'d> {
    fn work(&mut self, invite: &mut dyn FnMut(usize)) -> Result<(), Failure> {
        let dispatch = self.dispatch;
        let started = Instant::now();
        let (mut last, mut turn, mut is_oldests_turn) = (started, Turn::Finished, false);
        while !self.claimed.is_empty() || !self.parked.is_empty() || dispatch.unclaimed() > 0 {
            if dispatch.launch.cancel.load(Relaxed) {
                let oldest = self.parked.front();
                let kind =
                    oldest.map_or(FailureKind::Cancelled(String::new()), |oldest| oldest.cancellation(None));
                return Err(Failure { kind, workgroup: oldest.map(Resident::id) });
            }
            // Workgroups mostly wait for earlier ones, so the oldest has every other turn.
            is_oldests_turn = !self.parked.is_empty() && (!is_oldests_turn || turn == Turn::Finished);
            let may_start = !is_oldests_turn && self.parked.len() < RESIDENT_LIMIT;
            let new = if may_start && self.claim() { self.new_resident()? } else { None };
            let expected = self
                .pace
                .saturating_mul(dispatch.unclaimed())
                .saturating_add((last - started).as_nanos() as u64);
            if self.pace == 0 || expected > WORTH_SHARING_NANOSECONDS {
                invite(dispatch.unclaimed() as usize);
            }

            let first = self.claimed.start;
            turn = match new {
                Some(resident) => self.attempt(resident, self.parked.len(), |resident, claimed| {
                    // SAFETY: the caller of `run` accepts what the kernel does.
                    unsafe { dispatch.run_in_order(resident, claimed) }
                })?,
                None => self.resume(is_oldests_turn)?,
            };
            let now = Instant::now();
            let spent = now - std::mem::replace(&mut last, now);
            if let Some(longest) = self.account(spent, self.claimed.start - first) {
                self.wait_for_compiler(longest);
                last = Instant::now();
            }
        }
        // Forgets a slow launch gradually, since the same kernel often has quick and slow launches in turn.
        let remembered = &dispatch.variant.workgroup_nanoseconds;
        remembered.store(self.pace.max(remembered.load(Relaxed) / 4 * 3), Relaxed);
        Ok(())
    }

    /// Whether this thread has a workgroup to start. Chunks shrink toward the end, so that threads end together.
    fn claim(&mut self) -> bool {
        let dispatch = self.dispatch;
        if self.claimed.is_empty() && dispatch.unclaimed() > 0 {
            let share = dispatch.unclaimed().div_ceil(2 * dispatch.threads);
            let count = CHUNK_NANOSECONDS.checked_div(self.pace).unwrap_or(1).min(share).max(1);
            let first = dispatch.next.fetch_add(count, Relaxed);
            self.claimed = first.min(dispatch.total)..(first + count).min(dispatch.total);
        }
        !self.claimed.is_empty()
    }

    /// `None` if there is no memory now, but a parked workgroup may free some.
    fn new_resident(&self) -> Result<Option<Resident<'d>>, Failure> {
        let Dispatch { launch, variant, packet, .. } = self.dispatch;
        match Resident::new(launch, packet, launch.program.code(variant)?) {
            Err(_) if self.dispatch.total > RESIDENT_LIMIT as u64 && !self.parked.is_empty() => Ok(None),
            resident => Ok(Some(resident?)),
        }
    }

    /// Gives a turn to the oldest parked workgroup, or to the next of the others.
    fn resume(&mut self, oldest: bool) -> Result<Turn, Failure> {
        let count = self.parked.len();
        self.cursor = if oldest { self.cursor } else { self.cursor % count.max(1) + 1 };
        let place = if oldest { 0 } else { self.cursor % count.max(1) };
        let Some(resident) = self.parked.remove(place) else { return Ok(Turn::Finished) };
        self.resumed += 1;
        if self.resumed.is_multiple_of(count.min(TURNS_PER_PAUSE)) {
            // What it waits for may need this core.
            thread::yield_now();
        }
        // SAFETY: it was started, and the caller of `run` accepts what the kernel does.
        self.attempt(resident, place, |resident, _| unsafe { resident.take_turn() })
    }

    /// Runs kernel code, and parks the workgroup at `place` if it does not finish.
    fn attempt(
        &mut self,
        mut resident: Resident<'d>,
        place: usize,
        run: impl FnOnce(&mut Resident<'d>, &mut Range<u64>) -> Turn,
    ) -> Result<Turn, Failure> {
        let code = resident.code;
        // SAFETY: kernel code and the interpreter hold nothing, and the launch's callbacks run outside the guard.
        // After a fault only the workgroup's ID is read.
        let outcome = code.with_stack(|| unsafe { catch_fault(|| run(&mut resident, &mut self.claimed)) });
        let kind = match outcome {
            Err(fault) => FailureKind::BadAddress { address: fault.address },
            Ok(Turn::Failed(point)) => resident.failure(point),
            Ok(Turn::Finished) => return Ok(Turn::Finished),
            Ok(Turn::Unfinished) => {
                self.parked.insert(place, resident);
                return Ok(Turn::Unfinished);
            }
        };
        Err(Failure { kind, workgroup: Some(resident.id()) })
    }

    /// Learns from the time `spent` on a turn that started `count` workgroups. Returns the time that the rest
    /// of the launch would take, if the core is better left to the compiler.
    fn account(&mut self, spent: Duration, count: u64) -> Option<Duration> {
        let Dispatch { launch, variant, threads, .. } = *self.dispatch;
        if let Some(pace) = (spent.as_nanos() as u64).checked_div(count) {
            self.pace = pace.max(1);
        }
        // A short sample is mostly page faults and cache misses.
        let unclaimed =
            if spent.as_nanos() as u64 >= CHUNK_NANOSECONDS / 2 { self.dispatch.unclaimed() } else { 0 };
        let expected = Duration::from_nanos(self.pace.saturating_mul(unclaimed));
        let compile_time = launch.program.charge(variant, spent, expected)?;
        Some(expected / threads as u32).filter(|&rest| rest > compile_time && !self.has_waited)
    }

    fn wait_for_compiler(&mut self, longest: Duration) {
        let (Dispatch { launch, variant, .. }, started) = (self.dispatch, Instant::now());
        self.has_waited = true;
        while !variant.is_settled() && !launch.cancel.load(Relaxed) && started.elapsed() < longest {
            thread::sleep(COMPILER_POLL);
        }
    }
}
