//! Writes a function's blocks and arithmetic, once for each of a thread's lanes.

use std::cell::RefCell;
use std::ops::Range;

use coxa_ir::analysis::{DominatorTree, Uniformity, Uses};
use coxa_ir::threads::{Alignments, Threads};
use coxa_ir::{AccessFlags, Atomic, Function, Input, Op, Space, Terminator, Type, Unary, Value};
use rustc_hash::FxHashMap;

use crate::llvm::{BranchWeights, Label, Operand, Ty, Writer, arithmetic};

/// The parts of code generation that differ between kinds of GPU.
pub trait Machine {
    /// Returns each dword, or the one narrower value.
    fn load(&self, value: Value, access: AccessFlags, lane: usize) -> Vec<Operand>;

    fn store(&self, value: Value, access: AccessFlags, lane: usize);

    /// For an atomic: its pointer, whether it happens, and its `syncscope` in LLVM's syntax.
    fn atomic_place(&self, value: Value, space: Space, lane: usize) -> (Operand, Operand, &'static str);

    /// The metadata that follows an `atomicrmw`.
    fn atomic_hints(&self, _op: Atomic) -> &'static str {
        ""
    }

    /// Whether the GPU's atomic binary32 addition flushes denormals in that space.
    fn flushes_float_sums(&self, _space: Space) -> bool {
        false
    }

    /// Writes a fence, barrier, wave sync point, yield, preemption or interrupt.
    fn effect(&self, op: Op);

    /// Writes a math operation, a read of the clock, a ballot or a read of another lane.
    fn special(&self, value: Value, lane: usize) -> Operand;

    /// Writes a `Relayout` or a `MatrixProduct`, and returns the dwords of each of the thread's lanes.
    fn on_tensor_cores(&self, _value: Value) -> Vec<Vec<Operand>> {
        unreachable!("the kernel was not lifted for tensor cores")
    }

    fn lane_number(&self, lane: usize) -> Operand;

    /// Ends the block.
    fn trap(&self, index: u32);

    /// Runs before the thread returns.
    fn before_return(&self) {}

    /// Is given each float that is about to be converted to binary16, and returns the operand to convert.
    fn before_narrowing(&self, float: Operand) -> Operand {
        float
    }

    /// Writes a conversion from a float, if the GPU has a better way than LLVM's.
    fn to_integer(&self, _op: Unary, _float: Operand) -> Option<Operand> {
        None
    }

    /// Is called at each definition, and may spill the value.
    fn keep(&self, _value: Value, _operands: &[Operand]) {}

    /// Is called at each use, and reloads the value if it was spilled.
    fn recall(&self, _value: Value, _index: usize, defined: Operand) -> Operand {
        defined
    }
}

pub struct Emitter<'f, M> {
    pub writer: Writer,
    pub threads: &'f Threads,
    pub function: &'f Function,
    pub uniformity: Uniformity,
    pub uses: Uses,
    pub alignments: Alignments,
    pub machine: M,
    /// By value and lane. A uniform value has only lane 0, and a load of several dwords an operand for each.
    defined: RefCell<FxHashMap<(Value, usize), Vec<Operand>>>,
}

