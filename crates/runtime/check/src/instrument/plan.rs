//! Decides what the checker is told of each access, and which accesses may pass through a window.
//!
//! An access is *quiet* if nothing in its launch can race with it. It then needs no record, so code may skip the checker
//! while it stays in memory that is known to be initialised.
//!
//! - In LDS, those are the plain reads of a barrier interval that has nothing else, and likewise the updates.
//! - In global memory, they are the plain reads of an allocation that the launch does not write. The checker decides
//!   that, from the pointers that the kernel writes through. If one of them is unknown, no read is quiet.

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses, lds_intervals, stores_to_flags, written_roots};
use coxa_ir::threads::launch_data_offset;
use coxa_ir::{Atomic, Coherence, Function, Op, Space, Value, strips};
use rustc_hash::{FxHashMap, FxHashSet};

use super::anchors::{self, Anchor};
use super::protocol::Action;
use super::{bases, parked};
use crate::shadow::AccessKind;

pub struct Plan {
    pub accesses: FxHashMap<Value, Planned>,
    pub written_roots: Option<Vec<u32>>,
    pub stores_to_flags: FxHashSet<Value>,
    pub uniformity: Uniformity,
}

pub struct Planned {
    pub action: Action,
    pub kind: AccessKind,
    pub may_be_quiet: bool,
    pub may_be_parked: bool,
    pub source: Source,
}

/// What an address is made from.
pub enum Source {
    Global {
        bases: Vec<Value>,
        shares_pointer: bool,
        /// The bases that a screen is given. `None` if lanes have their own, which only a probe can pass.
        for_screen: Option<Vec<Value>>,
    },
    Local(Option<Anchor>),
}

/// The loads that poll, and all other loads of their addresses, since compilers peel the first one off a wait's loop.
pub fn polls(function: &Function) -> FxHashSet<Value> {
    let address_of =
        |value: Value| matches!(function[value].op, Op::Load(_)).then(|| function[value].args[1]);
    let polled: FxHashSet<Value> = strips::polls(function).into_iter().filter_map(address_of).collect();
    function
        .values()
        .filter(|&value| address_of(value).is_some_and(|address| polled.contains(&address)))
        .collect()
}

impl Plan {
    pub fn new(
        function: &Function,
        dominators: &DominatorTree,
        uses: &Uses,
        polls: &FxHashSet<Value>,
    ) -> Self {
        let uniformity = Uniformity::new(function);
        let written_roots = written_roots(function, dominators);
        let plan = |access: Value| {
            let op = function[access].op;
            let space = op.space().filter(|_| launch_data_offset(function, access).is_none())?;
            let is_used = !uses.of(access).is_empty();
            let action = match op {
                Op::Load(_) if uniformity.is_uniform(access) => Action::ScalarRead,
                Op::Load(_) => Action::Read,
                Op::Atomic(_, Atomic::Swap) => Action::Swap,
                Op::Atomic(_, Atomic::Add) if is_used => Action::FetchAdd,
                Op::Atomic(..) => Action::Modify,
                _ => Action::Write,
            };
            let kind = match op {
                Op::Load(how) | Op::Store(how)
                    if how.coherence != Coherence::Volatile && !polls.contains(&access) =>
                {
                    AccessKind::Plain
                }
                _ if action == Action::Modify && !is_used => AccessKind::Update,
                _ => AccessKind::Synchronizing,
            };
            let (source, may_be_quiet) = match space {
                Space::Global => (
                    Source::global(function, dominators, &uniformity, function[access].args[1]),
                    written_roots.is_some() && kind == AccessKind::Plain && !action.writes(),
                ),
                _ => (Source::Local(anchors::of(function, access)), false),
            };
            let may_be_parked =
                space == Space::Lds && parked::may_be_parked(function, function[access].args[1]);
            Some((access, Planned { action, kind, may_be_quiet, may_be_parked, source }))
        };
        let mut accesses: FxHashMap<Value, Planned> = function.values().filter_map(plan).collect();
        for interval in lds_intervals(function) {
            let reads = |access: &Value| !accesses[access].action.writes();
            let updates = |access: &Value| accesses[access].kind == AccessKind::Update;
            if interval.iter().all(reads) || interval.iter().all(updates) {
                for access in interval {
                    let address = &function[function[access].args[1]];
                    let is_aligned =
                        1 << address.known_bits.trailing_zeros().min(4) >= function.access_bytes(access);
                    accesses.entry(access).and_modify(|planned| {
                        planned.may_be_quiet = planned.kind != AccessKind::Synchronizing
                            && (is_aligned || !planned.action.is_atomic());
                    });
                }
            }
        }
        Self {
            accesses,
            written_roots,
            stores_to_flags: stores_to_flags(function, dominators).into_iter().collect(),
            uniformity,
        }
    }
}

impl Source {
    fn global(
        function: &Function,
        dominators: &DominatorTree,
        uniformity: &Uniformity,
        address: Value,
    ) -> Self {
        let mut bases = bases::candidates(function, dominators, address);
        let uniform: Vec<Value> = bases.iter().copied().filter(|&base| uniformity.is_uniform(base)).collect();
        let shares_pointer = bases.len() == 1 && uniform.len() == 1;
        // A pointer that only a constant is added to says no more than the address does.
        let says_nothing = bases.iter().all(|&base| bases::is_near(function, address, base));
        let for_screen = (!uniform.is_empty() || says_nothing).then_some(uniform);
        if shares_pointer {
            bases.extend(bases::address_in_image(function, address));
        }
        Self::Global { bases, shares_pointer, for_screen }
    }
}
