//! Why source could not be compiled, or bitcode linked.

use std::io;

use crate::MissingToolchain;

#[derive(Debug, thiserror::Error)]
pub enum RtcError {
    #[error("{0}")]
    InvalidInput(String),
    #[error("{0}")]
    InvalidOption(String),
    #[error(transparent)]
    MissingToolchain(#[from] MissingToolchain),
    /// The compiler or linker refused its input, or died. This is its log.
    #[error("{0}")]
    Rejected(String),
    #[error("cannot use a temporary folder (TMPDIR moves it) or start the compiler: {0}")]
    System(#[from] io::Error),
}

pub(crate) type Result<T> = std::result::Result<T, RtcError>;
