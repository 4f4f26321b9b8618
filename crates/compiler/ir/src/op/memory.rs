//! The parameters of loads, stores, atomics and fences.

use crate::Type;

listed! {
    Space {
        /// `I64` addresses.
        Global,
        /// `I32` offsets into the workgroup's memory. Past its end, reads give zero and writes are dropped.
        Lds,
        /// `I32` offsets into the work-item's own memory. Past its end, the stack has overflowed.
        Scratch,
        /// `I32` offsets into the memory through which the strips of a wave pass values.
        Exchange,
    }
}

impl Space {
    pub fn address_type(self) -> Type {
        if self == Self::Global { Type::I64 } else { Type::I32 }
    }
}

listed! {
    /// What an access promises about who may write its location while the kernel runs.
    Coherence {
        /// Its own workgroup may write it, and so may others if a fence orders their writes with this access.
        Plain,
        /// As `Plain`, for a load that the wave makes once. The result is uniform if the mask and address are.
        Scalar,
        /// Nothing writes it: it is the launch's own data. So the load may be moved, repeated or shared. The result is
        /// uniform if the mask and address are.
        Invariant,
        /// Anything may write it at any time: this is a volatile or atomic access, and is never removed.
        Volatile,
    }
}

/// Which memory a load or store touches, and what it promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct AccessFlags {
    pub space: Space,
    pub coherence: Coherence,
}

impl AccessFlags {
    pub const fn plain(space: Space) -> Self {
        Self { space, coherence: Coherence::Plain }
    }
}

listed! {
    Atomic {
        Swap,
        CompareSwap,
        Add,
        Sub,
        And,
        Or,
        Xor,
        MinUnsigned,
        MaxUnsigned,
        MinSigned,
        MaxSigned,
        /// Wraps to zero from the operand or above.
        Increment,
        /// Wraps to the operand from zero or from above the operand.
        Decrement,
        /// Subtracts, stopping at zero.
        SubClamp,
        /// Subtracts unless that would go below zero.
        SubIfNoBorrow,
        /// The operand minus the old value.
        ReverseSub,
        /// Clears the operand's bits, then sets those of the fourth argument.
        MaskOr,
        /// Subtracts from the count and the phase in the low half of an `I64`. A count that goes below zero starts
        /// again from the 16 bits above them.
        BarrierArrive,
        FloatAdd,
        /// In binary32, with denormal terms and sums taken for zero.
        FlushedFloatAdd,
        FloatMin,
        FloatMax,
        FloatCompareSwap,
        /// Two binary16 sums in an `I32`.
        PackedHalfAdd,
        PackedBfloatAdd,
    }
}

listed! {
    /// The waves that a fence orders accesses for, from the fewest to the most.
    Scope {
        Workgroup,
        Device,
        System,
    }
}

impl Atomic {
    /// The bits of [`Self::BarrierArrive`]'s count. The hardware's width can be configured, and Triton assumes this
    /// one.
    pub const BARRIER_COUNT: u64 = (1 << 29) - 1;
}
