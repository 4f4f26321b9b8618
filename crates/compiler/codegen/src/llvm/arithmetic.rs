//! The IR's arithmetic, for scalars and vectors alike. No result is poison, and floats are never contracted.

use coxa_ir::{Binary, Compare, Op, Type, Unary};

use super::{Operand, Ty, Writer};

/// Writes an operation for which `Op::is_arithmetic` holds. Its values are integers, and booleans are `i1`.
/// A choice between vectors may have a scalar condition; all other arguments have the same number of lanes.
pub fn arithmetic(writer: &Writer, op: Op, ty: Type, args: &[Operand]) -> Operand {
    let ty = args[args.len() - 1].ty.with_bits(ty.bits());
    match (op, args) {
        (Op::Unary(op), &[a]) => unary(writer, op, ty, a),
        (Op::Binary(op), &[a, b]) => binary(writer, op, a, b),
        (Op::Compare(op), &[a, b]) => compare(writer, op, a, b),
        (Op::Fma, _) => on_floats(writer, "fma", args),
        _ => writer.select(args[0], args[1], args[2]),
    }
}

fn float(writer: &Writer, bits: Operand) -> Operand {
    writer.bitcast(bits, bits.ty.as_float())
}

fn on_floats(writer: &Writer, intrinsic: &str, args: &[Operand]) -> Operand {
    let floats: Vec<Operand> = args.iter().map(|&arg| float(writer, arg)).collect();
    writer.bitcast(writer.intrinsic(intrinsic, &floats), args[0].ty)
}

fn unary(writer: &Writer, op: Unary, ty: Ty, a: Operand) -> Operand {
    let to_float = |cast: &str, value: Operand| writer.bitcast(writer.cast(cast, value, ty.as_float()), ty);
    match op {
        Unary::Not => writer.with_constant("xor", a, u64::MAX),
        Unary::CountOnes => writer.intrinsic("ctpop", &[a]),
        Unary::LeadingZeros => writer.intrinsic("ctlz", &[a, Ty::BOOL.constant(0)]),
        Unary::TrailingZeros => writer.intrinsic("cttz", &[a, Ty::BOOL.constant(0)]),
        Unary::ReverseBits => writer.intrinsic("bitreverse", &[a]),
        Unary::FloatNegate => {
            writer.bitcast(writer.assign(ty.as_float(), format_args!("fneg {}", float(writer, a))), ty)
        }
        Unary::FloatAbs => on_floats(writer, "fabs", &[a]),
        Unary::Sqrt => on_floats(writer, "sqrt", &[a]),
        Unary::Floor => on_floats(writer, "floor", &[a]),
        Unary::Ceil => on_floats(writer, "ceil", &[a]),
        Unary::RoundToZero => on_floats(writer, "trunc", &[a]),
        Unary::RoundEven => on_floats(writer, "roundeven", &[a]),
        Unary::ZeroExtend | Unary::Truncate => writer.resize(a, ty.bits()),
        Unary::SignExtend => writer.cast("sext", a, ty),
        Unary::High => writer.high_half(a),
        Unary::FloatConvert => {
            to_float(if ty.bits() < a.ty.bits() { "fptrunc" } else { "fpext" }, float(writer, a))
        }
        Unary::SignedToFloat => to_float("sitofp", a),
        Unary::UnsignedToFloat => to_float("uitofp", a),
        Unary::FloatToSigned => saturate(writer, "fptosi", ty, float(writer, a)),
        Unary::FloatToUnsigned => saturate(writer, "fptoui", ty, float(writer, a)),
    }
}

/// LLVM's saturating conversions take vectors apart, lane by lane.
fn saturate(writer: &Writer, cast: &str, ty: Ty, value: Operand) -> Operand {
    if ty.lanes.is_none() {
        return writer.call(&format!("llvm.{cast}.sat.{}.{}", ty.suffix(), value.ty.suffix()), ty, &[value]);
    }
    let passes = |op: &str, limit: f64| {
        let bits = if value.ty.bits() == 32 { (limit as f32).to_bits().into() } else { limit.to_bits() };
        writer.compare(op, value, float(writer, ty.with_bits(value.ty.bits()).constant(bits)))
    };
    let (least, most) =
        if cast == "fptosi" { (i64::from(i32::MIN), i64::from(i32::MAX)) } else { (0, i64::from(u32::MAX)) };
    let below = writer.select(passes("fcmp ole", least as f64), ty.constant(least as u64), ty.constant(0));
    let converted = writer.select(passes("fcmp ogt", least as f64), writer.cast(cast, value, ty), below);
    writer.select(passes("fcmp oge", (most + 1) as f64), ty.constant(most as u64), converted)
}

