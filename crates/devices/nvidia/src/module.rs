//! Code objects in the GPU's memory, and the variants in which their kernels are loaded.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use coxa_compile::Translation;
use coxa_compile::ptx::{Interface, Options, Ptx, ThreadLayout, parameter_bytes};
use coxa_host::sync::Lock;
use coxa_object::{CodeObject, Symbol};
use coxa_runtime::{
    DeviceKernel, Error, Launch, LoadedCode, Result, Shape, Transfer, diagnostics, ensure, error, memory,
};

use crate::GAP_BYTES;
use crate::gpu::{Gpu, call};
use crate::queue::GpuQueue;

/// After this many variants, a kernel's further launches share generic code.
const MAX_VARIANTS: usize = 12;
pub const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_PARAMETER_BYTES: u32 = 32764;
const MAX_SCRATCH_BYTES: u32 = 255 << 10;

pub struct GpuModule {
    gpu: Arc<Gpu>,
    object: Arc<CodeObject>,

    base: u64,
    max_lds_bytes: u32,
}

impl GpuModule {
    pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>, max_lds_bytes: u32) -> Result<Self> {
        let mut bytes = vec![0; object.image_size().max(1)];
        let mut base = 0;
        // SAFETY: the result goes to a local.
        unsafe { call!(gpu, cuMemAlloc_v2(&mut base, bytes.len() as u64 + GAP_BYTES)) }?;
        let image = Self { gpu: gpu.clone(), object: object.clone(), base, max_lds_bytes };
        object.write_image(&mut bytes, base);
        GpuQueue::new(gpu, 0).copy_now(&Transfer::linear(base, bytes.as_ptr() as u64, bytes.len() as u64))?;
        Ok(image)
    }
}

impl LoadedCode for GpuModule {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.base + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        let translation = self.gpu.compiler.translation(&self.object, kernel);
        let interface = Arc::new(
            diagnostics::explain_kernel_wait(translation.name(), || Interface::of(&translation))
                .map_err(compile_error)?,
        );
        Ok(Box::new(GpuKernel {
            number: self.gpu.register_kernel(&interface),
            gpu: self.gpu.clone(),
            translation,
            interface,
            image_base: self.base,
            max_lds_bytes: self.max_lds_bytes,
            variants: Lock::default(),
        }))
    }
}

impl Drop for GpuModule {
    fn drop(&mut self) {
        // SAFETY: the memory is this image's own. After a fault it is gone already.
        _ = unsafe { call!(self.gpu, cuMemFree_v2(self.base)) };
    }
}

pub struct GpuKernel {
    gpu: Arc<Gpu>,
    translation: Translation,
    pub interface: Arc<Interface>,
    pub number: u32,
    pub image_base: u64,

    max_lds_bytes: u32,
    variants: Lock<Vec<(Options, Variant)>>,
}

#[derive(Clone, Copy)]
pub struct Variant {
    module: u64,
    pub function: u64,
    pub layout: ThreadLayout,
    pub scratch_bytes: u32,
}

impl GpuKernel {
    /// A cooperative launch gets the generic variant, since that is the one whose occupancy the program was told.
    pub fn variant_for(&self, launch: &Launch) -> Result<Variant> {
        let Shape { grid, block, dynamic_lds_bytes } = *launch.shape();
        let generic = self.interface.generic_options(launch.stack_bytes());
        if launch.cooperation().is_some() {
            return self.variant(generic);
        }

        let pointers = &self.interface.pointers;
        let image = self.image_base..=self.image_base + self.translation.object().image_size() as u64;
        let are_disjoint = pointers.are_disjoint(launch.kernarg(), image, memory::separate_allocation);
        self.variant(Options {
            disjoint: if are_disjoint { pointers.clone() } else { Default::default() },
            block: (0..3).all(|axis| grid[axis].is_multiple_of(block[axis])).then_some(block),
            dynamic_lds: dynamic_lds_bytes > 0,
            zeros: self.interface.alignments(launch.kernarg()),
            ..generic
        })
    }

