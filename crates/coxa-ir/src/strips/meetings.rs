//! Puts in all the meetings that a wave's strips need: for its order, and to stay on one path.
//!
//! Afterwards the strips differ from the wave only at branches on a `LocalAny`, between two meetings. For that they
//! must agree on every other branch. Each strip repeats a scalar load, so where another wave may be writing its word
//! and a branch or an address depends on it, one strip loads for all.

use rustc_hash::FxHashSet;

use super::Plan;
use super::conflicts::Conflicts;
use super::lockstep::meeting_sites;
use super::votes::{deciding_scalars, is_shared, reaching, votes};
use crate::analysis::{Flow, Loops};
use crate::{Access, Expr, Function, Op, Scope, Space, Type, Value};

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
        Self {
            needs_all: exchanges || !sites.is_empty() && !is_left_to_hardware,
            racing: if exchanges {
                &conflicts.racing_scalar_loads() & &deciding_scalars(function)
            } else {
                Default::default()
            },
            watched: conflicts.watched,
            sites,
            votes,
        }
    }
}

/// Gives every strip what the first one loads.
fn load_once(function: &mut Function, loads: &FxHashSet<Value>) {
    fn from_first(value: Expr<'_>) -> Expr<'_> {
        let read = |dword: Expr<'_>| dword.read_lane(dword.builder.u32(0)).value;
        let read = |dword| value.builder.expr(read(dword));
        match value.ty() {
            Type::Words(_) => value,
            Type::I64 => read(value.low()).pack(read(value.high())),
            ty => read(value.low()).resize(ty),
        }
    }
    let is_part = |&value: &Value| {
        matches!(function[value].op, Op::Part(_)) && loads.contains(&function[value].args[0])
    };
    let parts: FxHashSet<Value> = function.values().filter(is_part).collect();
    function.rewrite(|expr| {
        let op = if loads.contains(&expr.value) { Op::Load(Access::plain(Space::Global)) } else { expr.op() };
        (op != expr.op() || parts.contains(&expr.value))
            .then(|| from_first(expr.builder.emit(op, expr.ty(), &expr.args())))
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
