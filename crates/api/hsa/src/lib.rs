//! HSA's C API on Coxa's devices. The command's build script links it as `libhsa-runtime64.so.1`.
//!
//! Every pointer and handle is a `u64` here: a handle is looked up, and `caller` touches what a pointer points at.

#[macro_use]
mod entry;

mod agents;
mod caller;
mod copies;
mod executables;
mod handlers;
mod isas;
mod memory;
mod packets;
mod pools;
mod queues;
mod refused;
mod signals;
mod symbols;
mod system;
mod waiting;