    fn variant(&self, mut options: Options) -> Result<Variant> {
        let mut variants = self.variants.lock();
        let find = |options: &Options| {
            variants.iter().find(|(known, _)| known == options).map(|&(_, variant)| variant)
        };
        if variants.len() >= MAX_VARIANTS && find(&options).is_none() {
            options = Options { scratch_bytes: options.scratch_bytes, ..self.interface.generic_options(0) };
        }
        if let Some(variant) = find(&options) {
            return Ok(variant);
        }
        let variant = diagnostics::explain_kernel_wait(self.translation.name(), || self.load(&options))?;
        variants.push((options, variant));
        Ok(variant)
    }

    fn load(&self, options: &Options) -> Result<Variant> {
        const CU_JIT_ERROR_LOG_BUFFER: i32 = 5;
        const CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: i32 = 6;
        const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: i32 = 8;
        let gpu = &self.gpu;
        let scratch_bytes = options.scratch_bytes;
        ensure!(
            scratch_bytes <= MAX_SCRATCH_BYTES,
            LaunchOutOfResources,
            "a thread's stack takes {scratch_bytes} bytes, and the GPU's limit is {MAX_SCRATCH_BYTES}"
        );
        // Loading can wait for running kernels while it holds a lock that their `malloc` needs.
        if gpu.hostcall_context.get().is_some_and(|context| context.has_device_heap()) {
            // SAFETY: it takes no arguments.
            unsafe { call!(gpu, cuCtxSynchronize()) }?;
        }
        let backend = Ptx { options: options.clone(), capability: gpu.capability };
        let entry = self.translation.cached_or_compile(&backend).map_err(compile_error)?;
        let terminated =
            |text: Vec<u8>| CString::new(text).map_err(|_| error!(Unknown, "the kernel's PTX is not text"));
        let ptx = terminated(entry.code)?;
        let symbol = terminated(self.interface.symbol.clone().into())?;
        let mut variant = Variant { module: 0, function: 0, layout: entry.metadata, scratch_bytes };
        let mut log = [0u8; 512];
        let option_names = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut option_values = [log.as_mut_ptr() as u64, log.len() as u64 - 1];
        // SAFETY: the texts end with a zero byte, and the results go to locals of the sizes given.
        unsafe {
            call!(
                gpu,
                cuModuleLoadDataEx(
                    &mut variant.module,
                    ptx.as_ptr(),
                    option_names.len() as u32,
                    option_names.as_ptr(),
                    option_values.as_mut_ptr()
                )
            )
            .map_err(|error| {
                match CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim() {
                    "" => error,
                    said => error.about(said),
                }
            })?;
            call!(gpu, cuModuleGetFunction(&mut variant.function, variant.module, symbol.as_ptr()))
                .and_then(|()| {
                    call!(
                        gpu,
                        cuFuncSetAttribute(
                            variant.function,
                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                            self.max_lds_bytes as i32
                        )
                    )
                })
                .inspect_err(|_| _ = call!(gpu, cuModuleUnload(variant.module)))?;
        }
        Ok(variant)
    }

    pub fn lds_bytes(&self, dynamic_lds_bytes: u32) -> u32 {
        (self.interface.signature.static_lds_bytes + dynamic_lds_bytes).next_multiple_of(4)
    }
}

impl DeviceKernel for GpuKernel {
    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let blocks = shape.blocks();
        let bytes = parameter_bytes(&self.interface.signature);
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
        self.variant_for(launch).map(drop)
    }

    fn resident_blocks(&self, block_threads: u32, dynamic_lds_bytes: u32, stack_bytes: u32) -> Option<u32> {
        let variant = self.variant(self.interface.generic_options(stack_bytes)).ok()?;
        let mut blocks = 0;
        let threads = variant.layout.threads_for(block_threads);
        let bytes = self.lds_bytes(dynamic_lds_bytes);
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                self.gpu,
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

impl Drop for GpuKernel {
    fn drop(&mut self) {
        for (_, variant) in self.variants.lock().drain(..) {
            // SAFETY: the module is this kernel's own, and the driver waits for its launches.
            _ = unsafe { call!(self.gpu, cuModuleUnload(variant.module)) };
        }
    }
}

/// The error of a launch call whose kernel has no code.
fn compile_error(error: coxa_compile::Error) -> Error {
    match error {
        coxa_compile::Error::Lift(_) => error!(InvalidImage, "the kernel {error}"),
        coxa_compile::Error::Internal(_) => error!(Unknown, "the kernel {error}"),
        _ => error!(LaunchFailure, "the kernel {error}"),
    }
}
