//! Jump threading: routes an edge past a small block whose branch that edge decides.
//!
//! Compilers send both sides of a divergent branch through one such block, in which the wave switches lanes back on.
//! The edge gets a copy of the block, with the edge's arguments in place of the phis, and the copy jumps to where the
//! branch would have gone. So each run computes what it did before. The block's values then have two definitions, and
//! new phis give each use the one that ran.
//!
//! It copies only arithmetic, because all threads must reach a wave sync point or a barrier at the same instruction. It
//! declines a loop's header, whose copy would make the loop irreducible.

use rustc_hash::FxHashMap;

use crate::{Args, Block, Function, Op, Terminator, Value};

/// The most instructions that are copied for one edge.
const MAX_COPIED: usize = 8;

pub fn can_thread(function: &Function, block: Block) -> bool {
    let data = &function[block];
    data.predecessors.len() > 1
        && data.terminator.condition().is_some()
        && data.body.len() <= MAX_COPIED
        && data.body.iter().all(|&value| function[value].op.is_arithmetic())
}

/// Routes the edge from `from` through a copy of `block` that jumps to `to`. `block` must not be a loop's header.
pub fn thread_edge(function: &mut Function, from: Block, block: Block, to: Block) {
    let edge = function.edge_index(from, block);
    let onward = function.edge_index(block, to);
    let mut copies: FxHashMap<Value, Value> =
        function[block].phis.iter().map(|&phi| (phi, function[phi].args[edge])).collect();
    let copy = function.split_edge(from, block);
    function.remove_edge(copy, block);
    for value in function[block].body.clone() {
        let inst = function[value].clone();
        let args: Args = inst.args.iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
        let new = function.create(copy, inst.origin, inst.op, inst.ty, &args);
        function[copy].body.push(new);
        copies.insert(value, new);
    }
    function.terminate(copy, Terminator::Jump(to));
    for phi in function[to].phis.clone() {
        let arg = function[phi].args[onward];
        function[phi].args.push(arg);
    }
    SsaUpdater { block, copy, copies, at_start: FxHashMap::default(), unfilled: Vec::new() }.run(function);
}

/// Restores SSA form. Each value of `block` now has two definitions, and each use must get the one that reaches it.
struct SsaUpdater {
    block: Block,
    copy: Block,
    copies: FxHashMap<Value, Value>,
    at_start: FxHashMap<(Value, Block), Value>,
    /// New phis, each with the value that it stands for.
    unfilled: Vec<(Value, Value)>,
}

impl SsaUpdater {
    fn run(mut self, function: &mut Function) {
        let users: Vec<Value> = function.values().filter(|&user| function[user].block != self.copy).collect();
        for user in users {
            for index in 0..function[user].args.len() {
                let arg = function[user].args[index];
                let block = function[user].block;
                if self.copies.contains_key(&arg) {
                    let place = if function[user].op == Op::Phi {
                        function[block].predecessors[index]
                    } else {
                        block
                    };
                    function[user].args[index] = self.at_end(function, arg, place);
                }
            }
        }
        for block in function.block_ids() {
            if let Terminator::Branch(condition, targets) = function[block].terminator
                && self.copies.contains_key(&condition)
            {
                function[block].terminator =
                    Terminator::Branch(self.at_end(function, condition, block), targets);
            }
        }
        while let Some((phi, value)) = self.unfilled.pop() {
            let predecessors = function[function[phi].block].predecessors.clone();
            function[phi].args =
                predecessors.into_iter().map(|from| self.at_end(function, value, from)).collect();
        }
    }

    fn at_end(&mut self, function: &mut Function, value: Value, mut block: Block) -> Value {
        // The limit ends the walk in an unreachable cycle.
        for _ in 0..function.blocks.len() {
            match *function[block].predecessors {
                _ if block == self.block => return value,
                _ if block == self.copy => return self.copies[&value],
                [] => break,
                [only] => block = only,
                _ => {
                    return *self.at_start.entry((value, block)).or_insert_with(|| {
                        let phi = function.add_phi(block, function[value].ty);
                        self.unfilled.push((phi, value));
                        phi
                    });
                }
            }
        }
        function.unpinned(Op::Undefined, function[value].ty)
    }
}
