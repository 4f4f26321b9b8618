//! Runs compilers in child processes, and caches what they make. Part of Coxa's implementation, with no
//! stable API.

mod cache;
mod workspace;

pub use cache::{Cache, Key, Usage};
pub use workspace::{ToolError, Workspace};
