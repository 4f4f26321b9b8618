//! Finds where strips must synchronise, so that the wave's lockstep order is kept wherever it matters.
//!
//! Machine code does not show where it relies on lockstep, because a sync within a wave compiles to no instruction. So
//! this is a forward dataflow analysis over every path of the wave. Its state is the *pending* events: those since the
//! last sync point, which some strip may not have done yet. A sync point goes before any event that [`Conflicts`]
//! cannot prove independent of every pending one.
//!
//! If too many events are pending, it adds a sync point without looking for a proof. It adds another where paths next
//! join with too many, or else a path that skips the first would need one in every later branch.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::conflicts::{Conflicts, Event, Ordering};
use crate::{Op, Space, Value};

/// The most plain reads that can be pending, and separately the most other events.
const MAX_PENDING: usize = 256;

/// The events that some strip may not have done yet.
#[derive(Clone, Default)]
struct Pending {
    reads: PendingSet,
    others: PendingSet,
}

/// Maps each event to the depth of the outermost loop whose back edge has been taken since. It stops growing one past
/// [`MAX_PENDING`], and then stands for any event.
#[derive(Clone, Default)]
struct PendingSet(BTreeMap<Value, u32>);

impl PendingSet {
    fn is_full(&self) -> bool {
        self.0.len() > MAX_PENDING
    }

    /// Returns whether the set changed.
    fn add(&mut self, value: Value, depth: u32) -> bool {
        let is_new = !self.is_full() && self.0.get(&value).is_none_or(|&known| depth < known);
        if is_new {
            self.0.insert(value, depth);
        }
        is_new
    }
}

impl Pending {
    fn is_full(&self) -> bool {
        self.reads.is_full() || self.others.is_full()
    }

    /// Adds the events of `other`, and returns whether anything changed. `depth` is that of a loop whose back edge lies
    /// between them.
    fn absorb(&mut self, other: &Self, depth: u32) -> bool {
        let mut grew = false;
        for (own, others) in [(&mut self.reads, &other.reads), (&mut self.others, &other.others)] {
            others.0.iter().for_each(|(&value, &known)| grew |= own.add(value, known.min(depth)));
        }
        grew
    }
}

/// The instructions before which the strips must synchronise. `syncs_already` says at which others they will do so
/// anyway.
pub fn sync_sites(conflicts: &mut Conflicts<'_>, syncs_already: &dyn Fn(Value) -> bool) -> FxHashSet<Value> {
    let function = conflicts.function;
    let order = conflicts.dominators.order.clone();
    let mut sites = FxHashSet::default();
    let mut has_overflowed = false;
    let mut leaving = vec![Pending::default(); function.blocks.len()];
    loop {
        let known_sites = sites.len();
        let mut grew = false;
        for &block in &order {
            let mut pending = Pending::default();
            for &from in &function[block].predecessors {
                let is_back_edge = conflicts.dominators.is_back_edge(from, block);
                let depth = if is_back_edge { conflicts.aliases.loop_depth(block) } else { u32::MAX };
                pending.absorb(&leaving[from.index()], depth);
            }
            if has_overflowed && pending.is_full() && function[block].predecessors.len() > 1 {
                sites.extend(function[block].body.first());
            }
            for &value in &function[block].body {
                let event = conflicts.event(value);
                if event.is_some() && !sites.contains(&value) && must_wait(conflicts, &pending, value) {
                    sites.insert(value);
                    has_overflowed |= pending.is_full();
                }
                if sites.contains(&value) || syncs_already(value) || function[value].op == Op::Barrier {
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
