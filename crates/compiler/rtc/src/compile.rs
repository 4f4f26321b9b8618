//! Compiles HIP source to a code object, or to bitcode for linking.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use coxa_isa::Target;

use crate::cache::CacheSlot;
use crate::error::{Result, RtcError};
use crate::headers::{self, Header};
use crate::options::Options;
use crate::workspace::Workspace;
use crate::{Toolchain, names};

const BUILT_IN_HEADER: &str = include_str!("hiprtc_runtime.h");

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
        let library = toolchain.libraries.for_processor(options.processor.name());
        let tools = [toolchain.clang.path.as_os_str(), library.as_os_str()];
        let files = options.for_clang.iter().map(OsString::as_os_str).chain(tools);
        let slot = CacheSlot::new(&self.name, (self, &options, &toolchain, BUILT_IN_HEADER), files);
        if let Some(compiled) = slot.load() {
            return Ok(compiled);
        }

        let workspace = Workspace::new()?;
        let output = workspace.file("output");
        let included = workspace.file("included");
        let mut arguments = self.prepare(&workspace, &toolchain, &options)?;
        // The driver drops -MD from a device-only compilation.
        let listing = [
            "-sys-header-deps".into(),
            "-MT".into(),
            "_".into(),
            "-dependency-file".into(),
            included.clone(),
        ];
        arguments.extend(listing.into_iter().flat_map(|option| ["-Xclang".into(), option.into()]));
        let clang = |extra: &[&str], output: &Path| {
            let all = arguments.iter().cloned().chain(extra.iter().map(OsString::from));
            workspace.run(&toolchain.clang.path, all, output)
        };
        let mode: &[_] = if options.is_on("-fgpu-rdc", "-fno-gpu-rdc") { &["-emit-llvm"] } else { &[] };
        let log = clang(&[mode, &["-c"]].concat(), &output)?;
        let output = fs::read(output)?;

        let mut lowered_names = Vec::new();
        if !self.name_expressions.is_empty() {
            let module = workspace.file("names.ll");
            clang(&["-S", "-emit-llvm", "-nogpulib", "-Xclang", "-disable-llvm-passes"], &module)?;
            let module = String::from_utf8_lossy(&fs::read(module)?).into_owned();
            for (index, expression) in self.name_expressions.iter().enumerate() {
                let not_named =
                    || RtcError::Rejected(format!("`{expression}` names no kernel or device variable\n"));
                lowered_names.push(names::lowered(&module, index).ok_or_else(not_named)?);
            }
        }
        let compiled = Compiled { output, log, lowered_names };
        slot.store(&compiled, &included, workspace.path());
        Ok(compiled)
    }

    /// Writes the source and its headers, and returns clang's arguments but for the kind of output.
    fn prepare(
        &self,
        workspace: &Workspace,
        toolchain: &Toolchain,
        options: &Options,
    ) -> Result<Vec<OsString>> {
        let (folder, header_options) = headers::write_all(&self.headers, workspace.path())?;
        let built_in = workspace.file("hiprtc_runtime.h");
        let source = folder.join(".source.hip");
        fs::write(&built_in, BUILT_IN_HEADER)?;
        let name = self.name.replace('\\', r"\\").replace('"', r#"\""#).replace(char::is_control, " ");
        let text = self.source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.source);
        let start = format!("#line 1 \"{name}\"\n");
        let end = names::declarations(&self.name_expressions);
        fs::write(&source, [start.as_bytes(), text, b"\n", end.as_bytes()].concat())?;

        let is_wave64 = options.is_on("-mwavefrontsize64", "-mno-wavefrontsize64");
        let lanes = if is_wave64 { 64 } else { options.processor.native_wave_size().lanes() };
        let fixed =
            ["-O3", "-std=c++17", "--cuda-device-only", "--no-gpu-bundle-output", "-fno-crash-diagnostics"];
        let defined = ["__HIPCC_RTC__", "__HIP_PLATFORM_AMD__", &format!("__COXA_WAVE_SIZE={lanes}")];

        let mut arguments: Vec<OsString> = fixed.map(OsString::from).into();
        arguments.extend(defined.map(|name| format!("-D{name}").into()));
        arguments.push(format!("--offload-arch={}", options.target_id).into());
        arguments.extend(toolchain.clang_arguments());
        arguments.extend(["-include".into(), built_in.into()]);
        arguments.extend(header_options);
        arguments.extend(options.for_clang.iter().cloned());
        arguments.extend([
            "-Wno-unused-command-line-argument".into(),
            "-x".into(),
            "hip".into(),
            source.into(),
        ]);
        Ok(arguments)
    }
}
