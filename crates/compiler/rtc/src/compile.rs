//! Compiles HIP source to a code object, or to bitcode for linking.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use coxa_compile::Cache;
use coxa_isa::Target;

use crate::cache::{CacheSlot, Reads};
use crate::error::{Result, RtcError};
use crate::headers::{self, Header};
use crate::options::Options;
use crate::precompiled::Precompiled;
use crate::rocm::HipVersion;
use crate::workspace::Workspace;
use crate::{Toolchain, names};

pub(crate) const BUILT_IN_NAME: &str = "hiprtc_runtime.h";
const SOURCE_NAME: &str = ".source.hip";
/// The Makefile rule in which clang lists the files that it read.
const RULE_NAME: &str = "included";
/// Up to this version, clang's driver is known to compile to machine code and give that to lld.
const LAST_TWO_STEP_CLANG: u32 = 22;
pub(crate) const BUILT_IN_HEADER: &str = include_str!("hiprtc_runtime.h");

#[derive(Clone, Debug, Default, Hash)]
pub struct Program {
    /// What the log calls the source.
    pub name: String,
    pub source: Vec<u8>,
    pub headers: Vec<Header>,
    /// The kernels and variables whose mangled names are wanted, such as `scale<float>`.
    pub name_expressions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compiled {
    /// A code object, or under `-fgpu-rdc` LLVM bitcode.
    pub output: Vec<u8>,
    /// The compiler's warnings.
    pub log: String,
    /// One for each name expression.
    pub lowered_names: Vec<String>,
}

impl Compiled {
    pub fn is_bitcode(&self) -> bool {
        self.output.starts_with(crate::bitcode::BITCODE_MAGIC)
    }
}

impl Program {
    /// Compiles for `device` unless an option names another target. Results are cached.
    pub fn compile(&self, options: &[OsString], device: impl FnOnce() -> Target) -> Result<Compiled> {
        let options = Options::parse(options, device)?;
        let toolchain = Toolchain::find(options.processor.name())?;
        self.compile_with(&toolchain, &options, &Cache::from_environment())
    }

    pub(crate) fn compile_with(
        &self,
        toolchain: &Toolchain,
        options: &Options,
        cache: &Cache,
    ) -> Result<Compiled> {
        let library = toolchain.libraries.for_processor(options.processor.name());
        let tools = [toolchain.clang.path.as_os_str(), library.as_os_str()];
        let files = options.for_clang.iter().map(OsString::as_os_str).chain(tools);
        let label = format!("hiprtc {}", self.name);
        let slot = CacheSlot::new(cache, label, (self, options, toolchain, BUILT_IN_HEADER), files);
        if let Some(compiled) = slot.load() {
            return Ok(compiled);
        }

        let compilation = Compilation::new(self, toolchain, options)?;
        let headers = Precompiled::find(&compilation, cache);
        let compiled = match &headers {
            None => compilation.run(None)?,
            Some(headers) => match compilation.run(Some(headers)) {
                Ok(compiled) if !headers.is_named_in(&compiled.log) => compiled,
                Ok(_) => compilation.run(None)?,
                // Only a run without them tells whose fault it is, and gives the usual errors.
                Err(_) => compilation.run(None).inspect(|_| headers.pause())?,
            },
        };
        if let Some(mut reads) = compilation.reads() {
            headers.inspect(|headers| reads.extend(headers.reads()));
            slot.store(&compiled, reads);
        }
        Ok(compiled)
    }
}

/// A program that has been written to a workspace.
pub(crate) struct Compilation<'a> {
    pub program: &'a Program,
    pub toolchain: &'a Toolchain,
    pub options: &'a Options,
    pub workspace: Workspace,
    /// Holds the source and the caller's headers.
    pub header_folder: PathBuf,
    header_options: Vec<OsString>,
}

impl<'a> Compilation<'a> {
    pub fn new(program: &'a Program, toolchain: &'a Toolchain, options: &'a Options) -> Result<Self> {
        let workspace = Workspace::new()?;
        let (header_folder, header_options) = headers::write_all(&program.headers, workspace.path())?;
        fs::write(workspace.file(BUILT_IN_NAME), BUILT_IN_HEADER)?;
        let name = program.name.replace('\\', r"\\").replace('"', r#"\""#).replace(char::is_control, " ");
        let text = program.source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&program.source);
        let start = format!("#line 1 \"{name}\"\n");
        let end = names::declarations(&program.name_expressions);
        fs::write(header_folder.join(SOURCE_NAME), [start.as_bytes(), text, b"\n", end.as_bytes()].concat())?;
        Ok(Self { program, toolchain, options, workspace, header_folder, header_options })
    }

