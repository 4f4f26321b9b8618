//! What each of the program's threads has chosen: its device, and its own default streams.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use coxa_runtime::{Context, Result, Stream, StreamOptions, error};

use crate::registry;

thread_local! {
    static DEVICE: Cell<Option<usize>> = const { Cell::new(None) };
    static STREAMS: RefCell<Vec<Arc<Stream>>> = const { RefCell::new(Vec::new()) };
}

/// All devices, opened at the first call that needs one.
pub fn contexts() -> Result<&'static [&'static Context]> {
    let contexts = coxa_platform::contexts(registry::carried_targets)?;
    registry::publish_managed_variables(contexts[0])?;
    Ok(contexts)
}

pub fn context_at(device: i32) -> Result<&'static Context> {
    let contexts = contexts()?;
    let found = usize::try_from(device).ok().and_then(|index| contexts.get(index));
    found.copied().ok_or_else(|| {
        error!(InvalidDevice, "there is no device {device} among {}; --devices N makes more", contexts.len())
    })
}

pub fn current_context() -> Result<&'static Context> {
    Ok(contexts()?[DEVICE.get().unwrap_or(0)])
}

pub fn select(context: &Context) {
    DEVICE.set(Some(context.index()));
}

/// Applies only if the thread has chosen no device yet.
pub fn select_by_default(context: &Context) {
    DEVICE.set(DEVICE.get().or(Some(context.index())));
}

/// The thread's own default stream, `hipStreamPerThread`.
pub fn own_stream(context: &'static Context) -> Result<Arc<Stream>> {
    let found = STREAMS.try_with(|streams| {
        let mut streams = streams.borrow_mut();
        if let Some(stream) = streams.iter().find(|stream| stream.context() == context) {
            return Ok(stream.clone());
        }
        let stream = Stream::new(context, StreamOptions::default())?;
        streams.push(stream.clone());
        Ok(stream)
    });
    // A destructor may run after the thread's streams have gone. The legacy stream waits for their work.
    found.unwrap_or_else(|_| Ok(context.legacy_stream().clone()))
}
