//! The instructions that touch no memory, for each of a thread's lanes.

use std::ops::Range;

use coxa_ir::{Op, Type, Value};

use super::body::Emitter;
use crate::llvm::{Operand, Ty, arithmetic};

impl Emitter<'_> {
    pub fn type_of(&self, value: Value) -> Ty {
        Ty::integer(self.function[value].ty.bits())
    }

    pub fn all_lanes(&self) -> Range<usize> {
        0..self.threads.lanes as usize
    }

    /// The lanes for which a value has an operand of its own.
    pub fn lanes_of(&self, value: Value) -> Range<usize> {
        if self.uniformity.is_uniform(value) { 0..1 } else { self.all_lanes() }
    }

    pub fn define(&self, value: Value, in_lane: impl Fn(usize) -> Vec<Operand>) {
        for lane in self.lanes_of(value) {
            let operands = in_lane(lane);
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

    fn operand(&self, value: Value, lane: usize, index: usize) -> Operand {
        self.defined.borrow()[&(value, lane.min(self.lanes_of(value).end - 1))][index]
    }

    pub fn write_instruction(&self, value: Value) {
        match self.function[value].op {
            Op::Load(access) => self.define(value, |lane| self.load(value, access, lane)),
            Op::Store(access) => self.all_lanes().for_each(|lane| self.store(value, access, lane)),
            Op::Atomic(space, op) => self.define(value, |lane| vec![self.atomic(value, space, op, lane)]),
            Op::Fence(scope) => self.fence(scope),
            Op::Barrier => self.barrier(),
            Op::Meet => self.meet(),
            Op::Yield => self.pause(),
            Op::Interrupt => self.interrupt(),
            _ => self.define(value, |lane| vec![self.compute(value, lane)]),
        }
    }

    fn compute(&self, value: Value, lane: usize) -> Operand {
        let (inst, writer) = (&self.function[value], &self.writer);
        let arg = |index: usize| self.get(inst.args[index], lane);
        let args = || (0..inst.args.len()).map(arg).collect::<Vec<_>>();
        match inst.op {
            Op::Part(first) => {
                let dword = |index: u8| self.operand(inst.args[0], lane, usize::from(first + index));
                if inst.ty == Type::I64 { writer.pack(dword(0), dword(1)) } else { dword(0) }
            }
            Op::Math(op) => self.math(op, &args()),
            Op::Clock => self.clock(),
            Op::Any => {
                let holds = |lane| writer.both(self.get(inst.args[0], lane), self.get(inst.args[1], lane));
                self.all_lanes().skip(1).fold(holds(0), |any, lane| writer.binary("or", any, holds(lane)))
            }
            Op::Ballot => {
                let half = |lane| self.ballot(self.get(inst.args[0], lane));
                if inst.ty == Type::I64 { writer.pack(half(0), half(1)) } else { half(0) }
            }
            Op::LaneBit => writer.resize(
                writer.binary("lshr", arg(0), writer.resize(self.lane_number(lane), arg(0).ty.bits())),
                1,
            ),
            Op::ReadLane | Op::Shuffle => {
                let known = self.threads.source_halves.get(&value).and_then(|halves| halves[lane]);
                self.read_lane(inst.args[0], arg(1), known)
            }
            op => {
                assert!(
                    op.is_arithmetic(),
                    "`{}` is left after the change to threads",
                    self.function.line(value)
                );
                arithmetic(writer, op, inst.ty, &args())
            }
        }
    }

    fn lane_number(&self, lane: usize) -> Operand {
        let threads = self.function.signature.wave_lanes / self.threads.lanes;
        let first = self.writer.with_constant("and", self.special_register("tid.x"), u64::from(threads) - 1);
        self.writer.with_constant("add", first, u64::from(threads) * lane as u64)
    }

    /// `half` is the half of the wave that `source` is in, if that is known.
    fn read_lane(&self, value: Value, source: Operand, half: Option<usize>) -> Operand {
        let writer = &self.writer;
        let from = |half: usize| self.shuffle(self.get(value, half), source);
        match half.or(source.as_constant().map(|lane| lane as usize / 32 % 2)) {
            _ if self.lanes_of(value).len() == 1 => from(0),
            Some(half) => from(half),
            None => {
                let is_low =
                    writer.compare("icmp eq", writer.with_constant("and", source, 32), Ty::I32.constant(0));
                writer.select(is_low, from(0), from(1))
            }
        }
    }
}
