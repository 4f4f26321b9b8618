//! What is known of a whole kernel before any of its instructions is lifted.

use coxa_isa::Operation::*;
use coxa_isa::{Feature, HardwareField, HardwareRegister, Instruction, Operand, Operands, Target, sgpr};
use coxa_object::{CodeObject, Hidden, Kernel, UserSgpr};
use serde::{Deserialize, Serialize};

use crate::memory::image::may_fetch_texel;
use crate::scalar::barriers::CLUSTER_BARRIER;
use crate::{mode, start};

const APERTURES: [u32; 2] = [coxa_ir::SHARED_APERTURE, coxa_ir::PRIVATE_APERTURE];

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
    pub named_barriers: u32,
    /// Whether a workgroup must leave its cluster's barrier when it ends.
    pub has_cluster_barrier: bool,
    pub has_scratch_descriptor: bool,
    /// Whether to assume that a buffer descriptor from another block is the scratch descriptor, and check that
    /// afterwards. It saves building, for each spill, a global access that would fold away.
    pub assumes_scratch: bool,
    /// Whether EXEC only masks instructions, as in assembly that sets it to all ones again. Compiled code keeps threads'
    /// control flow in it, and joins their paths by `s_or`.
    pub exec_is_predicate: bool,
    /// The high halves of flat addresses in LDS and in scratch.
    pub apertures: [u32; 2],
    pub purpose: Purpose,
}

/// What a kernel is lifted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Running,
    /// As `Running`, with matrix products as the operations of NVIDIA's tensor cores where they can be.
    TensorCores,
    /// It gets a probe at each [`coxa_ir::landmark`]. `STEP` needs `follows_waits`, and a [`coxa_waits::Plan`].
    Checking {
        follows_waits: bool,
    },
    /// The function is thrown away, so matrix products are left out of it.
    FindingProblems,
}

impl KernelFacts {
    pub fn new(object: &CodeObject, kernel: &Kernel, usage: Usage) -> Self {
        let target = object.target();
        let has_sgpr = |wanted| kernel.descriptor.user_sgprs().any(|sgpr| sgpr == wanted);
        let loads_aperture = |hidden| {
            !target.has(Feature::ApertureRegs)
                && (has_sgpr(UserSgpr::Queue) || start::hidden_offset(kernel, hidden).is_some())
        };
        let has_scratch =
            kernel.descriptor.scratch_bytes_per_lane() > 0 || kernel.descriptor.uses_dynamic_stack();
        let has_scratch_descriptor = has_scratch && has_sgpr(UserSgpr::ScratchDescriptor);
        Self {
            target,
            has_sram_ecc: object.has_sram_ecc(),
            initial_mode: start::initial_mode(target, kernel),
            changing_mode_bits: usage.mode_bits,
            flat_reaches_lds: usage.shared_aperture || loads_aperture(Hidden::SharedBase),
            flat_reaches_scratch: has_scratch
                && (usage.private_aperture || loads_aperture(Hidden::PrivateBase)),
            vector_registers: vector_registers(target, kernel),
            named_barriers: kernel.descriptor.named_barriers(target),
            has_cluster_barrier: usage.cluster_barrier,
            has_scratch_descriptor,
            assumes_scratch: has_scratch_descriptor,
            exec_is_predicate: usage.fills_exec && !usage.joins_paths,
            apertures: APERTURES,
            purpose: Purpose::Running,
        }
    }

    pub fn of_any_kernel(target: Target) -> Self {
        Self {
            target,
            has_sram_ecc: target.has(Feature::SrameccSupport),
            initial_mode: mode::USUAL,
            changing_mode_bits: 0,
            flat_reaches_lds: true,
            flat_reaches_scratch: true,
            vector_registers: target.vector_registers(),
            named_barriers: 0,
            has_cluster_barrier: false,
            has_scratch_descriptor: true,
            assumes_scratch: false,
            exec_is_predicate: false,
            apertures: APERTURES,
            purpose: Purpose::Running,
        }
    }
}

/// How many vector registers a kernel uses. One that does not say may use them all.
pub fn vector_registers(target: Target, kernel: &Kernel) -> u32 {
    let most = target.vector_registers();
    Some(kernel.vector_registers).filter(|count| (1..most).contains(count)).unwrap_or(most)
}

/// The state that any of a kernel's instructions uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Usage {
    pub(crate) mode_bits: u32,
    pub(crate) shared_aperture: bool,
    pub(crate) private_aperture: bool,
    /// Whether there is a run-time `alloca`: the stack pointer is set from something other than the stack, frame and
    /// base pointers, `s32` to `s34`.
    pub(crate) allocates: bool,
    pub(crate) fills_exec: bool,
    pub(crate) joins_paths: bool,
    /// Whether it may read a texture object or a surface object.
    pub(crate) textures: bool,
    pub(crate) cluster_barrier: bool,
}

impl Usage {
    pub(crate) fn add(&mut self, target: Target, instruction: &Instruction) {
        const STACK_POINTER: Option<Operand> = Some(Operand::Sgpr(32));
        let is_other_register =
            |source| matches!(source, Some(Operand::Sgpr(number)) if !(32..=34).contains(&number));
        let sources = match &instruction.operands {
            Operands::Scalar(scalar) => {
                let field_of = |register| {
                    HardwareField::decode(target, scalar.immediate).filter(|field| field.register == register)
                };
                let sets_exec = scalar.dst == Some(Operand::Sgpr(sgpr::EXEC));
                match instruction.operation {
                    s_mov_b32 | s_mov_b64 => {
                        self.fills_exec |= sets_exec && scalar.src[0] == Some(Operand::Integer(-1))
                    }
                    s_or_b32 | s_or_b64 => self.joins_paths |= sets_exec,
                    s_barrier_wait => {
                        self.cluster_barrier |= scalar.immediate as i16 == CLUSTER_BARRIER.into()
                    }
                    s_round_mode => self.mode_bits |= 0xf << mode::ROUNDING,
                    s_denorm_mode => self.mode_bits |= 0xf << mode::DENORMALS,
                    s_setreg_b32 | s_setreg_imm32_b32 => {
                        if let Some(field) = field_of(HardwareRegister::Mode) {
                            self.mode_bits |= u32::MAX >> (32 - field.width) << field.first_bit;
                        }
                    }
                    s_getreg_b32 => {
                        if let Some(field) = field_of(HardwareRegister::ShMemBases) {
                            self.private_aperture |= field.first_bit < 16;
                            self.shared_aperture |= field.first_bit + field.width > 16;
                        }
                    }
                    _ => {}
                }
                self.allocates |=
                    scalar.dst == STACK_POINTER && scalar.src.into_iter().any(is_other_register);
                scalar.src
            }
            Operands::Vector(vector) => {
                self.allocates |= instruction.operation == v_readfirstlane_b32 && vector.dst == STACK_POINTER;
                vector.src
            }
            Operands::Dual(halves) => return halves.iter().for_each(|half| self.add(target, half)),
            Operands::Image(_) => return self.textures = true,
            Operands::Buffer(buffer) => {
                return self.textures |= may_fetch_texel(instruction.operation, buffer);
            }
            _ => return,
        };
        self.shared_aperture |= sources.contains(&Some(Operand::SharedBase));
        self.private_aperture |=
            [Operand::PrivateBase, Operand::FlatScratchBase, Operand::FlatScratchBaseHigh]
                .iter()
                .any(|&base| sources.contains(&Some(base)));
    }
}
