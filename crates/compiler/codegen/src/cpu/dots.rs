//! Dot products of bytes. The even and the odd bytes are widened in place, and each pair of their products is summed in
//! the form that LLVM selects as `pmaddwd`.

use coxa_ir::{Math, Value};

use super::emitter::Emitter;
use crate::llvm::{Operand, Ty};

pub fn is_dot(op: Math) -> bool {
    matches!(op, Math::DotSigned | Math::DotUnsigned | Math::DotMixed)
}

impl Emitter<'_> {
    pub fn dot(&self, value: Value, op: Math) -> Operand {
        let writer = &self.writer;
        let [a, b, addend] = [0, 1, 2].map(|index| self.vector(self.function[value].args[index]));
        let bytes = |dwords: Operand, is_signed: bool| {
            let words = writer.bitcast(dwords, Ty::integer(16).times(dwords.ty.bits() / 16 * self.lanes));
            let shift = if is_signed { "ashr" } else { "lshr" };
            [writer.with_constant("shl", words, 8), words].map(|high| writer.with_constant(shift, high, 8))
        };
        let ([a_even, a_odd], [b_even, b_odd]) =
            (bytes(a, op == Math::DotSigned), bytes(b, op != Math::DotUnsigned));
        let sums =
            writer.binary("add", self.sums_of_products(a_even, b_even), self.sums_of_products(a_odd, b_odd));
        writer.binary("add", addend, if sums.ty == addend.ty { sums } else { self.sums_of_pairs(sums) })
    }

    fn sums_of_products(&self, a: Operand, b: Operand) -> Operand {
        let [a, b] = [a, b].map(|words| self.writer.cast("sext", words, words.ty.with_bits(32)));
        self.sums_of_pairs(self.writer.binary("mul", a, b))
    }

    fn sums_of_pairs(&self, terms: Operand) -> Operand {
        let [even, odd] =
            [0, 1].map(|first| self.writer.shuffle(terms, (first..terms.ty.count()).step_by(2)));
        self.writer.binary("add", even, odd)
    }
}
