//! Code objects in the GPU's memory, and the forms in which their kernels are loaded.

use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use coxa_codegen::gpu::ptx::{Layout, Options, parameter_bytes};
use coxa_compile::Key;
use coxa_ir::threads::Alignments;
use coxa_object::{CodeObject, Symbol};
use coxa_runtime::{DeviceKernel, Launch, LoadedCode, Lock, Result, Shape, Transfer, ensure, error, memory};

use crate::GAP_BYTES;
use crate::gpu::{Gpu, call};
use crate::queue::GpuQueue;
use crate::translate::Source;

/// After this many forms, a kernel's further launches share generic code.
const MAX_FORMS: usize = 12;
const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_PARAMETER_BYTES: u32 = 32764;
const MAX_SCRATCH_BYTES: u32 = 255 << 10;

pub struct Image {
    gpu: Arc<Gpu>,
    object: Arc<CodeObject>,
    digest: OnceLock<Key>,
    base: u64,
    most_lds_bytes: u32,
}

impl Image {
    pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>, most_lds_bytes: u32) -> Result<Self> {
        let (mut bytes, mut base) = (vec![0; object.image_size().max(1)], 0);
        // SAFETY: the result goes to a local.
        unsafe { call!(gpu, cuMemAlloc_v2(&mut base, bytes.len() as u64 + GAP_BYTES)) }?;
        let image =
            Self { gpu: gpu.clone(), object: object.clone(), digest: OnceLock::new(), base, most_lds_bytes };
        object.write_image(&mut bytes, base);
        GpuQueue::new(gpu, 0).copy_now(&Transfer::linear(base, bytes.as_ptr() as u64, bytes.len() as u64))?;
        Ok(image)
    }
}

impl LoadedCode for Image {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.base + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        let source =
            Source::new(&self.object, *self.digest.get_or_init(|| Key::of(self.object.bytes())), kernel)?;
        Ok(Box::new(GpuKernel {
            number: self.gpu.number(&source),
            gpu: self.gpu.clone(),
            source,
            image_base: self.base,
            image_bytes: self.object.image_size() as u64,
            most_lds_bytes: self.most_lds_bytes,
            forms: Lock::default(),
        }))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the memory is this image's own. After a fault it is gone already.
        _ = unsafe { call!(self.gpu, cuMemFree_v2(self.base)) };
    }
}

pub struct GpuKernel {
    gpu: Arc<Gpu>,
    pub source: Arc<Source>,
    pub number: u32,
    pub image_base: u64,
    image_bytes: u64,
    most_lds_bytes: u32,
    forms: Lock<Vec<(Options, Form)>>,
}

#[derive(Clone, Copy)]
pub struct Form {
    module: u64,
    pub function: u64,
    pub layout: Layout,
    pub scratch_bytes: u32,
}

impl GpuKernel {
    /// A cooperative launch gets the generic form, since that is the one whose occupancy the program was told.
    pub fn form_for(&self, launch: &Launch) -> Result<Form> {
        let (Shape { grid, block, dynamic_lds_bytes }, generic) =
            (*launch.shape(), self.source.generic_options(launch.stack_bytes()));
        if launch.cooperation().is_some() {
            return self.form(generic);
        }
        let zeros = |&offset: &u32| (offset, Alignments::zeros_of(launch.kernarg()[offset as usize]));
        let (pointers, image) = (&self.source.pointers, self.image_base..=self.image_base + self.image_bytes);
        let are_apart = pointers.are_apart(launch.kernarg(), image, memory::separate_allocation);
        self.form(Options {
            apart: if are_apart { pointers.clone() } else { Default::default() },
            block: (0..3).all(|axis| grid[axis].is_multiple_of(block[axis])).then_some(block),
            dynamic_lds: dynamic_lds_bytes > 0,
            zeros: self.source.bases.iter().map(zeros).collect(),
            ..generic
        })
    }

