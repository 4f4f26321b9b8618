//! The formats in which `coxa inspect --emit` prints a kernel.

use std::fmt::Write;

use coxa_compile::Translation;
use coxa_compile::cpu::{Cpu, Specialization, StripWidth};
use coxa_compile::ptx::{self, Ptx};
use coxa_isa::Decoder;
use coxa_isa::MAX_WORKGROUP_SIZE;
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
    /// Coxa's IR after each pass, on the way to PTX
    PtxPasses,
}

impl Format {
    /// Whether a back end makes it, so that it can be for one block size.
    pub fn depends_on_block(self) -> bool {
        !matches!(self, Self::Asm | Self::Lifted | Self::Ir)
    }

    /// With a `block`, the code is that for the most usual launch of that size. With none, it runs any launch.
    pub fn of_kernel(
        self,
        translation: &Translation,
        block: Option<[u32; 3]>,
        capability: Option<u32>,
    ) -> anyhow::Result<String> {
        let specialization =
            block.map(|block| Specialization { block, has_dynamic_lds: false, has_disjoint_pointers: true });
        let cpu = Cpu::generic(StripWidth::Cheapest).specialized(specialization);
        Ok(match self {
            Self::Asm => disassemble(translation.object(), translation.index())?,
            Self::Lifted => translation.lifted()?.to_string(),
            Self::Ir => translation.optimized()?.to_string(),
            Self::Passes => translation.ir_after_each_pass(&cpu)?,
            Self::Llvm => translation.llvm_ir(&cpu)?,
            Self::Ptx => {
                let entry = ptx_backend(translation, block, capability)
                    .and_then(|backend| translation.compile(&backend));
                let entry = entry.map_err(|error| anyhow::anyhow!("the kernel {error}"))?;
                String::from_utf8_lossy(&entry.code).into()
            }
            Self::PtxPasses => {
                translation.ir_after_each_pass(&ptx_backend(translation, block, capability)?)?
            }
        })
    }
}

/// Reads a block size such as `256`, `16x16` or `8,8,4`.
pub fn parse_block(text: &str) -> Result<[u32; 3], String> {
    let sizes: Option<Vec<u32>> = text.split(['x', 'X', ',']).map(|size| size.trim().parse().ok()).collect();
    let block = match sizes.as_deref() {
        Some(&[x]) => [x, 1, 1],
        Some(&[x, y]) => [x, y, 1],
        Some(&[x, y, z]) => [x, y, z],
        _ => return Err("it must be a size such as 256, 16x16 or 8x8x4".into()),
    };
    match block.into_iter().fold(1, u32::saturating_mul) {
        1..=MAX_WORKGROUP_SIZE => Ok(block),
        _ => Err(format!("a block has from 1 to {MAX_WORKGROUP_SIZE} threads")),
    }
}

/// Reads a compute capability such as `8.6`, `86` or `sm_86`.
pub fn parse_capability(text: &str) -> Result<u32, String> {
    let digits = text.trim().trim_start_matches("sm_").replacen('.', "", 1);
    let capability = digits.parse().ok().filter(|&capability| capability >= ptx::MIN_CAPABILITY);
    capability.ok_or_else(|| "a compute capability is written as 8.6, and is at least 7.0".into())
}

/// With no `capability`, it is for any GPU.
fn ptx_backend(
    translation: &Translation,
    block: Option<[u32; 3]>,
    capability: Option<u32>,
) -> coxa_compile::Result<Ptx> {
    const DEFAULT_STACK_BYTES: u32 = 1024;
    let interface = ptx::Interface::of(translation)?;
    let mut options = interface.generic_options(DEFAULT_STACK_BYTES);
    if block.is_some() {
        options = ptx::Options { block, dynamic_lds: false, disjoint: interface.pointers, ..options };
    }
    Ok(Ptx { options, capability: capability.unwrap_or(ptx::MIN_CAPABILITY) })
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
