//! The header, notes and symbols of a code object.

use coxa_isa::{Feature, Target, TargetFeatures};
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionTable, Sym, SymbolTable};

use crate::error::{ObjectError, Result};

pub(crate) type ElfHeader = FileHeader64<Le>;
pub(crate) const ELF_MAGIC: &[u8] = b"\x7fELF";

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
const EF_AMDGPU_FEATURE_XNACK_V3: u32 = 0x100;
const EF_AMDGPU_FEATURE_SRAMECC_V3: u32 = 0x200;
// From version 4, each feature has two bits: unsupported, any, off or on.
const XNACK_SHIFT: u32 = 8;
const SRAMECC_SHIFT: u32 = 10;
/// Symbols can share the bytes of their names. Copies of the names may take this many times the file's size.
const MAX_NAME_SHARING: usize = 16;

/// A function or variable. Its address counts from the start of the image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

/// What a code object's ELF header says about it.
pub(crate) struct ElfIdentity {
    pub target: Target,
    pub version: u8,
    pub features: TargetFeatures,
}

impl ElfIdentity {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(ELF_MAGIC) {
            return Err(ObjectError::unrecognized(bytes));
        }
        let header = ElfHeader::parse(bytes)?;
        header.endian()?;
        if header.e_machine(Le) != elf::EM_AMDGPU {
            return Err(ObjectError::Unrecognized("it is an ELF file, but not for an AMD GPU".into()));
        }
        let unsupported = |text: String| Err(ObjectError::Unsupported(text));
        if header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
            return unsupported("the code object was not built for amdgcn-amd-amdhsa".into());
        }
        let version = header.e_ident.abi_version.saturating_add(2);
        if !(3..=6).contains(&version) {
            return unsupported(format!(
                "code object version {version} is not supported; versions 3 to 6 are"
            ));
        }
        if header.e_type(Le) != elf::ET_DYN {
            return unsupported("the code object has not been linked; link it with `ld.lld -shared`".into());
        }
        let flags = header.e_flags(Le);
        let mode = |bit_in_version_3: u32, shift: u32| match version {
            3 => Some(flags & bit_in_version_3 != 0),
            _ => (flags >> shift & 2 != 0).then_some(flags >> shift & 1 != 0),
        };
        let machine = flags as u8;
        match Target::from_elf_machine(machine) {
            Some(target) => {
                let features = TargetFeatures {
                    sramecc: mode(EF_AMDGPU_FEATURE_SRAMECC_V3, SRAMECC_SHIFT)
                        .filter(|_| target.has(Feature::SrameccSupport)),
                    xnack: mode(EF_AMDGPU_FEATURE_XNACK_V3, XNACK_SHIFT)
                        .filter(|_| target.has(Feature::XnackSupport)),
                };
                Ok(Self { target, version, features })
            }
            None => unsupported(format!(
                "the code object's processor (EF_AMDGPU_MACH {machine:#x}) is not supported"
            )),
        }
    }
}

pub(crate) struct ElfFile<'a> {
    pub bytes: &'a [u8],
    pub segments: &'a [elf::ProgramHeader64<Le>],
    pub sections: SectionTable<'a, ElfHeader>,
}

/// The symbols that a code object defines. Functions and exported data are in order of address.
#[derive(Default)]
pub(crate) struct Symbols {
    pub functions: Vec<Symbol>,
    /// Data that the host can look up by name: variables and kernel descriptors.
    pub exported_data: Vec<Symbol>,
    /// `None` in a stripped file.
    pub local_data: Option<Vec<Symbol>>,
}

impl<'a> ElfFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = ElfHeader::parse(bytes)?;
        Ok(Self {
            bytes,
            segments: header.program_headers(Le, bytes)?,
            sections: header.sections(Le, bytes)?,
        })
    }

    pub fn metadata_notes(&self) -> Result<Vec<&'a [u8]>> {
        let mut found = Vec::new();
        let mut unread = self.bytes.len();
        for segment in self.segments {
            let Some(mut notes) = segment.notes(Le, self.bytes)? else { continue };
            unread = unread
                .checked_sub(segment.p_filesz(Le) as usize)
                .ok_or_else(|| ObjectError::damaged_object("its notes overlap"))?;
            while let Some(note) = notes.next()? {
                if note.name() == b"AMDGPU" && note.n_type(Le) == NT_AMDGPU_METADATA {
                    found.push(note.desc());
                }
            }
        }
        Ok(found)
    }

    pub fn symbol_table(&self, section_type: u32) -> Result<SymbolTable<'a, ElfHeader>> {
        Ok(self.sections.symbols(Le, self.bytes, section_type)?)
    }

    pub fn symbols(&self) -> Result<Symbols> {
        // The full table repeats the dynamic one, and is absent from a stripped file.
        let mut table = self.symbol_table(elf::SHT_SYMTAB)?;
        let mut symbols = Symbols { local_data: (!table.is_empty()).then(Vec::new), ..Symbols::default() };
        if table.is_empty() {
            table = self.symbol_table(elf::SHT_DYNSYM)?;
        }
        let mut name_budget = self.bytes.len().saturating_mul(MAX_NAME_SHARING);
        for symbol in table.iter().filter(|symbol| !symbol.is_undefined(Le) && !symbol.is_absolute(Le)) {
            let is_descriptor = || table.symbol_name(Le, symbol).is_ok_and(|name| name.ends_with(b".kd"));
            let list = match (symbol.st_type(), &mut symbols.local_data) {
                (elf::STT_FUNC, _) => &mut symbols.functions,
                (elf::STT_OBJECT, _) if !symbol.is_local() || is_descriptor() => &mut symbols.exported_data,
                (elf::STT_OBJECT, Some(local_data)) => local_data,
                _ => continue,
            };
            let name = table.symbol_name(Le, symbol)?;
            name_budget = name_budget
                .checked_sub(name.len())
                .ok_or_else(|| ObjectError::damaged_object("its symbols' names overlap"))?;
            let name = String::from_utf8_lossy(name).into_owned();
            list.push(Symbol { name, address: symbol.st_value(Le), size: symbol.st_size(Le) });
        }
        symbols.functions.sort_by_key(|symbol| symbol.address);
        symbols.exported_data.sort_by_key(|symbol| symbol.address);
        Ok(symbols)
    }
}

/// Whether an ELF file has tables of source lines, as `-g` gives it.
pub fn has_lines<'d>(file: impl object::ReadRef<'d>) -> bool {
    use object::{Object, ObjectSection};
    let Ok(file) = object::read::elf::ElfFile64::<object::LittleEndian, _>::parse(file) else { return false };
    file.section_by_name(".debug_line").is_some_and(|section| section.size() > 0)
}

/// As [`has_lines`], and it reads only the file's headers.
pub fn file_has_lines(file: std::fs::File) -> bool {
    has_lines(&object::ReadCache::new(file))
}

/// A kernel's name as its source spells it, without the parameters.
pub fn display_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    // With -fgpu-rdc, a static kernel's symbol ends in a hash of its file.
    let symbol = symbol.split_once(".intern.").map_or(symbol, |(own, _)| own);
    // The demangler would read a short plain name such as `f` as a type.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle(&options).ok()).unwrap_or_else(|| symbol.into())
}
