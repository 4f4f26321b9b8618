//! Assembly for all that is not a kernel: the metadata, and the original's image with its variables.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coxa_object::CodeObject;

use super::IMAGE_BASE;
use crate::{Error, Result};

/// The image's two parts, which the linker must leave end to end.
pub const INITIALIZED: &str = "coxa.image";
pub const ZEROS: &str = "coxa.zeros";
/// The alignment of a code object's segments.
const PAGE_BYTES: usize = 4096;

/// Writes a file, and gives the start of the directive that includes it.
fn include(folder: &Path, name: &str, contents: &[u8]) -> Result<String> {
    let path = folder.join(name);
    fs::write(&path, contents)
        .map_err(|error| Error::Link(format!("cannot write {}: {error}", path.display())))?;
    let escaped: String = path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    Ok(format!(".incbin \"{escaped}\""))
}

/// Its section is apart from the one in which LLVM puts a note of its own.
pub fn note(folder: &Path, metadata: &[u8]) -> Result<String> {
    const NT_AMDGPU_METADATA: u32 = 32;
    Ok(format!(
        ".section .note,\"a\",@note,unique,1\n.p2align 2\n.long 7, {}, {NT_AMDGPU_METADATA}\n.asciz \"AMDGPU\"\n\
         .p2align 2\n{}\n.p2align 2\n",
        metadata.len(),
        include(folder, "metadata", metadata)?
    ))
}

fn variable(name: &str, place: &str, bytes: u64) -> Result<String> {
    if name.contains(|letter: char| letter.is_control() || "\"\\".contains(letter))
        || name.starts_with("coxa.")
    {
        return Err(Error::Link(format!("the variable {name:?} has a name that cannot be kept")));
    }
    Ok(format!(
        ".globl \"{name}\"\n.protected \"{name}\"\n.type \"{name}\",@object\n.set \"{name}\", {place}\n\
         .size \"{name}\", {bytes}\n"
    ))
}

pub fn empty_base() -> String {
    format!(
        ".data\n.p2align 3\n.globl {IMAGE_BASE}\n.type {IMAGE_BASE},@object\n.size {IMAGE_BASE}, 8\n{IMAGE_BASE}: .quad 0\n"
    )
}

pub fn initialized_bytes(object: &CodeObject) -> usize {
    object.initialized_size().next_multiple_of(PAGE_BYTES)
}

pub fn image(folder: &Path, object: &CodeObject) -> Result<String> {
    let length = initialized_bytes(object);
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(length)
        .map_err(|_| Error::Link(format!("there is no memory for its image of {length} bytes")))?;
    contents.resize(length, 0);
    object.write_image(&mut contents, 0);
    let file = include(folder, "image", &contents)?;
    let mut text = format!(
        ".data\n.globl {IMAGE_BASE}\n.hidden {IMAGE_BASE}\n{IMAGE_BASE}: .quad {INITIALIZED}\n.p2align 12\n{INITIALIZED}:\n"
    );
    let mut written = 0;
    for address in object.relative_relocations() {
        let pointer = object.relocated_pointer(address).filter(|_| address >= written);
        let pointer = pointer.ok_or_else(|| {
            Error::Link(format!("the relocation at {address:#x} is not of a whole pointer"))
        })?;
        text +=
            &format!("{file}, {written}, {}\n.quad {INITIALIZED} + {}\n", address - written, pointer as i64);
        written = address + 8;
    }
    let zeros = object.image_size().saturating_sub(length).max(1);
    text +=
        &format!("{file}, {written}\n.section .bss,\"aw\",@nobits\n.p2align 12\n{ZEROS}: .zero {zeros}\n");
    for symbol in object.variables() {
        let (part, offset) = symbol
            .address
            .checked_sub(length as u64)
            .map_or((INITIALIZED, symbol.address), |past| (ZEROS, past));
        text += &variable(&symbol.name, &format!("{part} + {offset}"), symbol.size)?;
    }
    Ok(text)
}
