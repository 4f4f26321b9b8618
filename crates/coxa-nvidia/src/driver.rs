//! The CUDA driver's functions, found at run time. A handle or an address is a `u64`.
#![allow(non_snake_case, reason = "the names are CUDA's")]

use std::ffi::{CStr, c_char, c_void};

use coxa_runtime::{Code, Error, Result, error};
use libloading::Library;

pub type Status = i32;

pub const NOT_READY: Status = 600;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Driver {
            fn from_library(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: each signature is the one in CUDA's header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    cuInit(u32);
    cuDriverGetVersion(*mut i32);
    cuGetErrorString(Status, *mut *const c_char);
    cuDeviceGetCount(*mut i32);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetAttribute(*mut i32, i32, i32);
    cuDeviceGetName(*mut u8, i32, i32);
    cuDeviceGetUuid_v2(*mut [u8; 16], i32);
    cuDeviceTotalMem_v2(*mut u64, i32);
    cuDeviceCanAccessPeer(*mut i32, i32, i32);
    cuDevicePrimaryCtxRetain(*mut u64, i32);
    cuCtxSetCurrent(u64);
    cuCtxSynchronize();
    cuCtxEnablePeerAccess(u64, u32);
    cuCtxDisablePeerAccess(u64);
    cuMemGetInfo_v2(*mut u64, *mut u64);
    cuMemAlloc_v2(*mut u64, u64);
    cuMemAllocAsync(*mut u64, u64, u64);
    cuMemFreeAsync(u64, u64);
    cuMemAllocManaged(*mut u64, u64, u32);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut u64, u64, u32);
    cuMemFreeHost(u64);
    cuMemHostRegister_v2(u64, u64, u32);
    cuMemHostUnregister(u64);
    cuPointerGetAttribute(*mut u32, i32, u64);
    cuMemcpyAsync(u64, u64, u64, u64);
    cuMemcpy2DAsync_v2(*const PlaneCopy, u64);
    cuMemsetD8Async(u64, u8, u64, u64);
    cuMemsetD16Async(u64, u16, u64, u64);
    cuMemsetD32Async(u64, u32, u64, u64);
    cuMemsetD2D8Async(u64, u64, u8, u64, u64, u64);
    cuMemsetD2D16Async(u64, u64, u16, u64, u64, u64);
    cuMemsetD2D32Async(u64, u64, u32, u64, u64, u64);
    cuMemGetAllocationGranularity(*mut u64, *const AllocationProperties, i32);
    cuMemAddressReserve(*mut u64, u64, u64, u64, u64);
    cuMemAddressFree(u64, u64);
    cuMemCreate(*mut u64, u64, *const AllocationProperties, u64);
    cuMemRelease(u64);
    cuMemMap(u64, u64, u64, u64, u64);
    cuMemUnmap(u64, u64);
    cuMemSetAccess(u64, u64, *const [i32; 3], u64);
    cuMemExportToShareableHandle(*mut i32, u64, i32, u64);
    cuMemImportFromShareableHandle(*mut u64, u64, i32);
    cuIpcGetMemHandle(*mut IpcHandle, u64);
    cuIpcOpenMemHandle_v2(*mut u64, IpcHandle, u32);
    cuIpcCloseMemHandle(u64);
    cuStreamCreateWithPriority(*mut u64, u32, i32);
    cuStreamDestroy_v2(u64);
    cuStreamQuery(u64);
    cuStreamSynchronize(u64);
    cuStreamWaitEvent(u64, u64, u32);
    cuEventCreate(*mut u64, u32);
    cuEventDestroy_v2(u64);
    cuEventRecord(u64, u64);
    cuEventQuery(u64);
    cuEventSynchronize(u64);
    cuEventElapsedTime(*mut f32, u64, u64);
    cuModuleLoadDataEx(*mut u64, *const c_char, u32, *const i32, *mut u64);
    cuModuleUnload(u64);
    cuModuleGetFunction(*mut u64, u64, *const c_char);
    cuFuncSetAttribute(u64, i32, i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut i32, u64, i32, u64);
    cuLaunchKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const *const c_void, *const c_void);
    cuLaunchCooperativeKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const *const c_void);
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
        const UNIFIED: u32 = 4;
        Self { corner: [0; 2], kind: UNIFIED, host: 0, address, array: 0, pitch }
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
pub struct IpcHandle(pub [u8; 64]);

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
            714..=718 => Code::LaunchFailure,
            _ => Code::from_number(status).unwrap_or(Code::Unknown),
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
