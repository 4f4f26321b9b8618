//! The one path by which every call enters and leaves: versions, panics, diagnoses, the last error, logging.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::Instant;

use coxa_runtime::trace::{self, Track};
use coxa_runtime::{Error, ErrorCode, Result, diagnostics, error};

use crate::Major;
use crate::caller::Argument;
use crate::entry::PER_THREAD;

/// `AMD_LOG_LEVEL` from which quiet errors are printed too, and from which every call is.
const LOG_ERRORS: u32 = 1;
const LOG_CALLS: u32 = 3;

static LOG_LEVEL: LazyLock<u32> = LazyLock::new(|| {
    std::env::var("AMD_LOG_LEVEL").ok().and_then(|level| level.trim().parse().ok()).unwrap_or(0)
});

static UNVERSIONED: LazyLock<Major> = LazyLock::new(|| {
    let named = coxa_platform::variable("COXA_HIP_VERSION", "5, 6 or 7", |text| major_of(text.parse().ok()?));
    named.inspect_err(|error| diagnostics::print_warning(error)).ok().flatten().unwrap_or(Major::Hip6)
});

thread_local! {
    static COLUMN: Cell<u8> = const { Cell::new(0) };
    /// What the latest call returned, and the latest failure that has not been read.
    static LATEST: Cell<i32> = const { Cell::new(0) };
    static UNREAD: Cell<i32> = const { Cell::new(0) };
}

fn major_of(number: u8) -> Option<Major> {
    [Major::Hip5, Major::Hip6, Major::Hip7].into_iter().find(|&major| major as u8 == number)
}

/// The version of the library through which this thread's call came.
pub fn major() -> Major {
    major_of(COLUMN.get() & !PER_THREAD).unwrap_or_else(|| *UNVERSIONED)
}

/// Whether the call is an `_spt` twin.
pub fn is_per_thread() -> bool {
    COLUMN.get() & PER_THREAD != 0
}

/// Before HIP 7 every call overwrites the last error. From then on a failure stays until it is read.
pub fn last_error() -> i32 {
    if major() >= Major::Hip7 { UNREAD.get() } else { LATEST.get() }
}

pub fn take_last_error() -> i32 {
    let code = last_error();
    LATEST.set(0);
    UNREAD.set(0);
    code
}

pub fn take_latest_status() -> i32 {
    LATEST.replace(0)
}

type Describe<'a> = &'a dyn Fn() -> String;

pub fn describe(arguments: &[(&str, &dyn Argument)]) -> String {
    let shown: Vec<String> =
        arguments.iter().map(|(name, value)| format!("{name}={}", value.show())).collect();
    shown.join(", ")
}

pub fn with_status(
    name: &'static str,
    column: u8,
    describe: Describe<'_>,
    body: &dyn Fn() -> Result<()>,
) -> i32 {
    let outcome = enter(name, column, describe, &mut || {
        coxa_platform::check_not_forked()?;
        coxa_host::keep_fault_signals();
        body()
    });
    let status = outcome.map_or_else(|code| code as i32, |()| 0);
    LATEST.set(status);
    if outcome.is_err_and(|code| code != ErrorCode::NotReady) {
        UNREAD.set(status);
    }
    status
}

pub fn with_value<T>(
    name: &'static str,
    column: u8,
    describe: Describe<'_>,
    body: &dyn Fn() -> Result<T>,
) -> Option<T> {
    let mut value = None;
    enter(name, column, describe, &mut || body().map(|result| value = Some(result))).ok().and(value)
}

pub fn refuse(name: &'static str, column: u8, feature: &str) -> i32 {
    with_status(name, column, &String::new, &|| Err(error!(NotSupported, "Coxa does not support {feature}")))
}

fn enter(
    name: &'static str,
    column: u8,
    describe: Describe<'_>,
    body: &mut dyn FnMut() -> Result<()>,
) -> Result<(), ErrorCode> {
    let (outer_name, outer_column) = (diagnostics::enter_call(name), COLUMN.replace(column));
    let start = (*LOG_LEVEL >= LOG_CALLS || trace::is_on()).then(Instant::now);
    let outcome = catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Err(error!(Unknown, "this is a bug in Coxa; please report the lines above")));
    if let Err(error) = &outcome {
        report(name, describe, error);
    }
    let outcome = outcome.map_err(|error| error.code());
    if let Some(start) = start {
        log(name, describe, outcome, start);
    }
    diagnostics::enter_call(outer_name);
    COLUMN.set(outer_column);
    outcome
}

#[cold]
fn report(name: &str, describe: Describe<'_>, error: &Error) {
    if !error.is_quiet() || (*LOG_LEVEL >= LOG_ERRORS && error.code() != ErrorCode::NotReady) {
        let subject = error.kernel().map_or_else(describe, str::to_owned);
        diagnostics::print_error(format_args!("{name}({subject}): {error}"));
    }
    if let Some(observer) = coxa_platform::observer() {
        observer.call_failed(name, error);
    }
}

#[cold]
fn log(name: &str, describe: Describe<'_>, outcome: Result<(), ErrorCode>, start: Instant) {
    let (arguments, result) = (describe(), outcome.err().map_or("hipSuccess", ErrorCode::name));
    let suffix = if is_per_thread() { "_spt" } else { "" };
    if *LOG_LEVEL >= LOG_CALLS {
        // SAFETY: `gettid` has no preconditions.
        let thread = unsafe { libc::gettid() };
        let microseconds = start.elapsed().as_micros();
        diagnostics::print_line(format!(
            "coxa: [{thread}] {name}{suffix}({arguments}): {result}, {microseconds} us"
        ));
    }
    if !coxa_platform::is_forked() {
        trace::span(Track::Thread, "call", name, &format!("{arguments}: {result}"), start);
    }
}
