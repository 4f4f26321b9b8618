//! AMDGPU targets and their machine code. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod decode;
mod encoding;
mod instruction;
mod known;
mod print;
mod row;
mod special;
mod table;
mod target;

pub use decode::{DecodeError, Decoder, Syntax};
pub use instruction::*;
pub use known::KnownInstruction;
pub use special::{HardwareField, HardwareRegister, Message};
pub use target::Generation; // TRANSITIONAL
pub use target::{Family, Feature, IsaVersion, Target, WaveSize};
