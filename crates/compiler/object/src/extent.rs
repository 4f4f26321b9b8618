//! Finds the length of a container from its headers, since HIP passes only its address.

use object::LittleEndian as Le;
use object::elf::{ProgramHeader64, SHT_NOBITS, SectionHeader64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::bundle::{BUNDLE_MAGIC, BundleTable};
use crate::compressed::{self, COMPRESSED_MAGIC};
use crate::elf::{ELF_MAGIC, ElfHeader, ElfIdentity};
use crate::error::{ObjectError, Result};

/// The largest bundle or code object, before or after decompression.
pub(crate) const MAX_CONTAINER_BYTES: u64 = 16 << 30;

/// Measures a bundle, compressed bundle or code object from its headers alone.
///
/// `read(offset, buffer)` fills the buffer and returns false if those bytes cannot be read. The whole
/// length may not be readable. For a version 1 compressed bundle it is an upper bound.
pub fn container_length(read: impl FnMut(usize, &mut [u8]) -> bool) -> Result<usize> {
    let mut reader = ByteReader(read);
    let mut start = [0; BUNDLE_MAGIC.len()];
    let readable = reader.readable_length(start.len());
    reader.fill(0, &mut start[..readable]);
    match &start[..readable] {
        BUNDLE_MAGIC => Ok(BundleTable::read(&mut reader)?.end),
        start if start.starts_with(ELF_MAGIC) => elf_length(&mut reader),
        start if start.starts_with(COMPRESSED_MAGIC) => {
            let header = compressed::CompressedHeader::read(&mut reader)?;
            // Compression never grows the data by more than this.
            let worst_case = header.raw_bytes + header.raw_bytes / 64 + 1024;
            Ok(header.total_bytes.unwrap_or_else(|| reader.readable_length(worst_case)))
        }
        start => Err(ObjectError::unrecognized(start)),
    }
}

fn elf_length(reader: &mut ByteReader<impl FnMut(usize, &mut [u8]) -> bool>) -> Result<usize> {
    let cut_short = || ObjectError::damaged_object("its headers are cut short");
    let header_bytes: [u8; size_of::<ElfHeader>()] = reader.array_at(0).ok_or_else(cut_short)?;
    ElfIdentity::read(&header_bytes)?;
    let header = ElfHeader::parse(&header_bytes[..])?;
    let segments =
        reader.table_end(header.e_phoff(Le), header.e_phnum(Le), |segment: &ProgramHeader64<Le>| {
            segment.file_range(Le)
        });
    let sections =
        reader.table_end(header.e_shoff(Le), header.e_shnum(Le), |section: &SectionHeader64<Le>| {
            if section.sh_type(Le) == SHT_NOBITS {
                (0, 0)
            } else {
                (section.sh_offset(Le), section.sh_size(Le))
            }
        });
    let (segments, sections) = segments.zip(sections).ok_or_else(cut_short)?;
    let end = segments.max(sections).max(header_bytes.len() as u64);
    ObjectError::size_within("the code object", end, MAX_CONTAINER_BYTES)
}

/// Bytes of unknown length, read through a function that can refuse.
pub(crate) struct ByteReader<Read>(Read);

impl ByteReader<()> {
    pub fn slice(bytes: &[u8]) -> ByteReader<impl FnMut(usize, &mut [u8]) -> bool> {
        ByteReader(slice_reader(bytes))
    }
}

pub(crate) fn slice_reader(bytes: &[u8]) -> impl FnMut(usize, &mut [u8]) -> bool {
    |offset, buffer| {
        let Some(part) = bytes.get(offset..).and_then(|rest| rest.get(..buffer.len())) else { return false };
        buffer.copy_from_slice(part);
        true
    }
}

impl<Read: FnMut(usize, &mut [u8]) -> bool> ByteReader<Read> {
    pub fn new(read: Read) -> Self {
        Self(read)
    }

    pub fn fill(&mut self, offset: usize, buffer: &mut [u8]) -> Option<()> {
        (offset as u64 <= MAX_CONTAINER_BYTES && (self.0)(offset, buffer)).then_some(())
    }

    pub fn array_at<const LENGTH: usize>(&mut self, offset: usize) -> Option<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.fill(offset, &mut bytes)?;
        Some(bytes)
    }

    pub fn u16_at(&mut self, offset: usize) -> Option<u16> {
        self.array_at(offset).map(u16::from_le_bytes)
    }

    pub fn u32_at(&mut self, offset: usize) -> Option<u32> {
        self.array_at(offset).map(u32::from_le_bytes)
    }

    pub fn u64_at(&mut self, offset: usize) -> Option<u64> {
        self.array_at(offset).map(u64::from_le_bytes)
    }

    /// How many of the first `limit` bytes can be read.
    fn readable_length(&mut self, limit: usize) -> usize {
        let mut buffer = [0; 4096];
        let mut length = 0;
        let mut step = buffer.len().min(limit);
        while step > 0 {
            match self.fill(length, &mut buffer[..step]) {
                Some(()) => length += step,
                None => step /= 2,
            }
            step = step.min(limit - length);
        }
        length
    }

    /// Where a table of ELF headers, or the last thing that it describes, ends.
    fn table_end<Row: Pod>(&mut self, offset: u64, rows: u16, range: fn(&Row) -> (u64, u64)) -> Option<u64> {
        let mut table = vec![0; usize::from(rows) * size_of::<Row>()];
        self.fill(usize::try_from(offset).ok()?, &mut table)?;
        let ranges = pod::slice_from_all_bytes::<Row>(&table).ok()?.iter().map(range);
        let ends = ranges.filter(|&(_, size)| size > 0).map(|(start, size)| start.saturating_add(size));
        Some(ends.fold(offset + table.len() as u64, u64::max))
    }
}
