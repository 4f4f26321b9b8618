//! The lines that Coxa writes to standard error.

pub mod calls;
mod folding;

use std::cell::Cell;
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("Coxa") };
}

/// The API call that this thread is in. Handles and allocations record it, for later error messages.
pub fn current_call() -> &'static str {
    CALL.get()
}

/// Returns the previous call, which the caller restores when this one ends.
pub fn enter_call(name: &'static str) -> &'static str {
    CALL.replace(name)
}

pub fn print_error(message: impl Display) {
    let line = format!("coxa: error: {message}");
    folding::print(line.clone(), &line);
}

/// The arguments are shown, but failures that differ only in those have one cause.
pub fn print_failed_call(name: &str, arguments: &str, message: impl Display) {
    folding::print(format!("coxa: error: {name}({arguments}): {message}"), &format!("{name}: {message}"));
}

pub fn print_warning(message: impl Display) {
    let line = format!("coxa: warning: {message}");
    folding::print(line.clone(), &line);
}

/// Runs `work`. If that takes long and a person is watching, it says what is going on, as in "waiting for {what}".
pub fn explain_wait<T>(what: impl FnOnce() -> String, work: impl FnOnce() -> T) -> T {
    const PATIENCE: Duration = Duration::from_secs(2);
    const STACK_BYTES: usize = 256 << 10;
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let line = format!("coxa: waiting for {}", what());
    let signal = Arc::new((Mutex::new(false), Condvar::new()));
    let watched = signal.clone();
    // Without the thread there is only no message.
    _ = coxa_host::spawn("coxa-wait", STACK_BYTES, move || {
        let (is_done, changed) = &*watched;
        let Ok(guard) = is_done.lock() else { return };
        if changed
            .wait_timeout_while(guard, PATIENCE, |is_done| !*is_done)
            .is_ok_and(|(_, end)| end.timed_out())
        {
            print_line(line);
        }
    });
    let outcome = work();
    if let Ok(mut is_done) = signal.0.lock() {
        *is_done = true;
    }
    signal.1.notify_one();
    outcome
}

/// For work that makes code for the kernel with this mangled name.
pub fn explain_kernel_wait<T>(name: &str, work: impl FnOnce() -> T) -> T {
    explain_wait(|| format!("kernel {} to be compiled", crate::display_name(name)), work)
}

/// Writes the line in one piece, so that those of several threads do not mix.
pub fn print_line(mut line: String) {
    line.push('\n');
    // If standard error is closed or full, there is nowhere to report that.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
