//! The one path by which every call enters and leaves: versions, panics, diagnoses, the last error, logging.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::{LazyLock, Once};
use std::time::Instant;

use coxa_host::{catch_panic, settings};
use coxa_runtime::diagnostics::calls;
use coxa_runtime::{Error, ErrorCode, Result, diagnostics, error};

use crate::AbiVersion;
use crate::caller::Argument;
use crate::entry::Flavor;

/// The ABI version of plain `libamdhip64.so`.
static UNVERSIONED: LazyLock<AbiVersion> = LazyLock::new(|| {
    // A call can need this before any device is open, which is when a wrong setting is refused.
    let major = settings::HIP_VERSION.read().unwrap_or_else(|error| {
        diagnostics::print_warning(error);
        settings::HIP_VERSION.value()
    });
    AbiVersion::from_major(major as u8).expect("the setting allows only versions that have an ABI")
});

thread_local! {
    static FLAVOR: Cell<Flavor> = const { Cell::new(Flavor(Flavor::UNVERSIONED)) };
    /// What the latest call returned.
    static LATEST: Cell<i32> = const { Cell::new(hipSuccess) };
    /// The latest failure that has not been read.
    static UNREAD: Cell<i32> = const { Cell::new(hipSuccess) };
}

c_numbers! {
    i32 {
        hipSuccess = 0,
    }
}

/// The version of the library through which this thread's call came.
pub fn abi_version() -> AbiVersion {
    FLAVOR.get().abi_version().unwrap_or_else(|| *UNVERSIONED)
}

/// Whether this thread's call is an `_spt` variant.
pub fn is_spt() -> bool {
    FLAVOR.get().is_spt()
}

/// Before HIP 7 every call overwrites the last error. From then on a failure stays until it is read.
pub fn last_error() -> i32 {
    if abi_version() >= AbiVersion::Hip7 { UNREAD.get() } else { LATEST.get() }
}

pub fn take_last_error() -> i32 {
    let code = last_error();
    LATEST.set(hipSuccess);
    UNREAD.set(hipSuccess);
    code
}

pub fn take_latest_status() -> i32 {
    LATEST.replace(hipSuccess)
}

type Describe<'a> = &'a dyn Fn() -> String;

pub fn describe(arguments: &[(&str, &dyn Argument)]) -> String {
    let shown: Vec<String> =
        arguments.iter().map(|(name, value)| format!("{name}={}", value.show())).collect();
    shown.join(", ")
}

pub fn with_status(
    name: &'static str,
    flavor: Flavor,
    describe: Describe<'_>,
    body: &dyn Fn() -> Result<()>,
) -> i32 {
    let outcome = enter(name, flavor, describe, &mut || {
        coxa_platform::check_not_forked()?;
        coxa_host::ensure_fault_handler();
        body()
    });
    let status = outcome.map_or_else(|code| code as i32, |()| hipSuccess);
    LATEST.set(status);
    if outcome.is_err_and(|code| code != ErrorCode::NotReady) {
        UNREAD.set(status);
    }
    status
}

pub fn with_value<T>(
    name: &'static str,
    flavor: Flavor,
    describe: Describe<'_>,
    body: &dyn Fn() -> Result<T>,
) -> Option<T> {
    let mut value = None;
    let mut keep_value = || {
        value = Some(body()?);
        Ok(())
    };
    enter(name, flavor, describe, &mut keep_value).ok().and(value)
}

pub fn refuse(name: &'static str, flavor: Flavor, feature: &str) -> i32 {
    with_status(name, flavor, &String::new, &|| Err(error!(NotSupported, "Coxa does not support {feature}")))
}

/// Tells the user that a call succeeded but will not have its effect. Only the first use of `once` prints.
pub fn warn_once(once: &Once, message: &str) {
    once.call_once(|| warn(message));
}

pub fn warn(message: impl Display) {
    diagnostics::print_warning(format_args!("{}: {message}", diagnostics::current_call()));
}

fn enter(
    name: &'static str,
    flavor: Flavor,
    describe: Describe<'_>,
    body: &mut dyn FnMut() -> Result<()>,
) -> Result<(), ErrorCode> {
    let outer_name = diagnostics::enter_call(name);
    let outer_flavor = FLAVOR.replace(flavor);
    let start = calls::start();
    let outcome = catch_panic(body)
        .unwrap_or_else(|_| Err(error!(Unknown, "this is a bug in Coxa; please report the lines above")));
    if let Err(error) = &outcome {
        report(name, describe, error);
    }
    let outcome = outcome.map_err(|error| error.code());
    if let Some(start) = start {
        log(name, describe, outcome, start);
    }
    diagnostics::enter_call(outer_name);
    FLAVOR.set(outer_flavor);
    outcome
}

#[cold]
fn report(name: &str, describe: Describe<'_>, error: &Error) {
    if !error.is_quiet() || (calls::prints_quiet_errors() && error.code() != ErrorCode::NotReady) {
        match error.kernel() {
            Some(kernel) => diagnostics::print_error(format_args!("{name}({kernel}): {error}")),
            None => diagnostics::print_failed_call(name, &describe(), error),
        }
    }
    if let Some(observer) = coxa_platform::observer() {
        observer.call_failed(name, error);
    }
}

#[cold]
fn log(name: &str, describe: Describe<'_>, outcome: Result<(), ErrorCode>, start: Instant) {
    let result = outcome.err().map_or("hipSuccess", ErrorCode::name);
    let suffix = if is_spt() { "_spt" } else { "" };
    calls::record(name, suffix, &describe(), result, start, coxa_platform::is_forked());
}

/// For a call that a capture in a strict mode forbids only from some version of HIP on.
pub fn forbid_capture_from(first: AbiVersion) -> coxa_runtime::Result<()> {
    if abi_version() >= first { coxa_runtime::capture::on_unsafe_call() } else { Ok(()) }
}
