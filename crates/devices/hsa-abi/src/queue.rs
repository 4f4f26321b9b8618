//! AQL queues and their packets.

use std::sync::atomic::AtomicU64;

use crate::Status;

/// The kinds of queue.
pub const MULTI: u32 = 0;
pub const SINGLE: u32 = 1;
pub const COOPERATIVE: u32 = 2;

/// The kinds of packet, in the low byte of its header.
pub const VENDOR: u8 = 0;
pub const INVALID: u8 = 1;
pub const DISPATCH: u8 = 2;
pub const BARRIER_AND: u8 = 3;
pub const BARRIER_OR: u8 = 5;

/// In a header: wait for earlier packets, and acquire and release for the whole system.
pub const ORDERED: u16 = 1 << 8 | 2 << 9 | 2 << 11;

pub type ErrorCallback = unsafe extern "C" fn(Status, *const Queue, u64);

/// `amd_queue_t`, which starts with `hsa_queue_t`.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Queue {
    pub kind: u32,
    pub features: u32,
    pub packets: u64,
    pub doorbell: u64,
    pub size: u32,
    pub reserved: u32,
    pub id: u64,
    pub unused: [u64; 2],
    pub write_index: AtomicU64,
    /// Shared, then private.
    pub apertures: [u32; 2],
    pub more_unused: [u64; 7],
    pub read_index: AtomicU64,
    pub rest: [u64; 15],
}

/// Any packet. Its first word has the header, and its last the completion signal.
pub type Packet = [u64; 8];

#[derive(Clone, Copy, Debug)]
pub struct Dispatch {
    pub dimensions: u16,
    pub block: [u16; 3],
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub kernarg: u64,
}

impl Dispatch {
    pub fn from_packet(packet: &Packet) -> Self {
        let [x, y, z] = [packet[0] >> 32, packet[0] >> 48, packet[1]].map(|size| size as u16);
        Self {
            dimensions: (packet[0] >> 16) as u16 & 3,
            block: [x, y, z],
            grid: [packet[1] >> 32, packet[2], packet[2] >> 32].map(|size| size as u32),
            scratch_bytes: packet[3] as u32,
            lds_bytes: (packet[3] >> 32) as u32,
            kernel_object: packet[4],
            kernarg: packet[5],
        }
    }

    pub fn to_packet(&self, completion: u64) -> Packet {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let ([x, y, z], header) = (self.block.map(u32::from), ORDERED | u16::from(DISPATCH));
        [
            pair(u32::from(header) | u32::from(self.dimensions) << 16, x | y << 16),
            pair(z, self.grid[0]),
            pair(self.grid[1], self.grid[2]),
            pair(self.scratch_bytes, self.lds_bytes),
            self.kernel_object,
            self.kernarg,
            0,
            completion,
        ]
    }
}
