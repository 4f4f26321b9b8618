//! [`coxa_host::spawn`] with the runtime's stack size and error type.

use crate::{Result, error};

/// Host functions run on these threads, and expect the stack of an ordinary one.
const STACK_BYTES: usize = 8 << 20;

/// Starts a thread that receives none of the signals sent to the process.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    coxa_host::spawn(name, STACK_BYTES, work)
        .map_err(|cause| error!(OutOfMemory, "could not start a thread: {cause}; see `ulimit -u` and `-v`"))
}
