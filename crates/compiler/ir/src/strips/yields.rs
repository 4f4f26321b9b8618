//! Guarantees forward progress, by adding a yield point to every loop that may be waiting for another wave.
//!
//! A loop cannot be waiting if its exit depends on nothing that it reads from memory or a clock. It then runs the same
//! number of iterations whatever other waves do. Every other loop gets a `Preempt` on its back edges, unless each
//! iteration passes a barrier. A loop that looks like a spin wait gets a `Yield` instead, which only lets the others
//! run sooner.
//!
//! A waiting loop may hold a lock that the others need, both at its back edge and at its barriers. So if it has more
//! than one write, it also gets a yield point before each atomic whose result it uses.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{DominatorTree, Loop, Loops, Uses};
use crate::{Atomic, Block, Coherence, Function, Op, Space, Type, Value, passes};

pub fn insert_yields(function: &mut Function) {
    let type_of = |yield_op: Op| if yield_op == Op::Preempt { Type::Bool } else { Type::Void };
    let attempts = lock_attempts(function);
    for (each, op) in yield_points(function) {
        for latch in each.latches {
            let block = function.split_edge(latch, each.header);
            let yield_op = function.create(block, function[block].origin, op, type_of(op), &[]);
            function[block].body.push(yield_op);
        }
    }
    if !attempts.is_empty() {
        function.rewrite(|expr| {
            if let Some(&op) = attempts.get(&expr.value) {
                expr.builder.emit(op, type_of(op), &[]);
            }
            None
        });
    }
    passes::simplify(function);
}

/// Whether any loop may be waiting, including one that needs no yield point because it has a barrier.
pub fn has_waiting_loop(function: &Function) -> bool {
    let dominators = DominatorTree::new(function);
    let waits = |each: &Loop| {
        may_be_waiting(function, &dominators, each) || !polls_of(function, &dominators, each).is_empty()
    };
    Loops::new(function, &dominators).0.iter().any(waits)
}

pub fn may_wait(function: &Function) -> bool {
    !yield_points(function).is_empty()
}

/// The loops that need a yield point on their back edges, each with the operation to put there.
fn yield_points(function: &Function) -> Vec<(Loop, Op)> {
    let dominators = DominatorTree::new(function);
    let yield_op = |each: Loop| {
        let has_barrier = |&block: &Block| {
            function[block].body.iter().any(|&value| function[value].op == Op::Barrier)
                && is_in_each_iteration(&dominators, &each, block)
        };
        if !polls_of(function, &dominators, &each).is_empty() {
            return Some((each, Op::Yield));
        }
        (may_be_waiting(function, &dominators, &each) && !each.blocks.iter().any(has_barrier))
            .then_some((each, Op::Preempt))
    };
    Loops::new(function, &dominators).0.into_iter().filter_map(yield_op).collect()
}

fn may_be_waiting(function: &Function, dominators: &DominatorTree, candidate: &Loop) -> bool {
    candidate.exiting(function).next().is_none()
        || !reads_that_end(function, dominators, candidate).is_empty()
}

/// The instructions at which a waiting loop may retake a lock that it has just released, each with the operation to put
/// before it.
pub fn lock_attempts(function: &Function) -> FxHashMap<Value, Op> {
    let mut attempts = FxHashMap::default();
    if !function.contains(|op| matches!(op, Op::Atomic(..))) || function.is_instrumented() {
        return attempts;
    }
    let dominators = DominatorTree::new(function);
    let uses = Uses::new(function);
    for each in
        Loops::new(function, &dominators).0.iter().filter(|each| may_be_waiting(function, &dominators, each))
    {
        let changing = changing_values(function, &dominators, each);
        for space in [Space::Global, Space::Lds] {
            let is_write = |&value: &Value| {
                function[value].op.space() == Some(space) && !matches!(function[value].op, Op::Load(_))
            };
            let writes: Vec<Value> =
                each.blocks.iter().flat_map(|&block| function[block].values()).filter(is_write).collect();
            for &atomic in writes.iter().filter(|&&write| writes.len() > 1 && !uses.of(write).is_empty()) {
                let looks_like_lock =
                    matches!(function[atomic].op, Op::Atomic(_, Atomic::Swap | Atomic::CompareSwap))
                        && !changing.contains(&function[atomic].args[1]);
                let yield_op = if looks_like_lock { Op::Yield } else { Op::Preempt };
                attempts.insert(atomic, yield_op);
            }
        }
    }
    attempts
}

/// Adds the yields that belong before accesses, to a function that is about to be instrumented. Later passes add none
/// there, since no other wave may run between an access and its probes.
pub fn yield_before_accesses(function: &mut Function) {
    super::pace_waves(function, function.signature.max_workgroup_size);
    let attempts = lock_attempts(function);
    function.rewrite(|expr| {
        if attempts.contains_key(&expr.value) {
            expr.builder.effect(Op::Yield);
        }
        None
    });
}

