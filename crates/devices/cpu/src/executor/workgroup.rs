//! A workgroup that has started: its memory, and the order in which its strips run.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

use coxa_workgroup::{
    Context, Position, RoundFn, RoundLayout, StripSets, Trail, WorkgroupPlace, WorkgroupTool, lanes_of, state,
};

use super::baseline::Progress;
use super::buffer::Buffer;
use super::code::{Body, EntryPoint, KernelCode};
use super::cold_call::serve_rarely;
use super::packet::{DispatchPacket, QUEUE};
use super::services::{screen, serve};
use super::{FailureKind, LaunchRequest};
use crate::interpreter::FaultAt;

/// A time slice ends after about this many barriers, or fewer yields, so that a workgroup which is waiting lets others run.
const SLICE_LENGTH: i32 = 1 << 14;
const YIELD_LENGTH: i32 = SLICE_LENGTH / 16;
/// Code that never waits has time slices only in a launch of this few workgroups. Each lasts until it has returned
/// from this many yields.
const FEW_WORKGROUPS: u128 = 32;
const TURN_YIELDS: i32 = 2;

/// The baseline tier pauses when its waves have used this much fuel, so that the time they take can be acted on.
const FUEL_PER_PAUSE: u32 = 1 << 11;

/// A thread keeps a buffer up to this size between launches.
const KEPT_BYTES: usize = 32 << 20;

/// A small buffer is made this large, so that it can be kept for most later launches.
const MIN_BUFFER_BYTES: usize = 256 << 10;

/// With a few dwords for each work-item, this many outgrow a core's own caches.
const LARGE_LAUNCH_ITEMS: u32 = 1 << 19;

thread_local! {
    static KEPT: Cell<Buffer> = const { Cell::new(Buffer::EMPTY) };
}

/// The start of the buffer. Code sees only the context.
#[repr(C)]
pub(super) struct Header<'l> {
    pub context: Context,
    pub launch: &'l LaunchRequest<'l>,
    pub code: &'l KernelCode,
    pub fault: Option<FaultAt>,
    pub tool: Option<Box<dyn WorkgroupTool + 'l>>,
}

pub struct Workgroup<'l> {
    buffer: Buffer,
    pub code: &'l KernelCode,
    launch: &'l LaunchRequest<'l>,
    strips: u32,
    pub(super) strips_per_wave: u32,
    /// Strips in a state below this run when the workgroup is next resumed.
    limit: u32,
    /// For code that runs in rounds, the start and the strips of each that is due, with the next one last.
    ready: Vec<(u32, u64)>,
    /// What is left of a time slice that was paused.
    paused_with: Option<i32>,
    /// How long it had run at its last pause.
    pub age: Duration,
    pub progress: Progress,
}

/// How a time slice ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SliceEnd {
    Finished,
    Unfinished,
    /// It is not over, and should go on at once.
    Paused,
    /// In this state, from [`state::STOPPED`] up.
    Failed(u32),
}

