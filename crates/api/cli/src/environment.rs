//! The variables that make a program load Coxa and find what it expects of ROCm.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use coxa_host::settings::{self, DeviceKind};
use coxa_rtc::Rocm;

use crate::options::RuntimeOptions;
use crate::overlay;
use crate::unpack::{
    AUDIT_LIBRARY, HSA_FOLDER, Installation, KFD_LIBRARY, LIBRARY_FOLDER, VALGRIND_SUPPRESSIONS,
};

pub type Variables = Vec<(&'static str, OsString)>;

/// With an audit library, the thread-local storage of the program's libraries must fit in the surplus that this tunable
/// reserves. The audit library raises it for a program that needs more.
const STATIC_TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls";
const STATIC_TLS_BYTES: u32 = 4 << 10;
/// It cannot do that under valgrind.
const STATIC_TLS_BYTES_FOR_VALGRIND: u32 = 64 << 10;

/// AddressSanitizer's shared library refuses to start behind a preloaded one, unless this is 0.
const ASAN_ORDER: &str = "verify_asan_link_order";

/// The wheel and the tarball have an LLVM beside the command's folder. The second place is that in a wheel which uv has
/// unpacked and linked to.
pub fn carried_llvm() -> Option<(&'static str, OsString)> {
    let command = env::current_exe().ok()?;
    let prefix = command.ancestors().nth(2)?;
    let folder =
        ["libexec/coxa", "data/libexec/coxa"].map(|it| prefix.join(it)).into_iter().find(|it| it.is_dir())?;
    Some((settings::CARRIED_LLVM.variable(), folder.into()))
}

/// `program` is the one that will be started first, if that is known.
pub fn for_programs(options: &RuntimeOptions, program: Option<&Path>) -> anyhow::Result<Variables> {
    let installation = Installation::unpack()?;
    let mut audits = Vec::new();
    let mut libraries = Vec::new();
    let mut tools = Vec::new();
    let mut variables = options.variables()?;
    let is_valgrind = program.is_some_and(|program| program.ends_with("valgrind"));
    let surplus = if is_valgrind { STATIC_TLS_BYTES_FOR_VALGRIND } else { STATIC_TLS_BYTES };
    variables.push(("GLIBC_TUNABLES", with_setting("GLIBC_TUNABLES", STATIC_TLS_TUNABLE, surplus)));
    variables.extend(carried_llvm().into_iter().chain([valgrind_options(&installation)]));
    if options.serves_hip() {
        let prefix = overlay::prepare(&installation, &overlay::base(program)).with_context(|| {
            format!("cannot lay out a ROCm folder in {}", installation.folder().display())
        })?;
        let prefix = overlay::for_shells(prefix);
        variables.extend([("ROCM_PATH", prefix.clone().into()), ("HIP_PATH", prefix.into())]);
        variables.extend(Rocm::named().map(|rocm| (settings::ROCM.variable(), rocm.root.into())));
        audits.push(installation.for_any_platform(LIBRARY_FOLDER, AUDIT_LIBRARY));
        libraries.push(installation.libraries());
        tools.push(installation.tools());
    }
    if options.serves_hsa() {
        let folder = installation.hsa().context("cannot unpack Coxa's HSA library")?;
        variables.push((settings::OWN_HSA.variable(), "1".into()));
        audits.push(installation.for_any_platform(HSA_FOLDER, AUDIT_LIBRARY));
        libraries.push(folder.clone());
        tools.push(folder);
    }
    // AMD's driver describes its own cards.
    if options.device() != DeviceKind::Amd || options.serves_hsa() {
        let mut library = installation.for_any_platform(LIBRARY_FOLDER, KFD_LIBRARY);
        // A space would split the path, so the loader is left to search for the name.
        if library.as_os_str().as_bytes().contains(&b' ') {
            libraries.extend(library.parent().map(PathBuf::from));
            library = KFD_LIBRARY.into();
        }
        variables.extend([preload(&library), ("ASAN_OPTIONS", with_setting("ASAN_OPTIONS", ASAN_ORDER, 0))]);
    }
    variables.extend([
        prepend_paths("LD_AUDIT", audits)?,
        prepend_paths("LD_LIBRARY_PATH", libraries)?,
        prepend_paths("PATH", tools)?,
    ]);
    Ok(variables)
}

/// Puts `ours` at the front of a list of paths, in place of what an outer `coxa run` put there.
fn prepend_paths(name: &'static str, ours: Vec<PathBuf>) -> anyhow::Result<(&'static str, OsString)> {
    let when_unset = if name == "PATH" { "/usr/local/bin:/usr/bin:/bin" } else { "" };
    let current = env::var_os(name).unwrap_or_else(|| when_unset.into());
    // The deepest entry, the audit library, is three levels below its build, which may have been removed since.
    let is_ours = |path: &Path| path.ancestors().take(4).any(Installation::is_build);
    let others = env::split_paths(&current).filter(|path| !current.is_empty() && !is_ours(path));
    Ok((name, env::join_paths(ours.into_iter().chain(others))?))
}

/// Puts the library last, so that what the user preloads keeps its place.
fn preload(library: &Path) -> (&'static str, OsString) {
    let current = env::var_os("LD_PRELOAD").unwrap_or_default();
    let entries = current.as_bytes().split(|byte| b": ".contains(byte));
    let others = entries.filter(|entry| !entry.is_empty() && !entry.ends_with(KFD_LIBRARY.as_bytes()));
    let ours = library.as_os_str().as_bytes();
    ("LD_PRELOAD", OsString::from_vec(others.chain([ours]).collect::<Vec<_>>().join(&b':')))
}

/// Keeps valgrind from reporting what the audit library causes. The user's options come later, and win.
fn valgrind_options(installation: &Installation) -> (&'static str, OsString) {
    /// The heap profilers have no suppressions.
    const FOR_PROFILERS: [&[u8]; 2] = [b"--massif:run-libc-freeres=no", b"--dhat:run-libc-freeres=no"];
    let file = installation.tools().join(VALGRIND_SUPPRESSIONS).into_os_string().into_vec();
    // The variable cannot quote a path.
    let for_checkers = match file.iter().any(u8::is_ascii_whitespace) {
        true => b"--run-libc-freeres=no".into(),
        false => [b"--suppressions=", &file[..]].concat(),
    };
    let ours = [&for_checkers[..], FOR_PROFILERS[0], FOR_PROFILERS[1]];
    let current = env::var_os("VALGRIND_OPTS").unwrap_or_default();
    let is_users =
        |it: &&[u8]| !it.is_empty() && !ours.contains(it) && !it.ends_with(VALGRIND_SUPPRESSIONS.as_bytes());
    let all: Vec<_> =
        ours.into_iter().chain(current.as_bytes().split(u8::is_ascii_whitespace).filter(is_users)).collect();
    ("VALGRIND_OPTS", OsString::from_vec(all.join(&b' ')))
}

/// A variable's list of `NAME=VALUE` with colons between, and one more unless the user has given that.
fn with_setting(variable: &str, name: &str, value: u32) -> OsString {
    let mut list = env::var_os(variable).unwrap_or_default();
    if !list.to_string_lossy().contains(name) {
        let separator = if list.is_empty() { "" } else { ":" };
        list.push(format!("{separator}{name}={value}"));
    }
    list
}
