//! HSA's C API on Coxa's devices. Part of Coxa's implementation, with no stable Rust API.
//!
//! `coxa-hip-link` makes two libraries of it. One shares the devices and the memory of Coxa's HIP runtime. The other,
//! for `--hsa`, has a copy of the runtime to itself, so that a HIP runtime can stand on it.
//!
//! Every pointer and handle is a `u64` here. A handle is looked up, and a pointer is followed only by `caller`.
//!
//! Locks are taken in this order, and none is held while the program's code runs:
//!
//! 1. one executable, a table of memory, or the `SLEEP` lock of `waiting`;
//! 2. the lists of pending copies and of signal handlers;
//! 3. the free signal slots, a handle table, or an index of loaded code;
//! 4. the runtime's locks.

#[macro_use]
mod error;
#[macro_use]
mod entry;

mod agents;
mod caches;
mod caller;
mod code_objects;
mod copies;
mod dispatch;
mod executables;
mod handlers;
mod handles;
mod isas;
mod loader;
mod locking;
mod memory;
mod packets;
mod pointers;
mod pools;
mod queues;
mod refused;
mod signal_waits;
mod signals;
mod strict;
#[cfg(test)]
mod support_table;
mod svm;
mod symbols;
mod system;
mod thread;
mod virtual_memory;
mod waiting;

pub use coxa_hsa_abi::Status;
pub use entry::{Call, Function, Support};
pub use system::initialize;

const MODULES: &[&[Call]] = &[
    agents::CALLS,
    caches::CALLS,
    code_objects::CALLS,
    copies::CALLS,
    executables::CALLS,
    handlers::CALLS,
    isas::CALLS,
    loader::CALLS,
    locking::CALLS,
    memory::CALLS,
    pointers::CALLS,
    pools::CALLS,
    queues::CALLS,
    refused::CALLS,
    signal_waits::CALLS,
    signals::CALLS,
    svm::CALLS,
    symbols::CALLS,
    system::CALLS,
    virtual_memory::CALLS,
];

/// Every call that the library exports.
pub fn calls() -> impl Iterator<Item = &'static Call> {
    MODULES.iter().copied().flatten()
}

/// The function of each name of each of the [`calls`], in order. The stub libraries jump through it.
#[unsafe(export_name = "coxa_hsa_entries")]
pub static ENTRIES: [Function; copy_functions(&mut [])] = {
    let mut all = [Function(std::ptr::null()); _];
    copy_functions(&mut all);
    all
};

/// Fills `table` unless it is empty, and gives the length that it must have.
const fn copy_functions(table: &mut [Function]) -> usize {
    let mut count = 0;
    let mut modules = MODULES;
    while let [module, later_modules @ ..] = modules {
        let mut calls = *module;
        while let [Call { functions, .. }, later_calls @ ..] = calls {
            if !table.is_empty() {
                table.split_at_mut(count).1.split_at_mut(functions.len()).0.copy_from_slice(functions);
            }
            count += functions.len();
            calls = later_calls;
        }
        modules = later_modules;
    }
    count
}
