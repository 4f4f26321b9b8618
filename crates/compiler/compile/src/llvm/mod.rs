//! Finds LLVM's programs, and runs them in child processes.
//!
//! LLVM is never loaded into the program: a second copy would abort a Julia, Triton or ROCm process, and a compiler's
//! crash must be only an error.

pub mod child;
mod llc;
mod search;

pub(crate) use llc::STACK_SIZES;
pub use llc::{Llc, Output};
pub(crate) use search::FINGERPRINT;
pub use search::{Candidate, NotFound, candidates, path_folders};
