//! Lets two waves that share one of the hardware's wait for each other.
//!
//! The hardware finishes one side of a branch before it starts the other, so a wave that spins would starve its
//! partner. The kernel therefore becomes one loop, to whose top a wave returns at each yield and barrier.

use std::cell::RefCell;

use coxa_ir::{Block, Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Emitter, memory};
use crate::llvm::{Label, Odds, Operand, Ty, Writer};

pub struct Turns {
    /// Where each value that outlives a turn is kept.
    slots: FxHashMap<Value, Operand>,
    bottom: Label,
    stops: RefCell<Vec<Stop>>,
}

struct Stop {
    from: Label,
    resume: Label,
    is_barrier: bool,
}

impl Turns {
    pub fn new(writer: &Writer, function: &Function) -> Self {
        // LLVM keeps a small array in registers.
        let slot = |value: Value| {
            let dwords = function[value].ty.bits().div_ceil(32).max(2);
            (value, memory::allocate(writer, &format!("[{dwords} x i32]")))
        };
        Self {
            slots: lasting_values(function).map(slot).collect(),
            bottom: writer.label(),
            stops: RefCell::default(),
        }
    }

    pub fn keep(&self, writer: &Writer, value: Value, operands: &[Operand]) {
        let Some(&slot) = self.slots.get(&value) else { return };
        for (offset, &operand) in (0..).step_by(4).zip(operands) {
            writer.store(writer.resize(operand, operand.ty.bits().max(32)), writer.offset(slot, offset), 4);
        }
    }

    pub fn recall(&self, writer: &Writer, value: Value, index: usize, ty: Ty) -> Option<Operand> {
        let pointer = writer.offset(*self.slots.get(&value)?, 4 * index as i64);
        Some(writer.resize(writer.load(ty.with_bits(ty.bits().max(32)), pointer, 4), ty.bits()))
    }
}

/// The values that are live at a yield or a barrier.
fn lasting_values(function: &Function) -> impl Iterator<Item = Value> {
    // Each place is a block, and the number of stops before it there.
    let (mut stops_before, mut stops_in) = (vec![0; function.insts.len()], vec![0; function.blocks.len()]);
    for value in function.values() {
        let count = &mut stops_in[function[value].block.index()];
        stops_before[value.index()] = *count;
        *count += u32::from(matches!(function[value].op, Op::Yield | Op::Preempt | Op::Barrier));
    }
    let end_of = |block: Block| (block, stops_in[block.index()]);
    let mut uses = vec![Vec::new(); function.insts.len()];
    for block in function.block_ids() {
        let data = &function[block];
        for &phi in &data.phis {
            let edges = function[phi].args.iter().zip(&data.predecessors);
            edges.for_each(|(arg, &from)| uses[arg.index()].push(end_of(from)));
        }
        for &user in &data.body {
            function[user]
                .args
                .iter()
                .for_each(|arg| uses[arg.index()].push((block, stops_before[user.index()])));
        }
        data.terminator.condition().inspect(|condition| uses[condition.index()].push(end_of(block)));
    }
    let lasts = |value: &Value| {
        let (mut pending, mut seen) = (std::mem::take(&mut uses[value.index()]), FxHashSet::default());
        while let Some((block, stops)) = pending.pop() {
            let is_home = block == function[*value].block;
            if stops > if is_home { stops_before[value.index()] } else { 0 } {
                return true;
            }
            if !is_home && seen.insert(block) {
                pending.extend(function[block].predecessors.iter().map(|&from| end_of(from)));
            }
        }
        false
    };
    let values = function.values().filter(|&value| function[value].ty != Type::Void);
    values.filter(lasts).collect::<Vec<_>>().into_iter()
}

impl Emitter<'_> {
    pub fn end_turn(&self, is_barrier: bool) {
        let (writer, Some(turns)) = (&self.writer, &self.machine.turns) else { return };
        let stop = Stop { from: writer.current(), resume: writer.label(), is_barrier };
        writer.jump(turns.bottom);
        writer.start(stop.resume);
        turns.stops.borrow_mut().push(stop);
    }

    /// A wave's state is twice the number of its stop, plus one while it waits at a barrier.
    pub fn taking_turns(&self, write_body: impl FnOnce()) {
        let (writer, Some(turns)) = (&self.writer, &self.machine.turns) else { return write_body() };
        let (entry, top, first) = (writer.current(), writer.label(), writer.label());
        writer.jump(top);
        writer.start(first);
        write_body();

        let (stops, state, stopped) = (turns.stops.borrow(), writer.local(Ty::I32), writer.local(Ty::I32));
        let numbered = || (2..).step_by(2).zip(stops.iter());
        writer.start(top);
        let cases: String =
            numbered().map(|(number, stop)| format!(" i32 {number}, label {}", stop.resume)).collect();
        writer.line(format_args!("switch {state}, label {} [i32 0, label {first}{cases}]", turns.bottom));

        writer.start(turns.bottom);
        let arrivals = numbered()
            .map(|(number, stop)| (Ty::I32.constant(number + u64::from(stop.is_barrier)), stop.from));
        writer.phi(turns.bottom, stopped, arrivals.chain([(state, top)]));
        let can_run = writer.compare("icmp eq", writer.with_constant("and", stopped, 1), Ty::I32.constant(0));
        let all_wait = writer.compare("icmp eq", self.ballot(can_run), Ty::I64.constant(0));
        let next = writer.choose(all_wait, Odds::Unknown, |all_wait| {
            if all_wait {
                self.barrier()
            } else {
                self.pause()
            }
            vec![writer.with_constant("and", stopped, !u64::from(all_wait))]
        })[0];
        writer.phi(top, state, [(Ty::I32.constant(0), entry), (next, writer.current())]);
        writer.jump(top);
    }
}
