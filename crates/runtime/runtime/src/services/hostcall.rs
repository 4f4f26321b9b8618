//! The packets through which a wave calls the host, laid out as AMD's device library expects.
//!
//! A wave pops a packet from the free stack, fills it, pushes it on the ready stack and rings the doorbell.
//! It waits until the host clears the packet's flag, and then frees the packet itself.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::allocate;
use crate::{Context, MemoryKind, Result};

const LANES: usize = 64;
/// The smaller wave size, which gives the most waves.
const MIN_WAVE_LANES: u64 = 32;
/// The device library never checks for an empty free stack, so there is a packet for every resident wave.
const MIN_PACKETS: u64 = 2048;
const WAITING_FOR_HOST: u32 = 1;
/// The kind of an ordinary HSA signal.
const USER_SIGNAL: u64 = 1;
pub(crate) const READY_STACK_OFFSET: u64 = std::mem::offset_of!(Control, ready_stack) as u64;

/// One lane's request. The reply replaces the first two words.
pub(super) type Payload = [u64; 8];

#[repr(C)]
struct Control {
    headers: u64,
    payloads: u64,
    doorbell: u64,
    free_stack: u64,
    ready_stack: AtomicU64,
    /// A link is an index, with a tag above this mask. Zero ends a stack.
    index_mask: u64,
    signal: Signal,
    mailbox: u64,
}

#[repr(C, align(64))]
struct Signal {
    kind: u64,
    value: u64,
    /// A wave sends an interrupt only if this is set.
    mailbox: u64,
    event_id: u32,
}

#[repr(C)]
struct Header {
    next: u64,
    lane_mask: u64,
    service: u32,
    flags: AtomicU32,
}

/// Kernels can overwrite all of it, so the host keeps its own copy of the layout.
pub(super) struct HostcallBuffer {
    address: u64,
    packets: u64,
}

impl HostcallBuffer {
    pub fn new(context: &'static Context) -> Result<Self> {
        let properties = context.properties();
        let waves = u64::from(properties.multiprocessors) * u64::from(properties.threads_per_multiprocessor)
            / MIN_WAVE_LANES;
        let packets = waves.max(MIN_PACKETS).next_power_of_two();
        let bytes = size_of::<Control>() as u64
            + packets * (size_of::<Header>() + size_of::<[Payload; LANES]>()) as u64;
        let buffer = Self {
            address: allocate(context, MemoryKind::Pinned, bytes, "hostcall buffer")?.address,
            packets,
        };

        let control = Control {
            headers: buffer.header(0) as u64,
            payloads: buffer.payloads(0) as u64,
            doorbell: context
                .device()
                .hostcall_doorbell()
                .unwrap_or(buffer.address + std::mem::offset_of!(Control, signal) as u64),
            // Packet 0 needs a tag, or its link would end the stack.
            free_stack: packets,
            ready_stack: AtomicU64::new(0),
            index_mask: packets - 1,
            signal: Signal {
                kind: USER_SIGNAL,
                value: 0,
                mailbox: buffer.address + std::mem::offset_of!(Control, mailbox) as u64,
                event_id: 1,
            },
            mailbox: 0,
        };
        // SAFETY: the allocation is host memory, aligned to 256 bytes and sized for all of this.
        unsafe {
            ptr::write(buffer.address as *mut Control, control);
            for index in 0..packets {
                let next = (index + 1) % packets;
                ptr::write(buffer.header(index), Header { next, lane_mask: 0, service: 0, flags: 0.into() });
            }
        }
        Ok(buffer)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Gives each waiting packet's service and active lanes to `serve`, oldest first, and releases its wave.
    pub fn serve_ready(
        &mut self,
        chain: Option<u64>,
        mut serve: impl FnMut(u32, &mut dyn Iterator<Item = &mut Payload>),
    ) {
        // SAFETY: the buffer lives until the device is reset, which drops `self` first.
        let stack = unsafe { &(*(self.address as *const Control)).ready_stack };
        let mut link = chain.unwrap_or_else(|| stack.swap(0, Acquire));
        let mut ready = Vec::new();
        while link != 0 && (ready.len() as u64) < self.packets {
            let index = link % self.packets;
            ready.push(index);
            // SAFETY: the index is in range, and a packet on the ready stack belongs to the host.
            link = unsafe { (*self.header(index)).next };
        }
        for index in ready.into_iter().rev() {
            // SAFETY: as above. Its wave only reads the flags until they change.
            let header = unsafe { &*self.header(index) };
            // SAFETY: as above.
            let payloads = unsafe { &mut *self.payloads(index) };
            let active =
                payloads.iter_mut().enumerate().filter(|(lane, _)| header.lane_mask >> lane & 1 != 0);
            serve(header.service, &mut active.map(|(_, payload)| payload));
            header.flags.fetch_and(!WAITING_FOR_HOST, Release);
        }
    }

    fn header(&self, index: u64) -> *mut Header {
        ((self.address + size_of::<Control>() as u64) as *mut Header).wrapping_add(index as usize)
    }

    fn payloads(&self, index: u64) -> *mut [Payload; LANES] {
        self.header(self.packets).cast::<[Payload; LANES]>().wrapping_add(index as usize)
    }
}
