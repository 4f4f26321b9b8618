//! The operations of the IR, and the types of their values.

/// Types are widths alone. A float operation reads `I32` as binary32 and `I64` as binary64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Type {
    Void,
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// What a load of several dwords gives. [`Op::Part`] takes it apart.
    Words(u8),
}

impl Type {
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

    pub const fn bytes(self) -> u32 {
        self.bits() / 8
    }

    pub const fn all_ones(self) -> u64 {
        if self.bits() >= 64 { u64::MAX } else { (1 << self.bits()) - 1 }
    }

    pub const fn sign_bit(self) -> u64 {
        self.all_ones() ^ self.all_ones() >> 1
    }

    /// Reads `bits`, a value of this type, as a signed number.
    pub const fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits << spare) as i64 >> spare
    }
}

/// Each variant's comment lists its arguments. A *mask* is a `Bool` that says which lanes take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    /// A register that nothing has written. A pass may give it any value; the engines give it zero.
    Undefined,
    Input(Input),
    /// One value for each predecessor of its block, in their order.
    Phi,
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    /// `a * b + c`, rounded once.
    Fma,
    /// Condition, value if true, value if false.
    Select,
    /// Mask, new value, old value. It means what `Select` does, and marks a register write under EXEC.
    Merge,
    Math(Math),

    /// The integer whose bit `i` is the argument in lane `i`.
    Ballot,
    /// The inverse of `Ballot`.
    LaneBit,
    /// Mask, condition: whether the condition holds in any lane of the mask.
    Any,
    /// Mask: whether it has any lane. Only a branch uses it, which is proved to make no difference to a lane outside the
    /// mask. So any part of the wave may answer for its own lanes.
    LocalAny(Skip),
    /// Two integers as wide as the wave, and EXEC: whether they differ. It is a vote if they are masks.
    Differs,
    /// Mask, value: the value in the first lane of the mask, or in lane 0 if the mask is empty.
    FirstLane,
    /// Value, uniform lane number.
    ReadLane,
    /// Old value, uniform lane number, uniform new value.
    WriteLane,
    /// Value, lane number: each lane reads the lane that it names. Lane numbers wrap at the wave's size.
    Shuffle,

    /// Mask, address. Lanes outside the mask get any value.
    Load(Access),
    /// The `I32` or `I64` at this dword of a `Words`.
    Part(u8),
    /// Mask, address, and values that lie one after another. Where lanes conflict, one of them wins.
    Store(Access),
    /// Mask, address, operand, and the expected value of a compare-and-swap. Gives the old value.
    Atomic(Space, Atomic),
    /// Orders all the wave's accesses before it with all those after it, for every wave in the scope.
    Fence(Scope),
    /// The same, but a load after it may pass a store before it.
    Release(Scope),
    /// Waits for every wave of the workgroup that has not ended.
    Barrier,
    /// Lets other waves run.
    Yield,
    /// In a loop that may be waiting: whether the wave has had its turn, and should yield.
    Preempt,
    /// Uniform address and goal: waits until the count there reaches the goal. Lifting leaves none.
    Await,
    /// Waits for the wave's stores to land, which is all that some fences compile to. Lifting leaves one only before a
    /// store that it may be the release for. It does nothing by itself.
    AwaitStores,
    /// Tells the host that a hostcall is waiting.
    Interrupt,
    /// Mask, `I64`, and any dwords: asks a checker, which gives the number its meaning, unless the mask is empty.
    /// The answer is zero outside the mask.
    Probe(u16),
    /// A counter that runs at 100 MHz. The parts of a wave read it at different times.
    Clock,

    /// In strips: a constant for each lane, by its index in [`crate::Function::patterns`].
    Pattern(u32),
    /// In strips: waits for the other strips of the wave.
    Meet,
    /// In strips: actual address, uniform condition, offsets, and a uniform base for each equal row of lanes.
    /// It is the actual address, which the condition promises is the row's base plus the offsets: a
    /// `Pattern`, or integers that are sign-extended and multiplied by `scale`.
    Address {
        scale: u8,
    },
}

