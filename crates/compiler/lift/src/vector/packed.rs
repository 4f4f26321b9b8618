//! `v_pk_*`, which do one operation on two halves, and the multiply-adds of mixed precision.

use coxa_ir::Type;
use coxa_isa::{Feature, Operand, Vector};

use super::{Alu, float, integer};
use crate::bits;
use crate::mode::flush;
use crate::number::Number;

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    let Some(name) = alu.name.strip_prefix("pk_") else { return mixed(alu) };
    let (stem, number) = Number::split(name)?;
    if !number.is_float() && alu.vector.neg | alu.vector.abs != 0 {
        return None;
    }
    let single = match stem {
        "add" | "sub" if !number.is_float() => name.replacen('_', "_nc_", 1),
        _ => name.to_owned(),
    };
    let half = |is_high: bool| {
        let vector = operands_of_half(alu, number, is_high);
        let alu = Alu::new(alu.wave, &single, &vector);
        if number.is_float() { float::result(&alu) } else { integer::result(&alu) }
    };
    match number.ty {
        _ if stem == "mov" => {
            let picked =
                [0, 1].map(|index| dword_of_pair(alu.operand(index), alu.vector.op_sel >> index & 1));
            alu.write_whole(alu.wave.dword(picked[0], 0).pack(alu.wave.dword(picked[1], 0)))
        }
        Type::I16 => alu.write(bits::halves(half(false)?, half(true)?)),
        _ => alu.write_whole(half(false)?.pack(half(true)?)),
    }
}

/// The operands of the ordinary instruction that computes one half of the result.
fn operands_of_half(alu: &Alu<'_, '_>, number: Number, is_high: bool) -> Vector {
    let mut vector = alu.vector.clone();
    if alu.name == "pk_fmac_f16" {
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

/// `op_sel_hi` says which sources are binary16.
fn mixed(alu: &Alu<'_, '_>) -> Option<()> {
    let (stem, place) = alu.name.split_once("_mix")?;
    let [a, b, c] = [0, 1, 2].map(|index| {
        let ty = if alu.vector.op_sel_hi >> index & 1 != 0 { Type::I16 } else { Type::I32 };
        alu.float(index, ty).to_float(Type::I32)
    });
    let wave = alu.wave;
    let result = match stem {
        "fma" => wave.float_fma(a, b, c),
        _ => flush(wave.float_add(flush(wave.float_multiply(flush(a), flush(b))), flush(c))),
    };
    let narrowed = || alu.finish_float(wave.float_narrow(result, Type::I16));
    alu.write_whole(match place {
        "lo_f16" => bits::insert(alu.accumulator(Type::I32), narrowed(), 0, 16),
        "hi_f16" => bits::insert(alu.accumulator(Type::I32), narrowed(), 16, 16),
        _ => alu.finish_float(result),
    })
}
