//! Turns Coxa's IR into the text of LLVM IR. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

pub mod cpu;
pub mod gpu;
mod llvm;