/// The reads that some loop seems to repeat until another wave changes their value.
pub fn polls(function: &Function) -> FxHashSet<Value> {
    let dominators = DominatorTree::new(function);
    Loops::new(function, &dominators)
        .0
        .iter()
        .flat_map(|each| polls_of(function, &dominators, each))
        .collect()
}

/// The reads in loops on which the loop's exit may depend.
pub fn reads_that_end_loops(
    function: &Function,
    dominators: &DominatorTree,
    loops: &Loops,
) -> FxHashSet<Value> {
    loops.0.iter().flat_map(|each| reads_that_end(function, dominators, each)).collect()
}

fn is_in_each_iteration(dominators: &DominatorTree, candidate: &Loop, block: Block) -> bool {
    candidate.reducible && candidate.latches.iter().all(|&latch| dominators.dominates(block, latch))
}

fn reads_that_end(function: &Function, dominators: &DominatorTree, candidate: &Loop) -> Vec<Value> {
    let is_read = |value: &Value| match function[*value].op {
        Op::Load(access) => access.coherence != Coherence::Invariant && access.space != Space::Scratch,
        op => matches!(op, Op::Atomic(..) | Op::Clock),
    };
    let condition = |block: Block| function[block].terminator.condition();
    let mut pending: Vec<Value> = candidate.exiting(function).filter_map(condition).collect();
    if !candidate.exiting(function).all(|block| is_in_each_iteration(dominators, candidate, block)) {
        pending.extend(candidate.blocks.iter().copied().filter_map(condition));
    }
    let mut seen = FxHashSet::default();
    let mut follows_branches = false;
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        if inst.op.is_unpinned() || !candidate.blocks.contains(&inst.block) || !seen.insert(value) {
            continue;
        }
        if inst.op.space() == Some(Space::Scratch) {
            // Anything may have been stored there.
            return candidate
                .blocks
                .iter()
                .flat_map(|&block| function[block].values())
                .filter(is_read)
                .collect();
        }
        pending.extend(&inst.args);
        // Branches choose a phi's value. A local branch adds no dependence beyond that on its mask.
        let is_chosen = inst.op == Op::Phi && (inst.block != candidate.header || candidate.latches.len() > 1);
        if is_chosen && !std::mem::replace(&mut follows_branches, true) {
            let blocks = candidate.blocks.iter().copied();
            pending.extend(blocks.filter(|&block| !function.branches_locally(block)).filter_map(condition));
        }
    }
    seen.into_iter().filter(is_read).collect()
}

/// The reads on which the loop's exit depends, and whose value only another wave can change.
fn polls_of(function: &Function, dominators: &DominatorTree, candidate: &Loop) -> Vec<Value> {
    let changing = changing_values(function, dominators, candidate);
    let mut pending: Vec<Value> =
        candidate.exiting(function).filter_map(|block| function[block].terminator.condition()).collect();
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        if inst.op.is_unpinned() || !candidate.blocks.contains(&inst.block) || !seen.insert(value) {
            continue;
        }
        let polls = match inst.op {
            Op::Load(access) if access.coherence == Coherence::Plain => !changing.contains(&inst.args[1]),
            Op::Load(access) => access.coherence == Coherence::Volatile,
            // A compare-and-swap that expects the value that it last saw is a retry, and waits for nobody.
            Op::Atomic(_, Atomic::CompareSwap) => !changing.contains(&inst.args[3]),
            op => matches!(op, Op::Atomic(..) | Op::Clock),
        };
        if polls {
            found.push(value);
        }
        pending.extend(&inst.args);
        if inst.op == Op::Phi {
            pending
                .extend(dominators.idom(inst.block).and_then(|idom| function[idom].terminator.condition()));
        }
    }
    found
}

/// The values that can change between iterations in an active lane, not counting changes to memory.
fn changing_values(function: &Function, dominators: &DominatorTree, candidate: &Loop) -> FxHashSet<Value> {
    let mut blocks: Vec<_> = candidate.blocks.iter().copied().collect();
    blocks.sort_by_key(|&block| dominators.position(block));
    let mut changing = FxHashSet::default();
    for value in blocks.into_iter().flat_map(|block| function[block].values()) {
        let inst = &function[value];
        let sources =
            if matches!(inst.op, Op::Merge | Op::Load(_)) { &inst.args[1..2] } else { &inst.args[..] };
        if inst.op == Op::Phi || sources.iter().any(|source| changing.contains(source)) {
            changing.insert(value);
        }
    }
    changing
}
