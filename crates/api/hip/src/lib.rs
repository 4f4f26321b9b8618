//! HIP's C API. Part of Coxa's implementation, with no stable Rust API.
//!
//! This library holds all state and exports it as tables. `coxa-hip-link` turns those into the stub
//! libraries `libamdhip64`, `libhiprtc` and `libhsa-runtime64`, each of whose symbols jumps to the function for its
//! ABI version.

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
mod driver_files;
#[cfg(test)]
mod header_check;
mod image;
mod registry;
mod thread;
mod types;

pub use api::ENTRIES;
pub use driver_files::DESCRIBER;
pub use entry::{AbiVersion, Entry, Export, Parameter, Support, exports};

/// `hsa_init` for the HSA library that shares HIP's devices.
#[unsafe(no_mangle)]
pub extern "C" fn coxa_hsa_init_beside_hip() -> coxa_hsa::Status {
    coxa_hsa::initialize(coxa_platform::Role::Hip(registry::carried_targets))
}

/// What `coxa_pool.h` calls.
#[unsafe(no_mangle)]
pub extern "C" fn coxa_mark_memory(what: i32, start: u64, bytes: u64) {
    coxa_platform::mark_memory(what, start, bytes);
}
