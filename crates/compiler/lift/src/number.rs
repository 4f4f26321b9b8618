//! The types in which the ALUs compute, such as `u32` or `f16`, and the relations that they compare by.

use coxa_ir::{Expr, Type};
use coxa_isa::DataType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Also plain bits.
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NumberType {
    pub class: Class,
    pub ty: Type,
}

impl NumberType {
    pub const U32: Self = Self::unsigned(Type::I32);

    pub const fn unsigned(ty: Type) -> Self {
        Self { class: Class::Unsigned, ty }
    }

    pub const fn float(ty: Type) -> Self {
        Self { class: Class::Float, ty }
    }

    /// A dword stands in for a type that the IR lacks, such as `u24` or `fp8`, and for none at all. The rules for
    /// such operations do not read their operands by it.
    pub fn or_dword(data_type: Option<DataType>) -> Self {
        let (class, bits) = match data_type {
            Some(DataType::Bits(bits) | DataType::Unsigned(bits)) => (Class::Unsigned, bits),
            Some(DataType::Signed(bits)) => (Class::Signed, bits),
            Some(DataType::Float(bits)) => (Class::Float, bits),
            _ => return Self::U32,
        };
        match bits {
            8 => Self { class, ty: Type::I8 },
            16 => Self { class, ty: Type::I16 },
            32 => Self { class, ty: Type::I32 },
            64 => Self { class, ty: Type::I64 },
            _ => Self::U32,
        }
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    /// Resizes an integer of this class.
    pub fn extend(self, value: Expr<'_>, ty: Type) -> Expr<'_> {
        if self.is_signed() { value.resize_signed(ty) } else { value.resize(ty) }
    }

    /// The nearest integer of this type to a wider, signed one.
    pub fn saturate(self, wide: Expr<'_>) -> Expr<'_> {
        let max = (self.ty.all_ones() >> u32::from(self.is_signed())) as i64;
        wide.clamp_signed(if self.is_signed() { !max } else { 0 }, max).resize(self.ty)
    }

    pub fn min<'b>(self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        match self.class {
            Class::Unsigned => a.min_unsigned(b),
            Class::Signed => a.min_signed(b),
            Class::Float => a.fmin(b),
        }
    }

    pub fn max<'b>(self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        match self.class {
            Class::Unsigned => a.max_unsigned(b),
            Class::Signed => a.max_signed(b),
            Class::Float => a.fmax(b),
        }
    }

    pub fn multiply_high<'b>(self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        if self.is_signed() { a.mul_high_signed(b) } else { a.mul_high_unsigned(b) }
    }

    pub fn compare<'b>(self, relation: Relation, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        use coxa_ir::Compare::{FloatLessOrGreater, FloatOrdered};
        use {Class::*, Relation::*};
        match (relation, self.class) {
            (Never, _) => a.builder.bool(false),
            (Always, _) | (Ordered, Signed | Unsigned) => a.builder.bool(true),
            (Ordered, Float) => a.float_compare(FloatOrdered, b),
            (Equal, Float) => a.feq(b),
            (Equal, Signed | Unsigned) => a.equals(b),
            (LessOrGreater, Float) => a.float_compare(FloatLessOrGreater, b),
            (LessOrGreater, Signed | Unsigned) => a.differs(b),
            (Less, Float) => a.flt(b),
            (Less, Signed) => a.lt_signed(b),
            (Less, Unsigned) => a.lt_unsigned(b),
            (LessOrEqual, Float) => a.fle(b),
            (LessOrEqual, Signed) => a.le_signed(b),
            (LessOrEqual, Unsigned) => a.le_unsigned(b),
            (Greater, _) => self.compare(Less, b, a),
            (GreaterOrEqual, _) => self.compare(LessOrEqual, b, a),
            (Unordered, _) => !self.compare(Ordered, a, b),
            (NotEqual, _) => !self.compare(Equal, a, b),
            (NotLessOrGreater, _) => !self.compare(LessOrGreater, a, b),
            (NotLess, _) => !self.compare(Less, a, b),
            (NotLessOrEqual, _) => !self.compare(LessOrEqual, a, b),
            (NotGreater, _) => !self.compare(Greater, a, b),
            (NotGreaterOrEqual, _) => !self.compare(GreaterOrEqual, a, b),
        }
    }
}

/// Those from `Unordered` on are the negations of others, so they hold when a source is a NaN.
#[derive(Clone, Copy)]
pub(crate) enum Relation {
    Never,
    Always,
    Ordered,
    Equal,
    LessOrGreater,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Unordered,
    NotEqual,
    NotLessOrGreater,
    NotLess,
    NotLessOrEqual,
    NotGreater,
    NotGreaterOrEqual,
}
