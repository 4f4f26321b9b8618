//! The packed operations on pairs of 32-bit registers.

use coxa_ir::Expr;
use coxa_isa::Operand;

use super::Alu;

pub(super) fn lift<'b>(alu: &Alu<'_, 'b>) -> Option<()> {
    let (wave, vector) = (alu.wave, alu.vector);
    // A constant fills only the low half of a pair.
    let pick = |index: usize, selectors: u8| match (alu.operand(index), selectors >> index & 1) {
        (Operand::Float(_) | Operand::Literal(_), 1) => wave.builder.u32(0),
        (Operand::Integer(value), 1) => wave.builder.u32((i32::from(value) >> 31) as u32),
        (operand, half) => wave.dword(operand, half.into()),
    };
    let compute = |selectors: u8, negations: u8| {
        let source = |index: usize| -> Expr<'b> {
            let value = wave.flush_input(pick(index, selectors));
            if negations >> index & 1 != 0 { value.fneg() } else { value }
        };
        let result = match alu.name {
            "pk_add_f32" => wave.float_add(source(0), source(1)),
            "pk_mul_f32" => wave.float_multiply(source(0), source(1)),
            "pk_fma_f32" => wave.float_fma(source(0), source(1), source(2)),
            _ => return None,
        };
        Some(alu.finish_float(result))
    };
    let halves = match alu.name {
        "pk_mov_b32" => [pick(0, vector.op_sel), pick(1, vector.op_sel)],
        _ => [compute(vector.op_sel, vector.neg)?, compute(vector.op_sel_hi, vector.abs)?],
    };
    (0..).zip(halves).for_each(|(index, half)| wave.write_dword(alu.destination(), index, half));
    Some(())
}
