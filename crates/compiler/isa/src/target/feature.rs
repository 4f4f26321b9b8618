//! The ways in which targets differ, each with a name and a promise.
//!
//! Where LLVM has a subtarget feature or predicate for the same thing, the variant has its name.

/// Something that only some targets have or do. Ask with [`Target::has`](crate::Target::has).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    // How a wave starts.
    /// Waves can have 32 lanes, and HIP compiles for 32.
    WavefrontSize32,
    WavefrontSize64,
    /// Compute units are paired as workgroup processors, and HIP counts the pairs.
    SupportsWgp,
    /// `v0` starts with all three work-item IDs, ten bits each.
    PackedTid,
    /// The hardware sets up scratch, so a kernel gets no scratch descriptor or wave offset.
    ArchitectedFlatScratch,
    /// The workgroup IDs and the wave ID start in `ttmp7` to `ttmp9`.
    ArchitectedSgprs,
    /// The workgroup info SGPR also has the wave ID from bit 20.
    WaveIdInWorkgroupInfo,
    /// Workgroups can be launched in clusters, which `ttmp6` describes. The IDs in `ttmp7` and `ttmp9` are then the
    /// cluster's.
    Clusters,

    // Encodings.
    /// A four-byte encoding can have a literal of 64 bits.
    Literals64Bit,
    /// `s_set_vgpr_msb` gives two more bits to the number of each vector register.
    VgprMsbs,
    /// VOP3 and VOP3P instructions can have a literal.
    Vop3Literal,
    /// SDWA sources can be scalar registers or constants.
    SdwaScalar,
    /// An SDWA compare can write any scalar register, and has no clamp.
    SdwaSdst,
    /// SDWA instructions can have an output modifier.
    SdwaOmod,
    /// DPP8, which permutes each group of eight lanes.
    Dpp8,
    /// The DPP controls `row_share` and `row_xmask`, and the bit that fetches from inactive lanes.
    DppRowShare,
    /// The DPP controls that cross rows: `wave_shl`, `wave_shr`, `wave_rol`, `wave_ror` and `row_bcast`.
    DppWavefrontShifts,
    /// The DPP control `row_newbcast`, which also moves 64-bit operands.
    Dpp64Bit,
    /// `s_waitcnt_depctr` has a field for `hold_cnt`.
    DepCtrHoldCnt,

    // Scalar instructions.
    /// Stores have a counter of their own, so a wait for `vmcnt` does not wait for them.
    Vscnt,
    /// `s_barrier` first waits for every counter to reach zero. Tensile relies on it, and LLVM does not.
    BarrierWaitsForCounters,
    /// The LDS and scratch apertures are registers, so code does not load them from the queue or its arguments.
    ApertureRegs,
    /// A 32-bit read of an aperture register gives its low half, and not its high half.
    WideApertureRegs,
    /// The trap handler finds the queue by itself, so `s_trap` needs no pointer in `s[0:1]`.
    GetDoorbellId,
    /// A workgroup can have up to 16 named barriers.
    NamedBarriers,
    /// `s_max` sets SCC when its sources are equal.
    ScalarMaxSetsSccOnTie,

    // Vector arithmetic.
    /// MODE has an IEEE bit. Without one, a signalling NaN counts as a quiet one.
    IeeeMode,
    /// MODE has a DX10 clamp bit. Without one, the clamp always makes a NaN zero.
    Dx10ClampMode,
    /// The output modifier applies even while results keep denormals.
    OutputModifierInEveryMode,
    /// Float minima and maxima flush denormal sources when MODE says so.
    MinMaxDenormModes,
    /// The 16-bit instructions that gained `op_sel` on gfx9 keep the other half of their destination.
    OpSelKeepsOtherHalf,
    /// Every 16-bit instruction keeps the other half of its destination.
    Every16BitOpKeepsOtherHalf,
    /// `v_sin` and `v_cos` are trusted only within 256 turns. LLVM's `trig-reduced-range` covers gfx8 alone.
    TrigLimitedRange,
    /// `v_fma_dx9_zero_f32` flushes denormals whatever MODE says.
    Dx9FmaFlushesDenormals,
    /// `v_cvt_floor` and `v_cvt_nearest` turn a NaN into the integer limit of its sign, and not into zero.
    RoundedConvertSaturatesNan,
    /// The 8-bit floats are the FNUZ formats, and not the OCP ones.
    Fp8Fnuz,
    /// Between fp8 and binary32, the clamp bit picks an unsigned format with one more bit of exponent.
    Fp8E5m3,
    /// Narrowing to an 8-bit float does not saturate an infinity, even with MODE's overflow bit set.
    Fp8OverflowKeepsInfinity,
    /// An inline float fills both halves of a source of `v_pk_fmac_f16` and `v_dot2_f32_bf16`.
    PackedInlineFloatSplat,
    /// A scalar register fills both halves of a source of `v_pk_*_f32`, and is not a pair.
    PackedF32ScalarSplat,
    /// `v_lshl_add_u64` takes a shift of more than 4 for none.
    LongShiftIsNone,
    /// `v_permlane64_b32`, which exchanges the halves of a wave64.
    Permlane64,

    // Dot and matrix products.
    /// A float dot product ignores the output modifier. Every target's ignores the clamp.
    DotIgnoresOutputModifiers,
    /// In a float dot product, `neg_hi` takes the magnitude of the addend.
    DotAddendAbs,
    /// Dot products flush denormal sums and denormal bfloat16 factors.
    DotFlushesSums,
    /// Matrix products of 16-bit floats flush denormal sums and denormal bfloat16 factors.
    MatrixFlushesSums,
    /// Dot and matrix products flush denormal binary16 factors.
    ProductsFlushF16Factors,
    /// Matrix products of binary32 numbers follow MODE for their sums, as well as for their factors.
    MatrixSumsFollowDenormalMode,
    /// In a binary64 MFMA, the `blgp` field negates the sources.
    MfmaF64Neg,
    /// For WMMA, each group of 16 lanes holds a whole copy of both factors.
    WmmaReplicatedFactors,
    /// For WMMA, the two halves of a wave take turns along a row, with a few elements each.
    WmmaInterleavedFactors,

    // Memory.
    /// A flat address in scratch has the lane's number in it, and is an offset from `src_flat_scratch_base`.
    GloballyAddressableScratch,
    /// The vector register that is added to a scalar address is signed.
    SignedGvsOffset,
    /// Registers can be under error correction, and a D16 load then clears the other half of its register.
    SrameccSupport,
    /// A page fault can be retried, so a target ID can end in `:xnack+` or `:xnack-`.
    XnackSupport,
    /// Each component of a D16 buffer access has a register to itself.
    UnpackedD16Vmem,
    /// Vector loads write their registers in order, so one may follow another into a register with no wait.
    VmemWriteVgprInOrder,
    /// An atomic binary32 sum in global memory flushes denormals whatever MODE says.
    GlobalAtomicFaddFlushes,
    /// The cache bits `sc0` and `sc1` give the scope of an access or a fence.
    CacheScopeBits,
    /// An ordinary store can stay in L2, where agents behind another L2 do not see it.
    WriteBackL2,
    /// `ds_append` and `ds_consume` add M0 to their address.
    DsAppendAddsM0,
    /// `ds_swizzle_b32` has the rotate and FFT modes.
    DsSwizzleRotate,
    /// `ds_permute_b32` and `ds_bpermute_b32` reach across a whole wave64, and not only within each half.
    WaveWideBpermute,
    /// There are image instructions, and so textures and surfaces.
    ImageInsts,
    /// `image_sample` takes its level from the differences between lanes. Without this, it samples the first level.
    ExtendedImageInsts,
    /// An image store gives the components that it leaves out the value of the first, and not zero.
    DefaultComponentBroadcast,
    /// The device library synchronises a grid with atomics, so the driver need not set up GWS barriers.
    GridSyncByAtomics,
}

/// A set of features, built at compile time.
#[derive(Clone, Copy)]
pub(super) struct Features(u128);

impl Features {
    pub const NONE: Self = Self(0);

    /// Fails the build if one is already there, so that the table lists only real differences.
    pub const fn with(mut self, mut features: &[Feature]) -> Self {
        while let [feature, rest @ ..] = features {
            assert!(!self.contains(*feature), "the feature is there already");
            self.0 |= 1 << *feature as u32;
            features = rest;
        }
        self
    }

    /// Fails the build if one is not there.
    pub const fn without(mut self, mut features: &[Feature]) -> Self {
        while let [feature, rest @ ..] = features {
            assert!(self.contains(*feature), "the feature is not there");
            self.0 &= !(1 << *feature as u32);
            features = rest;
        }
        self
    }

    pub const fn contains(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 != 0
    }
}
