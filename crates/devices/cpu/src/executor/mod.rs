//! Runs AMDGPU kernels on the CPU's cores.

mod buffer;
mod code;
mod dispatch;
mod failure;
mod launch;
mod packet;
mod pool;
mod program;
mod resident;
mod slots;
mod source;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coxa_object::CodeObject;

pub use coxa_ir::{PRIVATE_APERTURE, SHARED_APERTURE};
pub use failure::{Failure, FailureKind};
pub use launch::{Launch, Mode, Settings, Shape};
pub use program::Program;
pub use source::{Stage, translating};

use pool::Pool;
use source::{Source, Translator};

/// The worker threads. One serves the whole process, and any number of launches at once.
pub struct Engine {
    translator: Arc<Translator>,
    pool: Pool,
}

impl Engine {
    /// Starts no thread until there is work for it.
    pub fn new(settings: Settings) -> Self {
        Self::with_cache(settings, coxa_compile::Cache::from_environment())
    }

    pub fn with_cache(settings: Settings, cache: coxa_compile::Cache) -> Self {
        let allowed = || std::thread::available_parallelism().map_or(1, usize::from);
        let pool = Pool::new(settings.threads.unwrap_or_else(allowed).max(1));
        Self { translator: Arc::new(Translator::new(settings, cache, pool.threads())), pool }
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// The most workgroups that can wait on each other, as those of a cooperative launch do.
    pub fn resident_workgroups(&self) -> u32 {
        dispatch::RESIDENT_LIMIT as u32
    }

    /// The caller keeps the result for later launches. Nothing is translated until it is needed.
    pub fn prepare(&self, object: &Arc<CodeObject>, kernel: usize) -> Result<Arc<Program>, Failure> {
        Ok(Arc::new(Program::new(Source::new(&self.translator, object, kernel)?)))
    }

    /// A program that is interpreted as it was lifted, for tests to compare the others with.
    pub fn prepare_reference(
        &self,
        object: &Arc<CodeObject>,
        kernel: usize,
    ) -> Result<Arc<Program>, Failure> {
        Program::reference(Source::new(&self.translator, object, kernel)?).map(Arc::new)
    }

    /// Makes sure that there is code for a launch, so that a failure is the launch call's. Under
    /// [`Mode::Compile`] it waits for the compiler.
    pub fn require_code(&self, program: &Arc<Program>, shape: &Shape<'_>) -> Result<(), Failure> {
        program.code(program.variant(shape)).map(drop)
    }

    /// Puts code for any launch shape in the cache.
    pub fn precompile(&self, object: &Arc<CodeObject>, kernel: usize) -> Result<(), Failure> {
        let source = Source::new(&self.translator, object, kernel)?;
        source.cached(None).map_or_else(|| source.compile(None), Ok).map(drop)
    }

    /// The text of a kernel part of the way through translation.
    pub fn emit(&self, object: &Arc<CodeObject>, kernel: usize, stage: Stage) -> Result<String, Failure> {
        Source::new(&self.translator, object, kernel)?.text(stage)
    }

    /// Runs a launch to its end, on this thread and on the workers.
    ///
    /// # Safety
    ///
    /// The kernel is machine code, which reads and writes whatever addresses it computes.
    pub unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), Failure> {
        // SAFETY: the caller's promise is the same.
        unsafe { dispatch::run(&self.pool, launch) }
    }

    /// Calls `work` once for each of `0..count`, on this thread and on the workers.
    pub fn parallel(&self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        let next = AtomicUsize::new(0);
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        let drain = || std::iter::from_fn(claim).for_each(work);
        self.pool.run(&drain, |invite| {
            invite(count.saturating_sub(1));
            drain();
        });
    }
}
