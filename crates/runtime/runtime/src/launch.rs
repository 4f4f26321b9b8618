//! A checked kernel launch, with its block of arguments.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use coxa_object::{ArgumentKind, Hidden, Kernel};

use crate::{DeviceKernel, Function, Queue, Result, ensure, error, services};

/// Kernels load arguments in wide pieces, which may run this far past the last one.
const KERNARG_PADDING: usize = 64;
/// Far above what compilers accept, and small enough to refuse damaged metadata.
const MAX_KERNARG_BYTES: u32 = 1 << 20;
const POINTER_BYTES: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// In work-items. It need not be a multiple of `block`.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// In blocks.
    pub cluster: [u32; 3],
    pub dynamic_lds_bytes: u32,
}

impl Shape {
    /// Takes the grid in work-items. Each block is a cluster by itself.
    pub fn new(grid: [u32; 3], block: [u32; 3], dynamic_lds_bytes: u32) -> Self {
        Self { grid, block, cluster: [1; 3], dynamic_lds_bytes }
    }

    /// Takes the grid in blocks.
    pub fn of_blocks(blocks: [u32; 3], block: [u32; 3], dynamic_lds_bytes: u64) -> Result<Self> {
        let mut grid = [0; 3];
        for axis in 0..3 {
            grid[axis] = blocks[axis].checked_mul(block[axis]).ok_or_else(|| {
                error!(
                    InvalidConfiguration,
                    "{blocks:?} blocks of {block:?} are 2^32 or more threads on an axis"
                )
            })?;
        }
        Ok(Self::new(grid, block, dynamic_lds_bytes.try_into().unwrap_or(u32::MAX)))
    }

    /// Counts a partial block as one.
    pub fn blocks(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.block[axis].max(1)))
    }

    pub fn block_count(&self) -> u64 {
        product(self.blocks())
    }

    pub fn thread_count(&self) -> u64 {
        product(self.grid)
    }

    pub fn has_too_many_threads(&self) -> bool {
        product(self.block) > Function::MAX_THREADS.into()
    }

    fn check(&self, function: &Function) -> Result<()> {
        let block = self.block;
        let threads = product(block);
        ensure!(threads > 0, InvalidConfiguration, "the block {block:?} is empty");
        ensure!(self.thread_count() > 0, InvalidConfiguration, "the grid {:?} is empty", self.blocks());
        ensure!(
            !self.has_too_many_threads(),
            InvalidConfiguration,
            "the block {block:?} has {threads} threads, and the device's limit is {}",
            Function::MAX_THREADS
        );
        ensure!(
            threads <= function.max_threads().into(),
            LaunchFailure,
            "the block {block:?} has {threads} threads, but the kernel was compiled for at most {}; \
             see its __launch_bounds__",
            function.max_threads()
        );
        if let Some(required) = function.kernel().required_workgroup_size {
            ensure!(
                required == block,
                InvalidValue,
                "the block is {block:?}, but the kernel requires {required:?}"
            );
        }
        self.check_cluster(function)?;
        ensure!(
            !self.has_clusters()
                || (0..3).all(|axis| self.grid[axis].is_multiple_of(block[axis] * self.cluster[axis])),
            InvalidClusterSize,
            "{self} do not make whole clusters of {:?} blocks",
            self.cluster
        );
        let static_bytes = function.kernel().descriptor.static_lds_bytes();
        let limit = function.context().properties().lds_bytes_per_block;
        ensure!(
            u64::from(static_bytes) + u64::from(self.dynamic_lds_bytes) <= limit.into(),
            InvalidValue,
            "{static_bytes} static and {} dynamic bytes of shared memory are over the device's {limit}",
            self.dynamic_lds_bytes
        );
        if self.dynamic_lds_bytes > 0
            && let Some(limit) = function.settings().max_dynamic_lds_bytes
        {
            ensure!(
                self.dynamic_lds_bytes <= limit,
                InvalidValue,
                "{} dynamic bytes of shared memory are over the {limit} that hipFuncSetAttribute allowed the kernel",
                self.dynamic_lds_bytes
            );
        }
        Ok(())
    }

    pub fn has_clusters(&self) -> bool {
        self.cluster != [1; 3]
    }

    pub fn cluster_blocks(&self) -> u64 {
        product(self.cluster)
    }

    /// A launch that asks for no clusters gets those that its kernel was compiled for.
    pub fn with_cluster_of(self, function: &Function) -> Self {
        let required = function.kernel().required_cluster_size.filter(|_| !self.has_clusters());
        Self { cluster: required.unwrap_or(self.cluster), ..self }
    }

    pub fn check_cluster(&self, function: &Function) -> Result<()> {
        let (cluster, most) = (self.cluster, function.max_cluster_blocks());
        ensure!(self.cluster_blocks() > 0, InvalidConfiguration, "the cluster {cluster:?} is empty");
        ensure!(
            self.cluster_blocks() <= most.into(),
            InvalidClusterSize,
            "the cluster is {cluster:?} blocks, and the limit for {} code on this device is {most}",
            function.module().object().target()
        );
        let required = function.kernel().required_cluster_size.unwrap_or(cluster);
        ensure!(
            required == cluster,
            InvalidClusterSize,
            "the cluster is {cluster:?}, but the kernel requires {required:?}"
        );
        Ok(())
    }

    /// `capacity` is how many blocks the device can run at once.
    fn check_resident(&self, capacity: u64) -> Result<()> {
        ensure!(
            self.block_count() <= capacity,
            CooperativeLaunchTooLarge,
            "{} blocks must run at once, but the device holds {capacity}; size the grid with \
             hipOccupancyMaxActiveBlocksPerMultiprocessor",
            self.block_count()
        );
        Ok(())
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |product, size| product.saturating_mul(size.into()))
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} blocks of {:?} threads", self.blocks(), self.block)
    }
}

