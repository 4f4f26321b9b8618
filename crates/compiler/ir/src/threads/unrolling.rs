//! Unrolls a loop whose counter indexes scratch, so that its addresses become constants and its slots can be promoted.
//! On a GPU, scratch is memory like any other.
//!
//! The loop must leave only from its one latch, on a condition that constants decide. The pass finds the trip count by
//! evaluating that, and lays so many copies of the body end to end. Code after the loop sees the last copy.

use rustc_hash::FxHashMap;

use crate::analysis::{DominatorTree, Loop, Loops};
use crate::{Args, Block, Function, Op, Space, Terminator, Value, evaluate};

const MAX_TRIPS: usize = 32;
/// For the whole function, the most instructions that copies may add.
const BUDGET: usize = 1 << 15;

/// Returns whether it unrolled anything.
pub fn unroll(function: &mut Function) -> bool {
    let mut budget = BUDGET;
    loop {
        let dominators = DominatorTree::new(function);
        let loops = Loops::new(function, &dominators).0;
        let candidate = loops.iter().rev().find_map(|each| {
            let mut blocks: Vec<Block> = each.blocks.iter().copied().collect();
            blocks.sort_by_key(|&block| dominators.position(block));
            let trips = trip_count(function, each, &blocks)?;
            let size: usize = blocks.iter().map(|&block| 1 + function[block].values().count()).sum();
            Some((each, blocks, trips, budget.checked_sub(trips * size)?))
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

/// `None` unless unrolling would give some scratch access a constant address.
fn trip_count(function: &Function, candidate: &Loop, blocks: &[Block]) -> Option<usize> {
    let (header, &[latch]) = (candidate.header, &candidate.latches[..]) else { return None };
    let Terminator::Branch(condition, targets) = function[latch].terminator else { return None };
    let values = || blocks.iter().flat_map(|&block| function[block].body.iter().copied());
    let addresses = values().filter(|&value| function[value].op.space() == Some(Space::Scratch));
    let addresses: Vec<Value> = addresses.map(|access| function[access].args[1]).collect();
    let is_simple = candidate.reducible
        && function[header].predecessors.len() == 2
        && candidate.exiting(function).eq([latch]);
    (is_simple && !addresses.is_empty()).then_some(())?;

    let back_edge = function.edge_index(latch, header);
    let mut known: FxHashMap<Value, u64> = FxHashMap::default();
    let of = |known: &FxHashMap<Value, u64>, value: Value| {
        function.constant_of(value).or_else(|| known.get(&value).copied())
    };
    for trip in 1..=MAX_TRIPS {
        let edge = if trip == 1 { 1 - back_edge } else { back_edge };
        let phis = function[header].phis.iter();
        known = phis.filter_map(|&phi| Some((phi, of(&known, function[phi].args[edge])?))).collect();
        for value in values().filter(|&value| function[value].op.is_arithmetic()) {
            let inst = &function[value];
            if let Some(args) = inst.args.iter().map(|&arg| of(&known, arg)).collect::<Option<Vec<u64>>>() {
                let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
                known.insert(value, evaluate(inst.op, inst.ty, function[inst.args[0]].ty, args));
            }
        }
        if targets[usize::from(of(&known, condition)? == 0)] != header {
            return addresses.iter().any(|address| known.contains_key(address)).then_some(trip);
        }
    }
    None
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
