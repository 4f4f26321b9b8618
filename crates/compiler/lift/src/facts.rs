//! What is known of a whole kernel before any of its instructions is lifted.

use coxa_isa::{Feature, Target};

use crate::mode;

pub(crate) const MAX_VECTOR_REGISTERS: u32 = 256;

#[derive(Clone, Copy)]
pub(crate) struct KernelFacts {
    pub target: Target,
    pub has_sram_ecc: bool,
    pub initial_mode: u32,
    /// The bits of MODE that some instruction writes. The others are constants.
    pub changing_mode_bits: u32,
    /// Whether a flat address can point into LDS, which needs the kernel to have read the aperture.
    pub flat_reaches_lds: bool,
    pub flat_reaches_scratch: bool,
    /// How many a relative operand can reach.
    pub vector_registers: u32,
    pub has_scratch_descriptor: bool,
    /// Whether to assume that a buffer descriptor from another block is the scratch descriptor, and check that
    /// afterwards. It saves building, for each spill, a global access that would fold away.
    pub assumes_scratch: bool,
    /// Whether to emit a probe at each [`coxa_ir::landmark`].
    pub has_landmarks: bool,
}

impl KernelFacts {
    pub fn of_any_kernel(target: Target) -> Self {
        Self {
            target,
            has_sram_ecc: target.has(Feature::SrameccSupport),
            initial_mode: mode::USUAL,
            changing_mode_bits: 0,
            flat_reaches_lds: true,
            flat_reaches_scratch: true,
            vector_registers: MAX_VECTOR_REGISTERS,
            has_scratch_descriptor: true,
            assumes_scratch: false,
            has_landmarks: false,
        }
    }
}
