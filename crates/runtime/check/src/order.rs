//! The order between streams' commands.
//!
//! The host's threads count as one: they can order each other in ways that the runtime does not see. Each of its waits
//! starts an *epoch*, and a command follows all that the host knew to be done in its epoch. So a vector clock has only
//! the streams that the host has not waited for, and nothing is kept of a stream once it has.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_runtime::{Extent, Region};
use rpds::RedBlackTreeMapSync;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::blocks::Pools;
use crate::host::Stack;
use crate::kernel::LaunchInfo;
use crate::record::Note;
use crate::times;

/// With more streams than this at work, none of their operations is taken to be alone.
const MAX_COMPARED_STREAMS: usize = 16;

/// How many commands of each stream come before some point. Copies share their storage.
#[derive(Clone, Default)]
struct VectorClock {
    counts: RedBlackTreeMapSync<u64, u64>,
    /// Set after a wait for a value in memory. Anything may have written the value, so all counts as earlier.
    follows_all: bool,
}

impl VectorClock {
    fn count(&self, stream: u64) -> u64 {
        if self.follows_all { u64::MAX } else { self.counts.get(&stream).copied().unwrap_or(0) }
    }

    fn raise(&mut self, stream: u64, count: u64) {
        if self.counts.get(&stream).is_none_or(|&known| known < count) {
            self.counts.insert_mut(stream, count);
        }
    }

    fn join(&mut self, mut other: Self) {
        if other.counts.size() > self.counts.size() {
            std::mem::swap(self, &mut other);
        }
        other.counts.iter().for_each(|(&stream, &count)| self.raise(stream, count));
        self.follows_all |= other.follows_all;
    }
}

/// The point after the first `sequence` commands of a stream, with all else that comes before it.
#[derive(Clone)]
pub struct StreamPoint {
    pub stream: u64,
    pub sequence: u64,
    epoch: u64,
    clock: VectorClock,
    /// All logical times up to this one come before it.
    ordered_until: u64,
}

impl StreamPoint {
    pub fn follows(&self, other: &Operation) -> bool {
        let StreamPoint { stream, sequence, .. } = other.point;
        other.known_in.load(Relaxed) <= self.epoch
            || sequence <= if stream == self.stream { self.sequence } else { self.clock.count(stream) }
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
}

/// A launch, a copy or a fill.
pub struct Operation {
    pub point: StreamPoint,
    /// The first epoch in which the host knew it to be done, or `u64::MAX`.
    pub known_in: AtomicU64,
    pub call: &'static str,
    pub stack: Stack,
    pub areas: Vec<Area>,
    pub kernel: Option<LaunchInfo>,
    /// As the program had marked them when it queued this.
    pub pools: Pools,
}

impl Operation {
    pub fn note(&self, role: &str) -> Note {
        self.stack.note(format!("{role} by {}, in stream {}", self.call, self.point.stream))
    }
}

/// A stream that has commands which the host has not waited for.
#[derive(Default)]
struct Timeline {
    submitted: u64,
    /// How many of its commands the host has waited for.
    known: u64,
    /// By sequence number. Each clock applies up to the next one's command.
    clocks: VecDeque<(u64, VectorClock)>,
    /// Submitted, and not finished.
    outstanding: VecDeque<Arc<Operation>>,
    /// Finished, and not waited for.
    finished: VecDeque<Arc<Operation>>,
    /// As [`StreamPoint::ordered_until`], for the operation that started last.
    ordered_until: u64,
}

#[derive(Default)]
pub struct StreamOrder {
    epoch: u64,
    /// As [`StreamPoint::ordered_until`], for the host.
    ordered_until: u64,
    timelines: FxHashMap<u64, Timeline>,
    /// The streams that have outstanding operations.
    busy: FxHashSet<u64>,
    /// How many operations of each epoch are outstanding.
    outstanding_in: BTreeMap<u64, usize>,
    /// The points that the host's threads are waiting for.
    awaited: Vec<StreamPoint>,
    /// The first thread to submit a command, and whether another has. While one waits, another may submit more.
    submitter: Option<libc::pthread_t>,
    has_several_submitters: bool,
}

impl StreamOrder {
    /// A point as of now, so also after all that the host has waited for.
    pub fn point(&self, stream: u64, sequence: u64) -> StreamPoint {
        let clocks = self.timelines.get(&stream).map(|timeline| &timeline.clocks);
        let clock = clocks.and_then(|clocks| {
            clocks.get(clocks.partition_point(|&(from, _)| from <= sequence).checked_sub(1)?)
        });
        let clock = clock.map(|(_, clock)| clock.clone()).unwrap_or_default();
        StreamPoint { stream, sequence, epoch: self.epoch, clock, ordered_until: self.ordered_until }
    }