/// One grid's part in a cooperative launch, which has a grid on each of its devices. All their blocks run at once,
/// and can synchronise.
#[derive(Clone, Debug)]
pub struct Cooperation {
    pub grid_index: u32,
    pub grid_count: u32,
    /// The work-items in the grids before this one.
    pub earlier_threads: u64,
    /// The work-items in all the grids.
    pub all_threads: u64,
    /// Where the grids count their arrivals.
    pub barrier: Arc<AtomicU64>,
}

impl Cooperation {
    pub fn alone(shape: &Shape) -> Self {
        let all_threads = shape.thread_count();
        Self { grid_index: 0, grid_count: 1, earlier_threads: 0, all_threads, barrier: Arc::default() }
    }
}

pub struct Launch {
    function: Function,
    shape: Shape,
    cooperation: Option<Cooperation>,
    stack_bytes: u32,
    /// Whether this runtime fills in the hidden arguments and serves hostcalls. Under HSA, the client does.
    fills_hidden_arguments: bool,
    kernarg: Box<[u128]>,
}

impl Launch {
    /// Checks the shape, translates the kernel, and has `write_arguments` fill in the explicit arguments.
    pub fn new(
        function: Function,
        shape: Shape,
        cooperation: Option<Cooperation>,
        write_arguments: impl FnOnce(&Kernel, &mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let stack_bytes = function.context().stack_bytes();
        let launch = Self {
            function,
            shape,
            cooperation,
            stack_bytes,
            fills_hidden_arguments: true,
            kernarg: Box::default(),
        };
        launch.complete(write_arguments)
    }

    /// For a client runtime that has written all the arguments, hidden ones too, and serves the hostcalls itself.
    pub fn with_kernarg(
        function: Function,
        shape: Shape,
        cooperation: Option<Cooperation>,
        stack_bytes: u32,
        kernarg: &[u8],
    ) -> Result<Self> {
        let launch = Self {
            function,
            shape,
            cooperation,
            stack_bytes,
            fills_hidden_arguments: false,
            kernarg: Box::default(),
        };
        launch.complete(|_, block| {
            block.copy_from_slice(kernarg);
            Ok(())
        })
    }

    fn complete(mut self, write_arguments: impl FnOnce(&Kernel, &mut [u8]) -> Result<()>) -> Result<Self> {
        self.prepare(write_arguments).map_err(|error| error.about_kernel(self.function.display_name()))?;
        Ok(self)
    }

    fn prepare(&mut self, write_arguments: impl FnOnce(&Kernel, &mut [u8]) -> Result<()>) -> Result<()> {
        let function = &self.function;
        self.shape = self.shape.with_cluster_of(function);
        let shape = &self.shape;
        shape.check(function)?;
        if self.cooperation.is_some() {
            shape.check_resident(function.resident_blocks_on_device(shape))?;
        }
        let kernel = function.prepared()?;
        kernel.check_shape(shape)?;
        self.kernarg = self.pack(write_arguments)?;
        kernel.prepare_launch(self)
    }

    /// The same launch, made cooperative or not.
    pub fn with_cooperation(&self, is_cooperative: bool) -> Result<Self> {
        let cooperation = is_cooperative.then(|| Cooperation::alone(&self.shape));
        Self::new(self.function.clone(), self.shape, cooperation, |_, block| {
            block.copy_from_slice(&self.kernarg()[..block.len()]);
            Ok(())
        })
    }

    pub fn function(&self) -> &Function {
        &self.function
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn cooperation(&self) -> Option<&Cooperation> {
        self.cooperation.as_ref()
    }

    pub fn stack_bytes(&self) -> u32 {
        self.stack_bytes
    }

    /// The kernel as its device prepared it.
    pub fn kernel<K: DeviceKernel>(&self) -> Result<&K> {
        let kernel: &dyn Any = self.function.prepared()?;
        kernel.downcast_ref().ok_or_else(|| error!(InvalidDevice, "the kernel is of another kind of device"))
    }

    /// The explicit and hidden arguments, 16-byte aligned, followed by 64 bytes or more of padding.
    pub fn kernarg(&self) -> &[u8] {
        // SAFETY: every byte of an integer is initialised, and bytes need no alignment.
        unsafe { self.kernarg.align_to().1 }
    }

    /// For a cooperative launch, the state that `grid.sync()` works on, laid out as AMD's device library expects. Each
    /// run needs a fresh copy in device memory, whose address goes at the returned offset in the arguments.
    pub fn grid_sync(&self) -> Option<(usize, [u64; 6])> {
        let cooperation = self.cooperation.as_ref()?;
        let offset = self.hidden_pointer_offset(Hidden::MultigridSync)?;
        let block = [
            cooperation.barrier.as_ptr() as u64,
            u64::from(cooperation.grid_index) | u64::from(cooperation.grid_count) << 32,
            cooperation.earlier_threads,
            cooperation.all_threads,
            0,
            self.shape.block_count(),
        ];
        Some((offset, block))
    }

    /// Serves the hostcalls that the kernel has posted. A device calls it, from any thread, when a wave asks.
    pub fn serve_hostcalls(&self) {
        self.function.context().services.serve(self.function.context(), None);
    }

    /// The address of the stack on which the kernel posts hostcalls, if it makes any. A device that shares no
    /// atomics with the host empties the stack itself, and gives what it took to [`Context::serve_hostcalls`].
    ///
    /// [`Context::serve_hostcalls`]: crate::Context::serve_hostcalls
    pub fn ready_hostcalls(&self) -> Option<u64> {
        let buffer = self.kernarg()[self.hidden_pointer_offset(Hidden::HostcallBuffer)?..].first_chunk()?;
        Some(u64::from_le_bytes(*buffer) + services::READY_STACK_OFFSET)
    }

    fn hidden_pointer_offset(&self, hidden: Hidden) -> Option<usize> {
        let mut arguments = self.function.kernel().arguments.iter().filter(|_| self.fills_hidden_arguments);
        let slot = arguments.find(|argument| {
            argument.kind == ArgumentKind::Hidden(hidden) && argument.size == POINTER_BYTES
        })?;
        Some(slot.offset as usize)
    }

    pub(crate) fn run_on(&self, queue: &dyn Queue) -> Result<()> {
        self.function.context().services.run(self, queue)
    }

    fn pack(&self, write_arguments: impl FnOnce(&Kernel, &mut [u8]) -> Result<()>) -> Result<Box<[u128]>> {
        let kernel = self.function.kernel();
        let length = kernel.kernarg_bytes;
        ensure!(length <= MAX_KERNARG_BYTES, InvalidImage, "its arguments take {length} bytes, over 1 MiB");
        let mut kernarg =
            vec![0u128; (length as usize + KERNARG_PADDING).div_ceil(size_of::<u128>())].into_boxed_slice();
        // SAFETY: any bytes make an integer, and bytes need no alignment.
        let bytes = unsafe { &mut kernarg.align_to_mut::<u8>().1[..length as usize] };
        write_arguments(kernel, bytes)?;
        for argument in kernel.arguments.iter().filter(|_| self.fills_hidden_arguments) {
            if let ArgumentKind::Hidden(hidden) = argument.kind {
                let value = self.hidden_value(hidden)?.to_le_bytes();
                let slot = &mut bytes[argument.offset as usize..][..argument.size as usize];
                slot.iter_mut().zip(value).for_each(|(byte, value)| *byte = value);
            }
        }
        Ok(kernarg)
    }

    fn hidden_value(&self, hidden: Hidden) -> Result<u64> {
        let Shape { grid, block, dynamic_lds_bytes, .. } = self.shape;
        let context = self.function.context();
        let value = match hidden {
            Hidden::BlockCount(axis) => grid[usize::from(axis)] / block[usize::from(axis)],
            Hidden::GroupSize(axis) => block[usize::from(axis)],
            Hidden::Remainder(axis) => grid[usize::from(axis)] % block[usize::from(axis)],
            Hidden::GridDims => 3,
            Hidden::DynamicLdsSize => dynamic_lds_bytes,
            Hidden::SharedBase => context.properties().shared_aperture,
            Hidden::PrivateBase => context.properties().private_aperture,
            Hidden::HostcallBuffer => return context.services.hostcall_buffer_address(context),
            Hidden::PrintfBuffer => return context.services.prepare_printf_buffer(&self.function),
            Hidden::Heap => return context.services.heap_address(context),
            Hidden::GlobalOffset(_)
            | Hidden::MultigridSync
            | Hidden::DefaultQueue
            | Hidden::CompletionAction
            | Hidden::Queue
            | Hidden::LinearScratch
            | Hidden::None => 0,
        };
        Ok(value.into())
    }
}
