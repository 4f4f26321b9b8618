//! The HSA structures that a kernel may read.

use std::mem::offset_of;
use std::sync::atomic::AtomicU32;

use coxa_compile::cpu::Metadata;
use coxa_ir::{PRIVATE_APERTURE, SHARED_APERTURE, amd_queue, barrier_record, dispatch_packet};

use super::{FailureKind, LaunchRequest};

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
    grid_barriers: [AtomicU32; 16],
    /// Empty unless the launch has clusters or named barriers.
    barrier_records: Vec<AtomicU32>,
}

const _: () = {
    assert!(offset_of!(DispatchPacket, header) == dispatch_packet::HEADER as usize);
    assert!(offset_of!(DispatchPacket, dimensions) == dispatch_packet::SETUP as usize);
    assert!(offset_of!(DispatchPacket, workgroup_size) == dispatch_packet::WORKGROUP_SIZE as usize);
    assert!(offset_of!(DispatchPacket, grid_size) == dispatch_packet::GRID_SIZE as usize);
    assert!(offset_of!(DispatchPacket, scratch_bytes) == dispatch_packet::SCRATCH_BYTES as usize);
    assert!(offset_of!(DispatchPacket, lds_bytes) == dispatch_packet::LDS_BYTES as usize);
    assert!(offset_of!(DispatchPacket, kernel_object) == dispatch_packet::KERNEL_OBJECT as usize);
    assert!(offset_of!(DispatchPacket, kernarg) == dispatch_packet::KERNARG as usize);
    assert!(offset_of!(DispatchPacket, grid_barriers) == dispatch_packet::BYTES as usize);
};

impl DispatchPacket {
    pub fn new(launch: &LaunchRequest<'_>, metadata: &Metadata) -> Result<Self, FailureKind> {
        let translation = &launch.kernel.translation;
        let named_barriers = translation.kernel().descriptor.named_barriers(translation.object().target());
        let bytes = barrier_record::launch_bytes(
            launch.shape.block_count(),
            launch.shape.has_clusters(),
            named_barriers,
        );
        let words = bytes as usize / size_of::<AtomicU32>();
        let mut barrier_records = Vec::new();
        barrier_records
            .try_reserve_exact(words)
            .map_err(|_| FailureKind::OutOfMemory(format!("the {bytes} bytes of its barriers")))?;
        barrier_records.resize_with(words, AtomicU32::default);
        let [x, y, z] = launch.shape.block.map(|size| size as u16);
        Ok(Self {
            header: dispatch_packet::KERNEL_DISPATCH,
            dimensions: dispatch_packet::DIMENSIONS,
            workgroup_size: [x, y, z, 0],
            grid_size: launch.shape.grid,
            scratch_bytes: metadata.scratch_bytes(launch.stack_bytes),
            lds_bytes: metadata.lds_bytes(launch.shape.dynamic_lds_bytes),
            kernarg: launch.kernarg,
            barrier_records,
            ..Self::default()
        })
    }

    /// What [`coxa_ir::Input::GridBarriers`] points to.
    pub fn barriers(&self) -> &[AtomicU32] {
        if self.barrier_records.is_empty() { &self.grid_barriers } else { &self.barrier_records }
    }
}

/// An `amd_queue_t` with nothing but the apertures.
pub static QUEUE: [u32; 64] = {
    let mut queue = [0; 64];
    queue[amd_queue::SHARED_APERTURE as usize / size_of::<u32>()] = SHARED_APERTURE;
    queue[amd_queue::PRIVATE_APERTURE as usize / size_of::<u32>()] = PRIVATE_APERTURE;
    queue
};
