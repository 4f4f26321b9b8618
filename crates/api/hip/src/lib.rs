//! HIP's C API. Part of Coxa's implementation, with no stable Rust API.
//!
//! This library holds all state and exports one table. `coxa-hip-link` turns that table into the stub
//! libraries `libamdhip64` and `libhiprtc`, each of whose symbols jumps to the function for its ABI version.

#![allow(non_upper_case_globals, reason = "HIP's numbers keep their C names")]

#[macro_use]
mod entry;
#[macro_use]
mod caller;
#[macro_use]
mod c_types;

mod api;
mod binary;
mod call;
#[cfg(test)]
mod header_check;
mod registry;
mod thread;
mod types;

pub use api::ENTRIES;
pub use entry::{AbiVersion, Entry, Export, Parameter, Support, exports};
