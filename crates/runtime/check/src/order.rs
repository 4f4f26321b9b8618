//! The order between streams' commands, as vector clocks.
//!
//! The host's threads share one clock: they can order each other in ways that the runtime does not see.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use coxa_runtime::{Extent, Region};
use rustc_hash::FxHashMap;

use crate::host::Stack;
use crate::kernel::LaunchInfo;
use crate::record::Note;

/// Kernels' accesses are stamped with logical times from one counter. A launch takes this many at once.
const TIMES_PER_BATCH: u64 = 4096;

/// How many commands of each stream come before some point.
#[derive(Clone, Default, PartialEq)]
pub struct VectorClock {
    counts: FxHashMap<u64, u64>,
    /// Set after a wait for a value in memory. Anything may have written the value, so all counts as earlier.
    follows_all: bool,
}

impl VectorClock {
    fn count(&self, stream: u64) -> u64 {
        if self.follows_all { u64::MAX } else { self.counts.get(&stream).copied().unwrap_or(0) }
    }

    fn raise(&mut self, stream: u64, count: u64) {
        let known = self.counts.entry(stream).or_default();
        *known = count.max(*known);
    }

    fn join(&mut self, other: &Self) {
        other.counts.iter().for_each(|(&stream, &count)| self.raise(stream, count));
        self.follows_all |= other.follows_all;
    }
}

/// The point after the first `sequence` commands of a stream, with all else that comes before it.
#[derive(Clone)]
pub struct StreamPoint {
    pub stream: u64,
    pub sequence: u64,
    clock: Arc<VectorClock>,
}

impl StreamPoint {
    pub fn follows(&self, other: &StreamPoint) -> bool {
        other.sequence <= self.count(other.stream)
    }

    fn count(&self, stream: u64) -> u64 {
        if stream == self.stream { self.sequence } else { self.clock.count(stream) }
    }
}

/// A box of memory that a copy or a fill reads or writes.
#[derive(Clone, Copy)]
pub struct Area {
    pub region: Region,
    pub extent: Extent,
    pub is_written: bool,
}

impl Area {
    /// The start of each row.
    pub fn rows(self) -> impl Iterator<Item = u64> {
        (0..self.extent.rows * self.extent.slices).map(move |row| self.region.row(self.extent, row))
    }

    pub fn overlaps(&self, address: u64, bytes: u64) -> bool {
        // The last row to start before the end of the range is the one that reaches furthest.
        let Some(last) = (address + bytes - 1).checked_sub(self.region.address) else { return false };
        let index =
            |offset: u64, pitch: u64, count: u64| offset.checked_div(pitch).unwrap_or(0).min(count - 1);
        let slice = index(last, self.region.slice_pitch, self.extent.slices) * self.region.slice_pitch;
        let row = index(last - slice, self.region.row_pitch, self.extent.rows) * self.region.row_pitch;
        self.region.address + slice + row + self.extent.row_bytes > address
    }
}

/// A launch, a copy or a fill.
pub struct Operation {
    pub point: StreamPoint,
    pub call: &'static str,
    pub stack: Stack,
    pub areas: Vec<Area>,
    pub kernel: Option<LaunchInfo>,
}

impl Operation {
    pub fn note(&self, role: &str) -> Note {
        self.stack.note(format!("{role} by {}, in stream {}", self.call, self.point.stream))
    }
}

#[derive(Default)]
struct Timeline {
    /// By sequence number. Each clock applies up to the next one's command.
    clocks: VecDeque<(u64, Arc<VectorClock>)>,
    /// Submitted, and not finished.
    outstanding: VecDeque<Arc<Operation>>,
    /// Started, and not yet known to come before all outstanding and future operations.
    recent: VecDeque<Arc<Operation>>,
}

#[derive(Default)]
pub struct StreamOrder {
    /// What the host has waited for.
    host: VectorClock,
    timelines: FxHashMap<u64, Timeline>,
    /// The ranges of times that recent launches took: by the start, the end and the launch.
    owners: BTreeMap<u64, (u64, Arc<Operation>)>,
    last_time: u64,
    /// Changes when an operation starts.
    pub version: u64,
}

impl StreamOrder {
    pub fn point(&self, stream: u64, sequence: u64) -> StreamPoint {
        let clocks = self.timelines.get(&stream).map(|timeline| &timeline.clocks);
        let clock = clocks.and_then(|clocks| {
            clocks.get(clocks.partition_point(|&(from, _)| from <= sequence).checked_sub(1)?)
        });
        StreamPoint { stream, sequence, clock: clock.map(|(_, clock)| clock.clone()).unwrap_or_default() }
    }