fn binary(writer: &Writer, op: Binary, a: Operand, b: Operand) -> Operand {
    let wrap = u64::from(a.ty.bits() - 1);
    let shift = |name: &str| {
        let count = b
            .as_constant()
            .map_or_else(|| writer.with_constant("and", b, wrap), |count| b.ty.constant(count & wrap));
        writer.binary(name, a, count)
    };
    let high_product = |extend: &str| {
        let [a, b] = [a, b].map(|factor| writer.cast(extend, factor, a.ty.with_bits(64)));
        writer.high_half(writer.binary("mul", a, b))
    };
    let floats = |name: &str| writer.bitcast(writer.binary(name, float(writer, a), float(writer, b)), a.ty);
    match op {
        Binary::Add => writer.binary("add", a, b),
        Binary::Sub => writer.binary("sub", a, b),
        Binary::Mul => writer.binary("mul", a, b),
        Binary::MulHighUnsigned => high_product("zext"),
        Binary::MulHighSigned => high_product("sext"),
        Binary::And => writer.binary("and", a, b),
        Binary::Or => writer.binary("or", a, b),
        Binary::Xor => writer.binary("xor", a, b),
        Binary::ShiftLeft => shift("shl"),
        Binary::ShiftRight => shift("lshr"),
        Binary::ShiftRightSigned => shift("ashr"),
        Binary::MinUnsigned => writer.intrinsic("umin", &[a, b]),
        Binary::MaxUnsigned => writer.intrinsic("umax", &[a, b]),
        Binary::MinSigned => writer.intrinsic("smin", &[a, b]),
        Binary::MaxSigned => writer.intrinsic("smax", &[a, b]),
        Binary::DivUnsigned => writer.binary("udiv", a, b),
        Binary::FloatAdd => floats("fadd"),
        Binary::FloatSub => floats("fsub"),
        Binary::FloatMul => floats("fmul"),
        Binary::FloatDiv => floats("fdiv"),
        Binary::Pack => writer.pack(a, b),
    }
}

fn compare(writer: &Writer, op: Compare, a: Operand, b: Operand) -> Operand {
    let floats = |name: &str| writer.compare(name, float(writer, a), float(writer, b));
    match op {
        Compare::Equal => writer.compare("icmp eq", a, b),
        Compare::NotEqual => writer.compare("icmp ne", a, b),
        Compare::LessUnsigned => writer.compare("icmp ult", a, b),
        Compare::LessEqualUnsigned => writer.compare("icmp ule", a, b),
        Compare::LessSigned => writer.compare("icmp slt", a, b),
        Compare::LessEqualSigned => writer.compare("icmp sle", a, b),
        Compare::FloatEqual => floats("fcmp oeq"),
        Compare::FloatLess => floats("fcmp olt"),
        Compare::FloatLessEqual => floats("fcmp ole"),
        Compare::FloatLessOrGreater => floats("fcmp one"),
        Compare::FloatOrdered => floats("fcmp ord"),
    }
}

/// What [`Atomic::FlushedFloatAdd`](coxa_ir::Atomic::FlushedFloatAdd) stores.
pub fn flushed_sum(writer: &Writer, left: Operand, right: Operand) -> Operand {
    const EXPONENT_BITS: u64 = 0x7f80_0000;
    let flush = |bits: Operand| {
        let is_tiny =
            writer.compare("icmp eq", writer.with_constant("and", bits, EXPONENT_BITS), bits.ty.constant(0));
        writer.select(is_tiny, writer.with_constant("and", bits, Type::I32.sign_bit()), bits)
    };
    flush(arithmetic(writer, Op::Binary(Binary::FloatAdd), Type::I32, &[flush(left), flush(right)]))
}
