//! Writes the resume function: a loop over the strips, a dispatch on each strip's state, and the kernel's blocks.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses};
use coxa_ir::{Block, Function, Op, Terminator, Value};
use coxa_workgroup::{Context, Layout, register_file, state};
use rustc_hash::FxHashMap;

use super::frames::{self, SpillPlan};
use super::host::TRIPLE;
use super::prefetch::{self, HISTORY_BYTES};
use super::values::{Representation, stored_type};
use super::{Module, Options, RESUME_SYMBOL};
use crate::llvm::{BranchWeights, Label, Operand, Ty, Writer};

pub const CONTEXT: Operand = Operand::named(Ty::POINTER, "%context");
/// As many zeros as one lane can load. A load that must not happen reads them instead.
pub const ZEROS: Operand = Operand::named(Ty::POINTER, "@zeros");

pub struct Emitter<'f> {
    pub writer: Writer,
    pub function: &'f Function,
    pub options: &'f Options,
    pub uniformity: Uniformity,
    pub uses: Uses,
    pub spills: SpillPlan,
    pub prefetched: Vec<Value>,
    frame_bytes: u32,
    pub lanes: u32,
    pub strip: Operand,
    /// The address of the current strip's frame.
    pub frame: Operand,
    pub block: Cell<Block>,
    pub defined: RefCell<Vec<Option<Operand>>>,
    /// The values that the current block has already reloaded, rematerialised or converted.
    pub block_cache: RefCell<FxHashMap<(Value, Representation), Operand>>,
}

pub fn write(function: &Function, options: &Options) -> Module {
    let dominators = DominatorTree::new(function);
    let uniformity = Uniformity::new(function);
    let uses = Uses::new(function);
    let bytes_of = |value: Value| {
        let ty = stored_type(function, &uniformity, &options.host, value);
        (ty.bits() * ty.count()).div_ceil(8)
    };
    let spills = SpillPlan::new(function, &uniformity, &uses, &dominators.order, bytes_of);
    let prefetched = prefetch::select_accesses(function, &dominators, &uniformity, options);
    let mut frame_bytes = spills.frame_bytes + if prefetched.is_empty() { 0 } else { HISTORY_BYTES };
    if function.signature.is_fragment {
        assert_eq!(frame_bytes, 0, "a fragment's frame is its register file");
        frame_bytes = register_file::bytes(function.lanes);
    }
    let resumed = dominators.order.iter().filter(|&&block| frames::suspension(function, block).is_some());
    let starts: Vec<Block> = [Block::ENTRY]
        .into_iter()
        .chain(resumed.map(|&block| function[block].terminator.successors()[0]))
        .collect();
    let layout = Layout {
        lanes: function.lanes,
        frame_bytes,
        exchange_bytes: function.exchange_bytes,
        state_origins: starts.iter().map(|&block| function[block].origin).collect(),
        has_wave_syncs: function.contains(|op| op == Op::WaveSync),
    };
    let writer = Writer::new();
    let mut emitter = Emitter {
        strip: writer.local(Ty::I32),
        frame: ZEROS,
        writer,
        function,
        options,
        uniformity,
        uses,
        spills,
        prefetched,
        frame_bytes,
        lanes: function.lanes,
        block: Cell::default(),
        defined: RefCell::new(vec![None; function.insts.len()]),
        block_cache: RefCell::default(),
    };
    emitter.write_strip_loop(&dominators, &starts);
    let signature = format!(
        "define i32 @{RESUME_SYMBOL}(ptr align 64 dereferenceable({}) %context, i32 %first, i32 %end, i32 %limit) {}",
        size_of::<Context>(),
        options.host.function_attributes()
    );
    let preamble = format!(
        "target triple = \"{TRIPLE}\"\n@zeros = private constant [64 x i8] zeroinitializer, align 64\n"
    );
    Module { text: preamble + &emitter.writer.finish(&signature), layout }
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

    /// `starts` are the blocks at which a strip can resume, in the order of their indices in its state.
    fn write_strip_loop(&mut self, dominators: &DominatorTree, starts: &[Block]) {
        let writer = &self.writer;
        let [first, end, limit] = ["%first", "%end", "%limit"].map(|name| Operand::named(Ty::I32, name));
        let labels: Vec<Label> = self.function.blocks.iter().map(|_| writer.label()).collect();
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
        if starts.len() == 1 {
            writer.jump(labels[0]);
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
            let cases: String = starts
                .iter()
                .enumerate()
                .skip(1)
                .map(|(index, start)| format!(" i32 {index}, label {}", labels[start.index()]))
                .collect();
            writer.line(format_args!(
                "switch {}, label {} [{cases} ]",
                writer.with_constant("and", state, state::INDEX.into()),
                labels[0]
            ));
        }

        self.write_blocks(dominators, &labels, &mut |class, resume| {
            let index =
                resume.and_then(|resume| starts.iter().position(|&start| start == resume)).unwrap_or(0);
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
        dominators: &DominatorTree,
        labels: &[Label],
        suspend: &mut dyn FnMut(u32, Option<Block>),
    ) {
        let function = self.function;
        let writer = &self.writer;
        let mut incoming: FxHashMap<Value, Vec<(Operand, Label)>> = FxHashMap::default();
        for &block in &dominators.order {
            let data = &function[block];
            writer.start(labels[block.index()]);
            self.block.set(block);
            self.block_cache.borrow_mut().clear();
            data.phis.iter().for_each(|&phi| self.define(phi, writer.local(self.stored_type(phi))));
            if data.predecessors.iter().any(|&from| dominators.is_back_edge(from, block)) {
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
            for &to in data.terminator.successors() {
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
                (&Terminator::Jump(resume), Some(Op::Barrier)) => suspend(state::BARRIER, Some(resume)),
                (&Terminator::Jump(resume), Some(Op::WaveSync)) => suspend(state::WAVE_SYNC, Some(resume)),
                (&Terminator::Jump(resume), Some(_)) => suspend(state::YIELD, Some(resume)),
                (Terminator::Jump(to), None) => writer.jump(labels[to.index()]),
                (&Terminator::Branch(condition, targets), _) => {
                    let weights = if function[condition].op == Op::Preempt {
                        BranchWeights::Unlikely
                    } else {
                        BranchWeights::Unknown
                    };
                    writer.branch(self.native(condition), weights, targets.map(|to| labels[to.index()]))
                }
                (Terminator::Return, _) => suspend(state::DONE, None),
                (&Terminator::Trap(trap), _) => self.leave(state::TRAPPED, trap),
            }
        }
        for phi in function.blocks.iter().flat_map(|block| &block.phis) {
            let result = self.defined.borrow()[phi.index()].expect("every block was written");
            writer.phi(labels[function[*phi].block.index()], result, incoming[phi].iter().copied());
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
