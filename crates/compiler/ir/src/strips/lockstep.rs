//! Finds where strips must meet, so that the wave's order is kept wherever it matters.
//!
//! Machine code does not show where it relies on lockstep: a sync within a wave leaves no instruction. So this follows
//! every path of the wave, with all that some strip may not have done since the last meeting. Strips meet before
//! anything that [`Conflicts`] cannot free from each of those. Past the limits below they meet without asking.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::conflicts::{Conflicts, Event, Ordering};
use crate::{Op, Space, Value};

/// The most plain reads that are remembered, and the most other things.
const MAX_PENDING: usize = 256;

/// What some strip may not have done yet, each with the depth of the outermost loop that has gone round since.
#[derive(Clone, Default)]
struct Pending {
    reads: Rounds,
    others: Rounds,
}

/// It stops growing one past [`MAX_PENDING`], and then stands for anything.
#[derive(Clone, Default)]
struct Rounds(BTreeMap<Value, u32>);

impl Rounds {
    fn is_full(&self) -> bool {
        self.0.len() > MAX_PENDING
    }

    /// Says whether it is news.
    fn add(&mut self, value: Value, depth: u32) -> bool {
        let is_news = !self.is_full() && self.0.get(&value).is_none_or(|&known| depth < known);
        if is_news {
            self.0.insert(value, depth);
        }
        is_news
    }
}

impl Pending {
    /// Says whether it grew. `depth` is that of a loop that goes round in between.
    fn absorb(&mut self, other: &Self, depth: u32) -> bool {
        let mut grew = false;
        for (own, others) in [(&mut self.reads, &other.reads), (&mut self.others, &other.others)] {
            others.0.iter().for_each(|(&value, &known)| grew |= own.add(value, known.min(depth)));
        }
        grew
    }
}

/// The instructions before which the strips must meet. `meets_already` says at which others they will.
pub fn meeting_sites(
    conflicts: &mut Conflicts<'_>,
    meets_already: &dyn Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let (function, order) = (conflicts.function, conflicts.flow.order.clone());
    let mut sites = FxHashSet::default();
    let mut leaving = vec![Pending::default(); function.blocks.len()];
    loop {
        let (known_sites, mut grew) = (sites.len(), false);
        for &block in &order {
            let mut pending = Pending::default();
            for &from in &function[block].predecessors {
                let goes_round = conflicts.flow.retreats(from, block);
                let depth = if goes_round { conflicts.aliases.loop_depth(block) } else { u32::MAX };
                pending.absorb(&leaving[from.index()], depth);
            }
            for &value in &function[block].body {
                let event = conflicts.event(value);
                if event.is_some() && !sites.contains(&value) && must_wait(conflicts, &pending, value) {
                    sites.insert(value);
                }
                if sites.contains(&value) || meets_already(value) || function[value].op == Op::Barrier {
                    pending = Pending::default();
                }
                match event {
                    None | Some(Event::Fence(_)) => {}
                    Some(event) if event.is_plain_read() => _ = pending.reads.add(value, u32::MAX),
                    Some(_) => _ = pending.others.add(value, u32::MAX),
                }
            }
            grew |= leaving[block.index()].absorb(&pending, u32::MAX);
        }
        if sites.len() > known_sites {
            leaving.fill(Pending::default());
        } else if !grew {
            return sites;
        }
    }
}

fn must_wait(conflicts: &mut Conflicts<'_>, pending: &Pending, later: Value) -> bool {
    let only_reads = conflicts.event(later).is_some_and(Event::is_plain_read);
    let lists = if only_reads { vec![&pending.others] } else { vec![&pending.others, &pending.reads] };
    let earlier = || lists.iter().flat_map(|list| &list.0);
    let is_load = |(&value, _): (&Value, &u32)| {
        let op = conflicts.function[value].op;
        op.space() == Some(Space::Global) && !matches!(op, Op::Store(_))
    };
    let after_load = !only_reads && earlier().any(is_load);
    lists.iter().any(|list| list.is_full())
        || earlier().any(|(&earlier, &depth)| match conflicts.ordering(earlier, later, after_load) {
            Ordering::Free => false,
            Ordering::Kept => true,
            Ordering::KeptIfOverlapping => conflicts.aliases.may_overlap(earlier, later, depth),
        })
}
