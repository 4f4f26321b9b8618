//! AQL queues and their packets.

use std::sync::atomic::AtomicU64;

use bytemuck::{Pod, Zeroable};

use crate::{Status, dispatch_setup, fence_scope, packet_header, packet_type};

/// Gets the error, the queue, and the caller's data.
pub type ErrorCallback = unsafe extern "C" fn(Status, *const Queue, u64);

pub const PACKET_WORDS: usize = 8;

/// A packet as it lies in a queue. `bytemuck::cast` turns it into any of the packet structures.
pub type Packet = [u64; PACKET_WORDS];

/// The header bits that make a packet acquire and release for the whole system.
const FENCED: u16 = fence_scope::SYSTEM << packet_header::SCACQUIRE_FENCE_SCOPE
    | fence_scope::SYSTEM << packet_header::SCRELEASE_FENCE_SCOPE;

c_structs! {
    /// It starts with `hsa_queue_t`, the part that programs know.
    #[derive(Default)]
    #[repr(align(64))]
    struct Queue = "amd_queue_t" {
        /// A `queue_type`.
        kind: u32 = ["hsa_queue.type"],
        features: u32 = ["hsa_queue.features"],
        packets: u64 = ["hsa_queue.base_address"],
        doorbell: u64 = ["hsa_queue.doorbell_signal"],
        /// In packets.
        size: u32 = ["hsa_queue.size"],
        reserved0: u32 = [],
        id: u64 = ["hsa_queue.id"],
        reserved1: [u64; 2] = [],
        write_index: AtomicU64 = ["write_dispatch_id"],
        apertures: [u32; 2] = ["group_segment_aperture_base_hi", "private_segment_aperture_base_hi"],
        reserved2: [u64; 7] = [],
        read_index: AtomicU64 = ["read_dispatch_id"],
        reserved3: [u64; 15] = [],
    }

    /// The fields that can be read before a packet's type is known.
    #[derive(Clone, Copy, Pod, Zeroable)]
    struct AnyPacket = "hsa_amd_barrier_value_packet_t" {
        header: u16 = ["header.header"],
        /// An `amd_packet_type`, if the packet is vendor-specific.
        vendor_format: u8 = ["header.AmdFormat"],
        reserved: [u8; 53] = [],
        completion: u64 = ["completion_signal"],
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    struct DispatchPacket = "hsa_kernel_dispatch_packet_t" {
        header: u16 = ["header"],
        setup: u16 = ["setup"],
        workgroup_size: [u16; 3] = ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z"],
        reserved0: u16 = [],
        grid_size: [u32; 3] = ["grid_size_x", "grid_size_y", "grid_size_z"],
        private_segment_size: u32 = ["private_segment_size"],
        group_segment_size: u32 = ["group_segment_size"],
        kernel_object: u64 = ["kernel_object"],
        kernarg_address: u64 = ["kernarg_address"],
        reserved1: u64 = [],
        completion: u64 = ["completion_signal"],
    }

    /// Waits until all of its signals are zero, or one is. Null signals do not count.
    #[derive(Clone, Copy, Pod, Zeroable)]
    struct BarrierPacket = "hsa_barrier_and_packet_t" | "hsa_barrier_or_packet_t" {
        header: u16 = ["header"],
        reserved0: [u16; 3] = [],
        dependencies: [u64; 5] = ["dep_signal"],
        reserved1: u64 = [],
        completion: u64 = ["completion_signal"],
    }

    /// Waits until the masked value of a signal meets a `condition`.
    #[derive(Clone, Copy, Pod, Zeroable)]
    struct BarrierValuePacket = "hsa_amd_barrier_value_packet_t" {
        header: u32 = ["header"],
        reserved0: u32 = [],
        signal: u64 = ["signal"],
        operand: i64 = ["value"],
        mask: i64 = ["mask"],
        condition: u32 = ["cond"],
        reserved1: [u32; 5] = [],
        completion: u64 = ["completion_signal"],
    }
}

/// The `packet_type` in a header.
pub fn type_of(header: u16) -> u8 {
    bit_field(header, packet_header::TYPE, packet_header::WIDTH_TYPE) as u8
}

/// A header with this `packet_type` and no other bits.
pub fn header_of(packet_type: u8) -> u16 {
    u16::from(packet_type) << packet_header::TYPE
}

fn bit_field(bits: u16, first: u32, width: u32) -> u16 {
    bits >> first & ((1 << width) - 1)
}

/// What a dispatch packet says of its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub dimensions: u16,
    pub block: [u16; 3],
    /// In work-items.
    pub grid: [u32; 3],
    /// For each work-item.
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub kernarg: u64,
}

impl Dispatch {
    pub fn from_packet(packet: &Packet) -> Self {
        let packet: DispatchPacket = bytemuck::cast(*packet);
        Self {
            dimensions: bit_field(packet.setup, dispatch_setup::DIMENSIONS, dispatch_setup::WIDTH_DIMENSIONS),
            block: packet.workgroup_size,
            grid: packet.grid_size,
            scratch_bytes: packet.private_segment_size,
            lds_bytes: packet.group_segment_size,
            kernel_object: packet.kernel_object,
            kernarg: packet.kernarg_address,
        }
    }

    /// The packet has system-wide fences, and may run beside earlier ones of its queue.
    pub fn to_packet(&self, completion: u64) -> Packet {
        bytemuck::cast(DispatchPacket {
            header: header_of(packet_type::KERNEL_DISPATCH) | FENCED,
            setup: self.dimensions << dispatch_setup::DIMENSIONS,
            workgroup_size: self.block,
            grid_size: self.grid,
            private_segment_size: self.scratch_bytes,
            group_segment_size: self.lds_bytes,
            kernel_object: self.kernel_object,
            kernarg_address: self.kernarg,
            completion,
            ..DispatchPacket::zeroed()
        })
    }
}
