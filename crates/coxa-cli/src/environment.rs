//! The variables that make a program load Coxa and find what it expects of ROCm.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use coxa_rtc::Rocm;

use crate::options::RuntimeOptions;
use crate::overlay;
use crate::unpack::Installation;

pub type Variables = Vec<(&'static str, OsString)>;

/// With an audit library, glibc lays out thread-local storage before it loads the program's libraries, and
/// those that need a fixed place (jemalloc, rustc, the sanitizers) must fit in what it kept spare.
const SPARE_THREAD_STORAGE: &str = "glibc.rtld.optional_static_tls";
const SPARE_THREAD_STORAGE_BYTES: u32 = 64 << 10;

pub fn for_programs(options: &RuntimeOptions) -> anyhow::Result<Variables> {
    let installation = Installation::unpack()?;
    let named = Rocm::named();
    // A distribution's libraries can be there without its headers.
    let base = named
        .clone()
        .or_else(|| Rocm::installed().into_iter().next())
        .unwrap_or(Rocm { root: "/usr".into() });
    let prefix = overlay::prepare(&installation, &base)
        .with_context(|| format!("cannot lay out a ROCm folder in {}", installation.folder().display()))?;

    let mut variables = vec![
        put_first("LD_AUDIT", installation.audit_library())?,
        put_first("LD_LIBRARY_PATH", installation.libraries())?,
        put_first("PATH", installation.tools())?,
        ("GLIBC_TUNABLES", tunables()),
        ("ROCM_PATH", prefix.clone().into()),
        ("HIP_PATH", prefix.into()),
    ];
    variables.extend(named.map(|rocm| ("COXA_ROCM", rocm.root.into())));
    variables.extend(options.variables()?);
    Ok(variables)
}

/// Puts `ours` at the front of a list of paths, in place of what an outer `coxa run` put there.
fn put_first(name: &'static str, ours: PathBuf) -> anyhow::Result<(&'static str, OsString)> {
    let unset = if name == "PATH" { "/usr/local/bin:/usr/bin:/bin" } else { "" };
    let current = env::var_os(name).unwrap_or_else(|| unset.into());
    let is_ours = |path: &Path| path.ancestors().take(3).any(Installation::is_at);
    let others = env::split_paths(&current).filter(|path| !current.is_empty() && !is_ours(path));
    Ok((name, env::join_paths([ours].into_iter().chain(others))?))
}

fn tunables() -> OsString {
    let mut tunables = env::var_os("GLIBC_TUNABLES").unwrap_or_default();
    if !tunables.to_string_lossy().contains(SPARE_THREAD_STORAGE) {
        let separator = if tunables.is_empty() { "" } else { ":" };
        tunables.push(format!("{separator}{SPARE_THREAD_STORAGE}={SPARE_THREAD_STORAGE_BYTES}"));
    }
    tunables
}
