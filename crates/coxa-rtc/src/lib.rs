//! Compiles and links HIP device code at run time. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod bitcode;
mod clang;
mod rocm;
mod toolchain;

pub use rocm::{OVERLAY_MARKER, Rocm};
pub use toolchain::{MissingToolchain, Toolchain};
