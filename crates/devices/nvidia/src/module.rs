//! Code objects in the GPU's memory, and their kernels as the runtime sees them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use coxa_compile::ptx::parameter_bytes;
use coxa_host::sync::Lock;
use coxa_object::{CodeObject, Symbol};
use coxa_runtime::{DeviceKernel, Launch, LoadedCode, Result, Shape, Transfer, ensure};
use rustc_hash::FxHashMap;

use crate::GAP_BYTES;
use crate::gpu::{Gpu, call};
use crate::kernel::KernelCode;
use crate::queue::GpuQueue;

pub const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_PARAMETER_BYTES: u32 = 32764;
/// A larger code object is a library's, which would take minutes to load whole.
const MAX_PRELOADED_KERNELS: usize = 64;

pub struct GpuModule(Arc<Image>);

struct Image {
    gpu: Arc<Gpu>,
    object: Arc<CodeObject>,
    base: u64,
    max_lds_bytes: u32,
    kernels: Lock<FxHashMap<usize, Arc<KernelCode>>>,
    is_preloaded: AtomicBool,
    finalizers_loaded: Once,
}

impl GpuModule {
    pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>, max_lds_bytes: u32) -> Result<Self> {
        let mut bytes = vec![0; object.image_size().max(1)];
        let mut base = 0;
        // SAFETY: the result goes to a local.
        unsafe { call!(gpu, cuMemAlloc_v2(&mut base, bytes.len() as u64 + GAP_BYTES)) }?;
        let (kernels, is_preloaded) = Default::default();
        let image = Image {
            gpu: gpu.clone(),
            object: object.clone(),
            base,
            max_lds_bytes,
            kernels,
            is_preloaded,
            finalizers_loaded: Once::new(),
        };
        object.write_image(&mut bytes, base);
        GpuQueue::new(gpu, 0).copy_now(&Transfer::linear(base, bytes.as_ptr() as u64, bytes.len() as u64))?;
        Ok(Self(image.into()))
    }
}

impl LoadedCode for GpuModule {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.0.base + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        Ok(Box::new(GpuKernel { code: self.0.kernel(kernel)?, image: self.0.clone() }))
    }
}

impl Image {
    fn kernel(&self, index: usize) -> Result<Arc<KernelCode>> {
        let known = self.kernels.lock().get(&index).cloned();
        known.map(Ok).unwrap_or_else(|| {
            let translation = self.gpu.compiler.translation(&self.object, index);
            let code = KernelCode::new(&self.gpu, translation, self.base, self.max_lds_bytes)?;
            Ok(self.kernels.lock().entry(index).or_insert(code.into()).clone())
        })
    }

    /// The driver loads code only when no kernel is running. So before one starts that may wait for a later one, all
    /// that could be that one get their code. A kernel that cannot have any fails when it is launched.
    fn load_all(&self, stack_bytes: u32) {
        let count = self.object.kernels().len();
        // One that is running already may be waiting for this launch.
        if count <= MAX_PRELOADED_KERNELS && !self.is_preloaded.load(Relaxed) && !self.gpu.may_be_polling() {
            (0..count)
                .for_each(|index| _ = self.kernel(index).and_then(|code| code.generic_variant(stack_bytes)));
            self.is_preloaded.store(true, Relaxed);
        }
    }

    /// OpenMP's runtimes launch these at exit, when the destructors of the driver's compiler have run.
    fn load_finalizers(&self, stack_bytes: u32) {
        self.finalizers_loaded.call_once(|| {
            for (index, _) in self.object.kernels().iter().enumerate().filter(|(_, it)| it.is_finalizer()) {
                _ = self.kernel(index).and_then(|code| code.generic_variant(stack_bytes));
            }
        });
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the memory is this image's own. After a fault it is gone already.
        _ = unsafe { call!(self.gpu, cuMemFree_v2(self.base)) };
    }
}

pub struct GpuKernel {
    pub code: Arc<KernelCode>,
    image: Arc<Image>,
}

impl DeviceKernel for GpuKernel {
    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let blocks = shape.blocks();
        let bytes = parameter_bytes(&self.code.interface.signature);
        ensure!(
            (0..3).all(|axis| blocks[axis] <= MAX_BLOCKS[axis]),
            InvalidConfiguration,
            "the grid has {blocks:?} blocks, and the GPU's limit is {MAX_BLOCKS:?}"
        );
        ensure!(
            bytes <= MAX_PARAMETER_BYTES,
            InvalidValue,
            "its arguments take {bytes} bytes, and the GPU's limit is {MAX_PARAMETER_BYTES}"
        );
        Ok(())
    }

    fn prepare_launch(&self, launch: &Launch) -> Result<()> {
        let grids = launch.cooperation().map_or(1, |cooperation| cooperation.grid_count);
        ensure!(
            grids == 1,
            NotSupported,
            "a cooperative launch on NVIDIA GPUs spans one of them, not {grids}"
        );
        // What polls in a target region is its runtime, which waits for no other kernel.
        if launch.function().kernel().is_openmp() {
            self.image.load_finalizers(launch.stack_bytes());
        } else if self.code.interface.polls && self.image.gpu.has_other_queues() {
            self.image.load_all(launch.stack_bytes());
        }
        self.code.variant_for(launch).map(drop)
    }

    fn resident_blocks(&self, block_threads: u32, dynamic_lds_bytes: u32, stack_bytes: u32) -> Option<u32> {
        let variant = self.code.generic_variant(stack_bytes).ok()?;
        let mut blocks = 0;
        let threads = variant.layout.threads_for(block_threads);
        let bytes = self.code.lds_bytes(dynamic_lds_bytes);
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                self.image.gpu,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    variant.function,
                    threads as i32,
                    bytes.into()
                )
            )
        }
        .ok()?;
        Some(blocks as u32)
    }
}
