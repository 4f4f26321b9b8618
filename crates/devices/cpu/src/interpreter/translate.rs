//! Turns a function into steps.

use coxa_ir::analysis::{DominatorTree, Uniformity};
use coxa_ir::{Binary, Block, Coherence, Function, Op, Scope, Space, Terminator, Type, Unary, Value, strips};
use coxa_workgroup::{Layout, state};
use rustc_hash::FxHashMap;

use super::slots::{self, Slots};
use super::step::{CacheLine, GROUP, LINE_BYTES, Operand, Step, StepFn, step_fn};
use super::{Interpreter, arithmetic, control, lanes, memory};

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
    output: Interpreter,
}

pub fn translate(function: &Function) -> Interpreter {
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
        output: Interpreter { steps: Vec::new(), constants: Vec::new(), resume_steps: vec![0], layout },
    };
    translator.finish()
}

impl Translator<'_> {
    fn finish(mut self) -> Interpreter {
        let function = self.function;
        self.push(step_fn::<control::Begin>(), &[], 0);
        for value in (0..function.insts.len() as u32).map(Value) {
            if let (Op::Input(input), Some(_)) = (function[value].op, self.slots.operands[value.index()]) {
                let (run, detail) = lanes::input(input).expect("whole waves have this input");
                self.define(value, run, &[], detail);
            }
        }
        let mut starts = vec![0; function.blocks.len()];
        let order = self.dominators.order.clone();
        let attempts = strips::lock_attempts(function);
        for (position, &block) in order.iter().enumerate() {
            starts[block.index()] = self.output.steps.len() as u32;
            for &value in &function[block].body {
                if attempts.contains_key(&value) {
                    self.yield_if_out_of_fuel();
                }
                self.instruction(value);
            }
            self.terminator(block, order.get(position + 1).copied());
        }
        for &jump in &self.jumps {
            let target = &mut self.output.steps[jump].detail;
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

    /// Arguments that are not given repeat the last.
    fn push(&mut self, run: StepFn, given: &[Operand], detail: u32) -> &mut Step {
        let args =
            std::array::from_fn(|index| given.get(index).or(given.last()).copied().unwrap_or_default());
        let result = Operand::default();
        let groups = self.wave_groups();
        let origin = self.origin;
        self.output.steps.push(Step { run, result, args, groups, detail, origin });
        self.output.steps.last_mut().expect("a step was just added")
    }

    fn compute(&mut self, result: Operand, run: StepFn, args: &[Operand]) {
        let step = self.push(run, args, 0);
        step.result = result;
        if result.stride == 0 {
            step.groups = 1;
        }
    }

    fn define(&mut self, value: Value, run: StepFn, args: &[Operand], detail: u32) {
        let result = self.operand(value);
        let groups = self.groups_of(value);
        let step = self.push(run, args, detail);
        (step.result, step.groups) = (result, groups);
    }

    fn operand(&mut self, value: Value) -> Operand {
        let function = self.function;
        self.slots.operands[value.index()]
            .unwrap_or_else(|| self.constant(function[value].ty, function.constant_of(value).unwrap_or(0)))
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        let lines = &mut self.output.constants;
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            let offset = (lines.len() * size_of::<CacheLine>()) as u32;
            let word = match ty {
                Type::Bool => bits.wrapping_neg(),
                Type::I64 => bits,
                _ => bits | bits << 32,
            };
            let count = slots::shape(ty, 0, true).0.div_ceil(LINE_BYTES);
            lines.extend((0..count).map(|_| CacheLine([word; 8])));
            Operand { offset, stride: 0, is_constant: true }
        })
    }

    /// Allocates a temporary, `used` bytes into the spare part of the frame.
    fn spare(&mut self, used: &mut u32, ty: Type, uniform: bool) -> Operand {
        let (bytes, stride) = slots::shape(ty, self.function.lanes, uniform);
        let offset = self.slots.frame_bytes + *used;
        *used += bytes.next_multiple_of(LINE_BYTES);
        self.spare_bytes = self.spare_bytes.max(*used);
        Operand { offset, stride, is_constant: false }
    }

    fn instruction(&mut self, value: Value) {
        let function = self.function;
        let inst = &function[value];
        self.origin = inst.origin;
        let args: Vec<Operand> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let from = inst.args.first().map_or(Type::Void, |&arg| function[arg].ty);
        match inst.op {
            Op::Unary(op @ (Unary::ZeroExtend | Unary::SignExtend)) if from == Type::Bool => {
                let set = if op == Unary::ZeroExtend { 1 } else { inst.ty.all_ones() };
                let args = [args[0], self.constant(inst.ty, set), self.constant(inst.ty, 0)];
                self.define(value, arithmetic_loop(Op::Select, from, inst.ty), &args, 0);
            }
            op if op.is_arithmetic() => self.define(value, arithmetic_loop(op, from, inst.ty), &args, 0),
            Op::Part(first) => {
                let plane_bytes = self.groups_of(inst.args[0]) * LINE_BYTES;
                let halves = [0, 1].map(|half| args[0].after((u32::from(first) + half) * plane_bytes));
                let pack = arithmetic_loop(Op::Binary(Binary::Pack), Type::I32, Type::I64);
                self.define(
                    value,
                    if inst.ty == Type::I64 { pack } else { lanes::copy(inst.ty) },
                    &halves,
                    0,
                );
            }
            Op::Load(access) => {
                let bytes = inst.ty.bytes();
                self.define(value, memory::load(access.space, bytes), &args, bytes / 4);
                if access.coherence == Coherence::Volatile {
                    self.push(step_fn::<memory::Polled>(), &[], 0);
                }
            }
            Op::Store(access) => self.store(value, access.space, &args),
            Op::Atomic(space, op) => {
                self.define(value, memory::atomic(space, inst.ty), &args, op as u32);
                self.push(step_fn::<memory::Polled>(), &[], 0);
            }
            Op::Fence(Scope::Workgroup) | Op::AwaitStores => {}
            Op::Fence(_) => _ = self.push(control::full_fence, &[], 0),
            Op::Release(_) => _ = self.push(control::release_fence, &[], 0),
            Op::Barrier => self.suspend(state::BARRIER),
            Op::Yield => self.suspend(state::YIELD),
            Op::Interrupt => _ = self.push(step_fn::<control::Interrupt>(), &[], 0),
            Op::Probe(number) => {
                let dwords = self.gather(&inst.args[2..], &args[2..]);
                let detail = u32::from(number) | (args.len() as u32 - 2) << 16 | (inst.ty.bytes() / 4) << 24;
                let args = [args[0], args[1], dwords];
                match inst.ty {
                    Type::Void => _ = self.push(step_fn::<control::Probe>(), &args, detail),
                    _ => self.define(value, step_fn::<control::Probe>(), &args, detail),
                }
            }
            Op::Clock => self.define(value, step_fn::<control::Clock>(), &[], 0),
            op => {
                let run = lanes::find(op, function.mask_type());
                self.define(value, run.unwrap_or_else(|| panic!("the interpreter has no `{op}`")), &args, 0);
            }
        }
    }

    fn store(&mut self, value: Value, space: Space, args: &[Operand]) {
        let function = self.function;
        let bytes = function.access_bytes(value);
        let stored = if bytes > 4 { self.gather(&function[value].args[2..], &args[2..]) } else { args[2] };
        self.push(memory::store(space, bytes), &[args[0], args[1], stored], bytes / 4);
    }

    /// Copies values into `Words`.
    fn gather(&mut self, parts: &[Value], sources: &[Operand]) -> Operand {
        let words = self.spare(&mut 0, Type::I32, false);
        let mut used = 0;
        for (&part, &source) in parts.iter().zip(sources) {
            let half = |op| arithmetic_loop(Op::Unary(op), Type::I64, Type::I32);
            let copies = match self.function[part].ty {
                Type::I64 => vec![half(Unary::Truncate), half(Unary::High)],
                ty => vec![lanes::copy(ty)],
            };
            for run in copies {
                let plane = self.spare(&mut used, Type::I32, false);
                self.compute(plane, run, &[source]);
            }
        }
        words
    }

    fn suspend(&mut self, class: u32) {
        let index = self.output.resume_steps.len() as u32;
        self.push(control::suspend, &[], class | index);
        self.output.resume_steps.push(self.output.steps.len() as u32);
        self.output.layout.state_origins.push(self.origin);
    }

    fn yield_if_out_of_fuel(&mut self) {
        let after_yield = self.output.steps.len() as u32 + 2;
        self.push(control::jump_or_yield::<{ control::POLL_COST }>, &[], after_yield);
        self.suspend(state::YIELD);
    }

    fn jump(&mut self, run: StepFn, args: &[Operand], to: Block) {
        self.jumps.push(self.output.steps.len());
        self.push(run, args, to.0);
    }

    fn terminator(&mut self, block: Block, next: Option<Block>) {
        match self.function[block].terminator {
            Terminator::Return => _ = self.push(control::suspend, &[], state::DONE),
            Terminator::Trap(index) => _ = self.push(control::trap, &[], index),
            Terminator::Jump(to) => self.edge(block, to, next),
            Terminator::Branch(condition, [if_true, if_false]) => {
                let condition = self.operand(condition);
                let (skip, first, last): (StepFn, _, _) = if next == Some(if_true) {
                    (control::branch::<true>, if_false, if_true)
                } else {
                    (control::branch::<false>, if_true, if_false)
                };
                let branch = self.output.steps.len();
                self.push(skip, &[condition], 0);
                self.edge(block, first, None);
                self.output.steps[branch].detail = self.output.steps.len() as u32;
                self.edge(block, last, next);
            }
        }
    }

    fn edge(&mut self, from: Block, to: Block, next: Option<Block>) {
        self.set_phis(from, to);
        if self.dominators.is_back_edge(from, to) {
            self.origin = self.function[to].origin;
            self.jump(control::jump_or_yield::<1>, &[], to);
            self.suspend(state::YIELD);
        }
        if next != Some(to) {
            self.jump(control::jump, &[], to);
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
            if arg == phi {
                continue;
            }
            if function[arg].op == Op::Phi && function[arg].block == to {
                let aside = self.spare(&mut used, ty, self.uniformity.is_uniform(arg));
                self.compute(aside, lanes::copy(ty), &[source]);
                source = aside;
            }
            copies.push((phi, source));
        }
        for (phi, source) in copies {
            self.define(phi, lanes::copy(function[phi].ty), &[source], 0);
        }
    }
}

fn arithmetic_loop(op: Op, from: Type, to: Type) -> StepFn {
    arithmetic::find(op, from, to)
        .unwrap_or_else(|| panic!("the interpreter has no `{op}` from {from} to {to}"))
}