    fn is_known(&self, stream: u64, sequence: u64) -> bool {
        self.timelines.get(&stream).is_none_or(|timeline| sequence <= timeline.known)
    }

    pub fn follows_stream(&self, stream: u64) -> bool {
        self.timelines.contains_key(&stream)
    }

    /// Returns the point of a stream's next command, which waits for `awaited` or, with `waits_for_value`, for anything.
    pub fn submit(
        &mut self,
        stream: u64,
        sequence: u64,
        awaited: Option<(u64, u64)>,
        waits_for_value: bool,
    ) -> StreamPoint {
        // SAFETY: it has no preconditions. Rust's own ID is not there in a thread that is exiting.
        let thread = unsafe { libc::pthread_self() };
        self.has_several_submitters |= *self.submitter.get_or_insert(thread) != thread;
        let mut point = self.point(stream, sequence);
        point.clock.follows_all |= waits_for_value;
        let awaited = awaited.filter(|&(other, count)| !self.is_known(other, count));
        if let Some((other, count)) = awaited {
            point.clock.join(self.point(other, count).clock);
            point.clock.raise(other, count);
        }
        let new = || Timeline { known: sequence - 1, ..Timeline::default() };
        let timeline = self.timelines.entry(stream).or_insert_with(new);
        timeline.submitted = sequence;
        if awaited.is_some() || waits_for_value {
            timeline.clocks.push_back((sequence, point.clock.clone()));
        }
        point
    }

    pub fn queue(&mut self, operation: Operation) {
        let StreamPoint { stream, epoch, .. } = operation.point;
        self.busy.insert(stream);
        *self.outstanding_in.entry(epoch).or_default() += 1;
        self.timelines.entry(stream).or_default().outstanding.push_back(Arc::new(operation));
    }

    /// If the command is a launch, a copy or a fill, returns it with a time up to which all come before it.
    pub fn start(&mut self, stream: u64, sequence: u64) -> Option<(Arc<Operation>, u64)> {
        let timeline = self.timelines.get_mut(&stream)?;
        let operation = timeline.outstanding.front().filter(|next| next.point.sequence == sequence)?;
        let known = timeline.ordered_until.max(operation.point.ordered_until);
        timeline.ordered_until = times::passing_until(known, |other| operation.point.follows(other));
        Some((operation.clone(), timeline.ordered_until))
    }

    /// A time up to which all come before a point.
    pub fn ordered_until(&self, point: &StreamPoint) -> u64 {
        times::passing_until(point.ordered_until, |other| point.follows(other))
    }

