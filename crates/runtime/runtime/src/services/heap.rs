//! The memory behind a kernel's `malloc`. The device library asks the host for slabs and for large blocks.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::{RankedLock, rank};
use rustc_hash::FxHashMap;

use super::allocate;
use super::hostcall::Payload;
use crate::diagnostics::print_warning;
use crate::{Allocation, Command, Context, Extent, Fill, MemoryKind, Region, Result, memory};

/// The device library's tables, which start as zero.
const STATE_BYTES: u64 = 128 << 10;
/// The device library's `free` finds a block's slab by masking its address, so slabs are aligned to their size.
const SLAB_BYTES: u64 = 2 << 20;
/// Its `free` knows a large block by this alignment.
const LARGE_BLOCK_ALIGNMENT: u64 = 4096;

/// It keeps small blocks of each of this many sizes in slabs of their own.
const BLOCK_SIZES: u64 = 16;

#[derive(Default)]
pub(crate) struct Heap {
    /// The address of the device library's tables, or zero before they are made.
    state: AtomicU64,
    /// By the aligned address that the kernel was given.
    blocks: RankedLock<rank::Resource, FxHashMap<u64, Arc<Allocation>>>,
}

impl Heap {
    pub fn state_address(&self) -> Option<u64> {
        Some(self.state.load(SeqCst)).filter(|&address| address != 0)
    }

    /// Makes the device library's tables, and returns their address.
    pub(super) fn create(&self, context: &'static Context) -> Result<u64> {
        let state = allocate(context, MemoryKind::Device, STATE_BYTES, "device heap")?;
        let zeros = Fill {
            target: Region::linear(state.address),
            extent: Extent::linear(STATE_BYTES),
            value: 0,
            element_bytes: 1,
        };
        if let Err(error) = context.run_unordered(Command::Fill(zeros)) {
            memory::release(&state)?;
            return Err(error);
        }
        self.state.store(state.address, SeqCst);
        Ok(state.address)
    }

    /// A payload of `(0, size)` allocates, and the reply is an address or null. One of `(address, _)` frees.
    pub(super) fn serve(&self, context: &'static Context, lanes: &mut dyn Iterator<Item = &mut Payload>) {
        for [address, bytes, ..] in lanes {
            if *address == 0 {
                *address = self.allocate(context, *bytes).unwrap_or(0);
            } else if self.blocks.lock().remove(address).is_none_or(|block| memory::release(&block).is_err())
            {
                print_warning(format_args!(
                    "a kernel freed {address:#x}, which its malloc has not handed out"
                ));
            }
        }
    }

    /// For a reset, which frees the memory itself.
    pub fn forget(&self) {
        self.state.store(0, SeqCst);
        self.blocks.lock().clear();
    }

    /// The least that kernels can be holding, if they ask for `bytes` more. A slab for each size may be nearly empty.
    fn least_use_with(&self, bytes: u64) -> u64 {
        let (mut slabs, mut large_bytes) = (0u64, 0u64);
        let blocks = self.blocks.lock();
        let asked = blocks.values().map(|block| match block.bytes {
            bytes if bytes == 2 * SLAB_BYTES => SLAB_BYTES,
            bytes => bytes - LARGE_BLOCK_ALIGNMENT,
        });
        for bytes in asked.chain([bytes]) {
            if bytes == SLAB_BYTES { slabs += 1 } else { large_bytes = large_bytes.saturating_add(bytes) }
        }
        large_bytes.saturating_add(slabs.saturating_sub(BLOCK_SIZES) * SLAB_BYTES)
    }

    fn allocate(&self, context: &'static Context, bytes: u64) -> Option<u64> {
        let alignment = if bytes == SLAB_BYTES { SLAB_BYTES } else { LARGE_BLOCK_ALIGNMENT };
        if context.preferences().heap_bytes.is_some_and(|limit| self.least_use_with(bytes) > limit) {
            return None;
        }
        let block =
            memory::allocate_for_kernel(context, bytes.checked_add(alignment)?, "device malloc").ok()?;
        let address = block.address.next_multiple_of(alignment);
        self.blocks.lock().insert(address, block);
        Some(address)
    }
}
