//! The formats in which `coxa inspect --emit` prints a kernel.

use std::fmt::Write;

use coxa_compile::Translation;
use coxa_compile::cpu::{Cpu, StripWidth};
use coxa_compile::ptx::{self, Ptx};
use coxa_isa::Decoder;
use coxa_object::CodeObject;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The AMDGPU machine code
    Asm,
    /// Coxa's IR, as it was lifted
    Lifted,
    /// Coxa's IR, after its passes
    Ir,
    /// Coxa's IR after each pass, on the way to this machine's CPU
    Passes,
    /// The LLVM IR for this machine's CPU
    Llvm,
    /// The PTX for an NVIDIA GPU, as one module for each code object
    Ptx,
}

impl Format {
    pub fn of_kernel(self, translation: &Translation) -> anyhow::Result<String> {
        let cpu = Cpu::generic(StripWidth::Cheapest);
        Ok(match self {
            Self::Asm => disassemble(translation.object(), translation.index())?,
            Self::Lifted => translation.lifted()?.to_string(),
            Self::Ir => translation.optimized()?.to_string(),
            Self::Passes => translation.ir_after_each_pass(&cpu)?,
            Self::Llvm => translation.llvm_ir(&cpu)?,
            Self::Ptx => generic_ptx(translation).map_err(|error| anyhow::anyhow!("the kernel {error}"))?,
        })
    }
}

/// For any launch on any GPU.
fn generic_ptx(translation: &Translation) -> coxa_compile::Result<String> {
    const DEFAULT_STACK_BYTES: u32 = 1024;
    let options = ptx::Interface::of(translation)?.generic_options(DEFAULT_STACK_BYTES);
    let entry = translation.compile(&Ptx { options, capability: ptx::MIN_CAPABILITY })?;
    Ok(String::from_utf8_lossy(&entry.code).into())
}

/// Each line has the offset from the kernel's entry, which is how diagnoses name an instruction.
fn disassemble(object: &CodeObject, index: usize) -> Result<String, std::fmt::Error> {
    let kernel = &object.kernels()[index];
    let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
    let code = &object.code_at(kernel.entry).unwrap_or_default()[..kernel.code_size as usize];
    let mut text = String::new();
    let mut offset = 0;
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
