//! The subcommands, a file each.

mod completions;
mod env;
mod info;
mod run;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program with Coxa as its HIP runtime
    Run(run::Run),
    /// Show the devices and tools found, and how to get what is missing
    Info(info::Info),
    /// Print the variables that `run` sets, for programs that something else starts
    Env(env::Env),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Info(command) => command.execute(),
            Self::Env(command) => command.execute(),
            Self::Completions(command) => command.execute(),
        }
    }
}
