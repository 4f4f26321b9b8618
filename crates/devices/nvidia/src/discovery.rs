//! Finds the GPUs, and describes each as an AMD one.

use std::ffi::CStr;
use std::sync::Arc;

use coxa_compile::ptx::{self, MIN_CAPABILITY};
use coxa_isa::TargetId;
use coxa_runtime::diagnostics::print_warning;
use coxa_runtime::{Capabilities, ErrorCode, Lock, Properties, Result, ensure, error};

use crate::NvidiaDevice;
use crate::driver::Driver;
use crate::gpu::Gpu;
use crate::module::MAX_BLOCKS;

/// CUDA 11.8, the first to read PTX 7.8.
const MIN_VERSION: i32 = 11080;

#[derive(Clone, Copy)]
enum Attribute {
    ClockKilohertz = 13,
    Multiprocessors = 16,
    HasTimeout = 17,
    PciBus = 33,
    PciDevice = 34,
    CacheBytes = 38,
    ThreadsPerMultiprocessor = 39,
    PciDomain = 50,
    Major = 75,
    Minor = 76,
    SharedBytesPerMultiprocessor = 81,
    HostAtomics = 86,
    ConcurrentManagedAccess = 89,
    RegistersInPlace = 91,
    CooperativeLaunch = 95,
    SharedBytesPerBlock = 97,
    VirtualMemory = 102,
    FileHandles = 103,
    BlocksPerMultiprocessor = 106,
    MemoryPools = 115,
}

/// The GPUs that can be used, one or more.
pub fn open(target: TargetId, compiler: &Arc<coxa_compile::Driver>) -> Result<Vec<NvidiaDevice>> {
    let driver = Driver::open()?;
    let mut version = 0;
    let mut count = 0;
    // SAFETY: the results go to locals.
    unsafe {
        let started = driver.check("cuInit", (driver.cuInit)(0));
        started.map_err(|error| {
            error
                .with_code(ErrorCode::NoDevice)
                .about("no NVIDIA GPU can be used; see what `nvidia-smi` says")
        })?;
        driver.check("cuDriverGetVersion", (driver.cuDriverGetVersion)(&mut version))?;
        driver.check("cuDeviceGetCount", (driver.cuDeviceGetCount)(&mut count))?;
    }
    ensure!(
        version >= MIN_VERSION,
        NoDevice,
        "the NVIDIA driver is for CUDA {}.{}; install version 520 or later",
        version / 1000,
        version / 10 % 100
    );
    ptx::require_llvm_target(compiler.cache())
        .map_err(|error| error!(NoDevice, "code for the GPU {error}"))?;
    let describe = |ordinal| {
        let device = describe(driver, ordinal, target, compiler);
        device
            .inspect_err(|error| print_warning(format_args!("NVIDIA GPU {ordinal} is left out: {error}")))
            .ok()
    };
    let devices: Vec<NvidiaDevice> = (0..count).filter_map(describe).collect();
    ensure!(
        !devices.is_empty(),
        NoDevice,
        "the NVIDIA driver has no GPU that Coxa can use; see what `nvidia-smi` says"
    );
    Ok(devices)
}

fn describe(
    driver: &'static Driver,
    ordinal: i32,
    TargetId { target, features }: TargetId,
    compiler: &Arc<coxa_compile::Driver>,
) -> Result<NvidiaDevice> {
    let mut device = 0;
    let mut name = [0u8; 128];
    let mut uuid = [0; 16];
    let mut memory_bytes = 0;
    // SAFETY: the results go to locals of the sizes given.
    unsafe {
        driver.check("cuDeviceGet", (driver.cuDeviceGet)(&mut device, ordinal))?;
        driver.check(
            "cuDeviceGetName",
            (driver.cuDeviceGetName)(name.as_mut_ptr(), name.len() as i32 - 1, device),
        )?;
        driver.check("cuDeviceGetUuid", (driver.cuDeviceGetUuid_v2)(&mut uuid, device))?;
        driver.check("cuDeviceTotalMem", (driver.cuDeviceTotalMem_v2)(&mut memory_bytes, device))?;
    }
    let get = |attribute: Attribute| {
        let mut value = 0;
        // SAFETY: the result goes to a local.
        driver
            .check("cuDeviceGetAttribute", unsafe {
                (driver.cuDeviceGetAttribute)(&mut value, attribute as i32, device)
            })
            .map(|()| value as u32)
    };
    let has = |attribute| get(attribute).is_ok_and(|value| value != 0);
    let major = get(Attribute::Major)?;
    let minor = get(Attribute::Minor)?;
    ensure!(
        10 * major + minor >= MIN_CAPABILITY,
        NoDevice,
        "its compute capability is {major}.{minor}, and 7.0 is needed"
    );
    // Text, as AMD's is, because some clients stop reading at a zero byte.
    let digits: String = uuid[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    uuid.copy_from_slice(digits.as_bytes());
    let properties = Properties {
        name: format!(
            "Coxa on {} ({target})",
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy()
        ),
        uuid,
        pci_address: [get(Attribute::PciDomain)?, get(Attribute::PciBus)?, get(Attribute::PciDevice)?],
        target,
        features,
        chip_id: target.card().chip_id,
        capabilities: Capabilities {
            cooperative_launch: has(Attribute::CooperativeLaunch),
            cooperative_launch_across_devices: false,
            virtual_memory: has(Attribute::VirtualMemory),
            shares_memory: has(Attribute::VirtualMemory) && has(Attribute::FileHandles),
            host_atomics: has(Attribute::HostAtomics),
            concurrent_managed_access: has(Attribute::ConcurrentManagedAccess),
            registers_in_place: has(Attribute::RegistersInPlace),
            cluster_launch: true,
            guards_freed_memory: false,
        },
        memory_bytes,
        cache_bytes: get(Attribute::CacheBytes)?,
        multiprocessors: get(Attribute::Multiprocessors)?,
        threads_per_multiprocessor: get(Attribute::ThreadsPerMultiprocessor)?,
        blocks_per_multiprocessor: get(Attribute::BlocksPerMultiprocessor)?,
        lds_bytes_per_block: get(Attribute::SharedBytesPerBlock)?.min(target.max_lds_bytes()),
        lds_bytes_per_multiprocessor: get(Attribute::SharedBytesPerMultiprocessor)?,
        max_blocks: MAX_BLOCKS,
        clock_kilohertz: get(Attribute::ClockKilohertz)?,
        wall_clock_kilohertz: 100_000,
        shared_aperture: coxa_ir::SHARED_APERTURE,
        private_aperture: coxa_ir::PRIVATE_APERTURE,
        has_timeout: get(Attribute::HasTimeout)? != 0,
    };
    let gpu = Arc::new(Gpu::new(driver, device, 10 * major + minor, compiler.clone()));
    Ok(NvidiaDevice { gpu, properties, has_pools: has(Attribute::MemoryPools), exported: Lock::default() })
}
