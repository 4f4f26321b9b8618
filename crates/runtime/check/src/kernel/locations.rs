//! Which thread of which kernel made an access, and through which calls.

use std::path::Path;
use std::sync::Arc;

use coxa_host::sync::{RankedLock, rank};
use coxa_isa::Feature;
use coxa_object::CodeObject;
use coxa_runtime::{Launch, Shape, display_name};

use crate::cells::Cell;
use crate::findings::save_object;
use crate::order::Operation;
use crate::record::{Frame, Note};

/// Calls deeper than this are left out of reports.
pub const MAX_CALLS: usize = 12;

/// What reports need to know of a launch.
pub struct LaunchInfo {
    object: Arc<CodeObject>,
    index: usize,
    shape: Shape,
    pub lanes: u32,
    /// In a whole block.
    pub waves: u32,
    pub sites: RankedLock<rank::Leaf, Sites>,
}

/// A *site* is a number for an instruction in one chain of calls. Zero means none.
#[derive(Default)]
pub struct Sites {
    /// The caller's site and the instruction's address, from site 1 on.
    list: Vec<(u32, u32)>,
}

impl Sites {
    pub fn add(&mut self, caller: u32, address: u32) -> u32 {
        self.list.push((caller, address));
        self.list.len() as u32
    }

    fn addresses(&self, site: u32) -> Vec<u32> {
        let entry = |site: u32| self.list.get((site as usize).checked_sub(1)?);
        std::iter::successors(entry(site), |&&(caller, _)| entry(caller))
            .map(|&(_, address)| address)
            .collect()
    }
}

impl LaunchInfo {
    pub fn of(launch: &Launch) -> Self {
        let function = launch.function();
        let shape = *launch.shape();
        let object = function.module().object().clone();
        let is_always_wide = !object.target().has(Feature::WavefrontSize32);
        let lanes = if is_always_wide { 64 } else { function.kernel().descriptor.wave_size().lanes() };
        let waves = shape.block.iter().product::<u32>().div_ceil(lanes);
        Self { object, index: function.index(), shape, lanes, waves, sites: RankedLock::default() }
    }

    /// The number in the launch of a block's first thread. In the largest grids it wraps.
    pub fn first_thread(&self, [x, y, z]: [u32; 3]) -> u32 {
        let [width, height, _] = self.shape.blocks().map(u64::from);
        let block = (u64::from(z) * height + u64::from(y)).wrapping_mul(width).wrapping_add(x.into());
        (block % u64::from(self.distinct_blocks())) as u32 * self.waves * self.lanes
    }

    fn distinct_blocks(&self) -> u32 {
        (1 << Cell::THREAD_BITS) / (self.waves * self.lanes)
    }

    pub fn locate(&self, site: u32, thread: u32) -> ThreadLocation {
        let split = |number: u32, [x, y, _]: [u32; 3]| [number % x, number / x % y, number / x / y];
        let block = split(thread / (self.waves * self.lanes), self.shape.blocks());
        let size = [0, 1, 2].map(|axis| {
            self.shape.block[axis]
                .min(self.shape.grid[axis].saturating_sub(block[axis] * self.shape.block[axis]).max(1))
        });
        let thread = split(thread % (self.waves * self.lanes), size);
        ThreadLocation {
            object: self.object.clone(),
            kernel: self.index,
            addresses: self.sites.lock().addresses(site),
            block,
            thread,
        }
    }

    /// A key for a site that is the same in every launch of the kernel.
    pub fn identity(&self, site: u32) -> (usize, usize, u32) {
        let address =
            (site as usize).checked_sub(1).and_then(|index| self.sites.lock().list.get(index).copied());
        let (caller, address) = address.unwrap_or_default();
        (
            Arc::as_ptr(&self.object) as usize,
            self.index,
            address ^ if caller == 0 { 0 } else { self.identity(caller).2.rotate_left(11) },
        )
    }
}

/// A thread at an instruction.
pub struct ThreadLocation {
    object: Arc<CodeObject>,
    kernel: usize,
    /// Innermost first.
    addresses: Vec<u32>,
    block: [u32; 3],
    thread: [u32; 3],
}

impl ThreadLocation {
    /// `role` is the text that comes before the thread's name.
    pub fn note(&self, role: &str, folder: &Path) -> Note {
        let file = save_object(folder, &self.object);
        let [x, y, z] = self.block;
        let [i, j, k] = self.thread;
        let name = display_name(&self.object.kernels()[self.kernel].name);
        let frame = |&address: &u32| Frame { file: file.clone(), address: address.into(), is_device: true };
        Note {
            text: format!("{role} thread ({i}, {j}, {k}) of block ({x}, {y}, {z}) in kernel {name}"),
            frames: self.addresses.iter().map(frame).collect(),
        }
    }
}

impl Operation {
    /// For the other side of a conflict, which is an access of this launch.
    pub fn access_notes(&self, cell: Cell, is_write: bool, folder: &Path) -> Vec<Note> {
        let role = if is_write { "the other access is a write by" } else { "the other access is a read by" };
        let access =
            self.kernel.iter().map(|kernel| kernel.locate(cell.site(), cell.thread()).note(role, folder));
        access.chain([self.note("that kernel was launched")]).collect()
    }
}
