//! LLVM's types and values.

use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Void,
    Integer(u32),
    Float(u32),
    /// With its address space.
    Pointer(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub element: Element,
    /// `None` for a scalar.
    pub lanes: Option<u32>,
}

impl Ty {
    pub const VOID: Self = Self::scalar(Element::Void);
    pub const BOOL: Self = Self::integer(1);
    pub const I8: Self = Self::integer(8);
    pub const I32: Self = Self::integer(32);
    pub const I64: Self = Self::integer(64);
    pub const POINTER: Self = Self::scalar(Element::Pointer(0));

    pub const fn scalar(element: Element) -> Self {
        Self { element, lanes: None }
    }

    pub const fn integer(bits: u32) -> Self {
        Self::scalar(Element::Integer(bits))
    }

    pub fn times(self, lanes: u32) -> Self {
        Self { lanes: Some(lanes), ..self }
    }

    pub fn one_lane(self) -> Self {
        Self::scalar(self.element)
    }

    /// The same number of lanes, of integers this wide.
    pub fn with_bits(self, bits: u32) -> Self {
        Self { element: Element::Integer(bits), ..self }
    }

    pub fn as_float(self) -> Self {
        Self { element: Element::Float(self.bits()), ..self }
    }

    /// The width of one lane.
    pub fn bits(self) -> u32 {
        match self.element {
            Element::Integer(bits) | Element::Float(bits) => bits,
            Element::Pointer(_) => 64,
            Element::Void => 0,
        }
    }

    pub fn count(self) -> u32 {
        self.lanes.unwrap_or(1)
    }

    /// The integer with these bits, in every lane.
    pub fn constant(self, bits: u64) -> Operand {
        Operand { ty: self, name: Name::Constant(bits) }
    }

    pub fn poison(self) -> Operand {
        Operand { ty: self, name: Name::Poison }
    }

    /// How the name of an overloaded intrinsic spells it.
    pub fn suffix(self) -> String {
        let element = match self.element {
            Element::Float(bits) => format!("f{bits}"),
            Element::Pointer(space) => format!("p{space}"),
            _ => format!("i{}", self.bits()),
        };
        self.lanes.map_or_else(|| element.clone(), |lanes| format!("v{lanes}{element}"))
    }
}

impl Display for Ty {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.element) {
            (Some(lanes), _) => write!(formatter, "<{lanes} x {}>", self.one_lane()),
            (_, Element::Void) => formatter.write_str("void"),
            (_, Element::Integer(bits)) => write!(formatter, "i{bits}"),
            (_, Element::Float(16)) => formatter.write_str("half"),
            (_, Element::Float(32)) => formatter.write_str("float"),
            (_, Element::Float(_)) => formatter.write_str("double"),
            (_, Element::Pointer(0)) => formatter.write_str("ptr"),
            (_, Element::Pointer(space)) => write!(formatter, "ptr addrspace({space})"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Name {
    Local(u32),
    /// A parameter or a global, with its sigil.
    Named(&'static str),
    Constant(u64),
    Poison,
}

/// Prints with its type, or without under `{:#}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub ty: Ty,
    pub(super) name: Name,
}

impl Operand {
    pub const fn named(ty: Ty, name: &'static str) -> Self {
        Self { ty, name: Name::Named(name) }
    }

    pub fn as_constant(self) -> Option<u64> {
        if let Name::Constant(bits) = self.name { Some(bits) } else { None }
    }

    /// Whether it is the boolean constant true.
    pub fn is_true(self) -> bool {
        self.as_constant().is_some_and(|bits| bits & 1 == 1)
    }
}

impl Display for Operand {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        if !formatter.alternate() {
            write!(formatter, "{} ", self.ty)?;
        }
        match (self.name, self.ty.element) {
            (Name::Local(number), _) => write!(formatter, "%v{number}"),
            (Name::Named(name), _) => formatter.write_str(name),
            (Name::Poison, _) => formatter.write_str("poison"),
            (Name::Constant(0), _) if self.ty.lanes.is_some() => formatter.write_str("zeroinitializer"),
            (Name::Constant(bits), _) if self.ty.lanes.is_some() => {
                write!(formatter, "splat ({})", self.ty.one_lane().constant(bits))
            }
            (Name::Constant(bits), Element::Integer(1)) => write!(formatter, "{}", bits & 1 == 1),
            (Name::Constant(bits), _) => {
                let spare = 64 - self.ty.bits();
                write!(formatter, "{}", (bits << spare) as i64 >> spare)
            }
        }
    }
}
