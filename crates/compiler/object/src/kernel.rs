//! A kernel and the layout of its arguments.

use coxa_isa::{Target, WaveSize};

use crate::{KernelDescriptor, UserSgpr};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// The mangled name.
    pub name: String,
    pub entry: u64,
    pub code_size: u64,
    pub descriptor: KernelDescriptor,
    pub descriptor_address: u64,
    /// Explicit and hidden arguments, each inside the first `kernarg_bytes` of the block.
    pub arguments: Vec<Argument>,
    pub kernarg_bytes: u32,
    pub max_workgroup_size: u32,
    /// The only block shape that the kernel was compiled for, if there is one.
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The only shape of cluster that it was compiled for, in workgroups.
    pub required_cluster_size: Option<[u32; 3]>,
    pub vector_registers: u32,
    pub scalar_registers: u32,
    pub kind: KernelKind,
}

impl Kernel {
    /// A target that has only one wave size ignores what the descriptor says.
    pub fn wave_size(&self, target: Target) -> WaveSize {
        let asked = self.descriptor.wave_size();
        if target.wave_sizes().contains(&asked) { asked } else { target.native_wave_size() }
    }

    /// The stack pointer over the offset in scratch that it stands for.
    pub fn stack_scale(&self, target: Target) -> u32 {
        let has_descriptor =
            self.descriptor.user_sgprs().any(|register| register == UserSgpr::ScratchDescriptor);
        if has_descriptor { self.wave_size(target).lanes() } else { 1 }
    }

    /// A kernel that has arguments preloaded starts with a stub for firmware that cannot do that.
    pub fn first_instruction(&self) -> u64 {
        const PRELOAD_STUB_BYTES: u64 = 256;
        let has_stub = !self.descriptor.preloaded_kernarg_dwords().is_empty();
        self.entry.wrapping_add(if has_stub { PRELOAD_STUB_BYTES } else { 0 })
    }

    /// Whether clang or GCC made it from an OpenMP target region.
    pub fn is_openmp(&self) -> bool {
        self.name.starts_with("__omp_offloading_") || self.name.contains("._omp_fn.")
    }

    /// Whether it runs the device's destructors. GCC's is marked only by its name.
    pub fn is_finalizer(&self) -> bool {
        self.kind == KernelKind::Fini || self.name == "_fini_array"
    }

    /// The arguments that the caller passes, in order.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| !matches!(argument.kind, ArgumentKind::Hidden(_)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelKind {
    #[default]
    Normal,
    /// Runs the constructors of device variables when the code object is loaded.
    Init,
    /// Runs their destructors when it is unloaded.
    Fini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    pub offset: u32,
    pub size: u32,
    pub kind: ArgumentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    ByValue,
    GlobalBuffer,
    DynamicSharedPointer,
    Hidden(Hidden),
}

/// An argument that the runtime fills. A number is an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hidden {
    BlockCount(u8),
    GroupSize(u8),
    Remainder(u8),
    GlobalOffset(u8),
    GridDims,
    PrintfBuffer,
    HostcallBuffer,
    MultigridSync,
    Heap,
    DefaultQueue,
    CompletionAction,
    DynamicLdsSize,
    PrivateBase,
    SharedBase,
    Queue,
    /// Not in the metadata. It points at the scratch of all the grid's waves, for code that takes the address out of
    /// the scratch descriptor and uses it as global memory, as GCC's did until version 13.
    LinearScratch,
    None,
}

impl ArgumentKind {
    /// Looks up a `.value_kind` of the metadata.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        match name {
            // OpenCL's opaque handles are copied like any value; the instructions that use them are refused.
            "by_value" | "sampler" | "image" | "pipe" | "queue" => Some(Self::ByValue),
            "global_buffer" => Some(Self::GlobalBuffer),
            "dynamic_shared_pointer" => Some(Self::DynamicSharedPointer),
            _ => Hidden::from_name(name.strip_prefix("hidden_")?).map(Self::Hidden),
        }
    }
}

impl Hidden {
    fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "grid_dims" => Self::GridDims,
            "printf_buffer" => Self::PrintfBuffer,
            "hostcall_buffer" => Self::HostcallBuffer,
            "multigrid_sync_arg" => Self::MultigridSync,
            "heap_v1" => Self::Heap,
            "default_queue" => Self::DefaultQueue,
            "completion_action" => Self::CompletionAction,
            "dynamic_lds_size" => Self::DynamicLdsSize,
            "private_base" => Self::PrivateBase,
            "shared_base" => Self::SharedBase,
            "queue_ptr" => Self::Queue,
            "none" => Self::None,
            _ => {
                let (family, axis) = name.rsplit_once('_')?;
                let axis = ["x", "y", "z"].iter().position(|&letter| letter == axis)? as u8;
                match family {
                    "block_count" => Self::BlockCount(axis),
                    "group_size" => Self::GroupSize(axis),
                    "remainder" => Self::Remainder(axis),
                    "global_offset" => Self::GlobalOffset(axis),
                    _ => return None,
                }
            }
        })
    }

    /// The bytes that the runtime writes. `None` is padding of any size.
    pub(crate) fn size(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::GroupSize(_) | Self::Remainder(_) | Self::GridDims => Some(2),
            Self::BlockCount(_) | Self::DynamicLdsSize | Self::PrivateBase | Self::SharedBase => Some(4),
            _ => Some(8),
        }
    }
}