    /// Marks the command as done. Returns whether it was a launch, a copy or a fill.
    pub fn finish(&mut self, stream: u64, sequence: u64) -> bool {
        let Some(timeline) = self.timelines.get_mut(&stream) else { return false };
        if timeline.outstanding.front().is_none_or(|next| next.point.sequence != sequence) {
            return false;
        }
        timeline.finish_next(&mut self.outstanding_in);
        if timeline.outstanding.is_empty() {
            self.busy.remove(&stream);
        }
        true
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub fn host_waits(&mut self, stream: u64, sequence: u64, starts: bool) {
        if starts {
            self.awaited.push(self.point(stream, sequence));
        } else if let Some(index) =
            self.awaited.iter().position(|it| (it.stream, it.sequence) == (stream, sequence))
        {
            self.awaited.swap_remove(index);
        }
    }

    pub fn is_host_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Whether every operation that has yet to finish, or to be submitted, comes after a running one. None of them can
    /// then race with it, so its accesses need no record for their sake.
    pub fn precedes_the_rest(&self, operation: &Operation) -> bool {
        let next = self.busy.iter().filter_map(|stream| self.timelines.get(stream)?.outstanding.front());
        !self.has_several_submitters
            && self.busy.len() <= MAX_COMPARED_STREAMS
            && self.awaited.iter().any(|point| point.follows(operation))
            && next.into_iter().all(|next| next.point.follows(operation))
    }

    pub fn host_synchronized(&mut self, stream: u64, sequence: u64) {
        if self.is_known(stream, sequence) {
            return;
        }
        self.epoch += 1;
        let clock = self.point(stream, sequence).clock;
        clock.counts.iter().for_each(|(&other, &count)| self.learn(other, count));
        if clock.follows_all {
            let finished = |(&stream, timeline): (&u64, &Timeline)| {
                Some((stream, timeline.finished.back()?.point.sequence))
            };
            let all: Vec<(u64, u64)> = self.timelines.iter().filter_map(finished).collect();
            all.into_iter().for_each(|(other, count)| self.learn(other, count));
        }
        self.learn(stream, sequence);
        let epoch = self.epoch;
        self.ordered_until =
            times::passing_until(self.ordered_until, |it| it.known_in.load(Relaxed) <= epoch);
        let oldest = self.oldest_epoch();
        times::forget(|operation| operation.known_in.load(Relaxed) <= oldest);
    }

    /// Records that the host has waited for this many of a stream's commands.
    fn learn(&mut self, stream: u64, count: u64) {
        let Some(timeline) = self.timelines.get_mut(&stream) else { return };
        timeline.known = timeline.known.max(count);
        let is_known = |operation: &Arc<Operation>| operation.point.sequence <= count;
        // A stream skips its commands after a failure.
        while timeline.outstanding.front().is_some_and(is_known) {
            timeline.finish_next(&mut self.outstanding_in);
        }
        let known = timeline.finished.partition_point(is_known);
        timeline.finished.drain(..known).for_each(|operation| operation.known_in.store(self.epoch, Relaxed));
        while timeline.clocks.get(1).is_some_and(|&(from, _)| from <= count) {
            timeline.clocks.pop_front();
        }
        if let Some((from, clock)) = timeline.clocks.front_mut().filter(|(from, _)| *from <= count) {
            (*from, *clock) = (count, VectorClock::default());
        }
        if timeline.outstanding.is_empty() {
            self.busy.remove(&stream);
        }
        if timeline.known >= timeline.submitted {
            self.timelines.remove(&stream);
        }
    }

    /// Every operation, outstanding or still to be submitted, comes after what the host knew in this epoch.
    pub fn oldest_epoch(&self) -> u64 {
        self.outstanding_in.first_key_value().map_or(self.epoch, |(&epoch, _)| epoch)
    }

    /// The present epoch, if the host has waited for a point.
    pub fn epoch_after(&self, point: &StreamPoint) -> Option<u64> {
        self.is_known(point.stream, point.sequence).then_some(self.epoch)
    }
}

impl Timeline {
    fn finish_next(&mut self, outstanding_in: &mut BTreeMap<u64, usize>) {
        let Some(operation) = self.outstanding.pop_front() else { return };
        let count = outstanding_in.entry(operation.point.epoch).or_default();
        *count -= 1;
        if *count == 0 {
            outstanding_in.remove(&operation.point.epoch);
        }
        self.finished.push_back(operation);
    }
}
