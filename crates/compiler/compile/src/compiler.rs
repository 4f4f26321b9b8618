//! The compiler process. It reads and writes files rather than pipes, so it can outlive the program.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use object::Object;

use crate::orphan::Part;
use crate::search;

/// Beyond this much text, LLVM's optimising register allocator takes minutes and gigabytes.
const MAX_OPTIMIZED_BYTES: usize = 8 << 20;

/// Without this, LLVM's CodeGenPrepare starts a function again after each change, unless it has 10,000 blocks.
const LINEAR_PREPARATION: &str = "-cgpp-huge-func=0";

/// Makes an object file say how much stack each function needs.
pub(crate) const STACK_SIZES: &str = "-stack-size-section";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CompileError(pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// A relocatable ELF file.
    Object,
    /// Text, such as PTX.
    Assembly,
}

impl Output {
    /// An ELF file ends with its section headers, so one that was cut short does not parse.
    pub(crate) fn is_whole(self, bytes: &[u8]) -> bool {
        match self {
            Self::Object => object::File::parse(bytes).is_ok_and(|file| file.sections().next().is_some()),
            Self::Assembly => bytes.ends_with(b"\n"),
        }
    }
}

/// An `llc`, or a `clang` standing in for one.
#[derive(Clone, Debug)]
pub struct Compiler {
    pub(crate) path: PathBuf,
    pub(crate) major: u32,
}

impl Compiler {
    /// `COXA_LLC`, else the newest `llc` from LLVM 19 on, else such a `clang`. It looks only once.
    pub fn find() -> Result<&'static Self, CompileError> {
        static FOUND: OnceLock<Result<Compiler, CompileError>> = OnceLock::new();
        FOUND.get_or_init(search::find).as_ref().map_err(Clone::clone)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn major(&self) -> u32 {
        self.major
    }

    /// A command for the `lld` of the same release, since an older one may not know the objects.
    pub fn linker(&self) -> Result<Command, CompileError> {
        let major = self.major;
        let beside = self.path.canonicalize().map(|path| path.with_file_name("ld.lld"));
        let folders: Vec<PathBuf> =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let named = |name: String| folders.iter().map(move |folder| folder.join(&name));
        let mut paths = beside
            .into_iter()
            .chain([format!("ld.lld-{major}"), "ld.lld".into()].into_iter().flat_map(named));
        let found = paths.find(|path| path.is_absolute() && path.is_file());
        found.map(|path| child_command(&path)).ok_or_else(|| {
            CompileError(format!("no ld.lld was found; install it, as `apt install lld-{major}` does"))
        })
    }

    /// Runs the code generator, and no IR passes, on a module that names its own triple and features.
    /// `flags` are `llc`'s, such as `-mcpu=sm_80`.
    pub fn compile(&self, text: &str, output: Output, flags: &[&str]) -> Result<Vec<u8>, CompileError> {
        self.compile_into(text, output, flags, None)
    }

    /// The child writes to `part`, which must be empty, if there is one.
    pub(crate) fn compile_into(
        &self,
        text: &str,
        output: Output,
        flags: &[&str],
        part: Option<&Part>,
    ) -> Result<Vec<u8>, CompileError> {
        let run = || -> io::Result<_> {
            let (mut input, messages) = (memory_file()?, memory_file()?);
            let result = part.map_or_else(memory_file, |part| part.file.try_clone())?;
            input.write_all(text.as_bytes())?;
            input.rewind()?;
            let mut command = self.command(text, output, flags);
            if let Some(part) = part {
                command = part.summing(&command);
            }
            command.stdin(input).stdout(result.try_clone()?).stderr(messages.try_clone()?);
            // A program that ignores or handles SIGCHLD takes the status away. The wait still ends with the child.
            let status = command.spawn()?.wait().ok();
            Ok((status, contents(&result)?, contents(&messages)?))
        };
        let (status, bytes, messages) = run()
            .map_err(|error| CompileError(format!("{} could not be run: {error}", self.path.display())))?;
        let succeeded =
            status.map_or(output == Output::Object || messages.is_empty(), |status| status.success());
        if succeeded && output.is_whole(&bytes) {
            return Ok(bytes);
        }
        let messages = String::from_utf8_lossy(&messages);
        let said = messages
            .lines()
            .filter(|line| !line.trim().is_empty())
            .take(2)
            .map(|line| format!(": {:.300}", line.trim()));
        let ended =
            status.filter(|status| !status.success()).map_or("no output".into(), |status| status.to_string());
        Err(CompileError(format!(
            "{} failed ({ended}){}. Unless it lacked memory or disk, this is a bug in Coxa or LLVM: please report this \
             message, with the output of `coxa info` and the file that holds the kernel",
            self.path.display(),
            said.collect::<String>()
        )))
    }

    fn command(&self, text: &str, output: Output, flags: &[&str]) -> Command {
        let mut command = child_command(&self.path);
        let flags = flags.iter().chain([&LINEAR_PREPARATION]);
        let level = if text.len() > MAX_OPTIMIZED_BYTES { "-O0" } else { "-O2" };
        if !self.path.file_name().is_some_and(|name| name.to_string_lossy().contains("clang")) {
            let kind = if output == Output::Object { "-filetype=obj" } else { "-filetype=asm" };
            command.args([level, kind, "-relocation-model=pic", "-o", "-", "-"]).args(flags);
            return command;
        }
        command.args(["-cc1", if output == Output::Object { "-emit-obj" } else { "-S" }]);
        command.args([level, "-disable-llvm-passes", "-mrelocation-model", "pic", "-pic-level", "2"]);
        if let Some(triple) =
            text.split_once("target triple = \"").and_then(|(_, rest)| rest.split('"').next())
        {
            command.args(["-triple", triple]);
        }
        for flag in flags {
            match flag.split_once('=') {
                Some(("-mcpu", name)) => command.args(["-target-cpu", name]),
                Some(("-mattr", list)) => {
                    command.args(list.split(',').flat_map(|name| ["-target-feature", name]))
                }
                None if *flag == STACK_SIZES => command.arg("-fstack-size-section"),
                _ => command.args(["-mllvm", flag]),
            };
        }
        command.args(["-x", "ir", "-o", "-", "-"]);
        command
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LLVM {} ({})", self.major, self.path.display())
    }
}

/// A command that loads none of the program's libraries, and that the terminal's Ctrl-C does not reach.
pub(crate) fn child_command(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.env_remove("LD_AUDIT").env_remove("LD_PRELOAD").process_group(0);
    command
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"coxa-llvm".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) }).ok_or_else(io::Error::last_os_error)
}

pub(crate) fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
