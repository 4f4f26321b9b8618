//! Which thread of which kernel made an access, and through which calls.

use std::sync::{Arc, OnceLock, Weak};

use coxa_host::sync::{RankedLock, rank};
use coxa_object::{ArgumentKind, CodeObject, Hidden};
use coxa_runtime::{Launch, Shape, display_name};
use coxa_source::variables::{Array, DebugInfo};
use coxa_waits::Plan;
use rustc_hash::FxHashMap;

use super::Conflict;
use crate::findings::{Findings, Folder};
use crate::options;
use crate::order::Operation;
use crate::record::{Frame, Kind, Note, Record};
use crate::shadow::Cell;

/// Calls deeper than this are left out of reports.
pub const MAX_CALLS: usize = 12;

/// What all the launches of a kernel share.
pub struct KernelInfo {
    /// Unique in the process.
    id: u64,
    pub is_chosen: bool,
    pub has_debug_info: bool,
    sites: RankedLock<rank::Leaf, Sites>,
    debug_info: Arc<OnceLock<DebugInfo>>,
    shared_arrays: OnceLock<Vec<Array>>,
    wait_plan: OnceLock<Option<Plan>>,
}

/// What is known of a code object. No other can have its address while this is kept.
struct ObjectInfo {
    object: Weak<CodeObject>,
    has_debug_info: bool,
    debug_info: Arc<OnceLock<DebugInfo>>,
    kernels: FxHashMap<usize, Arc<KernelInfo>>,
}

/// A *site* is a number for an instruction in one chain of calls. Zero means none.
#[derive(Default)]
struct Sites {
    /// The caller's site and the instruction's address, from site 1 on.
    list: Vec<(u32, u32)>,
    numbers: FxHashMap<(u32, u32), u32>,
}

impl KernelInfo {
    /// `key` is the caller's site and the instruction's address.
    pub fn site(&self, key: (u32, u32)) -> u32 {
        let Sites { list, numbers } = &mut *self.sites.lock();
        *numbers.entry(key).or_insert_with(|| {
            list.push(key);
            list.len() as u32
        })
    }

    /// The instruction's, and then those of the calls that it is in.
    pub fn addresses(&self, site: u32) -> Vec<u32> {
        let sites = self.sites.lock();
        let entry = |site: u32| sites.list.get((site as usize).checked_sub(1)?);
        std::iter::successors(entry(site), |&&(caller, _)| entry(caller))
            .map(|&(_, address)| address)
            .collect()
    }
}

/// The kernels that have been launched, by their objects' addresses.
#[derive(Default)]
pub struct Kernels {
    known: FxHashMap<usize, ObjectInfo>,
    count: u64,
}

impl Kernels {
    pub fn launch(&mut self, launch: &Launch, findings: &mut Findings) -> LaunchInfo {
        let function = launch.function();
        let object = function.module().object().clone();
        if self.known.len() == self.known.capacity() {
            self.known.retain(|_, known| known.object.strong_count() > 0);
            self.known.reserve(self.known.len());
        }
        let known = self.known.entry(Arc::as_ptr(&object) as usize).or_insert_with(|| ObjectInfo {
            object: Arc::downgrade(&object),
            has_debug_info: options::wants(Kind::OutOfBounds) && object.has_lines(),
            debug_info: Arc::default(),
            kernels: FxHashMap::default(),
        });
        let new = || {
            self.count += 1;
            let is_chosen = options::is_chosen(function.kernel());
            findings
                .write(&Record::Launched { kernel: function.kernel().name.clone(), is_checked: is_chosen });
            Arc::new(KernelInfo {
                id: self.count,
                is_chosen,
                has_debug_info: known.has_debug_info,
                sites: RankedLock::default(),
                debug_info: known.debug_info.clone(),
                shared_arrays: OnceLock::new(),
                wait_plan: OnceLock::new(),
            })
        };
        let code = known.kernels.entry(function.index()).or_insert_with(new).clone();
        let shape = *launch.shape();
        let lanes = function.kernel().wave_size(object.target()).lanes();
        let waves = shape.block.iter().product::<u32>().div_ceil(lanes);
        LaunchInfo { object, index: function.index(), code, blocks: shape.blocks(), shape, lanes, waves }
    }
}

/// What reports need to know of a launch.
pub struct LaunchInfo {
    pub object: Arc<CodeObject>,
    pub index: usize,
    pub code: Arc<KernelInfo>,
    shape: Shape,
    blocks: [u32; 3],
    pub lanes: u32,
    /// In a whole block.
    pub waves: u32,
}

