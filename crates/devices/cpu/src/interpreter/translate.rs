//! Turns a function into bytecode.

use coxa_ir::analysis::{DominatorTree, Uniformity};
use coxa_ir::{
    Binary, Block, Coherence, Compare, Function, Op, Scope, Space, Terminator, Type, Unary, Value, strips,
};
use coxa_workgroup::{Layout, state};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bytecode::{self, Bytecode, Instruction, Kind};
use super::lanes;
use super::slots::{self, Slots};
use super::step::{Base, GROUP, LINE_BYTES, Operand};

struct Translator<'f> {
    function: &'f Function,
    dominators: DominatorTree,
    uniformity: Uniformity,
    slots: Slots,
    /// The most bytes that any step needs, after the slots, for temporaries.
    spare_bytes: u32,
    constants: FxHashMap<(Type, u64), Operand>,
    /// The steps whose `detail` is still a block's index.
    jumps: Vec<usize>,
    origin: u32,
    constant_bytes: u32,
    /// A fragment's writes to registers, which are made together when it returns.
    writes: Vec<(u16, Value)>,
    output: Bytecode,
}

/// Takes a function of whole waves, in which every `Math` operation is expanded. If it is a fragment, it must be a
/// single block of machine code.
pub fn translate(function: &Function) -> Bytecode {
    let dominators = DominatorTree::new(function);
    let uniformity = Uniformity::new(function);
    let origin = function.signature.entry;
    let layout = Layout { lanes: function.lanes, state_origins: vec![origin], ..Layout::default() };
    let translator = Translator {
        function,
        slots: slots::assign(function, &dominators, &uniformity),
        dominators,
        uniformity,
        spare_bytes: 0,
        constants: FxHashMap::default(),
        jumps: Vec::new(),
        origin,
        constant_bytes: 0,
        writes: Vec::new(),
        output: Bytecode { resume_steps: vec![0], layout, ..Bytecode::default() },
    };
    translator.finish()
}

