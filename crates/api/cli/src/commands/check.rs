//! `coxa check`.

use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use coxa_check::record::{self, Kind};
use coxa_host::settings::{CHECK_FOLDER, CHECK_KERNELS, CHECK_KINDS};

use super::run::Run;
use crate::report::{self, Records, Service, Suppressions, kinds_named};
use crate::supervise::{OutputFile, RecordFolder, exit_code};

const EXAMPLES: &str = "\
Examples:
  coxa check ./program                     build with -g to get source lines
  coxa check --only memory,races ./program
  coxa check --also nan --kernel softmax ./program
  coxa check --report findings.sarif --suppressions known.txt python3 train.py";

const OPENMP_POOL_LIMIT: &str = "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD";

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
        let folder = RecordFolder::new("check", &self.run.options)?;
        let suppressions = Arc::new(Suppressions::read(&self.suppressions)?);
        let sarif = self.report.as_deref().map(OutputFile::open).transpose()?;
        let kinds = if self.only.is_empty() { Kind::by_default().collect() } else { self.only.concat() };
        let names: Vec<&str> =
            kinds.iter().chain(self.also.iter().flatten()).map(|kind| kind.name()).collect();

        let variables = [
            (CHECK_FOLDER.variable(), Some(folder.path.clone().into())),
            // LLVM's OpenMP runtime would reuse small allocations, which hides their first state and their end.
            (OPENMP_POOL_LIMIT, std::env::var_os(OPENMP_POOL_LIMIT).or(Some("0".into()))),
            (CHECK_KINDS.variable(), Some(names.join(",").into())),
            (
                CHECK_KERNELS.variable(),
                (!self.kernel.is_empty()).then(|| record::write_list(&self.kernel).into()),
            ),
        ];
        let service = Service::start(&folder.path, suppressions.clone());
        let status = match self.run.supervise(&variables)? {
            Ok(status) => status,
            Err(code) => return Ok(code),
        };

        let records = Records::read(&folder)?;
        let (reports, suppressed) = report::gather(service.left_of(&records.findings), &suppressions);
        let mut text = report::text(&reports, suppressed);
        if let Some(signal) = status.signal() {
            text +=
                &format!("coxa: the program was ended by signal {signal}, so leaks were not looked for\n");
        }
        text.extend(
            records.losses.iter().map(|loss| format!("coxa: error: findings may be missing: {loss}\n")),
        );
        io::stderr().write_all((text + &report::tally(&records)).as_bytes())?;
        if let Some(file) = sarif {
            // The file also has those that a test runner has shown.
            let all = records.findings.into_iter().map(|found| (found.finding, found.count)).collect();
            let all = service.has_shown_any().then(|| report::gather(all, &suppressions).0);
            file.write(&serde_json::to_vec_pretty(&report::sarif(
                all.as_ref().unwrap_or(&reports),
                &records.losses,
            ))?)?;
        }
        Ok(exit_code(status, !reports.is_empty() || !records.losses.is_empty()))
    }
}
