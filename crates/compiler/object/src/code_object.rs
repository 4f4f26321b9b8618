//! One linked ELF file of AMDGPU machine code.

use std::collections::{HashMap, HashSet};
use std::fmt;

use std::sync::OnceLock;

use bytes::Bytes;
use coxa_isa::{Feature, Target, TargetFeatures, TargetId};
use object::elf::{PF_W, PF_X};

use crate::KernelDescriptor;
use crate::elf::{ElfFile, ElfIdentity, Symbol, Symbols, has_lines};
use crate::error::{ObjectError, Result};
use crate::image::MemoryImage;
use crate::kernel::Kernel;
use crate::metadata::{KernelMetadata, Metadata, RawMetadata};

/// A code object whose tables have been checked. Every address counts from the start of its image.
#[derive(Clone)]
pub struct CodeObject {
    bytes: Bytes,
    target: Target,
    version: u8,
    features: TargetFeatures,
    is_as_dispatched: bool,
    has_lines: bool,
    image: MemoryImage,
    kernels: Vec<Kernel>,
    kernels_by_name: Vec<usize>,
    functions: Vec<Symbol>,
    variables: Vec<Symbol>,
    variables_by_name: Vec<usize>,
    local_variables: Option<Vec<Symbol>>,
    printf_formats: Vec<String>,
    pointer_targets: OnceLock<Vec<u32>>,
}

impl CodeObject {
    /// Takes a `Vec<u8>`, a `&'static [u8]` or [`Bytes`], and copies none of them.
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        let ElfIdentity { target, version, features } = ElfIdentity::read(&bytes)?;
        let file = ElfFile::parse(&bytes)?;
        let image = MemoryImage::read(&file)?;
        let mut metadata = Metadata::default();
        for note in file.metadata_notes()? {
            metadata.read_note(note)?;
        }
        let Symbols { mut functions, exported_data, local_data } = file.symbols()?;
        let mut data = exported_data.iter().chain(local_data.iter().flatten());
        if let Some(symbol) = data.find(|s| s.address.saturating_add(s.size) > image.size as u64) {
            return Err(ObjectError::damaged_object(format!("`{}` lies outside it", symbol.name)));
        }

        let locator = KernelLocator {
            bytes: &bytes,
            image: &image,
            functions: &functions,
            data: exported_data.iter().map(|symbol| (symbol.name.as_str(), symbol.address)).collect(),
        };
        let kernels: Vec<_> =
            metadata.kernels.into_iter().map(|kernel| locator.locate(kernel)).collect::<Result<_>>()?;
        let entries: HashSet<_> = kernels.iter().map(|kernel| kernel.entry).collect();
        functions.retain(|function| !entries.contains(&function.address));
        let variables: Vec<_> =
            exported_data.into_iter().filter(|data| !data.name.ends_with(".kd")).collect();

