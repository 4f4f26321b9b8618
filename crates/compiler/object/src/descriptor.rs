//! The 64 bytes that tell the hardware how to start a kernel.

use coxa_isa::{Feature, Target, WaveSize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelDescriptor([u8; Self::SIZE]);

/// The values that a kernel can ask to find in its first scalar registers, in their order there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserSgpr {
    ScratchDescriptor,
    DispatchPacket,
    Queue,
    Kernarg,
    DispatchId,
    FlatScratchInit,
    ScratchSize,
}

// The offsets of the fields, under the names in LLVM's description of the AMDGPU ABI.
const GROUP_SEGMENT_FIXED_SIZE: usize = 0;
const PRIVATE_SEGMENT_FIXED_SIZE: usize = 4;
const KERNEL_CODE_ENTRY_BYTE_OFFSET: usize = 16;
const COMPUTE_PGM_RSRC3: usize = 44;
const COMPUTE_PGM_RSRC1: usize = 48;
const COMPUTE_PGM_RSRC2: usize = 52;
/// The upper half of this word is the field that says which arguments to preload.
const KERNEL_CODE_PROPERTIES: usize = 56;

impl KernelDescriptor {
    pub const SIZE: usize = 64;

    pub fn new(bytes: [u8; Self::SIZE]) -> Self {
        Self(bytes)
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    fn field(&self, offset: usize, first_bit: u32, width: u32) -> u32 {
        self.word(offset) >> first_bit & ((1 << width) - 1)
    }

    pub fn static_lds_bytes(&self) -> u32 {
        self.word(GROUP_SEGMENT_FIXED_SIZE)
    }

    pub fn scratch_bytes_per_lane(&self) -> u32 {
        self.word(PRIVATE_SEGMENT_FIXED_SIZE)
    }

    /// Where the code starts, relative to the descriptor.
    pub fn entry_offset(&self) -> i64 {
        i64::from(self.word(KERNEL_CODE_ENTRY_BYTE_OFFSET + 4)) << 32
            | i64::from(self.word(KERNEL_CODE_ENTRY_BYTE_OFFSET))
    }

    /// The first value of the MODE register: rounding, denormals, DX10 clamp, IEEE and fp16 overflow.
    pub fn initial_mode(&self) -> u32 {
        self.field(COMPUTE_PGM_RSRC1, 12, 8)
            | self.field(COMPUTE_PGM_RSRC1, 21, 1) << 8
            | self.field(COMPUTE_PGM_RSRC1, 23, 1) << 9
            | self.field(COMPUTE_PGM_RSRC1, 26, 1) << 23
    }

    pub fn user_sgprs(&self) -> impl Iterator<Item = UserSgpr> {
        use UserSgpr::*;
        let enabled = self.word(KERNEL_CODE_PROPERTIES);
        let all =
            [ScratchDescriptor, DispatchPacket, Queue, Kernarg, DispatchId, FlatScratchInit, ScratchSize];
        all.into_iter().filter(move |&sgpr| enabled >> sgpr as u32 & 1 != 0)
    }

    /// The register at which the workgroup IDs start.
    pub fn user_sgpr_count(&self) -> u32 {
        self.field(COMPUTE_PGM_RSRC2, 1, 6)
    }

    pub fn wants_workgroup_id(&self, axis: usize) -> bool {
        self.field(COMPUTE_PGM_RSRC2, 7 + axis as u32, 1) != 0
    }

    pub fn wants_workgroup_info(&self) -> bool {
        self.field(COMPUTE_PGM_RSRC2, 10, 1) != 0
    }

    /// How many of the work-item ID's three axes the kernel reads.
    pub fn work_item_axes(&self) -> u32 {
        (self.field(COMPUTE_PGM_RSRC2, 11, 2) + 1).min(3)
    }

    pub fn wave_size(&self) -> WaveSize {
        if self.field(KERNEL_CODE_PROPERTIES, 10, 1) != 0 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// On a target that pairs its compute units, whether a workgroup may use both.
    pub fn uses_both_compute_units(&self) -> bool {
        self.field(COMPUTE_PGM_RSRC1, 29, 1) != 0
    }

    pub fn named_barriers(&self, target: Target) -> u32 {
        if target.has(Feature::NamedBarriers) { 4 * self.field(COMPUTE_PGM_RSRC3, 14, 3).min(4) } else { 0 }
    }

    pub fn uses_dynamic_stack(&self) -> bool {
        self.field(KERNEL_CODE_PROPERTIES, 11, 1) != 0
    }

    pub(crate) fn set_dynamic_stack(&mut self) {
        self.0[KERNEL_CODE_PROPERTIES + 1] |= 1 << (11 - 8);
    }

    /// The dwords of the kernel's arguments that follow the user SGPRs.
    pub fn preloaded_kernarg_dwords(&self) -> std::ops::Range<u32> {
        let first = self.field(KERNEL_CODE_PROPERTIES, 23, 9);
        first..first + self.field(KERNEL_CODE_PROPERTIES, 16, 7)
    }
}
