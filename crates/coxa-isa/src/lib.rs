//! AMDGPU targets and their machine code. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod instruction;
mod target;

pub use instruction::*;
pub use target::{Generation, Target, WaveSize};
