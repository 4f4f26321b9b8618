//! Compiles HIP and assembly sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::cached;
use crate::tools::{Hipcc, llvm_tool, output_of};

const INCLUDE_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");
const DEVICE_ONLY: &[&str] = &["--cuda-device-only", "--no-gpu-bundle-output", "-c"];

/// Builtins in place of HIP's headers, which take seconds to parse and need hidden arguments.
pub const PRELUDE: &str = include_str!("../include/prelude.h");

/// One HIP source, built by `hipcc6` for gfx90a at `-O3` unless told otherwise.
///
/// It can include `"check.h"` and `"rtc.h"`, and any file by a path relative to itself.
#[derive(Clone, Debug)]
pub struct Build {
    name: String,
    text: String,
    folder: PathBuf,
    hipcc: Hipcc,
    targets: Vec<String>,
    flags: Vec<String>,
}

impl Build {
    /// `path` is relative to the crate under test.
    pub fn file(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let name = path.file_stem().expect("a source has a name").to_string_lossy().into_owned();
        let folder = path.parent().expect("a source has a folder").to_owned();
        Self { name, folder, ..Self::source(read_text(path)) }
    }

    pub fn source(text: impl Into<String>) -> Self {
        Self {
            name: "program".into(),
            text: text.into(),
            folder: ".".into(),
            hipcc: Hipcc::Hip6,
            targets: Vec::new(),
            flags: Vec::new(),
        }
    }

    pub fn hipcc(self, hipcc: Hipcc) -> Self {
        Self { hipcc, ..self }
    }

    /// Adds a target. One build for several is faster than one each, since the host side is parsed once.
    pub fn target(mut self, target: impl ToString) -> Self {
        self.targets.push(target.to_string());
        self
    }

    pub fn flag(mut self, flag: impl ToString) -> Self {
        self.flags.push(flag.to_string());
        self
    }

    pub fn executable(&self) -> PathBuf {
        self.build(&self.name, &[])
    }

    pub fn shared_library(&self) -> PathBuf {
        self.build(&format!("lib{}.so", self.name), &["-fPIC", "-shared"])
    }

    /// The offload bundle that `--genco` writes.
    pub fn bundle_file(&self) -> PathBuf {
        self.build(&format!("{}.co", self.name), &["--genco"])
    }

    /// The bare ELF file for one target.
    pub fn code_object_file(&self) -> PathBuf {
        self.build(&format!("{}.hsaco", self.name), DEVICE_ONLY)
    }

    pub fn code_object(&self) -> Vec<u8> {
        fs::read(self.code_object_file()).expect("the test cache is readable")
    }

    /// For sources that are seldom built twice.
    pub fn uncached_code_object(&self) -> Vec<u8> {
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let output = folder.path().join("program.hsaco");
        self.compile(&output, DEVICE_ONLY);
        fs::read(output).expect("the compiler wrote its output")
    }

    fn build(&self, output_name: &str, mode: &[&str]) -> PathBuf {
        let mut headers = BTreeMap::new();
        collect_headers(&self.text, &self.folder, &mut headers);
        let mut header_texts: Vec<_> = headers.into_values().collect();
        header_texts.sort();
        let compiler = (read_text(&self.hipcc.path()), read_text(&self.hipcc.version_header()));
        let inputs = (&self.text, header_texts, compiler, &self.targets, &self.flags, mode);
        cached(inputs, output_name, |output| self.compile(output, mode))
    }

    fn compile(&self, output: &Path, mode: &[&str]) {
        let source = output.with_file_name(format!("{}.hip", self.name));
        fs::write(&source, &self.text).expect("the output's folder is writable");
        let default_target = ["gfx90a".to_owned()];
        let targets = if self.targets.is_empty() { &default_target[..] } else { &self.targets };
        let mut command = self.hipcc.command();
        command.args(targets.iter().map(|target| format!("--offload-arch={target}"))).args(mode);
        command.arg("-I").arg(&self.folder).arg("-I").arg(INCLUDE_FOLDER);
        output_of(command.arg(source).args(&self.flags).arg("-o").arg(output));
    }
}

/// Assembles and links a source with its own `.amdhsa_kernel` and `.amdgpu_metadata` blocks.
///
/// `flags` go to clang, as in `-mwavefrontsize64`.
pub fn assemble(target: &str, source: &str, flags: &[&str]) -> Vec<u8> {
    let built = cached((target, source, flags), "assembled.hsaco", |output| {
        let source_file = output.with_file_name("source.s");
        fs::write(&source_file, source).expect("the test cache is writable");
        let mut clang = llvm_tool("clang");
        clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib"]).arg(format!("-mcpu={target}")).args(flags);
        output_of(clang.arg(source_file).arg("-o").arg(output));
    });
    fs::read(built).expect("the test cache is readable")
}

/// Finds the files that `text` includes in quotes, at any depth, so that a change to one rebuilds it.
fn collect_headers(text: &str, folder: &Path, headers: &mut BTreeMap<PathBuf, String>) {
    let names = text.lines().filter_map(|line| line.trim().strip_prefix("#include \"")?.split('"').next());
    for name in names {
        let found =
            [folder, Path::new(INCLUDE_FOLDER)].iter().find_map(|root| root.join(name).canonicalize().ok());
        if let Some(path) = found.filter(|path| !headers.contains_key(path)) {
            let header = read_text(&path);
            headers.insert(path.clone(), header.clone());
            collect_headers(&header, path.parent().expect("a header has a folder"), headers);
        }
    }
}

fn read_text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}
