//! Integer operations that the scalar and the vector unit both have.

use coxa_ir::{Expr, Math, Unary};

use crate::number::Number;

/// A two-input Boolean function, by its name in an operation.
pub(crate) fn logic<'b>(name: &str, a: Expr<'b>, b: Expr<'b>) -> Option<Expr<'b>> {
    Some(match name {
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "nand" => !(a & b),
        "nor" => !(a | b),
        "xnor" => !(a ^ b),
        "and_not0" => !a & b,
        "or_not0" => !a | b,
        "and_not1" => a & !b,
        "or_not1" => a | !b,
        _ => return None,
    })
}

/// Counts the leading zeros, trailing zeros or leading sign bits. Gives -1 if no other bit ends the run.
pub(crate) fn scan<'b>(name: &str, value: Expr<'b>) -> Option<Expr<'b>> {
    let (op, value) = match name {
        "clz_i32" => (Unary::LeadingZeros, value),
        "ctz_i32" => (Unary::TrailingZeros, value),
        "ff0_i32" => (Unary::TrailingZeros, !value),
        "cls" | "cls_i32" => (Unary::LeadingZeros, value ^ value.shr_signed(value.ty().bits() - 1)),
        _ => return None,
    };
    Some(value.unary(op).low().unless(value.equals(0), -1))
}

/// `count` ones, where the count wraps at the width of `number`.
pub(crate) fn ones(number: Number, count: Expr<'_>) -> Expr<'_> {
    (count.builder.constant(number.ty, 1) << count) - 1
}

pub(crate) fn shift_right<'b>(number: Number, value: Expr<'b>, count: Expr<'b>) -> Expr<'b> {
    if number.is_signed() { value.shr_signed(count) } else { value >> count }
}

/// `width` bits from `first` up, extended. The width is less than the value's.
pub(crate) fn extract<'b>(number: Number, value: Expr<'b>, first: Expr<'b>, width: Expr<'b>) -> Expr<'b> {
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
    let (sum, first) = (a + b, a.math(Math::Carry, &[b]));
    carry.map_or((sum, first), |carry| {
        (a.math(Math::AddWithCarry, &[b, carry]), first | carry & sum.equals(-1))
    })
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
