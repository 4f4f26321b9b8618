//! What a wave's scoreboard must follow in one kernel, cut into runs.
//!
//! A *run* is straight-line code with one EXEC. The lifter marks where each starts, and the scoreboard goes through the
//! whole run at its mark.
//!
//! Loads into LDS are followed, and so are stores to it if one may be outstanding at a barrier. Each such write, and
//! each wait for it, starts a run too, so that the scoreboard is current at every access to LDS.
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
    /// For each of [`Queue::ALL`], whether its writes to LDS are followed.
    follows_lds: [bool; 3],
}

impl Plan {
    /// `None` if there is nothing to follow: no path has a hazard, and nothing loads into LDS.
    pub fn of(object: &CodeObject, kernel_index: usize) -> Option<Self> {
        let kernel = object.kernels().get(kernel_index)?;
        let family = object.target().family();
        let code = Code::of(object, kernel)?;
        let suspects = suspects::find(&code, family);
        let follows_lds = Queue::ALL.map(|queue| match queue {
            Queue::Lds => suspects.as_ref().is_none_or(|it| it.store_crosses_barrier),
            _ => code.events.iter().any(|event| lds_write(event) == Some(queue)),
        });
        let suspects = suspects.map(|it| it.uses);
        if !follows_lds.contains(&true) && suspects.as_ref().is_some_and(Vec::is_empty) {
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
            follows_lds,
        };
        plan.cut_into_runs(&code, &needed_events(&code.events, &is_suspect, follows_lds));
        Some(plan)
    }

    fn cut_into_runs(&mut self, code: &Code, needed: &[Option<Event>]) {
        let follows_lds = self.follows_lds;
        let bears_on_lds = |event: &Event| match event.effect {
            Effect::Wait { queue, .. } => follows_lds[queue as usize],
            _ => lds_write(event).is_some(),
        };
        for block in &code.blocks {
            let mut start = None;
            for step in &code.steps[block.steps.clone()] {
                let events = needed[step.events.clone()].iter().flatten();
                if events.clone().any(bears_on_lds) {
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

    pub fn follows_lds(&self) -> bool {
        self.follows_lds.contains(&true)
    }

    /// Whether this instruction is a write to LDS that is followed, and gets a [`Ticket`](crate::Ticket).
    pub fn has_ticket(&self, address: u32) -> bool {
        let run = self.runs.get(&address).map_or(&[][..], |run| &self.events[run.clone()]);
        run.iter().take_while(|event| event.address == address).any(|event| lds_write(event).is_some())
    }

    /// Why the kernel has a plan. These are no findings, since no wave may take their paths. There are
    /// none listed if the analysis gave up.
    pub fn suspects(&self) -> &[Suspect] {
        &self.suspects
    }
}

fn lds_write(event: &Event) -> Option<Queue> {
    match event.effect {
        Effect::Issue { destination: Destination::Lds(queue), .. } => Some(queue),
        _ => None,
    }
}

/// What is left of each event once all that cannot bear on a suspect, or on a followed write to LDS, is dropped.
fn needed_events(events: &[Event], is_suspect: &[bool], follows_lds: [bool; 3]) -> Vec<Option<Event>> {
    let mut is_watched = [false; Register::COUNT];
    for (event, _) in events.iter().zip(is_suspect).filter(|(_, is_suspect)| **is_suspect) {
        if let Effect::Use(used) = event.effect {
            is_watched[used.span.indices()].fill(true);
        }
    }
    let mut is_followed = follows_lds;
    let mut needed: Vec<Option<Event>> = events.iter().copied().map(Some).collect();
    for event in needed.iter_mut().flatten() {
        let Effect::Issue { destination, .. } = &mut event.effect else { continue };
        match *destination {
            Destination::Registers(load) if is_watched[load.span.indices()].contains(&true) => {
                Queue::ALL
                    .into_iter()
                    .for_each(|queue| is_followed[queue as usize] |= load.queues.contains(queue));
            }
            Destination::Lds(queue) if follows_lds[queue as usize] => {}
            _ => *destination = Destination::Nowhere,
        }
    }
    for (event, &is_suspect) in needed.iter_mut().zip(is_suspect) {
        *event = event.filter(|event| match event.effect {
            Effect::Use(_) => is_suspect,
            Effect::Barrier => false,
            Effect::Wait { queue, .. } => is_followed[queue as usize],
            Effect::Issue { queues, destination } => {
                let counts = |&queue: &Queue| queues.contains(queue) && is_followed[queue as usize];
                destination != Destination::Nowhere || Queue::IN_ORDER.iter().any(counts)
            }
        });
    }
    needed
}
