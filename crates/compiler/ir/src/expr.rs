//! A value together with its builder, so that IR is written as ordinary expressions.

use std::ops;

use smallvec::SmallVec;

use crate::{Binary, Block, Builder, Compare, KnownBits, Math, Op, Type, Unary, Value};

#[derive(Clone, Copy)]
pub struct Expr<'b> {
    pub builder: &'b Builder,
    pub value: Value,
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// An expression, or a number that becomes a constant of the other operand's type.
pub trait IntoExpr<'b>: Copy {
    fn like(self, other: Expr<'b>) -> Expr<'b>;
}

impl<'b> IntoExpr<'b> for Expr<'b> {
    fn like(self, _: Expr<'b>) -> Expr<'b> {
        self
    }
}

impl<'b> IntoExpr<'b> for f64 {
    fn like(self, other: Expr<'b>) -> Expr<'b> {
        other.builder.float(other.ty(), self)
    }
}

macro_rules! integer_constants {
    ($($integer:ty),*) => {$(
        impl<'b> IntoExpr<'b> for $integer {
            fn like(self, other: Expr<'b>) -> Expr<'b> {
                other.builder.constant(other.ty(), self as u64)
            }
        }
    )*};
}
integer_constants!(i32, u32, i64, u64);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<'b, T: IntoExpr<'b>> ops::$trait<T> for Expr<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}
operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
    Shl shl ShiftLeft, Shr shr ShiftRight,
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        0.like(self) - self
    }
}

/// Declares methods that hand an operation to one of the general constructors.
macro_rules! methods {
    ($through:ident $kind:ident: $($name:ident $op:ident,)*) => {$(
        pub fn $name(self, other: impl IntoExpr<'b>) -> Self {
            self.$through($kind::$op, other)
        }
    )*};
}

/// Inspection and pattern matching.
impl<'b> Expr<'b> {
    pub(crate) fn new(builder: &'b Builder, value: Value) -> Self {
        Self { builder, value }
    }

    pub fn op(self) -> Op {
        self.builder.function()[self.value].op
    }

    pub fn ty(self) -> Type {
        self.builder.function()[self.value].ty
    }

    pub fn block(self) -> Block {
        self.builder.function()[self.value].block
    }

    pub fn known_bits(self) -> KnownBits {
        self.builder.function()[self.value].known_bits
    }

    pub fn arg(self, index: usize) -> Self {
        self.builder.expr(self.builder.function()[self.value].args[index])
    }

    pub fn args(self) -> SmallVec<[Self; 4]> {
        self.builder.function()[self.value].args.iter().map(|&arg| self.builder.expr(arg)).collect()
    }

    pub fn constant(self) -> Option<u64> {
        self.builder.function().constant_of(self.value)
    }

    pub fn is_zero(self) -> bool {
        self.constant() == Some(0)
    }

    /// Whether it is the constant with every bit set, which for a `Bool` is true.
    pub fn is_all_ones(self) -> bool {
        self.constant() == Some(self.ty().all_ones())
    }

    pub fn arguments_of<const COUNT: usize>(self, op: Op) -> Option<[Self; COUNT]> {
        (self.op() == op).then(|| std::array::from_fn(|index| self.arg(index)))
    }

    /// Matches `condition ? x * factor : x`, for the bits of a float factor. Returns the condition and `x`.
    pub(crate) fn as_scaled_if(self, factor: u64) -> Option<(Self, Self)> {
        let [condition, scaled, plain] = self.arguments_of(Op::Select)?;
        (scaled.with_constant(Binary::FloatMul) == Some((plain, factor))).then_some((condition, plain))
    }

    /// Matches `x < limit`, for the bits of a float limit. Returns `x`.
    pub(crate) fn as_float_below(self, limit: u64) -> Option<Self> {
        let [float, other] = self.arguments_of(Op::Compare(Compare::FloatLess))?;
        (other.constant() == Some(limit)).then_some(float)
    }

    pub fn as_unary(self, op: Unary) -> Option<Self> {
        (self.op() == Op::Unary(op)).then(|| self.arg(0))
    }

    pub fn as_binary(self, op: Binary) -> Option<(Self, Self)> {
        (self.op() == Op::Binary(op)).then(|| (self.arg(0), self.arg(1)))
    }

    /// Matches a binary operation whose second operand is a constant.
    pub fn with_constant(self, op: Binary) -> Option<(Self, u64)> {
        let (left, right) = self.as_binary(op)?;
        Some((left, right.constant()?))
    }
}

/// Integers and booleans.
impl<'b> Expr<'b> {
    pub fn unary(self, op: Unary) -> Self {
        self.convert(op, self.ty())
    }

    pub fn convert(self, op: Unary, ty: Type) -> Self {
        self.builder.emit(Op::Unary(op), ty, &[self])
    }

