//! Code that was built for the card, and code whose kernels are retargeted as each is first launched.

use std::sync::Arc;

use coxa_compile::amd::{Amd, IMAGE_BASE, Linkage};
use coxa_isa::{Family, Feature};
use coxa_object::{CodeObject, Fit, Kernel, Symbol};
use coxa_runtime::diagnostics::print_warning;
use coxa_runtime::{DeviceKernel, ErrorCode, Grain, Launch, LoadedCode, Result, Transfer, ensure, error};

use crate::executable::Executable;
use crate::gpu::Gpu;
use crate::ring::Ring;
use crate::{fault, transfer};

pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
    if Fit::of(object.target(), gpu.properties.target).is_native() {
        match Executable::load(gpu, object) {
            Ok(executable) => return Ok(Box::new(Native { gpu: gpu.clone(), executable })),
            // Its features, or its generic processor, may not be ones that this HSA takes.
            Err(error) if matches!(error.code(), ErrorCode::NoBinaryForGpu | ErrorCode::InvalidImage) => {
                let (code, card) = (object.target_id(), gpu.properties.target_id());
                print_warning(format_args!(
                    "HSA refuses code for {code} on this {card}, so it is retargeted: {error}"
                ));
            }
            Err(error) => return Err(error),
        }
    }
    let mut bytes = vec![0; object.image_size().max(1)];
    let image = gpu.allocate_own(Grain::Coarse, bytes.len() as u64, false)?;
    let loaded = Retargeted { gpu: gpu.clone(), object: object.clone(), image };
    object.write_image(&mut bytes, image);
    transfer::copy(gpu, &Transfer::linear(image, bytes.as_ptr() as u64, bytes.len() as u64))?;
    Ok(Box::new(loaded))
}

struct Native {
    gpu: Arc<Gpu>,
    executable: Arc<Executable>,
}

impl LoadedCode for Native {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        self.executable.variable_address(&variable.name)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        let object = &self.executable.object;
        if !self.gpu.compiler.translation(object, kernel).may_use_textures() {
            return AmdKernel::find(&self.gpu, self.executable.clone(), kernel);
        }
        // The card could not read Coxa's descriptors.
        let image = self.executable.kernel_object(kernel)? - object.kernels()[kernel].descriptor_address;
        retarget(&self.gpu, object, kernel, image)
    }
}

/// Its kernels still use the original's image, which is loaded once for all of them.
struct Retargeted {
    gpu: Arc<Gpu>,
    object: Arc<CodeObject>,
    image: u64,
}

impl Drop for Retargeted {
    fn drop(&mut self) {
        self.gpu.free_own(self.image);
    }
}

/// `image` is where the original's variables and constants are.
fn retarget(
    gpu: &Arc<Gpu>,
    object: &Arc<CodeObject>,
    kernel: usize,
    image: u64,
) -> Result<Box<dyn DeviceKernel>> {
    let (from, to) = (object.target(), gpu.properties.target);
    let translation = gpu.compiler.translation(object, kernel);
    let compile = || translation.cached_or_compile(&Amd { to, linkage: Linkage::Standalone });
    let entry =
        coxa_runtime::diagnostics::explain_kernel_wait(translation.name(), compile).map_err(|cause| {
            error!(NoBinaryForGpu, "it is built for {from}, and cannot be retargeted to {to}: it {cause}")
        })?;
    let retargeted = CodeObject::parse(entry.code)
        .map_err(|cause| error!(NoBinaryForGpu, "its retargeted code is damaged: {cause}"))?;
    let executable = Executable::load(gpu, &Arc::new(retargeted))?;
    transfer::copy(
        gpu,
        &Transfer::linear(executable.variable_address(IMAGE_BASE)?, &raw const image as u64, 8),
    )?;
    AmdKernel::find(gpu, executable, 0)
}

impl LoadedCode for Retargeted {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.image + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        retarget(&self.gpu, &self.object, kernel, self.image)
    }
}

pub struct AmdKernel {
    gpu: Arc<Gpu>,
    executable: Arc<Executable>,
    index: usize,
    pub kernel_object: u64,
}

impl AmdKernel {
    fn find(gpu: &Arc<Gpu>, executable: Arc<Executable>, index: usize) -> Result<Box<dyn DeviceKernel>> {
        Ok(Box::new(Self {
            gpu: gpu.clone(),
            kernel_object: executable.kernel_object(index)?,
            executable,
            index,
        }))
    }

    /// The one that runs, which may need more scratch than the program's.
    pub fn kernel(&self) -> &Kernel {
        &self.executable.object.kernels()[self.index]
    }
}

impl DeviceKernel for AmdKernel {
    /// A GPU that cannot make a queue fails the call that needed one.
    fn prepare_launch(&self, launch: &Launch) -> Result<()> {
        fault::check()?;
        if self.gpu.rings.lock().is_empty() {
            Ring::choose(&self.gpu)?;
        }
        ensure!(
            launch.ready_hostcalls().is_none() || self.gpu.properties.capabilities.host_atomics,
            NotSupported,
            "it may call the host for printf, assert or malloc, which needs PCIe atomics, and this GPU's link has \
             none; -mprintf-kind=buffered and -DNDEBUG avoid the first two"
        );
        let Some(cooperation) = launch.cooperation() else { return Ok(()) };
        let target = self.gpu.properties.target;
        let grids = cooperation.grid_count;
        ensure!(grids == 1, NotSupported, "a cooperative launch on AMD GPUs spans one of them, not {grids}");
        ensure!(
            target.has(Feature::GridSyncByAtomics),
            NotSupported,
            "a cooperative launch on {target} needs GWS barriers, which Coxa does not set up"
        );
        Ok(())
    }

    /// Registers are the limit. This counts the fewest that any chip has, and a block of any legal size fits.
    fn resident_blocks(&self, block_threads: u32, _: u32, _: u32) -> Option<u32> {
        const MIN_REGISTERS: u32 = 64 << 10;
        let registers = self.kernel().vector_registers.max(1).next_multiple_of(8);
        let threads = block_threads.next_multiple_of(256);
        // Before RDNA, the waves of a SIMD also share its scalar registers.
        let target = self.gpu.properties.target;
        let scalars = if target.family() == Family::Gfx7 { 512 } else { 800 };
        let waves_on_simd = scalars / self.kernel().scalar_registers.max(1).next_multiple_of(16);
        let by_scalars =
            if target.has(Feature::WavefrontSize32) { u32::MAX } else { waves_on_simd * 256 / threads };
        Some((MIN_REGISTERS / registers / threads).min(by_scalars).max(1))
    }
}
