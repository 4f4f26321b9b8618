//! Threads and folders that are safe to use inside someone else's process. Part of Coxa's implementation, with no
//! stable API.

pub mod private;
mod thread;
mod trust;

pub use thread::spawn;
