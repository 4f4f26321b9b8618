//! Gives each value a slot in the frame, by linear scan. Slots are reused so that the frame stays in cache.

use coxa_ir::analysis::{DominatorTree, Uniformity};
use coxa_ir::{Function, Op, Type, Value, register};
use coxa_workgroup::register_file;
use rustc_hash::FxHashMap;

use super::step::{Base, GROUP, LINE_BYTES, Operand};

pub struct Slots {
    /// The slot of each value that is used and is not a constant.
    pub operands: Vec<Option<Operand>>,
    pub frame_bytes: u32,
}

/// The size of a value's slot, and the stride of its groups.
pub fn shape(ty: Type, lanes: u32, uniform: bool) -> (u32, u8) {
    let (lane_bytes, planes) = match ty {
        Type::Void | Type::Bool => return (8, 0),
        Type::I64 => (8, 1),
        Type::Words(count) => (4, count.into()),
        _ => (4, 1),
    };
    let group_bytes = GROUP as u32 * lane_bytes;
    if uniform { (group_bytes * planes, 0) } else { (lanes * lane_bytes * planes, group_bytes as u8) }
}

pub fn register(number: u16, lanes: u32) -> Operand {
    let (_, stride) = shape(Type::I32, lanes, register::is_scalar(number));
    Operand { offset: register_file::offset(number, lanes), stride, base: Base::RegisterFile }
}

/// The first and last positions, in the order of the blocks, at which a value may be live.
#[derive(Clone, Copy)]
struct LiveRange {
    start: u32,
    end: u32,
}

pub fn assign(function: &Function, dominators: &DominatorTree, uniformity: &Uniformity) -> Slots {
    let mut live_ranges = live_ranges(function, dominators);
    // The first cache line holds the wave's fuel.
    let mut slots = Slots { operands: vec![None; live_ranges.len()], frame_bytes: LINE_BYTES };
    if function.signature.is_fragment {
        assign_registers(function, uniformity, &mut live_ranges, &mut slots);
    }
    let mut events = Vec::with_capacity(2 * live_ranges.len());
    for (index, range) in live_ranges.iter().enumerate() {
        if let (Some(range), None) = (range, slots.operands[index]) {
            events.extend([(range.start * 2, Value(index as u32)), (range.end * 2 + 1, Value(index as u32))]);
        }
    }
    events.sort_unstable();

    let mut free: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for (time, value) in events {
        let (bytes, stride) = shape(function[value].ty, function.lanes, uniformity.is_uniform(value));
        let free = free.entry(bytes).or_default();
        let operand = &mut slots.operands[value.index()];
        if time % 2 == 1 {
            free.extend(operand.map(|operand| operand.offset));
            continue;
        }
        if free.is_empty() {
            let end = slots.frame_bytes + bytes.next_multiple_of(LINE_BYTES);
            free.extend((slots.frame_bytes..end).step_by(bytes as usize));
            slots.frame_bytes = end;
        }
        *operand = free.pop().map(|offset| Operand { offset, stride, base: Base::Frame });
    }
    slots
}

/// A register is used where it lies. A value that will be written to one is computed there, if the register's old value
/// is dead by then.
fn assign_registers(
    function: &Function,
    uniformity: &Uniformity,
    live_ranges: &mut [Option<LiveRange>],
    slots: &mut Slots,
) {
    /// Later than any position.
    const RETURN: u32 = u32::MAX / 2;
    let writes = || {
        function.values().filter_map(|value| match function[value].op {
            Op::WriteRegister(number) => Some((number, function[value].args[0])),
            _ => None,
        })
    };
    for (_, written) in writes() {
        live_ranges[written.index()].iter_mut().for_each(|range| range.end = RETURN);
    }
    let mut last_use = [0; register::COUNT as usize];
    for value in function.values() {
        if let (Op::ReadRegister(number), Some(range)) = (function[value].op, live_ranges[value.index()]) {
            slots.operands[value.index()] = Some(register(number, function.lanes));
            last_use[usize::from(number)] = last_use[usize::from(number)].max(range.end);
        }
    }
    for (number, written) in writes() {
        let op = function[written].op;
        let Some(range) = live_ranges[written.index()].filter(|_| !op.is_unpinned()) else { continue };
        // Arithmetic reads each group of lanes before it writes that group.
        let is_free = last_use[usize::from(number)] < range.start + u32::from(op.is_arithmetic());
        if is_free && uniformity.is_uniform(written) == register::is_scalar(number) {
            slots.operands[written.index()].get_or_insert(register(number, function.lanes));
        }
    }
}

fn live_ranges(function: &Function, dominators: &DominatorTree) -> Vec<Option<LiveRange>> {
    let mut defined = vec![0; function.insts.len()];
    let mut blocks = vec![LiveRange { start: 0, end: 0 }; function.blocks.len()];
    let mut position = 0;
    for &block in &dominators.order {
        let start = position + 1;
        function[block].phis.iter().for_each(|phi| defined[phi.index()] = start);
        position = start + 1;
        for value in &function[block].body {
            defined[value.index()] = position;
            position += 1;
        }
        blocks[block.index()] = LiveRange { start, end: position };
    }

    let mut live_ranges = vec![None; function.insts.len()];
    let mut touch = |value: Value, at: u32| {
        if !matches!(function[value].op, Op::Const(_) | Op::Undefined) {
            let start = defined[value.index()];
            let range: &mut LiveRange =
                live_ranges[value.index()].get_or_insert(LiveRange { start, end: start });
            *range = LiveRange { start: range.start.min(at), end: range.end.max(at) };
        }
    };
    let mut back_edges = Vec::new();
    for &block in &dominators.order {
        let data = &function[block];
        let range = blocks[block.index()];
        for &value in &data.body {
            function[value].args.iter().chain([&value]).for_each(|&used| touch(used, defined[value.index()]));
        }
        if let Some(condition) = data.terminator.condition() {
            touch(condition, range.end);
        }
        for (edge, &from) in
            data.predecessors.iter().enumerate().filter(|&(_, &from)| dominators.is_reachable(from))
        {
            let leaves = blocks[from.index()].end;
            data.phis
                .iter()
                .flat_map(|&phi| [phi, function[phi].args[edge]])
                .for_each(|value| touch(value, leaves));
            if dominators.is_back_edge(from, block) {
                back_edges.push(LiveRange { start: range.start, end: leaves });
            }
        }
    }

    // A value that is live on entry to a loop stays live until the loop's last back edge.
    for (range, &defined) in live_ranges.iter_mut().zip(&defined) {
        let Some(range) = range else { continue };
        for edge in &back_edges[back_edges.partition_point(|edge| edge.start <= defined)..] {
            if edge.start > range.end {
                break;
            }
            range.end = range.end.max(edge.end);
        }
    }
    live_ranges
}
