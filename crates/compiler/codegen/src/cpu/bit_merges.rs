//! Works around a bug in LLVM 22 and earlier. When it folds a vector select, a bit merge under a constant mask and a
//! load into one AVX-512 `vpternlog`, it can give that the wrong truth table.

use coxa_ir::{Binary, Function, Op, Unary, Value};

use super::Simd;
use super::emitter::Emitter;
use crate::llvm::Operand;

const REGISTER_BITS: u32 = 512;

impl Emitter<'_> {
    /// One arm of a vector select. If it may be a bit merge, it passes through empty inline assembly, which LLVM cannot
    /// fold.
    pub fn alternative(&self, value: Value) -> Operand {
        let writer = &self.writer;
        let vector = self.vector(value);
        let is_at_risk = self.options.host.simd == Simd::Avx512
            && vector.ty.bits() >= 32
            && !self.uniformity.is_uniform(value)
            && may_merge_bits(self.function, value);
        if !is_at_risk {
            return vector;
        }
        let lanes = (REGISTER_BITS / vector.ty.bits()).min(self.lanes);
        let hide = |first: u32| {
            let register = writer.shuffle(vector, first..first + lanes);
            writer.pure_assembly(register.ty, "", "=v,0", &[register])
        };
        writer.piecewise(self.lanes, lanes, hide)
    }
}

fn may_merge_bits(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    let is_masked =
        |&arg: &Value| matches!(function[arg].op, Op::Binary(Binary::And) | Op::Unary(Unary::FloatAbs));
    match inst.op {
        Op::Binary(Binary::Or) => true,
        Op::Binary(Binary::Xor | Binary::Add) => inst.args.iter().any(is_masked),
        Op::Unary(Unary::Not) => matches!(function[inst.args[0]].op, Op::Binary(_)),
        _ => false,
    }
}
