//! Offload bundles and AMDGPU code objects. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod code_object;
mod descriptor;
mod elf;
mod error;
mod image;
mod kernel;
mod metadata;

pub use bytes::Bytes;
pub use code_object::CodeObject;
pub use descriptor::{KernelDescriptor, UserSgpr};
pub use elf::Symbol;
pub use error::ObjectError;
pub use kernel::{Argument, ArgumentKind, Hidden, Kernel, KernelKind};
