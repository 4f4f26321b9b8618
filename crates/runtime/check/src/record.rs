//! What a checked process writes for `coxa check` to report: a line of JSON for its status, and one for each
//! record.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// Of the files of records, which go in the folder that `COXA_CHECK_FOLDER` names.
pub const EXTENSION: &str = "findings";

/// As a variable holds it.
pub fn write_list(texts: &[String]) -> String {
    serde_json::Value::from(texts).to_string()
}

pub fn read_list(list: &str) -> Option<Vec<String>> {
    serde_json::from_str(list).ok()
}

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
    Wait "wait" "A register or shared memory that is used before the wait for its value",
    Nan "nan" "A NaN that reaches global memory",
    Api "api" "A call that failed",
    Incomplete "incomplete" "Something that could not be checked",
}

impl Kind {
    /// Those that are looked for unless others are asked for.
    pub fn by_default() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|&kind| kind != Self::Nan)
    }
}

/// How the names of the files of a group's processes end.
pub fn file_suffix(group: u32) -> String {
    format!(".{group}.{EXTENSION}")
}

/// The first line, which is written again whenever it changes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub checked_launches: u64,
    pub other_launches: u64,
    /// Whether it has queued work that is not done.
    pub is_busy: bool,
    /// Whether it has run its exit handlers.
    pub has_exited: bool,
}

impl Status {
    /// It always has the same length.
    pub fn line(&self) -> String {
        format!("{:127}\n", serde_json::json!(self).to_string())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A kernel's first launch.
    Launched {
        kernel: String,
        is_checked: bool,
    },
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
    pub test: Option<SourceTest>,
}

/// The finding holds only if the source, where it happened, indexes the array with this name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceTest(pub String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// An instruction in a code object, a program or a library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub file: OsString,
    pub address: u64,
    pub is_device: bool,
}
