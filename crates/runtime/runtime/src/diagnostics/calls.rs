//! The log and the trace of API calls.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use coxa_host::settings;

use crate::trace::{self, Track};

/// The `AMD_LOG_LEVEL` from which quiet errors are printed too.
const LOG_ERRORS: u32 = 1;
/// The level from which every call is printed.
pub const LOG_CALLS: u32 = 3;

static LOG_LEVEL: LazyLock<AtomicU32> = LazyLock::new(|| settings::AMD_LOG_LEVEL.value().into());

pub fn set_log_level(level: u32) {
    LOG_LEVEL.store(level, Relaxed);
}

pub fn prints_quiet_errors() -> bool {
    LOG_LEVEL.load(Relaxed) >= LOG_ERRORS
}

/// The time, if a call that starts now must be passed to [`record`].
#[inline]
pub fn start() -> Option<Instant> {
    (LOG_LEVEL.load(Relaxed) >= LOG_CALLS || trace::is_on()).then(Instant::now)
}

/// The log shows the `suffix` after the name. A forked child must not touch its parent's trace.
pub fn record(name: &str, suffix: &str, arguments: &str, result: &str, start: Instant, is_forked: bool) {
    if LOG_LEVEL.load(Relaxed) >= LOG_CALLS {
        let thread = coxa_host::thread_id();
        let microseconds = start.elapsed().as_micros();
        super::print_line(format!(
            "coxa: [{thread}] {name}{suffix}({arguments}): {result}, {microseconds} us"
        ));
    }
    if !is_forked {
        trace::span(Track::Thread, "call", name, &format!("{arguments}: {result}"), start);
    }
}
