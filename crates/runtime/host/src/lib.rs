//! What a library needs to live inside someone else's process: the fault guard, copies from the caller, handle
//! tables, threads, locks, fork detection and settings. Part of Coxa's implementation, with no stable API.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Coxa runs only on x86-64 Linux");

pub mod caller;
mod fault;
mod float_mode;
pub mod fork;
pub mod handles;
mod pages;
mod panic;
pub mod private;
pub mod rocm;
pub mod settings;
pub mod sync;
mod thread;
mod trust;

pub use fault::{
    Fault, catch_fault, ensure_fault_handler, install_fault_handler, watch_stray_faults, without_catching,
};
pub use float_mode::StandardFloats;
pub use pages::PAGE_BYTES;
pub use panic::catch_panic;
pub use thread::{spawn, thread_id};
