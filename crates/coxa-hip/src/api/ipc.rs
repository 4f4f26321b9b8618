//! Memory and events shared between processes.

use crate::Entry;

pub const ENTRIES: &[Entry] = refused! {
    "sharing between processes";
    hipIpcCloseMemHandle "4.2",
    hipIpcGetEventHandle "4.2",
    hipIpcGetMemHandle "4.2",
    hipIpcOpenEventHandle "4.2",
    hipIpcOpenMemHandle "4.2",
};
