//! Why a kernel cannot be translated.

use std::fmt;

use crate::{MAX_INSTRUCTIONS, MAX_JOINED_INSTRUCTIONS, MAX_JOINED_VALUES};

/// Prints as a clause that follows the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LiftError {
    #[error("is not in the code object, which has no kernel number {0}")]
    NoSuchKernel(usize),
    /// The problems are in order of address, and there is at least one.
    #[error("cannot be translated: {}", summary(problems))]
    Untranslatable { problems: Vec<Problem> },
    #[error("cannot be translated: it has more than {MAX_INSTRUCTIONS} instructions")]
    TooLarge,
    #[error(
        "cannot be translated as one function, which a GPU and `coxa check` need: with all that it may call, it has \
         more than {MAX_JOINED_INSTRUCTIONS} instructions, or they need more than {MAX_JOINED_VALUES} operations"
    )]
    TooLargeToJoin,
    #[error("cannot be translated: its code is more than 4 GiB into the code object")]
    TooFar,
}

/// An address that the kernel can reach, and that has no translation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// In the code object.
    pub address: u32,
    /// The kernel or function that holds the address, and the offset into it: `scale+0x1c`.
    pub location: String,
    /// A clause that names the instruction and says what is wrong.
    pub reason: String,
}

impl Problem {
    /// For a wave that gets there: a clause that follows the kernel's name.
    pub fn trap_message(&self) -> String {
        format!("cannot go on: {self}")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "at {}, {}", self.location, self.reason)
    }
}

fn summary(problems: &[Problem]) -> String {
    match problems {
        [first, rest @ ..] if !rest.is_empty() => format!("{first} (and {} more)", rest.len()),
        _ => problems.iter().map(Problem::to_string).collect(),
    }
}
