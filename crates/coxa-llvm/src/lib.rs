//! Runs LLVM in a child process, caches what it makes, and loads it. Part of Coxa's implementation, with no
//! stable API.

mod cache;
mod compiler;
mod library_calls;
mod loader;
mod orphan;
mod relocate;
mod search;

pub use cache::{Cache, Entry, Key};
pub use compiler::{CompileError, Compiler, Output};
pub use loader::{LoadError, LoadedObject};
