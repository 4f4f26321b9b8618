//! Finds each value in the form that its user needs, and computes those that touch no memory.

use std::mem::offset_of;

use coxa_ir::analysis::Uniformity;
use coxa_ir::{Binary, Function, Input, Op, Scope, Type, Unary, Value};
use coxa_workgroup::{Context, PHASE_STEP, Service};

use super::Host;
use super::frames::Home;
use super::sweep::{CONTEXT, Emitter};
use crate::llvm::{Operand, Ty, arithmetic};

/// A strip yields at about one `Preempt` in this many.
const TURN_ROUNDS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// As it is kept: a scalar if it is uniform.
    Own,
    /// As it would be kept if it were varying.
    StoredVector,
    /// The same, but a boolean's lanes are `i1`.
    Vector,
    /// Whether a boolean holds in every lane.
    All,
}

pub fn stored_type(function: &Function, uniformity: &Uniformity, host: &Host, value: Value) -> Ty {
    match function[value].ty {
        ty if uniformity.is_uniform(value) => Ty::integer(ty.bits()),
        Type::Bool => Ty::integer(host.mask_bits()).times(function.lanes),
        ty => Ty::integer(ty.bits()).times(function.lanes),
    }
}

impl Emitter<'_> {
    pub fn stored_type(&self, value: Value) -> Ty {
        stored_type(self.function, &self.uniformity, &self.options.host, value)
    }

    pub fn own(&self, value: Value) -> Operand {
        self.value(value, Form::Own)
    }

    pub fn vector(&self, value: Value) -> Operand {
        self.value(value, Form::Vector)
    }

    pub fn value(&self, value: Value, form: Form) -> Operand {
        if let Some(&known) = self.at_hand.borrow().get(&(value, form)) {
            return known;
        }
        let (writer, boolean) = (&self.writer, self.function[value].ty == Type::Bool);
        let operand = match (form, self.homes.of(value)) {
            (Form::Own, Home::Recomputed) => self.recompute(value),
            (Form::Own, Home::Frame(offset))
                if !self.homes.reaches(self.function, value, self.block.get()) =>
            {
                writer.load(
                    self.stored_type(value),
                    writer.offset(self.frame, offset.into()),
                    alignment(offset),
                )
            }
            (Form::Own, _) => {
                return self.defined.borrow()[value.index()].expect("definitions come before uses");
            }
            (Form::All, _) => self.all(self.condition(value)),
            (Form::StoredVector, _) if boolean => writer.splat(self.widen_mask(self.own(value)), self.lanes),
            (Form::Vector, _) if boolean => self.narrow_mask(self.value(value, Form::StoredVector)),
            _ => writer.splat(self.own(value), self.lanes),
        };
        self.at_hand.borrow_mut().insert((value, form), operand);
        operand
    }

    pub fn widen_mask(&self, mask: Operand) -> Operand {
        let ty = mask.ty.with_bits(self.options.host.mask_bits());
        mask.as_constant()
            .map_or_else(|| self.writer.cast("sext", mask, ty), |bits| ty.constant((bits & 1).wrapping_neg()))
    }

    pub fn narrow_mask(&self, mask: Operand) -> Operand {
        match mask.as_constant() {
            Some(bits) => mask.ty.with_bits(1).constant(bits & 1),
            None if mask.ty.bits() == 1 => mask,
            None => self.writer.compare("icmp slt", mask, mask.ty.constant(0)),
        }
    }

    /// A vector of `i1`, as an integer.
    pub fn bits_of(&self, mask: Operand) -> Operand {
        let ty = Ty::integer(mask.ty.count());
        mask.as_constant()
            .map_or_else(|| self.writer.bitcast(mask, ty), |bits| ty.constant((bits & 1).wrapping_neg()))
    }

    pub fn any(&self, mask: Operand) -> Operand {
        self.test_lanes(mask, "icmp ne", 0)
    }

    pub fn all(&self, mask: Operand) -> Operand {
        self.test_lanes(mask, "icmp eq", u64::MAX)
    }

    fn test_lanes(&self, mask: Operand, op: &str, against: u64) -> Operand {
        match mask.as_constant() {
            Some(bits) => Ty::BOOL.constant(bits),
            None if mask.ty.lanes.is_none() => mask,
            None => {
                self.writer.compare(op, self.bits_of(mask), Ty::integer(mask.ty.count()).constant(against))
            }
        }
    }

    /// A boolean as `i1`, or a vector of them if it varies.
    pub fn condition(&self, value: Value) -> Operand {
        if self.uniformity.is_uniform(value) { self.own(value) } else { self.vector(value) }
    }

    pub fn define(&self, value: Value, operand: Operand) {
        let operand =
            if self.uniformity.is_uniform(value) { operand } else { self.writer.splat(operand, self.lanes) };
        self.defined.borrow_mut()[value.index()] = Some(operand);
        if let Home::Frame(offset) = self.homes.of(value) {
            self.writer.store(operand, self.writer.offset(self.frame, offset.into()), alignment(offset));
        }
    }

    pub fn write_instruction(&self, value: Value) {
        match self.function[value].op {
            _ if self.homes.of(value) == Home::Recomputed => {}
            Op::Load(_) | Op::Store(_) => self.write_ordered_access(value),
            Op::Atomic(space, op) => self.write_atomic(value, space, op),
            Op::Fence(Scope::Workgroup)
            | Op::AwaitStores
            | Op::Part(_)
            | Op::Barrier
            | Op::Meet
            | Op::Yield => {}
            Op::Fence(_) => self.writer.line(format_args!("fence seq_cst")),
            Op::Release(_) => self.writer.line(format_args!("fence acq_rel")),
            Op::Preempt => self.define(value, self.count_round()),
            Op::Interrupt => self.serve(Service::Interrupt, value),
            Op::Probe(number) => self.write_probe(value, number),
            Op::Clock => {
                self.serve(Service::Clock, value);
                self.define(value, self.writer.load(Ty::I64, self.request_addresses(), 8));
            }
            _ => self.define(value, self.compute(value)),
        }
    }

    /// Gives whether the strip's turn is over.
    fn count_round(&self) -> Operand {
        let (writer, place) = (&self.writer, self.writer.offset(CONTEXT, offset_of!(Context, phase) as i64));
        let phase = writer.with_constant("add", writer.load(Ty::I32, place, 4), PHASE_STEP.into());
        writer.store(phase, place, 4);
        writer.compare("icmp ult", phase, Ty::I32.constant((1 << 32) / TURN_ROUNDS))
    }

    /// Arguments go first, with a list in place of recursion: a chain of them can be as long as the kernel.
    fn recompute(&self, value: Value) -> Operand {
        let missing = |arg: &Value| {
            self.homes.of(*arg) == Home::Recomputed && !self.at_hand.borrow().contains_key(&(*arg, Form::Own))
        };
        let mut pending = vec![value];
        loop {
            let next = pending[pending.len() - 1];
            if let Some(arg) = self.function[next].args.iter().copied().find(missing) {
                pending.push(arg);
                continue;
            }
            let operand = self.compute(next);
            pending.pop();
            if pending.is_empty() {
                return operand;
            }
            self.at_hand.borrow_mut().insert((next, Form::Own), operand);
        }
    }

    fn compute(&self, value: Value) -> Operand {
        let (inst, writer, ty) = (&self.function[value], &self.writer, self.stored_type(value));
        let lane_number = |lane: Operand| writer.with_constant("and", lane, u64::from(self.lanes) - 1);
        match inst.op {
            Op::Const(bits) => ty.constant(bits),
            Op::Undefined => ty.constant(0),
            Op::Pattern(index) => {
                let lanes = self.function.patterns[index as usize].iter();
                writer.vector(
                    ty.one_lane(),
                    lanes.map(|&bits| if inst.ty == Type::Bool { bits.wrapping_neg() } else { bits }),
                )
            }
            Op::Input(input) => self.input(input),
            Op::Ballot => writer.resize(self.bits_of(self.vector(inst.args[0])), ty.bits()),
            Op::LaneBit => self.widen_mask(
                writer.bitcast(writer.resize(self.own(inst.args[0]), self.lanes), ty.with_bits(1)),
            ),
            Op::Any => self.any(writer.both(self.vector(inst.args[0]), self.vector(inst.args[1]))),
            Op::ReadLane => writer.extract(self.vector(inst.args[0]), lane_number(self.own(inst.args[1]))),
            Op::Shuffle => match self.function.pattern_of(inst.args[1]) {
                Some(sources) => writer.shuffle(
                    self.vector(inst.args[0]),
                    sources.into_iter().map(|lane| lane as u32 % self.lanes),
                ),
                None => self.permute(self.vector(inst.args[0]), lane_number(self.vector(inst.args[1]))),
            },
            op => {
                assert!(
                    op.is_arithmetic(),
                    "`{}` is left after cutting into strips",
                    self.function.line(value)
                );
                self.compute_arithmetic(value)
            }
        }
    }

    fn compute_arithmetic(&self, value: Value) -> Operand {
        let (inst, uniform) = (&self.function[value], self.uniformity.is_uniform(value));
        let chooses = matches!(inst.op, Op::Select | Op::Merge);
        // Logic works as well on the wide form of booleans.
        let logic = chooses
            || matches!(inst.op, Op::Unary(Unary::Not) | Op::Binary(Binary::And | Binary::Or | Binary::Xor));
        let argument = |(index, &arg): (usize, &Value)| match index {
            _ if uniform => self.own(arg),
            0 if chooses => self.condition(arg),
            _ if logic && inst.ty == Type::Bool => self.value(arg, Form::StoredVector),
            _ if chooses && !self.uniformity.is_uniform(inst.args[0]) => self.alternative(arg),
            _ => self.vector(arg),
        };
        let args: Vec<Operand> = inst.args.iter().enumerate().map(argument).collect();
        let result = arithmetic(&self.writer, inst.op, inst.ty, &args);
        if !uniform && result.ty.bits() == 1 { self.widen_mask(result) } else { result }
    }

    fn input(&self, input: Input) -> Operand {
        let offset = match input {
            Input::Kernarg => offset_of!(Context, kernarg),
            Input::DispatchPacket => offset_of!(Context, dispatch_packet),
            Input::Queue => offset_of!(Context, queue),
            Input::ImageBase => offset_of!(Context, image_base),
            Input::GridBarriers => offset_of!(Context, grid_barriers),
            Input::WorkgroupId(axis) => offset_of!(Context, workgroup_id) + 4 * usize::from(axis),
            Input::WorkgroupSize(axis) => offset_of!(Context, workgroup_size) + 4 * usize::from(axis),
            Input::StripStart => return self.writer.with_constant("mul", self.strip, self.lanes.into()),
            _ => unreachable!("cutting into strips defines {input:?}"),
        };
        self.field(Ty::integer(input.ty().bits()), offset)
    }
}

fn alignment(offset: u32) -> u32 {
    1 << (offset | 64).trailing_zeros()
}
