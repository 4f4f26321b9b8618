//! Builds a code object from device code that is not machine code yet: SPIR-V, or an object file's bitcode.

use std::ffi::OsString;

use coxa_compile::Cache;
use coxa_isa::{Target, TargetId};
use coxa_object::{Bundle, Entry, FatBinary, ObjectError};

use crate::cache::{CacheSlot, Reads};
use crate::{Compiled, InputKind, Linker, RtcError, Toolchain};

/// The machine code that a device runs. As on AMD's runtime, SPIR-V comes after the device's own code and its generic
/// target's. If it cannot be built, another target's code still serves.
pub fn code_for(bundle: &Bundle, device: TargetId) -> Result<Entry, ObjectError> {
    let nearest = bundle.choose(device).map(|(entry, _)| entry.clone());
    match bundle.spirv_for(device) {
        Some(spirv) => build_entry(spirv, device.target).or_else(|error| nearest.map_err(|_| error)),
        None => nearest,
    }
}

/// The same, wherever the code is kept.
pub fn code_in(binary: &FatBinary, device: TargetId) -> Result<Entry, ObjectError> {
    match binary {
        FatBinary::Embedded(bytes) => code_for(&Bundle::parse(bytes.clone())?, device),
        FatBinary::Archived(bundle) => code_for(bundle, device),
        FatBinary::Referenced(_) => binary.choose(device),
    }
}

/// Compiles SPIR-V for `device`, or links bitcode by itself for its own target. The result is cached.
pub fn build_entry(entry: &Entry, device: Target) -> Result<Entry, ObjectError> {
    let kind = if entry.is_spirv() { InputKind::Spirv } else { InputKind::Bitcode };
    let target = entry.target().unwrap_or(device);
    match build(kind, entry.name(), &entry.bytes()?, target) {
        Ok(code) => Ok(Entry::plain(target.name(), code.into())),
        Err(RtcError::InvalidInput(reason)) => Err(ObjectError::Damaged { container: "device code", reason }),
        Err(cause) => Err(ObjectError::Unsupported(format!(
            "its {} code cannot be built for {target}: {}",
            entry.name(),
            cause.to_string().trim_end()
        ))),
    }
}

fn build(kind: InputKind, name: &str, bytes: &[u8], target: Target) -> Result<Vec<u8>, RtcError> {
    let toolchain = Toolchain::find(target.name())?;
    let library = toolchain.libraries.for_processor(target.name());
    let tools: [OsString; 2] = [toolchain.clang.path.clone().into(), library.into()];
    let cache = Cache::from_environment();
    let label = format!("{name} built for {target}");
    let slot =
        CacheSlot::new(&cache, label, (bytes, target, &toolchain), tools.iter().map(OsString::as_os_str));
    if let Some(compiled) = slot.load() {
        return Ok(compiled.output);
    }
    let mut linker = Linker::for_target(target);
    linker.add(kind, name, bytes)?;
    let compiled = Compiled { output: linker.link()?, log: String::new(), lowered_names: Vec::new() };
    slot.store(&compiled, Reads::default());
    Ok(compiled.output)
}
