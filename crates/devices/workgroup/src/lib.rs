//! What a workgroup holds while it runs on the CPU: the contract between the scheduler, the interpreter
//! and compiled code. Part of Coxa's implementation, with no stable API.

mod context;
mod memory;
mod probe;
mod request;

pub use context::{Context, Layout, ResumeFn, YIELD_COUNTER_STEP, state};
pub use memory::{AccessFault, Memory, lanes_of};
pub use probe::{Dispatch, Probe, ProbeHandler};
pub use request::{Request, Service};

// TRANSITIONAL
pub type Sweep = ResumeFn;

// TRANSITIONAL
pub type Refusal = AccessFault;

// TRANSITIONAL
pub mod point {
    pub use crate::state::WAVE_SYNC as MEET;
    pub use crate::state::*;
}

// TRANSITIONAL
impl Context {
    #[inline]
    pub fn varied(&mut self, length: i32) -> i32 {
        self.jitter(length)
    }
}
