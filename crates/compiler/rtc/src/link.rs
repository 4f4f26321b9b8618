//! Links LLVM bitcode and SPIR-V, with the device libraries, into a code object.

use std::ffi::OsString;
use std::fs;

use coxa_isa::{Target, WaveSize};
use coxa_object::{Bundle, Fit};
use coxa_spirv::{Processor, SpirvError};
use object::read::archive::ArchiveFile;

use crate::Toolchain;
use crate::bitcode::{BITCODE_MAGIC, producer_version};
use crate::clang::Clang;
use crate::error::{Result, RtcError};
use crate::options::Options;
use crate::rocm::{DeviceLibraries, Rocm};
use crate::workspace::Workspace;

/// The settings that clang gives the device libraries when it has no options.
const DEVICE_LIBRARIES: [&str; 6] = [
    "ocml",
    "ockl",
    "oclc_daz_opt_off",
    "oclc_unsafe_math_off",
    "oclc_finite_only_off",
    "oclc_correctly_rounded_sqrt_on",
];

const EMIT_LLVM: [&str; 5] =
    ["--target=amdgcn-amd-amdhsa", "-nogpulib", "-fno-crash-diagnostics", "-c", "-emit-llvm"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// Bitcode, or LLVM IR as text.
    Bitcode,
    BundledBitcode,
    /// An `ar` archive of bundled bitcode.
    Archive,
    /// A module for `amdgcnspirv`, or a bundle that has one.
    Spirv,
}

pub struct Linker {
    options: Options,
    modules: Vec<Module>,
}

struct Module {
    name: String,
    bytes: Vec<u8>,
    is_spirv: bool,
    /// A member of an archive is linked only if it defines something that is needed.
    is_optional: bool,
}

impl Linker {
    /// Links for `device` unless an option names another target. Other options go to the code generator.
    pub fn new(options: &[OsString], device: impl FnOnce() -> Target) -> Result<Self> {
        Ok(Self { options: Options::parse(options, device)?, modules: Vec::new() })
    }

    /// With no options, not even those of the environment.
    pub(crate) fn for_target(processor: Target) -> Self {
        let target_id = processor.name().into();
        let options = Options { processor, target_id, has_built_in_header: false, for_clang: Vec::new() };
        Self { options, modules: Vec::new() }
    }

    /// An input that is refused leaves the linker as it was.
    pub fn add(&mut self, kind: InputKind, name: &str, bytes: &[u8]) -> Result<()> {
        let invalid =
            |reason: &dyn ToString| RtcError::InvalidInput(format!("{name}: {}", reason.to_string()));
        let mut parts = vec![bytes];
        if kind == InputKind::Archive {
            let members = ArchiveFile::parse(bytes).map_err(|error| invalid(&error))?.members();
            let contents = members.map(|member| member?.data(bytes));
            parts = contents.collect::<object::Result<_>>().map_err(|error| invalid(&error))?;
        }
        let module = |part| {
            let bytes = self.unbundle(kind, part).map_err(|reason| invalid(&reason))?;
            Ok(Module {
                name: name.into(),
                bytes,
                is_spirv: kind == InputKind::Spirv,
                is_optional: kind == InputKind::Archive,
            })
        };
        let modules = parts.into_iter().map(module).collect::<Result<Vec<_>>>()?;
        self.modules.extend(modules);
        Ok(())
    }

    fn unbundle(&self, kind: InputKind, bytes: &[u8]) -> std::result::Result<Vec<u8>, String> {
        if kind == InputKind::Spirv {
            let bundle = Bundle::parse(bytes.to_vec()).map_err(|error| error.to_string())?;
            let entry = bundle.entries().iter().find(|entry| entry.is_spirv()).ok_or("it holds no SPIR-V")?;
            return entry.bytes().map(Into::into).map_err(|error| error.to_string());
        }
        let is_text = || !bytes.is_empty() && !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
        if bytes.starts_with(BITCODE_MAGIC) || (kind == InputKind::Bitcode && is_text()) {
            return Ok(bytes.to_vec());
        }
        let bundle = Bundle::parse(bytes.to_vec()).map_err(|error| match kind {
            InputKind::Bitcode => "it is neither LLVM bitcode nor LLVM IR".to_owned(),
            _ => error.to_string(),
        })?;
        let processor = self.options.processor;
        let (entry, fit) = bundle.choose(processor).map_err(|error| error.to_string())?;
        let bytes = entry.bytes().map_err(|error| error.to_string())?;
        match fit {
            _ if !bytes.starts_with(BITCODE_MAGIC) => {
                Err("it holds machine code, not bitcode; compile it with -fgpu-rdc".into())
            }
            Fit::Exact | Fit::Generic => Ok(bytes.into()),
            _ => Err(format!("it has bitcode for {}, but none for {processor}", entry.name())),
        }
    }

    pub fn link(&self) -> Result<Vec<u8>> {
        if self.modules.is_empty() {
            return Err(RtcError::InvalidInput("nothing has been added to link".into()));
        }
        let (clang, libraries) = self.find_tools()?;
        let workspace = Workspace::new()?;
        let output = workspace.file("output");
        let fixed = ["-shared", "--no-undefined", "--lto-O3", "-plugin-opt=-amdgpu-internalize-symbols"];
        let mut arguments: Vec<OsString> = fixed.map(OsString::from).into();
        arguments.push(format!("-plugin-opt=mcpu={}", self.options.processor).into());
        arguments.extend(self.options.for_clang.iter().cloned());

        let mut optional =
            libraries.map_or_else(Vec::new, |libraries| self.library_files(&libraries, &clang));
        for (index, module) in self.modules.iter().enumerate() {
            let file = module.write_bitcode(index, &workspace, &clang, self.options.processor)?;
            if module.is_optional { &mut optional } else { &mut arguments }.push(file);
        }
        arguments.extend(["--start-lib".into()].into_iter().chain(optional).chain(["--end-lib".into()]));
        workspace.run(&clang.linker, arguments, &output).map_err(|error| match error {
            RtcError::Rejected(log) => RtcError::Rejected(log + &self.versions(&clang)),
            error => error,
        })?;
        Ok(fs::read(output)?)
    }

