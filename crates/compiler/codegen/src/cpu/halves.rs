//! Fused multiply-adds of binary16 numbers. The sum in binary32, rounded again, is right unless it lies halfway between
//! two binary16 numbers. That is rare, so only a strip that has such a lane works out which way the first rounding went.

use coxa_ir::{Binary, Op, Type, Unary, Value};

use super::emitter::Emitter;
use crate::llvm::{BranchWeights, Operand, arithmetic};

/// These bits are zero in every binary32 that is halfway.
const BELOW_HALFWAY: u64 = 0xfff;

impl Emitter<'_> {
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
        let is_short =
            writer.compare("icmp eq", writer.with_constant("and", sum, BELOW_HALFWAY), sum.ty.constant(0));
        let is_doubtful = self.any(writer.both(is_short, differ(sum, rounded)));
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
