//! The new metadata: the original's account of each kernel's interface, and LLVM's of the resources it takes.

use coxa_object::{CodeObject, Fields, RawMetadata};
use rmp::encode::{ByteBuf, write_array_len, write_map_len, write_str};

use crate::{Error, Result};

const INTERFACE: &[&str] = &[
    ".args",
    ".kernarg_segment_align",
    ".kind",
    ".language",
    ".language_version",
    ".reqd_workgroup_size",
    ".uniform_work_group_size",
    ".vec_type_hint",
    ".workgroup_size_hint",
];

/// `from_llvm` has a kernel for each of `indexes`.
pub fn merge(original: &CodeObject, indexes: &[usize], from_llvm: &RawMetadata<'_>) -> Result<Vec<u8>> {
    let old = original.raw_metadata().map_err(|error| Error::Link(error.to_string()))?;
    let mut note = ByteBuf::new();
    let formats = original.printf_formats();
    let common =
        ["amdhsa.target", "amdhsa.version"].map(|name| from_llvm.fields.iter().find(|(key, _)| *key == name));
    let common: Fields = common.into_iter().flatten().copied().collect();
    write_map(&mut note, &common, 1 + usize::from(!formats.is_empty()));
    // A buffer that grows cannot fail.
    if !formats.is_empty() {
        start_list(&mut note, "amdhsa.printf", formats.len());
        for format in formats {
            _ = write_str(&mut note, format);
        }
    }
    start_list(&mut note, "amdhsa.kernels", indexes.len());
    for (&index, new) in indexes.iter().zip(&from_llvm.kernels) {
        let kept = old.kernels[index].iter().filter(|(key, _)| INTERFACE.contains(key));
        let resources = new.iter().filter(|(key, _)| !INTERFACE.contains(key));
        write_map(&mut note, &kept.chain(resources).copied().collect(), 0);
    }
    Ok(note.into_vec())
}

fn start_list(note: &mut ByteBuf, key: &str, length: usize) {
    _ = write_str(note, key);
    _ = write_array_len(note, length as u32);
}

/// The caller writes `more` fields after these.
fn write_map(note: &mut ByteBuf, fields: &Fields<'_>, more: usize) {
    _ = write_map_len(note, (fields.len() + more) as u32);
    for (key, value) in fields {
        _ = write_str(note, key);
        note.as_mut_vec().extend_from_slice(value);
    }
}
