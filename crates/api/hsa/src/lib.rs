//! HSA's C API on Coxa's devices. The command's build script links it as `libhsa-runtime64.so.1`.
//!
//! Every pointer and handle is a `u64` here. A handle is looked up, and a pointer is followed only by `caller`.
//!
//! Locks are taken in this order, and none is held while the program's code runs:
//!
//! 1. one executable, the memory `BLOCKS`, or the `SLEEP` lock of `waiting`;
//! 2. the lists of pending copies and of signal handlers;
//! 3. the free signal slots, a handle table or the index of symbols;
//! 4. the runtime's locks.

#[macro_use]
mod error;
#[macro_use]
mod entry;

mod agents;
mod caller;
mod copies;
mod executables;
mod handlers;
mod handles;
mod isas;
mod memory;
mod packets;
mod pools;
mod queues;
mod refused;
mod signals;
#[cfg(test)]
mod support_table;
mod symbols;
mod system;
mod thread;
mod waiting;

pub use entry::{Call, Support};

/// Every call that the library exports.
pub fn calls() -> impl Iterator<Item = &'static Call> {
    let modules = [
        agents::CALLS,
        copies::CALLS,
        executables::CALLS,
        handlers::CALLS,
        isas::CALLS,
        memory::CALLS,
        pools::CALLS,
        queues::CALLS,
        refused::CALLS,
        signals::CALLS,
        symbols::CALLS,
        system::CALLS,
    ];
    modules.into_iter().flatten()
}
