//! A workgroup that is under way: its waves, its own memory, and who reaches its barriers.

use coxa_workgroup::Probe;
use rustc_hash::FxHashSet;

use super::places::{Kernel, MAX_CALLS};
use crate::shadow::Shadow;

pub struct Group {
    pub id: Option<[u32; 3]>,
    pub first_thread: u32,
    /// The launch's time when it started. Its shared memory's earlier accesses were other groups'.
    pub start_time: u64,
    /// Its accesses up to this time are before its latest barrier.
    pub barrier_time: u64,
    pub waves: Vec<Wave>,
    pub lds: Shadow,
    /// Dword after dword, and within each thread after thread.
    pub scratch: Shadow,
    partial: Option<Partial>,
}

#[derive(Default)]
pub struct Wave {
    launched: u64,
    /// Everything up to this time is before it, by way of a flag or an atomic.
    pub acquired: u64,
    /// Its reads of global memory since it last seemed to wait.
    pub reads: u64,
    /// The site of each call that it is in, and the address of the instruction that makes it.
    calls: Vec<(u32, u32)>,
    /// The barrier that it waits at, and the lanes that reached it.
    arrival: Option<(u32, u64)>,
    /// The sites of its accesses since the last barrier.
    recent: Vec<u32>,
}

/// A barrier that some threads missed. Threads that have ended do no harm, so it counts only once they are seen to
/// do something that the others do after it.
struct Partial {
    missed: Missed,
    absent: Vec<u64>,
    by_absent: FxHashSet<u32>,
    by_present: FxHashSet<u32>,
}

#[derive(Clone, Copy)]
pub struct Missed {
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
    pub fn caller(&self) -> u32 {
        self.calls[..self.calls.len().min(MAX_CALLS)].last().map_or(0, |&(site, _)| site)
    }

    pub fn enter(&mut self, site: u32, address: u32) {
        self.calls.push((site, address));
    }

    /// A branch can lead to the instruction after a call too.
    pub fn resume(&mut self, address: u32) {
        self.calls.pop_if(|&mut (_, call)| call + 4 == address);
    }
}

impl Group {
    pub fn new() -> Self {
        let (lds, scratch) = (Shadow::new(true), Shadow::new(true));
        Self {
            id: None,
            first_thread: 0,
            start_time: 0,
            barrier_time: 0,
            waves: Vec::new(),
            lds,
            scratch,
            partial: None,
        }
    }

    pub fn start(&mut self, kernel: &Kernel, probe: &Probe<'_>, time: u64) {
        let items: u32 = probe.workgroup_size.iter().product();
        (self.id, self.first_thread) = (Some(probe.workgroup), kernel.first_thread(probe.workgroup));
        (self.start_time, self.barrier_time, self.partial) = (time, 0, None);
        self.waves.resize_with(items.div_ceil(kernel.lanes) as usize, Wave::default);
        for (first, wave) in (0..).step_by(kernel.lanes as usize).zip(&mut self.waves) {
            (wave.launched, wave.acquired, wave.reads, wave.arrival) =
                (u64::MAX >> (64 - kernel.lanes.min(items - first)), 0, 0, None);
            wave.calls.clear();
            wave.recent.clear();
        }
        self.lds.reset(true);
        self.scratch.reset(true);
    }

    /// Whether the wave, which is running again, was the first to come out of a barrier.
    pub fn has_passed(&self, wave: usize) -> bool {
        self.waves[wave].arrival.is_some()
    }

    pub fn arrive(&mut self, wave: usize, site: u32, mask: u64) -> Option<Missed> {
        self.waves[wave].arrival = Some((site, mask));
        let partial = self.partial.take_if(|partial| partial.absent[wave] & mask != 0)?;
        Some(Missed { other: Some(site), ..partial.missed })
    }

    /// Orders what the waves did before the barrier, which was up to `time`, with all that they do after it.
    pub fn pass_barrier(&mut self, lanes: u32, time: u64) -> Option<Missed> {
        let missed = self.find_absent(lanes);
        let acquired = self.waves.iter().map(|wave| wave.acquired).max().unwrap_or(0);
        self.barrier_time = time;
        for wave in &mut self.waves {
            (wave.acquired, wave.arrival) = (acquired, None);
            wave.recent.clear();
        }
        missed
    }

    fn find_absent(&mut self, lanes: u32) -> Option<Missed> {
        let (first, (site, mask)) =
            (0..).zip(&self.waves).find_map(|(index, wave)| Some((index, wave.arrival?)))?;
        let absent = |wave: &Wave| {
            wave.launched & !wave.arrival.filter(|&(own, _)| own == site).map_or(0, |(_, mask)| mask)
        };
        let (index, wave) = (0..).zip(&self.waves).find(|(_, wave)| absent(wave) != 0)?;
        let count =
            |of: &dyn Fn(&Wave) -> u64| self.waves.iter().map(|wave| of(wave).count_ones()).sum::<u32>();
        let all = count(&|wave| wave.launched);
        let missed = Missed {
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
            self.partial = Some(Partial {
                missed,
                absent,
                by_absent: ahead.collect(),
                by_present: FxHashSet::default(),
            });
        }
        missed.other.map(|_| missed)
    }

    /// Notes an access to shared or global memory.
    #[inline]
    pub fn touch(&mut self, wave: usize, site: u32, mask: u64) -> Option<Missed> {
        const MOST_RECENT: usize = 32;
        let recent = &mut self.waves[wave].recent;
        recent.truncate(if recent.len() == MOST_RECENT { 0 } else { MOST_RECENT });
        recent.push(site);
        let partial = self.partial.as_mut()?;
        partial.by_absent.extend((mask & partial.absent[wave] != 0).then_some(site));
        partial.by_present.extend((mask & !partial.absent[wave] != 0).then_some(site));
        self.partial
            .take_if(|partial| partial.by_absent.contains(&site) && partial.by_present.contains(&site))
            .map(|partial| partial.missed)
    }
}
