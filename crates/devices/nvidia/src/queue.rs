//! An asynchronous queue: a CUDA stream.

use std::any::Any;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use coxa_compile::ptx::{Header, parameter_bytes};
use coxa_ir::dispatch_packet;
use coxa_ir::{PRIVATE_APERTURE, SHARED_APERTURE, barrier_record};
use coxa_runtime::{Fence, Fill, Launch, Queue, Result, Transfer, ValueWait, ensure, error};
use smallvec::SmallVec;

use crate::driver::{NOT_READY, Status};
use crate::gpu::{Gpu, call};
use crate::module::GpuKernel;
use crate::{hostcalls, transfer};

/// The device memory of a cooperative launch: the block of `grid.sync()`, the count of grids, and the counters of
/// the hardware's barriers.
type GridState = [u64; 16];
const GRID_COUNT_WORD: usize = 6;
const BARRIERS_WORD: usize = 8;

pub struct GpuQueue {
    gpu: Arc<Gpu>,
    priority: i32,
    /// Made when it is first used, as the context is.
    stream: OnceLock<Result<u64>>,
    grid_state: OnceLock<Result<u64>>,
}

impl GpuQueue {
    pub fn new(gpu: &Arc<Gpu>, priority: i32) -> Self {
        gpu.queues.fetch_add(1, Relaxed);
        Self { gpu: gpu.clone(), priority, stream: OnceLock::new(), grid_state: OnceLock::new() }
    }

    /// For memory that is known to be there.
    pub fn copy_now(&self, transfer: &Transfer) -> Result<()> {
        transfer::copy(&self.gpu, self.stream()?, transfer).and_then(|()| self.finish())
    }

    fn stream(&self) -> Result<u64> {
        const CU_STREAM_NON_BLOCKING: u32 = 1;
        let create = || {
            let mut stream = 0;
            // SAFETY: the result goes to a local. CUDA's priorities go down from 0.
            unsafe {
                call!(
                    self.gpu,
                    cuStreamCreateWithPriority(&mut stream, CU_STREAM_NON_BLOCKING, self.priority - 1)
                )
            }
            .map(|()| stream)
        };
        self.stream.get_or_init(create).clone()
    }

    /// Queues a fresh copy of the state, and gives its address.
    fn reset_grid_state(&self, block: [u64; 6]) -> Result<u64> {
        let allocate = || {
            let mut address = 0;
            // SAFETY: the result goes to a local.
            unsafe { call!(self.gpu, cuMemAlloc_v2(&mut address, size_of::<GridState>() as u64)) }
                .map(|()| address)
        };
        let address = self.grid_state.get_or_init(allocate).clone()?;
        let mut state = GridState::default();
        state[..block.len()].copy_from_slice(&block);
        state[0] = address + 8 * GRID_COUNT_WORD as u64;
        // The driver has read the state when this returns.
        let transfer = Transfer::linear(address, state.as_ptr() as u64, size_of::<GridState>() as u64);
        transfer::copy(&self.gpu, self.stream()?, &transfer).map(|()| address)
    }
}

/// The memory of one launch's cluster barriers and named barriers. The stream frees it after the launch.
struct BarrierRecords<'g> {
    gpu: &'g Gpu,
    stream: u64,
    address: u64,
}

impl<'g> BarrierRecords<'g> {
    fn new(gpu: &'g Gpu, stream: u64, launch: &Launch) -> Result<Option<Self>> {
        let (function, shape) = (launch.function(), launch.shape());
        let named_barriers = function.kernel().descriptor.named_barriers(function.module().object().target());
        let bytes = barrier_record::launch_bytes(shape.block_count(), shape.has_clusters(), named_barriers);
        if bytes == 0 {
            return Ok(None);
        }
        // Blocks start in order, so a cluster's first block may wait for its last while all between them do too.
        let ([_, height, depth], [columns, rows, _]) =
            (shape.cluster.map(u64::from), shape.blocks().map(u64::from));
        let span = ((depth - 1) * rows + height - 1) * columns + u64::from(shape.cluster[0]);
        let resident = function.resident_blocks_on_device(shape);
        ensure!(
            span <= resident,
            NotSupported,
            "a cluster spans {span} blocks of the grid, and this GPU holds {resident} at once; lay it along x"
        );
        let mut address = 0;
        // SAFETY: the result goes to a local, and the stream is live.
        unsafe { call!(gpu, cuMemAllocAsync(&mut address, bytes, stream)) }?;
        let records = Self { gpu, stream, address };
        // SAFETY: the stream has just allocated these bytes.
        unsafe { call!(gpu, cuMemsetD8Async(address, 0, bytes, stream)) }.map(|()| Some(records))
    }
}

