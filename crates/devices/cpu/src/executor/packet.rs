//! The HSA structures that a kernel may read.

use std::sync::atomic::AtomicU32;

use super::code::Needs;
use super::{Launch, PRIVATE_APERTURE, SHARED_APERTURE};

/// `hsa_kernel_dispatch_packet_t`, and room for a load that was widened past its end.
#[derive(Default)]
#[repr(C, align(64))]
pub struct DispatchPacket {
    header: u16,
    dimensions: u16,
    workgroup_size: [u16; 4],
    grid_size: [u32; 3],
    scratch_bytes: u32,
    lds_bytes: u32,
    kernel_object: u64,
    kernarg: u64,
    unused: [u64; 2],
    pub grid_barriers: [AtomicU32; 16],
}

impl DispatchPacket {
    pub fn new(launch: &Launch<'_>, needs: &Needs) -> Self {
        const KERNEL_DISPATCH: u16 = 2;
        let [x, y, z] = launch.block.map(|size| size as u16);
        Self {
            header: KERNEL_DISPATCH,
            dimensions: 3,
            workgroup_size: [x, y, z, 0],
            grid_size: launch.grid,
            scratch_bytes: needs.scratch_bytes(launch),
            lds_bytes: needs.lds_bytes(launch),
            kernarg: launch.kernarg,
            ..Self::default()
        }
    }
}

/// An `amd_queue_t` with nothing but the apertures, which are at bytes 64 and 68.
pub static QUEUE: [u32; 64] = {
    let mut queue = [0; 64];
    queue[16] = SHARED_APERTURE;
    queue[17] = PRIVATE_APERTURE;
    queue
};
