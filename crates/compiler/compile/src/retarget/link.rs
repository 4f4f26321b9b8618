//! Joins kernels and data into a code object, with `lld`.

use std::fs::Permissions;
use std::mem::offset_of;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use crate::Compiler;
use coxa_codegen::gpu::amd;
use coxa_object::{CodeObject, RawMetadata};
use object::elf::{SHF_EXCLUDE, SectionHeader64};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as Le, Object, ObjectSymbol};

use super::{CompiledKernel, Image, Result, Retargeter, data, metadata};

impl Retargeter<'_> {
    pub fn link(&self, kernels: Vec<CompiledKernel>, image: Image) -> Result<CodeObject> {
        let folder = tempfile::Builder::new()
            .prefix("coxa-retarget")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let folder = folder.map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let (indexes, mut files): (Vec<_>, Vec<_>) =
            kernels.into_iter().map(|each| (each.index, each.file)).unzip();
        let variables = match image {
            Image::Included => data::image(folder.path(), self.object)?,
            Image::Apart => data::empty_base(),
        };
        files.push(self.assemble(&variables)?);

        let notes: Vec<_> = files.iter_mut().map(|file| take_note(file)).collect::<Result<_>>()?;
        let mut fresh = RawMetadata::default();
        notes.iter().try_for_each(|note| fresh.read_note(note)).map_err(|error| error.to_string())?;
        let note = data::note(folder.path(), &metadata::merge(self.object, &indexes, &fresh)?)?;
        let mut holder = self.assemble(&note.replacen("@note", "@note,unique,1", 1))?;
        take_note(&mut holder)?;
        files.push(holder);

        let linked = run_linker(folder.path(), &files)?;
        if image == Image::Included {
            self.check_layout(&linked)?;
        }
        CodeObject::parse(linked).map_err(|error| format!("the linker's output cannot be used: {error}"))
    }

    fn assemble(&self, assembly: &str) -> Result<Vec<u8>> {
        self.run_compiler(&amd::module(&format!("module asm {}\n", amd::quoted(assembly)), self.version()))
    }

    fn check_layout(&self, linked: &[u8]) -> Result<()> {
        let file = ElfFile64::<Le>::parse(linked).map_err(|error| error.to_string())?;
        let [start, zeros] =
            [data::INITIALIZED, data::ZEROS].map(|name| Some(file.symbol_by_name(name)?.address()));
        match start.map(|start| start + data::initialized_bytes(self.object) as u64) {
            Some(end) if Some(end) == zeros => Ok(()),
            _ => Err("the linker did not keep the variables together".into()),
        }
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
    let (flags, note) = find().ok_or("LLVM wrote no metadata")?;
    file[flags..flags + 8].copy_from_slice(&u64::from(SHF_EXCLUDE).to_le_bytes());
    Ok(note)
}

fn run_linker(folder: &Path, files: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut linker = Compiler::find().and_then(Compiler::linker).map_err(|error| error.to_string())?;
    let mut run = || -> io::Result<_> {
        let names: Vec<String> = (0..files.len()).map(|index| format!("{index}.o")).collect();
        names.iter().zip(files).try_for_each(|(name, file)| fs::write(folder.join(name), file))?;
        fs::write(folder.join("inputs"), names.join("\n"))?;
        let messages = fs::File::create(folder.join("messages"))?;
        linker
            .current_dir(folder)
            .args(["-shared", "--no-undefined", "-o", "linked", "@inputs"])
            .stderr(messages);
        // A program that handles SIGCHLD takes the status away, so the output tells.
        _ = linker.spawn()?.wait();
        Ok(fs::read(folder.join("linked")).or(Err(fs::read_to_string(folder.join("messages"))?)))
    };
    let linked = run().map_err(|error| format!("lld could not be run in {}: {error}", folder.display()))?;
    linked.map_err(|messages| format!("lld failed: {:.300}", messages.trim()))
}
