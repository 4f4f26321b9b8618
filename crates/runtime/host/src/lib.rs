//! Threads and folders that are safe to use inside someone else's process. Part of Coxa's implementation, with no
//! stable API.

pub mod caller;
mod fault;
mod float_mode;
pub mod fork;
pub mod handles;
mod pages;
mod panic;
pub mod private;
pub mod settings;
pub mod sync;
mod thread;
mod trust;

pub use fault::{
    Fault, catch_fault, claim_fault_signals, keep_fault_signals, watch_stray_faults, without_catching,
};
pub use float_mode::StandardFloats;
pub use pages::{PAGE_BYTES, touch_pages};
pub use panic::catch_panic;
pub use thread::spawn;
