//! What the arithmetic operations compute in one lane. The interpreter and the constant folder share it.

use half::{bf16, f16};

use crate::{Atomic, Binary, Compare, Op, Type, Unary};

/// Applies an expression to floats of the width that `$ty` has.
macro_rules! float {
    ($ty:expr, |$($name:ident),*| $body:expr) => {
        if matches!($ty, Type::I64) {
            $(let $name = f64::from_bits($name);)*
            Bits::bits($body)
        } else {
            $(let $name = f32::from_bits($name as u32);)*
            Bits::bits($body)
        }
    };
}

trait Bits {
    fn bits(self) -> u64;
}

impl Bits for f32 {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Bits for f64 {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

impl Bits for bool {
    #[inline(always)]
    fn bits(self) -> u64 {
        self.into()
    }
}

/// Computes an operation for which [`Op::is_arithmetic`] holds. `from` is the type of its first argument.
/// Bits above a type's width are zero, in the arguments and in the result.
#[inline(always)]
pub fn evaluate(op: Op, ty: Type, from: Type, [a, b, c]: [u64; 3]) -> u64 {
    let bits = match op {
        Op::Unary(op) => unary(op, ty, from, a),
        Op::Binary(op) => binary(op, ty, a, b),
        Op::Compare(op) => compare(op, from, a, b),
        Op::Fma => float!(ty, |a, b, c| a.mul_add(b, c)),
        _ if a != 0 => b,
        _ => c,
    };
    bits & ty.all_ones()
}

#[inline(always)]
fn unary(op: Unary, ty: Type, from: Type, a: u64) -> u64 {
    let single = matches!(ty, Type::I32);
    match op {
        Unary::Not => !a,
        Unary::CountOnes => a.count_ones().into(),
        Unary::LeadingZeros => (a.leading_zeros() - (64 - ty.bits())).into(),
        Unary::TrailingZeros => a.trailing_zeros().min(ty.bits()).into(),
        Unary::ReverseBits => a.reverse_bits() >> (64 - ty.bits()),
        Unary::FloatNegate => a ^ ty.sign_bit(),
        Unary::FloatAbs => a & !ty.sign_bit(),
        Unary::Sqrt => float!(ty, |a| a.sqrt()),
        Unary::Floor => float!(ty, |a| a.floor()),
        Unary::Ceil => float!(ty, |a| a.ceil()),
        Unary::RoundToZero => float!(ty, |a| a.trunc()),
        Unary::RoundEven => float!(ty, |a| a.round_ties_even()),
        Unary::ZeroExtend | Unary::Truncate => a,
        Unary::SignExtend => from.signed(a) as u64,
        Unary::High => a >> 32,
        Unary::FloatConvert => match (from, ty) {
            (Type::I16, _) => f16::from_bits(a as u16).to_f32().bits(),
            (_, Type::I16) => f16::from_f32(f32::from_bits(a as u32)).to_bits().into(),
            (Type::I64, _) => (f64::from_bits(a) as f32).bits(),
            _ => f64::from(f32::from_bits(a as u32)).bits(),
        },
        Unary::SignedToFloat if single => (a as i32 as f32).bits(),
        Unary::SignedToFloat => f64::from(a as i32).bits(),
        Unary::UnsignedToFloat if single => (a as u32 as f32).bits(),
        Unary::UnsignedToFloat => f64::from(a as u32).bits(),
        Unary::FloatToSigned => widened(from, a) as i32 as u64,
        Unary::FloatToUnsigned => (widened(from, a) as u32).into(),
    }
}

#[inline(always)]
fn widened(ty: Type, bits: u64) -> f64 {
    if matches!(ty, Type::I64) { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
}

#[inline(always)]
fn binary(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let count = b as u32 & (ty.bits() - 1);
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::MulHighUnsigned => a.wrapping_mul(b) >> 32,
        Binary::MulHighSigned => (i64::from(a as i32) * i64::from(b as i32)) as u64 >> 32,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a << count,
        Binary::ShiftRight => a >> count,
        Binary::ShiftRightSigned => (ty.signed(a) >> count) as u64,
        Binary::MinUnsigned => a.min(b),
        Binary::MaxUnsigned => a.max(b),
        Binary::MinSigned => ty.signed(a).min(ty.signed(b)) as u64,
        Binary::MaxSigned => ty.signed(a).max(ty.signed(b)) as u64,
        Binary::DivUnsigned => a.checked_div(b).unwrap_or(0),
        Binary::FloatAdd => float!(ty, |a, b| a + b),
        Binary::FloatSub => float!(ty, |a, b| a - b),
        Binary::FloatMul => float!(ty, |a, b| a * b),
        Binary::FloatDiv => float!(ty, |a, b| a / b),
        Binary::Pack => a | b << 32,
    }
}

#[inline(always)]
#[expect(clippy::double_comparisons, reason = "`!=` would be true for NaN")]
fn compare(op: Compare, ty: Type, a: u64, b: u64) -> u64 {
    match op {
        Compare::Equal => (a == b).bits(),
        Compare::NotEqual => (a != b).bits(),
        Compare::LessUnsigned => (a < b).bits(),
        Compare::LessEqualUnsigned => (a <= b).bits(),
        Compare::LessSigned => (ty.signed(a) < ty.signed(b)).bits(),
        Compare::LessEqualSigned => (ty.signed(a) <= ty.signed(b)).bits(),
        Compare::FloatEqual => float!(ty, |a, b| a == b),
        Compare::FloatLess => float!(ty, |a, b| a < b),
        Compare::FloatLessEqual => float!(ty, |a, b| a <= b),
        Compare::FloatLessOrGreater => float!(ty, |a, b| a < b || a > b),
        Compare::FloatOrdered => float!(ty, |a, b| !a.is_nan() & !b.is_nan()),
    }
}

impl Atomic {
    /// The value that the location holds afterwards. `second` is the instruction's fourth argument, if it has one.
    #[inline]
    pub fn apply(self, ty: Type, old: u64, operand: u64, second: u64) -> u64 {
        let with = |op: Binary| binary(op, ty, old, operand);
        let halves = |add: fn(u16, u16) -> u16| {
            let half = |shift: u32| u64::from(add((old >> shift) as u16, (operand >> shift) as u16)) << shift;
            half(0) | half(16)
        };
        let (old_float, operand_float) = (widened(ty, old), widened(ty, operand));
        let replaces = |order| {
            !operand_float.is_nan() && (old_float.is_nan() || operand_float.total_cmp(&old_float) == order)
        };
        let bits = match self {
            Self::Swap => operand,
            Self::CompareSwap if old == second => operand,
            Self::FloatCompareSwap if old_float == widened(ty, second) => operand,
            Self::Add => with(Binary::Add),
            Self::Sub => with(Binary::Sub),
            Self::And => with(Binary::And),
            Self::Or => with(Binary::Or),
            Self::Xor => with(Binary::Xor),
            Self::MinUnsigned => with(Binary::MinUnsigned),
            Self::MaxUnsigned => with(Binary::MaxUnsigned),
            Self::MinSigned => with(Binary::MinSigned),
            Self::MaxSigned => with(Binary::MaxSigned),
            Self::Increment if old >= operand => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > operand => operand,
            Self::Decrement => old - 1,
            Self::SubClamp => old.saturating_sub(operand),
            Self::SubIfNoBorrow => old.checked_sub(operand).unwrap_or(old),
            Self::ReverseSub => operand.wrapping_sub(old),
            Self::MaskOr => old & !operand | second,
            Self::BarrierArrive => {
                let state = old & !0xffff_ffff | old.wrapping_sub(operand) & 0xffff_ffff;
                let is_met = state & Self::BARRIER_COUNT > Self::BARRIER_COUNT / 2;
                if is_met { state & !Self::BARRIER_COUNT | old >> 32 & 0xffff } else { state }
            }
            Self::FloatAdd => with(Binary::FloatAdd),
            Self::FlushedFloatAdd => {
                const EXPONENT_BITS: u64 = 0x7f80_0000;
                let flush = |bits: u64| if bits & EXPONENT_BITS == 0 { bits & ty.sign_bit() } else { bits };
                flush(binary(Binary::FloatAdd, ty, flush(old), flush(operand)))
            }
            Self::FloatMin if replaces(std::cmp::Ordering::Less) => operand,
            Self::FloatMax if replaces(std::cmp::Ordering::Greater) => operand,
            Self::PackedHalfAdd => halves(|a, b| (f16::from_bits(a) + f16::from_bits(b)).to_bits()),
            Self::PackedBfloatAdd => halves(|a, b| (bf16::from_bits(a) + bf16::from_bits(b)).to_bits()),
            Self::CompareSwap | Self::FloatCompareSwap | Self::FloatMin | Self::FloatMax => old,
        };
        bits & ty.all_ones()
    }

    /// Whether the operation has a fourth argument.
    pub fn has_second_operand(self) -> bool {
        matches!(self, Self::CompareSwap | Self::FloatCompareSwap | Self::MaskOr)
    }
}
