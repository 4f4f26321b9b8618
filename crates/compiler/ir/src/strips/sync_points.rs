//! Inserts the wave sync points that keep the wave's order, and makes the whole wave decide the branches that could
//! keep a strip from reaching one. It moves the function to [`Stage::Synced`].
//!
//! Afterwards strips can take different paths only at a branch on a `LocalAny`, between two sync points.
//! [`super::lockstep`] and [`super::wave_branches`] say why that is enough.
//!
//! A wave reads a word once for all its lanes, and compilers rely on that, but strips read it one after another. So one
//! strip loads it for all if the load is coherent, or if another wave may be writing the word and a branch or a scalar
//! address depends on it.

use rustc_hash::FxHashSet;

use super::Plan;
use super::conflicts::Conflicts;
use super::lockstep::sync_sites;
use super::wave_branches::{is_shared, reaching, wave_branches};
use crate::analysis::{DominatorTree, Loops};
use crate::{AccessFlags, Coherence, Function, Op, Scope, Stage, Type, Value};

/// How a wave's strips are run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheduling {
    /// As coroutines on the CPU. They are suspended wherever they exchange values, so that orders their accesses too.
    Coroutines,
    /// As the threads of a GPU. Only a `WaveSync` orders their accesses.
    Threads,
    /// As the lanes of an AMD GPU, which keeps their order but cannot run one while another waits.
    Lockstep,
}

/// `crossing` gives the instructions that need a value from another strip. Returns whether every strip must run, even
/// one with no work-item.
pub fn insert(
    function: &mut Function,
    plan: &Plan,
    scheduling: Scheduling,
    crossing: &dyn Fn(&Function) -> FxHashSet<Value>,
) -> bool {
    let mut found = SyncPoints::find(function, plan, scheduling, crossing(function));
    if !found.racing.is_empty() {
        load_once(function, &found.racing);
        found = SyncPoints::find(function, plan, scheduling, crossing(function));
    }
    function.rewrite(|expr| {
        let builder = expr.builder;
        let value = expr.value;
        if found.sites.contains(&value) {
            builder.effect(Op::WaveSync);
        }
        if scheduling != Scheduling::Coroutines && found.releases.contains(&value) {
            builder.effect(Op::Release(Scope::Device));
        }
        if found.watched.contains(&value) {
            // AMD's hardware keeps a wave's accesses in order for its workgroup, with no instruction. Other hardware
            // needs fences.
            builder.effect(Op::Fence(Scope::Workgroup));
            let write = builder.emit(expr.op(), expr.ty(), &expr.args());
            builder.effect(Op::Fence(Scope::Workgroup));
            return Some(write);
        }
        let ballot = match expr.op() {
            Op::Any => (expr.arg(0) & expr.arg(1)).ballot(),
            _ => found.wave_branches.contains(&value).then(|| expr.arg(0).ballot())?,
        };
        if scheduling == Scheduling::Coroutines && ballot.op() != Op::Ballot {
            // The ballot has folded away, but the order of accesses relies on its sync point.
            builder.effect(Op::WaveSync);
        }
        Some(ballot.differs(0))
    });
    function.stage = Stage::Synced;
    found.needs_all
}

struct SyncPoints {
    /// The instructions that get a `WaveSync` before them.
    sites: FxHashSet<Value>,
    /// The `LocalAny` tests that the whole wave must decide together.
    wave_branches: FxHashSet<Value>,
    watched: FxHashSet<Value>,
    releases: FxHashSet<Value>,
    racing: FxHashSet<Value>,
    needs_all: bool,
}

