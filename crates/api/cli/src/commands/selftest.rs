//! `coxa selftest`.

use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, ensure};
use coxa_compile::llvm::Llc;
use coxa_host::settings::{self, Named};

use crate::environment;
use crate::hip::Hip;
use crate::options::RuntimeOptions;
use crate::selftest::{Bench, CHECKS};
use crate::unpack::Installation;

const EXAMPLES: &str = "\
Examples:
  coxa selftest --device amd > report.txt
  HIP_VISIBLE_DEVICES=1 coxa selftest --device amd --faults";

/// A check takes about a second. One that hangs must not stop the report.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// What the child that lists the devices is asked for.
const DEVICES: &str = "devices";
/// The status of a child whose check did not apply, as in Automake.
const SKIPPED: u8 = 77;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Selftest {
    /// Also make one kernel trap and one fault; the driver logs that, and may reset the GPU
    #[arg(long)]
    faults: bool,

    /// Runs one check in this process, so that a crash or a hang is that check's alone.
    #[arg(long, hide = true)]
    only: Option<String>,

    #[command(flatten)]
    options: RuntimeOptions,
}

/// The status is `None` if the child ran out of time.
struct Ended {
    status: Option<ExitStatus>,
    output: String,
}

impl Selftest {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        if let Some(name) = &self.only {
            return run_one(name);
        }
        ensure!(self.options.serves_hip(), "the checks call Coxa's HIP runtime, so --hsa needs --device amd");
        let output = &mut io::stdout().lock();
        let system = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let (version, device) = (env!("CARGO_PKG_VERSION"), self.options.device().name());
        writeln!(output, "Coxa {version}, self-test of the `{device}` device\n\nLinux {}", system.trim())?;
        writeln!(output, "{}", Llc::find().map_or_else(|error| format!("no LLVM: {error}"), Llc::to_string))?;
        let devices = self.run_child(DEVICES)?;
        writeln!(output, "{}", devices.output)?;
        ensure!(devices.status.is_some_and(|it| it.success()), "there is no device to test");

        let mut failures = 0;
        for check in CHECKS {
            if check.is_fault && !self.faults {
                writeln!(output, "{:<8}{}: it needs --faults", "skipped", check.name)?;
                continue;
            }
            let start = Instant::now();
            let Ended { status, output: said } = self.run_child(check.name)?;
            let (verdict, note) = match status {
                Some(status) if status.success() => ("ok", format!("{:.1} s", start.elapsed().as_secs_f64())),
                Some(status) if status.code() == Some(SKIPPED.into()) => {
                    ("skipped", said.lines().last().unwrap_or_default().into())
                }
                Some(status) => ("FAILED", status.to_string()),
                None => ("FAILED", format!("it had not ended after {} s", TIME_LIMIT.as_secs())),
            };
            failures += usize::from(verdict == "FAILED");
            writeln!(output, "{verdict:<8}{}: {note}", check.name)?;
            said.lines()
                .filter(|_| verdict != "skipped")
                .try_for_each(|line| writeln!(output, "{:10}{line}", ""))?;
        }
        writeln!(
            output,
            "\n{failures} failed. Please send all of this to Coxa's issue tracker, even if none did."
        )?;
        Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn run_child(&self, name: &str) -> anyhow::Result<Ended> {
        let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["selftest", "--only", name]).envs(environment::for_programs(&self.options, None)?);
        // Some checks fail on purpose.
        command.env_remove(settings::STRICT.variable());
        let mut child = command.stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
        let start = Instant::now();
        while child.try_wait()?.is_none() && start.elapsed() < TIME_LIMIT {
            thread::sleep(Duration::from_millis(10));
        }
        let status = child.try_wait()?;
        // It is not waited for, since a process that is stuck in the driver may never end.
        child.kill()?;
        let mut output = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut output))?;
        Ok(Ended { status, output: String::from_utf8_lossy(&output).into_owned() })
    }
}

fn run_one(name: &str) -> anyhow::Result<ExitCode> {
    let hip = Hip::open(&Installation::unpack()?)?;
    if name == DEVICES {
        let devices = hip.devices();
        let maps = String::from_utf8_lossy(&fs::read("/proc/self/maps")?).into_owned();
        let library = maps
            .lines()
            .find(|line| line.contains("libhsa-runtime64"))
            .and_then(|line| line.rsplit('/').next());
        let own = if settings::OWN_HSA.value() { ", which is Coxa's own and no card's" } else { "" };
        library.inspect(|name| println!("{name}{own}"));
        devices?.iter().enumerate().for_each(|(index, device)| println!("device {index}: {device}"));
        return Ok(ExitCode::SUCCESS);
    }
    let check = CHECKS.iter().find(|check| check.name == name).context("there is no such check")?;
    let Some(reason) = (check.run)(&Bench::new(hip)?)? else { return Ok(ExitCode::SUCCESS) };
    println!("{reason}");
    Ok(SKIPPED.into())
}
