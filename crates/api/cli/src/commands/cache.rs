//! `coxa cache`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use coxa_runtime::display_name;
use indicatif::HumanBytes;

#[derive(clap::Args)]
#[command(after_help = "COXA_CACHE moves the cache. It can be cleared at any time, even while programs run.")]
pub struct Cache {
    #[arg(value_enum, default_value_t = Action::Show)]
    action: Action,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Print its folder and size
    Show,
    /// Print each entry too
    List,
    /// Delete every entry
    Clear,
}

impl Cache {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let cache = coxa_compile::Cache::from_environment();
        let folder = cache.folder().context("there is no cache folder; set COXA_CACHE")?.display();
        if let Some(reason) = cache.distrust_reason() {
            eprintln!("coxa: warning: {reason}");
        }
        let mut output = io::stdout().lock();
        if self.action == Action::Clear {
            let count = cache.clear().with_context(|| format!("cannot clear {folder}"))?;
            writeln!(output, "Deleted {count} entries from {folder}")?;
            return Ok(ExitCode::SUCCESS);
        }
        let entries = cache.entries();
        for entry in entries.iter().filter(|_| self.action == Action::List) {
            writeln!(output, "{:>11}  {}", HumanBytes(entry.bytes).to_string(), display_name(&entry.label))?;
        }
        let bytes = HumanBytes(entries.iter().map(|entry| entry.bytes).sum());
        writeln!(output, "{} entries, {bytes}, in {folder}", entries.len())?;
        Ok(ExitCode::SUCCESS)
    }
}
