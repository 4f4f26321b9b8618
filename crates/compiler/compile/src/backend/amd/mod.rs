//! Retargeting: machine code for an AMD GPU other than the one that a kernel was built for.
//!
//! Each kernel is compiled alone. It still computes addresses in the original code object's image, so that image goes
//! along as data, with the variables in it.

mod data;
mod link;
mod metadata;

pub use coxa_codegen::gpu::amd::IMAGE_BASE;
use coxa_codegen::gpu::amd::{self, Options};
use coxa_ir::passes::Observer;
use coxa_ir::{Function, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE};
use coxa_isa::Target;
use coxa_object::{Argument, ArgumentKind, CodeObject, Hidden};

use super::{Backend, LlvmModule, Processor};
use crate::llvm::Output;
use crate::{Error, Result, Translation};
pub use link::{RelocatableKernel, build, link_with_image};

/// The stack of a kernel whose need is not known, since the new kernel cannot follow `hipLimitStackSize`.
const STACK_BYTES: u32 = 16 << 10;
/// What every target gives a lane, less room for LLVM's own spills.
const MAX_SCRATCH_BYTES: u32 = 120 << 10;

#[derive(Hash)]
pub struct Amd {
    pub to: Target,
    pub linkage: Linkage,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// An input of [`link_with_image`].
    Relocatable,
    /// A code object with this one kernel. Whoever loads it also loads the original's image, and writes the image's
    /// address to the variable [`IMAGE_BASE`].
    Standalone,
}

impl Backend for Amd {
    const NAME: &str = "amd";
    /// A code object describes itself.
    type Metadata = ();

    fn describe(&self, _: &CodeObject) -> String {
        format!("retargeted to {}", self.to)
    }

    fn processor(&self) -> Processor {
        Processor::Gpu
    }

    fn emit(
        &self,
        translation: &Translation,
        function: &Function,
        observer: &mut Observer<'_>,
    ) -> Result<(LlvmModule, ())> {
        let text = amd::emit(function, &self.options(translation, function)?, observer);
        Ok((llvm_module(text, self.to), ()))
    }

    fn link(&self, translation: &Translation, output: Vec<u8>) -> Result<Vec<u8>> {
        match self.linkage {
            Linkage::Relocatable => Ok(output),
            Linkage::Standalone => {
                let kernel = RelocatableKernel { index: translation.index(), file: output };
                Ok(link::link_without_image(translation.object(), self.to, kernel)?.bytes().to_vec())
            }
        }
    }
}

impl Amd {
    fn options(&self, translation: &Translation, function: &Function) -> Result<Options> {
        let signature = &function.signature;
        if signature.static_lds_bytes > self.to.max_lds_bytes() {
            return Err(Error::Unsupported(format!(
                "has {} bytes of shared memory, and {} allows {}",
                signature.static_lds_bytes,
                self.to,
                self.to.max_lds_bytes()
            )));
        }
        if function.insts.iter().any(|inst| inst.op == Op::Input(Input::GridBarriers)) {
            return Err(Error::Unsupported(
                "uses ds_gws_barrier, a named barrier or a cluster's barrier, which cannot be retargeted"
                    .into(),
            ));
        }
        let scaled_by = |factor: u32| coxa_ir::scratch_bytes(signature.scratch_bytes, factor, STACK_BYTES);
        if scaled_by(0) > MAX_SCRATCH_BYTES {
            return Err(Error::Unsupported(format!(
                "needs {} bytes for a thread's stack, over {MAX_SCRATCH_BYTES}",
                scaled_by(0)
            )));
        }
        let aperture = |argument: &Argument| match argument.kind {
            ArgumentKind::Hidden(Hidden::SharedBase) => Some((argument.offset, SHARED_APERTURE)),
            ArgumentKind::Hidden(Hidden::PrivateBase) => Some((argument.offset, PRIVATE_APERTURE)),
            _ => None,
        };
        Ok(Options {
            from: translation.object().target(),
            to: self.to,
            version: output_version(translation.object()),
            scratch_bytes: scaled_by(signature.stack_factor()).min(MAX_SCRATCH_BYTES),
            apertures: translation.kernel().arguments.iter().filter_map(aperture).collect(),
        })
    }
}

/// LLVM writes no code object older than version 4, whose arguments are laid out as in version 3.
fn output_version(original: &CodeObject) -> u8 {
    original.version().max(4)
}

fn llvm_module(text: String, to: Target) -> LlvmModule {
    LlvmModule {
        text,
        has_small_functions: false,
        output: Output::Object,
        flags: amd::compiler_flags(to).into(),
    }
}