    /// A shift count of another width is converted to this value's width.
    pub fn binary(self, op: Binary, other: impl IntoExpr<'b>) -> Self {
        let shifts = matches!(op, Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned);
        let other = if shifts { other.like(self).resize(self.ty()) } else { other.like(self) };
        let ty = if op == Binary::Pack { Type::I64 } else { self.ty() };
        self.builder.emit(Op::Binary(op), ty, &[self, other])
    }

    pub fn compare(self, op: Compare, other: impl IntoExpr<'b>) -> Self {
        self.builder.emit(Op::Compare(op), Type::Bool, &[self, other.like(self)])
    }

    methods! { binary Binary:
        mul_high_unsigned MulHighUnsigned, mul_high_signed MulHighSigned, shr_signed ShiftRightSigned,
        min_unsigned MinUnsigned, max_unsigned MaxUnsigned, min_signed MinSigned, max_signed MaxSigned,
        div_unsigned DivUnsigned, pack Pack,
    }

    methods! { compare Compare:
        equals Equal, differs NotEqual, lt_unsigned LessUnsigned, le_unsigned LessEqualUnsigned,
        lt_signed LessSigned, le_signed LessEqualSigned,
    }

    pub fn gt_unsigned(self, other: impl IntoExpr<'b>) -> Self {
        other.like(self).lt_unsigned(self)
    }

    pub fn gt_signed(self, other: impl IntoExpr<'b>) -> Self {
        other.like(self).lt_signed(self)
    }

    pub fn clamp_signed(self, least: impl IntoExpr<'b>, most: impl IntoExpr<'b>) -> Self {
        self.max_signed(least).min_signed(most)
    }

    /// Truncates, or extends with zeros.
    pub fn resize(self, ty: Type) -> Self {
        self.convert(if ty < self.ty() { Unary::Truncate } else { Unary::ZeroExtend }, ty)
    }

    pub fn resize_signed(self, ty: Type) -> Self {
        self.convert(if ty < self.ty() { Unary::Truncate } else { Unary::SignExtend }, ty)
    }

    pub fn low(self) -> Self {
        self.resize(Type::I32)
    }

    pub fn high(self) -> Self {
        self.convert(Unary::High, Type::I32)
    }

    /// `width` bits, from bit `first` up.
    pub fn field(self, first: u32, width: u32) -> Self {
        self >> first & ((1u64 << width) - 1)
    }

    pub fn signed_field(self, first: u32, width: u32) -> Self {
        let spare = self.ty().bits() - width;
        (self << (spare - first)).shr_signed(spare)
    }

    /// Whether any of `bits` is set.
    pub fn has(self, bits: impl IntoExpr<'b>) -> Self {
        (self & bits).differs(0)
    }

    pub fn select(self, then: Self, otherwise: impl IntoExpr<'b>) -> Self {
        self.builder.emit(Op::Select, then.ty(), &[self, then, otherwise.like(then)])
    }

    /// `instead` where `condition` holds, and this value elsewhere.
    pub fn unless(self, condition: Self, instead: impl IntoExpr<'b>) -> Self {
        condition.select(instead.like(self), self)
    }

    pub fn merge(self, new: Self, old: Self) -> Self {
        self.builder.emit(Op::Merge, new.ty(), &[self, new, old])
    }

    /// Applies an operation to this value and `rest`.
    pub fn math(self, op: Math, rest: &[Self]) -> Self {
        let ty = match op {
            Math::Class | Math::DivScaleFlag | Math::Carry => Type::Bool,
            Math::FrexpExponent => Type::I32,
            _ => self.ty(),
        };
        self.builder.emit(Op::Math(op), ty, &[&[self], rest].concat())
    }
}

/// Floats. A binary16 operation is computed in a wider type, in a way that gives the correctly rounded result.
impl<'b> Expr<'b> {
    fn widened(self) -> Self {
        if self.ty() == Type::I16 { self.to_float(Type::I32) } else { self }
    }

    /// Converts between any two float widths, rounding once.
    pub fn to_float(self, ty: Type) -> Self {
        match (self.ty(), ty) {
            (Type::I16, Type::I64) => self.to_float(Type::I32).to_float(ty),
            (Type::I64, Type::I16) => self.to_single_rounding_to_odd().to_float(ty),
            _ => self.convert(Unary::FloatConvert, ty),
        }
    }

    /// Narrows a binary64 by rounding to odd, so that narrowing the result again causes no double rounding.
    pub fn to_single_rounding_to_odd(self) -> Self {
        let nearest = self.to_float(Type::I32);
        let back = nearest.to_float(Type::I64);
        let toward_zero = nearest - self.fabs().flt(back.fabs()).resize(Type::I32);
        toward_zero | back.compare(Compare::FloatLessOrGreater, self).resize(Type::I32)
    }

