//! The subcommands, a file each.

mod cache;
mod check;
mod completions;
mod cover;
mod debug;
mod env;
mod info;
mod inspect;
mod precompile;
mod profile;
mod retarget;
mod run;
mod selftest;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a program with Coxa as its HIP runtime
    Run(run::Run),
    /// Run a program on the CPU, and report its memory errors, uninitialised values and races
    Check(check::Check),
    /// Run a program on the CPU, and write the coverage of its device code
    Cover(cover::Cover),
    /// Run a program on the CPU, and count what each line of its kernels does
    Profile(profile::Profile),
    /// Run a program on the CPU under gdb, which can then stop in its kernels
    Debug(debug::Debug),
    /// Show the devices and tools found, and how to get what is missing
    Info(info::Info),
    /// Run built-in kernels on a device, and print a report to send us
    Selftest(selftest::Selftest),
    /// Print the variables that `run` sets, for programs that something else starts
    Env(env::Env),
    /// List the targets and kernels in a file, and whether each can run
    Inspect(inspect::Inspect),
    /// Compile a file's kernels into the cache ahead of time
    Precompile(precompile::Precompile),
    /// Translate a code object or bundle for another AMD GPU
    Retarget(retarget::Retarget),
    /// Show or clear the cache of compiled kernels
    Cache(cache::Cache),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    /// Whether a wrong setting stops it. `cache` reads only a path, which cannot be wrong.
    pub fn depends_on_settings(&self) -> bool {
        !matches!(self, Self::Cache(_) | Self::Completions(_))
    }

    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Cover(command) => command.execute(),
            Self::Profile(command) => command.execute(),
            Self::Debug(command) => command.execute(),
            Self::Info(command) => command.execute(),
            Self::Selftest(command) => command.execute(),
            Self::Env(command) => command.execute(),
            Self::Inspect(command) => command.execute(),
            Self::Precompile(command) => command.execute(),
            Self::Retarget(command) => command.execute(),
            Self::Cache(command) => command.execute(),
            Self::Completions(command) => command.execute(),
        }
    }
}
