//! Memory, streams, events and modules over any [`Device`]. Part of Coxa's implementation, with no stable API.

mod advice;
pub mod capture;
mod command;
mod context;
mod device;
pub mod diagnostics;
mod error;
mod error_code;
mod event;
mod function;
pub mod graph;
mod handles;
pub mod ipc;
mod launch;
mod library;
mod marker;
pub mod memory;
mod module;
mod observer;
pub mod pool;
mod scheduler;
mod services;
mod shared_event;
pub mod shared_file;
mod stream;
mod target_choice;
mod thread;
pub mod trace;
mod transitional; // TRANSITIONAL
pub mod virtual_memory;

pub use advice::{Advice, Location};
pub use command::{Command, Comparison, Extent, Fill, HostFunction, Region, Transfer, ValueWait};
pub use context::{Context, Preferences};
pub use coxa_host::sync::{Lock, SharedLock};
pub use device::{Device, DeviceKernel, Fence, LoadedCode, MemoryUse, Properties, Queue};
pub use error::{Error, Result};
pub use error_code::ErrorCode;
pub use event::Event;
pub use function::{Function, display_name};
pub use handles::Handles;
pub use launch::{Cooperation, Launch, Shape};
pub use marker::Marker;
pub use memory::{Allocation, MemoryKind, Provenance};
pub use module::Module;
pub use observer::{Observer, observe};
pub use stream::{Stream, StreamKind, StreamOptions};
pub use target_choice::preferred_target;
pub use thread::spawn;
pub use virtual_memory::Protection;
pub use virtual_memory::Protection as Access; // TRANSITIONAL
