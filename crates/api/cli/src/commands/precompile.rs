//! `coxa precompile`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use coxa_compile::cpu::{Cpu, StripWidth};
use coxa_compile::llvm::Llc;
use coxa_compile::{Cache, Driver, Error, Hooks, LiftError};
use coxa_host::settings;
use coxa_object::CodeObject;
use coxa_runtime::{chosen_target, display_name};

use crate::device_code::{Selection, fat_binaries, map_in_parallel, progress_bar};

const EXAMPLES: &str = "\
Without --gfx it takes the code that `coxa run` would pick for these files together.

Examples:
  coxa precompile ./program
  coxa precompile --gfx gfx90a --kernel philox /usr/lib/x86_64-linux-gnu/librocrand.so.1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Precompile {
    #[command(flatten)]
    selection: Selection,

    /// Compile for `coxa run --whole-waves`
    #[arg(long)]
    whole_waves: bool,

    /// Programs, shared libraries, offload bundles, kpack archives or code objects
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn is_too_large(error: &Error) -> bool {
    matches!(error, Error::Lift(LiftError::TooLargeToJoin))
}

impl Precompile {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        Llc::find()?;
        let cache = Cache::from_environment();
        let folder = cache.folder().context("there is no cache folder; set COXA_CACHE")?;
        // A cache that cannot be written is silently skipped elsewhere, but here that would waste all the work.
        let writable = || -> anyhow::Result<()> {
            // What root compiles for an image, its users can read.
            coxa_host::private::create_folder(folder, 0o755)?;
            Ok(tempfile::tempfile_in(folder)?.write_all(b"?")?)
        };
        writable().with_context(|| {
            format!("cannot write to the cache in {}; COXA_CACHE moves it", folder.display())
        })?;

        let (kernels, unusable_count) = self.kernels()?;
        ensure!(!kernels.is_empty(), "there are no kernels to compile");
        let driver = Driver::new(cache.clone(), Hooks::default());
        let whole_waves = self.whole_waves || settings::WHOLE_WAVES.value();
        let backend = Cpu::generic(if whole_waves { StripWidth::WholeWave } else { StripWidth::Cheapest });
        let progress = progress_bar("kernels");
        progress.set_length(kernels.len() as u64);
        let results = map_in_parallel(&kernels, |(object, index)| {
            let translation = driver.translation(object, *index);
            let result = translation.cached_or_compile(&backend).map(drop);
            if let Err(error) = &result {
                let name = display_name(translation.name());
                progress.suspend(|| match is_too_large(error) {
                    true => {
                        eprintln!("coxa: {name} is too large to compile whole; a run compiles its hot blocks")
                    }
                    false => eprintln!("coxa: error: {name}: {error}"),
                });
            }
            progress.inc(1);
            result
        });
        drop(progress);

        let compiled = results.iter().flatten().count();
        writeln!(io::stdout(), "{compiled} of {} kernels are in {}", kernels.len(), folder.display())?;
        let has_failed =
            results.iter().any(|result| result.as_ref().is_err_and(|error| !is_too_large(error)));
        Ok(if !has_failed && unusable_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The selected kernels, and how many fat binaries had to be left out.
    fn kernels(&self) -> anyhow::Result<(Vec<Kernel>, usize)> {
        let mut found = Vec::new();
        for file in &self.files {
            found.extend(fat_binaries(file)?.into_iter().map(|binary| (file, binary)));
        }
        let target = self.selection.gfx.unwrap_or_else(|| {
            chosen_target(|| found.iter().flat_map(|(_, binary)| binary.targets()).collect())
        });
        let mut kernels = Vec::new();
        let mut unusable_count = 0;
        for (file, binary) in found {
            match coxa_rtc::code_in(&binary, target).and_then(|entry| entry.load()).map(Arc::new) {
                Ok(object) => {
                    kernels.extend(self.selection.kernels(&object).into_iter().map(|it| (object.clone(), it)))
                }
                Err(error) => {
                    eprintln!("coxa: error: {}: {error}", file.display());
                    unusable_count += 1;
                }
            }
        }
        Ok((kernels, unusable_count))
    }
}

type Kernel = (Arc<CodeObject>, usize);
