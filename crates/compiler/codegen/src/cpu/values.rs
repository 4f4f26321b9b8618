//! Gets each value in the representation that its user needs, and computes the values that touch no memory.

use std::mem::offset_of;

use coxa_ir::analysis::Uniformity;
use coxa_ir::{Binary, Compare, Function, Input, Math, Op, Scope, Type, Unary, Value, register};
use coxa_workgroup::{Context, Service, YIELD_COUNTER_STEP, register_file};

use super::emitter::{CONTEXT, Emitter};
use super::frames::Storage;
use super::{Host, Simd};
use crate::llvm::{Operand, Ty, arithmetic};

/// A strip yields at about one `Preempt` in this many.
const TIME_SLICE_ITERATIONS: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Representation {
    /// As it is kept: a scalar if it is uniform, and otherwise a vector.
    Native,
    /// As it would be kept if it were varying.
    StoredVector,
    /// As `StoredVector`, but a boolean's lanes are `i1`.
    Vector,
    /// Whether a boolean holds in every lane.
    All,
    /// One lane for each [group](super::groups). Only the block that computes a value has this.
    Groups,
    /// For each register of dwords, its low halves and then its high ones.
    Halves,
}

pub fn stored_type(function: &Function, uniformity: &Uniformity, host: &Host, value: Value) -> Ty {
    match function[value].ty {
        ty if uniformity.is_uniform(value) => Ty::integer(ty.bits()),
        Type::Bool => Ty::integer(host.mask_bits()).times(function.lanes),
        ty => Ty::integer(ty.bits()).times(function.lanes),
    }
}

/// If a mask is the lanes whose offset in a pattern is below a uniform number, the greatest offset and that number.
pub fn prefix_test(function: &Function, uniformity: &Uniformity, mask: Value) -> Option<(u64, Value)> {
    let inst = &function[mask];
    let is_test = inst.op == Op::Compare(Compare::LessSigned) && uniformity.is_uniform(inst.args[1]);
    let pattern = inst.args.first().copied().filter(|_| is_test)?;
    let ty = function[pattern].ty;
    Some((function.pattern_of(pattern)?.into_iter().max_by_key(|&offset| ty.signed(offset))?, inst.args[1]))
}

