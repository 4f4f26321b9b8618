//! The CUDA driver's functions, found at run time. A handle or an address is a `u64`.
#![allow(non_snake_case, reason = "the names are CUDA's")]

use std::ffi::{CStr, c_char, c_void};

use coxa_runtime::{Error, ErrorCode, Result, error};
use libloading::Library;

pub type Status = i32;

pub const NOT_READY: Status = 600;
/// The first and the last of the faults for which HIP has no code.
const HARDWARE_STACK_ERROR: Status = 714;
const INVALID_PC: Status = 718;

coxa_runtime::library_functions! {
    Driver;
    cuInit(u32) -> Status;
    cuDriverGetVersion(*mut i32) -> Status;
    cuGetErrorString(Status, *mut *const c_char) -> Status;
    cuDeviceGetCount(*mut i32) -> Status;
    cuDeviceGet(*mut i32, i32) -> Status;
    cuDeviceGetAttribute(*mut i32, i32, i32) -> Status;
    cuDeviceGetName(*mut u8, i32, i32) -> Status;
    cuDeviceGetUuid_v2(*mut [u8; 16], i32) -> Status;
    cuDeviceTotalMem_v2(*mut u64, i32) -> Status;
    cuDeviceCanAccessPeer(*mut i32, i32, i32) -> Status;
    cuDevicePrimaryCtxRetain(*mut u64, i32) -> Status;
    cuCtxPushCurrent_v2(u64) -> Status;
    cuCtxPopCurrent_v2(*mut u64) -> Status;
    cuCtxSynchronize() -> Status;
    cuCtxEnablePeerAccess(u64, u32) -> Status;
    cuCtxDisablePeerAccess(u64) -> Status;
    cuMemGetInfo_v2(*mut u64, *mut u64) -> Status;
    cuMemAlloc_v2(*mut u64, u64) -> Status;
    cuMemAllocAsync(*mut u64, u64, u64) -> Status;
    cuMemFreeAsync(u64, u64) -> Status;
    cuMemAllocManaged(*mut u64, u64, u32) -> Status;
    cuMemFree_v2(u64) -> Status;
    cuMemHostAlloc(*mut u64, u64, u32) -> Status;
    cuMemFreeHost(u64) -> Status;
    cuMemHostRegister_v2(u64, u64, u32) -> Status;
    cuMemHostUnregister(u64) -> Status;
    cuPointerGetAttribute(*mut u32, i32, u64) -> Status;
    cuMemcpyAsync(u64, u64, u64, u64) -> Status;
    cuMemcpy2DAsync_v2(*const PlaneCopy, u64) -> Status;
    cuMemsetD8Async(u64, u8, u64, u64) -> Status;
    cuMemsetD16Async(u64, u16, u64, u64) -> Status;
    cuMemsetD32Async(u64, u32, u64, u64) -> Status;
    cuMemsetD2D8Async(u64, u64, u8, u64, u64, u64) -> Status;
    cuMemsetD2D16Async(u64, u64, u16, u64, u64, u64) -> Status;
    cuMemsetD2D32Async(u64, u64, u32, u64, u64, u64) -> Status;
    cuMemGetAllocationGranularity(*mut u64, *const AllocationProperties, i32) -> Status;
    cuMemAddressReserve(*mut u64, u64, u64, u64, u64) -> Status;
    cuMemAddressFree(u64, u64) -> Status;
    cuMemCreate(*mut u64, u64, *const AllocationProperties, u64) -> Status;
    cuMemRelease(u64) -> Status;
    cuMemMap(u64, u64, u64, u64, u64) -> Status;
    cuMemUnmap(u64, u64) -> Status;
    cuMemSetAccess(u64, u64, *const [i32; 3], u64) -> Status;
    cuMemExportToShareableHandle(*mut i32, u64, i32, u64) -> Status;
    cuMemImportFromShareableHandle(*mut u64, u64, i32) -> Status;
    cuIpcGetMemHandle(*mut CudaIpcHandle, u64) -> Status;
    cuIpcOpenMemHandle_v2(*mut u64, CudaIpcHandle, u32) -> Status;
    cuIpcCloseMemHandle(u64) -> Status;
    cuStreamCreateWithPriority(*mut u64, u32, i32) -> Status;
    cuStreamDestroy_v2(u64) -> Status;
    cuStreamQuery(u64) -> Status;
    cuStreamSynchronize(u64) -> Status;
    cuStreamWaitEvent(u64, u64, u32) -> Status;
    cuEventCreate(*mut u64, u32) -> Status;
    cuEventDestroy_v2(u64) -> Status;
    cuEventRecord(u64, u64) -> Status;
    cuEventQuery(u64) -> Status;
    cuEventSynchronize(u64) -> Status;
    cuEventElapsedTime(*mut f32, u64, u64) -> Status;
    cuModuleLoadDataEx(*mut u64, *const c_char, u32, *const i32, *mut u64) -> Status;
    cuModuleUnload(u64) -> Status;
    cuModuleGetFunction(*mut u64, u64, *const c_char) -> Status;
    cuFuncSetAttribute(u64, i32, i32) -> Status;
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut i32, u64, i32, u64) -> Status;
    cuLaunchKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const *const c_void, *const c_void) -> Status;
    cuLaunchCooperativeKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const *const c_void) -> Status;
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct PlaneCopy {
    pub source: Plane,
    pub target: Plane,
    pub row_bytes: u64,
    pub rows: u64,
}

#[repr(C)]
pub struct Plane {
    corner: [u64; 2],
    kind: u32,
    host: u64,
    address: u64,
    array: u64,
    pitch: u64,
}

impl Plane {
    pub fn new(address: u64, pitch: u64) -> Self {
        const CU_MEMORYTYPE_UNIFIED: u32 = 4;
        Self { corner: [0; 2], kind: CU_MEMORYTYPE_UNIFIED, host: 0, address, array: 0, pitch }
    }
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct AllocationProperties {
    pub kind: i32,
    pub handle_types: i32,
    pub location: [i32; 2],
    pub rest: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CudaIpcHandle(pub [u8; 64]);

impl Driver {
    pub fn open() -> Result<&'static Self> {
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        let library = unsafe { Library::new("libcuda.so.1") }.map_err(|cause| {
            error!(
                NoDevice,
                "there is no NVIDIA driver ({cause}); install it, or in a container pass the GPU in"
            )
        })?;
        let driver = Self::from_library(Box::leak(Box::new(library))).map_err(|cause| {
            error!(NoDevice, "the NVIDIA driver is too old ({cause}); install version 520 or later")
        })?;
        Ok(Box::leak(Box::new(driver)))
    }

    /// HIP's codes have CUDA's numbers.
    pub fn check(&self, call: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let code = match status {
            HARDWARE_STACK_ERROR..=INVALID_PC => ErrorCode::LaunchFailure,
            _ => ErrorCode::from_number(status).unwrap_or(ErrorCode::Unknown),
        };
        Err(Error::new(code, format_args!("the NVIDIA driver's {call} failed: {}", self.describe(status))))
    }

    pub fn describe(&self, status: Status) -> String {
        let mut text = c"an unknown error".as_ptr();
        // SAFETY: the driver gives a static string, or null.
        unsafe {
            (self.cuGetErrorString)(status, &mut text);
            if text.is_null() {
                format!("error {status}")
            } else {
                CStr::from_ptr(text).to_string_lossy().into()
            }
        }
    }
}
