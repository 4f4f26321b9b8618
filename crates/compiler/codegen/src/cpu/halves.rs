//! Binary16 numbers, which the host can only convert.

use coxa_ir::{Binary, Inst, Op, Type, Unary, Value};

use super::Simd;
use super::emitter::Emitter;
use super::values::Representation;
use crate::llvm::{BranchWeights, Operand, Ty, arithmetic};

/// These bits are zero in every binary32 that is halfway, so rounding it changes only higher ones.
const BELOW_HALFWAY: u64 = 0xfff;

impl Emitter<'_> {
    /// Widens one half of each dword. Both halves are sorted out by one shuffle, where LLVM would pack each by itself.
    pub fn widen_half(&self, value: Value) -> Option<Operand> {
        let (function, writer) = (self.function, &self.writer);
        let truncated = &function[function[value].args[0]];
        let suits = self.options.host.simd == Simd::Avx2 && !self.uniformity.is_uniform(value);
        let whole =
            *truncated.args.first().filter(|_| suits && truncated.op == Op::Unary(Unary::Truncate))?;
        let inst = &function[whole];
        let (dwords, half) = match (inst.op, inst.args.get(1).and_then(|&arg| function.constant_of(arg))) {
            (Op::Binary(Binary::ShiftRight), Some(16)) => (inst.args[0], 1),
            (Op::Binary(Binary::And), Some(0xffff)) => (inst.args[0], 0),
            _ => (whole, 0),
        };
        // In another block, the operands may not have been spilled.
        let is_at_hand = |inst: &Inst| inst.block == self.block.get();
        (truncated.ty == Type::I16
            && inst.ty == Type::I32
            && is_at_hand(truncated)
            && (dwords == whole || is_at_hand(inst)))
        .then_some(())?;
        let sorted = self.value(dwords, Representation::Halves);
        let halves = writer.shuffle(sorted, (0..self.lanes).map(|lane| lane / 8 * 16 + 8 * half + lane % 8));
        Some(arithmetic(writer, Op::Unary(Unary::FloatConvert), Type::I32, &[halves]))
    }

    pub fn sort_halves(&self, dwords: Operand) -> Operand {
        let writer = &self.writer;
        let register = |first: u32| {
            let halves = writer.bitcast(writer.shuffle(dwords, first..first + 8), Ty::integer(16).times(16));
            let sorted = writer.shuffle(halves, (0..16).step_by(2).chain((1..16).step_by(2)));
            writer.assign(sorted.ty, format_args!("freeze {sorted}"))
        };
        writer.piecewise(self.lanes, 8, register)
    }

    /// The sum in binary32, rounded again, is right unless it lies halfway between two binary16 numbers. That is rare, so
    /// only a strip that has such a lane works out which way the first rounding went.
    pub fn half_fma(&self, value: Value) -> Operand {
        let writer = &self.writer;
        let [a, b, c] = [0, 1, 2].map(|index| self.vector(self.function[value].args[index]));
        let convert =
            |float: Operand, ty: Type| arithmetic(writer, Op::Unary(Unary::FloatConvert), ty, &[float]);
        let round = |float: Operand| convert(convert(float, Type::I16), Type::I32);
        let differ = |a: Operand, b: Operand| {
            writer.compare("fcmp one", writer.bitcast(a, a.ty.as_float()), writer.bitcast(b, b.ty.as_float()))
        };
        let sum = arithmetic(writer, Op::Fma, Type::I32, &[a, b, c]);
        let rounded = round(sum);
        let changed = writer.binary("xor", sum, rounded);
        let lowest = writer.binary("and", changed, writer.binary("sub", sum.ty.constant(0), changed));
        let all = writer.call(&format!("llvm.vector.reduce.or.{}", sum.ty.suffix()), Ty::I32, &[lowest]);
        let is_doubtful =
            writer.compare("icmp ne", writer.with_constant("and", all, !BELOW_HALFWAY), Ty::I32.constant(0));
        self.if_else(is_doubtful, BranchWeights::Unlikely, |is_doubtful| {
            if !is_doubtful {
                return vec![rounded];
            }
            // Rounds to odd, as the `expand` pass does.
            let float =
                |op: Binary, a: Operand, b: Operand| arithmetic(writer, Op::Binary(op), Type::I32, &[a, b]);
            let subtract = |a: Operand, b: Operand| float(Binary::FloatSub, a, b);
            let product = float(Binary::FloatMul, a, b);
            let part = subtract(sum, product);
            let error = float(Binary::FloatAdd, subtract(product, subtract(sum, part)), subtract(c, part));
            let toward_zero =
                writer.binary("add", sum, writer.with_constant("ashr", writer.binary("xor", sum, error), 31));
            let is_inexact = differ(error, writer.binary("xor", error, error));
            vec![round(writer.select(is_inexact, writer.with_constant("or", toward_zero, 1), sum))]
        })[0]
    }
}
