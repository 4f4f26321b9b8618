//! Offload bundles, kpack archives and AMDGPU code objects. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod as_dispatched;
mod bundle;
mod code_object;
mod compressed;
mod descriptor;
mod elf;
mod error;
mod extent;
mod fat_binary;
mod host_file;
mod image;
mod kernel;
pub mod kpack;
mod message_pack;
mod metadata;
mod offload_binary;

pub use bundle::{Bundle, Entry, Fit};
pub use bytes::Bytes;
pub use code_object::CodeObject;
pub use descriptor::{KernelDescriptor, UserSgpr};
pub use elf::{Symbol, display_name, file_has_lines, has_lines};
pub use error::ObjectError;
pub use extent::container_length;
pub use fat_binary::FatBinary;
pub use host_file::{find_fat_binaries, find_openmp_code};
pub use kernel::{Argument, ArgumentKind, Hidden, Kernel, KernelKind};
pub use metadata::{Fields, RawMetadata};
