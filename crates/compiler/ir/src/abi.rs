//! The layouts of the HSA structures that a kernel can read, and the apertures that lifted code expects.

/// The high half of a flat address that points into LDS.
pub const SHARED_APERTURE: u32 = 0x1000_0000;
/// The high half of a flat address that points into scratch.
pub const PRIVATE_APERTURE: u32 = 0x2000_0000;

/// The most work-items in a workgroup.
pub const MAX_WORKGROUP_SIZE: u32 = 1024;

/// Byte offsets in an `hsa_kernel_dispatch_packet_t`, at which [`Input::DispatchPacket`](crate::Input) points.
pub mod dispatch_packet {
    /// A `u16`.
    pub const HEADER: u32 = 0;
    /// A `u16`, whose low two bits count the grid's dimensions.
    pub const SETUP: u32 = 2;
    /// A `u16` for each axis.
    pub const WORKGROUP_SIZE: u32 = 4;
    /// A `u32` for each axis, in work-items.
    pub const GRID_SIZE: u32 = 12;
    /// A `u32`: each work-item's scratch.
    pub const SCRATCH_BYTES: u32 = 24;
    /// A `u32`: each workgroup's LDS.
    pub const LDS_BYTES: u32 = 28;
    /// A `u64`: the address of the kernel's descriptor.
    pub const KERNEL_OBJECT: u32 = 32;
    /// A `u64`: the address of the arguments.
    pub const KERNARG: u32 = 40;
    /// A `u64`.
    pub const COMPLETION_SIGNAL: u32 = 56;
    /// The size of the packet.
    pub const BYTES: u32 = 64;

    /// The value at `HEADER`: the packet's type, with no barrier or fence.
    pub const KERNEL_DISPATCH: u16 = 2;
    /// The value at `SETUP`. HIP's launches always have three.
    pub const DIMENSIONS: u16 = 3;
}

/// Byte offsets in an `amd_queue_t`, at which [`Input::Queue`](crate::Input) points.
pub mod amd_queue {
    /// A `u32`, which must be [`super::SHARED_APERTURE`].
    pub const SHARED_APERTURE: u32 = 64;
    /// A `u32`, which must be [`super::PRIVATE_APERTURE`].
    pub const PRIVATE_APERTURE: u32 = 68;
}

/// Four bits for each axis, which count the workgroups of a cluster less one. So it is zero without clusters.
pub fn cluster_shape([x, y, z]: [u32; 3]) -> u32 {
    (x - 1) | (y - 1) << 4 | (z - 1) << 8
}

/// What each workgroup has in memory, in the order of their IDs, if it is in a cluster or has named barriers.
pub mod barrier_record {
    /// The offset of the cluster's barrier, which its first workgroup keeps.
    pub const CLUSTER: u32 = 0;
    /// The offset of the count of waves that have ended.
    pub const ENDED_WAVES: u32 = 4;
    /// The offset of the first named barrier. Each is a `u32`.
    pub const FIRST_NAMED: u32 = 8;

    pub fn bytes(named_barriers: u32) -> u32 {
        FIRST_NAMED + 4 * named_barriers
    }

    /// How much a launch needs in all.
    pub fn launch_bytes(workgroups: u64, has_clusters: bool, named_barriers: u32) -> u64 {
        let is_needed = has_clusters || named_barriers > 0;
        if is_needed { workgroups.saturating_mul(bytes(named_barriers).into()) } else { 0 }
    }
}
