//! Finds the uses that come before the wait for their load on some path, and the barriers that come before the wait
//! for a store to LDS.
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

pub(crate) struct Suspects {
    /// Each with the index of its event.
    pub uses: Vec<(usize, Suspect)>,
    pub store_crosses_barrier: bool,
}

#[derive(Clone, Default)]
struct State {
    /// In order of `load`, with no two the same.
    loads: Vec<Outstanding>,
    /// If a store to LDS may be outstanding, the fewest instructions that may be behind it.
    behind_store: Option<u8>,
}

impl State {
    fn apply(&mut self, event: &Event, family: Family) {
        match event.effect {
            Effect::Use(_) | Effect::Barrier => {}
            Effect::Wait { queue, count } => self.wait(queue, count),
            Effect::Issue { queues, destination } => {
                for queue in Queue::IN_ORDER.into_iter().filter(|&queue| queues.contains(queue)) {
                    for earlier in self.loads.iter_mut().filter(|earlier| earlier.load.queues.contains(queue))
                    {
                        earlier.behind[queue as usize] += 1;
                    }
                    self.behind_store =
                        self.behind_store.map(|behind| behind + u8::from(queue == Queue::Lds));
                    self.wait(queue, queue.capacity(family));
                }
                match destination {
                    Destination::Registers(load) => {
                        _ = self.add(Outstanding { load, address: event.address, behind: [0; 3] })
                    }
                    Destination::Lds(Queue::Lds) => self.behind_store = Some(0),
                    _ => {}
                }
            }
        }
    }

    fn wait(&mut self, queue: Queue, count: u8) {
        self.loads.retain(|Outstanding { load, behind, .. }| {
            !(load.queues.contains(queue) && queue.covers(count, behind[queue as usize].into()))
        });
        self.behind_store.take_if(|&mut behind| queue == Queue::Lds && queue.covers(count, behind.into()));
    }

    /// Says whether the state changed.
    fn join(&mut self, other: &Self) -> bool {
        let before = self.behind_store;
        self.behind_store = before.into_iter().chain(other.behind_store).min();
        other.loads.iter().filter(|&&load| self.add(load)).count() > 0 || self.behind_store != before
    }

    /// Says whether the state changed.
    fn add(&mut self, new: Outstanding) -> bool {
        match self.loads.binary_search_by_key(&new.load, |old| old.load) {
            Ok(index) => {
                let old = &mut self.loads[index];
                let behind = std::array::from_fn(|queue| old.behind[queue].min(new.behind[queue]));
                let is_changed = behind != old.behind;
                if is_changed {
                    *old = Outstanding { behind, ..new };
                }
                is_changed
            }
            Err(index) => {
                self.loads.insert(index, new);
                true
            }
        }
    }
}

/// `None` if it ran out of work.
pub(crate) fn find(code: &Code, family: Family) -> Option<Suspects> {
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
            work = work.checked_sub(1 + state.loads.len())?;
            state.apply(event, family);
        }
        for &successor in &block.successors {
            work = work.checked_sub(1 + state.loads.len())?;
            if states[successor].join(&state) {
                pending.insert(successor);
            }
        }
    }
    let mut suspects = Suspects { uses: Vec::new(), store_crosses_barrier: false };
    for (block, mut state) in code.blocks.iter().zip(states) {
        for index in block.events.clone() {
            let event = &code.events[index];
            if let Effect::Use(used) = event.effect
                && let Some(load) = state.loads.iter().find(|earlier| used.conflict(earlier.load).is_some())
            {
                suspects.uses.push((index, Suspect { address: event.address, load: load.address }));
            }
            suspects.store_crosses_barrier |=
                matches!(event.effect, Effect::Barrier) && state.behind_store.is_some();
            state.apply(event, family);
        }
    }
    Some(suspects)
}
