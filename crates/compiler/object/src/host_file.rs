//! Finds the fat binaries in a program, shared library or host object file.

use bytes::Bytes;
use object::LittleEndian as Le;
use object::elf::EM_AMDGPU;
use object::read::elf::{FileHeader, SectionHeader};

use crate::bundle::BUNDLE_MAGIC;
use crate::compressed::{self, COMPRESSED_MAGIC};
use crate::elf::ElfHeader;
use crate::error::{ObjectError, Result};
use crate::extent::{ByteReader, container_length, slice_reader};

const FAT_BINARY_SECTION: &[u8] = b".hip_fatbin";
/// Holds a wrapper for each fat binary, whose first word says where the code is.
const WRAPPER_SECTION: &[u8] = b".hipFatBinSegment";
const KPACK_WRAPPER_MAGIC: &[u8] = b"HIPK";
/// Compilers align each fat binary to a page.
const FAT_BINARY_ALIGNMENT: usize = 4096;

/// Splits a file into what [`Bundle::parse`](crate::Bundle::parse) takes, reading only headers.
///
/// A host ELF file gives each of its fat binaries, and none if it has no device code. Any other file is one
/// container. A damaged fat binary is returned too, so that it fails alone when it is parsed.
pub fn find_containers(file: impl Into<Bytes>) -> Result<Vec<Bytes>> {
    let file = file.into();
    let Some(header) = ElfHeader::parse(&file[..]).ok().filter(|header| header.e_machine(Le) != EM_AMDGPU)
    else {
        return Ok(vec![file]);
    };
    let damaged = |error| ObjectError::damaged("ELF file", error);
    let sections = header.sections(Le, &file[..]).map_err(damaged)?;
    let section = |name| match sections.section_by_name(Le, name) {
        Some((_, section)) => section.data(Le, &file[..]).map_err(damaged),
        None => Ok(&[][..]),
    };
    if section(WRAPPER_SECTION)?.starts_with(KPACK_WRAPPER_MAGIC) {
        return Err(ObjectError::kpack());
    }
    let mut rest = section(FAT_BINARY_SECTION)?;
    let mut containers = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let (container, after) = rest[start..].split_at(first_length(&rest[start..]));
        containers.push(file.slice_ref(container));
        rest = after;
    }
    Ok(containers)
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
