//! What passes between the executor and a checker.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use crate::Request;

/// What the executor tells a checker about a launch.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub image_base: u64,
    /// The address of the arguments that the kernel reads.
    pub kernarg: u64,
    /// Ends the launch soon after it is set.
    pub cancel: &'a AtomicBool,
}

pub type ProbeHandler<'a> = dyn Fn(Probe<'_>) + Sync + 'a;

/// One `Op::Probe`, as a wave runs it.
pub struct Probe<'p> {
    pub number: u16,
    /// The address of the machine instruction.
    pub origin: u32,
    /// Identifies the workgroup among those that are running at the same time.
    pub context: usize,
    pub workgroup: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub wave: u32,
    pub lds: &'p [u8],
    pub scratch_bytes: u32,
    /// The address ranges of the structures that the executor gives kernels to read.
    pub structures: [Range<u64>; 2],
    pub request: &'p mut Request,
}
