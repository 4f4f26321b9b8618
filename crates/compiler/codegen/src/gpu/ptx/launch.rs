//! What a launch tells its kernel, and what the kernel tells the host.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64};

use coxa_ir::{Input, Signature, amd_queue, dispatch_packet};

/// The number of the trap that a kernel takes when it goes past its scratch.
pub const STACK_OVERFLOW: u32 = u32::MAX;

/// Its start is both an HSA dispatch packet and, with the apertures at byte 64, an `amd_queue_t`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Header {
    pub kind_and_dimensions: [u16; 2],
    pub block: [u16; 4],
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub unused: [u64; 4],
    pub apertures: [u32; 2],
    pub image_base: u64,
    pub grid_barriers: u64,
    pub mailbox: u64,
    /// The address of the stack of hostcalls that are ready, or zero.
    pub ready_hostcalls: u64,
    /// Not zero.
    pub kernel_number: u64,
}

const _: () = {
    assert!(offset_of!(Header, kind_and_dimensions) == dispatch_packet::HEADER as usize);
    assert!(offset_of!(Header, block) == dispatch_packet::WORKGROUP_SIZE as usize);
    assert!(offset_of!(Header, grid) == dispatch_packet::GRID_SIZE as usize);
    assert!(offset_of!(Header, scratch_bytes) == dispatch_packet::SCRATCH_BYTES as usize);
    assert!(offset_of!(Header, lds_bytes) == dispatch_packet::LDS_BYTES as usize);
    assert!(offset_of!(Header, apertures) == amd_queue::SHARED_APERTURE as usize);
    assert!(offset_of!(Header, apertures) + size_of::<u32>() == amd_queue::PRIVATE_APERTURE as usize);
};

/// Host memory that kernels write. The host only reads and clears it, as the bus has no atomics that both share.
#[repr(C)]
pub struct Mailbox {
    /// A kernel's number, above the index of the trap that it took.
    pub trap: AtomicU64,
    pub posted: AtomicU32,
    /// A ring of chains of hostcalls that are ready. Zero is an empty place.
    pub hostcalls: [AtomicU64; Self::RING],
}

impl Mailbox {
    /// More than the waves that any GPU holds at once.
    pub const RING: usize = 1 << 16;
}

/// Arguments are loaded in wide pieces, which may run 64 bytes past the last one.
pub fn parameter_bytes(signature: &Signature) -> u32 {
    size_of::<Header>() as u32 + (signature.kernarg_bytes + 64).next_multiple_of(16)
}

/// Where in the parameter the structure that an input points at lies.
pub(super) fn start_of(input: Input) -> u32 {
    if input == Input::Kernarg {
        size_of::<Header>() as u32
    } else {
        offset_of!(Header, kind_and_dimensions) as u32
    }
}
