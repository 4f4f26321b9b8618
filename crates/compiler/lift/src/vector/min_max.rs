//! Minima, maxima and medians.
//!
//! Those of floats ignore a NaN, except that in IEEE mode a signalling one gives a NaN. So compilers first make each
//! source quiet, with `v_max_f32 v0, v0, v0`. Recognising that keeps their code as fast as if no NaN could signal.

use coxa_ir::{Binary, Compare, Expr, Math, Op, Type, Unary};
use coxa_isa::{Extension, Feature};

use super::Alu;

use crate::wave::Wave;

/// How many operations to look back through for where a value came from.
const SEARCH_DEPTH: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Min,
    Max,
    Min3,
    Max3,
    MinThenMax,
    MaxThenMin,
    Median,
}

impl Order {
    fn apply<T: Copy>(
        self,
        source: impl Fn(usize) -> T,
        min: impl Fn(T, T) -> T,
        max: impl Fn(T, T) -> T,
    ) -> T {
        match self {
            Self::Min => min(source(0), source(1)),
            Self::Max => max(source(0), source(1)),
            Self::Min3 => min(min(source(0), source(1)), source(2)),
            Self::Max3 => max(max(source(0), source(1)), source(2)),
            Self::MinThenMax => max(min(source(0), source(1)), source(2)),
            Self::MaxThenMin => min(max(source(0), source(1)), source(2)),
            Self::Median => {
                let [a, b, c] = [0, 1, 2].map(source);
                max(min(a, b), min(max(a, b), c))
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NanRule {
    /// A NaN gives the other source, unless it signals in IEEE mode.
    PreferNumber,
    /// Any NaN gives a NaN.
    Propagate,
}

#[derive(Clone, Copy)]
struct Candidate<'b> {
    value: Expr<'b>,
    /// Whether it is a NaN that makes the result a NaN.
    propagates: Expr<'b>,
}

pub(super) fn of_integers<'b>(alu: &Alu<'_, 'b>, order: Order) -> Expr<'b> {
    let number = alu.source_type;
    order.apply(|index| alu.source(index), |a, b| number.min(a, b), |a, b| number.max(a, b))
}

/// Gives the result with its modifiers applied. The denormal mode for results does not apply.
pub(super) fn of_floats<'b>(alu: &Alu<'_, 'b>, order: Order, nan_rule: NanRule) -> Expr<'b> {
    let wave = alu.wave;
    let as_source = |index: usize, bits: Expr<'b>| {
        let value = alu.with_sign(index, bits);
        if wave.has(Feature::MinMaxDenormModes) { wave.flush_input(value) } else { value }
    };
    let bits = |index: usize| alu.bits(index, alu.source_type);
    if nan_rule == NanRule::PreferNumber
        && matches!(order, Order::Min | Order::Max)
        && has_identical_sources(alu)
    {
        return alu.clamped(alu.scaled(quieted(as_source(0, bits(0)))));
    }
    let sources = [0, 1, 2].map(|index| {
        let bits = bits(index);
        let written = as_written(wave, bits, SEARCH_DEPTH);
        let value = as_source(index, before_quieting(written).unwrap_or(bits));
        let propagates = match nan_rule {
            NanRule::Propagate => value.is_nan(),
            NanRule::PreferNumber if may_signal(wave, written, SEARCH_DEPTH) => {
                wave.is_ieee() & is_signalling(value)
            }
            NanRule::PreferNumber => wave.builder.bool(false),
        };
        Candidate { value, propagates }
    });
    let choose = |pick: fn(Expr<'b>, Expr<'b>) -> Expr<'b>| {
        move |a: Candidate<'b>, b: Candidate<'b>| {
            let value = pick(a.value, b.value).unless(a.propagates | b.propagates, f64::NAN);
            let propagates = (a.propagates | b.propagates) & u32::from(nan_rule == NanRule::Propagate);
            Candidate { value, propagates }
        }
    };
    let with_nans =
        |order: Order| order.apply(|index| sources[index], choose(Expr::fmin), choose(Expr::fmax)).value;
    let result = if order == Order::Median {
        let values = sources.map(|source| source.value);
        let has_nan = values[0].is_nan() | values[1].is_nan() | values[2].is_nan();
        order.apply(|index| values[index], Expr::fmin, Expr::fmax).unless(has_nan, with_nans(Order::Min3))
    } else {
        with_nans(order)
    };
    alu.clamped(alu.scaled(result))
}

/// Whether the first two sources are one value.
fn has_identical_sources(alu: &Alu<'_, '_>) -> bool {
    let vector = alu.vector;
    let has_one_field = match vector.extension {
        Extension::Sdwa(sdwa) => sdwa.src[0] == sdwa.src[1] && sdwa.sign_extend[0] == sdwa.sign_extend[1],
        extension => extension == Extension::None,
    };
    let modifiers = [vector.neg, vector.abs, vector.op_sel, alu.wave.indexed_operands.get()];
    vector.src[0] == vector.src[1] && has_one_field && modifiers.iter().all(|bits| bits & 1 == bits >> 1 & 1)
}

fn quiet_bit(float: Expr<'_>) -> u64 {
    1 << (float.fraction_bits() - 1)
}

/// With its quiet bit flipped, a signalling NaN is greater than every other magnitude.
fn is_signalling(float: Expr<'_>) -> Expr<'_> {
    let min_quiet = float.builder.float(float.ty(), f64::INFINITY) | quiet_bit(float);
    ((float ^ quiet_bit(float)) & !float.ty().sign_bit()).gt_signed(min_quiet)
}

pub(super) fn quieted(float: Expr<'_>) -> Expr<'_> {
    float.unless(float.is_nan(), float | quiet_bit(float))
}

/// The inverse of [`quieted`], if that made this value.
fn before_quieting(value: Expr<'_>) -> Option<Expr<'_>> {
    let raw = (value.op() == Op::Select).then(|| value.arg(1))?;
    let is_raw = |tested: &Expr<'_>| *tested == raw || tested.as_unary(Unary::FloatConvert) == Some(raw);
    let is_match = value.arg(0).op() == Op::Compare(Compare::FloatOrdered)
        && value.arg(0).args().iter().all(is_raw)
        && value.arg(2).with_constant(Binary::Or) == Some((raw, quiet_bit(raw)));
    is_match.then_some(raw)
}

/// The value that an earlier instruction wrote to the active lanes. It looks through the merge with the inactive
/// lanes, and through splitting into dwords and joining again.
fn as_written<'b>(wave: &Wave<'b>, value: Expr<'b>, depth: u32) -> Expr<'b> {
    let inner = |index: usize| as_written(wave, value.arg(index), depth - 1);
    match value.op() {
        _ if depth == 0 => value,
        Op::Merge if value.arg(0) == wave.exec() => value.arg(1),
        Op::Binary(Binary::Pack) => inner(0).pack(inner(1)),
        Op::Binary(Binary::ShiftRight) => inner(0) >> value.arg(1),
        Op::Unary(Unary::Truncate) if value.ty() == Type::I16 => (inner(0) & 0xffff).resize(Type::I16),
        _ => value,
    }
}

/// Whether the value could be a signalling NaN. A result of float arithmetic never is.
fn may_signal<'b>(wave: &Wave<'b>, value: Expr<'b>, depth: u32) -> bool {
    use {Binary::*, Unary::*};
    let may = |index: usize| may_signal(wave, as_written(wave, value.arg(index), depth), depth - 1);
    match value.op() {
        Op::Const(_) => !is_signalling(value).is_zero(),
        _ if depth == 0 => true,
        Op::Unary(FloatNegate | FloatAbs) | Op::Math(Math::FlushDenormal) => may(0),
        Op::Select => before_quieting(value).is_none() && (may(1) || may(2)),
        Op::Fma | Op::Binary(FloatAdd | FloatSub | FloatMul | FloatDiv) => false,
        Op::Unary(Floor | Ceil | RoundToZero | RoundEven) => false,
        Op::Unary(FloatConvert | SignedToFloat | UnsignedToFloat) => false,
        Op::Math(op) => matches!(op, Math::FrexpExponent | Math::AddWithCarry | Math::SubWithBorrow),
        _ => true,
    }
}
