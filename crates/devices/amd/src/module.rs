//! Code that was built for the card, and code whose kernels are retargeted as each is first launched.

use std::sync::Arc;

use coxa_compile::amd::{Amd, IMAGE_BASE, Linkage};
use coxa_isa::Feature;
use coxa_object::{CodeObject, Fit, Kernel, Symbol};
use coxa_runtime::{DeviceKernel, ErrorCode, Launch, LoadedCode, MemoryKind, Result, ensure, error};

use crate::executable::Executable;
use crate::gpu::{Buffer, Gpu};
use crate::ring::Ring;

pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>) -> Result<Box<dyn LoadedCode>> {
    if Fit::of(object.target(), gpu.properties.target).is_native() {
        match Executable::load(gpu, object) {
            Ok(executable) => return Ok(Box::new(Native { gpu: gpu.clone(), executable })),
            // Its features, or its version, may not be the ones that this HSA takes.
            Err(error) if error.code() == ErrorCode::NoBinaryForGpu => {}
            Err(error) => return Err(error),
        }
    }
    let mut bytes = vec![0; object.image_size().max(1)];
    let image = Buffer::new(gpu, MemoryKind::Device, bytes.len() as u64)?;
    object.write_image(&mut bytes, image.address);
    gpu.copy(image.address, bytes.as_ptr() as u64, image.bytes)?;
    Ok(Box::new(Retargeted { gpu: gpu.clone(), object: object.clone(), image }))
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
    image: Buffer,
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
    gpu.copy(executable.variable_address(IMAGE_BASE)?, &raw const image as u64, 8)?;
    AmdKernel::find(gpu, executable, 0)
}

impl LoadedCode for Retargeted {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.image.address + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        retarget(&self.gpu, &self.object, kernel, self.image.address)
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
        let ring = Ring::take(&self.gpu)?;
        self.gpu.idle_rings.lock().push(ring);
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

    /// Vector registers are the limit. This counts the fewest that any chip has, and a block of any legal size fits.
    fn resident_blocks(&self, block_threads: u32, _: u32, _: u32) -> Option<u32> {
        const MIN_REGISTERS: u32 = 64 << 10;
        let registers = self.kernel().vector_registers.max(1).next_multiple_of(8);
        Some((MIN_REGISTERS / registers / block_threads.next_multiple_of(256)).max(1))
    }
}