impl SyncPoints {
    fn find(function: &Function, plan: &Plan, scheduling: Scheduling, crossing: FxHashSet<Value>) -> Self {
        let mut conflicts = Conflicts::new(function, plan);
        let crosses = |value: Value| {
            crossing.contains(&value)
                || scheduling == Scheduling::Lockstep && matches!(function[value].op, Op::Yield | Op::Preempt)
        };
        let mut sites =
            sync_sites(&mut conflicts, &|value| scheduling == Scheduling::Coroutines && crosses(value));
        let is_left_to_hardware = scheduling == Scheduling::Lockstep
            && crossing.is_empty()
            && wave_branches(function, &crosses, &|_| false).is_empty();
        let wave_branches_for = |sites: &FxHashSet<Value>| match scheduling {
            _ if is_left_to_hardware => FxHashSet::default(),
            Scheduling::Coroutines => wave_branches(function, &crosses, &|value| sites.contains(&value)),
            _ => wave_branches(function, &|value| crosses(value) || sites.contains(&value), &|_| false),
        };
        let mut wave_branches = wave_branches_for(&sites);
        if scheduling == Scheduling::Coroutines && !wave_branches.is_empty() {
            // A wave-wide branch is a sync point too, which may make some of the others needless.
            let fewer = sync_sites(&mut conflicts, &|value| crosses(value) || wave_branches.contains(&value));
            if !fewer.is_subset(&sites) {
                let waits = |value: Value| fewer.contains(&value);
                wave_branches.extend(self::wave_branches(
                    function,
                    &|value| crosses(value) || wave_branches.contains(&value),
                    &waits,
                ));
            }
            sites = fewer;
        }
        let exchanges = !crossing.is_empty() || !wave_branches.is_empty();
        let syncs = exchanges || !sites.is_empty();
        let deciding = if syncs { deciding_values(function) } else { FxHashSet::default() };
        let racing = if scheduling == Scheduling::Lockstep {
            FxHashSet::default()
        } else {
            conflicts.racing_loads(&deciding)
        };
        Self {
            needs_all: exchanges || !sites.is_empty() && !is_left_to_hardware,
            racing,
            releases: conflicts.releases_of_one_word(),
            watched: conflicts.watched,
            sites,
            wave_branches,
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

/// Makes every lane take the value that the first lane in the mask loads.
fn load_once(function: &mut Function, loads: &FxHashSet<Value>) {
    let is_part = |&value: &Value| {
        matches!(function[value].op, Op::Part(_)) && loads.contains(&function[value].args[0])
    };
    let parts: FxHashSet<Value> = function.values().filter(is_part).collect();
    function.rewrite(|expr| {
        let op = match expr.op() {
            _ if !loads.contains(&expr.value) && !parts.contains(&expr.value) => return None,
            // The load must no longer count as uniform, or reading one lane of it would fold away.
            Op::Load(access) if access.coherence == Coherence::Scalar => {
                Op::Load(AccessFlags::plain(access.space))
            }
            op => op,
        };
        let value = expr.builder.emit(op, expr.ty(), &expr.args());
        if matches!(value.ty(), Type::Words(_)) {
            return Some(value);
        }
        let load = if matches!(op, Op::Part(_)) { expr.arg(0) } else { expr };
        Some(value.in_first_lane_of(load.arg(0)))
    });
}

/// Orders the accesses with workgroup barriers, which work however work-items are assigned to strips. Returns whether
/// it did.
///
/// It declines unless all the barriers are in one block, outside any loop, after which nothing touches memory. Then no
/// strip waits at one barrier while another is at the next, and a strip that skips them ends first.
pub fn order_by_barriers(function: &mut Function, plan: &Plan) -> bool {
    let any_two_lanes = Plan { lanes: 1, in_order: false, transposed: false, ..*plan };
    let sites = sync_sites(&mut Conflicts::new(function, &any_two_lanes), &|_| false);
    let Some(block) = sites.iter().next().map(|&site| function[site].block) else { return true };
    let acts_later =
        reaching(function, |block| function[block].values().any(|value| is_shared(function, value)));
    let is_simple = sites.iter().all(|&site| function[site].block == block)
        && Loops::new(function, &DominatorTree::new(function)).depths(function)[block.index()] == 0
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