        Ok(Self {
            target,
            version,
            features,
            is_as_dispatched: false,
            has_lines: has_lines(&bytes[..]),
            image,
            kernels_by_name: name_order(&kernels, |kernel| &kernel.name),
            kernels,
            functions,
            variables_by_name: name_order(&variables, |variable| &variable.name),
            variables,
            local_variables: local_data,
            printf_formats: metadata.printf_formats,
            pointer_targets: OnceLock::new(),
            bytes,
        })
    }

    /// From the header alone.
    pub fn target_id_of(bytes: &[u8]) -> Result<TargetId> {
        ElfIdentity::read(bytes).map(|ElfIdentity { target, features, .. }| TargetId { target, features })
    }

    /// The same code, with the limits that the hardware sets on a packet in place of the metadata's.
    pub fn as_dispatched(&self) -> Self {
        Self { kernels: self.kernels_as_dispatched(), is_as_dispatched: true, ..self.clone() }
    }

    /// The file as version 5, if it is of version 6. All that version 6 added is generic processors.
    pub fn as_version_5(&self) -> Option<Vec<u8>> {
        const ABI_VERSION_OFFSET: usize = 8;
        let mut bytes = (self.version == 6 && !self.target.is_generic()).then(|| self.bytes.to_vec())?;
        bytes[ABI_VERSION_OFFSET] -= 1;
        Some(bytes)
    }

    pub fn is_as_dispatched(&self) -> bool {
        self.is_as_dispatched
    }

    /// The whole ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn target_id(&self) -> TargetId {
        TargetId { target: self.target, features: self.features }
    }

    /// The code object version, from 3 to 6.
    pub fn version(&self) -> u8 {
        self.version
    }

    /// Whether it runs with SRAM ECC: its target has that, and it was not built for `sramecc-`.
    pub fn has_sram_ecc(&self) -> bool {
        self.target.has(Feature::SrameccSupport) && self.features.sramecc != Some(false)
    }

    pub fn has_lines(&self) -> bool {
        self.has_lines
    }

    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    pub fn kernel_index(&self, name: &str) -> Option<usize> {
        let found = self.kernels_by_name.binary_search_by_key(&name, |&index| &self.kernels[index].name);
        Some(self.kernels_by_name[found.ok()?])
    }

    /// The variables that the host can reach by name, in order of address.
    pub fn variables(&self) -> &[Symbol] {
        &self.variables
    }

    pub fn variable(&self, name: &str) -> Option<&Symbol> {
        let found = self.variables_by_name.binary_search_by_key(&name, |&index| &self.variables[index].name);
        Some(&self.variables[self.variables_by_name[found.ok()?]])
    }

    /// The variables that only its own code can reach, unless the file is stripped.
    pub fn local_variables(&self) -> Option<&[Symbol]> {
        self.local_variables.as_deref()
    }

    /// Whether the address is in a segment that kernels cannot write.
    pub fn is_read_only(&self, address: u64) -> bool {
        self.image.file_range(address, |flags| flags & PF_W == 0).is_some()
    }

    /// The functions that a pointer may lead to. The lifter finds them, once for all the kernels.
    pub fn pointer_targets(&self, find: impl FnOnce() -> Vec<u32>) -> &[u32] {
        self.pointer_targets.get_or_init(find)
    }

    /// The code symbols that are not kernels, in order of address.
    pub fn functions(&self) -> &[Symbol] {
        &self.functions
    }

    /// The addresses of the device library's `malloc` and `free`.
    pub fn allocator(&self) -> [Option<u64>; 2] {
        let find = |name: &str| self.functions().iter().find(|function| function.name == name);
        ["__ockl_dm_alloc", "__ockl_dm_dealloc"].map(|name| find(name).map(|function| function.address))
    }

    /// The metadata's `amdhsa.printf` entries, which buffered printf refers to.
    pub fn printf_formats(&self) -> &[String] {
        &self.printf_formats
    }

    /// The bytes from `address` to the end of its executable segment.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        Some(&self.bytes[self.image.file_range(address, is_executable)?])
    }

    /// The bytes from `address` that never change. They stop at a relocation, and at a named variable,
    /// since the host may write even a `__constant__` one.
    pub fn read_only_at(&self, address: u64) -> Option<&[u8]> {
        let bytes = &self.bytes[self.image.file_range(address, |flags| flags & PF_W == 0)?];
        let passed = self.variables.partition_point(|variable| variable.address + variable.size <= address);
        let next_variable = self.variables.get(passed).map(|variable| variable.address);
        let stops = [next_variable, self.image.next_relocation(address)].into_iter().flatten();
        let length = stops.fold(bytes.len() as u64, |length, stop| length.min(stop.saturating_sub(address)));
        (length > 0).then(|| &bytes[..length as usize])
    }

    /// Where the 64-bit relocation at `address` points, as an entry of the GOT does.
    pub fn relocated_pointer(&self, address: u64) -> Option<u64> {
        self.image.relocated_pointer(address)
    }

    /// Its kernels are in the order of [`kernels`](Self::kernels).
    pub fn raw_metadata(&self) -> Result<RawMetadata<'_>> {
        let mut metadata = RawMetadata::default();
        ElfFile::parse(&self.bytes)?
            .metadata_notes()?
            .into_iter()
            .try_for_each(|note| metadata.read_note(note))?;
        Ok(metadata)
    }

    /// The addresses, in order, whose contents depend on where the image is loaded.
    pub fn relative_relocations(&self) -> impl Iterator<Item = u64> {
        self.image.relative_relocations()
    }

    /// The size of the start of the image that has contents. The rest is zero.
    pub fn initialized_size(&self) -> usize {
        self.image.initialized_size()
    }

    pub fn image_size(&self) -> usize {
        self.image.size
    }

    /// Loads the code object into memory that the device sees at `base`.
    ///
    /// `image` must be [`initialized_size`](Self::initialized_size) bytes or more, all zero. Variables that start as
    /// zero are not written, so their pages stay uncommitted.
    pub fn write_image(&self, image: &mut [u8], base: u64) {
        self.image.write(&self.bytes, image, base);
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "CodeObject({} v{}, {} kernels)", self.target, self.version, self.kernels.len())
    }
}

fn is_executable(flags: u32) -> bool {
    flags & PF_X != 0
}

fn name_order<T>(items: &[T], name: impl Fn(&T) -> &str) -> Vec<usize> {
    let mut order: Vec<_> = (0..items.len()).collect();
    order.sort_by_key(|&index| name(&items[index]));
    order
}

/// Joins a kernel's metadata to its descriptor and code.
struct KernelLocator<'a> {
    bytes: &'a [u8],
    image: &'a MemoryImage,
    functions: &'a [Symbol],
    data: HashMap<&'a str, u64>,
}

impl KernelLocator<'_> {
    fn locate(&self, metadata: KernelMetadata<'_>) -> Result<Kernel> {
        let damaged = |fault| ObjectError::damaged_object(format!("kernel `{}` {fault}", metadata.name));
        let descriptor_address =
            *self.data.get(metadata.descriptor_symbol).ok_or_else(|| damaged("has no descriptor"))?;
        let descriptor = self
            .image
            .file_range(descriptor_address, |_| true)
            .and_then(|range| self.bytes[range].first_chunk())
            .map(|&bytes| KernelDescriptor::new(bytes))
            .ok_or_else(|| damaged("has its descriptor outside the file"))?;
        let entry = descriptor_address.wrapping_add_signed(descriptor.entry_offset());
        let code =
            self.image.file_range(entry, is_executable).ok_or_else(|| damaged("starts outside the code"))?;
        Ok(Kernel {
            name: metadata.name.to_owned(),
            entry,
            code_size: self.code_size(entry).min(code.len() as u64),
            descriptor,
            descriptor_address,
            arguments: metadata.arguments,
            kernarg_bytes: metadata.kernarg_bytes,
            max_workgroup_size: metadata.max_workgroup_size,
            required_workgroup_size: metadata.required_workgroup_size,
            required_cluster_size: metadata.required_cluster_size,
            vector_registers: metadata.vector_registers,
            scalar_registers: metadata.scalar_registers,
            kind: metadata.kind,
        })
    }

    /// A kernel written in assembly often states no size, and then runs up to the next function.
    fn code_size(&self, entry: u64) -> u64 {
        let (before, after) = self.functions.split_at(self.functions.partition_point(|f| f.address <= entry));
        match (before.last(), after.first()) {
            (Some(own), _) if own.address == entry && own.size > 0 => own.size,
            (_, Some(next)) => next.address - entry,
            _ => u64::MAX,
        }
    }
}