impl Drop for BarrierRecords<'_> {
    fn drop(&mut self) {
        // SAFETY: only the launch before this in the stream uses the memory.
        _ = unsafe { call!(self.gpu, cuMemFreeAsync(self.address, self.stream)) };
    }
}

impl Queue for GpuQueue {
    fn launch(&self, launch: &Launch) -> Result<()> {
        let gpu = &self.gpu;
        let kernel = &launch.kernel::<GpuKernel>()?.code;
        let shape = launch.shape();
        let variant = kernel.variant_for(launch)?;
        let stream = self.stream()?;
        let lds_bytes = kernel.lds_bytes(shape.dynamic_lds_bytes);
        let grid_sync = launch.grid_sync();
        let grid_state = launch
            .cooperation()
            .map(|_| self.reset_grid_state(grid_sync.unwrap_or_default().1))
            .transpose()?;
        let records = BarrierRecords::new(gpu, stream, launch)?;
        let [x, y, z] = shape.block.map(|size| size as u16);
        let header = Header {
            kind_and_dimensions: [dispatch_packet::KERNEL_DISPATCH, dispatch_packet::DIMENSIONS],
            block: [x, y, z, 0],
            grid: shape.grid,
            scratch_bytes: variant.scratch_bytes,
            lds_bytes,
            unused: [0; 7],
            cluster_shape: coxa_ir::cluster_shape(shape.cluster),
            apertures: [SHARED_APERTURE, PRIVATE_APERTURE],
            image_base: kernel.image_base,
            grid_barriers: match &records {
                Some(records) => records.address,
                None => grid_state.map_or(0, |state| state + 8 * BARRIERS_WORD as u64),
            },
            mailbox: std::ptr::from_ref(gpu.opened()?.mailbox) as u64,
            ready_hostcalls: launch
                .ready_hostcalls()
                .map(|stack| hostcalls::serve(gpu, launch).map(|()| stack))
                .transpose()?
                .unwrap_or(0),
            kernel_number: kernel.number.into(),
        };
        let mut parameter: SmallVec<[u8; 1024]> = SmallVec::new();
        // SAFETY: a header is integers with no padding.
        parameter.extend_from_slice(unsafe {
            std::slice::from_raw_parts((&raw const header).cast(), size_of::<Header>())
        });
        parameter.extend_from_slice(launch.kernarg());
        parameter.resize(parameter_bytes(&kernel.interface.signature) as usize, 0);
        if let Some(((offset, _), state)) = grid_sync.zip(grid_state) {
            parameter[size_of::<Header>() + offset..][..8].copy_from_slice(&state.to_le_bytes());
        }

        gpu.note_launch(stream, &kernel.interface);
        let [x, y, z] = shape.blocks();
        let threads = variant.layout.threads_for(shape.block.iter().product());
        let parameters = [parameter.as_ptr().cast::<c_void>()];
        let _entered = gpu.enter()?;
        let driver = gpu.driver;
        let function = variant.function;
        let parameters = parameters.as_ptr();
        // SAFETY: the parameter has the size that the kernel declares. Running the kernel is what the program asked for.
        let status = unsafe {
            match grid_state {
                Some(_) => (driver.cuLaunchCooperativeKernel)(
                    function, x, y, z, threads, 1, 1, lds_bytes, stream, parameters,
                ),
                None => (driver.cuLaunchKernel)(
                    function,
                    x,
                    y,
                    z,
                    threads,
                    1,
                    1,
                    lds_bytes,
                    stream,
                    parameters,
                    std::ptr::null(),
                ),
            }
        };
        gpu.record_status("launch", status)
    }

