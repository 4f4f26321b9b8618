//! Gives a scalar loop of one block a single counter, from which its addresses and its exit test all come. In so short a
//! loop each further counter takes a tenth of the time, and `llc` does not merge those of different widths.
//!
//! A counter that starts at zero is the number of iterations times its step, even if it wraps. A test that
//! `start + count + 1` is below a bound fails at once, or else first fails when the two are equal.

use crate::{Binary, Block, Compare, Expr, Function, Op, Rewriter, Terminator, Type, Value};

pub fn merge(function: &mut Function) {
    let with_counters = |block: Block| Some((block, counters(function, block)?));
    let loops: Vec<_> = function.block_ids().filter_map(with_counters).collect();
    let rewriter = Rewriter::new(function);
    let builder = &rewriter.builder;
    for (block, counters) in loops {
        let back_edge = builder.function().edge_index(block, block);
        let count = builder.expr(builder.function_mut().add_phi(block, Type::I64));
        builder.move_to(block);
        let stepped = count + 1u32;
        rewriter.fill_phi(count.value, |edge| if edge == back_edge { stepped } else { builder.u64(0) });
        for &(phi, step) in &counters {
            let phi = builder.expr(phi);
            rewriter.replace(phi.value, rewriter.after(phi, || count.resize(phi.ty()) * step).value);
        }
        if let Some(limit) = trip_count(&rewriter, block, &counters) {
            builder.move_to(block);
            let goes_on = stepped.resize(limit.ty()).compare(Compare::NotEqual, limit).value;
            let function = &mut *builder.function_mut();
            let exit = function[block].terminator.successors().iter().copied().find(|&to| to != block);
            function[block].terminator = Terminator::Branch(goes_on, [block, exit.expect("it is a branch")]);
        }
    }
    rewriter.finish(function);
    crate::passes::simplify(function);
}

/// The phis that go up from zero, with their steps, if the block is a loop that has several.
fn counters(function: &Function, block: Block) -> Option<Vec<(Value, u64)>> {
    let predecessors = &function[block].predecessors;
    let back_edge =
        predecessors.iter().position(|&from| from == block).filter(|_| predecessors.len() == 2)?;
    let with_step = |&phi: &Value| {
        let next = &function[function[phi].args[back_edge]];
        let is_counter = function.constant_of(function[phi].args[1 - back_edge]) == Some(0)
            && next.op == Op::Binary(Binary::Add)
            && next.args[0] == phi;
        is_counter.then(|| Some((phi, function.constant_of(next.args[1])?)))?
    };
    Some(function[block].phis.iter().filter_map(with_step).collect()).filter(|all: &Vec<_>| all.len() > 1)
}

/// It is computed before the loop, and wraps at its own width.
fn trip_count<'r>(rewriter: &'r Rewriter, block: Block, counters: &[(Value, u64)]) -> Option<Expr<'r>> {
    let builder = &rewriter.builder;
    let (goes_on, next, bound) = exit_test(&builder.function(), block)?;
    let (sum, _) = builder.expr(next).with_constant(Binary::Add).filter(|&(_, step)| step == 1)?;
    let (start, count) = sum.as_binary(Binary::Add)?;
    let is_fixed = start.op().is_unpinned() || start.block() != block;
    (is_fixed && counters.contains(&(count.value, 1))).then_some(())?;
    let before = builder.function()[block].predecessors.iter().copied().find(|&from| from != block)?;
    builder.move_to(before);
    let bound = builder.expr(bound);
    Some((start + 1u32).compare(goes_on, bound).select(bound - start, builder.constant(start.ty(), 1)))
}

/// The loop goes on while the comparison holds of the first value and the second, which is from outside it.
fn exit_test(function: &Function, block: Block) -> Option<(Compare, Value, Value)> {
    let Terminator::Branch(condition, targets) = function[block].terminator else { return None };
    let (Op::Compare(op), &[left, right]) = (function[condition].op, &function[condition].args[..]) else {
        return None;
    };
    let test @ (_, _, bound) = match (op, targets[0] == block) {
        (Compare::LessSigned | Compare::LessUnsigned | Compare::NotEqual, true) => (op, left, right),
        (Compare::Equal, false) => (Compare::NotEqual, left, right),
        (Compare::LessEqualSigned, false) => (Compare::LessSigned, right, left),
        (Compare::LessEqualUnsigned, false) => (Compare::LessUnsigned, right, left),
        _ => return None,
    };
    (function[bound].op.is_unpinned() || function[bound].block != block).then_some(test)
}