impl LaunchInfo {
    /// The number in the launch of a block's first thread. In the largest grids it wraps.
    pub fn first_thread(&self, [x, y, z]: [u32; 3]) -> u32 {
        let [width, height, _] = self.blocks.map(u64::from);
        let block = (u64::from(z) * height + u64::from(y)).wrapping_mul(width).wrapping_add(x.into());
        let threads = self.waves * self.lanes;
        (block % u64::from((1 << Cell::THREAD_BITS) / threads)) as u32 * threads
    }

    pub fn debug_info(&self) -> &DebugInfo {
        self.code.debug_info.get_or_init(|| DebugInfo::of(&self.object))
    }

    pub fn shared_arrays(&self) -> &[Array] {
        let find = || self.debug_info().shared_arrays(&self.object, &self.object.kernels()[self.index]);
        self.code.shared_arrays.get_or_init(find)
    }

    pub fn stack_scale(&self) -> u32 {
        self.object.kernels()[self.index].stack_scale(self.object.target())
    }

    pub fn wait_plan(&self) -> Option<&Plan> {
        let plan = || options::wants(Kind::Wait).then(|| Plan::of(&self.object, self.index))?;
        self.code.wait_plan.get_or_init(plan).as_ref()
    }

    /// Whether it may call `malloc` or `free` unseen.
    pub fn hides_heap(&self) -> bool {
        let arguments = &self.object.kernels()[self.index].arguments;
        match self.object.local_variables() {
            Some(_) => !self.code.is_chosen && self.object.allocator().iter().any(Option::is_some),
            None => arguments.iter().any(|argument| argument.kind == ArgumentKind::Hidden(Hidden::Heap)),
        }
    }

    /// Whether the site is in libgomp, which GCC links into each kernel.
    pub fn is_in_libgomp(&self, site: u32) -> bool {
        let Some(&address) = self.code.addresses(site).first() else { return false };
        let functions = self.object.functions();
        let function = functions[..functions.partition_point(|it| it.address <= address.into())].last();
        function.is_some_and(|it| {
            u64::from(address) - it.address < it.size
                && ["gomp_", "GOMP_"].iter().any(|start| it.name.starts_with(start))
        })
    }

    pub fn block_count(&self) -> u64 {
        self.shape.block_count()
    }

    /// The shadow of a block's scratch has the first dword of every thread, then the second, and so on.
    #[inline(always)]
    pub fn scratch_index(&self, dword: usize, wave: u32, lane: usize) -> usize {
        (dword * self.waves as usize + wave as usize) * self.lanes as usize + lane
    }

    pub fn locate(&self, site: u32, thread: u32) -> ThreadLocation {
        let split = |number: u32, [x, y, _]: [u32; 3]| [number % x, number / x % y, number / x / y];
        let block = split(thread / (self.waves * self.lanes), self.blocks);
        let size = [0, 1, 2].map(|axis| {
            self.shape.block[axis]
                .min(self.shape.grid[axis].saturating_sub(block[axis] * self.shape.block[axis]).max(1))
        });
        let thread = split(thread % (self.waves * self.lanes), size);
        ThreadLocation {
            object: self.object.clone(),
            kernel: self.index,
            addresses: self.code.addresses(site),
            thread: Some((thread, block)),
        }
    }

    /// A key for a site among those of all kernels.
    pub fn identity(&self, site: u32) -> (u64, u32) {
        (self.code.id, site)
    }
}

/// A thread at an instruction.
#[derive(Clone)]
pub struct ThreadLocation {
    object: Arc<CodeObject>,
    kernel: usize,
    /// Innermost first.
    addresses: Vec<u32>,
    /// With its block.
    thread: Option<([u32; 3], [u32; 3])>,
}

impl ThreadLocation {
    pub fn of_any_thread(self) -> Self {
        Self { thread: None, ..self }
    }

    /// `role` is the text that comes before the thread's name.
    pub fn note(&self, role: &str, folder: &Folder) -> Note {
        let file = folder.save_object(&self.object).into_os_string();
        let thread = self.thread.map_or(String::new(), |([i, j, k], [x, y, z])| {
            format!(" thread ({i}, {j}, {k}) of block ({x}, {y}, {z})")
        });
        let name = display_name(&self.object.kernels()[self.kernel].name);
        let frame = |&address: &u32| Frame { file: file.clone(), address: address.into(), is_device: true };
        Note {
            text: format!("{role}{thread} in kernel {name}"),
            frames: self.addresses.iter().map(frame).collect(),
        }
    }
}

impl Operation {
    /// For the other side of a conflict, which is an access of this operation.
    pub fn access_notes(&self, Conflict { cell, is_write }: Conflict, folder: &Folder) -> Vec<Note> {
        let role = if is_write { "the other access is a write" } else { "the other access is a read" };
        let Some(kernel) = &self.kernel else { return vec![self.note(role)] };
        let access = kernel.locate(cell.site(), cell.thread()).note(&format!("{role} by"), folder);
        vec![access, self.note("that kernel was launched")]
    }
}