    fn copy(&self, transfer: &Transfer) -> Result<()> {
        if !transfer::probe_pageable(&self.gpu, transfer)? {
            return transfer::copy(&self.gpu, self.stream()?, transfer);
        }
        // The driver would wait for the stream while it holds a lock that a hostcall may need.
        self.finish().and_then(|()| self.copy_now(transfer))
    }

    fn fill(&self, fill: &Fill) -> Result<()> {
        transfer::fill(&self.gpu, self.stream()?, fill)
    }

    /// CUDA's own wait takes no mask, and can hold up other streams.
    fn wait_value(&self, wait: &ValueWait) -> Result<()> {
        wait.poll(|| {
            let mut word = 0u64;
            self.copy_now(&Transfer::linear(&raw mut word as u64, wait.address, wait.word_bytes.into()))
                .map(|()| word)
        })
    }

    fn is_asynchronous(&self) -> bool {
        true
    }

    fn fence(&self) -> Result<Option<Box<dyn Fence>>> {
        let stream = self.stream()?;
        let mut event = 0;
        // SAFETY: the result goes to a local.
        unsafe { call!(self.gpu, cuEventCreate(&mut event, 0)) }?;
        let fence = Box::new(GpuFence { gpu: self.gpu.clone(), event });
        // SAFETY: both handles are live.
        unsafe { call!(self.gpu, cuEventRecord(event, stream)) }?;
        Ok(Some(fence))
    }

    fn wait_fence(&self, fence: &dyn Fence) -> Result<()> {
        let stream = self.stream()?;
        match (fence as &dyn Any).downcast_ref::<GpuFence>() {
            // SAFETY: both handles are live.
            Some(fence) => unsafe { call!(self.gpu, cuStreamWaitEvent(stream, fence.event, 0)) },
            None => fence.wait(),
        }
    }

    fn finish(&self) -> Result<()> {
        let Some(&Ok(stream)) = self.stream.get() else { return Ok(()) };
        // SAFETY: the stream is live.
        unsafe { call!(self.gpu, cuStreamSynchronize(stream)) }.map(|()| self.gpu.note_idle(stream))
    }

    fn is_idle(&self) -> Result<bool> {
        let Some(&Ok(stream)) = self.stream.get() else { return Ok(true) };
        // SAFETY: the stream is live.
        is_done(&self.gpu, "cuStreamQuery", || unsafe { (self.gpu.driver.cuStreamQuery)(stream) })
    }
}

fn is_done(gpu: &Gpu, call: &str, query: impl FnOnce() -> Status) -> Result<bool> {
    let _entered = gpu.enter()?;
    match query() {
        NOT_READY => Ok(false),
        status => gpu.record_status(call, status).map(|()| true),
    }
}

impl Drop for GpuQueue {
    fn drop(&mut self) {
        self.gpu.queues.fetch_sub(1, Relaxed);
        if let Some(&Ok(stream)) = self.stream.get() {
            // SAFETY: the stream is this queue's own, and the driver lets its work finish.
            _ = unsafe { call!(self.gpu, cuStreamDestroy_v2(stream)) };
        }
        self.gpu.deferred_frees.lock().extend(self.grid_state.get().into_iter().flatten());
    }
}

struct GpuFence {
    gpu: Arc<Gpu>,
    event: u64,
}

impl Fence for GpuFence {
    fn has_passed(&self) -> Result<bool> {
        // SAFETY: the event is live.
        is_done(&self.gpu, "cuEventQuery", || unsafe { (self.gpu.driver.cuEventQuery)(self.event) })
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(self.gpu, cuEventSynchronize(self.event)) }
    }

    fn time_since(&self, earlier: &dyn Fence) -> Result<Duration> {
        let earlier = (earlier as &dyn Any).downcast_ref::<Self>();
        let earlier = earlier.ok_or_else(|| error!(InvalidHandle, "the events are of different devices"))?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and the result goes to a local.
        unsafe { call!(self.gpu, cuEventElapsedTime(&mut milliseconds, earlier.event, self.event)) }?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

impl Drop for GpuFence {
    fn drop(&mut self) {
        // SAFETY: the event is this fence's own.
        _ = unsafe { call!(self.gpu, cuEventDestroy_v2(self.event)) };
    }
}
