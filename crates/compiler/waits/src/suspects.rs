//! Finds the uses that come before the wait for their load on some path.
//!
//! The state is the loads that may be outstanding, each with the fewest instructions that may be behind it in its
//! queues. Where paths meet it takes the union and the least counts, so a wait removes a load only if it covers it on
//! every path. Loads are only added and counts only fall, so it ends.
//!
//! It ignores EXEC and the conditions of branches, so a suspect may be harmless. If it runs out of work, every use is
//! a suspect.

use std::collections::BTreeSet;

use coxa_isa::Family;

use crate::code::Code;
use crate::counters::Queue;
use crate::effects::{Destination, Effect, Event, Load};

/// How many loads it may look at for each event, and in all. That bounds its memory too.
const WORK_PER_EVENT: usize = 1024;
const MAX_WORK: usize = 1 << 26;

/// A use of a register that a load may still be about to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub address: u32,
    /// One of the loads.
    pub load: u32,
}

#[derive(Clone, Copy)]
struct Outstanding {
    load: Load,
    address: u32,
    /// For each of [`Queue::ALL`].
    behind: [u8; 3],
}

/// In order of `load`, with no two the same.
#[derive(Clone, Default)]
struct State(Vec<Outstanding>);

impl State {
    fn apply(&mut self, event: &Event, family: Family) {
        match event.effect {
            Effect::Use(_) => {}
            Effect::Wait { queue, count } => self.wait(queue, count),
            Effect::Issue { queues, destination } => {
                for queue in Queue::IN_ORDER.into_iter().filter(|&queue| queues.contains(queue)) {
                    for earlier in self.0.iter_mut().filter(|earlier| earlier.load.queues.contains(queue)) {
                        earlier.behind[queue as usize] += 1;
                    }
                    self.wait(queue, queue.capacity(family));
                }
                if let Destination::Registers(load) = destination {
                    self.add(Outstanding { load, address: event.address, behind: [0; 3] });
                }
            }
        }
    }

    fn wait(&mut self, queue: Queue, count: u8) {
        self.0.retain(|Outstanding { load, behind, .. }| {
            !(load.queues.contains(queue) && queue.covers(count, behind[queue as usize].into()))
        });
    }

    /// Says whether the state changed.
    fn add(&mut self, new: Outstanding) -> bool {
        match self.0.binary_search_by_key(&new.load, |old| old.load) {
            Ok(index) => {
                let old = &mut self.0[index];
                let behind = std::array::from_fn(|queue| old.behind[queue].min(new.behind[queue]));
                let is_changed = behind != old.behind;
                if is_changed {
                    *old = Outstanding { behind, ..new };
                }
                is_changed
            }
            Err(index) => {
                self.0.insert(index, new);
                true
            }
        }
    }
}

/// The suspects, each with the index of its event. `None` if it ran out of work.
pub(crate) fn find(code: &Code, family: Family) -> Option<Vec<(usize, Suspect)>> {
    let mut work = MAX_WORK.min(WORK_PER_EVENT * (code.events.len() + code.blocks.len()));
    let mut states = vec![State::default(); code.blocks.len()];
    let mut pending: BTreeSet<usize> = (0..code.blocks.len()).collect();
    let mut position = 0;
    // Sweeping forward visits a block once for each round, however many loops lead back before it.
    while let Some(&index) = pending.range(position..).next().or(pending.first()) {
        pending.remove(&index);
        position = index + 1;
        let block = &code.blocks[index];
        let mut state = states[index].clone();
        for event in &code.events[block.events.clone()] {
            work = work.checked_sub(1 + state.0.len())?;
            state.apply(event, family);
        }
        for &successor in &block.successors {
            work = work.checked_sub(1 + state.0.len())?;
            if state.0.iter().filter(|&&load| states[successor].add(load)).count() > 0 {
                pending.insert(successor);
            }
        }
    }
    let mut suspects = Vec::new();
    for (block, mut state) in code.blocks.iter().zip(states) {
        for index in block.events.clone() {
            let event = &code.events[index];
            if let Effect::Use(used) = event.effect
                && let Some(load) = state.0.iter().find(|earlier| used.conflict(earlier.load).is_some())
            {
                suspects.push((index, Suspect { address: event.address, load: load.address }));
            }
            state.apply(event, family);
        }
    }
    Some(suspects)
}
