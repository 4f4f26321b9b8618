//! The operations that compute within one lane.

listed! {
    Unary {
        Not,
        CountOnes,
        /// For zero, this and `TrailingZeros` give the width.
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
    /// Operations that passes recognise, or that GPUs have as instructions. The `expand` pass defines each in simpler
    /// operations.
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
        /// The angle is in revolutions, so 1.0 is a full circle.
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
        /// Two `I32` and an addend: the sum of that and the products of their four pairs of bytes. In strips, the
        /// factors may be `I64`.
        DotSigned,
        DotUnsigned,
        /// The bytes of the first are unsigned, and those of the second signed.
        DotMixed,
        /// The high and the low dword of a table of eight bytes, and four bytes whose low three bits each pick one.
        PickBytes,
        /// Three binary16 numbers: their `Fma`, rounded to binary16. It takes and gives them as binary32.
        HalfFma,
        /// A `Clock`: the same moment, counted at the rate that the device reports for its cores.
        Cycles,
    }
}
