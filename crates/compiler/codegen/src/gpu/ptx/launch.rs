//! What a launch tells its kernel, and what the kernel tells the host.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicU64};

use coxa_ir::{Input, Signature, amd_queue, dispatch_packet};

/// The number of the trap that a kernel takes when it goes past its scratch.
pub const STACK_OVERFLOW: u32 = u32::MAX;

/// The start of the kernel's parameter. It begins as an HSA dispatch packet, and has the apertures where an
/// `amd_queue_t` has them, so it serves as both.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Header {
    pub kind_and_dimensions: [u16; 2],
    pub block: [u16; 4],
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub unused: [u32; 7],
    /// It stands in half of the packet's completion signal.
    pub cluster_shape: u32,
    pub apertures: [u32; 2],
    pub image_base: u64,
    pub grid_barriers: u64,
    pub mailbox: u64,
    /// The address of the stack of hostcalls that are ready, or zero.
    pub ready_hostcalls: u64,
    /// Identifies the kernel in [`Mailbox::trap`]. It is never zero.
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
    /// A kernel's number in the high half, and the index of the trap that it took in the low half.
    pub trap: AtomicU64,
    pub posted: AtomicU32,
    /// A ring buffer of chains of hostcalls that are ready. Zero is an empty slot.
    pub hostcalls: [AtomicU64; Self::RING],
}

impl Mailbox {
    /// More than the waves that any GPU holds at once.
    pub const RING: usize = 1 << 16;
}

/// Arguments are loaded in wide pieces, which may run this far past the last one.
const ARGUMENT_PADDING: u32 = 64;

/// The size of the kernel's one parameter: the header, then the arguments.
pub fn parameter_bytes(signature: &Signature) -> u32 {
    size_of::<Header>() as u32 + (signature.kernarg_bytes + ARGUMENT_PADDING).next_multiple_of(16)
}

/// The offset in the parameter of the structure that an input points at.
pub(super) fn start_of(input: Input) -> u32 {
    if input == Input::Kernarg {
        size_of::<Header>() as u32
    } else {
        offset_of!(Header, kind_and_dimensions) as u32
    }
}