    fn form(&self, mut options: Options) -> Result<Form> {
        let mut forms = self.forms.lock();
        let find =
            |options: &Options| forms.iter().find(|(known, _)| known == options).map(|&(_, form)| form);
        if forms.len() >= MAX_FORMS && find(&options).is_none() {
            options = Options { scratch_bytes: options.scratch_bytes, ..self.source.generic_options(0) };
        }
        if let Some(form) = find(&options) {
            return Ok(form);
        }
        let form = self.load(&options)?;
        forms.push((options, form));
        Ok(form)
    }

    fn load(&self, options: &Options) -> Result<Form> {
        const ERROR_LOG: [i32; 2] = [5, 6];
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        let (gpu, scratch_bytes) = (&self.gpu, options.scratch_bytes);
        ensure!(
            scratch_bytes <= MAX_SCRATCH_BYTES,
            LaunchOutOfResources,
            "a thread's stack takes {scratch_bytes} bytes, and the GPU's limit is {MAX_SCRATCH_BYTES}"
        );
        // Loading can wait for running kernels while it holds a lock that their `malloc` needs.
        if gpu.served.get().is_some_and(|context| context.has_device_heap()) {
            // SAFETY: it takes no arguments.
            unsafe { call!(gpu, cuCtxSynchronize()) }?;
        }
        let (ptx, layout) = self.source.ptx(&gpu.translator, options, gpu.capability)?;
        let terminated =
            |text: String| CString::new(text).map_err(|_| error!(Unknown, "the kernel's PTX is not text"));
        let (ptx, symbol) = (terminated(ptx)?, terminated(self.source.symbol.clone())?);
        let (mut form, mut log) = (Form { module: 0, function: 0, layout, scratch_bytes }, [0u8; 512]);
        let mut settings = [log.as_mut_ptr() as u64, log.len() as u64 - 1];
        // SAFETY: the texts end with a zero byte, and the results go to locals of the sizes given.
        unsafe {
            call!(
                gpu,
                cuModuleLoadDataEx(
                    &mut form.module,
                    ptx.as_ptr(),
                    2,
                    ERROR_LOG.as_ptr(),
                    settings.as_mut_ptr()
                )
            )
            .map_err(|error| {
                match CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().trim() {
                    "" => error,
                    said => error.about(said),
                }
            })?;
            call!(gpu, cuModuleGetFunction(&mut form.function, form.module, symbol.as_ptr()))
                .and_then(|()| {
                    call!(
                        gpu,
                        cuFuncSetAttribute(
                            form.function,
                            MAX_DYNAMIC_SHARED_BYTES,
                            self.most_lds_bytes as i32
                        )
                    )
                })
                .inspect_err(|_| _ = call!(gpu, cuModuleUnload(form.module)))?;
        }
        Ok(form)
    }

    pub fn lds_bytes(&self, dynamic_lds_bytes: u32) -> u32 {
        (self.source.signature().static_lds_bytes + dynamic_lds_bytes).next_multiple_of(4)
    }
}

impl DeviceKernel for GpuKernel {
    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let (blocks, bytes) = (shape.blocks(), parameter_bytes(self.source.signature()));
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
        self.form_for(launch).map(drop)
    }

    fn resident_blocks(&self, block_threads: u32, dynamic_lds_bytes: u32, stack_bytes: u32) -> Option<u32> {
        let (form, mut blocks) = (self.form(self.source.generic_options(stack_bytes)).ok()?, 0);
        let (threads, bytes) = (form.layout.threads_for(block_threads), self.lds_bytes(dynamic_lds_bytes));
        // SAFETY: the result goes to a local.
        unsafe {
            call!(
                self.gpu,
                cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    form.function,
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
        for (_, form) in self.forms.lock().drain(..) {
            // SAFETY: the module is this kernel's own, and the driver waits for its launches.
            _ = unsafe { call!(self.gpu, cuModuleUnload(form.module)) };
        }
    }
}