/// The probes that the lifter can leave, at what only it can see.
pub mod landmark {
    /// Its mask is EXEC.
    pub const BARRIER: u16 = 0;
    pub const CALL: u16 = 1;
    /// At the instruction after a call.
    pub const RETURN: u16 = 2;
}

/// What a wave is told when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Kernarg,
    DispatchPacket,
    /// An `amd_queue_t`, from which gfx8 code reads the apertures.
    Queue,
    ImageBase,
    /// Eight counters in global memory, for barriers across the grid. They start at zero.
    GridBarriers,
    WorkgroupId(u8),
    WorkItemId(u8),
    LaneId,
    /// The first value of EXEC: false in the lanes that pad a workgroup to whole waves.
    Launched,
    /// The wave's index in its workgroup.
    WaveId,
    /// The size of this workgroup, which at the grid's edge can be less than the launch's.
    WorkgroupSize(u8),
    /// In strips: the index in the workgroup of the strip's first work-item.
    StripStart,
}

impl Input {
    pub fn ty(self) -> Type {
        match self {
            Self::Kernarg | Self::DispatchPacket | Self::Queue | Self::ImageBase | Self::GridBarriers => {
                Type::I64
            }
            Self::Launched => Type::Bool,
            _ => Type::I32,
        }
    }
}

