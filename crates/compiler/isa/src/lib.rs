//! AMDGPU targets and their machine code. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]
// Operations are lower case, so a misspelt one in a pattern would be a variable that matches anything.
#![deny(unreachable_patterns, unused_variables)]

mod decode;
mod encoding;
#[cfg(feature = "examples")]
mod examples;
mod instruction;
mod msbs;
mod operation;
mod print;
mod row;
mod special;
mod table;
mod target;
mod widths;

pub use decode::{DecodeError, Decoder, Syntax};
#[cfg(feature = "examples")]
pub use examples::KnownInstruction;
pub use instruction::*;
pub use msbs::VgprMsbs;
pub use operation::{DataType, MatrixShape, Operation};
pub use special::{DEBUG_TRAP, HardwareField, HardwareRegister, Message};
pub use target::{
    Card, Family, Feature, IsaVersion, MAX_WORKGROUP_SIZE, Target, TargetFeatures, TargetId, WaveSize,
};
pub use widths::Widths;
