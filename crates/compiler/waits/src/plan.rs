//! What a wave's scoreboard must follow in one kernel, cut into runs.
//!
//! A *run* is straight-line code with one EXEC. The lifter marks where each starts, and the scoreboard goes through the
//! whole run at its mark. In a kernel that loads into LDS, each such load and each wait for it starts a run too, so
//! that the scoreboard is current at every access to LDS.
//!
//! A run keeps only the suspect uses, the loads that they may conflict with, and what moves those loads' counters.

use std::ops::Range;

use coxa_isa::Family;
use coxa_object::CodeObject;
use rustc_hash::FxHashMap;

use crate::code::Code;
use crate::counters::Queue;
use crate::effects::{Destination, Effect, Event};
use crate::registers::Register;
use crate::suspects::{self, Suspect};

/// It is a pure function of the code, so the lifter and the checker can each make their own.
pub struct Plan {
    pub(crate) family: Family,
    pub(crate) all_lanes: u64,
    pub(crate) events: Vec<Event>,
    /// Each run's events, by its address.
    pub(crate) runs: FxHashMap<u32, Range<usize>>,
    suspects: Vec<Suspect>,
    has_lds_loads: bool,
}

impl Plan {
    /// `None` if there is nothing to follow: no path has a hazard, and nothing loads into LDS.
    pub fn of(object: &CodeObject, kernel_index: usize) -> Option<Self> {
        let kernel = object.kernels().get(kernel_index)?;
        let family = object.target().family();
        let code = Code::of(object, kernel)?;
        let has_lds_loads = code.events.iter().any(is_lds_load);
        let suspects = suspects::find(&code, family);
        if !has_lds_loads && suspects.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let mut is_suspect = vec![suspects.is_none(); code.events.len()];
        suspects.iter().flatten().for_each(|&(index, _)| is_suspect[index] = true);
        let mut plan = Self {
            family,
            all_lanes: u64::MAX >> (64 - code.lanes),
            events: Vec::new(),
            runs: FxHashMap::default(),
            suspects: suspects.into_iter().flatten().map(|(_, suspect)| suspect).collect(),
            has_lds_loads,
        };
        plan.cut_into_runs(&code, &needed_events(&code.events, &is_suspect));
        Some(plan)
    }

    fn cut_into_runs(&mut self, code: &Code, needed: &[Option<Event>]) {
        let is_vector_wait =
            |event: &Event| matches!(event.effect, Effect::Wait { queue: Queue::Vector, .. });
        for block in &code.blocks {
            let mut start = None;
            for step in &code.steps[block.steps.clone()] {
                let events = needed[step.events.clone()].iter().flatten();
                if self.has_lds_loads
                    && events.clone().any(|event| is_lds_load(event) || is_vector_wait(event))
                {
                    start = None;
                }
                let first = self.events.len();
                self.events.extend(events);
                if start.is_none() || self.events.len() > first {
                    let address = *start.get_or_insert(step.address);
                    self.runs.entry(address).or_insert(first..first).end = self.events.len();
                }
                if step.changes_exec {
                    start = None;
                }
            }
        }
    }

    /// Whether the lifter must put a mark before this instruction. A block that starts where no run does is one that
    /// the plan did not foresee, and its mark makes the scoreboard forget its loads.
    pub fn needs_mark(&self, address: u32, starts_block: bool) -> bool {
        self.runs.get(&address).map_or(starts_block, |run| !run.is_empty())
    }

    pub fn has_lds_loads(&self) -> bool {
        self.has_lds_loads
    }

    /// Whether this instruction loads from memory into LDS, and gets a [`Ticket`](crate::Ticket).
    pub fn loads_into_lds(&self, address: u32) -> bool {
        let run = self.runs.get(&address).map_or(&[][..], |run| &self.events[run.clone()]);
        run.iter().take_while(|event| event.address == address).any(is_lds_load)
    }

    /// Why the kernel has a plan. These are no findings, since no wave may take their paths. There are
    /// none listed if the analysis gave up.
    pub fn suspects(&self) -> &[Suspect] {
        &self.suspects
    }
}

fn is_lds_load(event: &Event) -> bool {
    matches!(event.effect, Effect::Issue { destination: Destination::Lds, .. })
}

/// What is left of each event once all that cannot bear on a suspect, or on a load into LDS, is dropped.
fn needed_events(events: &[Event], is_suspect: &[bool]) -> Vec<Option<Event>> {
    let mut is_watched = [false; Register::COUNT];
    for (event, _) in events.iter().zip(is_suspect).filter(|(_, is_suspect)| **is_suspect) {
        if let Effect::Use(used) = event.effect {
            is_watched[used.span.indices()].fill(true);
        }
    }
    let mut is_followed = [false; Queue::ALL.len()];
    let mut needed: Vec<Option<Event>> = events.iter().copied().map(Some).collect();
    for event in needed.iter_mut().flatten() {
        let Effect::Issue { destination, .. } = &mut event.effect else { continue };
        match *destination {
            Destination::Registers(load) if is_watched[load.span.indices()].contains(&true) => {
                Queue::ALL
                    .into_iter()
                    .for_each(|queue| is_followed[queue as usize] |= load.queues.contains(queue));
            }
            Destination::Lds => is_followed[Queue::Vector as usize] = true,
            _ => *destination = Destination::Nowhere,
        }
    }
    for (event, &is_suspect) in needed.iter_mut().zip(is_suspect) {
        *event = event.filter(|event| match event.effect {
            Effect::Use(_) => is_suspect,
            Effect::Wait { queue, .. } => is_followed[queue as usize],
            Effect::Issue { queues, destination } => {
                let counts = |&queue: &Queue| queues.contains(queue) && is_followed[queue as usize];
                destination != Destination::Nowhere || Queue::IN_ORDER.iter().any(counts)
            }
        });
    }
    needed
}
