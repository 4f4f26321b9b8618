//! Finds the uniform values to keep as floats. The IR's types are only widths, and LLVM keeps an integer that crosses
//! blocks in an integer register, from which each float operation would have to fetch it.

use coxa_ir::analysis::{Uniformity, Uses};
use coxa_ir::{Binary, Compare, Function, Op, Type, Unary, Value};

/// For each value, whether a float operation makes it or uses it, directly or through phis and selects.
pub fn find(function: &Function, uniformity: &Uniformity, uses: &Uses) -> Vec<bool> {
    let mut pending = Vec::new();
    for value in function.values() {
        let inst = &function[value];
        let (takes, gives) = takes_and_gives_floats(inst.op);
        pending.extend(gives.then_some(value));
        let is_loaded = |arg: &&Value| !function[**arg].op.is_arithmetic() || chooses(function[**arg].op);
        pending.extend(inst.args.iter().filter(|_| takes && uniformity.is_uniform(value)).filter(is_loaded));
    }
    let mut is_float = vec![false; function.insts.len()];
    while let Some(value) = pending.pop() {
        let inst = &function[value];
        let suits = uniformity.is_uniform(value)
            && !inst.op.is_unpinned()
            && matches!(inst.ty, Type::I32 | Type::I64);
        if suits && !std::mem::replace(&mut is_float[value.index()], true) {
            pending.extend(uses.of(value).iter().filter(|&&user| chooses(function[user].op)));
            pending.extend(inst.args.iter().filter(|_| chooses(inst.op)));
        }
    }
    is_float
}

fn chooses(op: Op) -> bool {
    matches!(op, Op::Phi | Op::Select | Op::Merge)
}

fn takes_and_gives_floats(op: Op) -> (bool, bool) {
    use Unary::*;
    match op {
        Op::Fma
        | Op::Binary(Binary::FloatAdd | Binary::FloatSub | Binary::FloatMul | Binary::FloatDiv)
        | Op::Unary(FloatNegate | FloatAbs | Sqrt | Floor | Ceil | RoundToZero | RoundEven | FloatConvert) => {
            (true, true)
        }
        Op::Unary(SignedToFloat | UnsignedToFloat) => (false, true),
        Op::Unary(FloatToSigned | FloatToUnsigned) => (true, false),
        Op::Compare(op) => (op as u8 >= Compare::FloatEqual as u8, false),
        _ => (false, false),
    }
}
