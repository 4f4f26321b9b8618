//! Compiles and links HIP device code at run time. Part of Coxa's implementation, with no stable API.

mod bitcode;
mod cache;
mod clang;
mod compile;
mod error;
mod headers;
mod link;
mod names;
mod options;
mod portable;
mod precompiled;
mod rocm;
mod toolchain;
mod workspace;

pub use compile::{Compiled, Program};
pub use error::RtcError;
pub use headers::Header;
pub use link::{InputKind, Linker};
pub use portable::{build_entry, code_for, code_in};
pub use rocm::{HipVersion, Rocm};
pub use toolchain::{MissingToolchain, Toolchain};
