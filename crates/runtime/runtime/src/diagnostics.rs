//! The lines that Coxa writes to standard error.

use std::cell::Cell;
use std::fmt::Display;
use std::io::Write;

use crate::Lock;

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("Coxa") };
}

/// The API call that this thread is in, which the histories of handles and allocations record.
pub fn current_call() -> &'static str {
    CALL.get()
}

/// Returns the call that was current, to be put back when this one ends.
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
    // With standard error closed or full there is nobody left to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Keeps a failing call in a loop from flooding the terminal.
fn print_folded(line: String) {
    const MAX_REPEATS: u64 = 10;
    static LAST: Lock<(String, u64)> = Lock::new((String::new(), 0));
    let repeats = {
        let mut last = LAST.lock();
        if last.0 != line {
            *last = (line.clone(), 0);
        }
        last.1 += 1;
        last.1
    };
    match repeats {
        ..MAX_REPEATS => print_line(line),
        MAX_REPEATS => print_line(line + " (further repeats are not shown)"),
        _ => {}
    }
}
