//! The `coxa` command.

mod commands;
mod counts;
mod coverage;
mod device_code;
mod emit;
mod environment;
mod hip;
mod missing;
mod options;
mod overlay;
mod profile;
mod report;
mod selftest;
mod supervise;
mod table;
mod unpack;
mod upgrades;
mod validation;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

const EXAMPLES: &str = "\
Examples:
  coxa run ./program                       run a HIP program on the CPU
  coxa run --gfx gfx1100 python3 train.py  the same for Python, as a Radeon RX 7900
  coxa check ./program                     find its memory errors and races
  coxa debug -- ./program                  stop in its kernels, with gdb
  coxa inspect librocrand.so               see whether every kernel in a file can run
  eval \"$(coxa env)\"                       use Coxa for everything that this shell starts";

/// Runs HIP programs without an AMD GPU
#[derive(Parser)]
#[command(name = "coxa", version, after_help = format!("{}\n\n{EXAMPLES}", options::variables_help()))]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    if let Some((variable, folder)) = environment::carried_llvm() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(variable, folder) };
    }
    execute().unwrap_or_else(|error| {
        // A broken pipe only means that a reader such as `head` has stopped.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("coxa: error: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn execute() -> anyhow::Result<ExitCode> {
    let matches = Arguments::command().get_matches();
    let command = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    validation::warn_of_misspelt_variables();
    if let Some((_, subcommand)) = matches.subcommand().filter(|_| command.depends_on_settings()) {
        validation::check_settings(subcommand)?;
    }
    command.execute()
}
