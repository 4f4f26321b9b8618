//! Converts between a format in memory and floats or integers in registers.
//!
//! A descriptor's format is known only at run time, so everything about it is an expression.

use coxa_ir::texture::number::{FLOAT, SNORM, UINT};
use coxa_ir::{Expr, Type, Unary};

use super::access::{Dwords, choose};
use crate::element::{Rounding, SmallFloat, pack_fields};
use crate::number::{Class, NumberType};

/// The format of a texel, or of a buffer's element.
pub(super) struct Components<'b> {
    /// In bits.
    pub width: Expr<'b>,
    /// Zero for an unbound buffer, which reads as zero.
    pub count: Expr<'b>,
    /// One of [`coxa_ir::texture::number`].
    pub kind: Expr<'b>,
}

impl<'b> Components<'b> {
    pub fn one(&self) -> Expr<'b> {
        self.kind.builder.u32(1).unless(!self.is_integer(), 1.0)
    }

    pub fn is_integer(&self) -> Expr<'b> {
        (self.kind - UINT).lt_unsigned(2)
    }

    fn is_signed(&self) -> Expr<'b> {
        self.kind.has(1)
    }

    /// The largest code of a component.
    fn max(&self) -> Expr<'b> {
        self.width.builder.u32(u32::MAX) >> (self.is_signed().low() - self.width)
    }

    /// The code that stands for 1.0, as a float: the largest code for a normalised number, and otherwise one.
    fn unit(&self) -> Expr<'b> {
        self.kind.le_unsigned(SNORM).select(self.max(), 1).unary(Unary::SignedToFloat)
    }

    pub fn value(&self, dwords: &[Expr<'b>], index: u32) -> Expr<'b> {
        let first = self.width * index;
        let dword = (0u32..)
            .zip(dwords)
            .fold(dwords[0], |so_far, (at, &dword)| so_far.unless((first >> 5).equals(at), dword));
        let at_top = dword >> first << -self.width;
        let code = self.is_signed().select(at_top.shr_signed(-self.width), at_top >> -self.width);
        let fixed_point = code.unary(Unary::SignedToFloat).fdiv(self.unit());
        let value = fixed_point.unless(self.kind.equals(SNORM), fixed_point.fmax(-1.0));
        let value = value.unless(self.kind.equals(FLOAT), SmallFloat::F16.widen(code));
        value.unless(self.is_integer() | self.width.equals(32), code).unless(self.count.le_unsigned(index), 0)
    }

    pub fn encode(&self, value: Expr<'b>) -> Expr<'b> {
        let max = self.max();
        let min = self.is_signed().select(self.kind.equals(SNORM).select(-max, !max), 0);
        let fixed_point = value.fmul(self.unit()).unary(Unary::RoundEven).unary(Unary::FloatToSigned);
        let code = fixed_point.unless(self.is_integer(), value).clamp_signed(min, max);
        let code = code.unless(self.kind.equals(UINT), value.min_unsigned(max));
        code.unless(self.kind.equals(FLOAT), value.to_float(Type::I16).low())
            .unless(self.width.equals(32), value)
    }

    pub fn pack(&self, codes: [Expr<'b>; 4]) -> Dwords<'b> {
        let mut dwords = Dwords::from(codes);
        for width in [8, 16] {
            choose(
                &mut dwords,
                self.width.equals(width),
                &pack_fields(codes.map(|code| code.field(0, width)), width),
            );
        }
        dwords
    }

    pub fn widen_half(&self, half: Expr<'b>) -> Expr<'b> {
        let integer = self.is_signed().select(half.signed_field(0, 16), half & 0xffff);
        self.is_integer().select(integer, SmallFloat::F16.widen(half))
    }

    pub fn narrow_to_half(&self, value: Expr<'b>) -> Expr<'b> {
        let narrow = |rounding| SmallFloat::F16.narrow(value, rounding, value.builder.bool(false));
        let float = self.width.equals(32).select(narrow(Rounding::TowardZero), narrow(Rounding::NearestEven));
        let signed = NumberType { class: Class::Signed, ty: Type::I16 }.saturate(value).low();
        self.is_integer().select(self.is_signed().select(signed, value.min_unsigned(0xffff)), float)
    }
}
