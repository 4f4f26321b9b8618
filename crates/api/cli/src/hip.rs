//! Coxa's own HIP library, called as a program would call it.
#![allow(non_snake_case, reason = "the names are HIP's")]

use std::ffi::{CStr, c_char, c_void};

use anyhow::{Context, ensure};
use libloading::Library;

use crate::unpack::Installation;

coxa_runtime::library_functions! {
    Hip;
    hipGetErrorName(i32) -> *const c_char;
    hipGetDeviceCount(&mut i32) -> i32;
    hipGetDevicePropertiesR0600(&mut DeviceProperties, i32) -> i32;
    hipDeviceGetAttribute(&mut i32, i32, i32) -> i32;
    hipSetDevice(i32) -> i32;
    hipDeviceCanAccessPeer(&mut i32, i32, i32) -> i32;
    hipDeviceEnablePeerAccess(i32, u32) -> i32;
    hipDeviceSynchronize() -> i32;
    hipExtMallocWithFlags(&mut u64, usize, u32) -> i32;
    hipHostMalloc(&mut u64, usize, u32) -> i32;
    hipMallocManaged(&mut u64, usize, u32) -> i32;
    hipMemAdvise(u64, usize, i32, i32) -> i32;
    hipHostRegister(u64, usize, u32) -> i32;
    hipMemcpy(u64, u64, usize, i32) -> i32;
    hipMemcpy2D(u64, usize, u64, usize, usize, usize, i32) -> i32;
    hipMemset2D(u64, usize, i32, usize, usize) -> i32;
    hipStreamCreate(&mut u64) -> i32;
    hipModuleLoadData(&mut u64, *const u8) -> i32;
    hipModuleGetFunction(&mut u64, u64, *const c_char) -> i32;
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&mut i32, u64, i32, usize) -> i32;
    hipModuleLaunchKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const &u64, *const c_void) -> i32;
    hipModuleLaunchCooperativeKernel(u64, u32, u32, u32, u32, u32, u32, u32, u64, *const &u64) -> i32;
}

/// HIP 6's `hipDeviceProp_t`. Each array also covers the unused fields that follow its own.
#[repr(C)]
pub struct DeviceProperties {
    name: [u8; 288],
    memory_bytes: u64,
    _limits: [u8; 864],
    target: [u8; 312],
}

pub struct Device {
    pub name: String,
    pub memory_bytes: u64,
    pub target: String,
}

impl std::fmt::Display for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let gibibytes = self.memory_bytes as f64 / f64::from(1 << 30);
        write!(formatter, "{}, {gibibytes:.1} GiB, as {}", self.name, self.target)
    }
}

impl Hip {
    pub fn open(installation: &Installation) -> anyhow::Result<Self> {
        // SAFETY: the library is Coxa's own.
        let library = unsafe { Library::new(installation.libraries().join("libamdhip64.so.6")) }?;
        Ok(Self::from_library(Box::leak(Box::new(library)))?)
    }

    pub fn devices(&self) -> anyhow::Result<Vec<Device>> {
        let mut count = 0;
        // SAFETY: the result goes to a local.
        ensure!(unsafe { (self.hipGetDeviceCount)(&mut count) } == 0, "no device was found");
        let describe = |device| {
            let mut found =
                DeviceProperties { name: [0; _], memory_bytes: 0, _limits: [0; _], target: [0; _] };
            // SAFETY: as above.
            let status = unsafe { (self.hipGetDevicePropertiesR0600)(&mut found, device) };
            ensure!(status == 0, "device {device} does not answer");
            let text = |bytes| CStr::from_bytes_until_nul(bytes).map(|it| it.to_string_lossy().into_owned());
            let (name, target) = (text(&found.name), text(&found.target));
            let no_end = "a name has no end";
            Ok(Device {
                name: name.context(no_end)?,
                memory_bytes: found.memory_bytes,
                target: target.context(no_end)?,
            })
        };
        (0..count).map(describe).collect()
    }
}

#[test]
fn the_properties_are_laid_out_as_in_the_header() {
    use std::mem::offset_of;

    let source = format!(
        "#include <hip/hip_runtime.h>
        static_assert(sizeof(hipDeviceProp_t) == {});
        static_assert(offsetof(hipDeviceProp_t, name) == {});
        static_assert(offsetof(hipDeviceProp_t, totalGlobalMem) == {});
        static_assert(offsetof(hipDeviceProp_t, gcnArchName) == {});",
        size_of::<DeviceProperties>(),
        offset_of!(DeviceProperties, name),
        offset_of!(DeviceProperties, memory_bytes),
        offset_of!(DeviceProperties, target),
    );
    // It fails unless the source compiles.
    coxa_testkit::Build::source(source).target("gfx90a").code_object();
}
