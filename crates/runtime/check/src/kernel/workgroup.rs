//! A running workgroup: its waves, the shadows of its shared and private memory, and which threads reach its barriers.

use coxa_waits::{Progress, Scoreboard};
use rustc_hash::FxHashSet;

use super::heap::AllocatorCall;
use super::locations::{LaunchInfo, MAX_CALLS};
use super::traces::Barriers;
use super::waits::LdsWrite;
use crate::shadow::LocalShadow;

/// The size of a call instruction.
const CALL_BYTES: u32 = 4;
/// How many of a wave's accesses since the last barrier are remembered.
const MAX_RECENT_SITES: usize = 32;

#[derive(Default)]
pub struct Workgroup {
    /// Whether the kernel has said which pointers it writes through.
    pub knows_writes: bool,
    pub first_thread: u32,
    /// The launch's time when it started. Earlier accesses to its shared memory were made by other workgroups.
    pub start_time: u64,
    /// Its accesses up to this time came before its latest barrier.
    pub barrier_time: u64,
    /// The same for LDS, whose accesses have later times if they were replayed.
    pub lds_barrier_time: u64,
    pub barriers: Barriers,
    /// Whether all its threads have reached each barrier so far.
    pub has_met_in_full: bool,
    pub waves: Vec<Wave>,
    pub lds: LocalShadow,
    pub scratch: LocalShadow,
    pub lds_writes: Vec<LdsWrite>,
    partial: Option<PartialBarrier>,
}

#[derive(Default)]
pub struct Wave {
    /// The lanes that have a thread.
    launched: u64,
    /// Every access up to this time is ordered before the wave's next, by way of a flag or an atomic.
    pub acquired: u64,
    /// Its reads of global memory since it last seemed to wait.
    pub reads: u64,
    /// The calls that it is in.
    calls: Vec<Call>,
    pub in_allocator: Option<AllocatorCall>,
    pub scoreboard: Scoreboard,
    /// What it had waited for at the barrier that it is at, and at the last that it passed.
    completed: Progress,
    pub shown: Progress,
    /// The barrier that it waits at, and the lanes that reached it.
    arrival: Option<(u32, u64)>,
    /// The sites of its accesses since the last barrier.
    recent: Vec<u32>,
}

struct Call {
    site: u32,
    address: u32,
    stack_pointer: u32,
}

/// A barrier that some threads missed. Threads that have exited do no harm, so it is reported only once an absent
/// thread runs an access that the others run after the barrier.
struct PartialBarrier {
    missed: DivergentBarrier,
    /// The absent lanes of each wave.
    absent: Vec<u64>,
    /// The sites of the accesses that absent threads, and present ones, have made since.
    by_absent: FxHashSet<u32>,
    by_present: FxHashSet<u32>,
}

/// A barrier that only `reached` of a block's `all` threads reached.
#[derive(Clone, Copy)]
pub struct DivergentBarrier {
    pub site: u32,
    /// Threads of the block: one that reached it, and one that did not.
    pub present: u32,
    pub absent: u32,
    pub reached: u32,
    pub all: u32,
    /// The barrier at which the absent thread waits instead.
    pub other: Option<u32>,
}

impl Wave {
    #[inline(always)]
    pub fn caller(&self) -> u32 {
        self.calls[..self.calls.len().min(MAX_CALLS)].last().map_or(0, |call| call.site)
    }

    pub fn enter(&mut self, site: u32, address: u32, stack_pointer: u32) {
        self.calls.push(Call { site, address, stack_pointer });
    }

    pub fn depth(&self) -> usize {
        self.calls.len()
    }

    /// The one that each function was called with, outermost first.
    pub fn stack_pointers(&self) -> impl Iterator<Item = u32> {
        self.calls.iter().map(|call| call.stack_pointer)
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> u32 {
        self.calls.last().map_or(0, |call| call.stack_pointer)
    }

    /// Leaves the innermost call if `address` follows it. A branch can also lead to the instruction after some call.
    pub fn resume(&mut self, address: u32) {
        self.calls.pop_if(|call| call.address + CALL_BYTES == address);
    }
}

impl Workgroup {
    pub fn start(&mut self, kernel: &LaunchInfo, id: [u32; 3], size: [u32; 3], time: u64) {
        let items: u32 = size.iter().product();
        self.first_thread = kernel.first_thread(id);
        self.start_time = time;
        (self.barrier_time, self.lds_barrier_time, self.barriers) = Default::default();
        self.has_met_in_full = true;
        self.partial = None;
        self.waves.resize_with(items.div_ceil(kernel.lanes) as usize, Wave::default);
        for (first, wave) in (0..).step_by(kernel.lanes as usize).zip(&mut self.waves) {
            wave.launched = u64::MAX >> (64 - kernel.lanes.min(items - first));
            wave.acquired = 0;
            wave.reads = 0;
            wave.arrival = None;
            wave.calls.clear();
            wave.in_allocator = None;
            wave.scoreboard.reset();
            wave.recent.clear();
        }
        self.lds_writes.clear();
        self.lds.reset();
        self.scratch.reset();
    }

