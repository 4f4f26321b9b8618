//! `coxa info`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fmt};

use coxa_compile::Cache;
use coxa_compile::llvm::Llc;
use coxa_host::settings::{self, DeviceKind, Named, Setting};
use coxa_rtc::Toolchain;
use coxa_runtime::chosen_target;

use super::debug::find_gdb;
use crate::hip::Hip;
use crate::missing::{Missing, Package, Remedy};
use crate::unpack::Installation;

#[derive(clap::Args)]
pub struct Info {
    /// Describes the devices that the variables select. A process opens devices once, so each kind needs its own.
    #[arg(long, hide = true)]
    probe: bool,
}

impl Info {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let installation = Installation::unpack()?;
        let mut output = io::stdout().lock();
        if self.probe {
            Hip::open(&installation)?
                .devices()?
                .iter()
                .try_for_each(|device| writeln!(output, "{device}"))?;
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(output, "Coxa {}, serving HIP 5, 6 and 7\n\nDevices", env!("CARGO_PKG_VERSION"))?;
        for &kind in DeviceKind::ALL {
            row(&mut output, kind.name(), describe_in_child(kind)?)?;
        }
        row(&mut output, "", "`amd` has run only against Coxa's own HSA library, never on an AMD GPU")?;
        let mut missing = Missing::default();
        describe_tools(&mut output, &mut missing)?;
        describe_folders(&installation, &mut output, &mut missing)?;
        writeln!(output)?;
        missing.write(&mut output, Llc::find().ok().map(Llc::major))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn describe_tools(output: &mut impl Write, missing: &mut Missing) -> io::Result<()> {
    // Where a variable names the tool, Coxa looks for no other.
    let remedy = |setting: &Setting<Option<PathBuf>>, otherwise| match setting.value() {
        Some(_) => Remedy::Run(format!("unset {}", setting.variable())),
        None => otherwise,
    };
    writeln!(output, "\nTools")?;

    let llc = Llc::find();
    row(output, "compiler", found_or_missing(llc.as_ref()))?;
    match llc.map(Llc::linker) {
        Ok(Ok(linker)) => row(output, "linker", linker.display())?,
        Ok(Err(_)) => missing.add("lld, to retarget code for AMD GPUs", Remedy::Install(Package::Lld)),
        Err(_) => {
            let problem = "LLVM 19 or later, without which kernels are interpreted, and slow";
            missing.add(problem, remedy(&settings::LLC, Remedy::Install(Package::Llvm)));
            if settings::LLC.value().is_none() {
                missing.add("its lld, to retarget code for AMD GPUs", Remedy::Install(Package::Lld));
            }
        }
    }

    let target = chosen_target(Vec::new).target;
    let toolchain = Toolchain::find(target.name());
    row(output, "hiprtc", found_or_missing(toolchain.as_ref()))?;
    if toolchain.is_err() {
        let problem = format!("a HIP compiler for {}, to build programs and for hiprtc", target.name());
        match (which::which("hipcc"), settings::CLANG.value()) {
            (Ok(_), None) => missing.add(problem + "; set ROCM_PATH to a ROCm that has one", Remedy::None),
            _ => missing.add(problem, remedy(&settings::CLANG, Remedy::Install(Package::Hipcc))),
        }
    }

    match find_gdb() {
        Ok(gdb) => row(output, "debugger", gdb.display())?,
        Err(_) => missing
            .add("gdb with Python, for `coxa debug`", remedy(&settings::GDB, Remedy::Install(Package::Gdb))),
    }
    Ok(())
}

fn describe_folders(
    installation: &Installation,
    output: &mut impl Write,
    missing: &mut Missing,
) -> io::Result<()> {
    writeln!(output, "\nFolders")?;
    row(output, "libraries", installation.libraries().display())?;
    let cache = Cache::from_environment();
    if let Some(folder) = cache.folder() {
        row(output, "cache", folder.display())?;
    }
    if cache.distrust_reason().is_some() || !cache.is_writable() {
        // The libraries' folder is known to be the user's own, and to be writable.
        let other = installation.folder().with_file_name("cache");
        let other = other.to_string_lossy().replace('\'', r"'\''");
        let remedy = Remedy::Run(format!("export {}='{other}'", settings::CACHE.variable()));
        let reason = cache.distrust_reason().map(|reason| format!(": {reason}")).unwrap_or_default();
        missing.add(
            format!("a cache that can be written, without which each run compiles again{reason}"),
            remedy,
        );
    }
    Ok(())
}

fn row(output: &mut impl Write, label: &str, text: impl fmt::Display) -> io::Result<()> {
    const LABEL_WIDTH: usize = 11;
    let text = text.to_string().trim_end().replace('\n', &format!("\n  {:LABEL_WIDTH$}", ""));
    writeln!(output, "  {label:<LABEL_WIDTH$}{text}")
}

fn found_or_missing(tool: Result<impl fmt::Display, impl fmt::Display>) -> String {
    tool.map_or_else(|error| format!("missing: {error}"), |tool| tool.to_string())
}

fn describe_in_child(kind: DeviceKind) -> anyhow::Result<String> {
    let output = Command::new(env::current_exe()?)
        .args(["info", "--probe"])
        .env(settings::DEVICE.variable(), kind.name())
        // Opening the devices would overwrite the user's last trace.
        .env_remove(settings::TRACE.variable())
        .output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let diagnosis = String::from_utf8_lossy(&output.stderr);
    // Only for display: keep the runtime's reason, and drop the call and its arguments, which come before it.
    let first = diagnosis.split("coxa: error: ").nth(1).unwrap_or(&diagnosis);
    let reason = first.split_once("): ").map_or(first, |(_, reason)| reason);
    Ok(format!("none: {}", reason.split_whitespace().collect::<Vec<_>>().join(" ")))
}
