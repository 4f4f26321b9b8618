//! Where stream capture steps in. Streams, events and the C API ask here before they act.

use std::sync::Arc;

use crate::{Command, Event, Result, Stream};

/// Gives the command back unless a capture has taken it.
pub(crate) fn intercept(_stream: &Arc<Stream>, command: Command) -> Result<Option<Command>> {
    Ok(Some(command))
}

pub fn is_capturing(_stream: &Stream) -> bool {
    false
}

/// Says whether a capture has taken the recording of `event`.
pub(crate) fn record_event(_event: &Event, _stream: &Arc<Stream>) -> Result<bool> {
    Ok(false)
}

/// Says whether a capture has taken the wait for `event`.
pub(crate) fn wait_event(_stream: &Arc<Stream>, _event: &Event) -> Result<bool> {
    Ok(false)
}

/// Called before the host waits for or queries a stream.
pub(crate) fn check_stream_wait(_stream: &Stream) -> Result<()> {
    Ok(())
}

/// Called before the host waits for, queries or times an event.
pub(crate) fn check_event_wait(_event: &Event) -> Result<()> {
    Ok(())
}

/// Called by `hipMalloc` and the other calls that a capture in a strict mode forbids.
pub fn check_unsafe_call() -> Result<()> {
    Ok(())
}