    /// With no `headers`, clang parses the built-in ones.
    pub fn run(&self, headers: Option<&Precompiled>) -> Result<Compiled> {
        let Self { program, toolchain, options, workspace, .. } = self;
        let mut arguments = self.base_arguments();
        match headers {
            Some(headers) => arguments.extend(headers.arguments()),
            None => arguments.extend(["-include".into(), workspace.file(BUILT_IN_NAME).into()]),
        }
        arguments.extend(self.header_options.iter().chain(&options.for_clang).cloned());
        arguments.extend(self.last_arguments(&self.header_folder.join(SOURCE_NAME)));
        let clang = |extra: &[&str], output: &Path| {
            let all = arguments.iter().cloned().chain(extra.iter().map(OsString::from));
            workspace.run(&toolchain.clang.path, all, output)
        };
        let output = workspace.file("output");
        let mode: &[_] = if options.is_on("-fgpu-rdc", "-fno-gpu-rdc") { &["-emit-llvm"] } else { &[] };
        let log = if headers.is_some() && toolchain.clang.version <= LAST_TWO_STEP_CLANG {
            // With only one step to take, clang's driver does not start a second clang.
            let object = workspace.file("object");
            let log = clang(&["-S", "-Xclang", "-emit-obj"], &object)?;
            let link = ["--no-undefined".as_ref(), "-shared".as_ref(), object.as_path()];
            log + &workspace.run(&toolchain.clang.linker, link, &output)?
        } else {
            clang(&[mode, &["-c"]].concat(), &output)?
        };
        let output = fs::read(output)?;

        let mut lowered_names = Vec::new();
        if !program.name_expressions.is_empty() {
            let module = workspace.file("names.ll");
            clang(&["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"], &module)?;
            let module = String::from_utf8_lossy(&fs::read(module)?).into_owned();
            for (index, expression) in program.name_expressions.iter().enumerate() {
                let not_named =
                    || RtcError::Rejected(format!("`{expression}` names no kernel or device variable\n"));
                lowered_names.push(names::lowered(&module, index).ok_or_else(not_named)?);
            }
        }
        Ok(Compiled { output, log, lowered_names })
    }

    /// The arguments that come before the caller's.
    pub fn base_arguments(&self) -> Vec<OsString> {
        let is_wave64 = self.options.is_on("-mwavefrontsize64", "-mno-wavefrontsize64");
        let lanes = if is_wave64 { 64 } else { self.options.processor.native_wave_size().lanes() };
        let fixed =
            ["-O3", "-std=c++17", "--cuda-device-only", "--no-gpu-bundle-output", "-fno-crash-diagnostics"];
        let defined = ["__HIP_PLATFORM_AMD__", &format!("__COXA_WAVE_SIZE={lanes}")];

        let mut arguments: Vec<OsString> = fixed.map(OsString::from).into();
        arguments.extend(defined.map(|name| format!("-D{name}").into()));
        // Clang's own header comes first, and without these its `malloc` is a trap.
        let HipVersion([major, minor, _]) = self.toolchain.hip_version;
        arguments.extend(
            [format!("-DHIP_VERSION_MAJOR={major}"), format!("-DHIP_VERSION_MINOR={minor}")].map(Into::into),
        );
        arguments.extend(self.options.has_built_in_header.then(|| "-D__HIPCC_RTC__".into()));
        arguments.push(format!("--offload-arch={}", self.options.target_id).into());
        arguments.extend(self.toolchain.clang_arguments());
        arguments
    }

    /// The arguments that come after the caller's, but for the kind of output.
    pub fn last_arguments(&self, source: &Path) -> Vec<OsString> {
        let mut arguments: Vec<OsString> =
            ["-Wno-unused-command-line-argument", "-x", "hip"].map(Into::into).into();
        arguments.push(source.into());
        // The driver drops -MD from a device-only compilation.
        let listing = ["-sys-header-deps", "-MT", "_", "-dependency-file"].map(OsString::from);
        let listing = listing.into_iter().chain([self.workspace.file(RULE_NAME).into()]);
        arguments.extend(listing.flat_map(|option| ["-Xclang".into(), option]));
        arguments
    }

    /// What clang read in its last run.
    pub fn reads(&self) -> Option<Reads> {
        Reads::from_rule(&self.workspace.file(RULE_NAME), self.workspace.path())
    }
}