impl Emitter<'_> {
    /// As [`Self::stored_type`], or the float of that width.
    pub fn kept_type(&self, value: Value) -> Ty {
        let ty = self.stored_type(value);
        if self.floats[value.index()] { ty.as_float() } else { ty }
    }

    pub fn stored_type(&self, value: Value) -> Ty {
        stored_type(self.function, &self.uniformity, &self.options.host, value)
    }

    pub fn native(&self, value: Value) -> Operand {
        self.value(value, Representation::Native)
    }

    pub fn vector(&self, value: Value) -> Operand {
        self.value(value, Representation::Vector)
    }

    pub fn value(&self, value: Value, representation: Representation) -> Operand {
        if let Some(&known) = self.block_cache.borrow().get(&(value, representation)) {
            return known;
        }
        let writer = &self.writer;
        let boolean = self.function[value].ty == Type::Bool;
        let operand = match (representation, self.spills.of(value)) {
            (Representation::Native, Storage::Rematerialized) => self.rematerialize(value),
            (Representation::Native, Storage::Spilled(offset))
                if !self.spills.reaches(self.function, value, self.block.get()) =>
            {
                assert!(
                    self.spills.keeps(value, self.dominators.position(self.block.get())),
                    "a spill slot is read after its last use"
                );
                writer.load(
                    self.stored_type(value),
                    writer.offset(self.frame.get(), offset.into()),
                    alignment(offset),
                )
            }
            (Representation::Native, _) => {
                let kept = self.defined.borrow()[value.index()].expect("definitions come before uses");
                return writer.bitcast(kept, self.stored_type(value));
            }
            (Representation::All, _) if matches!(self.function[value].op, Op::Pattern(_)) => {
                Ty::BOOL.constant(0)
            }
            (Representation::All, storage) => match prefix_test(self.function, &self.uniformity, value) {
                Some((most, number)) if storage == Storage::Rematerialized => {
                    let number = self.native(number);
                    writer.compare("icmp sgt", number, number.ty.constant(most))
                }
                _ => match self.allowed_lanes(value) {
                    Some((mask, bits)) => {
                        let allows_all = writer.compare("icmp eq", bits, bits.ty.constant(u64::MAX));
                        mask.map_or(allows_all, |mask| {
                            writer.both(self.value(mask, Representation::All), allows_all)
                        })
                    }
                    None => self.all(self.condition(value)),
                },
            },
            (Representation::Halves, _) => self.sort_halves(self.vector(value)),
            (Representation::StoredVector, _) if boolean => {
                writer.splat(self.widen_mask(self.native(value)), self.lanes)
            }
            (Representation::Vector, _) if boolean => {
                self.narrow_mask(self.value(value, Representation::StoredVector))
            }
            _ => writer.splat(self.native(value), self.lanes),
        };
        self.block_cache.borrow_mut().insert((value, representation), operand);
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
        if let Some(bits) = mask.as_constant() {
            return ty.constant((bits & 1).wrapping_neg());
        }
        let writer = &self.writer;
        if self.options.host.simd != Simd::Avx2 || mask.ty.count() <= 8 {
            return writer.bitcast(mask, ty);
        }
        // LLVM would pack the registers into one, with a shuffle across its halves at each step.
        let wide = self.widen_mask(mask);
        let register = |first: u32| {
            let signs = writer.bitcast(writer.shuffle(wide, first..first + 8), Ty::I32.as_float().times(8));
            let bits = writer.resize(writer.call("llvm.x86.avx.movmsk.ps.256", Ty::I32, &[signs]), ty.bits());
            writer.with_constant("shl", bits, first.into())
        };
        (0..mask.ty.count())
            .step_by(8)
            .map(register)
            .reduce(|a, b| writer.binary("or", a, b))
            .expect("there are lanes")
    }

    pub fn any(&self, mask: Operand) -> Operand {
        self.test_lanes(mask, "or", "icmp ne", 0)
    }

    pub fn all(&self, mask: Operand) -> Operand {
        self.test_lanes(mask, "and", "icmp eq", u64::MAX)
    }

    fn test_lanes(&self, mask: Operand, combine: &str, op: &str, against: u64) -> Operand {
        let writer = &self.writer;
        let register = self.options.host.register_lanes();
        let mask = match mask.as_constant() {
            Some(bits) => return Ty::BOOL.constant(bits),
            None if mask.ty.lanes.is_none() => return mask,
            // LLVM would pack the registers into one, which takes longer than combining them.
            None if self.options.host.mask_bits() > 1 && mask.ty.count() > register => {
                let wide = self.widen_mask(mask);
                let firsts = (0..mask.ty.count()).step_by(register as usize);
                let registers = firsts.map(|first| writer.shuffle(wide, first..first + register));
                self.narrow_mask(
                    registers.reduce(|a, b| writer.binary(combine, a, b)).expect("there are lanes"),
                )
            }
            None => mask,
        };
        writer.compare(op, self.bits_of(mask), Ty::integer(mask.ty.count()).constant(against))
    }

    /// A boolean as `i1`, or a vector of them if it varies.
    pub fn condition(&self, value: Value) -> Operand {
        if self.uniformity.is_uniform(value) { self.native(value) } else { self.vector(value) }
    }

    pub fn define(&self, value: Value, operand: Operand) {
        let operand = match (self.uniformity.is_uniform(value), operand.ty.lanes) {
            (true, Some(_)) => self.writer.extract(operand, Ty::I32.constant(0)),
            (true, None) => operand,
            (false, _) => self.writer.splat(operand, self.lanes),
        };
        let operand = self.writer.bitcast(operand, self.kept_type(value));
        self.defined.borrow_mut()[value.index()] = Some(operand);
        if let Storage::Spilled(offset) = self.spills.of(value) {
            self.writer.store(
                operand,
                self.writer.offset(self.frame.get(), offset.into()),
                alignment(offset),
            );
        }
    }

    pub fn write_instruction(&self, value: Value) {
        if self.spills.of(value) == Storage::Rematerialized {
            return;
        }
        self.record_access(value);
        match self.function[value].op {
            Op::Load(_) if self.load_by_groups(value) => {}
            Op::Load(_) | Op::Store(_) => self.write_ordered_access(value),
            Op::Atomic(space, op) => self.write_atomic(value, space, op),
            Op::Fence(Scope::Workgroup)
            | Op::AwaitStores
            | Op::Part(_)
            | Op::Barrier
            | Op::WaveSync
            | Op::Yield => {}
            Op::Fence(_) => self.writer.line(format_args!("fence seq_cst")),
            Op::Release(_) => self.writer.line(format_args!("fence acq_rel")),
            Op::Preempt => self.define(value, self.count_iteration(TIME_SLICE_ITERATIONS)),
            Op::Interrupt => self.serve(Service::Interrupt, value),
            Op::Probe(number) => self.write_probe(value, number),
            Op::Screen(question) => self.write_screen(value, question),
            Op::Count(counter) => self.write_count(value, counter),
            Op::Position => self.pass_position(value),
            Op::Strip(strip) => self.record_strip(Ty::I32.constant(strip.into())),
            Op::Clock => {
                self.serve(Service::Clock, value);
                self.define(value, self.writer.load(Ty::I64, self.request_addresses(), 8));
            }
            Op::ReadRegister(number) => {
                self.define(value, self.writer.load(self.stored_type(value), self.register(number), 64))
            }
            Op::WriteRegister(number) => {
                let written = self.function[value].args[0];
                let lanes = if register::is_scalar(number) {
                    self.writer.splat(self.native(written), register_file::SCALAR_COPIES)
                } else {
                    self.vector(written)
                };
                self.writer.store(lanes, self.register(number), 64);
            }
            _ if self.compute_by_groups(value) => {}
            _ => self.define(value, self.compute(value)),
        }
    }

    fn register(&self, number: u16) -> Operand {
        self.writer.offset(self.frame.get(), register_file::offset(number, self.lanes).into())
    }

    /// Advances the yield counter, and returns whether the strip's time slice is over.
    pub fn count_iteration(&self, period: u64) -> Operand {
        let writer = &self.writer;
        let place = self.writer.offset(CONTEXT, offset_of!(Context, yield_counter) as i64);
        let yield_counter =
            writer.with_constant("add", writer.load(Ty::I32, place, 4), YIELD_COUNTER_STEP.into());
        writer.store(yield_counter, place, 4);
        writer.compare("icmp ult", yield_counter, Ty::I32.constant((1 << 32) / period))
    }

    /// Computes the arguments first. It uses a work list and not recursion, since a chain of them can be as long as the
    /// kernel.
    fn rematerialize(&self, value: Value) -> Operand {
        let missing = |arg: &Value| {
            self.spills.of(*arg) == Storage::Rematerialized
                && !self.block_cache.borrow().contains_key(&(*arg, Representation::Native))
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
            self.block_cache.borrow_mut().insert((next, Representation::Native), operand);
        }
    }

    fn compute(&self, value: Value) -> Operand {
        let inst = &self.function[value];
        let writer = &self.writer;
        let ty = self.stored_type(value);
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
            Op::Rare => writer.compare("icmp ne", self.native(inst.args[0]), Ty::I32.constant(0)),
            Op::Math(Math::HalfFma) => self.half_fma(value),
            Op::Math(Math::PickBytes) => self.pick_bytes(value),
            Op::Math(op) => self.dot(value, op),
            Op::Unary(Unary::CountOnes)
                if self.options.host.simd == Simd::Avx2 && ty.lanes.is_some() && inst.ty == Type::I32 =>
            {
                self.count_ones(self.vector(inst.args[0]))
            }
            Op::Unary(Unary::FloatConvert) if self.spills.of(value) != Storage::Rematerialized => {
                self.widen_half(value).unwrap_or_else(|| self.compute_arithmetic(value))
            }
            Op::Ballot => writer.resize(self.bits_of(self.vector(inst.args[0])), ty.bits()),
            Op::LaneBit => self.widen_mask(
                writer.bitcast(writer.resize(self.native(inst.args[0]), self.lanes), ty.with_bits(1)),
            ),
            Op::Any => match self.function.tested_mask(value).and_then(|mask| self.allowed_lanes(mask)) {
                Some((mask, bits)) => {
                    let active =
                        mask.map_or(bits, |mask| writer.binary("and", self.bits_of(self.vector(mask)), bits));
                    writer.compare("icmp ne", active, bits.ty.constant(0))
                }
                None => self.any(writer.both(self.vector(inst.args[0]), self.vector(inst.args[1]))),
            },
            Op::ReadLane => writer.extract(self.vector(inst.args[0]), lane_number(self.native(inst.args[1]))),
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
        let inst = &self.function[value];
        let uniform = self.uniformity.is_uniform(value);
        let chooses = matches!(inst.op, Op::Select | Op::Merge);
        // Logic works directly on booleans that are kept as wide lanes.
        let logic = chooses
            || matches!(inst.op, Op::Unary(Unary::Not) | Op::Binary(Binary::And | Binary::Or | Binary::Xor));
        let argument = |(index, &arg): (usize, &Value)| match index {
            _ if uniform => self.native(arg),
            0 if chooses => self.condition(arg),
            _ if logic && inst.ty == Type::Bool => self.value(arg, Representation::StoredVector),
            _ if chooses && !self.uniformity.is_uniform(inst.args[0]) => self.alternative(arg),
            _ => self.vector(arg),
        };
        let args: Vec<Operand> = inst.args.iter().enumerate().map(argument).collect();
        if chooses && self.floats[value.index()] {
            let [then, otherwise] = [1, 2].map(|arm| self.writer.bitcast(args[arm], self.kept_type(value)));
            return self.writer.bitcast(self.writer.select(args[0], then, otherwise), args[1].ty);
        }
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
            Input::ClusterShape => offset_of!(Context, cluster_shape),
            Input::WorkgroupId(axis) => offset_of!(Context, workgroup_id) + 4 * usize::from(axis),
            Input::WorkgroupSize(axis) => offset_of!(Context, workgroup_size) + 4 * usize::from(axis),
            Input::StripStart => {
                return self.writer.with_constant("mul", self.strip.get(), self.lanes.into());
            }
            _ => unreachable!("cutting into strips defines {input:?}"),
        };
        self.field(Ty::integer(input.ty().bits()), offset)
    }
}

fn alignment(offset: u32) -> u32 {
    1 << (offset | 64).trailing_zeros()
}
