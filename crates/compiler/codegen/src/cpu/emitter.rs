//! Writes the blocks of one part of a kernel. A [`Schedule`] supplies the code that takes each strip through them.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ops::Deref;

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses};
use coxa_ir::strips::Invariants;
use coxa_ir::{Block, Function, Op, Terminator, Value};
use coxa_workgroup::{AccessSite, Context, StripSets, state};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Options;
use super::frames::{self, SpillPlan};
use super::parts::Parts;
use super::positions::Positions;
use super::rounds::class_of;
use super::values::Representation;
use crate::llvm::{BranchWeights, Label, Operand, Ty, Writer};

pub const CONTEXT: Operand = Operand::named(Ty::POINTER, "%context");
/// As many zeros as one lane can load. A load that must not happen reads them instead.
pub const ZEROS: Operand = Operand::named(Ty::POINTER, "@zeros");

/// What the functions of all the parts share.
pub struct Analyses<'f> {
    pub function: &'f Function,
    pub options: &'f Options,
    pub parts: &'f Parts,
    pub dominators: DominatorTree,
    pub uniformity: Uniformity,
    pub uses: Uses,
    pub spills: SpillPlan,
    pub invariants: Invariants,
    /// For each value, whether it is [kept as a float](super::floats).
    pub floats: Vec<bool>,
    /// As [`super::copies::find`] gives them.
    pub copies: FxHashSet<Value>,
    pub prefetched: Vec<Value>,
    /// As [`super::polls::place`] gives them.
    pub polls: FxHashMap<Block, Block>,
    pub positions: Positions,
    /// The mask of each position that has been passed, as it was then.
    pub position_masks: RefCell<FxHashMap<Value, Operand>>,
    /// For each block.
    pub is_in_loop: Vec<bool>,
    pub is_checked: bool,
    pub frame_bytes: u32,
    /// For each block at which a strip can start or resume, its index in the strip's state.
    pub start_indices: FxHashMap<Block, usize>,
    /// By the same indices, the class of state in which a strip waits there.
    pub start_classes: Vec<u32>,
    /// Those that have been written so far, if the code leaves a trail.
    pub access_sites: RefCell<Vec<AccessSite>>,
    /// For the part that is being written.
    pub defined: RefCell<Vec<Option<Operand>>>,
}

pub struct Emitter<'f> {
    pub writer: Writer,
    analyses: &'f Analyses<'f>,
    pub lanes: u32,
    pub strip: Cell<Operand>,
    /// The address of the current strip's frame.
    pub frame: Cell<Operand>,
    /// [`Context::stop`].
    stop: Operand,
    pub block: Cell<Block>,
    /// The values that the current block has already reloaded, rematerialised or converted.
    pub block_cache: RefCell<FxHashMap<(Value, Representation), Operand>>,
}

impl<'f> Deref for Emitter<'f> {
    type Target = Analyses<'f>;

    fn deref(&self) -> &Self::Target {
        self.analyses
    }
}

