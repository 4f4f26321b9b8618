//! The relocations that LLVM emits for position-independent code on x86-64 .

use object::elf;

/// An address, and then a jump to it: an entry of both the GOT and the PLT.
pub const STUB_BYTES: usize = 16;
pub const STUB_JUMP_OFFSET: usize = 8;

pub fn stub(address: u64) -> [u8; STUB_BYTES] {
    // jmp [rip - 14]; int3; int3
    const JUMP: u64 = 0xcccc_ffff_fff2_25ff;
    (u128::from(JUMP) << 64 | u128::from(address)).to_le_bytes()
}

/// The addresses that a relocation may use, each with the addend.
#[derive(Clone, Copy)]
pub struct Targets {
    /// The symbol, or the jump to it if it is outside the object.
    pub symbol: u64,
    /// Where the symbol's address is stored.
    pub table_entry: u64,
}

/// Patches the start of `bytes`, which will be at `place`. `None` if the kind is unknown or does not fit.
pub fn apply(kind: u32, bytes: &mut [u8], place: u64, to: Targets) -> Option<()> {
    let distance = |target: u64| target.wrapping_sub(place) as i64;
    let near = |target| i32::try_from(distance(target)).ok().map(i32::to_le_bytes);
    match kind {
        elf::R_X86_64_64 => *bytes.first_chunk_mut()? = to.symbol.to_le_bytes(),
        elf::R_X86_64_PC64 => *bytes.first_chunk_mut()? = distance(to.symbol).to_le_bytes(),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => *bytes.first_chunk_mut()? = near(to.symbol)?,
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            *bytes.first_chunk_mut()? = near(to.table_entry)?;
        }
        _ => return None,
    }
    Some(())
}
