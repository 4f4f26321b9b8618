//! The loads that one wave has issued and not yet waited for.

use std::ops::Range;

use crate::counters::{Queue, Queues, Wait};
use crate::effects::{Access, Destination, Effect, Lanes, Load, Use};
use crate::plan::Plan;
use crate::registers::Register;

/// The place of a write to LDS in its wave's queue. The first is 1.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    queue: Queue,
    place: u64,
}

impl Ticket {
    /// Otherwise it is a load from memory into LDS.
    pub fn is_store(self) -> bool {
        self.queue == Queue::Lds
    }
}

/// How far a wave's queues have come.
#[derive(Clone, Copy, Default)]
pub struct Progress([u64; 3]);

impl Progress {
    pub fn includes(self, ticket: Ticket) -> bool {
        ticket.place <= self.0[ticket.queue as usize]
    }
}

/// A use of a register that a load may not have written yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hazard {
    /// The instruction that uses the register.
    pub address: u32,
    pub load: u32,
    pub register: Register,
    /// Whether it overwrites the register, instead of reading it.
    pub is_write: bool,
    /// The first lane in which it happens.
    pub lane: u32,
    /// What is missing just before the use.
    pub wait: Wait,
}

#[derive(Clone, Copy)]
struct Outstanding {
    load: Load,
    address: u32,
    lanes: u64,
    /// Its place in each of [`Queue::ALL`] that it is in.
    places: [u64; 3],
}

#[derive(Clone, Default)]
pub struct Scoreboard {
    /// For each of [`Queue::ALL`], how many instructions it has had, and how many of the first are complete.
    issued: [u64; 3],
    completed: [u64; 3],
    /// Oldest first. It may still hold some that are complete.
    loads: Vec<Outstanding>,
    last_ticket: Option<Ticket>,
    /// The events of the last run.
    run: Range<usize>,
}

impl Scoreboard {
    /// Completes every load, as the end of a wave does. It can then serve another wave, and tickets go on rising.
    pub fn reset(&mut self) {
        self.completed = self.issued;
        self.loads.clear();
        self.run = 0..0;
    }

    /// Goes through the run that starts at `address`. After a hazard it goes on as if the wait had been there.
    pub fn run(&mut self, plan: &Plan, address: u32, exec: u64, report: &mut impl FnMut(Hazard)) {
        let Some(run) = plan.runs.get(&address) else { return self.reset() };
        self.run = run.clone();
        let exec = exec & plan.all_lanes;
        for event in &plan.events[run.clone()] {
            match event.effect {
                Effect::Use(used) => {
                    while let Some(hazard) = self.hazard(plan, event.address, used, exec) {
                        for (queue, count) in Queue::ALL.into_iter().zip(hazard.wait.counts) {
                            count.inspect(|&count| self.wait(queue, count));
                        }
                        report(hazard);
                    }
                }
                Effect::Issue { queues, destination } => {
                    self.count(plan, queues);
                    match destination {
                        Destination::Nowhere => {}
                        Destination::Lds(queue) => {
                            self.last_ticket = Some(Ticket { queue, place: self.issued[queue as usize] })
                        }
                        Destination::Registers(load) => {
                            let lanes = if load.span.is_scalar() { plan.all_lanes } else { exec };
                            self.add(Outstanding {
                                load,
                                address: event.address,
                                lanes,
                                places: self.issued,
                            });
                        }
                    }
                }
                Effect::Wait { queue, count } => self.wait(queue, count),
                Effect::Barrier => {}
            }
        }
    }

    /// The ticket of a write to LDS, from its mark until the next.
    pub fn last_ticket(&self) -> Option<Ticket> {
        self.last_ticket
    }

    pub fn issued(&self) -> Progress {
        Progress(self.issued)
    }

    pub fn completed(&self) -> Progress {
        Progress(self.completed)
    }

    /// The wait that covers a load into LDS, if it is put before the instruction of the last run that is at `address`.
    pub fn wait_for(&self, plan: &Plan, ticket: Ticket, address: u32) -> Wait {
        let to_come = plan.events.get(self.run.clone()).unwrap_or_default().iter().filter(|event| {
            event.address >= address
                && matches!(event.effect, Effect::Issue { queues, .. } if queues.contains(Queue::Vector))
        });
        let behind = self.issued[Queue::Vector as usize]
            .saturating_sub(ticket.place)
            .saturating_sub(to_come.count() as u64);
        let count = behind.min(u64::from(Queue::Vector.capacity(plan.family)) - 1);
        Wait { family: plan.family, counts: [Some(count as u8), None, None] }
    }

    fn count(&mut self, plan: &Plan, queues: Queues) {
        for queue in Queue::ALL.into_iter().filter(|&queue| queues.contains(queue)) {
            self.issued[queue as usize] += 1;
            self.wait(queue, queue.capacity(plan.family));
        }
    }

    fn wait(&mut self, queue: Queue, count: u8) {
        let index = queue as usize;
        if queue.covers(count, count.into()) {
            self.completed[index] =
                self.completed[index].max(self.issued[index].saturating_sub(count.into()));
        }
    }

    fn add(&mut self, new: Outstanding) {
        if new.load.queues == Queues::SCALAR {
            // Nothing else bounds these, in a loop that never waits.
            self.loads.retain(|old| old.load != new.load);
        } else if self.loads.len() == self.loads.capacity() {
            self.drop_complete();
            self.loads.reserve(self.loads.len());
        }
        self.loads.push(new);
    }

    fn drop_complete(&mut self) {
        let completed = self.completed;
        self.loads.retain(|Outstanding { load, places, .. }| {
            let is_done = |&queue: &Queue| places[queue as usize] <= completed[queue as usize];
            !Queue::ALL.iter().filter(|&&queue| load.queues.contains(queue)).any(is_done)
        });
    }

    /// The hazard with the latest load, whose wait also covers the earlier ones in its queue.
    fn hazard(&mut self, plan: &Plan, address: u32, used: Use, exec: u64) -> Option<Hazard> {
        self.drop_complete();
        self.loads.iter().rev().find_map(|earlier| {
            let register = used.conflict(earlier.load)?;
            let lanes = lanes_in_common(used.lanes, exec, earlier.lanes, plan.all_lanes);
            let count = |queue: Queue| {
                let behind = self.issued[queue as usize] - earlier.places[queue as usize];
                earlier.load.queues.contains(queue).then_some(if queue == Queue::Scalar {
                    0
                } else {
                    behind as u8
                })
            };
            (lanes != 0).then(|| Hazard {
                address,
                load: earlier.address,
                register,
                is_write: used.access != Access::Read,
                lane: if lanes & exec == 0 { lanes } else { lanes & exec }.trailing_zeros(),
                wait: Wait { family: plan.family, counts: Queue::ALL.map(count) },
            })
        })
    }
}

/// Where it is not known which lanes are used, the load must be for all that could be.
fn lanes_in_common(used: Lanes, exec: u64, loaded: u64, all_lanes: u64) -> u64 {
    let if_all_loaded = |lanes: u64| if lanes & !loaded == 0 { lanes } else { 0 };
    match used {
        Lanes::All => loaded,
        Lanes::Active => loaded & exec,
        Lanes::SomeActive => if_all_loaded(exec),
        Lanes::FirstActive => loaded & exec & exec.wrapping_neg(),
        Lanes::One(lane) => loaded & 1 << lane,
        Lanes::Unknown => if_all_loaded(all_lanes),
    }
}
