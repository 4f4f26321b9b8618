//! A code object as the hardware runs it. A packet's kernel is bound by its descriptor alone, so HSA's clients can go
//! beyond what the metadata says, and some do.

use coxa_isa::Decoder;

use crate::{Argument, ArgumentKind, CodeObject, Hidden, Kernel, UserSgpr};

const MAX_WORKGROUP_SIZE: u32 = 1024;
/// How much a kernel may read of arguments that its metadata does not describe. GCC's read 56 bytes, and declare 8.
const UNDESCRIBED_KERNARG_BYTES: u32 = 256;
const POINTER_BYTES: u32 = 8;

impl CodeObject {
    pub(crate) fn kernels_as_dispatched(&self) -> Vec<Kernel> {
        let mut has_swizzled_scratch = None;
        let widen = |mut kernel: Kernel| {
            kernel.max_workgroup_size = MAX_WORKGROUP_SIZE;
            if !kernel.arguments.is_empty() {
                // Nested parallel regions recurse through the runtime, and LLVM 21 gives such a kernel a stack for one
                // level. On a card it runs on into the next wave's.
                if kernel.is_openmp()
                    && kernel.descriptor.scratch_bytes_per_lane() > 0
                    && !self.functions().is_empty()
                {
                    kernel.descriptor.set_dynamic_stack();
                }
                return kernel;
            }
            let offset = kernel.kernarg_bytes.max(UNDESCRIBED_KERNARG_BYTES);
            kernel.kernarg_bytes = offset;
            if has_only_scratch_descriptor(&kernel)
                && !*has_swizzled_scratch.get_or_insert_with(|| self.has_buffer_accesses(&kernel))
            {
                let offset = offset.saturating_add(POINTER_BYTES - 1) & !(POINTER_BYTES - 1);
                let kind = ArgumentKind::Hidden(Hidden::LinearScratch);
                kernel.arguments.push(Argument { offset, size: POINTER_BYTES, kind });
                kernel.kernarg_bytes = offset.saturating_add(POINTER_BYTES);
            }
            kernel
        };
        self.kernels().iter().cloned().map(widen).collect()
    }

    /// Code that cannot be decoded counts as having one.
    fn has_buffer_accesses(&self, like: &Kernel) -> bool {
        let decoder = Decoder::new(self.target(), like.wave_size(self.target()));
        let functions = self.functions().iter().map(|function| (function.address, function.size));
        let kernels = self.kernels().iter().map(|kernel| (kernel.entry, kernel.code_size));
        functions.chain(kernels).any(|(address, size)| {
            let mut code =
                self.code_at(address).and_then(|code| code.get(..size as usize)).unwrap_or_default();
            while !code.is_empty() {
                let Ok(instruction) = decoder.decode(code) else { return true };
                if ["buffer_load", "buffer_store"].iter().any(|it| instruction.mnemonic.starts_with(it)) {
                    return true;
                }
                code = &code[instruction.size.into()..];
            }
            false
        })
    }
}

fn has_only_scratch_descriptor(kernel: &Kernel) -> bool {
    let gets = |wanted| kernel.descriptor.user_sgprs().any(|register| register == wanted);
    kernel.descriptor.scratch_bytes_per_lane() > 0
        && gets(UserSgpr::ScratchDescriptor)
        && !gets(UserSgpr::FlatScratchInit)
}
