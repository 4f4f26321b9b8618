//! Which two things that a wave does must keep their order from one strip to another.
//!
//! The order of two accesses matters if the wave itself can tell: one is a write, and lanes of different strips may
//! touch the same byte. Or it matters because another wave can tell, since a lane that raises or reads a flag does so
//! for its whole wave. Every pair is taken to matter, and is freed only by one of these proofs:
//!
//! - The lanes that may make the two accesses are all in one strip.
//! - Neither is a signal, and both read, or are the same commutative atomic with no result, or store the same bytes.
//! - Neither is a signal, and [`Aliases`] or [`Provenance`] shows that they cannot overlap.
//!
//! A *signal* is a fence, a coherent or atomic read before the other access, or a coherent or atomic write after it.
//! Some targets spell an atomic store like any other. Its release then shows as a fence, unless a load explains the
//! wait before it. So after a load or such a wait a store is a signal too, if its address or value is the same across
//! the wave, or the kernel reads flags.
//!
//! Strips that run in order are on one thread with their whole workgroup, and others see them only between meetings.
//! There signals within the workgroup need nothing, as long as strips meet after one has paused. They need not before a
//! plain read of what nothing can be writing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::alias::Aliases;
use super::{Plan, waits};
use crate::analysis::{Flow, Loops, Origin, Provenance, Uses, racing_lds_accesses};
use crate::{Atomic, Coherence, Function, Op, Scope, Space, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Access(Touch),
    Fence(Scope),
    /// A place where one strip may stop while the others go on.
    Pause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Touch {
    space: Space,
    reads: bool,
    writes: bool,
    /// Whether what follows it may rely on what it read.
    observes: bool,
    /// Whether others may rely on what came before it.
    publishes: bool,
    /// The same, if a load or a wait came before it.
    may_be_flag: bool,
    /// Whether something else may be writing there.
    may_change: bool,
    origin: Origin,
}

impl Event {
    /// Whether it is a read that can matter only to a later write.
    pub fn is_plain_read(self) -> bool {
        matches!(self, Self::Access(touch) if !touch.writes && !touch.observes)
    }
}

pub struct Conflicts<'f> {
    pub function: &'f Function,
    pub flow: Flow,
    plan: Plan,
    pub aliases: Aliases<'f>,
    provenance: Provenance<'f>,
    events: FxHashMap<Value, Event>,
    /// The stores that come straight after an `AwaitStores`.
    awaited: FxHashSet<Value>,
    /// The writes that other waves of the workgroup may be watching for, where those run at the same time.
    pub watched: FxHashSet<Value>,
}

impl<'f> Conflicts<'f> {
    pub fn new(function: &'f Function, plan: &Plan) -> Self {
        let flow = Flow::new(function);
        let loops = Loops::new(function, &flow);
        let mut this = Self {
            function,
            plan: *plan,
            aliases: Aliases::new(function, &flow, loops.depths(function), plan),
            provenance: Provenance::new(function, &flow),
            events: FxHashMap::default(),
            awaited: awaited_stores(function),
            watched: FxHashSet::default(),
            flow,
        };
        let (uses, reads_flags) = (Uses::new(function), function.contains(Op::reads_flag));
        this.events = function
            .values()
            .filter_map(|value| Some((value, this.classify(value, &uses, reads_flags)?)))
            .collect();
        this.find_changing();
        if !plan.in_order {
            this.find_watched(&loops);
        }
        this
    }

    pub fn event(&self, value: Value) -> Option<Event> {
        self.events.get(&value).copied()
    }

    fn touches(&self) -> impl Iterator<Item = (Value, Touch)> {
        self.events.iter().filter_map(|(&value, &event)| match event {
            Event::Access(touch) => Some((value, touch)),
            _ => None,
        })
    }

    fn classify(&self, value: Value, uses: &Uses, reads_flags: bool) -> Option<Event> {
        let inst = &self.function[value];
        let (reads, writes, is_coherent) = match inst.op {
            Op::Fence(scope) | Op::Release(scope) => return Some(Event::Fence(scope)),
            Op::Interrupt => return Some(Event::Fence(Scope::System)),
            Op::Yield | Op::Preempt => return Some(Event::Pause),
            Op::Load(access) if access.coherence == Coherence::Invariant => return None,
            Op::Load(access) => (true, false, access.coherence == Coherence::Volatile),
            Op::Store(access) => (false, true, access.coherence == Coherence::Volatile),
            Op::Atomic(..) => (!uses.of(value).is_empty(), true, true),
            _ => return None,
        };
        let space = inst.op.space().filter(|&space| space != Space::Scratch)?;
        let origin = if space == Space::Global { self.provenance.of(value) } else { Origin::default() };
        let is_shared = |arg: &Value| self.aliases.is_same_in_wave(*arg);
        (writes || !origin.is_never_written()).then(|| {
            Event::Access(Touch {
                space,
                reads,
                writes,
                observes: reads && is_coherent && (space == Space::Global || !self.plan.in_order),
                publishes: writes && is_coherent && space == Space::Global,
                may_be_flag: writes
                    && space == Space::Global
                    && (reads_flags || is_shared(&inst.args[1]) || inst.args[2..].iter().all(is_shared)),
                may_change: space == Space::Global && reads_flags,
                origin,
            })
        })
    }

    /// The spaces and origins of the wanted accesses.
    fn places(&self, wanted: impl Fn(&Touch) -> bool) -> FxHashSet<(Space, Origin)> {
        self.touches()
            .map(|(_, touch)| touch)
            .filter(wanted)
            .map(|touch| (touch.space, touch.origin))
            .collect()
    }

