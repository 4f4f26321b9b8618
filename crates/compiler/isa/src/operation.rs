//! What instructions do, named the same on every target. `build.rs` lists the operations of the opcode tables.

use std::fmt;

macro_rules! operations {
    ($($name:ident: $types:expr, $shape:expr;)*) => {
        /// An instruction's meaning, apart from its encoding and from its target's spelling.
        ///
        /// The name is the gfx1100 mnemonic where gfx1100 has the instruction, else a name in that style. The
        /// variants keep that spelling, so that a search for a mnemonic finds the code that handles it.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Operation {
            $($name,)*
        }

        /// In the order of the variants, which is alphabetical.
        static ENTRIES: &[Entry] = &[
            $(Entry { operation: Operation::$name, name: stringify!($name), types: $types, shape: $shape },)*
        ];
    };
}

include!(concat!(env!("OUT_DIR"), "/operations.rs"));

struct Entry {
    operation: Operation,
    name: &'static str,
    types: &'static [DataType],
    shape: Option<MatrixShape>,
}

/// A word of an operation's name that gives the type of some operands. A number is a width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    /// `b32` and the like.
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    /// `iu8` and `iu4`, which are signed where the source's `neg` bit is set.
    EitherSign(u32),
    /// IEEE 754's binary16, binary32 or binary64.
    Float(u32),
    Bf16,
    /// A binary32 of which only ten fraction bits count.
    Xf32,
    Fp8,
    Bf8,
    Fp6,
    Bf6,
    Fp4,
    /// One of the five above, as the instruction's `cbsz` and `blgp` fields select.
    F8f6f4,
}

impl DataType {
    /// For [`Self::F8f6f4`], the most that it can be.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bits(bits) | Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::EitherSign(bits) | Self::Float(bits) => bits,
            Self::Xf32 => 32,
            Self::Bf16 => 16,
            Self::Fp8 | Self::Bf8 | Self::F8f6f4 => 8,
            Self::Fp6 | Self::Bf6 => 6,
            Self::Fp4 => 4,
        }
    }

    /// The type that a `cbsz` or `blgp` field selects for a factor of type [`Self::F8f6f4`].
    pub fn selected_by(field: u8) -> Option<Self> {
        [Self::Fp8, Self::Bf8, Self::Fp6, Self::Bf6, Self::Fp4].get(usize::from(field)).copied()
    }
}

/// `blocks` independent products, each of a `rows` by `depth` matrix and a `depth` by `size` one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    /// The same as `size` in all but the 32 by 16 products.
    pub rows: u32,
    pub size: u32,
    pub depth: u32,
    pub blocks: u32,
}

impl Operation {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Some(ENTRIES[ENTRIES.binary_search_by_key(&name, |entry| entry.name).ok()?].operation)
    }

    pub fn name(self) -> &'static str {
        ENTRIES[self as usize].name
    }

    /// The types in its name, in order: the result's, then the sources' where they differ.
    pub fn types(self) -> &'static [DataType] {
        ENTRIES[self as usize].types
    }

    /// The first type in its name: `f32` for `v_cvt_f32_i32`.
    pub fn result_type(self) -> Option<DataType> {
        self.types().first().copied()
    }

    /// The last type in its name: `i32` for `v_cvt_f32_i32`.
    pub fn source_type(self) -> Option<DataType> {
        self.types().last().copied()
    }

    pub fn matrix_shape(self) -> Option<MatrixShape> {
        ENTRIES[self as usize].shape
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
