//! `coxa inspect`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use coxa_compile::{Driver, ptx};
use coxa_object::{CodeObject, Entry, FatBinary, Kernel, ObjectError};
use coxa_runtime::display_name;

use crate::device_code::{Selection, fat_binaries, map_in_parallel, progress_bar};
use crate::emit::{Format, parse_block, parse_capability};

const EXAMPLES: &str = "\
The exit status is 1 if anything selected cannot run.

Examples:
  coxa inspect ./program
  coxa inspect --quiet /opt/rocm/lib/librocsparse.so
  coxa inspect --gfx gfx1100 --kernel gemm --emit asm ./program";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// Print each kernel in this form, instead of listing it
    #[arg(long, value_enum, value_name = "FORM")]
    emit: Option<Format>,

    /// Print the code for launches with this block size, such as 256 or 16x16, instead of for any launch
    #[arg(long, value_name = "SIZE", value_parser = parse_block, requires = "emit")]
    block: Option<[u32; 3]>,

    /// Print the PTX for GPUs of this compute capability, such as 8.0, instead of for any
    #[arg(long, value_name = "VERSION", value_parser = parse_capability, requires = "emit")]
    capability: Option<u32>,

    /// List only what cannot run, and the totals
    #[arg(long, short, conflicts_with = "emit")]
    quiet: bool,

    #[command(flatten)]
    selection: Selection,

    /// A program, shared library, object file, offload bundle, kpack archive or code object
    file: PathBuf,
}

#[derive(Default)]
struct Tally {
    /// By target: how many kernels can run, and how many there are.
    kernels: BTreeMap<String, (usize, usize)>,
    unusable_containers: usize,
}

impl Inspect {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        ensure!(
            self.block.is_none() || self.emit.is_some_and(Format::depends_on_block),
            "--block needs --emit passes, llvm, ptx or ptx-passes, since the other forms are the same for any block"
        );
        ensure!(
            self.capability.is_none() || matches!(self.emit, Some(Format::Ptx | Format::PtxPasses)),
            "--capability needs --emit ptx or ptx-passes"
        );
        let containers = fat_binaries(&self.file)?;
        let progress = progress_bar("fat binaries");
        progress.set_length(containers.len() as u64);
        let mut tally = Tally::default();
        for (index, container) in containers.iter().enumerate() {
            let location =
                if containers.len() > 1 { format!(", fat binary {}", index + 1) } else { String::new() };
            let location = format!("{}{location}", self.file.display());
            let mut text = Vec::new();
            let outcome = self.inspect_container(container, &location, &mut tally, &mut text);
            progress.suspend(|| {
                if let Err(error) = outcome {
                    tally.unusable_containers += 1;
                    eprintln!("coxa: error: {location}: {error}");
                }
                io::stdout().write_all(&text)
            })?;
            progress.inc(1);
        }
        drop(progress);
        self.conclude(&tally)
    }

    fn inspect_container(
        &self,
        container: &FatBinary,
        location: &str,
        tally: &mut Tally,
        text: &mut Vec<u8>,
    ) -> anyhow::Result<()> {
        let device = self.selection.gfx.unwrap_or_else(|| coxa_runtime::preferred_target(&[]).into());
        let entries = match self.selection.gfx {
            Some(target) => vec![coxa_rtc::code_in(container, target)?],
            None => {
                let bundle = container.whole()?;
                // It is an error if no device could run any of it.
                if bundle.spirv_for(device).is_none() {
                    bundle.choose(device)?;
                }
                bundle.entries().to_vec()
            }
        };
        let mut outcome: Result<(), ObjectError> = Ok(());
        for entry in &entries {
            let needs_building = entry.is_spirv() || entry.is_bitcode();
            let built =
                if needs_building { coxa_rtc::build_entry(entry, device.target) } else { Ok(entry.clone()) };
            match built.and_then(|entry| entry.load()) {
                Ok(object) => self.inspect_object(&Arc::new(object), entry, location, tally, text)?,
                // The runtime never picks such an entry while the bundle has another.
                Err(error) if entry.target().is_none() && entries.len() > 1 => {
                    writeln!(text, "{location}, {}: passed over: {error}", entry.name())?
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        Ok(outcome?)
    }

    fn inspect_object(
        &self,
        object: &Arc<CodeObject>,
        entry: &Entry,
        location: &str,
        tally: &mut Tally,
        text: &mut Vec<u8>,
    ) -> io::Result<()> {
        let indexes = self.selection.kernels(object);
        let driver = Driver::uncached();
        let results = map_in_parallel(&indexes, |&index| {
            let translation = driver.translation(object, index);
            match self.emit {
                Some(format) => format.of_kernel(&translation, self.block, self.capability),
                None => Ok(translation.check().map(|()| describe(translation.kernel()))?),
            }
        });
        let (runnable, all) = tally.kernels.entry(entry.name().into()).or_default();
        *runnable += results.iter().flatten().count();
        *all += results.len();

        let comment = self.emit.map_or("", |form| if form == Format::Ptx { "// " } else { "; " });
        let mut modules = Vec::new();
        let mut shown =
            indexes.iter().zip(results).filter(|(_, result)| !self.quiet || result.is_err()).peekable();
        if shown.peek().is_some() {
            writeln!(text, "{comment}{location}, {}, code object v{}", entry.name(), object.version())?;
        }
        for (&index, result) in shown {
            let name = display_name(&object.kernels()[index].name);
            match (result, self.emit) {
                (Ok(module), Some(Format::Ptx)) => modules.push(module),
                (Ok(listing), Some(_)) => writeln!(text, "\n; {name}\n{listing}")?,
                (Ok(description), None) => writeln!(text, "  can run     {name}\n{:14}{description}", "")?,
                (Err(error), _) => {
                    writeln!(text, "{comment}  CANNOT RUN  {name}\n{comment}{:14}{error}", "")?
                }
            }
        }
        write!(text, "{}", ptx::join_modules(&modules))
    }

    fn conclude(&self, tally: &Tally) -> anyhow::Result<ExitCode> {
        if let (Some(text), 0) = (&self.selection.kernel, tally.unusable_containers) {
            ensure!(tally.kernels.values().any(|&(_, all)| all > 0), "no kernel's name contains `{text}`");
        }
        for (target, (runnable, all)) in tally.kernels.iter().filter(|_| self.emit.is_none()) {
            writeln!(io::stdout(), "{target}: {runnable} of {all} kernels can run")?;
        }
        let can_all_run = tally.kernels.values().all(|(runnable, all)| runnable == all);
        Ok(if can_all_run && tally.unusable_containers == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn describe(kernel: &Kernel) -> String {
    let descriptor = &kernel.descriptor;
    format!(
        "wave{}, up to {} threads; bytes: {} code, {} shared, {} scratch per thread",
        descriptor.wave_size().lanes(),
        kernel.max_workgroup_size,
        kernel.code_size,
        descriptor.static_lds_bytes(),
        descriptor.scratch_bytes_per_lane(),
    )
}