    /// Whether this wave, which is running, is the first to leave a barrier.
    #[inline(always)]
    pub fn has_passed(&self, wave: usize) -> bool {
        self.waves[wave].arrival.is_some()
    }

    pub fn arrive(&mut self, wave: usize, site: u32, mask: u64) -> Option<DivergentBarrier> {
        self.waves[wave].arrival = Some((site, mask));
        self.waves[wave].completed = self.waves[wave].scoreboard.completed();
        self.barriers.arrived |= 1 << wave;
        let partial = self.partial.take_if(|partial| partial.absent[wave] & mask != 0)?;
        Some(DivergentBarrier { other: Some(site), ..partial.missed })
    }

    /// Orders what the waves did before the barrier, which was up to `time`, with all that they do after it.
    pub fn pass_barrier(&mut self, lanes: u32, time: u64) -> Option<DivergentBarrier> {
        let missed = self.find_absent(lanes);
        self.barriers.passed += 1;
        self.order_lds(time);
        self.order_global_memory(time);
        missed
    }

    pub fn order_lds(&mut self, time: u64) {
        (self.lds_barrier_time, self.barriers.arrived) = (time, 0);
        for wave in &mut self.waves {
            // One that is not here has ended, which completes all that it issued.
            wave.shown = wave.arrival.take().map_or(wave.scoreboard.issued(), |_| wave.completed);
        }
    }

    pub fn order_global_memory(&mut self, time: u64) {
        let acquired = self.waves.iter().map(|wave| wave.acquired).max().unwrap_or(0);
        self.barrier_time = time;
        for wave in &mut self.waves {
            wave.acquired = acquired;
            wave.recent.clear();
        }
    }

    fn find_absent(&mut self, lanes: u32) -> Option<DivergentBarrier> {
        let (first, (site, mask)) =
            (0..).zip(&self.waves).find_map(|(index, wave)| Some((index, wave.arrival?)))?;
        let absent = |wave: &Wave| {
            wave.launched & !wave.arrival.filter(|&(own, _)| own == site).map_or(0, |(_, mask)| mask)
        };
        let (index, wave) = (0..).zip(&self.waves).find(|(_, wave)| absent(wave) != 0)?;
        self.has_met_in_full = false;
        let count =
            |of: &dyn Fn(&Wave) -> u64| self.waves.iter().map(|wave| of(wave).count_ones()).sum::<u32>();
        let all = count(&|wave| wave.launched);
        let missed = DivergentBarrier {
            site,
            present: first * lanes + mask.trailing_zeros(),
            absent: index * lanes + absent(wave).trailing_zeros(),
            reached: all - count(&absent),
            all,
            other: wave.arrival.map(|(own, _)| own).filter(|&own| own != site),
        };
        if missed.other.is_none()
            && self.partial.as_ref().is_none_or(|old| old.missed.reached != missed.reached)
        {
            // A wave that missed it altogether has run on to its end.
            let ahead = self
                .waves
                .iter()
                .filter(|wave| wave.arrival.is_none())
                .flat_map(|wave| wave.recent.iter().copied());
            let absent = self.waves.iter().map(absent).collect();
            self.partial = Some(PartialBarrier {
                missed,
                absent,
                by_absent: ahead.collect(),
                by_present: FxHashSet::default(),
            });
        }
        missed.other.map(|_| missed)
    }

    /// Records an access to shared or global memory, which may show that a partial barrier matters.
    #[inline]
    pub fn touch(&mut self, wave: usize, site: u32, mask: u64) -> Option<DivergentBarrier> {
        let recent = &mut self.waves[wave].recent;
        if recent.len() == MAX_RECENT_SITES {
            recent.clear();
        }
        recent.push(site);
        let partial = self.partial.as_mut()?;
        if mask & partial.absent[wave] != 0 {
            partial.by_absent.insert(site);
        }
        if mask & !partial.absent[wave] != 0 {
            partial.by_present.insert(site);
        }
        self.partial
            .take_if(|partial| partial.by_absent.contains(&site) && partial.by_present.contains(&site))
            .map(|partial| partial.missed)
    }
}
