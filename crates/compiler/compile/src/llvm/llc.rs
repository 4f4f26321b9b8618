//! Runs LLVM's code generator. It reads and writes files rather than pipes, so it can outlive the program.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::time::Duration;

use object::Object;

use super::{NotFound, child, search};
use crate::backend::LlvmModule;
use crate::cache::Pending;
use crate::{Error, Result};

/// Beyond this much text, in one function or in many small ones, optimising takes LLVM minutes.
const MAX_OPTIMIZED_BYTES: usize = 8 << 20;
const MAX_OPTIMIZED_BYTES_IN_PARTS: usize = 64 << 20;

/// A compiler that may outlive its program is stopped after this long, which is many times what it should need.
const MIN_CPU_SECONDS: usize = 60;
const BYTES_PER_CPU_SECOND: usize = 32 << 10;
const SECOND_TRY_FACTOR: usize = 30;

/// Without this, LLVM's CodeGenPrepare starts a function again after each change, unless it has 10,000 blocks.
const LINEAR_PREPARATION: &str = "-cgpp-huge-func=0";

/// Makes an object file say how much stack each function needs.
pub(crate) const STACK_SIZES: &str = "-stack-size-section";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A relocatable ELF file.
    Object,
    /// Text, such as PTX.
    Assembly,
}

impl Output {
    /// An ELF file ends with its section headers, so one that was cut short does not parse.
    fn is_whole(self, bytes: &[u8]) -> bool {
        match self {
            Self::Object => object::File::parse(bytes).is_ok_and(|file| file.sections().next().is_some()),
            Self::Assembly => bytes.ends_with(b"\n"),
        }
    }
}

/// An `llc`, or a `clang` standing in for one.
#[derive(Clone, Debug)]
pub struct Llc {
    pub(super) path: PathBuf,
    pub(super) major: u32,
}

/// What one run left.
struct Run {
    status: Option<ExitStatus>,
    output: Vec<u8>,
    messages: Vec<u8>,
}

impl Llc {
    /// `COXA_LLC`, else the newest `llc` from LLVM 19 on, else such a `clang`. It looks only once.
    pub fn find() -> std::result::Result<&'static Self, NotFound> {
        static FOUND: OnceLock<std::result::Result<Llc, NotFound>> = OnceLock::new();
        FOUND.get_or_init(search::find_llc).as_ref().map_err(Clone::clone)
    }

    /// False if [`Self::find`] is sure to fail. This runs no program.
    pub fn may_exist() -> bool {
        !search::LLC_CANDIDATES.is_empty()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn major(&self) -> u32 {
        self.major
    }

    /// The `lld` that goes with it.
    pub fn linker(&self) -> std::result::Result<PathBuf, NotFound> {
        search::find_linker(self)
    }

    /// A guess at the time that [`Self::compile`] takes.
    pub(crate) fn likely_time(module: &LlvmModule) -> Duration {
        const START_UP: Duration = Duration::from_millis(30);
        const EACH_KILOBYTE: Duration = Duration::from_micros(900);
        START_UP + EACH_KILOBYTE * (module.text.len() >> 10) as u32
    }

    /// Runs the code generator, and none of LLVM's IR passes. The output goes through `pending`, if there is one.
    pub(crate) fn compile(&self, module: &LlvmModule, pending: Option<&Pending>) -> Result<Vec<u8>> {
        let not_run = |error| Error::Llvm(format!("{} could not be run: {error}", self.path.display()));
        let seconds = MIN_CPU_SECONDS + module.text.len() / BYTES_PER_CPU_SECOND;
        let mut run = self.run(module, pending, seconds).map_err(not_run)?;
        // The limit is for a compiler whose program has gone, and this program is still here.
        if run.status.is_some_and(child::hit_time_limit) {
            run = self.run(module, pending, seconds * SECOND_TRY_FACTOR).map_err(not_run)?;
        }
        if run.succeeded(module.output) {
            return Ok(run.output);
        }
        // The cache's disk may be full, which must not stop the kernel. A crash would only happen again.
        if pending.is_some() && run.status.is_none_or(|status| status.code() == Some(1)) {
            return self.compile(module, None);
        }
        Err(Error::Llvm(format!(
            "{} failed {}. Unless it lacked memory, disk or time, this is a bug in Coxa or LLVM: please report this \
             message, with the output of `coxa info` and the file that holds the kernel",
            self.path.display(),
            run.describe_failure()
        )))
    }

    fn run(&self, module: &LlvmModule, pending: Option<&Pending>, cpu_seconds: usize) -> io::Result<Run> {
        let mut input = memory_file()?;
        input.write_all(module.text.as_bytes())?;
        input.rewind()?;
        let messages = memory_file()?;
        let limited = child::with_time_limit(self.command(module), cpu_seconds);
        let (mut command, mut output) = match pending {
            Some(pending) => (pending.wrap(&limited), pending.output.try_clone()?),
            None => (limited, memory_file()?),
        };
        // A first try may have left some.
        output.rewind()?;
        let status =
            child::run(command.stdin(input).stdout(output.try_clone()?).stderr(messages.try_clone()?))?;
        Ok(Run { status, output: contents(&output)?, messages: contents(&messages)? })
    }

    fn command(&self, module: &LlvmModule) -> Command {
        let mut command = child::detached_command(&self.path);
        let flags = module.flags.iter().map(String::as_str).chain([LINEAR_PREPARATION]);
        let limit =
            if module.has_small_functions { MAX_OPTIMIZED_BYTES_IN_PARTS } else { MAX_OPTIMIZED_BYTES };
        let level = if module.text.len() > limit { "-O0" } else { "-O2" };
        let is_object = module.output == Output::Object;
        if !self.path.file_name().is_some_and(|name| name.to_string_lossy().contains("clang")) {
            let kind = if is_object { "-filetype=obj" } else { "-filetype=asm" };
            command.args([level, kind, "-relocation-model=pic", "-o", "-", "-"]).args(flags);
            return command;
        }
        command.args(["-cc1", if is_object { "-emit-obj" } else { "-S" }]);
        command.args([level, "-disable-llvm-passes", "-mrelocation-model", "pic", "-pic-level", "2"]);
        let triple =
            module.text.split_once("target triple = \"").and_then(|(_, rest)| rest.split('"').next());
        if let Some(triple) = triple {
            command.args(["-triple", triple]);
        }
        for flag in flags {
            match flag.split_once('=') {
                Some(("-mcpu", name)) => command.args(["-target-cpu", name]),
                Some(("-mattr", list)) => {
                    command.args(list.split(',').flat_map(|name| ["-target-feature", name]))
                }
                None if flag == STACK_SIZES => command.arg("-fstack-size-section"),
                _ => command.args(["-mllvm", flag]),
            };
        }
        command.args(["-x", "ir", "-o", "-", "-"]);
        command
    }
}

