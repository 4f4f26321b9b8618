//! Turns each `Await` into a loop, which the lifter cannot make in the middle of an instruction.

use crate::{Access, Builder, Coherence, Function, Op, Space, Terminator, Type};

pub fn lower_awaits(function: &mut Function) {
    let awaits: Vec<_> = function.values().filter(|&value| function[value].op == Op::Await).collect();
    for value in awaits {
        let (before, inst) = (function[value].block, function[value].clone());
        let after = function.split_block_at(value);
        function[after].body.remove(0);
        let polling = function.split_edge(before, after);
        function.remove_edge(polling, after);
        let builder = Builder::new(std::mem::take(function));
        builder.move_to(polling);
        builder.set_origin(inst.origin);
        builder.effect(Op::Yield);
        let (all, [address, goal]) = (builder.bool(true), [0, 1].map(|index| builder.expr(inst.args[index])));
        let count = builder.load(
            Access { space: Space::Global, coherence: Coherence::Volatile },
            Type::I32,
            all,
            address,
        );
        let is_short = (all.first_lane(count) - goal).lt_signed(0);
        builder.terminate(Terminator::Branch(is_short.value, [polling, after]));
        *function = builder.finish();
    }
}
