//! The hardware registers, messages and traps that scalar instructions name by number.

use crate::{Family, Target};

/// The `s_trap` number of a breakpoint, which does nothing without a debugger.
pub const DEBUG_TRAP: u16 = 3;

/// A register of `s_getreg_b32` and `s_setreg_b32` that compute kernels use. LLVM's names start with `HW_REG_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardwareRegister {
    Mode,
    /// SCC, EXECZ and VCCZ, among other flags.
    Status,
    /// gfx12's `Status`, which has no SCC.
    WaveStatus,
    /// `TRAPSTS`, and the three registers that gfx12 splits it into.
    TrapStatus,
    /// Where the wave runs: `HW_ID`, `HW_ID1`, `HW_ID2` and `XCC_ID`.
    HardwareId,
    LdsAlloc,
    /// `IB_STS`, which counts outstanding memory accesses.
    InstructionBufferStatus,
    /// The top 16 bits of the scratch aperture, then those of the LDS aperture.
    ShMemBases,
    /// Either half of the base of flat scratch.
    FlatScratch,
    /// `IB_STS2`, which says whether the workgroup is in a cluster, and where.
    ClusterStatus,
    /// `SCHED_MODE`, which changes only how instructions are issued.
    SchedulingMode,
    /// A 20-bit counter.
    ShaderCycles,
    ShaderCyclesLow,
    ShaderCyclesHigh,
}

impl HardwareRegister {
    fn from_number(target: Target, number: u16) -> Option<Self> {
        use Family::*;
        let in_every_family = |number| match number {
            1 => Some(Self::Mode),
            6 => Some(Self::LdsAlloc),
            7 => Some(Self::InstructionBufferStatus),
            _ => None,
        };
        let before_gfx12 = |number| match number {
            2 => Some(Self::Status),
            3 => Some(Self::TrapStatus),
            15 => Some(Self::ShMemBases),
            29 => Some(Self::ShaderCycles),
            _ => in_every_family(number),
        };
        match (target.family(), number) {
            (Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3, 4 | 20) | (Gfx10, 4) => Some(Self::HardwareId),
            (Gfx10 | Gfx11 | Gfx12 | Cdna5, 23 | 24) => Some(Self::HardwareId),
            (Gfx10 | Gfx11 | Gfx12, 20 | 21) => Some(Self::FlatScratch),
            (Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11, _) => before_gfx12(number),
            (Cdna5, 26) => Some(Self::SchedulingMode),
            (Cdna5, 28) => Some(Self::ClusterStatus),
            (Gfx12 | Cdna5, 2) => Some(Self::WaveStatus),
            (Gfx12 | Cdna5, 17..=19) => Some(Self::TrapStatus),
            (Gfx12 | Cdna5, 29) => Some(Self::ShaderCyclesLow),
            (Gfx12 | Cdna5, 30) => Some(Self::ShaderCyclesHigh),
            (Gfx12 | Cdna5, _) => in_every_family(number),
        }
    }
}

/// The bits of a hardware register that `s_getreg_b32` or `s_setreg_b32` names.
#[derive(Clone, Copy, Debug)]
pub struct HardwareField {
    pub register: HardwareRegister,
    pub first_bit: u32,
    /// It is cut short at the end of the register.
    pub width: u32,
}

impl HardwareField {
    /// `None` for a register that is not a [`HardwareRegister`].
    pub fn decode(target: Target, immediate: u16) -> Option<Self> {
        let [number, first_bit, width] = Self::unpack(immediate);
        Some(Self {
            register: HardwareRegister::from_number(target, number)?,
            first_bit: first_bit.into(),
            width: width.min(32 - first_bit).into(),
        })
    }

    /// The register's number, the first bit and the width, as encoded.
    pub(crate) fn unpack(immediate: u16) -> [u16; 3] {
        [immediate & 63, immediate >> 6 & 31, (immediate >> 11) + 1]
    }
}

/// A message of `s_sendmsg` and `s_sendmsg_rtn_*` that compute kernels send. LLVM's names start with `MSG_`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    Interrupt,
    DeallocVgprs,
    GetRealtime,
}

impl Message {
    /// `None` for any other message.
    pub fn decode(target: Target, immediate: u16) -> Option<Self> {
        use Family::*;
        match (immediate, target.family()) {
            _ if immediate & 0xff == 1 => Some(Self::Interrupt),
            (3, Gfx11 | Gfx12 | Cdna5) => Some(Self::DeallocVgprs),
            (0x83, Gfx11 | Gfx12 | Cdna5) => Some(Self::GetRealtime),
            (_, Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11 | Gfx12 | Cdna5) => None,
        }
    }
}
