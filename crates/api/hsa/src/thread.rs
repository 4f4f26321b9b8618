//! Threads that serve the whole library.

use coxa_host::sync::Lock;

use crate::error::Result;

/// A thread that is started when it is first needed, and never ends.
pub struct LazyThread {
    name: &'static str,
    work: fn(),
    is_started: Lock<bool>,
}

impl LazyThread {
    pub const fn new(name: &'static str, work: fn()) -> Self {
        Self { name, work, is_started: Lock::new(false) }
    }

    /// Does nothing if the thread is running. After a failure, the next call tries again.
    pub fn start(&self) -> Result {
        let mut is_started = self.is_started.lock();
        if !*is_started {
            coxa_runtime::spawn(self.name, self.work)?;
            *is_started = true;
        }
        Ok(())
    }
}
