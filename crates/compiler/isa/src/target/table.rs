//! Every target, and all that Coxa knows about it. Nothing else lists targets or works a fact out from a name.
//!
//! A target that has the instructions of another is one more line of [`TARGETS`].

use super::feature::Feature::*;
use super::feature::Features;
use super::{Family, IsaVersion};

pub(super) struct TargetRow {
    pub name: &'static str,
    /// `EF_AMDGPU_MACH` in a code object's header.
    pub elf_machine: u8,
    /// A generic target has that of its first member.
    pub version: IsaVersion,
    pub isa: &'static InstructionSet,
    pub role: GenericRole,
}

/// What a target has to do with generic targets.
#[derive(Clone, Copy)]
pub(super) enum GenericRole {
    /// A processor that runs no generic target's code.
    Alone,
    /// A processor that also runs the code of the generic target with this name.
    MemberOf(&'static str),
    Generic,
}

/// What several targets can share.
pub(super) struct InstructionSet {
    /// The target that stands for it in the headings of the opcode tables, and in tests.
    pub representative: &'static str,
    pub family: Family,
    pub features: Features,
    /// The most LDS that one workgroup can have.
    pub lds_kib: u32,
}

const fn row(
    name: &'static str,
    elf_machine: u8,
    [major, minor, stepping]: [u8; 3],
    isa: &'static InstructionSet,
    role: GenericRole,
) -> TargetRow {
    TargetRow { name, elf_machine, version: IsaVersion { major, minor, stepping }, isa, role }
}

#[rustfmt::skip]
pub(super) const TARGETS: &[TargetRow] = {
    use GenericRole::*;
    &[
        row("gfx700",          0x22, [7, 0, 0],  &GFX700,         Alone),
        row("gfx701",          0x23, [7, 0, 1],  &GFX700,         Alone),
        row("gfx702",          0x24, [7, 0, 2],  &GFX700,         Alone),
        row("gfx703",          0x25, [7, 0, 3],  &GFX700,         Alone),
        row("gfx704",          0x26, [7, 0, 4],  &GFX700,         Alone),
        row("gfx705",          0x3b, [7, 0, 5],  &GFX700,         Alone),
        row("gfx801",          0x28, [8, 0, 1],  &GFX801,         Alone),
        row("gfx802",          0x29, [8, 0, 2],  &GFX803,         Alone),
        row("gfx803",          0x2a, [8, 0, 3],  &GFX803,         Alone),
        row("gfx805",          0x3c, [8, 0, 5],  &GFX803,         Alone),
        row("gfx810",          0x2b, [8, 1, 0],  &GFX810,         Alone),
        row("gfx900",          0x2c, [9, 0, 0],  &GFX900,         MemberOf("gfx9-generic")),
        row("gfx902",          0x2d, [9, 0, 2],  &GFX900,         MemberOf("gfx9-generic")),
        row("gfx904",          0x2e, [9, 0, 4],  &GFX904,         MemberOf("gfx9-generic")),
        row("gfx906",          0x2f, [9, 0, 6],  &GFX906,         MemberOf("gfx9-generic")),
        row("gfx908",          0x30, [9, 0, 8],  &GFX908,         Alone),
        row("gfx909",          0x31, [9, 0, 9],  &GFX900,         MemberOf("gfx9-generic")),
        row("gfx90a",          0x3f, [9, 0, 10], &GFX90A,         Alone),
        row("gfx90c",          0x32, [9, 0, 12], &GFX900,         MemberOf("gfx9-generic")),
        row("gfx942",          0x4c, [9, 4, 2],  &GFX942,         MemberOf("gfx9-4-generic")),
        row("gfx950",          0x4f, [9, 5, 0],  &GFX950,         MemberOf("gfx9-4-generic")),
        row("gfx1010",         0x33, [10, 1, 0], &GFX1010,        MemberOf("gfx10-1-generic")),
        row("gfx1011",         0x34, [10, 1, 1], &GFX1012,        MemberOf("gfx10-1-generic")),
        row("gfx1012",         0x35, [10, 1, 2], &GFX1012,        MemberOf("gfx10-1-generic")),
        row("gfx1013",         0x42, [10, 1, 3], &GFX1013,        MemberOf("gfx10-1-generic")),
        row("gfx1030",         0x36, [10, 3, 0], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1031",         0x37, [10, 3, 1], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1032",         0x38, [10, 3, 2], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1033",         0x39, [10, 3, 3], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1034",         0x3e, [10, 3, 4], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1035",         0x3d, [10, 3, 5], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1036",         0x45, [10, 3, 6], &GFX1030,        MemberOf("gfx10-3-generic")),
        row("gfx1100",         0x41, [11, 0, 0], &GFX1100,        MemberOf("gfx11-generic")),
        row("gfx1101",         0x46, [11, 0, 1], &GFX1100,        MemberOf("gfx11-generic")),
        row("gfx1102",         0x47, [11, 0, 2], &GFX1100,        MemberOf("gfx11-generic")),
        row("gfx1103",         0x44, [11, 0, 3], &GFX1100,        MemberOf("gfx11-generic")),
        row("gfx1150",         0x43, [11, 5, 0], &GFX1150,        MemberOf("gfx11-generic")),
        row("gfx1151",         0x4a, [11, 5, 1], &GFX1150,        MemberOf("gfx11-generic")),
        row("gfx1152",         0x55, [11, 5, 2], &GFX1150,        MemberOf("gfx11-generic")),
        row("gfx1153",         0x58, [11, 5, 3], &GFX1150,        MemberOf("gfx11-generic")),
        row("gfx1200",         0x48, [12, 0, 0], &GFX1201,        MemberOf("gfx12-generic")),
        row("gfx1201",         0x4e, [12, 0, 1], &GFX1201,        MemberOf("gfx12-generic")),
        row("gfx1250",         0x49, [12, 5, 0], &GFX1250,        Alone),
        row("gfx1251",         0x5a, [12, 5, 1], &GFX1251,        Alone),
        row("gfx9-generic",    0x51, [9, 0, 0],  &GFX9_GENERIC,   Generic),
        row("gfx9-4-generic",  0x5f, [9, 4, 2],  &GFX9_4_GENERIC, Generic),
        row("gfx10-1-generic", 0x52, [10, 1, 0], &GFX1010,        Generic),
        row("gfx10-3-generic", 0x53, [10, 3, 0], &GFX1030,        Generic),
        row("gfx11-generic",   0x54, [11, 0, 0], &GFX1100,        Generic),
        row("gfx12-generic",   0x59, [12, 0, 0], &GFX1201,        Generic),
    ]
};

const GFX803: InstructionSet = InstructionSet {
    representative: "gfx803",
    family: Family::Gfx8,
    features: Features::NONE.with(&[IeeeMode, Dx10ClampMode, TrigLimitedRange, DotFlushesSums]).with(&[
        WavefrontSize64,
        DppWavefrontShifts,
        WaveWideBpermute,
        DsAppendAddsM0,
        UnpackedD16Vmem,
        BarrierWaitsForCounters,
        VmemWriteVgprInOrder,
        ImageInsts,
        ExtendedImageInsts,
    ]),
    lds_kib: 64,
};

const GFX700: InstructionSet = InstructionSet {
    representative: "gfx700",
    family: Family::Gfx7,
    features: GFX803.features.without(&[DppWavefrontShifts, UnpackedD16Vmem]),
    ..GFX803
};

const GFX801: InstructionSet = InstructionSet { features: GFX803.features.with(&[XnackSupport]), ..GFX803 };

const GFX810: InstructionSet = InstructionSet {
    representative: "gfx810",
    features: GFX801.features.without(&[UnpackedD16Vmem]),
    ..GFX801
};

const GFX900: InstructionSet = InstructionSet {
    representative: "gfx900",
    family: Family::Gfx9,
    features: GFX803
        .features
        .with(&[SdwaScalar, SdwaSdst, SdwaOmod, MinMaxDenormModes, OpSelKeepsOtherHalf])
        .with(&[ApertureRegs, GetDoorbellId, DsSwizzleRotate, XnackSupport])
        .without(&[UnpackedD16Vmem]),
    ..GFX803
};

const GFX904: InstructionSet = InstructionSet { representative: "gfx904", ..GFX900 };

const GFX9_GENERIC: InstructionSet = InstructionSet { representative: "gfx9-generic", ..GFX900 };

const GFX906: InstructionSet =
    InstructionSet { representative: "gfx906", features: GFX900.features.with(&[SrameccSupport]), ..GFX900 };

const GFX908: InstructionSet = InstructionSet {
    representative: "gfx908",
    features: GFX906.features.with(&[GlobalAtomicFaddFlushes]).without(&[BarrierWaitsForCounters]),
    ..GFX906
};

const GFX90A: InstructionSet = InstructionSet {
    representative: "gfx90a",
    family: Family::Cdna2,
    features: GFX908
        .features
        .with(&[PackedTid, Dpp64Bit])
        .with(&[MatrixFlushesSums, ProductsFlushF16Factors, MatrixSumsFollowDenormalMode])
        .without(&[ExtendedImageInsts]),
    ..GFX908
};

const GFX942: InstructionSet = InstructionSet {
    representative: "gfx942",
    family: Family::Cdna3,
    features: GFX90A
        .features
        .with(&[ArchitectedFlatScratch, ScalarMaxSetsSccOnTie, Fp8Fnuz, MfmaF64Neg])
        .with(&[CacheScopeBits, WriteBackL2, GridSyncByAtomics])
        .without(&[MatrixFlushesSums, ProductsFlushF16Factors, MatrixSumsFollowDenormalMode])
        .without(&[GlobalAtomicFaddFlushes, DsAppendAddsM0, ImageInsts]),
    ..GFX90A
};

const GFX9_4_GENERIC: InstructionSet = InstructionSet { representative: "gfx9-4-generic", ..GFX942 };

const GFX950: InstructionSet = InstructionSet {
    representative: "gfx950",
    features: GFX942.features.without(&[Fp8Fnuz]),
    lds_kib: 160,
    ..GFX942
};

const GFX1010: InstructionSet = InstructionSet {
    representative: "gfx1010",
    family: Family::Gfx10,
    features: GFX900
        .features
        .with(&[WavefrontSize32, SupportsWgp])
        .with(&[Vop3Literal, Dpp8, DppRowShare, Vscnt, Every16BitOpKeepsOtherHalf])
        .without(&[DppWavefrontShifts, TrigLimitedRange, WaveWideBpermute, BarrierWaitsForCounters]),
    ..GFX900
};

const GFX1012: InstructionSet = InstructionSet { representative: "gfx1012", ..GFX1010 };

const GFX1013: InstructionSet = InstructionSet { representative: "gfx1013", ..GFX1010 };

const GFX1030: InstructionSet = InstructionSet {
    representative: "gfx1030",
    features: GFX1010.features.with(&[WaveIdInWorkgroupInfo, DepCtrHoldCnt]).without(&[XnackSupport]),
    ..GFX1010
};

const GFX1100: InstructionSet = InstructionSet {
    representative: "gfx1100",
    family: Family::Gfx11,
    features: GFX1030
        .features
        .with(&[PackedTid, ArchitectedFlatScratch, WideApertureRegs, ScalarMaxSetsSccOnTie])
        .with(&[RoundedConvertSaturatesNan, PackedInlineFloatSplat, Permlane64, GridSyncByAtomics])
        .with(&[DotIgnoresOutputModifiers, DotAddendAbs, MatrixFlushesSums, WmmaReplicatedFactors])
        .without(&[SdwaScalar, SdwaSdst, SdwaOmod]),
    ..GFX1030
};

const GFX1150: InstructionSet = InstructionSet { representative: "gfx1150", ..GFX1100 };

const GFX1201: InstructionSet = InstructionSet {
    representative: "gfx1201",
    family: Family::Gfx12,
    features: GFX1100
        .features
        .with(&[ArchitectedSgprs, WaveWideBpermute, OutputModifierInEveryMode])
        .with(&[Dx9FmaFlushesDenormals, Fp8OverflowKeepsInfinity, DefaultComponentBroadcast])
        .without(&[IeeeMode, Dx10ClampMode, DsAppendAddsM0, VmemWriteVgprInOrder])
        .without(&[DotFlushesSums, MatrixFlushesSums, WmmaReplicatedFactors]),
    ..GFX1100
};

const GFX1250: InstructionSet = InstructionSet {
    representative: "gfx1250",
    family: Family::Cdna5,
    features: GFX1201
        .features
        .with(&[Clusters, Literals64Bit, VgprMsbs, PackedF32ScalarSplat, WmmaInterleavedFactors])
        .with(&[NamedBarriers, Fp8E5m3, LongShiftIsNone])
        .with(&[GloballyAddressableScratch, SignedGvsOffset, SrameccSupport, XnackSupport])
        .without(&[WavefrontSize64, SupportsWgp, ImageInsts, ExtendedImageInsts, DefaultComponentBroadcast]),
    lds_kib: 320,
};

const GFX1251: InstructionSet = InstructionSet { representative: "gfx1251", ..GFX1250 };
