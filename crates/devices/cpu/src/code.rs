//! Code objects in the arena, and their kernels in the engine.

use std::sync::Arc;

use crate::executor::{Failure, FailureKind, Program};
use coxa_object::{CodeObject, Symbol};
use coxa_runtime::{DeviceKernel, Error, ErrorCode, Launch, LoadedCode, Result, Shape, memory};

use crate::Machine;

pub(crate) struct Image {
    machine: Arc<Machine>,
    object: Arc<CodeObject>,
    base: u64,
}

impl Image {
    pub fn load(machine: &Arc<Machine>, object: &Arc<CodeObject>) -> Result<Self> {
        let base = machine.arena.allocate(object.image_size() as u64)?;
        // SAFETY: the arena has just given these zeroed bytes, and nothing else refers to them.
        object.write_image(
            unsafe { std::slice::from_raw_parts_mut(base as *mut u8, object.image_size()) },
            base,
        );
        Ok(Self { machine: machine.clone(), object: object.clone(), base })
    }
}

impl LoadedCode for Image {
    fn variable_address(&self, variable: &Symbol) -> Result<u64> {
        Ok(self.base + variable.address)
    }

    fn prepare(&self, kernel: usize) -> Result<Box<dyn DeviceKernel>> {
        let program = self.machine.engine.prepare(&self.object, kernel).map_err(refusal)?;
        Ok(Box::new(CpuKernel { machine: self.machine.clone(), program, image_base: self.base }))
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.machine.arena.free(self.base, self.object.image_size() as u64);
    }
}

pub(crate) struct CpuKernel {
    machine: Arc<Machine>,
    pub program: Arc<Program>,
    pub image_base: u64,
}

impl DeviceKernel for CpuKernel {
    fn prepare_launch(&self, launch: &Launch) -> Result<()> {
        let (Shape { grid, block, dynamic_lds_bytes }, image_base) = (*launch.shape(), self.image_base);
        let shape = crate::executor::Shape {
            grid,
            block,
            dynamic_lds_bytes,
            image_base,
            arguments: launch.kernarg(),
        };
        self.machine.engine.require_code(&self.program, &shape).map_err(refusal)
    }
}

/// The error of a launch call whose kernel cannot be translated.
fn refusal(failure: Failure) -> Error {
    let error = kernel_error("the kernel", &failure);
    if matches!(failure.kind, FailureKind::IllegalInstruction(_)) {
        error.with_code(ErrorCode::InvalidImage)
    } else {
        error
    }
}

pub(crate) fn kernel_error(subject: &str, failure: &Failure) -> Error {
    let code = match failure.kind {
        FailureKind::BadAddress { .. } | FailureKind::MisalignedAtomic { .. } => ErrorCode::IllegalAddress,
        FailureKind::Cancelled(_) => ErrorCode::LaunchTimeOut,
        FailureKind::OutOfMemory(_) => ErrorCode::LaunchOutOfResources,
        FailureKind::Internal(_) => ErrorCode::Unknown,
        _ => ErrorCode::LaunchFailure,
    };
    let hint = match failure.kind {
        FailureKind::BadAddress { address: Some(address) } => {
            memory::describe(address).map(|place| format!("; that is {place}")).unwrap_or_default()
        }
        FailureKind::Cancelled(_) => "; it ran longer than --timeout allows".into(),
        _ => String::new(),
    };
    Error::new(code, format_args!("{subject} {failure}{hint}"))
}
