//! Follows each NaN from the instruction that made it. A value's taint holds that origin, or zero if it is no NaN.
//!
//! Machine code does not say which integers are floats. So an origin passes through the operations that move bits, and
//! the checker looks at the value again when it is stored.

use coxa_ir::{Binary, Expr, Function, Math, Op, Type, Unary, Value};

use super::plan::Plan;
use super::protocol::ProbeKind;
use super::taint::Taint;

/// The quiet NaNs that compilers write, without their signs: binary32, and binary64 whole and by its high half.
const CONSTANTS: [u64; 3] = [0x7fc0_0000, 0x7ff8 << 48, 0x7ff8_0000];

fn computes_float(op: Op) -> bool {
    use {Binary::*, Math::*, Unary::*};
    matches!(
        op,
        Op::Fma
            | Op::Unary(Sqrt | Floor | Ceil | RoundToZero | RoundEven | FloatConvert)
            | Op::Binary(FloatAdd | FloatSub | FloatMul | FloatDiv)
            | Op::Math(
                FloatMin | FloatMax | Reciprocal | ReciprocalSqrt | ApproximateSqrt | Exp2 | Log2 | Sin | Cos
            )
            | Op::Math(Ldexp | FrexpMantissa | FlushDenormal | DivScale | DivFmas | DivFixup | HalfFma)
    )
}

fn is_constant_in(function: &Function, value: Value) -> bool {
    function
        .constant_of(value)
        .is_some_and(|bits| CONSTANTS.contains(&(bits & !function[value].ty.sign_bit())))
}

pub fn is_constant(value: Expr<'_>) -> bool {
    is_constant_in(&value.builder.function(), value.value)
}

/// Libraries answer an argument outside a function's domain by choosing a constant.
pub fn may_make(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    computes_float(inst.op)
        || matches!(inst.op, Op::Select | Op::Merge)
            && inst.args.iter().any(|&arg| is_constant_in(function, arg))
}

/// Asks for this instruction's origin in `lanes`. In those of `was_read`, an operand with no origin was a NaN already.
pub fn made<'b>(lanes: Expr<'b>, was_read: Expr<'b>) -> Expr<'b> {
    let builder = lanes.builder;
    builder.emit(
        Op::Probe(ProbeKind::Nan.number()),
        Type::I32,
        &[lanes, builder.u64(0), was_read.resize(Type::I32)],
    )
}

fn is_nan(value: Expr<'_>) -> Expr<'_> {
    if value.ty() == Type::I16 { (value & 0x7fff).gt_unsigned(0x7c00) } else { value.is_nan() }
}

/// `of` has the taint of each of the instruction's arguments.
pub fn of_result<'b>(expr: Expr<'b>, of: &[Taint<'b>], plan: &Plan) -> Expr<'b> {
    let builder = expr.builder;
    let none = builder.u32(0);
    let inherited = || of.iter().map(|taint| taint.nan).fold(none, Expr::max_unsigned);
    let origin_here = |lanes: Expr<'b>, was_read: Expr<'b>| match made(lanes, was_read) {
        origin if plan.uniformity.is_uniform(expr.value) => origin.read_lane(none),
        origin => origin,
    };
    match expr.op() {
        _ if expr.ty() == Type::Bool => none,
        op if computes_float(op) => {
            let floats = expr.args().into_iter().take(if op == Op::Math(Math::Ldexp) { 1 } else { 3 });
            let was_read = floats.map(is_nan).fold(builder.bool(false), |any, one| any | one);
            let (is_made, inherited) = (is_nan(expr), inherited());
            is_made.select(inherited, 0) | origin_here(is_made & inherited.equals(0), was_read)
        }
        Op::Select | Op::Merge => {
            let condition = expr.arg(0);
            let chosen = condition.select(of[1].nan, of[2].nan);
            match [1, 2].map(|arm| is_constant(expr.arg(arm))) {
                [false, false] => chosen,
                [then, otherwise] => {
                    let is_made = condition.select(builder.bool(then), builder.bool(otherwise));
                    chosen | origin_here(is_made, builder.bool(false))
                }
            }
        }
        Op::FirstLane => expr.arg(0).first_lane(of[1].nan),
        Op::ReadLane | Op::Shuffle => builder.emit(expr.op(), Type::I32, &[of[0].nan, expr.arg(1)]),
        Op::WriteLane => builder.emit(Op::WriteLane, Type::I32, &[of[0].nan, expr.arg(1), of[2].nan]),
        Op::Unary(Unary::FloatToSigned | Unary::FloatToUnsigned)
        | Op::Math(Math::FrexpExponent)
        | Op::Ballot => none,
        _ => inherited(),
    }
}