/// Declares an enum with a list of its variants, over which the interpreter makes a loop for each.
macro_rules! listed {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

listed! {
    Unary {
        Not,
        CountOnes,
        /// The width, for zero.
        LeadingZeros,
        TrailingZeros,
        ReverseBits,
        FloatNegate,
        FloatAbs,
        Sqrt,
        Floor,
        Ceil,
        RoundToZero,
        RoundEven,
        ZeroExtend,
        SignExtend,
        Truncate,
        /// The upper half of an `I64`.
        High,
        /// Between binary32 and binary16 or binary64, rounding to nearest even.
        FloatConvert,
        /// From an `I32`.
        SignedToFloat,
        UnsignedToFloat,
        /// To an `I32`, toward zero and saturating. NaN gives zero.
        FloatToSigned,
        FloatToUnsigned,
    }
}

listed! {
    /// Shift counts wrap at the width.
    Binary {
        Add,
        Sub,
        Mul,
        /// Of two `I32`.
        MulHighUnsigned,
        MulHighSigned,
        And,
        Or,
        Xor,
        ShiftLeft,
        ShiftRight,
        ShiftRightSigned,
        MinUnsigned,
        MaxUnsigned,
        MinSigned,
        MaxSigned,
        /// The divisor is never zero.
        DivUnsigned,
        FloatAdd,
        FloatSub,
        FloatMul,
        FloatDiv,
        /// The `I64` with these low and high halves.
        Pack,
    }
}

impl Binary {
    pub fn commutes(self) -> bool {
        use Binary::*;
        !matches!(
            self,
            Sub | ShiftLeft | ShiftRight | ShiftRightSigned | DivUnsigned | FloatSub | FloatDiv | Pack
        )
    }
}

listed! {
    /// A float comparison is false if either side is NaN.
    Compare {
        Equal,
        NotEqual,
        LessUnsigned,
        LessEqualUnsigned,
        LessSigned,
        LessEqualSigned,
        FloatEqual,
        FloatLess,
        FloatLessEqual,
        FloatLessOrGreater,
        FloatOrdered,
    }
}

listed! {
    /// Operations that passes recognise and GPUs have. [`crate::passes::expand`] defines each by simpler ones.
    Math {
        /// The other operand if one is NaN. -0 is less than +0.
        FloatMin,
        FloatMax,
        /// The approximate instructions. In binary32 they flush denormals.
        Reciprocal,
        ReciprocalSqrt,
        ApproximateSqrt,
        Exp2,
        Log2,
        /// Of an angle in whole turns.
        Sin,
        Cos,
        /// Float, `I32` exponent.
        Ldexp,
        FrexpMantissa,
        FrexpExponent,
        /// Float, `I32` set of classes as `v_cmp_class` numbers them.
        Class,
        FlushDenormal,
        /// The operand to scale, the denominator and the numerator.
        DivScale,
        DivScaleFlag,
        /// Three floats and the flag.
        DivFmas,
        /// Quotient, denominator, numerator.
        DivFixup,
        /// Whether the sum of two integers carries.
        Carry,
        /// Two integers and a `Bool`.
        AddWithCarry,
        SubWithBorrow,
    }
}

listed! {
    Space {
        /// `I64` addresses.
        Global,
        /// `I32` offsets into the workgroup's memory. Past its end, reads give zero and writes are dropped.
        Lds,
        /// `I32` offsets into the work-item's own memory. Past its end, the stack has overflowed.
        Scratch,
        /// In strips: `I32` offsets into memory through which the strips of a wave pass values.
        Exchange,
    }
}

impl Space {
    pub fn address_type(self) -> Type {
        if self == Self::Global { Type::I64 } else { Type::I32 }
    }
}

listed! {
    /// What may change a location while the kernel runs.
    Coherence {
        /// Its own workgroup, or others on the far side of a fence.
        Plain,
        /// The same, but it is a load that the wave makes once. It is uniform if its mask and address are.
        Scalar,
        /// Nothing: it is a load of the launch's own data. It is uniform if its mask and address are.
        Invariant,
        /// Anything, at any time: a volatile or atomic access.
        Volatile,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    pub coherence: Coherence,
}

impl Access {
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
    /// What a part of the wave holds when it has taken a branch on its own empty mask.
    Skip {
        /// All that the wave would.
        Exact,
        /// Some stale values, which only code for other lanes uses.
        Stale,
    }
}

listed! {
    Scope {
        Workgroup,
        Device,
        System,
    }
}

impl Op {
    /// Whether it belongs to no block and is available everywhere.
    pub fn is_floating(self) -> bool {
        matches!(self, Self::Const(_) | Self::Undefined | Self::Input(_) | Self::Pattern(_))
    }

    /// Whether each lane's result depends only on that lane's arguments, as [`crate::evaluate`] computes it.
    pub fn is_arithmetic(self) -> bool {
        matches!(
            self,
            Self::Unary(_) | Self::Binary(_) | Self::Compare(_) | Self::Fma | Self::Select | Self::Merge
        )
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        match self {
            Self::Load(access) => access.coherence == Coherence::Volatile,
            Self::Store(_) | Self::Atomic(..) | Self::Fence(_) | Self::Release(_) => true,
            Self::Interrupt | Self::Preempt | Self::Await | Self::AwaitStores | Self::Probe(_) => true,
            _ => self.suspends(),
        }
    }

    /// Whether it shows that the kernel reads what other workgroups write while it runs.
    pub fn reads_flag(self) -> bool {
        self == Self::Load(Access { space: Space::Global, coherence: Coherence::Volatile })
            || matches!(self, Self::Fence(Scope::Device | Scope::System))
    }

    pub fn suspends(self) -> bool {
        matches!(self, Self::Barrier | Self::Yield | Self::Meet)
    }

    /// Whether the same arguments always give the same result.
    pub fn is_pure(self) -> bool {
        match self {
            Self::Load(access) => access.coherence == Coherence::Invariant,
            Self::Phi | Self::Clock => false,
            _ => !self.has_effect(),
        }
    }

    /// The memory that it touches. Its first two arguments are then a mask and an address.
    pub fn space(self) -> Option<Space> {
        match self {
            Self::Load(access) | Self::Store(access) => Some(access.space),
            Self::Atomic(space, _) => Some(space),
            _ => None,
        }
    }
}
