//! Lets a checker follow allocations, the order between streams, and errors.

use std::sync::{Arc, OnceLock};

use crate::{Allocation, Command, Error, Marker, Stream};

/// Each method is called on the thread that causes the event, often with the runtime's locks held. So it must not call
/// back into the runtime, except to read its arguments and to print. See `docs/locks.md`.
///
/// A stream's commands are numbered from 1. All order between streams, that of the legacy default stream
/// included, appears as [`Command::Wait`]; all order through the host appears as `host_waited` and `submitted`.
pub trait Observer: Send + Sync {
    fn allocated(&self, _allocation: &Allocation) {}

    /// Another process may read and write it from now on.
    fn exported(&self, _allocation: &Allocation) {}

    /// A stream-ordered free takes effect `after` a point, and any other at once.
    fn freed(&self, _allocation: &Allocation, _after: Option<&Marker>) {}

    fn submitted(&self, _stream: &Stream, _sequence: u64, _command: &Command) {}

    /// Called just before the command is given to the device, on the thread that gives it.
    fn starting(&self, _stream: &Stream, _sequence: u64, _command: &Command) {}

    /// Called on the same thread when the device has returned from the command.
    fn finished(&self, _stream: &Stream, _sequence: u64) {}

    /// The calling thread starts or stops waiting for the work before `marker`.
    fn host_waits(&self, _marker: &Marker, _starts: bool) {}

    /// The calling thread has learnt that the work before `marker` is done.
    fn host_waited(&self, _marker: &Marker) {}

    /// Whether it still needs to hear of waits for the stream, even if the stream's work is done.
    fn follows_stream(&self, _stream: &Stream) -> bool {
        true
    }

    fn call_failed(&self, _call: &str, _error: &Error) {}

    /// Who is calling now.
    fn caller(&self) -> Caller {
        Caller::default()
    }

    /// What this thread submits from now on was asked for by that caller, on another thread.
    fn submits_for(&self, _caller: Caller) {}

    fn hsa_call_failed(&self, _call: &str, _status: &str, _message: &str) {}
}

/// Return addresses, innermost first.
pub type Caller = Arc<[u64]>;

static OBSERVER: OnceLock<Box<dyn Observer>> = OnceLock::new();

/// Installs the process's one observer, and says whether there was none before.
pub fn observe(observer: Box<dyn Observer>) -> bool {
    OBSERVER.set(observer).is_ok()
}

impl dyn Observer {
    pub fn installed() -> Option<&'static dyn Observer> {
        OBSERVER.get().map(Box::as_ref)
    }
}

pub(crate) fn notify(event: impl FnOnce(&dyn Observer)) {
    if let Some(observer) = <dyn Observer>::installed() {
        event(observer);
    }
}
