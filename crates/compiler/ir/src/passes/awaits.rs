//! Expands each `Await` into a polling loop. The lifter cannot add blocks in the middle of an instruction.
//!
//! The loop yields, so that the waves it waits for can run, and then reads the counter with a volatile load. One lane's
//! value decides for the whole wave. The counter only grows and may wrap, so it has reached the goal once their signed
//! difference is not negative.
//!
//! The loop orders no other access. The lifter adds the fence.

use crate::{AccessFlags, Builder, Coherence, Function, Op, Space, Terminator, Type};

pub fn lower_awaits(function: &mut Function) {
    let awaits: Vec<_> = function.values().filter(|&value| function[value].op == Op::Await).collect();
    for value in awaits {
        let before = function[value].block;
        let inst = function[value].clone();
        let after = function.split_block_at(value);
        function[after].body.remove(0);
        let polling = function.split_edge(before, after);
        function.remove_edge(polling, after);
        let builder = Builder::new(std::mem::take(function));
        builder.move_to(polling);
        builder.set_origin(inst.origin);
        builder.effect(Op::Yield);
        let all = builder.bool(true);
        let [address, goal] = [0, 1].map(|index| builder.expr(inst.args[index]));
        let count = builder.load(
            AccessFlags { space: Space::Global, coherence: Coherence::Volatile },
            Type::I32,
            all,
            address,
        );
        let is_short = (all.first_lane(count) - goal).lt_signed(0);
        builder.terminate(Terminator::Branch(is_short.value, [polling, after]));
        *function = builder.finish();
    }
}
