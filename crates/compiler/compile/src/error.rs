//! Why a kernel has no code.

use coxa_lift::LiftError;

use crate::llvm::NotFound;

pub type Result<T> = std::result::Result<T, Error>;

/// Prints as a clause that follows the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Its machine code cannot be decoded, or has an instruction with no translation.
    #[error(transparent)]
    Lift(#[from] LiftError),
    /// It needs something that the back end's hardware lacks.
    #[error("{0}")]
    Unsupported(String),
    /// LLVM is missing or failed, or its output cannot be used.
    #[error("could not be compiled: {0}")]
    Llvm(String),
    /// The caller found that LLVM would take too long.
    #[error("is not worth compiling yet")]
    Declined,
    #[error("could not be linked: {0}")]
    Link(String),
    /// A panic, or IR that the verifier refused.
    #[error(
        "met a bug in Coxa, not in your program: {0}. Please report this message, with the output of `coxa info` and \
         the program, library or code object that holds the kernel"
    )]
    Internal(String),
}

impl From<NotFound> for Error {
    fn from(error: NotFound) -> Self {
        Self::Llvm(error.to_string())
    }
}
