//! The memory behind a kernel's `malloc`. The device library asks the host for slabs and for large blocks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::hostcall::Payload;
use super::{allocate, get_or_make};
use crate::diagnostics::print_warning;
use crate::{Allocation, Command, Context, Extent, Fill, Lock, MemoryKind, Region, Result, memory};

/// The device library's tables, which start as zero.
const STATE_BYTES: u64 = 128 << 10;
/// `free` finds a block's slab by masking its address, and tells a large block by its being page-aligned.
const SLAB_BYTES: u64 = 2 << 20;
const PAGE_BYTES: u64 = 4096;

#[derive(Default)]
pub(crate) struct Heap {
    state: Lock<Option<u64>>,
    /// By the aligned address that the kernel was given.
    blocks: Lock<FxHashMap<u64, Arc<Allocation>>>,
}

impl Heap {
    pub fn state_address(&self, context: &'static Context) -> Result<u64> {
        get_or_make(&mut self.state.lock(), || {
            let state = allocate(context, MemoryKind::Device, STATE_BYTES, "device heap")?;
            let (target, extent) = (Region::linear(state.address), Extent::linear(STATE_BYTES));
            let zeroed =
                context.run_unordered(Command::Fill(Fill { target, extent, value: 0, element_bytes: 1 }));
            zeroed.map(|()| state.address).or_else(|error| memory::release(&state).and(Err(error)))
        })
        .copied()
    }

    pub fn exists(&self) -> bool {
        self.state.lock().is_some()
    }

    /// `(0, size)` asks for memory, and gets an address or null. `(address, _)` gives it back.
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
        *self.state.lock() = None;
        self.blocks.lock().clear();
    }

    fn allocate(&self, context: &'static Context, bytes: u64) -> Option<u64> {
        let alignment = if bytes == SLAB_BYTES { SLAB_BYTES } else { PAGE_BYTES };
        let block =
            memory::allocate_for_kernel(context, bytes.checked_add(alignment)?, "device malloc").ok()?;
        let address = block.address.next_multiple_of(alignment);
        self.blocks.lock().insert(address, block);
        Some(address)
    }
}
