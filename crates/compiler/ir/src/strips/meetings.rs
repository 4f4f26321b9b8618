//! Puts in all the meetings that a wave's strips need: for its order, and to stay on one path.
//!
//! Afterwards the strips differ from the wave only at branches on a `LocalAny`, between two meetings.
//!
//! A wave reads a word once for all its lanes, and compilers count on that, but strips read it one after another. So
//! one strip loads for all if the load is coherent, or if another wave may be writing the word and a branch or a scalar
//! address depends on it.

use rustc_hash::FxHashSet;

use super::Plan;
use super::conflicts::Conflicts;
use super::lockstep::meeting_sites;
use super::votes::{is_shared, reaching, votes};
use crate::analysis::{Flow, Loops};
use crate::{Access, Coherence, Function, Op, Scope, Type, Unary, Value};

/// What keeps a wave's strips together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// They are suspended at each meeting, so every meeting orders their accesses.
    Turns,
    /// They are threads, whose accesses only a `Meet` orders.
    Threads,
    /// They are lanes of AMD's hardware, which keeps their order but cannot run one while another waits.
    Hardware,
}

/// `crossing` gives the instructions that need a value from another strip. Says whether every strip must run, even one
/// with no work-item.
pub fn arrange(
    function: &mut Function,
    plan: &Plan,
    hold: Hold,
    crossing: &dyn Fn(&Function) -> FxHashSet<Value>,
) -> bool {
    let mut found = Meetings::find(function, plan, hold, crossing(function));
    if !found.racing.is_empty() {
        load_once(function, &found.racing);
        found = Meetings::find(function, plan, hold, crossing(function));
    }
    function.rewrite(|expr| {
        let (builder, value) = (expr.builder, expr.value);
        if found.sites.contains(&value) {
            builder.effect(Op::Meet);
        }
        if hold != Hold::Turns && found.releases.contains(&value) {
            builder.effect(Op::Release(Scope::Device));
        }
        if found.watched.contains(&value) {
            // AMD's hardware keeps a wave's accesses in order for its workgroup, with no instruction to show it.
            builder.effect(Op::Fence(Scope::Workgroup));
            let write = builder.emit(expr.op(), expr.ty(), &expr.args());
            builder.effect(Op::Fence(Scope::Workgroup));
            return Some(write);
        }
        let ballot = match expr.op() {
            Op::Any => (expr.arg(0) & expr.arg(1)).ballot(),
            _ => found.votes.contains(&value).then(|| expr.arg(0).ballot())?,
        };
        if hold == Hold::Turns && ballot.op() != Op::Ballot {
            // It has folded away, but the order counts on its meeting.
            builder.effect(Op::Meet);
        }
        Some(ballot.differs(0))
    });
    found.needs_all
}

struct Meetings {
    /// The instructions that get a `Meet` before them.
    sites: FxHashSet<Value>,
    votes: FxHashSet<Value>,
    watched: FxHashSet<Value>,
    releases: FxHashSet<Value>,
    racing: FxHashSet<Value>,
    needs_all: bool,
}

impl Meetings {
    fn find(function: &Function, plan: &Plan, hold: Hold, crossing: FxHashSet<Value>) -> Self {
        let mut conflicts = Conflicts::new(function, plan);
        let crosses = |value: Value| {
            crossing.contains(&value)
                || hold == Hold::Hardware && matches!(function[value].op, Op::Yield | Op::Preempt)
        };
        let mut sites = meeting_sites(&mut conflicts, &|value| hold == Hold::Turns && crosses(value));
        let is_left_to_hardware =
            hold == Hold::Hardware && crossing.is_empty() && votes(function, &crosses, &|_| false).is_empty();
        let votes_for = |sites: &FxHashSet<Value>| match hold {
            _ if is_left_to_hardware => FxHashSet::default(),
            Hold::Turns => votes(function, &crosses, &|value| sites.contains(&value)),
            _ => votes(function, &|value| crosses(value) || sites.contains(&value), &|_| false),
        };
        let mut votes = votes_for(&sites);
        if hold == Hold::Turns && !votes.is_empty() {
            // The votes may be all the meetings that the order needs.
            let fewer = meeting_sites(&mut conflicts, &|value| crosses(value) || votes.contains(&value));
            if !fewer.is_subset(&sites) {
                let waits = |value: Value| fewer.contains(&value);
                votes.extend(self::votes(
                    function,
                    &|value| crosses(value) || votes.contains(&value),
                    &waits,
                ));
            }
            sites = fewer;
        }
        let exchanges = !crossing.is_empty() || !votes.is_empty();
        let meets = exchanges || !sites.is_empty();
        let deciding = if meets { deciding_values(function) } else { FxHashSet::default() };
        let racing =
            if hold == Hold::Hardware { FxHashSet::default() } else { conflicts.racing_loads(&deciding) };
        Self {
            needs_all: exchanges || !sites.is_empty() && !is_left_to_hardware,
            racing,
            releases: conflicts.releases_of_one_word(),
            watched: conflicts.watched,
            sites,
            votes,
        }
    }
}