impl<'l> Workgroup<'l> {
    pub fn new(
        launch: &'l LaunchRequest<'l>,
        packet: &'l DispatchPacket,
        code: &'l KernelCode,
    ) -> Result<Self, FailureKind> {
        let metadata = &code.metadata;
        let layout = &code.metadata.layout;
        let lds_bytes = metadata.lds_bytes(launch.shape.dynamic_lds_bytes);
        let scratch_bytes = metadata.scratch_bytes(launch.stack_bytes);
        let strips_per_wave = metadata.wave_lanes / layout.lanes;
        let waves = launch.shape.block.iter().product::<u32>().div_ceil(metadata.wave_lanes) as usize;
        let strips = waves * strips_per_wave as usize;
        let sizes = [
            layout.rounds.as_ref().map_or(strips * size_of::<u32>(), |rounds| 8 * rounds.words as usize),
            lds_bytes as usize,
            waves * layout.exchange_bytes as usize,
            strips * layout.frame_bytes as usize,
            strips * layout.lanes as usize * scratch_bytes as usize,
        ];
        let mut end = size_of::<Header<'_>>();
        let offsets = sizes.map(|size| {
            let next = end + size.next_multiple_of(64) + Context::SLACK;
            mem::replace(&mut end, next)
        });
        let kept = KEPT.try_with(|kept| kept.replace(Buffer::EMPTY)).ok().filter(|kept| kept.bytes >= end);
        let buffer = kept.or_else(|| Buffer::new(end.max(MIN_BUFFER_BYTES)));
        let buffer = buffer.ok_or_else(|| FailureKind::OutOfMemory(format!("a workgroup's {end} bytes")))?;
        let [states, lds, exchange, frames, scratch] =
            offsets.map(|offset| buffer.start.wrapping_add(offset));

        let items = launch.shape.grid.into_iter().fold(1, u32::saturating_mul);
        let mut tool = launch.tool.map(|tool| {
            let range = |start: u64, bytes: usize| start..start + bytes as u64;
            let structures = [
                range(ptr::from_ref(packet) as u64, size_of::<DispatchPacket>()),
                range(QUEUE.as_ptr() as u64, size_of_val(&QUEUE)),
                range(packet.barriers().as_ptr() as u64, size_of_val(packet.barriers())),
            ];
            let [lds, scratch, frames, states] = [lds, scratch, frames, states].map(|start| start as u64);
            tool.for_workgroups(WorkgroupPlace {
                lds,
                scratch,
                frames,
                states,
                lds_bytes,
                scratch_bytes,
                structures,
            })
        });
        let shortcuts = tool.as_mut().map_or(ptr::null_mut(), |tool| tool.shortcuts());
        let counters = tool.as_mut().map_or(ptr::null_mut(), |tool| tool.counters());
        let header = buffer.start.cast::<Header<'l>>();
        // SAFETY: the buffer is aligned to a page and holds a header. Any bytes make a `Request`, and the trail's other
        // fields are written before they are read.
        unsafe {
            macro_rules! set {
                ($parent:expr; $($field:ident: $value:expr),*) => { $((&raw mut $parent.$field).write($value);)* };
            }
            set!((*header); launch: launch, code: code, fault: None, tool: tool);
            set!((*header).context;
                kernarg: launch.kernarg, dispatch_packet: ptr::from_ref(packet) as u64, queue: QUEUE.as_ptr() as u64,
                image_base: launch.image_base, grid_barriers: packet.barriers().as_ptr() as u64,
                cluster_shape: coxa_ir::cluster_shape(launch.shape.cluster),
                lds_bytes: lds_bytes, scratch_bytes: scratch_bytes, lds: lds,
                scratch: scratch, frames: frames, exchange: exchange, states: states.cast(), stop: launch.cancel,
                yield_counter: 0, is_large: items >= LARGE_LAUNCH_ITEMS, serve: serve, serve_rarely: serve_rarely(),
                screen: screen, shortcuts: shortcuts, counters: counters);
            set!((*header).context.trail; strip: 0, site: Trail::NONE, position: Position::default());
            if layout.rounds.is_some() {
                states.write_bytes(0, sizes[0]);
            }
        }
        Ok(Self {
            buffer,
            code,
            launch,
            strips: 0,
            strips_per_wave,
            limit: 0,
            ready: Vec::new(),
            paused_with: None,
            age: Duration::ZERO,
            progress: Progress::default(),
        })
    }

