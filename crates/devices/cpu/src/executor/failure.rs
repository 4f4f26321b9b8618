//! Why a kernel could not be prepared, or did not run to its end.

use std::fmt;

/// Prints as a clause that follows the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    pub workgroup: Option<[u32; 3]>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FailureKind {
    #[error("accessed {}", address.map_or("an invalid address".into(), |address| format!("the invalid address {address:#x}")))]
    BadAddress { address: Option<u64> },
    #[error("made a {bytes}-byte atomic access at {address:#x}, which is not a multiple of {bytes}")]
    MisalignedAtomic { address: u64, bytes: u32 },
    /// `s_trap`, which `abort` and a failed `assert` reach.
    #[error("{0}")]
    Trap(String),
    /// An instruction that cannot be decoded or translated, or a jump outside the code.
    #[error("{0}")]
    IllegalInstruction(String),
    #[error("{0}")]
    StackOverflow(String),
    /// Says where the waves were.
    #[error("was stopped{0}")]
    Cancelled(String),
    #[error("could not be compiled: {0}")]
    Compile(String),
    #[error("could not get memory for {0}")]
    OutOfMemory(String),
    #[error(
        "met a bug in Coxa, not in your program: {0}. Please report this message, with the output of `coxa info` and \
         the program, library or code object that holds the kernel"
    )]
    Internal(String),
}

impl From<FailureKind> for Failure {
    fn from(kind: FailureKind) -> Self {
        Self { kind, workgroup: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.kind)?;
        match self.workgroup {
            Some([x, y, z]) => write!(formatter, ", in workgroup ({x}, {y}, {z})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

/// Turns a panic in `work` into a failure of this kernel alone.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    coxa_host::catch_panic(work).map_err(FailureKind::Internal)?
}
