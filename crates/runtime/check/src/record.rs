//! What a checked process writes for `coxa check` to report: a line of JSON for each record.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Of the files of records, which go in the folder that `COXA_CHECK_FOLDER` names.
pub const EXTENSION: &str = "findings";

macro_rules! kinds {
    ($($kind:ident $name:literal $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $($kind,)* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$kind => $meaning,)* }
            }
        }
    };
}

kinds! {
    OutOfBounds "out-of-bounds" "An access outside global, shared or private memory",
    UseAfterFree "use-after-free" "An access that is not ordered before its memory's free",
    Misaligned "misaligned" "An atomic access that is not aligned to its size",
    HostMemory "host-memory" "A kernel's access to host memory that is not registered",
    HostAccess "host-access" "The host's access to device memory",
    Leak "leak" "Memory that was never freed",
    Uninitialized "uninitialized" "An uninitialised value that decides a branch, an address or an output",
    Race "race" "Two accesses, one of them a write, that nothing orders",
    Barrier "barrier" "A barrier that only part of a block reaches",
    Deadlock "deadlock" "A wait that nothing can end",
    Api "api" "A call that failed",
    Incomplete "incomplete" "Something that could not be checked",
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    Found(Finding),
    /// How often the process's finding with this index has happened.
    Counted(usize, u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub summary: String,
    /// The first is where it happened.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// An instruction in a code object, a program or a library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub file: PathBuf,
    pub address: u64,
    pub is_device: bool,
}
