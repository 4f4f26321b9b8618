//! Translates a code object for another AMD GPU.
//!
//! Each kernel is lifted and compiled alone. It still computes addresses in the original's image, so that image
//! goes along as data, with the variables in it.
#![forbid(unsafe_code)]

mod data;
mod link;
mod metadata;

use crate::translating;
use crate::{Compiler, Output};
use coxa_codegen::gpu::amd::{self, Options};
use coxa_ir::{Function, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE, passes};
use coxa_isa::Target;
use coxa_object::{Argument, ArgumentKind, CodeObject, Hidden};

pub use amd::IMAGE_BASE;

/// An error is a clause that says what could not be done.
pub type Result<T> = std::result::Result<T, String>;

/// The stack of a kernel whose need is not known, as the new kernel cannot follow `hipLimitStackSize`.
const STACK_BYTES: u32 = 16 << 10;
/// What every target gives a lane, less room for LLVM's own spills.
const MAX_SCRATCH_BYTES: u32 = 120 << 10;

pub struct Retargeter<'a> {
    pub object: &'a CodeObject,
    pub to: Target,
}

/// A kernel that is not yet linked.
pub struct CompiledKernel {
    index: usize,
    file: Vec<u8>,
}

/// Where the original's image is to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    Included,
    /// Whoever loads the result loads that too, and writes its address to the variable [`IMAGE_BASE`].
    Apart,
}

impl Retargeter<'_> {
    /// LLVM writes none older than 4, whose arguments are as in 3.
    fn version(&self) -> u8 {
        self.object.version().max(4)
    }

    pub fn compile(&self, index: usize) -> Result<CompiledKernel> {
        let text = translating(|| self.translate(index)).map_err(|failure| format!("it {failure}"))??;
        Ok(CompiledKernel { index, file: self.run_compiler(&text)? })
    }

    fn translate(&self, index: usize) -> Result<String> {
        let mut function = coxa_lift::lift(self.object, index).map_err(|error| format!("it {error}"))?;
        passes::optimize(&mut function);
        Ok(amd::emit(&function, &self.options(&function, index)?))
    }

    fn options(&self, function: &Function, index: usize) -> Result<Options> {
        let (signature, to) = (&function.signature, self.to);
        let (lds_bytes, most_lds_bytes) = (signature.static_lds_bytes, to.max_lds_bytes());
        if lds_bytes > most_lds_bytes {
            return Err(format!(
                "it has {lds_bytes} bytes of shared memory, and {to} allows {most_lds_bytes}"
            ));
        }
        if function.insts.iter().any(|inst| inst.op == Op::Input(Input::GridBarriers)) {
            return Err(
                "it uses ds_gws_barrier, for a sync across the grid, which cannot be retargeted".into()
            );
        }
        let with_factor = |factor: u32| coxa_ir::scratch_bytes(signature.scratch_bytes, factor, STACK_BYTES);
        if with_factor(0) > MAX_SCRATCH_BYTES {
            return Err(format!("a thread's stack takes {} bytes, over {MAX_SCRATCH_BYTES}", with_factor(0)));
        }
        let aperture = |argument: &Argument| match argument.kind {
            ArgumentKind::Hidden(Hidden::SharedBase) => Some((argument.offset, SHARED_APERTURE)),
            ArgumentKind::Hidden(Hidden::PrivateBase) => Some((argument.offset, PRIVATE_APERTURE)),
            _ => None,
        };
        Ok(Options {
            from: self.object.target(),
            to,
            version: self.version(),
            scratch_bytes: with_factor(signature.stack_factor()).min(MAX_SCRATCH_BYTES),
            apertures: self.object.kernels()[index].arguments.iter().filter_map(aperture).collect(),
        })
    }

    fn run_compiler(&self, text: &str) -> Result<Vec<u8>> {
        let flags = amd::compiler_flags(self.to);
        Compiler::find()
            .and_then(|compiler| {
                compiler.compile(text, Output::Object, &flags.each_ref().map(String::as_str))
            })
            .map_err(|error| error.to_string())
    }
}
