//! Offload bundles and AMDGPU code objects. Part of Coxa's implementation, with no stable API.
#![forbid(unsafe_code)]

mod descriptor;

pub use descriptor::{KernelDescriptor, UserSgpr};
