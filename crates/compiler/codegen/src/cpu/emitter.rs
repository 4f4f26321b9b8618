//! Writes the function for one part of a kernel: a loop over the strips, a dispatch on each strip's state, and the
//! part's blocks.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ops::Deref;

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses};
use coxa_ir::{Block, Function, Op, Terminator, Value};
use coxa_workgroup::{Context, state};
use rustc_hash::FxHashMap;

use super::Options;
use super::frames::{self, SpillPlan};
use super::parts::Parts;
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
    pub prefetched: Vec<Value>,
    pub frame_bytes: u32,
    /// For each block at which a strip can start or resume, its index in the strip's state.
    pub start_indices: FxHashMap<Block, usize>,
    /// For the part that is being written.
    pub defined: RefCell<Vec<Option<Operand>>>,
}

pub struct Emitter<'f> {
    pub writer: Writer,
    analyses: &'f Analyses<'f>,
    pub lanes: u32,
    pub strip: Operand,
    /// The address of the current strip's frame.
    pub frame: Operand,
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

/// Writes the body of a [`coxa_workgroup::ResumeFn`] for these blocks, which are in reverse postorder. A strip that
/// goes on in another part is left in a state of the class [`state::START`].
pub fn write_part<'f>(analyses: &'f Analyses<'f>, blocks: &[Block]) -> Writer {
    let writer = Writer::new();
    let mut emitter = Emitter {
        strip: writer.local(Ty::I32),
        frame: ZEROS,
        writer,
        analyses,
        lanes: analyses.function.lanes,
        block: Cell::default(),
        block_cache: RefCell::default(),
    };
    emitter.write_strip_loop(blocks);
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

    fn write_strip_loop(&mut self, blocks: &[Block]) {
        let writer = &self.writer;
        let start_indices = &self.analyses.start_indices;
        let [first, end, limit] = ["%first", "%end", "%limit"].map(|name| Operand::named(Ty::I32, name));
        let labels: FxHashMap<Block, Label> = blocks.iter().map(|&block| (block, writer.label())).collect();
        // Any other block comes after a start that leads to it.
        let first_start = labels[&blocks[0]];
        let entry = writer.current();
        let [top, dispatch, next, done] = [(); 4].map(|()| writer.label());
        let least = writer.local(Ty::I32);
        let reached = writer.local(Ty::I32);
        writer.jump(top);
        writer.start(top);
        let mut arrivals = Vec::new();
        let mut state_slot = None;
        let strip = writer.resize(self.strip, 64);
        self.frame =
            writer.index(self.field(Ty::POINTER, offset_of!(Context, frames)), strip, self.frame_bytes);
        if start_indices.len() == 1 {
            writer.jump(first_start);
        } else {
            let slot = *state_slot.insert(writer.index(
                self.field(Ty::POINTER, offset_of!(Context, states)),
                strip,
                4,
            ));
            let state = writer.load(Ty::I32, slot, 4);
            writer.branch(writer.compare("icmp ult", state, limit), BranchWeights::Likely, [dispatch, next]);
            arrivals.push((state, top));
            writer.start(dispatch);
            let case =
                |block: &Block| Some(format!(" i32 {}, label {}", start_indices.get(block)?, labels[block]));
            let cases: String = blocks[1..].iter().filter_map(case).collect();
            writer.line(format_args!(
                "switch {}, label {} [{cases} ]",
                writer.with_constant("and", state, state::INDEX.into()),
                first_start
            ));
        }

        self.write_blocks(blocks, &labels, &mut |class, resume| {
            let index = resume.map_or(0, |resume| start_indices[&resume]);
            arrivals.push((Ty::I32.constant(u64::from(class) + index as u64), self.writer.current()));
            self.writer.jump(next);
        });

        let writer = &self.writer;
        writer.start(next);
        let reached = if arrivals.is_empty() { Ty::I32.constant(state::DONE.into()) } else { reached };
        if !arrivals.is_empty() {
            writer.phi(next, reached, arrivals);
        }
        if let Some(slot) = state_slot {
            writer.store(reached, slot, 4);
        }
        let lower = if state_slot.is_some() { writer.intrinsic("umin", &[least, reached]) } else { least };
        let following = writer.with_constant("add", self.strip, 1);
        writer.branch(writer.compare("icmp ult", following, end), BranchWeights::Likely, [top, done]);
        writer.phi(top, self.strip, [(first, entry), (following, next)]);
        writer.phi(top, least, [(Ty::I32.constant(state::DONE.into()), entry), (lower, next)]);
        writer.start(done);
        writer.line(format_args!("ret {lower}"));
    }

    /// `suspend` writes the code that suspends a strip in a class of state, to resume at the given block.
    fn write_blocks(
        &self,
        blocks: &[Block],
        labels: &FxHashMap<Block, Label>,
        suspend: &mut dyn FnMut(u32, Option<Block>),
    ) {
        let function = self.function;
        let writer = &self.writer;
        let mut incoming: FxHashMap<Value, Vec<(Operand, Label)>> = FxHashMap::default();
        for &block in blocks {
            let data = &function[block];
            writer.start(labels[&block]);
            self.block.set(block);
            self.block_cache.borrow_mut().clear();
            data.phis.iter().for_each(|&phi| self.define(phi, writer.local(self.stored_type(phi))));
            if data.predecessors.iter().any(|&from| self.dominators.is_back_edge(from, block)) {
                let stop =
                    writer.load_volatile(Ty::I8, self.field(Ty::POINTER, offset_of!(Context, stop)), 1);
                writer.require(writer.compare("icmp eq", stop, Ty::I8.constant(0)), || {
                    self.leave(state::STOPPED, data.origin)
                });
            }
            for &value in &data.body {
                writer.end_block_if_long();
                self.write_instruction(value);
            }
            for &to in data.terminator.successors().iter().filter(|&&to| !function[to].phis.is_empty()) {
                let edge = function.edge_index(block, to);
                for &phi in &function[to].phis {
                    let representation = if self.uniformity.is_uniform(phi) {
                        Representation::Native
                    } else {
                        Representation::StoredVector
                    };
                    incoming
                        .entry(phi)
                        .or_default()
                        .push((self.value(function[phi].args[edge], representation), writer.current()));
                }
            }
            match (&data.terminator, frames::suspension(function, block)) {
                (&Terminator::Jump(resume), _) if self.parts.is_cut(block) => {
                    suspend(state::START, Some(resume))
                }
                (&Terminator::Jump(resume), Some(Op::Barrier)) => suspend(state::BARRIER, Some(resume)),
                (&Terminator::Jump(resume), Some(Op::WaveSync)) => suspend(state::WAVE_SYNC, Some(resume)),
                (&Terminator::Jump(resume), Some(_)) => suspend(state::YIELD, Some(resume)),
                (Terminator::Jump(to), None) => writer.jump(labels[to]),
                (&Terminator::Branch(condition, targets), _) => {
                    let weights = if function[condition].op == Op::Preempt {
                        BranchWeights::Unlikely
                    } else {
                        BranchWeights::Unknown
                    };
                    writer.branch(self.native(condition), weights, targets.map(|to| labels[&to]))
                }
                (Terminator::Return, _) => suspend(state::DONE, None),
                (&Terminator::Trap(trap), _) => self.leave(state::TRAPPED, trap),
            }
        }
        for phi in blocks.iter().flat_map(|&block| &function[block].phis) {
            let result = self.defined.borrow()[phi.index()].expect("every block was written");
            writer.phi(labels[&function[*phi].block], result, incoming[phi].iter().copied());
        }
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
