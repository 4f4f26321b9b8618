//! A bug in Coxa must be one call's error, and must never unwind into the program.

use std::panic::{self, AssertUnwindSafe};

/// The error is the panic's message.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        text.unwrap_or("a panic").into()
    })
}
