//! What a workgroup holds while it runs on the CPU: the contract between the scheduler, the interpreter
//! and compiled code. Part of Coxa's implementation, with no stable API.

mod context;
mod memory;
mod probe;
pub mod register_file;
mod request;
mod rounds;

pub use context::{Context, Layout, ResumeFn, RoundLayout, ScreenFn, ServeFn, YIELD_COUNTER_STEP, state};
pub use memory::{AccessFault, Memory, lanes_of};
pub use probe::{
    Dispatch, Lanes, LaunchChecker, Probe, Rows, Screen, Shortcuts, Window, WorkgroupChecker, WorkgroupPlace,
};
pub use request::{Request, Service};
pub use rounds::{RoundFn, StripSets};