    /// A clang that reads every input. Bitcode that calls no device library needs nothing more.
    fn find_tools(&self) -> Result<(Clang, Option<DeviceLibraries>)> {
        let versions =
            self.modules.iter().filter_map(|module| Some((producer_version(&module.bytes)?, &module.name)));
        let (needed, name) = versions.max().map_or((0, ""), |(version, name)| (version, name));
        let missing = match Toolchain::find_reading(self.options.processor.name(), needed) {
            Ok(toolchain) => return Ok((toolchain.clang, Some(toolchain.libraries))),
            Err(missing) => missing,
        };
        match Clang::candidates(Rocm::named().as_ref()).into_iter().max_by_key(|clang| clang.version) {
            Some(clang) if clang.version >= needed => Ok((clang, None)),
            Some(clang) => Err(RtcError::Rejected(format!(
                "{name} was written by LLVM {needed}, which the newest linker here, LLVM {}, cannot read; \
                 install clang-{needed} and lld-{needed}",
                clang.version
            ))),
            None => Err(missing.into()),
        }
    }

    fn library_files(&self, libraries: &DeviceLibraries, clang: &Clang) -> Vec<OsString> {
        let processor = self.options.processor;
        let is_wave64 = processor.native_wave_size() == WaveSize::Wave64;
        let wave = if is_wave64 { "oclc_wavefrontsize64_on" } else { "oclc_wavefrontsize64_off" };
        let abi = if clang.version < 18 { "oclc_abi_version_400" } else { "oclc_abi_version_500" };
        let named = DEVICE_LIBRARIES
            .iter()
            .chain([&wave, &abi])
            .map(|name| libraries.folder.join(format!("{name}.bc")));
        let files = named.chain([libraries.for_processor(processor.name())]);
        files.filter(|file| file.exists()).map(OsString::from).collect()
    }

    fn versions(&self, clang: &Clang) -> String {
        let describe = |module: &Module| match producer_version(&module.bytes) {
            Some(version) => format!("{} is from LLVM {version}", module.name),
            None => format!("{} records no version", module.name),
        };
        let inputs: Vec<_> = self.modules.iter().map(describe).collect();
        format!("the linker is LLVM {}; {}", clang.version, inputs.join(", "))
    }
}

impl Module {
    fn write_bitcode(
        &self,
        index: usize,
        workspace: &Workspace,
        clang: &Clang,
        processor: Target,
    ) -> Result<OsString> {
        // The linker's log names the file, so it resembles the caller's name for it.
        let last_part = self.name.rsplit('/').next().unwrap_or_default();
        let stem: String =
            last_part.chars().filter(|&it| it.is_alphanumeric() || "._-".contains(it)).take(48).collect();
        let file = workspace.file(&format!("{index}-{stem}"));
        let mut options = vec!["-xir".into(), file.clone().into()];
        if self.is_spirv {
            fs::write(&file, self.translate(workspace, clang, processor)?)?;
            // The linker expects code that has been through the optimiser once.
            options.extend(["-O3".into(), "-flto".into(), format!("-mcpu={processor}").into()]);
        } else {
            fs::write(&file, &self.bytes)?;
            if self.bytes.starts_with(BITCODE_MAGIC) {
                return Ok(file.into());
            }
        }
        let assembled = workspace.file(&format!("{index}-{stem}.bc"));
        workspace.run(&clang.path, EMIT_LLVM.map(OsString::from).into_iter().chain(options), &assembled)?;
        Ok(assembled.into())
    }

    fn translate(&self, workspace: &Workspace, clang: &Clang, processor: Target) -> Result<String> {
        let features = features_of(processor, workspace, clang)?;
        let features: Vec<_> = features.split(',').filter_map(|feature| feature.strip_prefix('+')).collect();
        let names: Vec<_> = [processor].into_iter().chain(processor.generic()).map(Target::name).collect();
        coxa_spirv::translate(&self.bytes, &Processor { names: &names, features: &features }).map_err(
            |error| match error {
                SpirvError::Damaged(reason) => RtcError::InvalidInput(format!("{}: {reason}", self.name)),
                error => RtcError::Rejected(error.to_string()),
            },
        )
    }
}

/// The list that clang gives a function, such as `+dpp,+gfx9-insts`.
fn features_of(processor: Target, workspace: &Workspace, clang: &Clang) -> Result<String> {
    let (source, output) = (workspace.file("features.c"), workspace.file("features.ll"));
    fs::write(&source, "void f(void) {}")?;
    let options = [OsString::from("-S"), format!("-mcpu={processor}").into(), source.into()];
    workspace.run(&clang.path, EMIT_LLVM.map(OsString::from).into_iter().chain(options), &output)?;
    let text = fs::read_to_string(output)?;
    let list = text.split_once("\"target-features\"=\"").and_then(|(_, rest)| rest.split('"').next());
    Ok(list.unwrap_or_default().into())
}
