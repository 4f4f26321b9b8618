//! What the host does for running kernels: printf, assert and malloc.

use coxa_object::Hidden;

use crate::{Function, Launch, Queue, Result};

/// One for each device.
#[derive(Default)]
pub(crate) struct Services {}

impl Services {
    /// The value of the hostcall buffer, printf buffer or heap argument. It is asked for at every launch.
    pub fn argument(&self, _function: &Function, _hidden: Hidden) -> Result<u64> {
        Ok(0)
    }

    /// A wave of `launch` has posted a hostcall.
    pub fn serve(&self, _launch: &Launch) {}

    /// `queue` has been given `launch` and, unless it is asynchronous, has run it.
    pub fn after_launch(&self, _launch: &Launch, _queue: &dyn Queue, outcome: Result<()>) -> Result<()> {
        outcome
    }

    /// The device is idle, and all its memory is about to be freed.
    pub fn reset(&self) {}
}
