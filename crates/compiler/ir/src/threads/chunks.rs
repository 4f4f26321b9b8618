//! Runs most iterations of a short loop in chunks, where each thread reads through a range of its own. A chunk's loads are
//! then issued together, and use a cache line before other threads evict it. NVIDIA's assembler unrolls by only four.
//!
//! The chunks come first, in a loop that goes on while more than a chunk is left. So no copy's exit is taken, and the
//! old loop still makes the last iteration.
//!
//! It declines a loop with an effect or a branch, and one whose counter does not step by one toward a fixed bound.

use crate::analysis::{DominatorTree, ExitTest, Loop, Loops, Uniformity};
use crate::passes::unrolling::peel;
use crate::{Binary, Block, Function, Op, Rewriter, Space, Terminator, Value};

const CHUNK: u64 = 8;
const MAX_INSTRUCTIONS: usize = 24;
const MAX_LOOPS: usize = 16;

struct Range {
    counter: Value,
    test: ExitTest,
}

pub fn unroll(function: &mut Function) {
    let uniformity = Uniformity::new(function);
    let loops = Loops::new(function, &DominatorTree::new(function)).0;
    let ranges = loops.iter().filter_map(|each| Some((each, range_of(function, each)?)));
    let chosen: Vec<_> = ranges.filter(|(_, range)| !uniformity.is_uniform(range.test.bound)).collect();
    chosen.iter().take(MAX_LOOPS).for_each(|(each, range)| add_chunks(function, each, range));
}

fn range_of(function: &Function, candidate: &Loop) -> Option<Range> {
    let (header, &[latch]) = (candidate.header, &candidate.latches[..]) else { return None };
    let ops = || function[header].values().map(|value| function[value].op);
    let is_suited = candidate.blocks.len() == 2
        && function[latch].values().next().is_none()
        && matches!(function[latch].terminator, Terminator::Jump(_))
        && function[header].predecessors.len() == 2
        && ops().count() <= MAX_INSTRUCTIONS
        && ops().any(|op| op.space() == Some(Space::Global))
        && !ops().any(|op| op.has_effect() || op.crosses_lanes());
    is_suited.then_some(())?;

    let test @ ExitTest { next, .. } = ExitTest::of(function, header, latch)?;
    let (Op::Binary(Binary::Add), &[counter, step]) = (function[next].op, &function[next].args[..]) else {
        return None;
    };
    let is_counted = function[header].phis.contains(&counter)
        && function[counter].args[function.edge_index(latch, header)] == next
        && function.constant_of(step) == Some(1);
    is_counted.then_some(Range { counter, test })
}

fn add_chunks(function: &mut Function, each: &Loop, range: &Range) {
    let (header, latch) = (each.header, each.latches[0]);
    let entering = 1 - function.edge_index(latch, header);
    let guard = function.split_edge(function[header].predecessors[entering], header);
    let mut phis = Vec::new();
    for old in function[header].phis.clone() {
        let new = function.add_phi(guard, function[old].ty);
        let first = std::mem::replace(&mut function[old].args[entering], new);
        function[new].args.push(first);
        phis.push((old, new));
    }
    let counter = function[range.counter].args[entering];

    // A copy takes its terminator from the block that it copies.
    let exit = std::mem::replace(&mut function[header].terminator, Terminator::Jump(latch));
    (0..CHUNK).for_each(|_| peel(function, each, &[header, latch]));
    function[header].terminator = exit;

    let last: Block = std::mem::replace(&mut function[header].predecessors[entering], guard);
    function[last].terminator = Terminator::Jump(guard);
    function[guard].predecessors.push(last);
    for (old, new) in phis {
        let after_chunk = std::mem::replace(&mut function[old].args[entering], new);
        function[new].args.push(after_chunk);
    }
    let rewriter = Rewriter::new(function);
    rewriter.builder.move_to(guard);
    let [counter, bound] = [counter, range.test.bound].map(|value| rewriter.builder.expr(value));
    let has_more = (counter.compare(range.test.goes_on, bound) & (bound - counter).gt_unsigned(CHUNK)).value;
    rewriter.finish(function);
    let first = function[guard].terminator.successors()[0];
    function[guard].terminator = Terminator::Branch(has_more, [first, header]);
}
