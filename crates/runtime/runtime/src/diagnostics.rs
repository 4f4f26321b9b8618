//! The lines that Coxa writes to standard error.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Write;

use coxa_host::sync::{RankedLock, rank};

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
    print_folded(format!("coxa: error: {message}"));
}

pub fn print_warning(message: impl Display) {
    print_folded(format!("coxa: warning: {message}"));
}

/// Writes the line in one piece, so that those of several threads do not mix.
pub fn print_line(mut line: String) {
    line.push('\n');
    // If standard error is closed or full, there is nowhere to report that.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Keeps a failing call in a loop from flooding the terminal.
fn print_folded(line: String) {
    const MAX_REPEATS: u64 = 10;
    static LAST: RankedLock<rank::Diagnostics, (String, u64)> = RankedLock::new((String::new(), 0));
    let repeats = {
        let (last_line, count) = &mut *LAST.lock();
        if *last_line != line {
            last_line.clone_from(&line);
            *count = 0;
        }
        *count += 1;
        *count
    };
    match repeats {
        ..MAX_REPEATS => print_line(line),
        MAX_REPEATS => print_line(line + " (further repeats are not shown)"),
        _ => {}
    }
}
