//! Spreads a graph's steps over streams, so that its branches can run, and wait for each other, side by side.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::steps::Step;
use crate::{Command, Context, Marker, Result, Stream, StreamKind, StreamOptions};

/// Further branches share these streams. Each may take a thread while it has work.
const MAX_STREAMS_PER_DEVICE: usize = 8;

pub(super) struct Schedule {
    /// The first stands in for the launching stream, if that is of another device.
    streams: Vec<Arc<Stream>>,
    placements: Vec<Placement>,
}

struct Placement {
    stream: usize,
    /// The steps in other streams that it must wait for.
    waits: SmallVec<[usize; 2]>,
    is_awaited: bool,
}

impl Schedule {
    /// Steps that can run anywhere go to `home`.
    pub fn new(steps: &[Step], home: &'static Context) -> Result<Self> {
        let mut schedule =
            Self { streams: vec![side_stream(home)?], placements: Vec::with_capacity(steps.len()) };
        let mut last_steps: Vec<Option<usize>> = vec![None];
        // For two streams, the latest step of the second that the first has waited for.
        let mut followed: FxHashMap<(usize, usize), usize> = FxHashMap::default();
        for (index, step) in steps.iter().enumerate() {
            let stream = schedule.choose_stream(step, &last_steps)?;
            last_steps.resize(schedule.streams.len(), None);
            last_steps[stream] = Some(index);
            let mut latest_first = step.dependencies.clone();
            latest_first.sort_unstable_by(|left, right| right.cmp(left));
            latest_first.retain(|&mut earlier| {
                let placement = &mut schedule.placements[earlier];
                let is_implied = placement.stream == stream
                    || followed.get(&(stream, placement.stream)).is_some_and(|&waited| waited >= earlier);
                if !is_implied {
                    followed.insert((stream, placement.stream), earlier);
                    placement.is_awaited = true;
                }
                !is_implied
            });
            schedule.placements.push(Placement { stream, waits: latest_first, is_awaited: false });
        }
        Ok(schedule)
    }

    /// Continues a branch if it can. Otherwise it adds a stream or, at the limit, takes the least recently used one.
    fn choose_stream(&mut self, step: &Step, last_steps: &[Option<usize>]) -> Result<usize> {
        let needed = step.content.operation.context();
        let suits = |stream: usize| needed.is_none_or(|context| self.streams[stream].context() == context);
        let ends_branch = |earlier: &&usize| last_steps[self.placements[**earlier].stream] == Some(**earlier);
        let branches =
            step.dependencies.iter().filter(ends_branch).map(|&earlier| self.placements[earlier].stream);
        let unused = last_steps[0].is_none().then_some(0);
        if let Some(stream) = branches.chain(unused).filter(|&stream| suits(stream)).min() {
            return Ok(stream);
        }
        let context = needed.unwrap_or(self.streams[0].context());
        let candidates =
            || (0..self.streams.len()).filter(|&stream| self.streams[stream].context() == context);
        match candidates().min_by_key(|&stream| last_steps[stream]) {
            Some(stream) if candidates().count() == MAX_STREAMS_PER_DEVICE => Ok(stream),
            _ => {
                self.streams.push(side_stream(context)?);
                Ok(self.streams.len() - 1)
            }
        }
    }

    /// Queues the steps after the work in `launcher`, and makes its later work wait for them.
    pub fn submit(&self, steps: &[Step], launcher: &Arc<Stream>) -> Result<()> {
        let mut streams: SmallVec<[&Arc<Stream>; 8]> = self.streams.iter().collect();
        if launcher.context() == streams[0].context() {
            streams[0] = launcher;
        }
        let sides = || streams.iter().filter(|stream| stream.id() != launcher.id());
        if sides().next().is_some() {
            let start = launcher.mark()?;
            sides().try_for_each(|side| side.submit(Command::Wait(start.clone())))?;
        }
        let mut ends: FxHashMap<usize, Marker> = FxHashMap::default();
        let outcome =
            steps.iter().zip(&self.placements).enumerate().try_for_each(|(index, (step, placement))| {
                let stream = streams[placement.stream];
                placement
                    .waits
                    .iter()
                    .try_for_each(|earlier| stream.submit(Command::Wait(ends[earlier].clone())))?;
                if step.is_enabled {
                    step.content.operation.submit(stream)?;
                }
                if placement.is_awaited {
                    ends.insert(index, stream.end());
                }
                Ok(())
            });
        sides().try_for_each(|side| launcher.submit(Command::Wait(side.end()))).and(outcome)
    }

    /// Drops `resources` once the work before `end` is done.
    pub fn release_after(&self, end: Marker, resources: impl Send + 'static) -> Result<()> {
        self.streams[0].submit(Command::Wait(end))?;
        self.streams[0].release_in_order(resources)
    }
}

fn side_stream(context: &'static Context) -> Result<Arc<Stream>> {
    Stream::new(context, StreamOptions { kind: StreamKind::NonBlocking, ..Default::default() })
}
