//! HIP's C API. Part of Coxa's implementation, with no stable Rust API.
//!
//! This library holds all state and exports one table. `coxa-hip-link` turns that table into the thin
//! `libamdhip64` and `libhiprtc` libraries, whose functions jump to the column of their HIP version.

#[macro_use]
mod entry;
#[macro_use]
mod caller;

mod api;
mod binary;
mod call;
#[cfg(test)]
mod layout_check;
mod registry;
mod thread;
mod types;

pub use api::ENTRIES;
pub use entry::{Entry, Export, Major, Parameter, Support, exports};
