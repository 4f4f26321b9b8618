//! Calls to the checker. A screen first tests its window, and passes evenly spaced addresses by their starts alone.

use std::mem::offset_of;

use coxa_ir::{Op, Question, Type, Value};
use coxa_workgroup::{Context, Request, Rows, Service, Window};

use super::emitter::{CONTEXT, Emitter};
use super::values::Representation;
use crate::llvm::{BranchWeights, Operand, Ty};

/// Shorter rows are no cheaper than an address for each lane.
const MIN_ROW_SHIFT: u32 = 2;

/// Addresses that are known as offsets from uniform bases.
struct Strided {
    /// Whether they really are these.
    guard: Operand,
    bases: Vec<Operand>,
    /// For each lane, from the base of its equal share of the wave.
    offsets: Vec<i64>,
}

impl Emitter<'_> {
    pub fn write_probe(&self, value: Value, number: u16) {
        let inst = &self.function[value];
        let first = 4 * Request::ROWS as u32 - inst.ty.bytes();
        let parts = if inst.ty == Type::Void { Vec::new() } else { self.parts(value) };
        let answers =
            self.if_else(self.any(self.condition(inst.args[0])), BranchWeights::Unknown, |is_asked| {
                if is_asked {
                    self.serve_access(
                        Service::Probe(number),
                        value,
                        (0..).step_by(4).zip(inst.args[2..].iter().map(|&arg| self.vector(arg))),
                    );
                }
                let answer = |&(part, offset): &(Value, u32)| {
                    let ty = self.stored_type(part);
                    if is_asked { self.served_value(first + offset, ty.one_lane()) } else { ty.constant(0) }
                };
                parts.iter().map(answer).collect()
            });
        parts.iter().zip(answers).for_each(|(&(part, _), answer)| self.define(part, answer));
    }

    pub fn write_screen(&self, value: Value, question: Question) {
        let strided = self.strided(self.function[value].args[1]);
        let ask = || self.ask(value, question, strided.as_ref());
        let answer = match question.has_window() {
            true => {
                let is_inside = self.is_in_window(value, question, strided.as_ref());
                let arm = |is_inside| vec![if is_inside { Ty::I32.constant(0) } else { ask() }];
                self.if_else(is_inside, BranchWeights::VeryLikely, arm)[0]
            }
            false => ask(),
        };
        self.define(value, answer);
    }

    fn strided(&self, address: Value) -> Option<Strided> {
        let function = self.function;
        let inst = &function[address];
        if self.uniformity.is_uniform(address) {
            let offsets = vec![0; self.lanes as usize];
            return Some(Strided { guard: Ty::BOOL.constant(1), bases: vec![self.native(address)], offsets });
        }
        let Op::Address { scale } = inst.op else { return None };
        let in_bytes = |offset: u64| function[inst.args[2]].ty.signed(offset).wrapping_mul(scale.into());
        let offsets: Vec<i64> = function.pattern_of(inst.args[2])?.into_iter().map(in_bytes).collect();
        offsets.iter().all(|offset| offset.unsigned_abs() < 1 << 30).then(|| Strided {
            guard: self.native(inst.args[1]),
            bases: inst.args[3..].iter().map(|&base| self.native(base)).collect(),
            offsets,
        })
    }

    /// It may give false because of a lane that is not active.
    fn is_in_window(&self, screen: Value, question: Question, strided: Option<&Strided>) -> Operand {
        let writer = &self.writer;
        let args = &self.function[screen].args;
        let windows = self.field(Ty::POINTER, offset_of!(Context, windows));
        let [key, start, count] =
            [offset_of!(Window, key), offset_of!(Window, start), offset_of!(Window, count)].map(|field| {
                let offset = Window::slot(question) * size_of::<Window>() + field;
                writer.load(Ty::I64, writer.offset(windows, offset as i64), 8)
            });
        let second = writer.with_constant("mul", self.native(args[3]), Window::SECOND_POINTER);
        let pointers = writer.binary("add", self.native(args[2]), second);
        let own_key = writer.with_constant("add", pointers, Window::key(question, [0, 0]));
        let holds =
            |address: Operand| writer.compare("icmp ult", writer.binary("sub", address, start), count);
        let inst = &self.function[args[1]];
        let mut tests = vec![writer.compare("icmp eq", key, own_key)];
        match (strided, inst.op) {
            (Some(Strided { guard, bases, offsets }), _) => {
                tests.push(*guard);
                for (&base, offsets) in bases.iter().zip(offsets.chunks(offsets.len() / bases.len())) {
                    let mut ends = vec![offsets.iter().min(), offsets.iter().max()];
                    ends.dedup();
                    let at = |&end: &i64| writer.resize(writer.with_constant("add", base, end as u64), 64);
                    tests.extend(ends.into_iter().flatten().map(at).map(holds));
                }
            }
            (_, Op::Address { scale })
                if inst.args.len() == 4
                    && self.function.constant_of(inst.args[1]) == Some(1)
                    && (inst.ty, self.function[inst.args[2]].ty) == (Type::I64, Type::I32) =>
            {
                let at = |index: Operand| {
                    let offset =
                        writer.with_constant("mul", writer.cast("sext", index, Ty::I64), scale.into());
                    writer.binary("add", self.native(inst.args[3]), offset)
                };
                tests.extend(self.extremes(args[0], self.vector(inst.args[2])).map(at).map(holds));
            }
            _ if inst.ty == Type::I32 => {
                let ends = self.extremes(args[0], self.actual_address(args[1]));
                tests.extend(ends.map(|end| holds(writer.cast("sext", end, Ty::I64))));
            }
            _ => {
                let offsets =
                    writer.binary("sub", self.actual_address(args[1]), writer.splat(start, self.lanes));
                let outside = writer.compare("icmp uge", offsets, writer.splat(count, self.lanes));
                let any_outside = self.any(writer.both(self.vector(args[0]), outside));
                tests.push(writer.with_constant("xor", any_outside, 1));
            }
        }
        tests.into_iter().reduce(|all, test| writer.both(all, test)).expect("the key is tested")
    }

    /// The least and the greatest of the active lanes' signed dwords.
    fn extremes(&self, mask: Value, values: Operand) -> [Operand; 2] {
        let writer = &self.writer;
        [("smin", i32::MAX), ("smax", i32::MIN)].map(|(op, neutral)| {
            let active = writer.select(self.vector(mask), values, values.ty.constant(neutral as u32 as u64));
            writer.call(&format!("llvm.vector.reduce.{op}.{}", values.ty.suffix()), Ty::I32, &[active])
        })
    }

    fn ask(&self, screen: Value, question: Question, strided: Option<&Strided>) -> Operand {
        let writer = &self.writer;
        let inst = &self.function[screen];
        let is_full = self.value(inst.args[0], Representation::All);
        let mask = self.if_else(is_full, BranchWeights::Likely, |is_full| {
            vec![match is_full {
                true => Ty::I64.constant(u64::MAX >> (64 - self.lanes)),
                false => writer.resize(self.bits_of(self.vector(inst.args[0])), 64),
            }]
        })[0];
        let in_rows = strided.and_then(|strided| Some((strided, strided.rows()?)));
        // Where a guard fails, the probe has the actual addresses.
        let guard = in_rows.map_or(Ty::BOOL.constant(1), |(strided, _)| strided.guard);
        let is_active = writer.compare("icmp ne", mask, Ty::I64.constant(0));
        self.if_else(writer.both(is_active, guard), BranchWeights::Likely, |is_asked| {
            if !is_asked {
                return vec![writer.resize(is_active, 32)];
            }
            let starts = self.request_addresses();
            match in_rows {
                Some((Strided { bases, offsets, .. }, rows)) => {
                    for (row, lane) in (0..).zip((0..offsets.len()).step_by(1 << rows.shift)) {
                        let base = bases[lane * bases.len() / offsets.len()];
                        let start =
                            writer.resize(writer.with_constant("add", base, offsets[lane] as u64), 64);
                        writer.store(start, writer.offset(starts, 8 * row), 8);
                    }
                }
                None => writer.store(writer.resize(self.actual_address(inst.args[1]), 64), starts, 64),
            }
            for (index, &pointer) in inst.args[2..].iter().enumerate() {
                let place = self.request_field(offset_of!(Request, pointers) + 8 * index);
                writer.store(self.native(pointer), place, 8);
            }
            let rows = in_rows.map_or(Rows::SCATTERED, |(_, rows)| rows);
            let function = self.field(Ty::POINTER, offset_of!(Context, screen));
            let [question, origin] = [question.0, inst.origin].map(|number| Ty::I32.constant(number.into()));
            let (wave, rows) = (self.strip.get(), Ty::I64.constant(rows.bits()));
            let call = format_args!(
                "call i32 {function:#}({CONTEXT}, {question}, {origin}, {wave}, {mask}, {rows})"
            );
            vec![writer.assign(Ty::I32, call)]
        })[0]
    }
}

impl Strided {
    /// The longest rows that all have one step.
    fn rows(&self) -> Option<Rows> {
        let step = self.offsets[1] - self.offsets[0];
        let is_even = |row: &[i64]| row.windows(2).all(|pair| pair[1] - pair[0] == step);
        let longest = (self.offsets.len() / self.bases.len()).ilog2();
        let shift = (MIN_ROW_SHIFT..=longest).rfind(|shift| self.offsets.chunks(1 << shift).all(is_even))?;
        Some(Rows { shift, step: step as i32 })
    }
}
