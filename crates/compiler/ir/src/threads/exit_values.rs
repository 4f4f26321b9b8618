//! Where a loop leaves because a counter equals its limit, takes the counter for the limit in the phis after it.
//!
//! Compilers make the opposite change. But if the loop has another exit, which gives the counter, the phi then needs a
//! register of its own that each iteration must set.

use crate::{Compare, Function, Op, Terminator};

pub fn prefer_counters(function: &mut Function) {
    for block in function.block_ids() {
        let Terminator::Branch(condition, targets) = function[block].terminator else { continue };
        let test = &function[condition];
        let (mut from, mut to) = match test.op {
            Op::Compare(Compare::Equal) => (block, targets[0]),
            Op::Compare(Compare::NotEqual) => (block, targets[1]),
            _ => continue,
        };
        let is_here = |index: usize| {
            function[test.args[index]].block == block && !function[test.args[index]].op.is_unpinned()
        };
        let Some(side) = (0..2).find(|&side| is_here(side) && !is_here(1 - side)) else { continue };
        let (counter, limit) = (test.args[side], test.args[1 - side]);
        if let (Terminator::Jump(next), [_]) = (&function[to].terminator, &function[to].predecessors[..]) {
            (from, to) = (to, *next);
        }
        let edge = function.edge_index(from, to);
        let earlier =
            function[counter].args.first().copied().filter(|&earlier| function[earlier].op == Op::Phi);
        for phi in function[to].phis.clone() {
            let args = &mut function[phi].args;
            if args[edge] == limit && earlier.is_some_and(|earlier| args.contains(&earlier)) {
                args[edge] = counter;
            }
        }
    }
}
