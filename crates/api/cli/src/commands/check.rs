//! `coxa check`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, ensure};
use coxa_check::record::{self, Kind};
use coxa_host::settings::{CHECK_FOLDER, CHECK_KERNELS, CHECK_KINDS, DeviceKind};

use super::run::Run;
use crate::report::{self, Records, Suppressions, kinds_named};

const EXAMPLES: &str = "\
Examples:
  coxa check ./program                     build with -g to get source lines
  coxa check --only memory,races ./program
  coxa check --also nan --kernel softmax ./program
  coxa check --report findings.sarif --suppressions known.txt python3 train.py";

/// As in a shell, a program that a signal ends has this status plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// The checks to make, with commas between: memory, uninitialized, races, wait, api, or the kinds that reports name
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kinds_named)]
    only: Vec<Vec<Kind>>,

    /// More checks to make, such as nan, which is off unless asked for
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = kinds_named)]
    also: Vec<Vec<Kind>>,

    /// Check only the kernels that have this text in their names; it can be given more than once
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    kernel: Vec<String>,

    /// Also write the findings as SARIF
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// A file of findings to leave out, with a kind and a pattern on each line
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,

    #[command(flatten)]
    run: Run,
}

impl Check {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let device = self.run.options.device();
        ensure!(device == DeviceKind::Cpu, "`coxa check` runs on the CPU, not on `{device}`");
        ensure!(!self.run.options.serves_hsa(), "`coxa check` does not work with --hsa");
        let suppressions = Suppressions::read(&self.suppressions)?;
        let mut command = self.run.command()?;
        // Created before the program starts, so that a bad path does not waste the run.
        let create =
            |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
        let sarif = self.report.as_ref().map(create).transpose()?;
        let folder = tempfile::Builder::new()
            .prefix("coxa-check")
            .tempdir()
            .context("cannot make a temporary folder")?;
        Records::prepare(folder.path())?;
        let kinds = if self.only.is_empty() { Kind::by_default().collect() } else { self.only.concat() };
        let names: Vec<&str> =
            kinds.iter().chain(self.also.iter().flatten()).map(|kind| kind.name()).collect();

        command
            .env(CHECK_FOLDER.variable(), std::path::absolute(folder.path())?)
            .env(CHECK_KINDS.variable(), names.join(","))
            .env_remove(CHECK_KERNELS.variable())
            .envs(
                (!self.kernel.is_empty())
                    .then(|| (CHECK_KERNELS.variable(), record::write_list(&self.kernel))),
            );
        let status = match command.spawn() {
            Ok(child) => wait(child)?,
            Err(error) => return Ok(self.run.explain_failure(&error)),
        };

        let mut records = Records::read(folder.path())?;
        let (reports, suppressed) = report::gather(std::mem::take(&mut records.findings), &suppressions);
        let mut text = report::text(&reports, suppressed);
        if let Some(signal) = status.signal() {
            text +=
                &format!("coxa: the program was ended by signal {signal}, so leaks were not looked for\n");
        }
        text.extend(
            records.losses.iter().map(|loss| format!("coxa: error: findings may be missing: {loss}\n")),
        );
        io::stderr().write_all((text + &report::tally(&records)).as_bytes())?;
        if let Some(mut file) = sarif {
            let json = serde_json::to_vec_pretty(&report::sarif(&reports, &records.losses))?;
            file.write_all(&json).context("cannot write the report")?;
        }
        Ok(match status.code().unwrap_or_else(|| SIGNAL_STATUS_BASE + status.signal().unwrap_or(0)) {
            0 => u8::from(!reports.is_empty() || !records.losses.is_empty()).into(),
            code => (code as u8).into(),
        })
    }
}

/// Forwards a request to stop to the child, so that this process lives to report what was found until then.
fn wait(mut child: Child) -> io::Result<ExitStatus> {
    static CHILD: AtomicI32 = AtomicI32::new(0);
    extern "C" fn forward(signal: i32) {
        // SAFETY: it only sends a signal, to this command's own child.
        unsafe { libc::kill(CHILD.load(Relaxed), signal) };
    }
    let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
    CHILD.store(child.id() as i32, Relaxed);
    // SAFETY: the handler is async-signal-safe.
    let previous = signals.map(|signal| unsafe { libc::signal(signal, forward as *const () as usize) });
    let status = child.wait();
    for (signal, handler) in signals.into_iter().zip(previous) {
        // SAFETY: this is the handler that was there.
        unsafe { libc::signal(signal, handler) };
    }
    status
}
