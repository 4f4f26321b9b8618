//! A kernel, and the variants in which it is loaded.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use coxa_compile::Translation;
use coxa_compile::ptx::{Interface, Options, Ptx, ThreadLayout};
use coxa_host::sync::Lock;
use coxa_runtime::{Error, Launch, Result, Shape, diagnostics, ensure, error, memory};

use crate::gpu::{Gpu, call};

/// After this many variants, a kernel's further launches share generic code.
const MAX_VARIANTS: usize = 12;
const MAX_SCRATCH_BYTES: u32 = 255 << 10;

pub struct KernelCode {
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

impl KernelCode {
    pub fn new(
        gpu: &Arc<Gpu>,
        translation: Translation,
        image_base: u64,
        max_lds_bytes: u32,
    ) -> Result<Self> {
        let interface = diagnostics::explain_kernel_wait(translation.name(), || Interface::of(&translation));
        let interface = Arc::new(interface.map_err(compile_error)?);
        let number = gpu.register_kernel(&interface);
        Ok(Self {
            gpu: gpu.clone(),
            translation,
            interface,
            number,
            image_base,
            max_lds_bytes,
            variants: Lock::default(),
        })
    }

    /// The variant that runs any launch with this stack limit.
    pub fn generic_variant(&self, stack_bytes: u32) -> Result<Variant> {
        self.variant(self.interface.generic_options(stack_bytes))
    }

    /// A cooperative launch gets the generic variant, since that is the one whose occupancy the program was told.
    /// So does a finalizer, which may have been loaded ahead.
    pub fn variant_for(&self, launch: &Launch) -> Result<Variant> {
        let Shape { grid, block, dynamic_lds_bytes, .. } = *launch.shape();
        let generic = self.interface.generic_options(launch.stack_bytes());
        if launch.cooperation().is_some() || launch.function().kernel().is_finalizer() {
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
        if find(&options).is_none() {
            let generic =
                Options { scratch_bytes: options.scratch_bytes, ..self.interface.generic_options(0) };
            // Loading waits for the running kernels, and one that polls may be waiting for this.
            if variants.len() >= MAX_VARIANTS || find(&generic).is_some() && self.gpu.may_be_polling() {
                options = generic;
            }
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
        // Room for LDS is taken from the L1 cache, so it asks for no more than the kernel may use.
        let lds_bytes = if options.dynamic_lds { self.max_lds_bytes } else { self.lds_bytes(0) };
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
                            lds_bytes as i32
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

impl Drop for KernelCode {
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
