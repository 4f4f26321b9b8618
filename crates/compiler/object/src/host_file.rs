//! Finds the fat binaries in a program, shared library, host object file or kpack archive.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use memchr::memmem;
use object::LittleEndian as Le;
use object::elf::EM_AMDGPU;
use object::read::elf::{FileHeader, SectionHeader};

use crate::bundle::{BUNDLE_MAGIC, Bundle, Entry};
use crate::compressed::{self, COMPRESSED_MAGIC};
use crate::elf::ElfHeader;
use crate::error::{ObjectError, Result};
use crate::extent::{ByteReader, container_length, slice_reader};
use crate::fat_binary::FatBinary;
use crate::kpack::{self, Marker, Reference};
use crate::offload_binary;

const FAT_BINARY_SECTION: &[u8] = b".hip_fatbin";
/// Holds a wrapper for each fat binary, whose first word says where the code is.
const WRAPPER_SECTION: &[u8] = b".hipFatBinSegment";
const WRAPPER_BYTES: usize = 24;
const KPACK_MARKER_SECTION: &[u8] = b".rocm_kpack_ref";
/// Holds an object file's unlinked device code, under the new offload driver.
const OFFLOADING_SECTION: &[u8] = b".llvm.offloading";
/// Compilers align each fat binary to a page.
const FAT_BINARY_ALIGNMENT: usize = 4096;

/// Splits the contents of the file at `path` into fat binaries, reading only headers.
///
/// A host ELF file or a kpack archive gives each of its own, and none if it has no device code. Any other file is
/// one. A damaged fat binary is returned too, so that it fails alone when it is used.
pub fn find_fat_binaries(path: &Path, file: impl Into<Bytes>) -> Result<Vec<FatBinary>> {
    let file = file.into();
    if file.starts_with(kpack::ARCHIVE_MAGIC) {
        return Ok(kpack::bundles_of_archive(path)?.into_iter().map(FatBinary::Archived).collect());
    }
    let Some(header) = ElfHeader::parse(&file[..]).ok().filter(|header| header.e_machine(Le) != EM_AMDGPU)
    else {
        return Ok(vec![FatBinary::Embedded(file)]);
    };
    let damaged = |error| ObjectError::damaged("ELF file", error);
    let sections = header.sections(Le, &file[..]).map_err(damaged)?;
    let section = |name| match sections.section_by_name(Le, name) {
        Some((_, section)) => section.data(Le, &file[..]).map_err(damaged),
        None => Ok(&[][..]),
    };
    let indexes = kpack_indexes(section(WRAPPER_SECTION)?);
    if !indexes.is_empty() {
        let marker = Marker::parse(section(KPACK_MARKER_SECTION)?)?;
        let library = path.canonicalize().unwrap_or_else(|_| path.into());
        let reference = |index| Reference { library: library.clone(), marker: marker.clone(), index };
        return Ok(indexes.into_iter().map(reference).map(FatBinary::Referenced).collect());
    }
    let mut rest = section(FAT_BINARY_SECTION)?;
    let mut containers = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let (container, after) = rest[start..].split_at(first_length(&rest[start..]));
        containers.push(FatBinary::Embedded(file.slice_ref(container)));
        rest = after;
    }
    if containers.is_empty() {
        // The old driver gives each target a section, which is named as a bundle's entry is.
        let entry = |section| {
            let id = sections.section_name(Le, section).ok()?.strip_prefix(BUNDLE_MAGIC)?;
            Entry::with_id(&id.escape_ascii().to_string(), file.slice_ref(section.data(Le, &file[..]).ok()?))
        };
        let old = Bundle::of_entries(sections.iter().filter_map(entry));
        let new = offload_binary::parse(file.slice_ref(section(OFFLOADING_SECTION)?))?;
        containers
            .extend([old, new].into_iter().filter(|it| !it.entries().is_empty()).map(FatBinary::Archived));
    }
    if containers.is_empty() {
        containers.extend(find_openmp_code(file)?.into_iter().map(FatBinary::Embedded));
    }
    Ok(containers)
}

/// The code objects of a program or library that uses OpenMP offload, from clang or from GCC.
pub fn find_openmp_code(file: Bytes) -> Result<Vec<Bytes>> {
    /// The start of the header of any code object.
    const CODE_OBJECT_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
    let damaged = |error| ObjectError::damaged("ELF file", error);
    let sections = ElfHeader::parse(&file[..]).and_then(|it| it.sections(Le, &file[..])).map_err(damaged)?;
    let section = |name: &[u8]| {
        sections.section_by_name(Le, name).and_then(|(_, it)| it.data(Le, &file[..]).ok()).unwrap_or_default()
    };
    let imports = |name: &[u8]| memmem::find(section(b".dynstr"), name).is_some();
    if !imports(b"GOMP_offload_register") && !imports(b"__tgt_register_lib") {
        return Ok(Vec::new());
    }
    // Each compiler has its own table, and both keep the code objects whole.
    let objects_in = |data| {
        memmem::find_iter(data, CODE_OBJECT_START).filter_map(move |start| {
            let rest: &[u8] = &data[start..];
            rest.get(..container_length(slice_reader(rest)).ok()?)
        })
    };
    let objects = [OFFLOADING_SECTION, b".rodata", b".data"].map(section).into_iter().flat_map(objects_in);
    Ok(objects.map(|object| file.slice_ref(object)).collect())
}

fn kpack_indexes(wrappers: &[u8]) -> BTreeSet<u32> {
    let index = |wrapper| {
        let mut reader = ByteReader::slice(wrapper);
        reader.u32_at(0).filter(|&magic| magic == kpack::WRAPPER_MAGIC)?;
        reader.u32_at(kpack::WRAPPER_INDEX_OFFSET)
    };
    wrappers.chunks(WRAPPER_BYTES).filter_map(index).collect()
}

/// The length of the first container. Where its header does not tell, it runs up to the next one.
fn first_length(section: &[u8]) -> usize {
    let records_no_length = section.starts_with(COMPRESSED_MAGIC)
        && compressed::CompressedHeader::read(&mut ByteReader::slice(section))
            .is_ok_and(|header| header.total_bytes.is_none());
    let stated = if records_no_length { None } else { container_length(slice_reader(section)).ok() };
    stated.filter(|&length| length <= section.len()).unwrap_or_else(|| {
        let starts_container = |&offset: &usize| {
            [BUNDLE_MAGIC, COMPRESSED_MAGIC].iter().any(|magic| section[offset..].starts_with(magic))
        };
        let mut pages = (FAT_BINARY_ALIGNMENT..section.len()).step_by(FAT_BINARY_ALIGNMENT);
        pages.find(starts_container).unwrap_or(section.len())
    })
}
