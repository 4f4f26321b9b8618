//! HSA's functions, found at run time. A handle or an address is a `u64`.

use std::ffi::{c_char, c_void};

use coxa_host::{rocm, settings};
use coxa_hsa_abi::queue::{ErrorCallback, Queue};
use coxa_hsa_abi::{Dim3, EventHandler, PitchedPointer, PointerInfo, Status, SvmAttribute, Visitor};
use coxa_runtime::{Error, ErrorCode, Result, error};
use libloading::Library;

const SONAME: &str = "libhsa-runtime64.so.1";

coxa_runtime::library_functions! {
    Hsa;
    hsa_init() -> Status;
    hsa_iterate_agents(Visitor, u64) -> Status;
    hsa_agent_get_info(u64, u32, *mut c_void) -> Status;
    hsa_amd_register_system_event_handler(EventHandler, u64) -> Status;
    hsa_amd_agent_iterate_memory_pools(u64, Visitor, u64) -> Status;
    hsa_system_get_info(u32, *mut c_void) -> Status;
    hsa_isa_get_info_alt(u64, u32, *mut c_void) -> Status;
    hsa_amd_memory_pool_get_info(u64, u32, *mut c_void) -> Status;
    hsa_amd_agent_memory_pool_get_info(u64, u64, u32, *mut c_void) -> Status;
    hsa_amd_memory_pool_allocate(u64, u64, u32, *mut u64) -> Status;
    hsa_amd_memory_pool_free(u64) -> Status;
    hsa_amd_agents_allow_access(u32, *const u64, u64, u64) -> Status;
    hsa_amd_memory_lock_to_pool(u64, u64, *const u64, i32, u64, u32, *mut u64) -> Status;
    hsa_amd_memory_unlock(u64) -> Status;
    hsa_amd_pointer_info(u64, *mut PointerInfo, u64, u64, u64) -> Status;
    hsa_amd_memory_async_copy(u64, u64, u64, u64, u64, u32, u64, u64) -> Status;
    hsa_amd_memory_async_copy_rect(
        &PitchedPointer, &Dim3, &PitchedPointer, &Dim3, &Dim3, u64, u32, u32, u64, u64
    ) -> Status;
    hsa_amd_svm_attributes_set(u64, u64, *const SvmAttribute, usize) -> Status;
    hsa_amd_svm_prefetch_async(u64, u64, u64, u32, u64, u64) -> Status;
    hsa_signal_create(i64, u32, u64, *mut u64) -> Status;
    hsa_signal_load_scacquire(u64) -> i64;
    hsa_signal_add_screlease(u64, i64) -> ();
    hsa_signal_store_screlease(u64, i64) -> ();
    hsa_amd_signal_wait_any(u32, *const u64, *const u32, *const i64, u64, u32, *mut i64) -> u32;
    hsa_queue_create(u64, u32, u32, ErrorCallback, u64, u32, u32, *mut *const Queue) -> Status;
    hsa_queue_destroy(*const Queue) -> Status;
    hsa_queue_load_read_index_scacquire(*const Queue) -> u64;
    hsa_queue_add_write_index_screlease(*const Queue, u64) -> u64;
    hsa_code_object_reader_create_from_memory(*const u8, usize, *mut u64) -> Status;
    hsa_code_object_reader_destroy(u64) -> Status;
    hsa_executable_create_alt(u32, u32, u64, *mut u64) -> Status;
    hsa_executable_load_agent_code_object(u64, u64, u64, u64, u64) -> Status;
    hsa_executable_freeze(u64, u64) -> Status;
    hsa_executable_destroy(u64) -> Status;
    hsa_executable_get_symbol_by_name(u64, *const c_char, *const u64, *mut u64) -> Status;
    hsa_executable_symbol_get_info(u64, u32, *mut c_void) -> Status;
}

/// Calls a function of HSA's that returns a status. The caller answers for the arguments.
macro_rules! call {
    ($hsa:expr, $name:ident($($argument:expr),*)) => {
        $crate::library::check(stringify!($name), ($hsa.$name)($($argument),*))
    };
}
pub(crate) use call;

pub fn check(step: &str, status: Status) -> Result<()> {
    let code = match status {
        Status::SUCCESS => return Ok(()),
        Status::ERROR_OUT_OF_RESOURCES | Status::ERROR_INVALID_ALLOCATION => ErrorCode::OutOfMemory,
        Status::ERROR_INVALID_ARGUMENT => ErrorCode::InvalidValue,
        Status::ERROR_INCOMPATIBLE_ARGUMENTS | Status::ERROR_INVALID_ISA | Status::ERROR_INVALID_ISA_NAME => {
            ErrorCode::NoBinaryForGpu
        }
        Status::ERROR_INVALID_CODE_OBJECT => ErrorCode::InvalidImage,
        Status::ERROR_MEMORY_FAULT | Status::ERROR_MEMORY_APERTURE_VIOLATION => ErrorCode::IllegalAddress,
        Status::ERROR_EXCEPTION | Status::ERROR_ILLEGAL_INSTRUCTION => ErrorCode::LaunchFailure,
        _ => ErrorCode::RuntimeOther,
    };
    Err(Error::new(code, format_args!("{step} failed with {status}")))
}

/// The handles that `iterate` shows to the visitor and word that it is given.
pub fn collect(iterate: impl FnOnce(Visitor, u64) -> Result<()>) -> Result<Vec<u64>> {
    unsafe extern "C" fn add(handle: u64, list: u64) -> Status {
        // SAFETY: the word is the address of the list below, which nothing else uses meanwhile.
        unsafe { &mut *(list as *mut Vec<u64>) }.push(handle);
        Status::SUCCESS
    }
    let mut handles = Vec::new();
    iterate(add, &raw mut handles as u64).map(|()| handles)
}

/// What `ask` writes. `T` must be the attribute's type.
pub fn answer<T: Default>(ask: impl FnOnce(*mut c_void) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    ask((&raw mut value).cast()).map(|()| value)
}

impl Hsa {
    /// Loads the library for good, and does not start it.
    pub fn load() -> Result<Self> {
        let named = settings::HSA_LIBRARY.value();
        // Under `coxa run`, `ROCM_PATH` is a view of the ROCm that the command found.
        let roots = [rocm::named_root(), settings::ROCM_PATH.value(), Some(rocm::DEFAULT_ROOT.into())];
        let installed =
            roots.into_iter().flatten().map(|root| root.join("lib").join(SONAME)).find(|path| path.exists());
        let path = named.or(installed).unwrap_or(SONAME.into());
        // SAFETY: loading the library runs only its own initialisers.
        let library = unsafe { Library::new(&path) }.map_err(|cause| {
            error!(
                NoDevice,
                "there is no HSA library ({cause}); install libhsa-runtime64-1, or set COXA_HSA_LIBRARY"
            )
        })?;
        Self::from_library(Box::leak(Box::new(library)))
            .map_err(|cause| error!(NoDevice, "{} cannot serve as HSA ({cause})", path.display()))
    }

    pub fn open() -> Result<&'static Self> {
        let hsa = Self::load()?;
        // SAFETY: it takes no arguments.
        unsafe { call!(hsa, hsa_init()) }.map_err(|error| {
            error!(NoDevice, "{error}; an AMD GPU needs the amdgpu driver, and access to /dev/kfd")
        })?;
        Ok(Box::leak(Box::new(hsa)))
    }
}
