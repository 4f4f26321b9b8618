//! The compile driver: takes a kernel from machine code to cached code, for every back end. Part of Coxa's
//! implementation, with no stable API.
//!
//! ```text
//! code object -> lift -> optimise -> back end -> LLVM IR -> llc -> link -> cache
//! ```
//!
//! A device asks a [`Driver`] for a kernel's [`Translation`], and asks that for the code of one [`Backend`]. No
//! other crate runs the lifter, the pass pipeline or `llc`.

mod backend;
mod cache;
mod driver;
mod error;
mod key;
pub mod llvm;

pub use backend::{Backend, amd, cpu, ptx};
pub use cache::{Cache, Entry, Listing};
pub use driver::{Driver, Hooks, Translation};
pub use error::{Error, Result};
pub use key::Key;