    /// As [`point`](Self::point), but also after all that the host has waited for.
    pub fn point_from_now(&self, stream: u64, sequence: u64) -> StreamPoint {
        let mut point = self.point(stream, sequence);
        Arc::make_mut(&mut point.clock).join(&self.host);
        point
    }

    /// Returns the point of a stream's next command, which waits for `awaited` or, with `waits_for_value`, for anything.
    pub fn submit(
        &mut self,
        stream: u64,
        sequence: u64,
        awaited: Option<StreamPoint>,
        waits_for_value: bool,
    ) -> StreamPoint {
        let mut point = self.point_from_now(stream, sequence);
        let clock = Arc::make_mut(&mut point.clock);
        clock.follows_all |= waits_for_value;
        if let Some(awaited) = awaited {
            clock.join(&awaited.clock);
            clock.raise(awaited.stream, awaited.sequence);
        }
        let clocks = &mut self.timelines.entry(stream).or_default().clocks;
        match clocks.back() {
            Some((_, last)) if *last == point.clock => point.clock = last.clone(),
            _ => clocks.push_back((sequence, point.clock.clone())),
        }
        point
    }

    pub fn queue(&mut self, operation: Operation) {
        self.timelines.entry(operation.point.stream).or_default().outstanding.push_back(Arc::new(operation));
    }

    pub fn start(&mut self, stream: u64, sequence: u64) -> Option<Arc<Operation>> {
        let timeline = self.timelines.get_mut(&stream)?;
        let operation = timeline.outstanding.front().filter(|next| next.point.sequence == sequence)?;
        timeline.recent.push_back(operation.clone());
        self.version += 1;
        Some(operation.clone())
    }

    /// Marks the command as done. Returns whether it was a launch, a copy or a fill.
    pub fn finish(&mut self, stream: u64, sequence: u64) -> bool {
        let outstanding = self.timelines.get_mut(&stream).map(|timeline| &mut timeline.outstanding);
        let is_next = |outstanding: &&mut VecDeque<Arc<Operation>>| {
            outstanding.front().is_some_and(|next| next.point.sequence == sequence)
        };
        outstanding.filter(is_next).and_then(VecDeque::pop_front).is_some()
    }

    /// The operations of other streams that have started, and that are not ordered before `point`.
    pub fn concurrent(&self, point: &StreamPoint) -> Vec<Arc<Operation>> {
        let others = self.timelines.iter().filter(|&(&stream, _)| stream != point.stream);
        let unordered = others.flat_map(|(_, timeline)| {
            timeline.recent.iter().rev().take_while(|other| !point.follows(&other.point))
        });
        unordered.cloned().collect()
    }

    /// Times that are later than all taken so far. Zero is never one.
    pub fn take_times(&mut self, launch: &Arc<Operation>) -> std::ops::Range<u64> {
        let times = self.last_time + 1..self.last_time + 1 + TIMES_PER_BATCH;
        self.last_time += TIMES_PER_BATCH;
        match self.owners.values_mut().next_back() {
            Some((end, owner)) if Arc::ptr_eq(owner, launch) => *end = times.end,
            _ => _ = self.owners.insert(times.start, (times.end, launch.clone())),
        }
        times
    }

    /// The launch that took a time, unless it comes before all outstanding and future operations.
    pub fn owner(&self, time: u64) -> Option<&Arc<Operation>> {
        self.owners
            .range(..=time)
            .next_back()
            .filter(|(_, (end, _))| time < *end)
            .map(|(_, (_, owner))| owner)
    }

    pub fn host_synchronized(&mut self, point: &StreamPoint) {
        let follows_all = self.host.follows_all;
        self.host.join(&point.clock);
        self.host.follows_all = follows_all;
        self.host.raise(point.stream, point.sequence);
        self.prune();
    }

    /// Whether every operation, outstanding or still to be submitted, comes after a point.
    pub fn is_past(&self, point: &StreamPoint) -> bool {
        let mut oldest = self.timelines.values().filter_map(|timeline| timeline.outstanding.front());
        point.sequence <= self.host.count(point.stream) && oldest.all(|next| next.point.follows(point))
    }

    /// Drops the operations and clocks that can no longer take part in a race.
    fn prune(&mut self) {
        let streams: Vec<u64> = self.timelines.keys().copied().collect();
        while self.owners.first_key_value().is_some_and(|(_, (_, owner))| self.is_past(&owner.point)) {
            self.owners.pop_first();
        }
        for stream in streams {
            let past =
                self.timelines[&stream].recent.iter().take_while(|old| self.is_past(&old.point)).count();
            let known = self.host.count(stream);
            let timeline = self.timelines.entry(stream).or_default();
            timeline.recent.drain(..past);
            while timeline.clocks.get(1).is_some_and(|&(from, _)| from <= known) {
                timeline.clocks.pop_front();
            }
        }
    }
}
