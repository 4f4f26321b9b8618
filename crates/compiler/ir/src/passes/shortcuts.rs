//! Lets an edge bypass a small block whose branch it decides.
//!
//! Compilers send both sides of a divergent branch through one such block, where a wave picks up its lanes. The
//! edge gets a copy of the block, with the edge's arguments for its phis, which jumps where the branch would have
//! gone. So each run computes what it did before. The block's values then have two definitions, and new phis bring
//! each use the one that ran.
//!
//! It copies only arithmetic, because threads must reach a meeting or a barrier at one place. It leaves a loop's
//! header, whose copy would be a second way into the loop.

use rustc_hash::FxHashMap;

use crate::{Args, Block, Function, Op, Terminator, Value};

/// The most instructions that one shortcut copies.
const MAX_COPIED: usize = 8;

pub fn can_bypass(function: &Function, block: Block) -> bool {
    let data = &function[block];
    data.predecessors.len() > 1
        && data.terminator.condition().is_some()
        && data.body.len() <= MAX_COPIED
        && data.body.iter().all(|&value| function[value].op.is_arithmetic())
}

/// Sends the edge from `from` through a copy of `block` that jumps to `to`. `block` is no loop's header.
pub fn bypass(function: &mut Function, from: Block, block: Block, to: Block) {
    let (edge, onward) = (function.edge_index(from, block), function.edge_index(block, to));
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
    Repair { block, copy, copies, at_start: FxHashMap::default(), unfilled: Vec::new() }.run(function);
}

/// Each value of `block` now has two definitions, and each use must get the one that reaches it.
struct Repair {
    block: Block,
    copy: Block,
    copies: FxHashMap<Value, Value>,
    at_start: FxHashMap<(Value, Block), Value>,
    /// New phis, each with the value that it stands for.
    unfilled: Vec<(Value, Value)>,
}

impl Repair {
    fn run(mut self, function: &mut Function) {
        let users: Vec<Value> = function.values().filter(|&user| function[user].block != self.copy).collect();
        for user in users {
            for index in 0..function[user].args.len() {
                let (arg, block) = (function[user].args[index], function[user].block);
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
        // A ring of blocks that nothing enters has no end.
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
        function.floating(Op::Undefined, function[value].ty)
    }
}