    pub fn float_unary(self, op: Unary) -> Self {
        self.widened().unary(op).to_float(self.ty())
    }

    pub fn float_binary(self, op: Binary, other: impl IntoExpr<'b>) -> Self {
        self.widened().binary(op, other.like(self).widened()).to_float(self.ty())
    }

    pub fn float_compare(self, op: Compare, other: impl IntoExpr<'b>) -> Self {
        self.widened().compare(op, other.like(self).widened())
    }

    /// Applies an operation from one float to one float.
    pub fn float_math(self, op: Math) -> Self {
        self.widened().math(op, &[]).to_float(self.ty())
    }

    fn float_choice(self, op: Math, other: impl IntoExpr<'b>) -> Self {
        self.widened().math(op, &[other.like(self).widened()]).to_float(self.ty())
    }

    methods! { float_binary Binary: fadd FloatAdd, fsub FloatSub, fmul FloatMul, fdiv FloatDiv, }
    methods! { float_compare Compare: feq FloatEqual, flt FloatLess, fle FloatLessEqual, }
    methods! { float_choice Math: fmin FloatMin, fmax FloatMax, }

    pub fn fgt(self, other: impl IntoExpr<'b>) -> Self {
        other.like(self).flt(self)
    }

    pub fn fma(self, factor: impl IntoExpr<'b>, addend: impl IntoExpr<'b>) -> Self {
        let [a, b, c] = [self, factor.like(self), addend.like(self)].map(Self::widened);
        let op = if self.ty() == Type::I16 { Op::Math(Math::HalfFma) } else { Op::Fma };
        self.builder.emit(op, a.ty(), &[a, b, c]).to_float(self.ty())
    }

    pub fn fneg(self) -> Self {
        if self.ty() == Type::I16 { self ^ 0x8000 } else { self.unary(Unary::FloatNegate) }
    }

    pub fn fabs(self) -> Self {
        if self.ty() == Type::I16 { self & 0x7fff } else { self.unary(Unary::FloatAbs) }
    }

    pub fn sign(self) -> Self {
        self & self.ty().sign_bit()
    }

    pub fn is_nan(self) -> Self {
        !self.float_compare(Compare::FloatOrdered, self)
    }

    pub fn is_infinite(self) -> Self {
        self.fabs().feq(f64::INFINITY)
    }

    pub fn is_finite(self) -> Self {
        self.fabs().flt(f64::INFINITY)
    }

    /// The number of stored fraction bits in a float of this width.
    pub fn fraction_bits(self) -> u32 {
        match self.ty() {
            Type::I16 => 10,
            Type::I32 => 23,
            _ => 52,
        }
    }

    /// The biased exponent field, as an `I32`.
    pub fn exponent_field(self) -> Self {
        let fraction = self.fraction_bits();
        self.field(fraction, self.ty().bits() - 1 - fraction).low()
    }
}

/// Across the lanes of a wave.
impl Expr<'_> {
    pub fn ballot(self) -> Self {
        let ty = self.builder.function().mask_type();
        self.builder.emit(Op::Ballot, ty, &[self])
    }

    pub fn lane_bit(self) -> Self {
        self.builder.emit(Op::LaneBit, Type::Bool, &[self])
    }

    /// Whether `condition` holds in any lane of this mask.
    pub fn any(self, condition: Self) -> Self {
        self.builder.emit(Op::Any, Type::Bool, &[self, condition])
    }

    /// The value in this mask's first lane.
    pub fn first_lane(self, value: Self) -> Self {
        self.builder.emit(Op::FirstLane, value.ty(), &[self, value])
    }

    pub fn read_lane(self, lane: Self) -> Self {
        self.builder.emit(Op::ReadLane, self.ty(), &[self, lane])
    }

    /// An integer of any width, as the first lane of the mask has it. An empty mask gives lane 0's.
    pub fn in_first_lane_of(self, mask: Self) -> Self {
        let lane = mask.ballot().unary(Unary::TrailingZeros).low();
        match self.ty() {
            Type::I64 => self.low().read_lane(lane).pack(self.high().read_lane(lane)),
            ty => self.low().read_lane(lane).resize(ty),
        }
    }

    /// This `I32`, read from the lane that `lane` names.
    pub fn shuffle(self, lane: Self) -> Self {
        self.builder.emit(Op::Shuffle, self.ty(), &[self, lane])
    }

    /// The part of a load's result that starts at this dword.
    pub fn part(self, dword: u32, ty: Type) -> Self {
        if self.ty() == ty { self } else { self.builder.emit(Op::Part(dword as u8), ty, &[self]) }
    }
}
