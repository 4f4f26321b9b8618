//! A code object that HSA has loaded.

use std::ffi::CString;
use std::sync::Arc;

use coxa_hsa_abi::info::{agent, symbol};
use coxa_hsa_abi::rounding_mode;
use coxa_object::{Bytes, CodeObject};
use coxa_runtime::{ErrorCode, Result, error};

use crate::fault;
use crate::gpu::Gpu;
use crate::library::{answer, call};

pub struct Executable {
    gpu: Arc<Gpu>,
    pub object: Arc<CodeObject>,
    /// HSA reads them for as long as it is loaded.
    bytes: Bytes,
    reader: u64,
    handle: u64,
}

impl Executable {
    pub fn load(gpu: &Arc<Gpu>, object: &Arc<CodeObject>) -> Result<Arc<Self>> {
        let (gpu, object) = (gpu.clone(), object.clone());
        fault::survive(move || {
            Self::load_bytes(&gpu, &object, CodeObject::clone(&object).into_bytes()).or_else(|error| {
                // HSA took no version 6 before ROCm 6.2.
                let older = object.as_version_5().filter(|_| error.code() == ErrorCode::InvalidImage);
                Self::load_bytes(&gpu, &object, older.ok_or(error)?.into())
            })
        })
    }

    fn load_bytes(gpu: &Arc<Gpu>, object: &Arc<CodeObject>, bytes: Bytes) -> Result<Arc<Self>> {
        let hsa = gpu.hsa;
        let mut loaded = Self { gpu: gpu.clone(), object: object.clone(), bytes, reader: 0, handle: 0 };
        let bytes = &loaded.bytes;
        let profile = hsa.agent_info(gpu.agent, agent::PROFILE)?;
        // SAFETY: the results go to locals, and the bytes outlive the reader.
        unsafe {
            call!(
                hsa,
                hsa_code_object_reader_create_from_memory(bytes.as_ptr(), bytes.len(), &mut loaded.reader)
            )?;
            call!(hsa, hsa_executable_create_alt(profile, rounding_mode::DEFAULT, 0, &mut loaded.handle))?;
            call!(hsa, hsa_executable_load_agent_code_object(loaded.handle, gpu.agent, loaded.reader, 0, 0))?;
            call!(hsa, hsa_executable_freeze(loaded.handle, 0))?;
        }
        Ok(Arc::new(loaded))
    }

    pub fn variable_address(&self, name: &str) -> Result<u64> {
        self.address(name, symbol::VARIABLE_ADDRESS)
    }

    pub fn kernel_object(&self, index: usize) -> Result<u64> {
        self.address(&format!("{}.kd", self.object.kernels()[index].name), symbol::KERNEL_OBJECT)
    }

    fn address(&self, name: &str, attribute: u32) -> Result<u64> {
        let terminated =
            CString::new(name).map_err(|_| error!(InvalidImage, "the name {name:?} has a zero byte"))?;
        let hsa = self.gpu.hsa;
        let mut found = 0;
        // SAFETY: the name is a C string, and the results go to locals of the right types.
        unsafe {
            call!(
                hsa,
                hsa_executable_get_symbol_by_name(
                    self.handle,
                    terminated.as_ptr(),
                    &self.gpu.agent,
                    &mut found
                )
            )
            .map_err(|error| error.about(name))?;
            answer(|value| call!(hsa, hsa_executable_symbol_get_info(found, attribute, value)))
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: both are its own, and none of its kernels is running.
        unsafe {
            if self.handle != 0 {
                _ = call!(self.gpu.hsa, hsa_executable_destroy(self.handle));
            }
            if self.reader != 0 {
                _ = call!(self.gpu.hsa, hsa_code_object_reader_destroy(self.reader));
            }
        }
    }
}
