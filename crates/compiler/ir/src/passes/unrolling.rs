//! Unrolls a loop whose trip count is a constant, where that makes more constants: addresses in scratch, whose slots can
//! then be promoted, or the masks of a strip.
//!
//! The loop must leave only from its one latch. The pass finds the trip count by evaluating the latch's condition, and
//! lays so many copies of the body end to end. Code after the loop sees the last copy.

use rustc_hash::FxHashMap;

use crate::analysis::{DominatorTree, Loop, Loops};
use crate::{Args, Block, Function, Inst, Op, Space, Terminator, Value, evaluate};

const MAX_TRIPS: usize = 32;
const MAX_SHORT_TRIPS: usize = 4;
/// For the whole function, the most instructions that copies may add.
const BUDGET: usize = 1 << 15;
/// Each loop also costs a pass over the function, which counts as one added instruction for this many.
const ROUND_SHARE: usize = 64;

/// The lanes of the values that constants decide. A uniform one may have only its first.
type Known = FxHashMap<Value, Vec<u64>>;

/// For a GPU, where scratch is memory like any other. Returns whether it unrolled anything.
pub fn unroll_over_scratch(function: &mut Function) -> bool {
    unroll(function, MAX_TRIPS, &|function, value, known| {
        function[value].op.space() == Some(Space::Scratch) && known.contains_key(&function[value].args[1])
    })
}

pub fn unroll_short_loops(function: &mut Function) {
    unroll(function, MAX_SHORT_TRIPS, &|_, _, _| true);
}

/// `gains` says whether an instruction of a loop is a reason to unroll it.
fn unroll(
    function: &mut Function,
    max_trips: usize,
    gains: &dyn Fn(&Function, Value, &Known) -> bool,
) -> bool {
    let mut budget = BUDGET;
    loop {
        super::bypass_latches(function);
        let dominators = DominatorTree::new(function);
        let loops = Loops::new(function, &dominators).0;
        let candidate = loops.iter().rev().find_map(|each| {
            let mut blocks: Vec<Block> = each.blocks.iter().copied().collect();
            blocks.sort_by_key(|&block| dominators.position(block));
            let (trips, known) = trip_count(function, each, &blocks, max_trips)?;
            blocks
                .iter()
                .flat_map(|&block| function[block].values())
                .find(|&value| gains(function, value, &known))?;
            let size: usize = blocks.iter().map(|&block| 1 + function[block].values().count()).sum();
            Some((
                each,
                blocks,
                trips,
                budget.checked_sub(trips * size + function.insts.len() / ROUND_SHARE)?,
            ))
        });
        let Some((each, blocks, trips, left)) = candidate else { return budget < BUDGET };
        budget = left;
        (1..trips).for_each(|_| peel(function, each, &blocks));
        let latch = each.latches[0];
        let exit = function[latch].terminator.successors().iter().copied().find(|&to| to != each.header);
        function.remove_edge(latch, each.header);
        function[latch].terminator = Terminator::Jump(exit.expect("the latch leaves the loop"));
        crate::passes::simplify(function);
    }
}

/// Also returns what is known in the last iteration.
fn trip_count(
    function: &Function,
    candidate: &Loop,
    blocks: &[Block],
    max_trips: usize,
) -> Option<(usize, Known)> {
    let (header, &[latch]) = (candidate.header, &candidate.latches[..]) else { return None };
    let Terminator::Branch(condition, targets) = function[latch].terminator else { return None };
    let is_simple = candidate.reducible && function[header].predecessors.len() == 2;
    (is_simple && candidate.exiting(function).eq([latch])).then_some(())?;

    let back_edge = function.edge_index(latch, header);
    let mut known = Known::default();
    let of = |known: &Known, value: Value| match function[value].op {
        Op::Const(bits) => Some(vec![bits]),
        _ => function.pattern_of(value).or_else(|| known.get(&value).cloned()),
    };
    for trip in 1..=max_trips {
        let edge = if trip == 1 { 1 - back_edge } else { back_edge };
        let phis = function[header].phis.iter();
        known = phis.filter_map(|&phi| Some((phi, of(&known, function[phi].args[edge])?))).collect();
        for &value in blocks.iter().flat_map(|&block| &function[block].body) {
            let inst = &function[value];
            let args = inst.args.iter().map(|&arg| of(&known, arg)).collect::<Option<Vec<_>>>();
            known.extend(args.and_then(|args| Some((value, compute(function, inst, &args)?))));
        }
        if !candidate.blocks.contains(&targets[usize::from(of(&known, condition)?[0] == 0)]) {
            return Some((trip, known));
        }
    }
    None
}

fn compute(function: &Function, inst: &Inst, args: &[Vec<u64>]) -> Option<Vec<u64>> {
    let in_lane =
        |lane: usize| std::array::from_fn(|index| args.get(index).map_or(0, |arg| arg[lane % arg.len()]));
    let lanes = (0..args.iter().map(Vec::len).max()?).map(in_lane);
    match inst.op {
        Op::Any => Some(vec![lanes.fold(0, |any, [mask, condition, _]| any | mask & condition)]),
        op => op
            .is_arithmetic()
            .then(|| lanes.map(|args| evaluate(op, inst.ty, function[inst.args[0]].ty, args)).collect()),
    }
}

/// Puts a copy of one iteration before the loop. The copy must not be the last.
fn peel(function: &mut Function, candidate: &Loop, blocks: &[Block]) {
    let (header, latch) = (candidate.header, candidate.latches[0]);
    let back_edge = function.edge_index(latch, header);
    let entering = 1 - back_edge;
    let copied: FxHashMap<Block, Block> =
        blocks.iter().map(|&block| (block, function.add_block(function[block].origin))).collect();
    let mut copies: FxHashMap<Value, Value> =
        function[header].phis.iter().map(|&phi| (phi, function[phi].args[entering])).collect();
    let mut made = Vec::new();
    for &block in blocks {
        let old = function[block].clone();
        let new = copied[&block];
        for value in old.values().filter(|value| block != header || !old.phis.contains(value)) {
            let inst = function[value].clone();
            let copy = function.create(new, inst.origin, inst.op, inst.ty, &inst.args);
            if inst.op == Op::Phi { &mut function[new].phis } else { &mut function[new].body }.push(copy);
            copies.insert(value, copy);
            made.push(copy);
        }
        function[new].predecessors =
            old.predecessors.iter().map(|from| *copied.get(from).unwrap_or(from)).collect();
        function[new].terminator = old.terminator;
    }
    let copy_of = |value: &Value| *copies.get(value).unwrap_or(value);
    made.into_iter()
        .for_each(|copy| function[copy].args = function[copy].args.iter().map(copy_of).collect::<Args>());
    for &block in blocks.iter().filter(|&&block| block != latch) {
        let terminator = &mut function[copied[&block]].terminator;
        terminator.successors_mut().iter_mut().for_each(|to| *to = copied[to]);
        if let Terminator::Branch(condition, _) = terminator {
            *condition = copy_of(condition);
        }
    }

    let before = std::mem::replace(&mut function[header].predecessors[entering], copied[&latch]);
    function[before]
        .terminator
        .successors_mut()
        .iter_mut()
        .filter(|to| **to == header)
        .for_each(|to| *to = copied[&header]);
    function[copied[&header]].predecessors = vec![before];
    function[copied[&latch]].terminator = Terminator::Jump(header);
    for phi in function[header].phis.clone() {
        function[phi].args[entering] = copy_of(&function[phi].args[back_edge]);
    }
}