/// The values on which a branch that is not local, or a scalar load's address, depends.
fn deciding_values(function: &Function) -> FxHashSet<Value> {
    let is_scalar_load = |&value: &Value| matches!(function[value].op, Op::Load(access) if access.coherence == Coherence::Scalar);
    let addresses = function.values().filter(is_scalar_load).map(|load| function[load].args[1]);
    let mut pending: Vec<Value> =
        function.blocks.iter().filter_map(|block| block.terminator.condition()).chain(addresses).collect();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        let skips_mask = matches!(inst.op, Op::LocalAny(_) | Op::Any | Op::Load(_));
        if seen.insert(value) {
            pending.extend(&inst.args[usize::from(skips_mask)..]);
        }
    }
    seen
}

/// Gives every lane what the first one in the mask loads.
fn load_once(function: &mut Function, loads: &FxHashSet<Value>) {
    let is_part = |&value: &Value| {
        matches!(function[value].op, Op::Part(_)) && loads.contains(&function[value].args[0])
    };
    let parts: FxHashSet<Value> = function.values().filter(is_part).collect();
    function.rewrite(|expr| {
        let op = match expr.op() {
            _ if !loads.contains(&expr.value) && !parts.contains(&expr.value) => return None,
            // It must not count as uniform any more, or reading one lane of it would fold away.
            Op::Load(access) if access.coherence == Coherence::Scalar => {
                Op::Load(Access::plain(access.space))
            }
            op => op,
        };
        let value = expr.builder.emit(op, expr.ty(), &expr.args());
        if matches!(value.ty(), Type::Words(_)) {
            return Some(value);
        }
        let load = if matches!(op, Op::Part(_)) { expr.arg(0) } else { expr };
        let lane = load.arg(0).ballot().unary(Unary::TrailingZeros).low();
        Some(match value.ty() {
            Type::I64 => value.low().read_lane(lane).pack(value.high().read_lane(lane)),
            ty => value.low().read_lane(lane).resize(ty),
        })
    });
}

/// Orders the accesses with barriers, which hold however work-items are dealt to strips, if that is simple: all are in
/// one block outside any loop, after which nothing touches memory. Then no strip waits at one while another is at the
/// next, and one that skips them ends first. Says whether it was.
pub fn order_by_barriers(function: &mut Function, plan: &Plan) -> bool {
    let any_two_lanes = Plan { lanes: 1, in_order: false, transposed: false, ..*plan };
    let sites = meeting_sites(&mut Conflicts::new(function, &any_two_lanes), &|_| false);
    let Some(block) = sites.iter().next().map(|&site| function[site].block) else { return true };
    let acts_later =
        reaching(function, |block| function[block].values().any(|value| is_shared(function, value)));
    let is_simple = sites.iter().all(|&site| function[site].block == block)
        && Loops::new(function, &Flow::new(function)).depths(function)[block.index()] == 0
        && !function[block].terminator.successors().iter().any(|to| acts_later[to.index()]);
    if is_simple {
        function.rewrite(|expr| {
            if sites.contains(&expr.value) {
                expr.builder.effect(Op::Barrier);
            }
            None
        });
    }
    is_simple
}