    pub(super) fn header(&self) -> &Header<'l> {
        // SAFETY: `new` filled it, and code changes it only during `run_slice`.
        unsafe { &*self.buffer.start.cast() }
    }

    fn context(&mut self) -> &mut Context {
        // SAFETY: as in `header`.
        unsafe { &mut *self.buffer.start.cast() }
    }

    pub(super) fn tool(&mut self) -> &mut Option<Box<dyn WorkgroupTool + 'l>> {
        // SAFETY: as in `header`.
        unsafe { &mut (*self.buffer.start.cast::<Header<'l>>()).tool }
    }

    /// Called when the thread turns to other work.
    pub fn pause(&mut self) {
        if let Some(tool) = self.tool() {
            tool.pause();
        }
    }

    pub fn id(&self) -> [u32; 3] {
        self.header().context.workgroup_id
    }

    /// For the workgroups that start from now on. It is at most the launch's block.
    #[inline]
    pub fn resize(&mut self, size: [u32; 3]) {
        let items = size.iter().product::<u32>();
        let layout = &self.code.metadata.layout;
        let unit = if layout.has_wave_syncs { self.code.metadata.wave_lanes } else { layout.lanes };
        self.strips = if layout.is_fused { 1 } else { items.next_multiple_of(unit) / layout.lanes };
        self.context().workgroup_size = size;
    }

    /// Starts workgroups along x, from `id` and before `end`, until one does not finish in its first time slice or the
    /// launch is cancelled. [`Self::id`] is then the last that started.
    ///
    /// # Safety
    ///
    /// The kernel must touch no mapped memory that the program does not own.
    #[inline]
    pub unsafe fn run_row(&mut self, [first, y, z]: [u32; 3], end: u32) -> SliceEnd {
        let (context, cancel) = (self.buffer.start.cast::<Context>(), self.launch.cancel);
        let fused = match self.code.body {
            Body::Compiled { entry: EntryPoint::ByStates(resume), .. } => {
                Some(resume).filter(|_| self.code.metadata.layout.is_fused)
            }
            _ => None,
        };
        let mut slice_end = SliceEnd::Finished;
        for x in first..end {
            // SAFETY: `new` laid the buffers out for this code, and the caller answers for the rest.
            slice_end = unsafe {
                if let Some(resume) = fused {
                    // It never suspends, and may take hardly longer than choosing a strip would.
                    ((*context).workgroup_id, *(*context).states) = ([x, y, z], state::START);
                    match resume(context, 0, 1, state::WAVE_SYNC) {
                        state::DONE..state::STOPPED => SliceEnd::Finished,
                        failure => SliceEnd::Failed(failure),
                    }
                } else {
                    self.start([x, y, z]);
                    self.run_slice()
                }
            };
            if slice_end != SliceEnd::Finished || cancel.load(Relaxed) {
                break;
            }
        }
        slice_end
    }

    #[inline]
    fn start(&mut self, id: [u32; 3]) {
        self.context().workgroup_id = id;
        self.context().trail.position.origin = 0;
        let size = self.context().workgroup_size;
        if let Some(tool) = self.tool() {
            tool.start(id, size);
        }
        self.limit = state::WAVE_SYNC;
        self.age = Duration::ZERO;
        if self.code.metadata.layout.rounds.is_some() {
            return;
        }
        // SAFETY: there is a state for each strip, and slack for a whole last chunk.
        unsafe {
            let chunks = self.context().states.cast::<[u32; 16]>();
            chunks.write([state::START; 16]);
            (1..self.strips.div_ceil(16) as usize)
                .for_each(|chunk| chunks.add(chunk).write_volatile([state::START; 16]));
        }
    }

    /// # Safety
    ///
    /// A workgroup must have been started. The kernel must touch no mapped memory that the program does not own.
    #[inline]
    pub unsafe fn run_slice(&mut self) -> SliceEnd {
        let layout = &self.code.metadata.layout;
        if let (&Body::Compiled { entry: EntryPoint::InRounds(run), .. }, Some(rounds)) =
            (&self.code.body, &layout.rounds)
        {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.run_rounds(run, rounds) };
        }
        let mut left = self.paused_with.take().unwrap_or_else(|| self.context().jitter(SLICE_LENGTH));
        while left > 0 {
            // SAFETY: the caller's promise is the same.
            let least = unsafe {
                if self.code.metadata.layout.has_wave_syncs {
                    self.resume_waves()
                } else {
                    self.resume(0, self.strips, self.limit)
                }
            };
            (self.limit, left) = match least {
                state::DONE..state::STOPPED => return SliceEnd::Finished,
                state::STOPPED.. => return SliceEnd::Failed(least),
                state::BARRIER.. => (state::DONE, left - 1),
                _ if layout.never_waits => (state::WAVE_SYNC, left),
                state::PACED => (state::WAVE_SYNC, left - 1),
                _ => (state::WAVE_SYNC, left - YIELD_LENGTH),
            };
            if self.progress.fuel > FUEL_PER_PAUSE {
                (self.progress.fuel, self.paused_with) = (0, Some(left));
                return SliceEnd::Paused;
            }
        }
        SliceEnd::Unfinished
    }

    /// # Safety
    ///
    /// The code must run in rounds, and must not be running.
    unsafe fn strip_sets<'s>(&self, rounds: &RoundLayout) -> StripSets<'s> {
        // SAFETY: `new` made room for these words, and cleared them.
        StripSets(unsafe {
            std::slice::from_raw_parts_mut(self.header().context.states.cast(), rounds.words as usize)
        })
    }

    #[inline]
    unsafe fn run_rounds(&mut self, run: RoundFn, rounds: &RoundLayout) -> SliceEnd {
        let context = self.buffer.start.cast::<Context>();
        let mut left = None;
        // SAFETY: `new` laid the buffers out for this code, each borrow of the sets ends before the next call, and the
        // caller answers for the rest.
        unsafe {
            let live = &raw mut self.strip_sets(rounds).0[StripSets::LIVE];
            let mut next = (*live == 0).then(|| {
                *live = u64::MAX >> (u64::BITS - self.strips);
                (0, *live)
            });
            loop {
                if let Some((start, strips)) = next.take().or_else(|| self.ready.pop()) {
                    self.strip_sets(rounds).0[StripSets::YIELDED] &= !strips;
                    match run(context, start, strips) {
                        failure @ state::STOPPED.. => return SliceEnd::Failed(failure),
                        _ if self.strip_sets(rounds).0[StripSets::LIVE] == 0 => return SliceEnd::Finished,
                        _ => continue,
                    }
                }
                let never_waits = self.code.metadata.layout.never_waits;
                let left = left.get_or_insert_with(|| match never_waits {
                    true => TURN_YIELDS * YIELD_LENGTH,
                    false => self.context().jitter(SLICE_LENGTH),
                });
                if *left <= 0 && (!never_waits || self.takes_turns()) {
                    return SliceEnd::Unfinished;
                }
                let class =
                    self.strip_sets(rounds).release(&rounds.classes, self.strips_per_wave, &mut self.ready);
                *left = left.saturating_sub(if class == state::YIELD {
                    YIELD_LENGTH
                } else {
                    (!never_waits).into()
                });
            }
        }
    }

    /// In a grid-stride loop, a few workgroups share each page. One that ran alone would have the hardware prefetch its
    /// neighbours' lines for nothing.
    fn takes_turns(&self) -> bool {
        self.launch.shape.blocks().iter().map(|&count| u128::from(count)).product::<u128>() <= FEW_WORKGROUPS
    }

    /// Takes each wave through its wave syncs, as far as a yield, a barrier or its end.
    unsafe fn resume_waves(&mut self) -> u32 {
        let mut least = state::DONE;
        for first in (0..self.strips).step_by(self.strips_per_wave as usize) {
            let end = first + self.strips_per_wave;
            // SAFETY: the caller's promise is the same.
            let mut reached = unsafe { self.resume(first, end, self.limit) };
            let mut left = SLICE_LENGTH;
            while (state::WAVE_SYNC..state::BARRIER).contains(&reached) {
                left -= 1;
                if left == 0 {
                    // The wave may be waiting for another. The next call finds it at its wave sync again.
                    reached = state::YIELD;
                    break;
                }
                // SAFETY: as above.
                reached = unsafe { self.resume(first, end, state::BARRIER) };
            }
            if reached >= state::STOPPED {
                return reached;
            }
            least = least.min(reached);
        }
        least
    }

    #[inline(always)]
    unsafe fn resume(&mut self, first: u32, end: u32, limit: u32) -> u32 {
        let header = self.buffer.start.cast::<Header<'l>>();
        // SAFETY: `new` laid the buffers out for this code, and the caller answers for the rest.
        unsafe {
            let outcome = match &self.code.body {
                Body::Compiled { entry: EntryPoint::ByStates(resume), .. } => {
                    return resume(header.cast(), first, end, limit);
                }
                Body::Compiled { .. } => unreachable!("its strips have no states"),
                Body::Interpreted(interpreter) => interpreter.resume(header.cast(), first, end, limit),
                Body::Baseline(baseline) => {
                    let lanes = self.code.metadata.wave_lanes;
                    baseline.resume(header.cast(), lanes, first..end, limit, &mut self.progress)
                }
            };
            outcome.unwrap_or_else(|fault| {
                (*header).fault = Some(fault);
                state::FAILED
            })
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.launch.cancel.load(Relaxed)
    }

    pub(super) fn states(&self) -> Vec<u32> {
        let Some(rounds) = &self.code.metadata.layout.rounds else {
            // SAFETY: there is a state for each strip.
            return unsafe { std::slice::from_raw_parts(self.header().context.states, self.strips as usize) }
                .to_vec();
        };
        // SAFETY: the code runs in rounds, and has returned.
        let sets = unsafe { self.strip_sets(rounds) };
        let waiting =
            (0..rounds.classes.len()).map(|start| (start as u32, sets.0[StripSets::waiting_at(start)]));
        let mut states = vec![state::DONE; self.strips as usize];
        for (start, strips) in waiting.chain(self.ready.iter().copied()) {
            lanes_of(strips).for_each(|strip| states[strip] = rounds.classes[start as usize] + start);
        }
        states
    }
}

impl Drop for Workgroup<'_> {
    fn drop(&mut self) {
        *self.tool() = None;
        if self.buffer.bytes <= KEPT_BYTES {
            _ = KEPT.try_with(|kept| kept.set(mem::replace(&mut self.buffer, Buffer::EMPTY)));
        }
    }
}
