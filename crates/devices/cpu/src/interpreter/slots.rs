//! Gives each value a place in the frame, and reuses places so that the frame stays in cache.

use coxa_ir::analysis::{Flow, Uniformity};
use coxa_ir::{Function, Op, Type, Value};
use rustc_hash::FxHashMap;

use super::step::{GROUP, Operand};

pub struct Slots {
    /// For each value that is used and is not a constant.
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

/// The first and last positions, in the order of the blocks, at which a value may be live.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

pub fn assign(function: &Function, flow: &Flow, uniformity: &Uniformity) -> Slots {
    let spans = spans(function, flow);
    let mut events = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        if let Some(span) = span {
            events.extend([(span.start * 2, Value(index as u32)), (span.end * 2 + 1, Value(index as u32))]);
        }
    }
    events.sort_unstable();

    // The first line holds the wave's patience.
    let mut slots = Slots { operands: vec![None; spans.len()], frame_bytes: 64 };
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
            let end = slots.frame_bytes + bytes.next_multiple_of(64);
            free.extend((slots.frame_bytes..end).step_by(bytes as usize));
            slots.frame_bytes = end;
        }
        *operand = free.pop().map(|offset| Operand { offset, stride, is_constant: false });
    }
    slots
}

fn spans(function: &Function, flow: &Flow) -> Vec<Option<Span>> {
    let mut defined = vec![0; function.insts.len()];
    let mut blocks = vec![Span { start: 0, end: 0 }; function.blocks.len()];
    let mut position = 0;
    for &block in &flow.order {
        let start = position + 1;
        function[block].phis.iter().for_each(|phi| defined[phi.index()] = start);
        position = start + 1;
        for value in &function[block].body {
            defined[value.index()] = position;
            position += 1;
        }
        blocks[block.index()] = Span { start, end: position };
    }

    let mut spans = vec![None; function.insts.len()];
    let mut touch = |value: Value, at: u32| {
        if !matches!(function[value].op, Op::Const(_) | Op::Undefined) {
            let start = defined[value.index()];
            let span: &mut Span = spans[value.index()].get_or_insert(Span { start, end: start });
            *span = Span { start: span.start.min(at), end: span.end.max(at) };
        }
    };
    let mut back_edges = Vec::new();
    for &block in &flow.order {
        let (data, span) = (&function[block], blocks[block.index()]);
        for &value in &data.body {
            function[value].args.iter().chain([&value]).for_each(|&used| touch(used, defined[value.index()]));
        }
        data.terminator.condition().into_iter().for_each(|condition| touch(condition, span.end));
        for (edge, &from) in
            data.predecessors.iter().enumerate().filter(|&(_, &from)| flow.is_reachable(from))
        {
            let leaves = blocks[from.index()].end;
            data.phis
                .iter()
                .flat_map(|&phi| [phi, function[phi].args[edge]])
                .for_each(|value| touch(value, leaves));
            if flow.retreats(from, block) {
                back_edges.push(Span { start: span.start, end: leaves });
            }
        }
    }

    // A value that is live on entering a loop stays live to the loop's last edge.
    for (span, &defined) in spans.iter_mut().zip(&defined) {
        let Some(span) = span else { continue };
        for edge in &back_edges[back_edges.partition_point(|edge| edge.start <= defined)..] {
            if edge.start > span.end {
                break;
            }
            span.end = span.end.max(edge.end);
        }
    }
    spans
}
