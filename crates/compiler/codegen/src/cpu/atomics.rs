//! Atomic operations. Those in LDS are plain loads and stores, since a workgroup runs on one thread.

use coxa_ir::{Atomic, Binary, Op, Space, Value};
use coxa_workgroup::Service;

use super::emitter::Emitter;
use crate::llvm::{BranchWeights, Operand, Ty, arithmetic, flushed_sum};

/// The operation's name in `atomicrmw`, and what it computes.
fn as_binary(op: Atomic) -> Option<(&'static str, Binary)> {
    Some(match op {
        Atomic::Add => ("add", Binary::Add),
        Atomic::Sub => ("sub", Binary::Sub),
        Atomic::And => ("and", Binary::And),
        Atomic::Or => ("or", Binary::Or),
        Atomic::Xor => ("xor", Binary::Xor),
        Atomic::MinUnsigned => ("umin", Binary::MinUnsigned),
        Atomic::MaxUnsigned => ("umax", Binary::MaxUnsigned),
        Atomic::MinSigned => ("min", Binary::MinSigned),
        Atomic::MaxSigned => ("max", Binary::MaxSigned),
        Atomic::FloatAdd => ("fadd", Binary::FloatAdd),
        _ => return None,
    })
}

impl Emitter<'_> {
    pub fn write_atomic(&self, value: Value, space: Space, op: Atomic) {
        let inst = &self.function[value];
        let writer = &self.writer;
        let element = Ty::integer(inst.ty.bits());
        let bytes = inst.ty.bytes();
        let operands: Vec<(u32, Operand)> =
            (0..).step_by(8).zip(inst.args[2..].iter().map(|&arg| self.vector(arg))).collect();
        let by_service = || {
            self.serve_access(
                Service::Atomic { space, bytes: bytes as u8, op },
                value,
                operands.iter().copied(),
            );
            self.served_value(0, element)
        };
        if space == Space::Scratch
            || as_binary(op).is_none()
                && !matches!(op, Atomic::Swap | Atomic::CompareSwap | Atomic::FlushedFloatAdd)
        {
            return self.define(value, by_service());
        }
        let mask = self.vector(inst.args[0]);
        let wants_old = !self.uses.of(value).is_empty();
        // A locked access across two cache lines stalls the whole machine, so the runtime refuses a misaligned one.
        let aligned = if space == Space::Global {
            self.is_aligned(inst.args[1], bytes, mask)
        } else {
            Ty::BOOL.constant(1)
        };
        let old = self.if_else(aligned, BranchWeights::VeryLikely, |aligned| {
            if !aligned {
                return vec![by_service()];
            }
            if self.lanes == 1 {
                return vec![writer.splat(self.update_in_one_lane(value, space, op), 1)];
            }
            if op == Atomic::Add && !wants_old && self.uniformity.is_uniform(inst.args[1]) {
                self.add_total(value, space, mask, operands[0].1);
                return vec![operands[0].1];
            }
            let (addresses, inside) = self.scattered(space, inst.args[1], bytes, mask);
            operands
                .iter()
                .for_each(|&(offset, operand)| writer.store(operand, self.request_row(offset), 64));
            self.for_each_lane_quickly(inside, addresses, |lane, pointer| {
                let slot = |offset: u32| self.lane_of(self.request_row(offset), element, lane);
                let in_lane =
                    |(&arg, &(offset, _)): (&Value, &(u32, Operand))| match self.function.constant_of(arg) {
                        Some(bits) => element.constant(bits),
                        None => writer.load_volatile(element, slot(offset), 4),
                    };
                let operands: Vec<Operand> = inst.args[2..].iter().zip(&operands).map(in_lane).collect();
                let old = self.update(value, space, op, pointer, &operands);
                if wants_old {
                    writer.store(old, slot(0), 4);
                }
            });
            let ty = element.times(self.lanes);
            vec![writer.select(inside, writer.load(ty, self.request_row(0), 64), ty.constant(0))]
        });
        self.define(value, old[0]);
    }

    fn is_aligned(&self, address: Value, bytes: u32, mask: Operand) -> Operand {
        let low_bits = self.writer.with_constant(
            "and",
            self.writer.resize(self.actual_address(address), 32),
            u64::from(bytes) - 1,
        );
        let aligned = self.writer.compare("icmp eq", low_bits, low_bits.ty.constant(0));
        self.all(self.writer.select(mask, aligned, aligned.ty.constant(1)))
    }

    fn update_in_one_lane(&self, value: Value, space: Space, op: Atomic) -> Operand {
        let inst = &self.function[value];
        let address = self.native(inst.args[1]);
        let inside =
            self.is_inside(space, address, self.function[inst.args[1]].known_bits.max, inst.ty.bytes());
        let operands: Vec<Operand> = inst.args[2..].iter().map(|&arg| self.native(arg)).collect();
        self.if_else(self.writer.both(self.native(inst.args[0]), inside), BranchWeights::Likely, |happens| {
            vec![match happens {
                true => self.update(value, space, op, self.pointer(space, address), &operands),
                false => operands[0].ty.constant(0),
            }]
        })[0]
    }

    /// Many lanes adding to one counter need only one atomic.
    fn add_total(&self, value: Value, space: Space, mask: Operand, terms: Operand) {
        let inst = &self.function[value];
        let writer = &self.writer;
        let address = self.native(inst.args[1]);
        let inside =
            self.is_inside(space, address, self.function[inst.args[1]].known_bits.max, inst.ty.bytes());
        self.if_else(writer.both(self.any(mask), inside), BranchWeights::Unknown, |happens| {
            if happens {
                let terms = writer.select(mask, terms, terms.ty.constant(0));
                let total = writer.call(
                    &format!("llvm.vector.reduce.add.{}", terms.ty.suffix()),
                    terms.ty.one_lane(),
                    &[terms],
                );
                self.update(value, space, Atomic::Add, self.pointer(space, address), &[total]);
            }
            Vec::new()
        });
    }

    /// Performs one lane's operation, and returns the old value.
    fn update(
        &self,
        value: Value,
        space: Space,
        op: Atomic,
        pointer: Operand,
        operands: &[Operand],
    ) -> Operand {
        let writer = &self.writer;
        let operand = operands[0];
        if space == Space::Global {
            const ORDERING: &str = "seq_cst seq_cst";
            if let Some(&expected) = operands.get(1) {
                return writer.compare_and_swap(pointer, [expected, operand], ORDERING);
            }
            if op == Atomic::FlushedFloatAdd {
                return writer.update(operand.ty, pointer, ORDERING, |old| flushed_sum(writer, old, operand));
            }
            let name = as_binary(op).map_or("xchg", |(name, _)| name);
            let typed =
                if op == Atomic::FloatAdd { writer.bitcast(operand, operand.ty.as_float()) } else { operand };
            return writer.bitcast(
                writer.assign(typed.ty, format_args!("atomicrmw {name} {pointer}, {typed} seq_cst")),
                operand.ty,
            );
        }
        let old = writer.load(operand.ty, pointer, 1);
        let new = match (as_binary(op), operands.get(1)) {
            (Some((_, op)), _) => {
                arithmetic(writer, Op::Binary(op), self.function[value].ty, &[old, operand])
            }
            (None, Some(&expected)) => writer.select(writer.compare("icmp eq", old, expected), operand, old),
            (None, None) if op == Atomic::FlushedFloatAdd => flushed_sum(writer, old, operand),
            (None, None) => operand,
        };
        writer.store(new, pointer, 1);
        old
    }
}
