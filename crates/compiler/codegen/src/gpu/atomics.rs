//! Atomic operations: the GPU's own where it has them, and otherwise a loop around compare-and-swap.

use coxa_ir::{Atomic, Space, Value};

use super::emitter::{Emitter, Machine};
use crate::llvm::{BranchWeights, Operand, Ty, flushed_sum};

/// The operation's name in `atomicrmw`.
fn name(op: Atomic) -> Option<&'static str> {
    Some(match op {
        Atomic::Swap => "xchg",
        Atomic::Add => "add",
        Atomic::Sub => "sub",
        Atomic::And => "and",
        Atomic::Or => "or",
        Atomic::Xor => "xor",
        Atomic::MinUnsigned => "umin",
        Atomic::MaxUnsigned => "umax",
        Atomic::MinSigned => "min",
        Atomic::MaxSigned => "max",
        Atomic::Increment => "uinc_wrap",
        Atomic::Decrement => "udec_wrap",
        Atomic::FloatAdd => "fadd",
        _ => return None,
    })
}

impl<M> Emitter<'_, M>
where
    Self: Machine,
{
    /// Returns the old value.
    pub fn atomic(&self, value: Value, space: Space, op: Atomic, lane: usize) -> Operand {
        let writer = &self.writer;
        let args = &self.function[value].args;
        let ty = self.type_of(value);
        let operand = self.get(args[2], lane);
        let second = self.get(args[args.len() - 1], lane);
        let (pointer, happens, scope) = self.atomic_place(value, space, lane);
        let bytes = ty.bits() / 8;
        let ordering = format!("{scope} monotonic monotonic");
        let is_native = op == Atomic::FlushedFloatAdd && self.flushes_float_sums(space);
        let op = if is_native { Atomic::FloatAdd } else { op };
        let perform = || match name(op) {
            _ if space == Space::Scratch => {
                let old = writer.load(ty, pointer, bytes);
                writer.store(self.updated(op, old, operand, second), pointer, bytes);
                old
            }
            Some(name) => {
                let typed = writer.bitcast(operand, if op == Atomic::FloatAdd { ty.as_float() } else { ty });
                writer.bitcast(
                    writer.assign(
                        typed.ty,
                        format_args!(
                            "atomicrmw {name} {pointer}, {typed} {scope} monotonic{}",
                            self.atomic_hints(op)
                        ),
                    ),
                    ty,
                )
            }
            None if op == Atomic::CompareSwap => {
                writer.compare_and_swap(pointer, [second, operand], &ordering)
            }
            None => writer.update(ty, pointer, &ordering, |old| self.updated(op, old, operand, second)),
        };
        writer.if_else(happens, BranchWeights::Unknown, |happens| {
            vec![if happens { perform() } else { ty.constant(0) }]
        })[0]
    }

    /// Computes the new value, as [`Atomic::apply`] does.
    fn updated(&self, op: Atomic, old: Operand, operand: Operand, second: Operand) -> Operand {
        let writer = &self.writer;
        let ty = old.ty;
        let float = |bits: Operand| writer.bitcast(bits, bits.ty.as_float());
        let replaced_if = |condition: Operand| writer.select(condition, operand, old);
        let on_halves = |add: &dyn Fn(Operand, Operand) -> Operand| {
            let halves = |dword: Operand| writer.bitcast(dword, Ty::integer(16).times(2));
            writer.bitcast(add(halves(old), halves(operand)), ty)
        };
        match op {
            Atomic::Swap => operand,
            Atomic::CompareSwap => replaced_if(writer.compare("icmp eq", old, second)),
            Atomic::FloatCompareSwap => replaced_if(writer.compare("fcmp oeq", float(old), float(second))),
            Atomic::Add | Atomic::Sub | Atomic::And | Atomic::Or | Atomic::Xor => {
                writer.binary(name(op).expect("these have names"), old, operand)
            }
            Atomic::MinUnsigned => writer.intrinsic("umin", &[old, operand]),
            Atomic::MaxUnsigned => writer.intrinsic("umax", &[old, operand]),
            Atomic::MinSigned => writer.intrinsic("smin", &[old, operand]),
            Atomic::MaxSigned => writer.intrinsic("smax", &[old, operand]),
            Atomic::Increment => writer.select(
                writer.compare("icmp uge", old, operand),
                ty.constant(0),
                writer.with_constant("add", old, 1),
            ),
            Atomic::Decrement => {
                let less = writer.with_constant("sub", old, 1);
                writer.select(writer.compare("icmp uge", less, operand), operand, less)
            }
            Atomic::SubClamp => writer.intrinsic("usub.sat", &[old, operand]),
            Atomic::SubIfNoBorrow => writer.select(
                writer.compare("icmp uge", old, operand),
                writer.binary("sub", old, operand),
                old,
            ),
            Atomic::ReverseSub => writer.binary("sub", operand, old),
            Atomic::MaskOr => writer.binary(
                "or",
                writer.binary("and", old, writer.with_constant("xor", operand, u64::MAX)),
                second,
            ),
            Atomic::BarrierArrive => {
                let masked = |value: Operand, mask: u64| writer.with_constant("and", value, mask);
                let lower = masked(writer.binary("sub", old, operand), 0xffff_ffff);
                let state = writer.binary("or", masked(old, !0xffff_ffff), lower);
                let count = masked(state, Atomic::BARRIER_COUNT);
                let is_met = writer.compare("icmp ugt", count, ty.constant(Atomic::BARRIER_COUNT / 2));
                let initial = masked(writer.with_constant("lshr", old, 32), 0xffff);
                writer.select(
                    is_met,
                    writer.binary("or", masked(state, !Atomic::BARRIER_COUNT), initial),
                    state,
                )
            }
            Atomic::FloatAdd => writer.bitcast(writer.binary("fadd", float(old), float(operand)), ty),
            Atomic::FlushedFloatAdd => flushed_sum(writer, old, operand),
            Atomic::FloatMin | Atomic::FloatMax => {
                let (test, tie) =
                    if op == Atomic::FloatMin { ("fcmp ult", "or") } else { ("fcmp ugt", "and") };
                let is_number = writer.compare("fcmp ord", float(operand), float(operand));
                let best =
                    replaced_if(writer.both(is_number, writer.compare(test, float(operand), float(old))));
                // Equal numbers differ at most in the sign of zero.
                writer.select(
                    writer.compare("fcmp oeq", float(old), float(operand)),
                    writer.binary(tie, old, operand),
                    best,
                )
            }
            Atomic::PackedHalfAdd => on_halves(&|a, b| writer.binary("fadd", float(a), float(b))),
            Atomic::PackedBfloatAdd => on_halves(&|a, b| {
                let widen =
                    |halves: Operand| float(writer.with_constant("shl", writer.resize(halves, 32), 16));
                let sum = writer.bitcast(writer.binary("fadd", widen(a), widen(b)), Ty::I32.times(2));
                let odd = writer.with_constant("and", writer.with_constant("lshr", sum, 16), 1);
                let rounded = writer.binary("add", writer.with_constant("add", sum, 0x7fff), odd);
                let is_number = writer.compare("fcmp ord", float(sum), float(sum));
                writer.resize(writer.with_constant("lshr", writer.select(is_number, rounded, sum), 16), 16)
            }),
        }
    }
}
