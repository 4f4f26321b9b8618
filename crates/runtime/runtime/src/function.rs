//! A kernel of a loaded module, and how many of its blocks fit the device.

use std::sync::Arc;

use coxa_isa::Feature;
use coxa_object::Kernel;

use crate::{Context, DeviceKernel, Module, Result, Shape, display_name};

#[derive(Clone)]
pub struct Function {
    module: Arc<Module>,
    index: usize,
}

/// What the program has set for a kernel on one device.
#[derive(Clone, Copy, Default)]
pub struct FunctionSettings {
    pub max_dynamic_lds_bytes: Option<u32>,
    /// A percentage, which changes nothing.
    pub lds_carveout: i32,
}

impl Function {
    /// No processor runs a larger block.
    pub const MAX_THREADS: u32 = coxa_isa::MAX_WORKGROUP_SIZE;

    pub(crate) fn new(module: Arc<Module>, index: usize) -> Self {
        Self { module, index }
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Its index among the code object's kernels.
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn context(&self) -> &'static Context {
        self.module.context()
    }

    pub fn kernel(&self) -> &Kernel {
        &self.module.object().kernels()[self.index]
    }

    pub fn settings(&self) -> FunctionSettings {
        self.module.settings.lock().get(&self.index).copied().unwrap_or_default()
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut FunctionSettings)) {
        change(self.module.settings.lock().entry(self.index).or_default());
    }

    pub fn display_name(&self) -> String {
        display_name(&self.kernel().name)
    }

    /// The largest block that the kernel was compiled for.
    pub fn max_threads(&self) -> u32 {
        match self.kernel().max_workgroup_size {
            0 => Self::MAX_THREADS,
            threads => threads.min(Self::MAX_THREADS),
        }
    }

    pub fn max_dynamic_lds_bytes(&self) -> u32 {
        let limit = self.context().properties().lds_bytes_per_block;
        limit.saturating_sub(self.kernel().descriptor.static_lds_bytes())
    }

    /// How many blocks can run at once on one multiprocessor. A GPU has to compile the kernel to know.
    pub fn resident_blocks(&self, threads: u32, dynamic_lds_bytes: u64) -> u32 {
        if !(1..=Self::MAX_THREADS).contains(&threads)
            || dynamic_lds_bytes > self.max_dynamic_lds_bytes().into()
        {
            return 0;
        }
        let properties = self.context().properties();
        let lds_bytes = self.kernel().descriptor.static_lds_bytes() + dynamic_lds_bytes as u32;
        let by_threads = properties.threads_per_multiprocessor / threads.next_multiple_of(self.wave_lanes());
        let by_lds = properties.lds_bytes_per_multiprocessor.checked_div(lds_bytes);
        let by_device = self.prepared().ok().and_then(|kernel| {
            kernel.resident_blocks(threads, dynamic_lds_bytes as u32, self.context().stack_bytes())
        });
        [by_lds, by_device]
            .into_iter()
            .flatten()
            .fold(by_threads.min(properties.blocks_per_multiprocessor), u32::min)
    }

    /// The block size, up to `limit`, that keeps the most threads resident, and how many such blocks fill the device.
    pub fn best_occupancy(&self, dynamic_lds_bytes: u64, limit: u32) -> (u32, u32) {
        let limit = limit.min(self.max_threads());
        let resident = |threads| self.resident_blocks(threads, dynamic_lds_bytes);
        let whole_waves = (1..=limit / self.wave_lanes()).map(|waves| waves * self.wave_lanes());
        let threads =
            whole_waves.chain([limit]).max_by_key(|&threads| threads * resident(threads)).unwrap_or(limit);
        (threads, resident(threads) * self.context().properties().multiprocessors)
    }

    /// The most dynamic LDS that a block can have while `blocks` of them share a multiprocessor.
    pub fn available_dynamic_lds_bytes(&self, blocks: u32) -> u32 {
        let share = self.context().properties().lds_bytes_per_multiprocessor / blocks.max(1);
        share.saturating_sub(self.kernel().descriptor.static_lds_bytes()).min(self.max_dynamic_lds_bytes())
    }

    /// The most blocks that a cluster of it can have: 1 where there are no clusters.
    pub fn max_cluster_blocks(&self) -> u32 {
        let has_clusters = self.module.object().target().has(Feature::Clusters)
            && self.context().properties().capabilities.cluster_launch;
        if has_clusters { 16 } else { 1 }
    }

    /// How many blocks of this shape can run at once on the whole device.
    pub fn resident_blocks_on_device(&self, shape: &Shape) -> u64 {
        let threads = shape.block.into_iter().fold(1, u32::saturating_mul);
        let each = self.resident_blocks(threads, shape.dynamic_lds_bytes.into());
        u64::from(each) * u64::from(self.context().properties().multiprocessors)
    }

    pub(crate) fn prepared(&self) -> Result<&dyn DeviceKernel> {
        self.module.prepared_kernel(self.index)
    }

    fn wave_lanes(&self) -> u32 {
        self.kernel().descriptor.wave_size().lanes()
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.module, &other.module) && self.index == other.index
    }
}