impl Translator<'_> {
    fn finish(mut self) -> Bytecode {
        let function = self.function;
        self.output.instructions.reserve(function.insts.len());
        let is_whole = !function.signature.is_fragment;
        if is_whole {
            self.push(Kind::Begin, &[], 0);
        }
        for value in (0..function.insts.len() as u32).map(Value) {
            if let (Op::Input(input), Some(_)) = (function[value].op, self.slots.operands[value.index()]) {
                let (_, detail) = lanes::input(input).expect("whole waves have this input");
                self.define(value, Kind::Input(input), &[], detail);
            }
        }
        let mut starts = vec![0; function.blocks.len()];
        let order = self.dominators.order.clone();
        let attempts = if is_whole { strips::lock_attempts(function) } else { FxHashMap::default() };
        for (position, &block) in order.iter().enumerate() {
            starts[block.index()] = self.output.instructions.len() as u32;
            for &value in &function[block].body {
                if attempts.contains_key(&value) {
                    self.yield_if_out_of_fuel();
                }
                self.instruction(value);
            }
            self.terminator(block, order.get(position + 1).copied());
        }
        for &jump in &self.jumps {
            let target = &mut self.output.instructions[jump].detail;
            *target = starts[*target as usize];
        }
        self.output.layout.frame_bytes = self.slots.frame_bytes + self.spare_bytes;
        self.output
    }

    fn wave_groups(&self) -> u32 {
        self.function.lanes / GROUP as u32
    }

    fn groups_of(&self, value: Value) -> u32 {
        if self.uniformity.is_uniform(value) { 1 } else { self.wave_groups() }
    }

    fn push(&mut self, kind: Kind, args: &[Operand], detail: u32) -> &mut Instruction {
        let result = Operand::default();
        let groups = self.wave_groups() as u8;
        let origin = self.origin;
        let instructions = &mut self.output.instructions;
        instructions.push(Instruction {
            kind,
            result,
            args: SmallVec::from_slice(args),
            groups,
            detail,
            origin,
        });
        instructions.last_mut().expect("one was just added")
    }

    fn compute(&mut self, result: Operand, kind: Kind, args: &[Operand]) {
        let step = self.push(kind, args, 0);
        step.result = result;
        if result.stride == 0 {
            step.groups = 1;
        }
    }

    fn define(&mut self, value: Value, kind: Kind, args: &[Operand], detail: u32) {
        let result = self.operand(value);
        let groups = self.groups_of(value) as u8;
        let step = self.push(kind, args, detail);
        (step.result, step.groups) = (result, groups);
    }

    fn operand(&mut self, value: Value) -> Operand {
        let function = self.function;
        self.slots.operands[value.index()]
            .unwrap_or_else(|| self.constant(function[value].ty, function.constant_of(value).unwrap_or(0)))
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            let offset = self.constant_bytes;
            self.constant_bytes += bytecode::lines_for(ty) * LINE_BYTES;
            self.output.constants.push((ty, bits));
            Operand { offset, stride: 0, base: Base::Constants }
        })
    }

    /// Allocates a temporary, `used` bytes into the spare part of the frame.
    fn spare(&mut self, used: &mut u32, ty: Type, uniform: bool) -> Operand {
        let (bytes, stride) = slots::shape(ty, self.function.lanes, uniform);
        let offset = self.slots.frame_bytes + *used;
        *used += bytes.next_multiple_of(LINE_BYTES);
        self.spare_bytes = self.spare_bytes.max(*used);
        Operand { offset, stride, base: Base::Frame }
    }

    fn instruction(&mut self, value: Value) {
        let function = self.function;
        let inst = &function[value];
        self.origin = inst.origin;
        let args: SmallVec<[Operand; 4]> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let from = inst.args.first().map_or(Type::Void, |&arg| function[arg].ty);
        match inst.op {
            Op::Unary(op @ (Unary::ZeroExtend | Unary::SignExtend)) if from == Type::Bool => {
                let set = if op == Unary::ZeroExtend { 1 } else { inst.ty.all_ones() };
                let args = [args[0], self.constant(inst.ty, set), self.constant(inst.ty, 0)];
                self.define(value, Kind::Arithmetic(Op::Select, from, inst.ty), &args, 0);
            }
            op if op.is_arithmetic() => self.define(value, Kind::Arithmetic(op, from, inst.ty), &args, 0),
            Op::Part(first) => {
                let plane_bytes = self.groups_of(inst.args[0]) * LINE_BYTES;
                let halves = [0, 1].map(|half| args[0].after((u32::from(first) + half) * plane_bytes));
                let pack = Kind::Arithmetic(Op::Binary(Binary::Pack), Type::I32, Type::I64);
                self.define(value, if inst.ty == Type::I64 { pack } else { Kind::Copy(inst.ty) }, &halves, 0);
            }
            Op::Load(access) => {
                let bytes = inst.ty.bytes();
                self.define(value, Kind::Load(access.space, bytes as u8), &args, bytes / 4);
                if access.coherence == Coherence::Volatile {
                    self.push(Kind::Polled, &[], 0);
                }
            }
            Op::Store(access) => self.store(value, access.space, &args),
            Op::Atomic(space, op) => {
                self.define(value, Kind::Atomic(space, inst.ty), &args, op as u32);
                self.push(Kind::Polled, &[], 0);
            }
            Op::Fence(Scope::Workgroup) | Op::AwaitStores => {}
            Op::Fence(_) => _ = self.push(Kind::FullFence, &[], 0),
            Op::Release(_) => _ = self.push(Kind::ReleaseFence, &[], 0),
            Op::Barrier => self.suspend(state::BARRIER),
            Op::Yield => self.suspend(state::YIELD),
            Op::Interrupt => _ = self.push(Kind::Interrupt, &[], 0),
            Op::Probe(number) => {
                let dwords = self.gather(&inst.args[2..], &args[2..]);
                let detail = u32::from(number) | (args.len() as u32 - 2) << 16 | (inst.ty.bytes() / 4) << 24;
                let args = [args[0], args[1], dwords];
                match inst.ty {
                    Type::Void => _ = self.push(Kind::Probe, &args, detail),
                    _ => self.define(value, Kind::Probe, &args, detail),
                }
            }
            Op::Screen(question) => {
                self.define(value, Kind::Screen(function[inst.args[1]].ty), &args, question.0)
            }
            Op::Rare => {
                let args = [args[0], self.constant(Type::I32, 0)];
                self.define(value, Kind::Arithmetic(Op::Compare(Compare::NotEqual), from, inst.ty), &args, 0);
            }
            Op::Count(counter) => _ = self.push(Kind::Count, &args, counter),
            Op::Position => _ = self.push(Kind::Position, &args, 0),
            Op::Clock => self.define(value, Kind::Clock, &[], 0),
            // Its slot is the register itself.
            Op::ReadRegister(_) => {}
            Op::WriteRegister(number) => self.writes.push((number, inst.args[0])),
            op => self.define(value, Kind::AcrossLanes(op, function.mask_type()), &args, 0),
        }
    }

    /// They are a parallel copy, so a register that another takes its value from is first copied to a temporary.
    fn write_registers(&mut self) {
        let writes = std::mem::take(&mut self.writes);
        let is_written = |number: u16| writes.iter().any(|&(written, _)| written == number);
        let mut copies = Vec::new();
        let mut used = 0;
        for &(number, value) in &writes {
            let register = slots::register(number, self.function.lanes);
            let mut source = self.operand(value);
            if source == register {
                continue;
            }
            if matches!(self.function[value].op, Op::ReadRegister(read) if is_written(read)) {
                let aside = self.spare(&mut used, Type::I32, source.stride == 0);
                self.compute(aside, Kind::Copy(Type::I32), &[source]);
                source = aside;
            }
            copies.push((register, source));
        }
        for (register, source) in copies {
            self.compute(register, Kind::Copy(Type::I32), &[source]);
        }
    }

    fn store(&mut self, value: Value, space: Space, args: &[Operand]) {
        let function = self.function;
        let bytes = function.access_bytes(value);
        let stored = if bytes > 4 { self.gather(&function[value].args[2..], &args[2..]) } else { args[2] };
        self.push(Kind::Store(space, bytes as u8), &[args[0], args[1], stored], bytes / 4);
    }

    /// Copies values into `Words`.
    fn gather(&mut self, parts: &[Value], sources: &[Operand]) -> Operand {
        let words = self.spare(&mut 0, Type::I32, false);
        let mut used = 0;
        for (&part, &source) in parts.iter().zip(sources) {
            let half = |op| Kind::Arithmetic(Op::Unary(op), Type::I64, Type::I32);
            let copies = match self.function[part].ty {
                Type::I64 => vec![half(Unary::Truncate), half(Unary::High)],
                ty => vec![Kind::Copy(ty)],
            };
            for kind in copies {
                let plane = self.spare(&mut used, Type::I32, false);
                self.compute(plane, kind, &[source]);
            }
        }
        words
    }

    fn suspend(&mut self, class: u32) {
        debug_assert!(!self.function.signature.is_fragment, "a fragment has nowhere to resume");
        let index = self.output.resume_steps.len() as u32;
        self.push(Kind::Suspend, &[], class | index);
        self.output.resume_steps.push(self.output.instructions.len() as u32);
        self.output.layout.state_origins.push(self.origin);
    }

    fn yield_if_out_of_fuel(&mut self) {
        let after_yield = self.output.instructions.len() as u32 + 2;
        self.push(Kind::JumpOrYield(true), &[], after_yield);
        self.suspend(state::YIELD);
    }

    fn jump(&mut self, kind: Kind, args: &[Operand], to: Block) {
        self.jumps.push(self.output.instructions.len());
        self.push(kind, args, to.0);
    }

    fn terminator(&mut self, block: Block, next: Option<Block>) {
        match self.function[block].terminator {
            Terminator::Return => {
                self.write_registers();
                self.push(Kind::Suspend, &[], state::DONE);
            }
            Terminator::Trap(index) => _ = self.push(Kind::Trap, &[], index),
            Terminator::Jump(to) => self.edge(block, to, next),
            Terminator::Branch(condition, [if_true, if_false]) => {
                let condition = self.operand(condition);
                let (skip, first, last) = if next == Some(if_true) {
                    (Kind::JumpIf(true), if_false, if_true)
                } else {
                    (Kind::JumpIf(false), if_true, if_false)
                };
                let branch = self.output.instructions.len();
                self.push(skip, &[condition], 0);
                self.edge(block, first, None);
                self.output.instructions[branch].detail = self.output.instructions.len() as u32;
                self.edge(block, last, next);
            }
        }
    }

    fn edge(&mut self, from: Block, to: Block, next: Option<Block>) {
        self.set_phis(from, to);
        // A fragment cannot be suspended. Its loops are inside one instruction, and soon end.
        if self.dominators.is_back_edge(from, to) && !self.function.signature.is_fragment {
            self.origin = self.function[to].origin;
            self.jump(Kind::JumpOrYield(false), &[], to);
            self.suspend(state::YIELD);
        }
        if next != Some(to) {
            self.jump(Kind::Jump, &[], to);
        }
    }

    /// Phis are a parallel copy, so a phi that another one reads is first copied to a temporary.
    fn set_phis(&mut self, from: Block, to: Block) {
        let function = self.function;
        let edge = function.edge_index(from, to);
        let mut copies = Vec::new();
        let mut used = 0;
        for &phi in &function[to].phis {
            let arg = function[phi].args[edge];
            let ty = function[phi].ty;
            let mut source = self.operand(arg);
            if arg == phi || function[arg].op == Op::Undefined && function.branches_rarely(from) {
                continue;
            }
            if function[arg].op == Op::Phi && function[arg].block == to {
                let aside = self.spare(&mut used, ty, self.uniformity.is_uniform(arg));
                self.compute(aside, Kind::Copy(ty), &[source]);
                source = aside;
            }
            copies.push((phi, source));
        }
        for (phi, source) in copies {
            self.define(phi, Kind::Copy(function[phi].ty), &[source], 0);
        }
    }
}
