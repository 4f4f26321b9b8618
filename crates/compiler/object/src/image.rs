//! The layout of a loaded code object: its segments and relocations.

use std::ops::Range;

use object::LittleEndian as Le;
use object::SymbolIndex;
use object::elf;
use object::read::elf::{ProgramHeader, Rela, SectionHeader, Sym};

use crate::elf::ElfFile;
use crate::error::{ObjectError, Result};

/// The most memory that one code object may take, its zero-filled variables included.
const MAX_IMAGE_BYTES: u64 = 64 << 30;

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

#[derive(Clone, Debug)]
pub(crate) struct MemoryImage {
    /// In order of address, and disjoint.
    segments: Vec<Segment>,
    /// In order of address.
    relocations: Vec<Relocation>,
    pub size: usize,
}

#[derive(Clone, Debug)]
struct Segment {
    address: u64,
    file_range: Range<usize>,
    flags: u32,
}

#[derive(Clone, Debug)]
struct Relocation {
    address: u64,
    value: u64,
    /// Whether `value` counts from the start of the image.
    is_relative: bool,
    /// The bytes of the 64-bit result that are stored.
    part: Range<usize>,
}

impl MemoryImage {
    pub fn read(file: &ElfFile<'_>) -> Result<Self> {
        let mut segments = Vec::new();
        let mut end = 0;
        for header in file.segments.iter().filter(|header| header.p_type(Le) == elf::PT_LOAD) {
            let address = header.p_vaddr(Le);
            let contents = header
                .data(Le, file.bytes)
                .map_err(|()| ObjectError::damaged_object("a segment runs past the end of the file"))?;
            if address < end || contents.len() as u64 > header.p_memsz(Le) {
                return Err(ObjectError::damaged_object("its segments overlap"));
            }
            end = address.saturating_add(header.p_memsz(Le));
            let start = if contents.is_empty() { 0 } else { header.p_offset(Le) as usize };
            segments.push(Segment {
                address,
                file_range: start..start + contents.len(),
                flags: header.p_flags(Le),
            });
        }
        let size = ObjectError::size_within("the code object's memory image", end, MAX_IMAGE_BYTES)?;
        Ok(Self { segments, relocations: read_relocations(file, end)?, size })
    }

    /// The file's bytes from `address` to the end of its segment, if the segment's flags are wanted.
    pub fn file_range(&self, address: u64, wanted: impl Fn(u32) -> bool) -> Option<Range<usize>> {
        let following = self.segments.partition_point(|segment| segment.address <= address);
        let segment = self.segments[..following].last().filter(|segment| wanted(segment.flags))?;
        let offset = usize::try_from(address - segment.address).ok()?;
        (offset < segment.file_range.len()).then(|| segment.file_range.start + offset..segment.file_range.end)
    }

    pub fn relocated_pointer(&self, address: u64) -> Option<u64> {
        let index = self.relocations.binary_search_by_key(&address, |relocation| relocation.address).ok()?;
        let relocation = &self.relocations[index];
        (relocation.is_relative && relocation.part.len() == 8).then_some(relocation.value)
    }

    /// The start of the first relocation that ends after `address`.
    pub fn next_relocation(&self, address: u64) -> Option<u64> {
        let passed =
            self.relocations.partition_point(|each| each.address + each.part.len() as u64 <= address);
        self.relocations.get(passed).map(|relocation| relocation.address)
    }

    pub fn relative_relocations(&self) -> impl Iterator<Item = u64> {
        self.relocations.iter().filter(|each| each.is_relative).map(|each| each.address)
    }

    pub fn initialized_size(&self) -> usize {
        let segments = self.segments.iter().map(|each| each.address as usize + each.file_range.len());
        let relocations = self.relocations.iter().map(|each| each.address as usize + each.part.len());
        segments.chain(relocations).max().unwrap_or(0)
    }

    pub fn write(&self, file: &[u8], image: &mut [u8], base: u64) {
        for segment in &self.segments {
            let contents = &file[segment.file_range.clone()];
            image[segment.address as usize..][..contents.len()].copy_from_slice(contents);
        }
        for relocation in &self.relocations {
            let value = relocation.value.wrapping_add(if relocation.is_relative { base } else { 0 });
            let stored = &value.to_le_bytes()[relocation.part.clone()];
            image[relocation.address as usize..][..stored.len()].copy_from_slice(stored);
        }
    }
}

fn read_relocations(file: &ElfFile<'_>, image_size: u64) -> Result<Vec<Relocation>> {
    let symbols = file.symbol_table(elf::SHT_DYNSYM)?;
    let mut relocations = Vec::new();
    let is_loaded =
        |section: &&elf::SectionHeader64<Le>| section.sh_flags(Le) & u64::from(elf::SHF_ALLOC) != 0;
    for section in file.sections.iter().filter(is_loaded) {
        let Some((entries, _)) = section.rela(Le, file.bytes)? else { continue };
        if (relocations.len() + entries.len()) * size_of::<elf::Rela64<Le>>() > file.bytes.len() {
            return Err(ObjectError::damaged_object("its relocation tables overlap"));
        }
        for entry in entries {
            let kind = entry.r_type(Le, false);
            let part = match kind {
                R_AMDGPU_NONE => continue,
                R_AMDGPU_ABS32_LO | R_AMDGPU_ABS32 => 0..4,
                R_AMDGPU_ABS32_HI => 4..8,
                R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64 => 0..8,
                _ => {
                    return Err(ObjectError::Unsupported(format!("relocation type {kind} is not supported")));
                }
            };
            let address = entry.r_offset(Le);
            if address.saturating_add(part.len() as u64) > image_size {
                return Err(ObjectError::damaged_object(format!(
                    "a relocation at {address:#x} is outside it"
                )));
            }
            let (target, is_relative) = match entry.r_sym(Le, false) {
                _ if kind == R_AMDGPU_RELATIVE64 => (0, true),
                0 => (0, false),
                index => match symbols.symbol(SymbolIndex(index as usize))? {
                    symbol if !symbol.is_undefined(Le) => (symbol.st_value(Le), !symbol.is_absolute(Le)),
                    symbol if symbol.is_weak() => (0, false),
                    symbol => {
                        let name = String::from_utf8_lossy(symbols.symbol_name(Le, symbol)?);
                        return Err(ObjectError::UndefinedSymbol(name.into_owned()));
                    }
                },
            };
            let value = target.wrapping_add_signed(entry.r_addend(Le));
            relocations.push(Relocation { address, value, is_relative, part });
        }
    }
    relocations.sort_by_key(|relocation| relocation.address);
    Ok(relocations)
}
