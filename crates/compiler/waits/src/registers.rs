//! Registers, and the parts of them that an operand touches.

use std::fmt;

use coxa_isa::{Operand, sgpr};

const FIRST_VGPR: u16 = 256;
const FIRST_AGPR: u16 = FIRST_VGPR + 1024 + 32;

/// A 32-bit register of any file. It displays as in assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(u16);

impl Register {
    /// With room for an operand that runs past the last.
    pub(crate) const COUNT: usize = FIRST_AGPR as usize + 256 + 32;

    pub fn is_scalar(self) -> bool {
        self.0 < FIRST_VGPR
    }
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.0 as u8;
        let half = ["lo", "hi"][usize::from(number & 1)];
        match (self.0, number & !1) {
            (FIRST_AGPR.., _) => write!(formatter, "a{}", self.0 - FIRST_AGPR),
            (FIRST_VGPR.., _) => write!(formatter, "v{}", self.0 - FIRST_VGPR),
            (_, sgpr::VCC) => write!(formatter, "vcc_{half}"),
            (_, sgpr::TTMP0..sgpr::M0) => write!(formatter, "ttmp{}", number - sgpr::TTMP0),
            (_, sgpr::M0) => formatter.write_str("m0"),
            (_, sgpr::EXEC) => write!(formatter, "exec_{half}"),
            (_, sgpr::FLAT_SCRATCH) => write!(formatter, "flat_scratch_{half}"),
            _ => write!(formatter, "s{number}"),
        }
    }
}

/// A set of the two 16-bit halves of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Halves(u8);

impl Halves {
    pub const NONE: Self = Self(0);
    pub const LOW: Self = Self(1);
    pub const HIGH: Self = Self(2);
    pub const BOTH: Self = Self(3);

    pub fn one(is_high: bool) -> Self {
        if is_high { Self::HIGH } else { Self::LOW }
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The same halves of some consecutive registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    first: u16,
    count: u8,
    halves: Halves,
}

impl Span {
    /// `None` for an operand that is no register.
    pub fn of(operand: Option<Operand>, count: u8) -> Option<Self> {
        let first = match operand? {
            Operand::Sgpr(number) => number.into(),
            Operand::Vgpr(number) => FIRST_VGPR + number,
            Operand::Agpr(number) => FIRST_AGPR + u16::from(number),
            _ => return None,
        };
        Some(Self { first, count, halves: Halves::BOTH })
    }

    pub fn only(self, halves: Halves) -> Self {
        Self { halves, ..self }
    }

    pub fn nth(self, index: u8) -> Self {
        Self { first: self.first + u16::from(index), count: 1, ..self }
    }

    pub fn is_scalar(self) -> bool {
        Register(self.first).is_scalar()
    }

    /// The registers' places in a table of [`Register::COUNT`].
    pub fn indices(self) -> std::ops::Range<usize> {
        self.first.into()..self.end().into()
    }

    fn end(self) -> u16 {
        self.first + u16::from(self.count)
    }

    /// The first register of which both have a part.
    pub fn overlap(self, other: Self) -> Option<Register> {
        let first = self.first.max(other.first);
        (first < self.end().min(other.end()) && self.halves.0 & other.halves.0 != 0)
            .then_some(Register(first))
    }
}
