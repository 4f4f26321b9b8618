//! Makes every loop that may be waiting for another wave give the others their turn.
//!
//! A loop cannot be waiting if nothing that it reads from memory or a clock can decide when it ends: it then goes round
//! the same number of times whatever others do. Every other loop gets a `Preempt` on its back edges, unless each round
//! passes a barrier. One that looks like a spin gets a `Yield` instead, which only makes the others' turn come sooner.
//!
//! Such a loop may hold a lock that the others need, at its back edge and at its barriers. So if it has another write, it
//! also pauses before each atomic whose result it uses.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Flow, Loop, Loops, Uses};
use crate::{Atomic, Block, Coherence, Function, Op, Space, Type, Value, passes};

pub fn insert_yields(function: &mut Function) {
    let type_of = |pause: Op| if pause == Op::Preempt { Type::Bool } else { Type::Void };
    let attempts = lock_attempts(function);
    for (each, op) in pauses(function) {
        for latch in each.latches {
            let block = function.split_edge(latch, each.header);
            let pause = function.create(block, function[block].origin, op, type_of(op), &[]);
            function[block].body.push(pause);
        }
    }
    if !attempts.is_empty() {
        function.rewrite(|expr| {
            attempts.get(&expr.value).inspect(|&&op| _ = expr.builder.emit(op, type_of(op), &[]));
            None
        });
    }
    passes::simplify(function);
}

pub fn may_wait(function: &Function) -> bool {
    !pauses(function).is_empty()
}

/// The loops that need an instruction on their back edges, each with its operation.
fn pauses(function: &Function) -> Vec<(Loop, Op)> {
    let flow = Flow::new(function);
    let pause = |each: Loop| {
        let has_barrier = |&block: &Block| {
            function[block].body.iter().any(|&value| function[value].op == Op::Barrier)
                && is_in_each_round(&flow, &each, block)
        };
        if !polls_of(function, &flow, &each).is_empty() {
            return Some((each, Op::Yield));
        }
        (may_be_waiting(function, &flow, &each) && !each.blocks.iter().any(has_barrier))
            .then_some((each, Op::Preempt))
    };
    Loops::new(function, &flow).0.into_iter().filter_map(pause).collect()
}

fn may_be_waiting(function: &Function, flow: &Flow, candidate: &Loop) -> bool {
    candidate.exiting(function).next().is_none() || !reads_that_end(function, flow, candidate).is_empty()
}

/// Where a waiting loop may be about to take a lock that it has just released, each with the pause to put before it.
pub fn lock_attempts(function: &Function) -> FxHashMap<Value, Op> {
    let mut attempts = FxHashMap::default();
    if !function.contains(|op| matches!(op, Op::Atomic(..))) {
        return attempts;
    }
    let (flow, uses) = (Flow::new(function), Uses::new(function));
    for each in Loops::new(function, &flow).0.iter().filter(|each| may_be_waiting(function, &flow, each)) {
        let changing = changing_values(function, &flow, each);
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
                let pause = if looks_like_lock { Op::Yield } else { Op::Preempt };
                attempts.insert(with_its_probes(function, atomic), pause);
            }
        }
    }
    attempts
}

/// The first of a checker's questions about an access, or else the access. No other wave may run between them.
fn with_its_probes(function: &Function, access: Value) -> Value {
    let earlier = function[function[access].block].body.iter().rev().skip_while(|&&value| value != access);
    let effects = earlier.skip(1).filter(|&&value| !function[value].op.is_pure());
    effects
        .take_while(|&&value| matches!(function[value].op, Op::Probe(_)))
        .last()
        .map_or(access, |&probe| probe)
}

/// The reads that some loop seems to repeat until others change what they give.
pub fn polls(function: &Function) -> FxHashSet<Value> {
    let flow = Flow::new(function);
    Loops::new(function, &flow).0.iter().flat_map(|each| polls_of(function, &flow, each)).collect()
}

/// All the reads in loops that can decide when those end.
pub fn reads_that_end_loops(function: &Function, flow: &Flow, loops: &Loops) -> FxHashSet<Value> {
    loops.0.iter().flat_map(|each| reads_that_end(function, flow, each)).collect()
}

fn is_in_each_round(flow: &Flow, candidate: &Loop, block: Block) -> bool {
    candidate.reducible && candidate.latches.iter().all(|&latch| flow.dominates(block, latch))
}

fn reads_that_end(function: &Function, flow: &Flow, candidate: &Loop) -> Vec<Value> {
    let is_read = |value: &Value| match function[*value].op {
        Op::Load(access) => access.coherence != Coherence::Invariant && access.space != Space::Scratch,
        op => matches!(op, Op::Atomic(..) | Op::Clock),
    };
    let condition = |block: Block| function[block].terminator.condition();
    let mut pending: Vec<Value> = candidate.exiting(function).filter_map(condition).collect();
    if !candidate.exiting(function).all(|block| is_in_each_round(flow, candidate, block)) {
        pending.extend(candidate.blocks.iter().copied().filter_map(condition));
    }
    let (mut seen, mut follows_branches) = (FxHashSet::default(), false);
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        if inst.op.is_floating() || !candidate.blocks.contains(&inst.block) || !seen.insert(value) {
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
        // Branches choose what a phi gets. A local one changes nothing for a lane that its mask does not.
        let is_chosen = inst.op == Op::Phi && (inst.block != candidate.header || candidate.latches.len() > 1);
        if is_chosen && !std::mem::replace(&mut follows_branches, true) {
            let blocks = candidate.blocks.iter().copied();
            pending.extend(blocks.filter(|&block| !function.branches_locally(block)).filter_map(condition));
        }
    }
    seen.into_iter().filter(is_read).collect()
}

/// The reads of what only others can change, on which leaving the loop depends.
fn polls_of(function: &Function, flow: &Flow, candidate: &Loop) -> Vec<Value> {
    let changing = changing_values(function, flow, candidate);
    let mut pending: Vec<Value> =
        candidate.exiting(function).filter_map(|block| function[block].terminator.condition()).collect();
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        if inst.op.is_floating() || !candidate.blocks.contains(&inst.block) || !seen.insert(value) {
            continue;
        }
        let polls = match inst.op {
            Op::Load(access) if access.coherence == Coherence::Plain => !changing.contains(&inst.args[1]),
            Op::Load(access) => access.coherence == Coherence::Volatile,
            // One that expects what it last saw is a retry, which needs nobody else to act.
            Op::Atomic(_, Atomic::CompareSwap) => !changing.contains(&inst.args[3]),
            op => matches!(op, Op::Atomic(..) | Op::Clock),
        };
        if polls {
            found.push(value);
        }
        pending.extend(&inst.args);
        if inst.op == Op::Phi {
            pending
                .extend(flow.parent(inst.block).and_then(|parent| function[parent].terminator.condition()));
        }
    }
    found
}

/// The values that an active lane can find different from one round to the next, memory aside.
fn changing_values(function: &Function, flow: &Flow, candidate: &Loop) -> FxHashSet<Value> {
    let mut blocks: Vec<_> = candidate.blocks.iter().copied().collect();
    blocks.sort_by_key(|&block| flow.position(block));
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
