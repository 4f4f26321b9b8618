//! `coxa run`.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Context;
use coxa_host::settings;
use coxa_isa::Target;
use coxa_runtime::preferred_target;
use tempfile::NamedTempFile;

use crate::device_code::fat_binaries;
use crate::environment;
use crate::options::RuntimeOptions;
use crate::supervise::{self, exit_code};

const EXAMPLES: &str = "\
Examples:
  coxa run ./program --its-own-option
  coxa run --strict --timeout 60 ctest
  coxa run --gfx gfx1100 --engine compile python3 -m pytest
  coxa run --devices 2 mpirun -n 2 ./solver";

/// The statuses that shells give to a command that they cannot start.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    pub options: RuntimeOptions,

    /// The program and its arguments; Coxa's options end here
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    /// Replaces this process, so that the program's streams, signals and exit status are its own.
    /// Only `--strict` has it stay, to hear of a failure in any of the program's processes.
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        // gdb starts its program through this command, and must find it in the same process.
        if self.judges_failures() && settings::DEBUG_FOLDER.value().is_none() {
            return Ok(self.outlive(self.command()?)?.map_or_else(|code| code, |it| exit_code(it, false)));
        }
        Ok(self.explain_failure(&self.command()?.exec()))
    }

    /// Runs it to its end under a tool, with these variables set or removed. If it cannot start, this says why and gives
    /// the status for that.
    pub fn supervise(
        &self,
        variables: &[(&str, Option<OsString>)],
    ) -> anyhow::Result<Result<ExitStatus, ExitCode>> {
        let mut command = self.command()?;
        let others = supervise::tool_variables().map(|name| (name, None));
        for (name, value) in others.iter().chain(variables) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        self.outlive(command)
    }

    /// Whether `--strict` is this command's to enforce, and not that of one which started it.
    fn judges_failures(&self) -> bool {
        self.options.value(&settings::STRICT) && settings::STRICT_FLAG.value().is_none()
    }

    fn outlive(&self, mut command: Command) -> anyhow::Result<Result<ExitStatus, ExitCode>> {
        let flag = self.judges_failures().then(|| NamedTempFile::with_prefix("coxa-strict")).transpose();
        let flag = flag.context("cannot make a temporary file for --strict")?;
        command.envs(flag.as_ref().map(|flag| (settings::STRICT_FLAG.variable(), flag.path())));
        let status = match command.spawn() {
            Ok(child) => supervise::wait(child)?,
            Err(error) => return Ok(Err(self.explain_failure(&error))),
        };
        if let Some(flag) = flag.filter(|_| status.success())
            && flag.as_file().metadata()?.len() > 0
        {
            eprintln!(
                "coxa: error: work on the device failed in a process that the program started, so --strict makes the exit status 1"
            );
            return Ok(Ok(ExitStatus::from_raw(1 << 8)));
        }
        Ok(Ok(status))
    }

    /// The program and its arguments, for a title.
    pub fn text(&self) -> String {
        self.command.join(" ".as_ref()).to_string_lossy().into_owned()
    }

    fn command(&self) -> anyhow::Result<Command> {
        let mut command = Command::new(&self.command[0]);
        let program = which::which(&self.command[0]).ok();
        command.args(&self.command[1..]).envs(environment::for_programs(&self.options, program.as_deref())?);
        let target = program.and_then(|program| self.program_target(&program));
        command.envs(target.map(|target| (settings::PROGRAM_GFX.variable(), target.name())));
        Ok(command)
    }

    /// The processor that the program will report. Its libraries and the tools that it starts should agree, though
    /// they may ask before its code is registered, or in another process.
    fn program_target(&self, program: &Path) -> Option<Target> {
        if self.options.serves_hsa() || self.options.value(&settings::GFX).is_some() {
            return None;
        }
        let targets = fat_binaries(program).ok()?.last()?.targets();
        (!targets.is_empty()).then(|| preferred_target(&targets))
    }

    /// Says why the program could not be started.
    fn explain_failure(&self, error: &io::Error) -> ExitCode {
        let program = Path::new(&self.command[0]);
        let is_missing = error.kind() == ErrorKind::NotFound;
        let is_here = program.parent() == Some(Path::new("")) && program.is_file();
        let hint = if is_missing && is_here {
            format!("; did you mean ./{}?", program.display())
        } else {
            String::new()
        };
        eprintln!("coxa: error: cannot run {}: {error}{hint}", program.display());
        ExitCode::from(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE })
    }
}