    fn find_changing(&mut self) {
        let (written, racing) = (self.places(|touch| touch.writes), racing_lds_accesses(self.function));
        for (value, mut touch) in self.touches().collect::<Vec<_>>() {
            touch.may_change |= match touch.space {
                Space::Lds => racing.contains(&value),
                _ => written.iter().any(|&place| self.may_share(&touch, place)),
            };
            self.events.insert(value, Event::Access(touch));
        }
    }

    /// Where the workgroup's waves run at the same time, a plain read that can end a loop may be of a flag.
    fn find_watched(&mut self, loops: &Loops) {
        for poll in waits::reads_that_end_loops(self.function, &self.flow, loops) {
            if let Some(Event::Access(touch)) = self.events.get_mut(&poll) {
                touch.observes |= touch.may_change;
            }
        }
        let places = self.places(|touch| touch.observes);
        let is_watched =
            |touch: &Touch| touch.writes && places.iter().any(|&place| self.may_share(touch, place));
        self.watched =
            self.touches().filter(|(_, touch)| is_watched(touch)).map(|(value, _)| value).collect();
    }

    fn may_share(&self, touch: &Touch, (space, origin): (Space, Origin)) -> bool {
        touch.space == space && !self.provenance.are_apart(touch.origin, origin)
    }

    /// The loads of one place for the whole wave, which another wave may change between two strips. A plain one counts
    /// only if it is among `deciding`.
    pub fn racing_loads(&self, deciding: &FxHashSet<Value>) -> FxHashSet<Value> {
        let waves_interleave =
            !self.plan.in_order || self.events.values().any(|&event| event == Event::Pause);
        let races = |&(value, touch): &(Value, Touch)| {
            let may_be_written = touch.may_change && (touch.space == Space::Global || waves_interleave);
            !touch.writes
                && self.aliases.is_same_in_wave(self.function[value].args[1])
                && self.aliases.may_be_in_two_strips(value, value)
                && (touch.observes || deciding.contains(&value) && may_be_written)
        };
        self.touches().filter(races).map(|(value, _)| value).collect()
    }

    /// The stores of one word for the whole wave that a wait for other stores may be the release for.
    pub fn releases_of_one_word(&self) -> FxHashSet<Value> {
        let is_one_word = |store: &Value| self.aliases.is_same_in_wave(self.function[*store].args[1]);
        self.awaited.iter().copied().filter(is_one_word).collect()
    }

    /// `after_load` says that a global load or atomic has come since the last meeting.
    pub fn ordering(&self, earlier: Value, later: Value, after_load: bool) -> Ordering {
        let in_workgroup = !self.plan.in_order;
        let is_kept = match (self.events[&earlier], self.events[&later]) {
            (Event::Fence(_), _) | (_, Event::Pause) => false,
            (Event::Pause, Event::Access(touch)) => touch.writes || touch.observes || touch.may_change,
            (Event::Pause, _) => true,
            (Event::Access(first), Event::Fence(scope)) => {
                in_workgroup || first.space == Space::Global && scope != Scope::Workgroup
            }
            (Event::Access(_), Event::Access(_)) if !self.aliases.may_be_in_two_strips(earlier, later) => {
                false
            }
            (Event::Access(first), Event::Access(second)) => {
                let both_global = first.space == Space::Global && second.space == Space::Global;
                let is_signal = first.observes && (both_global || in_workgroup)
                    || both_global
                        && (second.publishes
                            || second.may_be_flag && (after_load || self.awaited.contains(&later)))
                    || self.watched.contains(&later);
                let may_clash = (first.writes || second.writes)
                    && self.may_share(&first, (second.space, second.origin))
                    && (first.reads || second.reads || !self.writes_commute(earlier, later));
                if may_clash && !is_signal {
                    return Ordering::KeptIfOverlapping;
                }
                is_signal
            }
        };
        if is_kept { Ordering::Kept } else { Ordering::Free }
    }

    fn writes_commute(&self, earlier: Value, later: Value) -> bool {
        use Atomic::*;
        let [first, second] = [earlier, later].map(|write| &self.function[write]);
        match (first.op, second.op) {
            (Op::Atomic(..), Op::Atomic(..)) if first.ty != second.ty => false,
            (Op::Atomic(_, Add | Sub), Op::Atomic(_, Add | Sub)) => true,
            // Sums of floats are not associative.
            (Op::Atomic(_, op), Op::Atomic(_, other)) => {
                op == other
                    && matches!(op, And | Or | Xor | MinUnsigned | MaxUnsigned | MinSigned | MaxSigned)
            }
            (Op::Store(_), Op::Store(_)) => {
                let mut bytes =
                    first.args[2..].iter().chain(&second.args[2..]).map(|&stored| self.only_byte(stored));
                bytes.next().flatten().is_some_and(|byte| bytes.all(|other| other == Some(byte)))
            }
            _ => false,
        }
    }

    /// The byte that a constant repeats.
    fn only_byte(&self, value: Value) -> Option<u8> {
        let bytes = self.function.constant_of(value)?.to_le_bytes();
        bytes[..self.function[value].ty.bytes() as usize]
            .iter()
            .all(|&byte| byte == bytes[0])
            .then_some(bytes[0])
    }
}

fn awaited_stores(function: &Function) -> FxHashSet<Value> {
    let effects: Vec<Value> = function.values().filter(|&value| function[value].op.has_effect()).collect();
    let is_marked = |pair: &&[Value]| {
        function[pair[0]].op == Op::AwaitStores
            && matches!(function[pair[1]].op, Op::Store(access) if access.space == Space::Global)
    };
    effects.windows(2).filter(is_marked).map(|pair| pair[1]).collect()
}

pub enum Ordering {
    Free,
    KeptIfOverlapping,
    Kept,
}
