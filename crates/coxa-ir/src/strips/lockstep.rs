//! Makes strips meet between two accesses whose order the wave's lockstep would have kept.
//!
//! Machine code does not show where it relies on lockstep, so this looks for every pair that could: in
//! LDS, around volatile and atomic accesses, and in all memory when a workgroup is never more than a wave.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::Plan;
use super::alias::Aliases;
use crate::analysis::{Flow, Uses};
use crate::{Coherence, Function, Op, Space, Value};

/// Past this many accesses since the last meeting, the next write meets without looking at each.
const MAX_COMPARED: usize = 400;

/// The accesses that some strip may not have made yet, each with whether a loop has gone round since.
type Pending = BTreeSet<(Value, bool)>;

/// `meets_already` says at which other instructions the strips will meet.
pub fn insert_meets(function: &mut Function, plan: &Plan, meets_already: &dyn Fn(Value) -> bool) {
    let sites = meeting_sites(function, plan, meets_already);
    function.rewrite(|expr| {
        if sites.contains(&expr.value) {
            expr.builder.effect(Op::Meet);
        }
        None
    });
}

/// The instructions before which the strips must meet.
pub fn meeting_sites(
    function: &Function,
    plan: &Plan,
    meets_already: &dyn Fn(Value) -> bool,
) -> FxHashSet<Value> {
    let flow = Flow::new(function);
    let mut hazards = Hazards {
        function,
        uses: Uses::new(function),
        aliases: Aliases::new(function, &flow, plan),
        single_wave: function.signature.max_workgroup_size <= function.signature.wave_lanes,
    };
    let watches_global = hazards.single_wave
        || function.values().any(|value| hazards.kind(value).is_some_and(|kind| kind.orders_global()));
    let mut sites = FxHashSet::default();
    let mut leaving = vec![Pending::new(); function.blocks.len()];
    loop {
        let (known_sites, mut grew) = (sites.len(), false);
        for &block in &flow.order {
            let mut pending = Pending::new();
            for &from in &function[block].predecessors {
                pending.extend(
                    leaving[from.index()]
                        .iter()
                        .map(|&(access, looped)| (access, looped || flow.retreats(from, block))),
                );
            }
            for &value in &function[block].body {
                let kind = hazards.kind(value).filter(|kind| watches_global || kind.space == Space::Lds);
                if kind.is_some() && !sites.contains(&value) && hazards.must_wait(&pending, value) {
                    sites.insert(value);
                }
                if sites.contains(&value)
                    || meets_already(value)
                    || matches!(function[value].op, Op::Barrier | Op::Meet)
                {
                    pending.clear();
                }
                if kind.is_some() {
                    pending.insert((value, false));
                }
            }
            grew |= !pending.is_subset(&leaving[block.index()]);
            leaving[block.index()].append(&mut pending);
        }
        if sites.len() > known_sites {
            leaving.iter_mut().for_each(Pending::clear);
        } else if !grew {
            return sites;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Load,
    Store,
    VolatileLoad,
    VolatileStore,
    /// An atomic whose result nothing uses.
    Update,
    Exchange,
    Fence,
    Yield,
}

#[derive(Clone, Copy)]
struct Kind {
    action: Action,
    space: Space,
}

impl Kind {
    fn orders_global(self) -> bool {
        self.space == Space::Global && !matches!(self.action, Action::Load | Action::Store)
    }

    fn writes(self) -> bool {
        matches!(self.action, Action::Store | Action::VolatileStore | Action::Update | Action::Exchange)
    }
}

struct Hazards<'f> {
    function: &'f Function,
    uses: Uses,
    aliases: Aliases<'f>,
    single_wave: bool,
}

impl Hazards<'_> {
    fn kind(&self, value: Value) -> Option<Kind> {
        let inst = &self.function[value];
        let action = match inst.op {
            Op::Load(access) if access.coherence == Coherence::Invariant => return None,
            Op::Load(access) if access.coherence == Coherence::Plain => Action::Load,
            Op::Store(access) if access.coherence == Coherence::Plain => Action::Store,
            Op::Load(_) => Action::VolatileLoad,
            Op::Store(_) => Action::VolatileStore,
            Op::Atomic(..) if self.uses.of(value).is_empty() => Action::Update,
            Op::Atomic(..) => Action::Exchange,
            Op::Fence(scope) if scope != crate::Scope::Workgroup => Action::Fence,
            Op::Yield => Action::Yield,
            _ => return None,
        };
        Some(Kind { action, space: inst.op.space().unwrap_or(Space::Global) })
            .filter(|kind| kind.space != Space::Scratch)
    }

    fn must_wait(&mut self, pending: &Pending, later: Value) -> bool {
        let mut compared = 0;
        pending.iter().any(|&(earlier, looped)| match self.ordering(earlier, later) {
            Ordering::Free => false,
            Ordering::Kept => true,
            Ordering::KeptIfOverlapping => {
                compared += 1;
                compared > MAX_COMPARED || self.aliases.may_overlap(earlier, later, looped)
            }
        })
    }

    fn ordering(&self, earlier: Value, later: Value) -> Ordering {
        use Action::*;
        let (Some(first), Some(second)) = (self.kind(earlier), self.kind(later)) else {
            return Ordering::Free;
        };
        let same_value = || {
            let [first, second] = [earlier, later].map(|store| &self.function[store].args[2..]);
            first == second
                && first.iter().all(|&value| {
                    self.function.constant_of(value).is_some_and(|bits| bits == 0 || earlier == later)
                })
        };
        match (first.action, second.action) {
            // One lane waits for a flag, and then all of them read what it guards.
            (Yield, Load | Store) => Ordering::Kept,
            // All the lanes write, and then one of them raises a flag.
            (Store, Fence | VolatileStore | Update | Exchange)
                if first.space == Space::Global && second.space == Space::Global =>
            {
                Ordering::Kept
            }
            (Yield | Fence, _) | (_, Yield | Fence) | (Update, Update) => Ordering::Free,
            _ if first.space != second.space || !first.writes() && !second.writes() => Ordering::Free,
            (Store, Store) if same_value() => Ordering::Free,
            _ if first.space == Space::Lds => Ordering::KeptIfOverlapping,
            (Update | Exchange | VolatileLoad, Update | Exchange) => Ordering::Free,
            (VolatileStore, _) | (_, VolatileStore) | (Store | Update | Exchange, VolatileLoad) => {
                Ordering::KeptIfOverlapping
            }
            _ if self.single_wave => Ordering::KeptIfOverlapping,
            _ => Ordering::Free,
        }
    }
}

enum Ordering {
    Free,
    KeptIfOverlapping,
    Kept,
}
