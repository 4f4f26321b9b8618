//! Joins kernels and data into a code object, with `lld`.

use std::fs::Permissions;
use std::mem::offset_of;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use coxa_codegen::gpu::amd;
use coxa_isa::Target;
use coxa_object::{CodeObject, RawMetadata};
use object::elf::{SHF_EXCLUDE, SectionHeader64};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol};

use super::{data, llvm_module, metadata, output_version};
use crate::llvm::{Llc, child};
use crate::{Error, Result};

/// The code of a kernel with [`Linkage::Relocatable`](super::Linkage::Relocatable).
pub struct RelocatableKernel {
    /// In the original's [`CodeObject::kernels`].
    pub index: usize,
    pub file: Vec<u8>,
}

/// Makes a code object that any runtime can load: these kernels, and the original's image with its variables.
pub fn link_with_image(
    original: &CodeObject,
    to: Target,
    kernels: Vec<RelocatableKernel>,
) -> Result<CodeObject> {
    let linked = link(original, to, kernels, |folder| data::image(folder, original))?;
    check_layout(original, linked.bytes())?;
    Ok(linked)
}

pub(super) fn link_without_image(
    original: &CodeObject,
    to: Target,
    kernel: RelocatableKernel,
) -> Result<CodeObject> {
    link(original, to, vec![kernel], |_| Ok(data::empty_base()))
}

/// `variables` gives the assembly of the data, and may put files in the folder that it is given.
fn link(
    original: &CodeObject,
    to: Target,
    kernels: Vec<RelocatableKernel>,
    variables: impl FnOnce(&Path) -> Result<String>,
) -> Result<CodeObject> {
    let assemble = |assembly: &str| {
        let text = amd::module(&format!("module asm {}\n", amd::quoted(assembly)), output_version(original));
        Llc::find()?.compile(&llvm_module(text, to), None)
    };
    let folder = private_folder()?;
    let (indexes, mut files): (Vec<_>, Vec<_>) =
        kernels.into_iter().map(|kernel| (kernel.index, kernel.file)).unzip();
    files.push(assemble(&variables(folder.path())?)?);

    // A code object has one note of metadata, so each file's own is hidden, and a last file holds the merged one.
    let notes: Vec<_> = files.iter_mut().map(|file| take_note(file)).collect::<Result<_>>()?;
    let mut from_llvm = RawMetadata::default();
    for note in &notes {
        from_llvm.read_note(note).map_err(|error| Error::Link(error.to_string()))?;
    }
    let merged = data::note(folder.path(), &metadata::merge(original, &indexes, &from_llvm)?)?;
    let mut holder = assemble(&merged)?;
    take_note(&mut holder)?;
    files.push(holder);

    CodeObject::parse(run_linker(folder.path(), &files)?)
        .map_err(|error| Error::Link(format!("the linker's output cannot be used: {error}")))
}

/// Makes a code object from definitions in LLVM's IR. Its version is 5, which every HSA that Coxa runs on can load.
pub fn build(definitions: &str, target: Target) -> Result<Vec<u8>> {
    let object = Llc::find()?.compile(&llvm_module(amd::module(definitions, 5), target), None)?;
    run_linker(private_folder()?.path(), &[object])
}

fn private_folder() -> Result<tempfile::TempDir> {
    let folder =
        tempfile::Builder::new().prefix("coxa-retarget").permissions(Permissions::from_mode(0o700)).tempdir();
    folder.map_err(|error| Error::Link(format!("cannot make a temporary folder: {error}")))
}

fn check_layout(original: &CodeObject, linked: &[u8]) -> Result<()> {
    let file = ElfFile64::<Le>::parse(linked).map_err(|error| Error::Link(error.to_string()))?;
    let [start, zeros] =
        [data::INITIALIZED, data::ZEROS].map(|name| Some(file.symbol_by_name(name)?.address()));
    match start.map(|start| start + data::initialized_bytes(original) as u64) {
        Some(end) if Some(end) == zeros => Ok(()),
        _ => Err(Error::Link("the linker did not keep the variables together".into())),
    }
}

/// Gives the metadata that LLVM wrote in an object file, which is its last note, and hides it from the linker.
fn take_note(file: &mut [u8]) -> Result<Vec<u8>> {
    let find = || {
        let elf = ElfFile64::<Le>::parse(&*file).ok()?;
        let (index, note) =
            elf.elf_section_table().iter().enumerate().rev().find_map(|(index, section)| {
                Some((index, section.notes(Le, &*file).ok()??.next().ok()??.desc().to_vec()))
            })?;
        let header = elf.elf_header().e_shoff.get(Le) as usize + index * size_of::<SectionHeader64<Le>>();
        Some((header + offset_of!(SectionHeader64<Le>, sh_flags), note))
    };
    let (flags, note) = find().ok_or_else(|| Error::Link("LLVM wrote no metadata".into()))?;
    file[flags..flags + 8].copy_from_slice(&u64::from(SHF_EXCLUDE).to_le_bytes());
    Ok(note)
}

fn run_linker(folder: &Path, files: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut linker = child::detached_command(&Llc::find()?.linker()?);
    let mut run = || -> io::Result<_> {
        let names: Vec<String> = (0..files.len()).map(|index| format!("{index}.o")).collect();
        names.iter().zip(files).try_for_each(|(name, file)| fs::write(folder.join(name), file))?;
        fs::write(folder.join("inputs"), names.join("\n"))?;
        let messages = fs::File::create(folder.join("messages"))?;
        linker
            .current_dir(folder)
            .args(["-shared", "--no-undefined", "-o", "linked", "@inputs"])
            .stderr(messages);
        // The status may be lost, so the output tells whether it worked.
        child::run(&mut linker)?;
        Ok(fs::read(folder.join("linked")).or(Err(fs::read_to_string(folder.join("messages"))?)))
    };
    let linked = run()
        .map_err(|error| Error::Link(format!("lld could not be run in {}: {error}", folder.display())))?;
    linked.map_err(|messages| Error::Link(format!("lld failed: {:.300}", messages.trim())))
}
