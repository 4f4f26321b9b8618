//! The types of the IR's values.

/// Types are widths alone. A float operation reads `I32` as binary32 and `I64` as binary64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Type {
    Void,
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// The result of a load of several dwords. [`Op::Part`] extracts values from it.
    Words(u8),
}

impl Type {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::Void => 0,
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 => 32,
            Self::I64 => 64,
            Self::Words(count) => count as u32 * 32,
        }
    }

    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    #[inline]
    pub const fn all_ones(self) -> u64 {
        if self.bits() >= 64 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        self.all_ones() ^ self.all_ones() >> 1
    }

    /// Reads `bits`, a value of this type, as a signed number.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits << spare) as i64 >> spare
    }
}
