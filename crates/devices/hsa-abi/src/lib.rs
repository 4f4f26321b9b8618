//! The numbers and layouts of HSA's C API, with AMD's extensions. Part of Coxa's implementation, with no stable API.
//!
//! Every pointer and handle is a `u64`. Whatever is declared here is also tested against HSA's headers.
#![forbid(unsafe_code)]

#[macro_use]
mod declare;

mod enums;
#[cfg(test)]
mod header_check;
pub mod info;
pub mod queue;
mod status;
mod structs;

pub use enums::*;
pub use status::Status;
pub use structs::*;

/// Gets the event, and the caller's data.
pub type EventHandler = unsafe extern "C" fn(*const Event, u64) -> Status;
/// The callback of the `iterate` calls. It gets each handle, and the caller's data.
pub type Visitor = unsafe extern "C" fn(u64, u64) -> Status;