impl Run {
    /// With no status, text that was cut at a line's end would look whole, so there must be no complaint either.
    fn succeeded(&self, kind: Output) -> bool {
        let reported_success = match self.status {
            Some(status) => status.success(),
            None => kind == Output::Object || self.messages.is_empty(),
        };
        reported_success && kind.is_whole(&self.output)
    }

    /// How it ended, and the start of what it said.
    fn describe_failure(&self) -> String {
        let failure = self.status.filter(|status| !status.success());
        let messages = String::from_utf8_lossy(&self.messages);
        let lines = messages.lines().map(str::trim).filter(|line| !line.is_empty());
        let said: String = lines.take(2).map(|line| format!(": {line:.300}")).collect();
        format!("({}){said}", failure.map_or("no output".into(), |status| status.to_string()))
    }
}

impl fmt::Display for Llc {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LLVM {} ({})", self.major, self.path.display())
    }
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"coxa-llvm".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) }).ok_or_else(io::Error::last_os_error)
}

fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::{Cache, Entry, Key};

    fn module(text: &str, output: Output, flags: &[&str]) -> LlvmModule {
        LlvmModule {
            text: text.into(),
            has_small_functions: false,
            output,
            flags: flags.iter().map(|&flag| flag.into()).collect(),
        }
    }

    #[test]
    fn the_compilers_complaint_is_passed_on() {
        let error = Llc::find().unwrap().compile(&module("nonsense", Output::Object, &[]), None);
        let error = error.unwrap_err().to_string();
        assert!(error.contains("exit status: 1") && error.contains("expected top-level entity"), "{error}");
    }

    #[test]
    fn a_compiler_that_reaches_its_time_limit_is_known_by_its_status() {
        let mut endless = Command::new(child::SHELL);
        endless.args(["-c", "while :; do :; done"]);
        assert!(child::hit_time_limit(child::run(&mut child::with_time_limit(endless, 1)).unwrap().unwrap()));
    }

    #[test]
    fn other_devices_get_text() {
        let text = "target triple = \"nvptx64-nvidia-cuda\"\ndefine ptx_kernel void @k() {\n ret void\n}";
        let ptx = Llc::find().unwrap().compile(&module(text, Output::Assembly, &["-mcpu=sm_80"]), None);
        assert!(String::from_utf8(ptx.unwrap()).unwrap().contains(".target sm_80"));
    }

    #[test]
    fn a_full_cache_does_not_stop_a_compilation() {
        let folder = coxa_testkit::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o700)).unwrap();
        let entry = Entry { label: String::new(), metadata: (), code: Vec::new() };
        let mut pending = Cache::at(Some(folder.path().into())).claim(Key::of(1)).ok().unwrap();
        pending.start(Key::of(1), &entry).unwrap();
        // A file that is open only for reading refuses writes, as a full disk does.
        let unwritable = folder.path().join("full");
        std::fs::write(&unwritable, "").unwrap();
        pending.output = File::open(unwritable).unwrap();
        let empty = module("define void @f() {\n ret void\n}", Output::Object, &[]);
        assert!(Llc::find().unwrap().compile(&empty, Some(&pending)).is_ok());
    }
}
