//! `coxa run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::environment::{self, Variables};
use crate::options::RuntimeOptions;

const EXAMPLES: &str = "\
Examples:
  coxa run ./program --its-own-option
  coxa run --gfx gfx1100 --engine compile python3 -m pytest
  coxa run --devices 2 mpirun -n 2 ./solver";

/// The statuses that shells give to a command that they cannot start.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    options: RuntimeOptions,

    /// The program and its arguments; Coxa's options end here
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        self.execute_with(Variables::new())
    }

    /// Replaces this process, so that the program's streams, signals and exit status are its own.
    pub fn execute_with(self, extra: Variables) -> anyhow::Result<ExitCode> {
        let variables = environment::for_programs(&self.options)?;
        let error =
            Command::new(&self.command[0]).args(&self.command[1..]).envs(variables).envs(extra).exec();

        let program = Path::new(&self.command[0]);
        let is_missing = error.kind() == ErrorKind::NotFound;
        let is_here = program.parent() == Some(Path::new("")) && program.is_file();
        let hint = if is_missing && is_here {
            format!("; did you mean ./{}?", program.display())
        } else {
            String::new()
        };
        eprintln!("coxa: error: cannot run {}: {error}{hint}", program.display());
        Ok(ExitCode::from(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE }))
    }
}
