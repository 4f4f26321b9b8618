//! The parameters of the operations for NVIDIA's tensor cores.

listed! {
    /// The factors of one `mma.sync`. Each has the register layout that the PTX manual gives for `.row.col`.
    Factors {
        /// Binary16, with binary32 sums.
        Half,
        Bfloat,
        /// Binary32 of which ten fraction bits count.
        ReducedSingle,
        Double,
        /// Bytes, with `I32` sums that wrap. A is named first.
        Signed,
        Unsigned,
        SignedByUnsigned,
        UnsignedBySigned,
    }
}

/// A permutation of the bits of an *element index*: a lane's number, with the number of one of its dwords above that.
///
/// Decimal digit `i` says which bit of the result's index is bit `i` of the source's. The result has the same element
/// for both values of a bit that no digit names.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct BitOrder(pub u64);

impl BitOrder {
    pub fn new(places: impl DoubleEndedIterator<Item = u32>) -> Self {
        Self(places.rev().fold(0, |digits, place| 10 * digits + u64::from(place)))
    }

    /// For each of the source's `bits`, its place in the result's index.
    pub fn places(self, bits: u32) -> impl DoubleEndedIterator<Item = u32> + Clone {
        (0..bits).map(move |bit| (self.0 / 10u64.pow(bit) % 10) as u32)
    }

    /// `None` unless it is a permutation of that many bits.
    pub fn inverse(self, bits: u32) -> Option<Self> {
        let source = |place: u32| self.places(bits).position(|own| own == place).map(|bit| bit as u32);
        Some(Self::new((0..bits).map(source).collect::<Option<Vec<u32>>>()?.into_iter()))
    }
}

impl std::fmt::Debug for BitOrder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}
