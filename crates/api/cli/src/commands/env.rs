//! `coxa env`.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use crate::environment;
use crate::options::RuntimeOptions;

const EXAMPLES: &str = "\
Examples:
  eval \"$(coxa env --gfx gfx1100)\"
  coxa env --format fish | source
  coxa env --format plain >> \"$GITHUB_ENV\"";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Env {
    #[arg(long, value_enum, default_value_t = Format::Sh)]
    format: Format,

    #[command(flatten)]
    options: RuntimeOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Exports for sh, bash and zsh
    Sh,
    /// Exports for fish
    Fish,
    /// NAME=value lines with no quoting, for CI systems and container tools
    Plain,
}

impl Env {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let mut output = io::stdout().lock();
        for (name, value) in environment::for_programs(&self.options, None)? {
            let (start, end) = match self.format {
                Format::Sh => (format!("export {name}='"), "';\n"),
                Format::Fish => (format!("set -gx {name} '"), "';\n"),
                Format::Plain => (format!("{name}="), "\n"),
            };
            output.write_all(start.as_bytes())?;
            for byte in value.as_bytes() {
                output.write_all(match (self.format, byte) {
                    (Format::Sh | Format::Fish, b'\'') => br"'\''",
                    (Format::Fish, b'\\') => br"\\",
                    _ => std::slice::from_ref(byte),
                })?;
            }
            output.write_all(end.as_bytes())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
