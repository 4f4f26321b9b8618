//! Runs AMDGPU kernels on the CPU's cores. Part of Coxa's implementation, with no stable API.

mod failure;
mod fault;
mod launch;

use std::sync::Arc;

use coxa_object::CodeObject;

pub use failure::{Failure, FailureKind};
pub use fault::{Fault, catch_fault, claim_fault_signals};
pub use launch::{Launch, Mode, Settings};

/// The high half of a flat address that points into LDS.
pub const SHARED_APERTURE: u32 = 0x1000_0000;
/// The high half of a flat address that points into scratch.
pub const PRIVATE_APERTURE: u32 = 0x2000_0000;

/// A kernel that has been lifted, with whatever has been compiled from it.
pub struct Program {}

/// The worker threads. One serves the whole process, and any number of launches at once.
pub struct Engine {
    settings: Settings,
}

impl Engine {
    /// Starts no thread until there is work for it.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    pub fn threads(&self) -> usize {
        self.settings.threads.unwrap_or(1)
    }

    /// The most workgroups that can wait on each other, as those of a cooperative launch do.
    pub fn resident_workgroups(&self) -> u32 {
        1024
    }

    /// Lifts a kernel. The caller keeps the result for later launches.
    pub fn prepare(&self, _object: &Arc<CodeObject>, _kernel: usize) -> Result<Arc<Program>, Failure> {
        Err(FailureKind::Internal("no lifter".into()).into())
    }

    /// Under [`Mode::Compile`], compiles now, so that a failure is the launch call's. Otherwise does nothing.
    pub fn require_code(&self, _program: &Arc<Program>, _block: [u32; 3]) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs a launch to its end, on this thread and on the workers.
    ///
    /// # Safety
    ///
    /// The kernel is machine code, which reads and writes whatever addresses it computes.
    pub unsafe fn run(&self, _launch: &Launch<'_>) -> Result<(), Failure> {
        Err(FailureKind::Internal("no lifter".into()).into())
    }

    /// Calls `work` once for each of `0..count`, on this thread and on the workers.
    pub fn parallel(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(work);
    }
}