impl<'f, M> Emitter<'f, M>
where
    Self: Machine,
{
    /// `zeros` lists the offsets of arguments, each with how many of its low bits are zero.
    pub fn new(writer: Writer, threads: &'f Threads, zeros: &[(u32, u8)], machine: M) -> Self {
        let function = &threads.function;
        Self {
            writer,
            threads,
            function,
            uniformity: Uniformity::new(function),
            uses: Uses::new(function),
            alignments: Alignments::new(function, zeros),
            machine,
            defined: RefCell::default(),
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Value, Input)> {
        (0..).zip(&self.function.insts).filter_map(|(index, inst)| match inst.op {
            Op::Input(input) => Some((Value(index), input)),
            _ => None,
        })
    }

    pub fn type_of(&self, value: Value) -> Ty {
        Ty::integer(self.function[value].ty.bits())
    }

    fn all_lanes(&self) -> Range<usize> {
        0..self.threads.lanes as usize
    }

    /// The lanes for which a value has an operand of its own.
    pub fn lanes_of(&self, value: Value) -> Range<usize> {
        if self.uniformity.is_uniform(value) { 0..1 } else { self.all_lanes() }
    }

    pub fn define(&self, value: Value, in_lane: impl Fn(usize) -> Vec<Operand>) {
        for lane in self.lanes_of(value) {
            let operands = in_lane(lane);
            self.keep(value, &operands);
            self.defined.borrow_mut().insert((value, lane), operands);
        }
    }

    pub fn get(&self, value: Value, lane: usize) -> Operand {
        match self.function[value].op {
            Op::Const(bits) => self.type_of(value).constant(bits),
            Op::Undefined => self.type_of(value).constant(0),
            _ => self.operand(value, lane, 0),
        }
    }

    pub fn args(&self, value: Value, lane: usize) -> Vec<Operand> {
        self.function[value].args.iter().map(|&arg| self.get(arg, lane)).collect()
    }

    /// Each dword that a store writes, or its one narrower value.
    pub fn stored_dwords(&self, store: Value, lane: usize) -> Vec<Operand> {
        let split = |&stored: &Value| match (self.function[stored].ty, self.get(stored, lane)) {
            (Type::I64, whole) => vec![self.writer.resize(whole, 32), self.writer.high_half(whole)],
            (_, whole) => vec![whole],
        };
        self.function[store].args[2..].iter().flat_map(split).collect()
    }

    fn operand(&self, value: Value, lane: usize, index: usize) -> Operand {
        let defined = self.defined.borrow()[&(value, lane.min(self.lanes_of(value).end - 1))][index];
        self.recall(value, index, defined)
    }

    pub fn write_blocks(&self) {
        let function = self.function;
        let writer = &self.writer;
        let dominators = DominatorTree::new(self.function);
        let labels: Vec<Label> = function.blocks.iter().map(|_| writer.label()).collect();
        let with_lanes = |&phi: &Value| self.lanes_of(phi).map(move |lane| (phi, lane));
        let mut incoming = FxHashMap::<(Value, usize), Vec<(Operand, Label)>>::default();
        writer.jump(labels[0]);
        for &block in &dominators.order {
            let data = &function[block];
            writer.start(labels[block.index()]);
            data.phis.iter().for_each(|&phi| self.define(phi, |_| vec![writer.local(self.type_of(phi))]));
            data.body.iter().for_each(|&value| self.write_instruction(value));
            for &to in data.terminator.successors() {
                let edge = function.edge_index(block, to);
                for (phi, lane) in function[to].phis.iter().flat_map(with_lanes) {
                    let operand = self.get(function[phi].args[edge], lane);
                    incoming.entry((phi, lane)).or_default().push((operand, writer.current()));
                }
            }
            match data.terminator {
                Terminator::Jump(to) => writer.jump(labels[to.index()]),
                Terminator::Branch(condition, targets) => writer.branch(
                    self.get(condition, 0),
                    BranchWeights::Unknown,
                    targets.map(|to| labels[to.index()]),
                ),
                Terminator::Return => {
                    self.before_return();
                    writer.line(format_args!("ret void"));
                }
                Terminator::Trap(trap) => self.trap(trap),
            }
        }
        for &block in &dominators.order {
            for key in function[block].phis.iter().flat_map(with_lanes) {
                writer.phi(
                    labels[block.index()],
                    self.defined.borrow()[&key][0],
                    incoming[&key].iter().copied(),
                );
            }
        }
    }

    fn write_instruction(&self, value: Value) {
        match self.function[value].op {
            Op::Load(access) => self.define(value, |lane| self.load(value, access, lane)),
            Op::Store(access) => self.all_lanes().for_each(|lane| self.store(value, access, lane)),
            Op::Atomic(space, op) => self.define(value, |lane| vec![self.atomic(value, space, op, lane)]),
            Op::Relayout(_) | Op::MatrixProduct(_) => {
                let lanes = self.on_tensor_cores(value);
                self.define(value, |lane| lanes[lane].clone());
            }
            Op::AwaitStores => {}
            op if op.has_effect() => self.effect(op),
            _ => self.define(value, |lane| vec![self.compute(value, lane)]),
        }
    }

    fn compute(&self, value: Value, lane: usize) -> Operand {
        let inst = &self.function[value];
        let writer = &self.writer;
        match inst.op {
            Op::Part(first) => {
                let dword = |index: u8| self.operand(inst.args[0], lane, usize::from(first + index));
                if inst.ty == Type::I64 { writer.pack(dword(0), dword(1)) } else { dword(0) }
            }
            Op::Math(_) | Op::Clock | Op::Ballot | Op::ReadLane | Op::Shuffle => self.special(value, lane),
            Op::LocalAny(_) => {
                let holds = |lane| self.get(inst.args[0], lane);
                self.all_lanes().skip(1).fold(holds(0), |any, lane| writer.binary("or", any, holds(lane)))
            }
            Op::LaneBit => {
                let mask = self.get(inst.args[0], lane);
                writer.resize(
                    writer.binary("lshr", mask, writer.resize(self.lane_number(lane), mask.ty.bits())),
                    1,
                )
            }
            op @ Op::Unary(Unary::FloatConvert) if inst.ty == Type::I16 => {
                arithmetic(writer, op, inst.ty, &[self.before_narrowing(self.get(inst.args[0], lane))])
            }
            op @ Op::Unary(kind @ (Unary::FloatToSigned | Unary::FloatToUnsigned)) => {
                let float = self.get(inst.args[0], lane);
                self.to_integer(kind, float).unwrap_or_else(|| arithmetic(writer, op, inst.ty, &[float]))
            }
            op => {
                assert!(
                    op.is_arithmetic(),
                    "`{}` is left after the change to threads",
                    self.function.line(value)
                );
                arithmetic(writer, op, inst.ty, &self.args(value, lane))
            }
        }
    }
}
