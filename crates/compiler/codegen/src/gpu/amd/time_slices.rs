//! Time-slices two 32-lane waves that share one 64-lane hardware wave, so that they can wait for each other.
//!
//! The hardware finishes one side of a branch before it starts the other, so a wave that spins would starve its
//! partner. The kernel therefore becomes one loop, and a wave returns to the top of it at each yield and barrier.

use std::cell::RefCell;

use coxa_ir::{Block, Function, Op, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Emitter, memory};
use crate::llvm::{BranchWeights, Label, Operand, Ty, Writer};

pub struct TimeSlices {
    /// The spill slot of each value that is live across a suspension.
    slots: FxHashMap<Value, Operand>,
    bottom: Label,
    suspensions: RefCell<Vec<Suspension>>,
}

struct Suspension {
    from: Label,
    resume: Label,
    is_barrier: bool,
}

impl TimeSlices {
    pub fn new(writer: &Writer, function: &Function) -> Self {
        // LLVM keeps a small array in registers.
        let slot = |value: Value| {
            let dwords = function[value].ty.bits().div_ceil(32).max(2);
            (value, memory::allocate(writer, &format!("[{dwords} x i32]")))
        };
        Self {
            slots: live_across_suspensions(function).map(slot).collect(),
            bottom: writer.label(),
            suspensions: RefCell::default(),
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
fn live_across_suspensions(function: &Function) -> impl Iterator<Item = Value> {
    // A position is a block, and the number of suspensions before it in that block.
    let mut suspensions_before = vec![0; function.insts.len()];
    let mut suspensions_in = vec![0; function.blocks.len()];
    for value in function.values() {
        let count = &mut suspensions_in[function[value].block.index()];
        suspensions_before[value.index()] = *count;
        *count += u32::from(matches!(function[value].op, Op::Yield | Op::Preempt | Op::Barrier));
    }
    let end_of = |block: Block| (block, suspensions_in[block.index()]);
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
                .for_each(|arg| uses[arg.index()].push((block, suspensions_before[user.index()])));
        }
        if let Some(condition) = data.terminator.condition() {
            uses[condition.index()].push(end_of(block));
        }
    }
    let lasts = |value: &Value| {
        let mut pending = std::mem::take(&mut uses[value.index()]);
        let mut seen = FxHashSet::default();
        while let Some((block, suspensions)) = pending.pop() {
            let is_defined_here = block == function[*value].block;
            if suspensions > if is_defined_here { suspensions_before[value.index()] } else { 0 } {
                return true;
            }
            if !is_defined_here && seen.insert(block) {
                pending.extend(function[block].predecessors.iter().map(|&from| end_of(from)));
            }
        }
        false
    };
    let values = function.values().filter(|&value| function[value].ty != Type::Void);
    values.filter(lasts).collect::<Vec<_>>().into_iter()
}

impl Emitter<'_> {
    pub fn end_time_slice(&self, is_barrier: bool) {
        let writer = &self.writer;
        let Some(slices) = &self.machine.time_slices else { return };
        let suspension = Suspension { from: writer.current(), resume: writer.label(), is_barrier };
        writer.jump(slices.bottom);
        writer.start(suspension.resume);
        slices.suspensions.borrow_mut().push(suspension);
    }

    /// Writes the body inside the loop. A wave's state is twice the number of its suspension, plus one while it waits
    /// at a barrier.
    pub fn with_time_slices(&self, write_body: impl FnOnce()) {
        let writer = &self.writer;
        let Some(slices) = &self.machine.time_slices else { return write_body() };
        let entry = writer.current();
        let top = writer.label();
        let first = writer.label();
        writer.jump(top);
        writer.start(first);
        write_body();

        let suspensions = slices.suspensions.borrow();
        let state = writer.local(Ty::I32);
        let stopped = writer.local(Ty::I32);
        let numbered = || (2..).step_by(2).zip(suspensions.iter());
        writer.start(top);
        let cases: String = numbered()
            .map(|(number, suspension)| format!(" i32 {number}, label {}", suspension.resume))
            .collect();
        writer.line(format_args!("switch {state}, label {} [i32 0, label {first}{cases}]", slices.bottom));

        writer.start(slices.bottom);
        let arrivals = numbered().map(|(number, suspension)| {
            (Ty::I32.constant(number + u64::from(suspension.is_barrier)), suspension.from)
        });
        writer.phi(slices.bottom, stopped, arrivals.chain([(state, top)]));
        let can_run = writer.compare("icmp eq", writer.with_constant("and", stopped, 1), Ty::I32.constant(0));
        let all_wait = writer.compare("icmp eq", self.ballot(can_run), Ty::I64.constant(0));
        let next = writer.if_else(all_wait, BranchWeights::Unknown, |all_wait| {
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
