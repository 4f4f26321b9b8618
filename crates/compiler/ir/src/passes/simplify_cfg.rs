//! Simplifies the control-flow graph: folds branches, merges straight-line blocks, and removes unreachable ones.
//!
//! Every run executes the same instructions in the same order as before. A branch becomes a jump only if its condition
//! is constant or `Undefined`, or if one side is an empty block that leads to the other side with the same value for
//! every phi.
//!
//! It keeps a side that has any instruction, and a block that has phis. It keeps an empty loop, since that may never
//! end.

use std::mem;

use crate::analysis::DominatorTree;
use crate::{Binary, Block, Function, Op, Terminator, Unary};

/// Renumbers the blocks in reverse postorder. Returns whether it removed an edge.
pub fn simplify(function: &mut Function) -> bool {
    let mut changed = false;
    for block in function.block_ids() {
        changed |= decide_branch(function, block);
    }
    changed |= keep_reachable(function);
    let mut joined = false;
    for block in function.block_ids() {
        while join_successor(function, block) {
            joined = true;
        }
    }
    if joined {
        keep_reachable(function);
    }
    changed
}

/// Makes a branch lead straight to its loop's header, past a block that only steps its counters. LLVM would
/// keep the steps there, and end each iteration with two jumps.
pub fn bypass_latches(function: &mut Function) {
    let dominators = DominatorTree::new(function);
    for latch in function.block_ids() {
        let (&[from], &Terminator::Jump(header)) =
            (&function[latch].predecessors[..], &function[latch].terminator)
        else {
            continue;
        };
        let only_steps = function[latch].values().all(|value| function[value].op == Op::Binary(Binary::Add));
        if only_steps
            && dominators.is_back_edge(latch, header)
            && !function[header].predecessors.contains(&from)
        {
            let edge = function.edge_index(latch, header);
            function[header].predecessors[edge] = from;
            function[from]
                .terminator
                .successors_mut()
                .iter_mut()
                .filter(|to| **to == latch)
                .for_each(|to| *to = header);
            for step in mem::take(&mut function[latch]).body {
                function[step].block = from;
                function[from].body.push(step);
            }
        }
    }
    keep_reachable(function);
}

fn decide_branch(function: &mut Function, block: Block) -> bool {
    let Terminator::Branch(mut condition, [mut taken, mut other]) = function[block].terminator else {
        return false;
    };
    while function[condition].op == Op::Unary(Unary::Not) {
        condition = function[condition].args[0];
        mem::swap(&mut taken, &mut other);
    }
    let is_bare = |at: Block| function[at].body.is_empty() && function[at].phis.is_empty();
    let passes_to = |from: Block, to: Block| {
        is_bare(from) && function[from].terminator == Terminator::Jump(to) && {
            let (direct, around) = (function.edge_index(block, to), function.edge_index(from, to));
            function[to].phis.iter().all(|&phi| function[phi].args[direct] == function[phi].args[around])
        }
    };
    let (kept, dropped) = match function[condition].op {
        Op::Const(0) | Op::Undefined => (other, taken),
        Op::Const(_) => (taken, other),
        _ if passes_to(other, taken) => (taken, other),
        _ if passes_to(taken, other) => (other, taken),
        _ => {
            function[block].terminator = Terminator::Branch(condition, [taken, other]);
            return false;
        }
    };
    function.remove_edge(block, dropped);
    function[block].terminator = Terminator::Jump(kept);
    true
}

fn join_successor(function: &mut Function, block: Block) -> bool {
    let Terminator::Jump(next) = function[block].terminator else { return false };
    if function[next].predecessors.len() != 1 || !function[next].phis.is_empty() {
        return false;
    }
    let absorbed = mem::take(&mut function[next]);
    absorbed.body.iter().for_each(|&value| function[value].block = block);
    for &successor in absorbed.terminator.successors() {
        let index = function.edge_index(next, successor);
        function[successor].predecessors[index] = block;
    }
    function[block].body.extend(absorbed.body);
    function[block].terminator = absorbed.terminator;
    true
}

fn keep_reachable(function: &mut Function) -> bool {
    let dominators = DominatorTree::new(function);
    if dominators.order.iter().copied().eq(function.block_ids()) {
        return false;
    }
    for block in function.block_ids().filter(|&block| !dominators.is_reachable(block)) {
        for successor in mem::take(&mut function[block].terminator).successors() {
            function.remove_edge(block, *successor);
        }
    }
    let mut old = mem::take(&mut function.blocks);
    let renumber = |block: &mut Block| *block = Block(dominators.position(*block));
    for (index, block) in dominators.order.iter().enumerate() {
        let mut data = mem::take(&mut old[block.index()]);
        data.predecessors.iter_mut().chain(data.terminator.successors_mut()).for_each(renumber);
        data.values().for_each(|value| function[value].block = Block(index as u32));
        function.blocks.push(data);
    }
    dominators.order.len() < old.len()
}
