//! Runs HIP kernels from Rust, on the runtime behind `coxa run`. It needs no AMD GPU and no launcher.
//!
//! ```
//! use coxa::{Device, Grid};
//!
//! let device = Device::open(0)?;
//! let module = device.compile(
//!     r#"extern "C" __global__ void scale(float* values, float factor, int count) {
//!         int index = blockIdx.x * blockDim.x + threadIdx.x;
//!         if (index < count) values[index] *= factor;
//!     }"#,
//!     &[],
//! )?;
//! let values = device.upload(&[1.0f32, 2.0, 3.0])?;
//! let stream = device.stream()?;
//! // SAFETY: the kernel touches the three values and nothing else.
//! unsafe { stream.launch(&module.kernel("scale")?, Grid::covering(3, 64), &[&values, &10.0f32, &3i32])? };
//! assert_eq!(values.to_vec()?, [10.0, 20.0, 30.0]);
//! # Ok::<(), coxa::Error>(())
//! ```
//!
//! # What is checked
//!
//! A launch is refused unless its arguments agree with the kernel's metadata in number, in size, and in which
//! are pointers. Metadata has no types, so an `i32` in place of a `float` passes.
//!
//! Running a kernel is `unsafe`, since it follows whatever addresses it computes. All else is safe: the host
//! reaches a [`Buffer`] only by copying, and memory is freed only when no queued work can use it.
//!
//! # Settings
//!
//! The `COXA_*` variables of `coxa run` apply, such as `COXA_DEVICE`, `COXA_GFX` and `COXA_DEVICES`.
//! They are read when the first device is opened.
#![warn(missing_docs)]

mod buffer;
mod device;
mod error;
mod graph;
mod launch;
mod module;
mod stream;

pub use buffer::Buffer;
pub use bytemuck::Pod;
pub use device::Device;
pub use error::{Error, Result};
pub use graph::{ExecutableGraph, Graph, Node};
pub use launch::{Argument, Grid};
pub use module::{Kernel, Module};
pub use stream::{Event, Stream};
