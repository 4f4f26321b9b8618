//! LLVM's offload binaries, in which the new offload driver keeps an object file's device code until it is linked.

use bytes::Bytes;

use crate::bundle::{Bundle, Entry};
use crate::error::{ObjectError, Result};
use crate::extent::ByteReader;

const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const ENTRY_BYTES: usize = 40;

/// The AMDGPU images of all the binaries in a section.
pub(crate) fn parse(mut section: Bytes) -> Result<Bundle> {
    let mut entries = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        section = section.slice(start..);
        let version = ByteReader::slice(&section).u32_at(MAGIC.len()).filter(|_| section.starts_with(MAGIC));
        if let Some(version @ 3..) = version {
            return Err(ObjectError::Unsupported(format!(
                "an offload binary of version {version} is not supported"
            )));
        }
        let length = version.and_then(|version| read_binary(&section, version, &mut entries));
        let length =
            length.ok_or_else(|| ObjectError::damaged("offload binary", "its table leads outside it"))?;
        section = section.slice(length..);
    }
    Ok(Bundle::of_entries(entries))
}

/// Returns the length of the first binary.
fn read_binary(section: &Bytes, version: u32, entries: &mut Vec<Entry>) -> Option<usize> {
    let number = |bytes: &[u8], at: usize| usize::try_from(ByteReader::slice(bytes).u64_at(at)?).ok();
    let length = number(section, 8).filter(|&length| length >= ENTRY_BYTES)?;
    let binary = section.get(..length)?;
    let part = |at: usize, size: usize| binary.get(at..)?.get(..size);
    let text = |at: usize| binary.get(at..)?.split(|&byte| byte == 0).next();
    // Version 2 has several images, and gives the size of each string's value.
    let (count, string_bytes) = if version < 2 { (1, 16) } else { (number(binary, 24)?, 24) };
    for entry in part(number(binary, 16)?, count.checked_mul(ENTRY_BYTES)?)?.chunks(ENTRY_BYTES) {
        let strings = part(number(entry, 8)?, number(entry, 16)?.checked_mul(string_bytes)?)?;
        let value = |key: &[u8]| {
            let is_wanted = |row: &&[u8]| number(row, 0).and_then(text) == Some(key);
            text(number(strings.chunks(string_bytes).find(is_wanted)?, 8)?)
        };
        let image = section.slice_ref(part(number(entry, 24)?, number(entry, 32)?)?);
        if value(b"triple").is_some_and(|triple| triple.ends_with(b"amd-amdhsa")) {
            entries.push(Entry::plain(&value(b"arch")?.escape_ascii().to_string(), image));
        }
    }
    Some(length)
}
