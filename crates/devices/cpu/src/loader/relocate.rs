//! The relocations that LLVM emits for position-independent code on x86-64 and AArch64.

use object::{Architecture, elf};

/// An address, and then a jump to it: an entry of both the GOT and the PLT.
pub const STUB_BYTES: usize = 16;
pub const STUB_JUMP_OFFSET: usize = 8;

pub fn stub(architecture: Architecture, address: u64) -> [u8; STUB_BYTES] {
    let jump: u64 = match architecture {
        // ldr x16, .-8; br x16
        Architecture::Aarch64 => 0xd61f_0200_58ff_ffd0,
        // jmp [rip - 14]; int3; int3
        _ => 0xcccc_ffff_fff2_25ff,
    };
    (u128::from(jump) << 64 | u128::from(address)).to_le_bytes()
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
pub fn apply(architecture: Architecture, kind: u32, bytes: &mut [u8], place: u64, to: Targets) -> Option<()> {
    let distance = |target: u64| target.wrapping_sub(place) as i64;
    let near = |target| i32::try_from(distance(target)).ok().map(i32::to_le_bytes);
    match (architecture, kind) {
        (Architecture::X86_64, elf::R_X86_64_64) | (Architecture::Aarch64, elf::R_AARCH64_ABS64) => {
            *bytes.first_chunk_mut()? = to.symbol.to_le_bytes();
        }
        (Architecture::X86_64, elf::R_X86_64_PC64) | (Architecture::Aarch64, elf::R_AARCH64_PREL64) => {
            *bytes.first_chunk_mut()? = distance(to.symbol).to_le_bytes();
        }
        (Architecture::X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32)
        | (Architecture::Aarch64, elf::R_AARCH64_PREL32) => *bytes.first_chunk_mut()? = near(to.symbol)?,
        (
            Architecture::X86_64,
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX,
        ) => {
            *bytes.first_chunk_mut()? = near(to.table_entry)?;
        }
        (Architecture::Aarch64, _) => {
            let word = bytes.first_chunk_mut()?;
            *word = (u32::from_le_bytes(*word) | aarch64_field(kind, place, to)?).to_le_bytes();
        }
        _ => return None,
    }
    Some(())
}

fn aarch64_field(kind: u32, place: u64, to: Targets) -> Option<u32> {
    let fitted = |value: i64, bits: u32| {
        (-1 << (bits - 1)..1 << (bits - 1)).contains(&value).then_some(value as u32 & ((1 << bits) - 1))
    };
    let page = |target: u64| {
        fitted((target >> 12) as i64 - (place >> 12) as i64, 21)
            .map(|pages| (pages & 3) << 29 | pages >> 2 << 5)
    };
    let low = |target: u64, scale: u32| Some((target as u32 & 0xfff) >> scale << 10);
    match kind {
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => {
            fitted(to.symbol.wrapping_sub(place) as i64 >> 2, 26)
        }
        elf::R_AARCH64_ADR_PREL_PG_HI21 => page(to.symbol),
        elf::R_AARCH64_ADR_GOT_PAGE => page(to.table_entry),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => low(to.symbol, 0),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => low(to.symbol, 1),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => low(to.symbol, 2),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => low(to.symbol, 3),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => low(to.symbol, 4),
        elf::R_AARCH64_LD64_GOT_LO12_NC => low(to.table_entry, 3),
        _ => None,
    }
}

/// The expected words are `llvm-mc`'s encodings of the instructions in the comments.
#[test]
fn aarch64_instructions_are_patched() {
    let patched = |word: u32, kind, symbol| {
        let mut bytes = word.to_le_bytes();
        apply(Architecture::Aarch64, kind, &mut bytes, 0x10_0000, Targets { symbol, table_entry: 0 })?;
        Some(u32::from_le_bytes(bytes))
    };
    // bl .-16; adrp x0, .+0x5000; ldr q0, [x8, #0x120]
    assert_eq!(patched(0x9400_0000, elf::R_AARCH64_CALL26, 0xf_fff0), Some(0x97ff_fffc));
    assert_eq!(patched(0x9000_0000, elf::R_AARCH64_ADR_PREL_PG_HI21, 0x10_5120), Some(0xb000_0020));
    assert_eq!(patched(0x3dc0_0100, elf::R_AARCH64_LDST128_ABS_LO12_NC, 0x10_5120), Some(0x3dc0_4900));
    assert_eq!(patched(0x9400_0000, elf::R_AARCH64_CALL26, 1 << 40), None);
}
