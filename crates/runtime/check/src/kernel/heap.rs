//! Follows the blocks that a kernel's `malloc` hands out, by the calls to the device library's allocator.

use coxa_object::{ArgumentKind, Hidden};
use coxa_runtime::Launch;
use coxa_workgroup::{Request, lanes_of};

use super::group_checker::GroupChecker;
use super::views::Views;
use crate::blocks::{Caller, Place};
use crate::record::Kind;
use crate::regions::RegionKind;
use crate::{State, state, version};

/// The allocator cuts blocks from aligned slabs of this size. `free` first reads the start of its block's slab.
const SLAB_BYTES: u64 = 2 << 20;
const SLAB_HEADER_BYTES: u64 = 8;

/// The address of what the allocator keeps, if the kernel is given it.
pub fn state_of(launch: &Launch) -> Option<u64> {
    let arguments = &launch.function().kernel().arguments;
    let argument = arguments.iter().find(|argument| argument.kind == ArgumentKind::Hidden(Hidden::Heap))?;
    launch.kernarg().get(argument.offset as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
}

impl State {
    /// For an access that is in no call to the allocator. If only the allocator would make it, then a copy of that has
    /// been inlined, and its blocks cannot be followed.
    pub(super) fn notice_inlined_allocator(&mut self, address: u64, heap_state: Option<u64>) {
        let Some(heap) = &self.heap else { return };
        let Some(region) = self.regions.find(address).filter(|it| it.kind == RegionKind::Internal) else {
            return;
        };
        let is_header = address % SLAB_BYTES < SLAB_HEADER_BYTES
            && matches!(heap.place(address, &region.bounds()), Place::Gap);
        if is_header || heap_state.is_some_and(|start| region.holds(start, 1)) {
            self.heap = None;
            version::change_memory();
        }
    }
}

/// A wave's call to the allocator.
pub struct AllocatorCall {
    /// How many calls the wave is in.
    depth: usize,
    /// The size that each lane asks for. It is empty for `free`.
    sizes: Vec<(usize, u64)>,
}

impl GroupChecker<'_> {
    /// At the start of `malloc` or `free`, whose argument is the request's address.
    pub fn enter_allocator(&mut self, wave: u32, request: &Request, frees: bool) {
        let own = &mut self.group.waves[wave as usize];
        if own.in_allocator.is_some() {
            return;
        }
        let arguments = || lanes_of(request.mask).map(|lane| (lane, request.addresses[lane]));
        own.in_allocator =
            Some(AllocatorCall { depth: own.depth(), sizes: arguments().filter(|_| !frees).collect() });
        let site = own.caller();
        let reporter = self.reporter(wave, site);
        let State { heap: Some(heap), findings, .. } = &mut *state() else { return };
        for (lane, address) in arguments().filter(|&(_, address)| frees && address != 0) {
            if !heap.free_block(address, Caller::Kernel(reporter.locate(lane))) {
                findings.add(Kind::UseAfterFree, reporter.identity(), |folder| {
                    let summary =
                        format!("a kernel frees {address:#x}, where no block that is in use starts");
                    let block = heap.overlapping(address..address + 1).next();
                    (
                        summary,
                        reporter.notes(lane, block.into_iter().flat_map(|block| block.notes(folder)), folder),
                    )
                });
            }
            version::change_memory();
        }
    }

    /// After any call, whose result is the request's address. `site` is where it has returned to.
    pub fn leave_allocator(&mut self, wave: u32, site: u32, request: &Request) {
        let own = &mut self.group.waves[wave as usize];
        let depth = own.depth();
        let Some(call) = own.in_allocator.take_if(|call| depth < call.depth) else { return };
        let reporter = self.reporter(wave, site);
        let State { heap: Some(heap), regions, .. } = &mut *state() else { return };
        for (lane, bytes) in call.sizes {
            let start = request.addresses[lane];
            if let Some(region) =
                regions.find(start).filter(|it| it.kind == RegionKind::Internal && it.holds(start, bytes))
            {
                heap.ensure_pool(region.bounds());
                heap.add_block(start..start + bytes.max(1), Caller::Kernel(reporter.locate(lane)), 0);
            }
        }
    }

    /// The allocator's own code works between the blocks, so it has other views.
    #[cold]
    pub fn swap_views(&mut self) {
        let new = || Views::new(self.launch, self.place.structures.clone(), false).into();
        std::mem::swap(&mut self.views, self.other_views.get_or_insert_with(new));
    }
}
