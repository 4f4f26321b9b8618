//! Runs LLVM in a child process, caches what it makes, and loads it. Part of Coxa's implementation, with no
//! stable API.

mod cache;
mod compiler;
mod orphan;
pub mod retarget;
mod search;

pub use cache::{Cache, Entry, Key};
pub use compiler::{CompileError, Compiler, Output};

/// Runs passes, which fold constants with this thread's floats, and turns a panic into its message.
pub fn translating<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let _floats = coxa_host::StandardFloats::enter();
    coxa_host::catch_panic(work)
}
