//! The variables that make a program load Coxa and find what it expects of ROCm.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use coxa_host::settings;
use coxa_rtc::Rocm;

use crate::options::RuntimeOptions;
use crate::overlay;
use crate::unpack::{AUDIT_LIBRARY, Installation, KFD_LIBRARY};

pub type Variables = Vec<(&'static str, OsString)>;

/// With an audit library, glibc lays out static thread-local storage before it loads the program's libraries.
/// Those that need some (jemalloc, rustc, the sanitizers) must fit in the surplus that this tunable reserves.
const STATIC_TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls";
const STATIC_TLS_BYTES: u32 = 64 << 10;

pub fn for_programs(options: &RuntimeOptions) -> anyhow::Result<Variables> {
    let installation = Installation::unpack()?;
    let mut audits = Vec::new();
    let mut libraries = Vec::new();
    let mut tools = Vec::new();
    let mut variables = options.variables()?;
    variables.push(("GLIBC_TUNABLES", tunables()));
    if options.serves_hip() {
        let prefix = rocm_folder(&installation)?;
        variables.extend([("ROCM_PATH", prefix.clone().into()), ("HIP_PATH", prefix.into())]);
        variables.extend(Rocm::named().map(|rocm| (settings::ROCM.variable(), rocm.root.into())));
        audits.push(installation.audit_library());
        libraries.push(installation.libraries());
        tools.push(installation.tools());
    }
    if !options.serves_hip() && options.value(&settings::TRACE).is_some() {
        eprintln!("coxa: warning: no trace is written, because --hsa leaves HIP to the system's runtime");
    }
    if options.serves_hsa() {
        let folder = installation.hsa().context("cannot unpack Coxa's HSA library")?;
        ensure!(
            !folder.to_string_lossy().contains(' '),
            "LD_PRELOAD cannot take the space in {}; set XDG_DATA_HOME",
            folder.display()
        );
        variables.push((settings::OWN_HSA.variable(), "1".into()));
        variables.push(prepend_paths("LD_PRELOAD", vec![folder.join(KFD_LIBRARY)])?);
        audits.push(folder.join(AUDIT_LIBRARY));
        libraries.push(folder.clone());
        tools.push(folder);
    }
    variables.extend([
        prepend_paths("LD_AUDIT", audits)?,
        prepend_paths("LD_LIBRARY_PATH", libraries)?,
        prepend_paths("PATH", tools)?,
    ]);
    Ok(variables)
}

fn rocm_folder(installation: &Installation) -> anyhow::Result<PathBuf> {
    // A distribution may have ROCm's libraries in `/usr` without the headers that `Rocm::installed` looks for.
    let base = Rocm::named()
        .or_else(|| Rocm::installed().into_iter().next())
        .unwrap_or(Rocm { root: "/usr".into() });
    overlay::prepare(installation, &base)
        .with_context(|| format!("cannot lay out a ROCm folder in {}", installation.folder().display()))
}

/// Puts `ours` at the front of a list of paths, in place of what an outer `coxa run` put there.
fn prepend_paths(name: &'static str, ours: Vec<PathBuf>) -> anyhow::Result<(&'static str, OsString)> {
    let when_unset = if name == "PATH" { "/usr/local/bin:/usr/bin:/bin" } else { "" };
    let current = env::var_os(name).unwrap_or_else(|| when_unset.into());
    // The deepest entry, the audit library, is two levels below its installation.
    let is_ours = |path: &Path| path.ancestors().take(3).any(Installation::is_at);
    let others = env::split_paths(&current).filter(|path| !current.is_empty() && !is_ours(path));
    Ok((name, env::join_paths(ours.into_iter().chain(others))?))
}

fn tunables() -> OsString {
    let mut tunables = env::var_os("GLIBC_TUNABLES").unwrap_or_default();
    if !tunables.to_string_lossy().contains(STATIC_TLS_TUNABLE) {
        let separator = if tunables.is_empty() { "" } else { ":" };
        tunables.push(format!("{separator}{STATIC_TLS_TUNABLE}={STATIC_TLS_BYTES}"));
    }
    tunables
}
