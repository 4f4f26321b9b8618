//! Integer operations that the scalar and the vector unit both have.

use coxa_ir::{Expr, Math, Type, Unary};

use crate::number::NumberType;

/// The position of the first one from the top, or -1 if there is none.
pub(crate) fn leading_zeros(value: Expr<'_>) -> Expr<'_> {
    value.unary(Unary::LeadingZeros).low().unless(value.equals(0), -1)
}

/// The position of the first one from the bottom, or -1 if there is none.
pub(crate) fn trailing_zeros(value: Expr<'_>) -> Expr<'_> {
    value.unary(Unary::TrailingZeros).low().unless(value.equals(0), -1)
}

/// The position, from the top, of the first bit that differs from the sign, or -1 if there is none.
pub(crate) fn leading_sign_bits(value: Expr<'_>) -> Expr<'_> {
    leading_zeros(value ^ value.shr_signed(value.ty().bits() - 1))
}

pub(crate) fn magnitude(value: Expr<'_>) -> Expr<'_> {
    value.max_signed(-value)
}

/// Spreads a dword over 64 bits, with each bit twice.
pub(crate) fn double_each_bit<'b>(dword: Expr<'b>) -> Expr<'b> {
    let spread = |value: Expr<'b>, count: u32| (value | value << count) & (u64::MAX / ((1 << count) + 1));
    [16, 8, 4, 2, 1].into_iter().fold(dword.resize(Type::I64), spread) * 3
}

/// `count` ones, where the count wraps at the width of `number`.
pub(crate) fn ones(number: NumberType, count: Expr<'_>) -> Expr<'_> {
    (count.builder.constant(number.ty, 1) << count) - 1
}

pub(crate) fn shift_right<'b>(number: NumberType, value: Expr<'b>, count: Expr<'b>) -> Expr<'b> {
    if number.is_signed() { value.shr_signed(count) } else { value >> count }
}

/// `width` bits from `first` up, extended. The width is less than the value's.
pub(crate) fn extract<'b>(number: NumberType, value: Expr<'b>, first: Expr<'b>, width: Expr<'b>) -> Expr<'b> {
    if number.is_signed() {
        let shifted = value.shr_signed(first);
        (shifted << -width).shr_signed(-width).unless(width.equals(0), 0)
    } else {
        value >> first & ones(number, width)
    }
}

/// `new` in place of `width` bits of `old`, from bit `first` up.
pub(crate) fn insert<'b>(old: Expr<'b>, new: Expr<'b>, first: u32, width: u32) -> Expr<'b> {
    let mask = ((1u64 << width) - 1) << first;
    old & !mask | new.resize(old.ty()) << first & mask
}

/// A sum and its carry.
pub(crate) fn add<'b>(a: Expr<'b>, b: Expr<'b>, carry: Option<Expr<'b>>) -> (Expr<'b>, Expr<'b>) {
    let sum = a + b;
    let first = a.math(Math::Carry, &[b]);
    carry.map_or((sum, first), |carry| {
        (a.math(Math::AddWithCarry, &[b, carry]), first | carry & sum.equals(-1))
    })
}

/// A sum and whether it overflowed.
pub(crate) fn add_signed<'b>(a: Expr<'b>, b: Expr<'b>) -> (Expr<'b>, Expr<'b>) {
    (a + b, overflows(a, b, a + b))
}

/// A difference and its borrow.
pub(crate) fn subtract<'b>(a: Expr<'b>, b: Expr<'b>, borrow: Option<Expr<'b>>) -> (Expr<'b>, Expr<'b>) {
    match borrow {
        None => (a - b, a.lt_unsigned(b)),
        Some(borrow) => (a.math(Math::SubWithBorrow, &[b, borrow]), a.lt_unsigned(b) | borrow & a.equals(b)),
    }
}

/// Whether `sum`, which is `a + b`, overflowed as a signed number.
pub(crate) fn overflows<'b>(a: Expr<'b>, b: Expr<'b>, sum: Expr<'b>) -> Expr<'b> {
    ((sum ^ a) & (sum ^ b)).lt_signed(0)
}

/// The dword with these two 16-bit halves.
pub(crate) fn halves<'b>(low: Expr<'b>, high: Expr<'b>) -> Expr<'b> {
    low.low() & 0xffff | high.low() << 16
}

/// Which operands of a `movrel` operation have M0 added to their register number.
#[derive(Clone, Copy)]
pub(crate) enum RelativeMove {
    Source,
    Destination,
    Both,
    /// Each half of M0 has the offset for one operand.
    BothSeparately,
}

impl RelativeMove {
    /// What is added to the source, and to the destination.
    pub fn offsets(self, m0: Expr<'_>) -> [Expr<'_>; 2] {
        let zero = m0.builder.u32(0);
        match self {
            Self::Source => [m0, zero],
            Self::Destination => [zero, m0],
            Self::Both => [m0, m0],
            Self::BothSeparately => [m0.field(0, 10), m0.field(16, 10)],
        }
    }
}
