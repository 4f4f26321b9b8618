//! Calls to the checker. A screen first tries its shortcut, and passes evenly spaced addresses by their starts alone.

use std::mem::offset_of;

use coxa_ir::{Binary, Op, Question, Shortcut, Type, Value};
use coxa_workgroup::{Context, Request, Rows, Screen, Service, Shortcuts, Window};

use super::emitter::{CONTEXT, Emitter};
use super::frames::Storage;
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
        let answer = match question.shortcut() {
            Shortcut::Window => {
                let is_inside = self.is_in_window(value, question, strided.as_ref());
                let arm = |is_inside| vec![if is_inside { Ty::I32.constant(0) } else { ask() }];
                self.if_else(is_inside, BranchWeights::VeryLikely, arm)[0]
            }
            _ => ask(),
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
        let windows = self.field(Ty::POINTER, offset_of!(Context, shortcuts));
        let [key, start, count] =
            [offset_of!(Window, key), offset_of!(Window, start), offset_of!(Window, count)].map(|field| {
                let offset =
                    offset_of!(Shortcuts, windows) + Window::slot(question) * size_of::<Window>() + field;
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
            let starts = in_rows.map(|(Strided { bases, offsets, .. }, rows)| {
                let start = |lane: usize| {
                    let base = bases[lane * bases.len() / offsets.len()];
                    writer.resize(writer.with_constant("add", base, offsets[lane] as u64), 64)
                };
                ((0..offsets.len()).step_by(1 << rows.shift).map(start).collect::<Vec<_>>(), rows)
            });
            let call = || self.call_screen(screen, question, mask, starts.as_ref());
            let Some(starts) = starts.as_ref().filter(|_| question.shortcut() == Shortcut::Trace) else {
                return vec![call()];
            };
            let place = writer.offset(
                self.field(Ty::POINTER, offset_of!(Context, shortcuts)),
                offset_of!(Shortcuts, expected) as i64,
            );
            let expected = writer.load(Ty::POINTER, place, 8);
            let fingerprint = self.fingerprint(screen, question, mask, starts);
            let repeats = writer.compare("icmp eq", writer.load(Ty::I64, expected, 8), fingerprint);
            self.if_else(repeats, BranchWeights::Likely, |repeats| {
                if !repeats {
                    return vec![call()];
                }
                writer.store(writer.offset(expected, 8), place, 8);
                vec![Ty::I32.constant(0)]
            })
        })[0]
    }

    /// As [`Screen::fingerprint`] has it.
    fn fingerprint(
        &self,
        screen: Value,
        question: Question,
        mask: Operand,
        (starts, rows): &(Vec<Operand>, Rows),
    ) -> Operand {
        let writer = &self.writer;
        let row = rows.first_mask();
        let if_active = |(index, &start): (usize, &Operand)| {
            let lanes = writer.with_constant("and", mask, row << (index << rows.shift));
            let is_active = writer.compare("icmp ne", lanes, Ty::I64.constant(0));
            (
                Screen::STARTS + index,
                if starts.len() == 1 { start } else { writer.select(is_active, start, Ty::I64.constant(0)) },
            )
        };
        let terms = [
            (Screen::QUESTION, Ty::I64.constant(question.0.into())),
            (Screen::ROWS, Ty::I64.constant(rows.bits())),
            (Screen::WAVE, writer.resize(self.strip.get(), 64)),
            (Screen::MASK, mask),
            (Screen::POINTER, self.native(self.function[screen].args[2])),
        ];
        let weighted =
            |(index, term): (usize, Operand)| writer.with_constant("mul", term, Screen::WEIGHTS[index]);
        let terms = terms.into_iter().chain(starts.iter().enumerate().map(if_active)).map(weighted);
        terms.fold(Ty::I64.constant(0), |sum, term| writer.binary("add", sum, term))
    }

    fn call_screen(
        &self,
        screen: Value,
        question: Question,
        mask: Operand,
        starts: Option<&(Vec<Operand>, Rows)>,
    ) -> Operand {
        let writer = &self.writer;
        let inst = &self.function[screen];
        let place = self.request_addresses();
        match starts {
            Some((starts, _)) => (0..)
                .zip(starts)
                .for_each(|(row, &start)| writer.store(start, writer.offset(place, 8 * row), 8)),
            None => writer.store(writer.resize(self.actual_address(inst.args[1]), 64), place, 64),
        }
        for (index, &pointer) in inst.args[2..].iter().enumerate() {
            writer.store(
                self.native(pointer),
                self.request_field(offset_of!(Request, pointers) + 8 * index),
                8,
            );
        }
        let function = self.field(Ty::POINTER, offset_of!(Context, screen));
        let [question, origin] = [question.0, inst.origin].map(|number| Ty::I32.constant(number.into()));
        let (wave, rows) =
            (self.strip.get(), Ty::I64.constant(starts.map_or(Rows::SCATTERED, |it| it.1).bits()));
        writer.assign(
            Ty::I32,
            format_args!("call i32 {function:#}({CONTEXT}, {question}, {origin}, {wave}, {mask}, {rows})"),
        )
    }

    /// Splits a mask into another and the bits of the lanes that the checker has allowed. Tests of the parts are cheaper.
    pub fn allowed_lanes(&self, mask: Value) -> Option<(Option<Value>, Operand)> {
        let function = self.function;
        // In another block, the operands may not have been spilled.
        let is_at_hand = |value: Value| {
            function[value].block == self.block.get() && self.spills.of(value) == Storage::Register
        };
        let bits = |value: Value| {
            let is_answer = self.is_checked && function[value].op == Op::LaneBit;
            (is_answer && is_at_hand(value)).then(|| self.native(function[value].args[0]))
        };
        match (function[mask].op, &function[mask].args[..]) {
            (Op::Binary(Binary::And), &[left, right]) if is_at_hand(mask) => {
                bits(right).map(|bits| (Some(left), bits)).or_else(|| Some((Some(right), bits(left)?)))
            }
            _ => Some((None, bits(mask)?)),
        }
        .filter(|(_, bits)| bits.ty.bits() == self.lanes)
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
