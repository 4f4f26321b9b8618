//! Makes a loop that may be waiting for another wave yield each time round.

use rustc_hash::FxHashSet;

use crate::analysis::{Flow, Loop, Loops};
use crate::{Atomic, Coherence, Function, Op, Type, Value, passes};

pub fn insert_yields(function: &mut Function) {
    for spinning in spin_loops(function) {
        for latch in spinning.latches {
            let block = function.split_edge(latch, spinning.header);
            let pause = function.create(block, function[block].origin, Op::Yield, Type::Void, &[]);
            function[block].body.push(pause);
        }
    }
    passes::simplify(function);
}

pub fn has_spin_loop(function: &Function) -> bool {
    !spin_loops(function).is_empty()
}

/// The reads that some loop repeats until others change what they give.
pub fn polls(function: &Function) -> FxHashSet<Value> {
    let flow = Flow::new(function);
    Loops::new(function, &flow).0.iter().flat_map(|each| polls_of(function, &flow, each)).collect()
}

fn spin_loops(function: &Function) -> Vec<Loop> {
    let flow = Flow::new(function);
    Loops::new(function, &flow)
        .0
        .into_iter()
        .filter(|each| !polls_of(function, &flow, each).is_empty())
        .collect()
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
