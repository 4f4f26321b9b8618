//! Operations on the bytes of each lane: dot products, tables and counts of bits.

use coxa_ir::{Math, Value};

use super::Simd;
use super::emitter::Emitter;
use crate::llvm::{Operand, Ty};

pub fn is_dot(op: Math) -> bool {
    matches!(op, Math::DotSigned | Math::DotUnsigned | Math::DotMixed)
}

impl Emitter<'_> {
    pub fn dot(&self, value: Value, op: Math) -> Operand {
        let writer = &self.writer;
        let [a, b, addend] = [0, 1, 2].map(|index| self.vector(self.function[value].args[index]));
        let sums = match (op, self.options.host.simd) {
            (Math::DotSigned, Simd::Avx2) => self.signed_sums(a, b),
            _ => self.widened_sums(op, a, b),
        };
        writer.binary("add", addend, if sums.ty == addend.ty { sums } else { self.sums_of_pairs(sums) })
    }

    /// `pmaddubsw` multiplies unsigned bytes by signed ones, and saturates each pair's sum. A signed byte is its low
    /// seven bits less its top one, and neither part's sums saturate. The negated total, -32768 to 32512, fits too.
    fn signed_sums(&self, a: Operand, b: Operand) -> Operand {
        let writer = &self.writer;
        let [a, b] =
            [a, b].map(|dwords| writer.bitcast(dwords, Ty::I8.times(dwords.ty.bits() / 8 * self.lanes)));
        let register = |first: u32| {
            let [a, b] = [a, b].map(|bytes| writer.shuffle(bytes, first..first + 32));
            let words = Ty::integer(16).times(16);
            let [top, low] = [0x80, 0x7f].map(|bits| {
                writer.call("llvm.x86.avx2.pmadd.ub.sw", words, &[writer.with_constant("and", a, bits), b])
            });
            let negated = writer.binary("sub", top, low);
            writer.call("llvm.x86.avx2.pmadd.wd", Ty::I32.times(8), &[negated, words.constant(0xffff)])
        };
        writer.piecewise(a.ty.count(), 32, register)
    }

    /// `pshufb` picks from the 16 bytes of four lanes, so each lane's selectors are moved to its own dword.
    pub fn pick_bytes(&self, value: Value) -> Operand {
        let writer = &self.writer;
        let args = [0, 1, 2].map(|index| self.vector(self.function[value].args[index]));
        let (bytes, dwords) = (Ty::I8.times(32), Ty::I32.times(8));
        let register = |first: u32| {
            let [high, low, selectors] = args.map(|arg| writer.shuffle(arg, first..first + 8));
            let starts = writer.vector(Ty::I32, (0..8).map(|lane| lane % 4 * 0x0404_0404));
            let places = writer.binary("or", writer.with_constant("and", selectors, 0x0303_0303), starts);
            let [high, low] = [high, low].map(|table| {
                writer.call(
                    "llvm.x86.avx2.pshuf.b",
                    bytes,
                    &[table, places].map(|arg| writer.bitcast(arg, bytes)),
                )
            });
            let is_high = writer.bitcast(writer.with_constant("shl", selectors, 5), bytes);
            writer.bitcast(writer.select(self.narrow_mask(is_high), high, low), dwords)
        };
        writer.piecewise(self.lanes, 8, register)
    }

    /// For AVX2, on which LLVM takes five instructions to sum each dword's four counts.
    pub fn count_ones(&self, dwords: Operand) -> Operand {
        let writer = &self.writer;
        let (bytes, words) = (Ty::I8.times(32), Ty::integer(16).times(16));
        let register = |first: u32| {
            let counts =
                writer.intrinsic("ctpop", &[writer.bitcast(writer.shuffle(dwords, first..first + 8), bytes)]);
            let pairs = writer.call("llvm.x86.avx2.pmadd.ub.sw", words, &[counts, bytes.constant(1)]);
            writer.call("llvm.x86.avx2.pmadd.wd", Ty::I32.times(8), &[pairs, words.constant(1)])
        };
        writer.piecewise(self.lanes, 8, register)
    }

    /// The even and the odd bytes are widened in place, and each pair of their products is summed in the form that LLVM
    /// selects as `pmaddwd`.
    fn widened_sums(&self, op: Math, a: Operand, b: Operand) -> Operand {
        let writer = &self.writer;
        let bytes = |dwords: Operand, is_signed: bool| {
            let words = writer.bitcast(dwords, Ty::integer(16).times(dwords.ty.bits() / 16 * self.lanes));
            let shift = if is_signed { "ashr" } else { "lshr" };
            [writer.with_constant("shl", words, 8), words].map(|high| writer.with_constant(shift, high, 8))
        };
        let ([a_even, a_odd], [b_even, b_odd]) =
            (bytes(a, op == Math::DotSigned), bytes(b, op != Math::DotUnsigned));
        writer.binary("add", self.sums_of_products(a_even, b_even), self.sums_of_products(a_odd, b_odd))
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
