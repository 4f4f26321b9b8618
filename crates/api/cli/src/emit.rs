//! The forms in which `coxa inspect --emit` prints a kernel.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use coxa_cpu::executor::{Engine, Settings, Stage};
use coxa_isa::Decoder;
use coxa_object::CodeObject;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Form {
    /// The AMDGPU machine code
    Asm,
    /// Coxa's IR, as it was lifted
    Lifted,
    /// Coxa's IR, after its passes
    Ir,
    /// The LLVM IR for this machine's CPU
    Llvm,
    /// The PTX for an NVIDIA GPU, as one module for each code object
    Ptx,
}

impl Form {
    pub fn of_kernel(self, object: &Arc<CodeObject>, index: usize) -> anyhow::Result<String> {
        static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(Settings::default()));
        let stage = match self {
            Self::Asm => return Ok(disassemble(object, index)?),
            Self::Ptx => return Ok(coxa_nvidia::emit_ptx(object, index)?),
            Self::Lifted => Stage::Lifted,
            Self::Ir => Stage::Optimized,
            Self::Llvm => Stage::Llvm,
        };
        Ok(ENGINE.emit(object, index, stage)?)
    }
}

/// Each line has the offset from the kernel's entry, which is how diagnoses name an instruction.
fn disassemble(object: &CodeObject, index: usize) -> Result<String, std::fmt::Error> {
    let kernel = &object.kernels()[index];
    let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
    let code = &object.code_at(kernel.entry).unwrap_or_default()[..kernel.code_size as usize];
    let (mut text, mut offset) = (String::new(), 0);
    while offset < code.len() {
        let (line, size) = match decoder.decode(&code[offset..]) {
            Ok(instruction) => (decoder.print(&instruction), usize::from(instruction.size)),
            Err(error) => (format!("; {error}"), 4),
        };
        writeln!(text, "  {offset:#06x}  {line}")?;
        offset += size;
    }
    Ok(text)
}