/// How strips take their turns.
pub trait Schedule {
    /// Called at the start of each block.
    fn enter(&mut self, _: &Emitter<'_>, _: Block) {}

    /// Called for each edge that a strip takes without a suspension, in the LLVM block that takes it.
    fn pass(&mut self, _: &Emitter<'_>, _to: Block) {}

    /// Ends the block, by suspending the strip in a class of state to resume at the given block.
    fn suspend(&mut self, emitter: &Emitter<'_>, class: u32, resume: Option<Block>);
}

/// Returns the function whose body `write` makes of these blocks.
pub fn write_part<'f>(
    analyses: &'f Analyses<'f>,
    blocks: &[Block],
    write: impl FnOnce(&Emitter<'f>),
) -> Writer {
    let writer = Writer::new();
    let emitter = Emitter {
        stop: writer.load(Ty::POINTER, writer.offset(CONTEXT, offset_of!(Context, stop) as i64), 8),
        strip: Ty::I32.poison().into(),
        frame: ZEROS.into(),
        writer,
        analyses,
        lanes: analyses.function.lanes,
        block: Cell::default(),
        block_cache: RefCell::default(),
    };
    write(&emitter);
    // In another function, these names could stand for other values.
    let values = blocks.iter().flat_map(|&block| analyses.function[block].values());
    values.for_each(|value| analyses.defined.borrow_mut()[value.index()] = None);
    emitter.writer
}

impl Emitter<'_> {
    pub fn field(&self, ty: Ty, offset: usize) -> Operand {
        self.writer.load_invariant(ty, self.writer.offset(CONTEXT, offset as i64), ty.bits() / 8)
    }

    /// Returns `state` from the resume function, without running the remaining strips.
    pub fn leave(&self, state: u32, detail: u32) {
        self.writer.store(
            Ty::I32.constant(detail.into()),
            self.writer.offset(CONTEXT, offset_of!(Context, detail) as i64),
            4,
        );
        self.writer.line(format_args!("ret i32 {state}"));
    }

    pub fn labels(&self, blocks: &[Block]) -> FxHashMap<Block, Label> {
        blocks.iter().map(|&block| (block, self.writer.label())).collect()
    }

    /// The code that follows is for this strip.
    pub fn enter_strip(&self, strip: Operand) {
        let frames = self.field(Ty::POINTER, offset_of!(Context, frames));
        self.strip.set(strip);
        self.record_strip(strip);
        self.frame.set(self.writer.index(frames, self.writer.resize(strip, 64), self.frame_bytes));
    }

    /// Computes the values that all the workgroup's strips share.
    pub fn write_invariants(&self) {
        self.record_strip(Ty::I32.constant(0));
        self.invariants.values.iter().for_each(|&value| self.write_instruction(value));
    }

    /// As [`Self::write_invariants`] if `is_first`, the first call for a workgroup. Memory may have changed by a later
    /// call, so that gets the values from where the first saved them.
    pub fn write_or_reload_invariants(&self, is_first: Operand) {
        let writer = &self.writer;
        let saved = self.spills.saved_invariants();
        let first_slot = StripSets::waiting_at(self.start_classes.len());
        let values = self.if_else(is_first, BranchWeights::Likely, |is_first| {
            let sets = self.field(Ty::POINTER, offset_of!(Context, states));
            if is_first {
                self.write_invariants();
            }
            let pass = |(index, &value): (usize, &Value)| {
                let slot = writer.offset(sets, 8 * (first_slot + index) as i64);
                if !is_first {
                    return writer.load(self.kept_type(value), slot, 8);
                }
                let computed = self.defined.borrow()[value.index()].expect("it has just been written");
                writer.store(computed, slot, 8);
                computed
            };
            saved.iter().enumerate().map(pass).collect()
        });
        saved
            .iter()
            .zip(values)
            .for_each(|(value, either)| self.defined.borrow_mut()[value.index()] = Some(either));
    }

    pub fn write_blocks(
        &self,
        blocks: &[Block],
        labels: &FxHashMap<Block, Label>,
        schedule: &mut dyn Schedule,
    ) {
        let function = self.function;
        let writer = &self.writer;
        let mut incoming: FxHashMap<Value, Vec<(Operand, Label)>> = FxHashMap::default();
        for &block in blocks {
            let data = &function[block];
            writer.start(labels[&block]);
            self.block.set(block);
            self.block_cache.borrow_mut().clear();
            schedule.enter(self, block);
            data.phis.iter().for_each(|&phi| self.define(phi, writer.local(self.kept_type(phi))));
            for &value in data.body.iter().filter(|&&value| !self.invariants.contains(value)) {
                writer.end_block_if_long();
                self.write_instruction(value);
            }
            if let Some(&header) = self.polls.get(&block) {
                // Other strips run next, and any of them may see the request to stop.
                let yields = frames::suspension(function, block).is_some();
                if yields {
                    self.record_loop(block);
                }
                let stop = writer.load_volatile(Ty::I8, self.stop, 1);
                writer.require(writer.compare("icmp eq", stop, Ty::I8.constant(0)), || {
                    if !yields {
                        self.record_loop(block);
                    }
                    self.leave(state::STOPPED, function[header].origin)
                });
            }
            for &to in data.terminator.successors().iter().filter(|&&to| !function[to].phis.is_empty()) {
                let edge = function.edge_index(block, to);
                for &phi in &function[to].phis {
                    let representation = if self.uniformity.is_uniform(phi) {
                        Representation::Native
                    } else {
                        Representation::StoredVector
                    };
                    let arg = function[phi].args[edge];
                    // Zeros would cost the usual path a store for each register.
                    let arg = match function[arg].op == Op::Undefined && function.branches_rarely(block) {
                        true => Operand::named(self.kept_type(phi), "undef"),
                        false => writer.bitcast(self.value(arg, representation), self.kept_type(phi)),
                    };
                    incoming.entry(phi).or_default().push((arg, writer.current()));
                }
            }
            let suspension = frames::suspension(function, block);
            if suspension.is_none() {
                data.terminator.successors().iter().for_each(|&to| schedule.pass(self, to));
            }
            match (&data.terminator, suspension) {
                (&Terminator::Jump(resume), _) if self.parts.is_cut(block) => {
                    schedule.suspend(self, state::START, Some(resume))
                }
                (&Terminator::Jump(resume), Some(op)) => schedule.suspend(self, class_of(op), Some(resume)),
                (Terminator::Jump(to), None) => writer.jump(labels[to]),
                (&Terminator::Branch(condition, targets), _) => {
                    let weights = match function[condition].op {
                        Op::Preempt | Op::Rare => BranchWeights::Unlikely,
                        _ => BranchWeights::Unknown,
                    };
                    writer.branch(self.native(condition), weights, targets.map(|to| labels[&to]))
                }
                (Terminator::Return, _) => schedule.suspend(self, state::DONE, None),
                (&Terminator::Trap(trap), _) => {
                    self.record_trap(block);
                    self.leave(state::TRAPPED, trap)
                }
            }
        }
        for phi in blocks.iter().flat_map(|&block| &function[block].phis) {
            let result = self.defined.borrow()[phi.index()].expect("every block was written");
            writer.phi(labels[&function[*phi].block], result, incoming[phi].iter().copied());
        }
    }

    /// Whether `first` holds or else what `second` computes, which runs only then.
    pub fn either(&self, first: Operand, second: impl Fn() -> Operand) -> Operand {
        self.if_else(first, BranchWeights::Likely, |holds| {
            vec![if holds { Ty::BOOL.constant(1) } else { second() }]
        })[0]
    }

    /// As [`Writer::if_else`], and keeps what one arm computes out of the block's cache.
    pub fn if_else(
        &self,
        condition: Operand,
        weights: BranchWeights,
        arm: impl Fn(bool) -> Vec<Operand>,
    ) -> Vec<Operand> {
        self.writer.if_else(condition, weights, |taken| {
            let before = self.block_cache.take();
            let values = arm(taken);
            self.block_cache.replace(before);
            values
        })
    }
}
