//! Makes the strips of a workgroup take turns in a grid-stride loop. One that ran the loop to its end alone would touch
//! a new page at each step, and come back to that page once for each of its neighbours.
//!
//! Such a loop is innermost and short, and steps a varying global address by an amount that comes from the grid's size.
//! It gets a yield on its back edges. Strips then no longer run in order, so the kernel's sync points must have been
//! placed for a [`Plan`](super::Plan) that does not promise that.

use crate::analysis::{DominatorTree, Loop, Loops, Uniformity, Uses};
use crate::threads::launch_data_offset;
use crate::{Function, Input, Op, Space, Type, Value, dispatch_packet};

/// A loop with more instructions than this for each access is not waiting for memory.
const MAX_WORK_PER_ACCESS: usize = 40;

pub fn interleave(function: &mut Function) {
    for each in streaming_loops(function) {
        for &latch in &each.latches {
            let block = function.split_edge(latch, each.header);
            let yield_op = function.create(block, function[block].origin, Op::Yield, Type::Void, &[]);
            function[block].body.push(yield_op);
        }
    }
}

/// Takes a function that has its induction variables split. It leaves out a loop whose strips take turns already.
pub fn streaming_loops(function: &Function) -> Vec<Loop> {
    let mut from_grid = vec![false; function.insts.len()];
    function.values().for_each(|value| from_grid[value.index()] = is_grid_size(function, value));
    if !from_grid.contains(&true) {
        return Vec::new();
    }
    let uses = Uses::new(function);
    let computes =
        |user: Value| function[user].op.is_arithmetic() || matches!(function[user].op, Op::Math(_));
    uses.spread(&mut from_grid, computes);
    let uniformity = Uniformity::new(function);
    let loops = Loops::new(function, &DominatorTree::new(function)).0;
    let headers: Vec<_> = loops.iter().map(|each| each.header).collect();
    let is_stepped = |each: &Loop, phi: Value| {
        let next = |&latch| function[phi].args[function.edge_index(latch, each.header)];
        uniformity.is_uniform(phi) && each.latches.iter().map(next).all(|next| from_grid[next.index()])
    };
    let mut moves = vec![false; function.insts.len()];
    for each in &loops {
        function[each.header].phis.iter().for_each(|&phi| moves[phi.index()] = is_stepped(each, phi));
    }
    uses.spread(&mut moves, computes);
    let is_stream = |&value: &Value| {
        let inst = &function[value];
        inst.op.space() == Some(Space::Global)
            && moves[inst.args[1].index()]
            && !uniformity.is_uniform(inst.args[1])
    };
    let streams = |each: &Loop| {
        let values = || each.blocks.iter().flat_map(|&block| function[block].values());
        function[each.header].phis.iter().any(|phi| moves[phi.index()])
            && headers.iter().filter(|header| each.blocks.contains(header)).count() == 1
            && values().count() <= MAX_WORK_PER_ACCESS * values().filter(is_stream).count()
            && !values().any(|value| function[value].op.suspends())
    };
    loops.into_iter().filter(streams).collect()
}

/// Whether it is read from where the launch keeps the number of workgroups or work-items.
fn is_grid_size(function: &Function, value: Value) -> bool {
    let (load, skipped) = match function[value].op {
        Op::Part(dword) => (function[value].args[0], 4 * u32::from(dword)),
        _ if matches!(function[value].ty, Type::Words(_)) => return false,
        _ => (value, 0),
    };
    let Some((input, start)) = launch_data_offset(function, load) else { return false };
    let is_at = |offset: u32| offset.checked_sub(skipped) == Some(start);
    match input {
        Input::Kernarg => function.signature.block_count_offsets.into_iter().flatten().any(is_at),
        Input::DispatchPacket => (0..3).any(|axis| is_at(dispatch_packet::GRID_SIZE + 4 * axis)),
        _ => false,
    }
}
