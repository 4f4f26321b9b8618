//! Code for GPUs, on which a lane is a thread. `emitter` writes what they have in common.

pub mod amd;
mod atomics;
mod emitter;
pub mod ptx;
