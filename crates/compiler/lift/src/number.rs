//! The operand formats that operations name by a suffix, such as `u32` or `f16`.

use coxa_ir::{Expr, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// The suffixes `u` and `b`.
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    pub class: Class,
    pub ty: Type,
}

impl Number {
    pub const U32: Self = Self::unsigned(Type::I32);

    pub const fn unsigned(ty: Type) -> Self {
        Self { class: Class::Unsigned, ty }
    }

    pub const fn float(ty: Type) -> Self {
        Self { class: Class::Float, ty }
    }

    pub fn parse(suffix: &str) -> Option<Self> {
        let (letter, bits) = suffix.split_at_checked(1)?;
        let class = match letter {
            "u" | "b" => Class::Unsigned,
            "i" => Class::Signed,
            "f" => Class::Float,
            _ => return None,
        };
        let ty = match bits {
            "8" => Type::I8,
            "16" => Type::I16,
            "32" => Type::I32,
            "64" => Type::I64,
            _ => return None,
        };
        Some(Self { class, ty })
    }

    /// Takes the last suffix off a name.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let (stem, suffix) = name.rsplit_once('_')?;
        Some((stem, Self::parse(suffix)?))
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

    /// The nearest integer of this format to a wider, signed one.
    pub fn saturate(self, wide: Expr<'_>) -> Expr<'_> {
        let most = (self.ty.all_ones() >> u32::from(self.is_signed())) as i64;
        wide.clamp_signed(if self.is_signed() { !most } else { 0 }, most).resize(self.ty)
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

    /// Applies a relation as the compare instructions spell it: `lt`, `nge`, `o`.
    pub fn compare<'b>(self, relation: &str, a: Expr<'b>, b: Expr<'b>) -> Option<Expr<'b>> {
        use Class::*;
        use coxa_ir::Compare::{FloatLessOrGreater, FloatOrdered};
        Some(match (relation, self.class) {
            ("f" | "t", _) => a.builder.bool(relation == "t"),
            ("gt", _) => self.compare("lt", b, a)?,
            ("ge", _) => self.compare("le", b, a)?,
            ("eq", Float) => a.feq(b),
            ("lt", Float) => a.flt(b),
            ("le", Float) => a.fle(b),
            ("lg", Float) => a.float_compare(FloatLessOrGreater, b),
            ("o", Float) => a.float_compare(FloatOrdered, b),
            ("u", Float) => !a.float_compare(FloatOrdered, b),
            (_, Float) => !self.compare(relation.strip_prefix('n')?, a, b)?,
            ("eq", _) => a.equals(b),
            ("ne" | "lg", _) => a.differs(b),
            ("lt", Signed) => a.lt_signed(b),
            ("le", Signed) => a.le_signed(b),
            ("lt", Unsigned) => a.lt_unsigned(b),
            ("le", Unsigned) => a.le_unsigned(b),
            _ => return None,
        })
    }
}
