//! `v_pk_*`, which do one operation on each half of their operands.

use coxa_ir::Type;
use coxa_isa::{DataType, Feature, Operand, Operation, Vector};

use super::{Alu, Rule};
use crate::bits;
use crate::wave::is_per_lane;

/// `rule` computes one half, with the types of the operation `single`.
pub(super) fn lift_halves(alu: &Alu<'_, '_>, single: Operation, rule: Rule) -> Option<()> {
    if negates_integers(alu) {
        return None;
    }
    let half = |is_high: bool| rule.result(&Alu::new(alu.wave, single, &operands_of_half(alu, is_high)));
    let (low, high) = (half(false)?, half(true)?);
    if low.ty() == Type::I16 { alu.write(bits::halves(low, high)) } else { alu.write_whole(low.pack(high)) }
}

/// Takes one dword from each source.
pub(super) fn move_dwords(alu: &Alu<'_, '_>) -> Option<()> {
    if negates_integers(alu) {
        return None;
    }
    let [low, high] = [0, 1].map(|index| dword_of_pair(alu.operand(index), alu.vector.op_sel >> index & 1));
    alu.write_whole(alu.wave.dword(low, 0).pack(alu.wave.dword(high, 0)))
}

fn is_bfloat(alu: &Alu<'_, '_>) -> bool {
    alu.operation.source_type() == Some(DataType::Bf16)
}

/// The manuals leave that undefined.
fn negates_integers(alu: &Alu<'_, '_>) -> bool {
    !alu.source_type.is_float() && !is_bfloat(alu) && alu.vector.neg | alu.vector.abs != 0
}

/// The operands of the ordinary instruction that computes one half of the result.
fn operands_of_half(alu: &Alu<'_, '_>, is_high: bool) -> Vector {
    let number = alu.source_type;
    let mut vector = alu.vector.clone();
    if alu.operation == Operation::v_pk_fmac_f16 {
        // It is a VOP2 instruction, with no selectors.
        let repeats =
            matches!(vector.src[0], Some(Operand::Float(_))) && alu.wave.has(Feature::PackedInlineFloatSplat);
        vector.op_sel = if is_high { 0b1111 - u8::from(repeats) } else { 0 };
        return vector;
    }
    (vector.op_sel, vector.neg) =
        if is_high { (vector.op_sel_hi, vector.abs) } else { (vector.op_sel, vector.neg) };
    vector.abs = 0;
    for (index, source) in vector.src.iter_mut().enumerate() {
        *source = source.map(|operand| match operand {
            // The constant is in the low half. Compilers after LLVM 22 take it to be in the high one, and pick that
            // twice.
            Operand::Float(_) if is_bfloat(alu) => {
                let is_picked =
                    (vector.op_sel & !(alu.vector.op_sel & alu.vector.op_sel_hi)) >> index & 1 == 0;
                if is_picked { operand } else { Operand::Null }
            }
            _ if is_bfloat(alu) => operand,
            _ if number.ty == Type::I32
                && !is_per_lane(operand)
                && alu.wave.has(Feature::PackedF32ScalarSplat) =>
            {
                operand
            }
            _ if number.ty == Type::I32 => dword_of_pair(operand, vector.op_sel >> index & 1),
            // To an integer operation, a float constant is the binary32.
            Operand::Float(_) if !number.is_float() => {
                Operand::Literal(alu.wave.dword(operand, 0).constant().unwrap_or_default() as u32)
            }
            _ => operand,
        });
    }
    vector
}

fn dword_of_pair(operand: Operand, index: u8) -> Operand {
    match operand {
        _ if index == 0 => operand,
        Operand::Vgpr(first) => Operand::Vgpr(first + 1),
        Operand::Sgpr(first) => Operand::Sgpr(first + 1),
        Operand::Integer(value) => Operand::Integer(value >> 7),
        _ => Operand::Null,
    }
}
