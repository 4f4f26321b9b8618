//! `hipDeviceGetAttribute`, which gives a device's properties one at a time.

use coxa_isa::{Family, Feature};
use coxa_runtime::{Context, Result, error};

use crate::Entry;
use crate::Support::Full;
use crate::api::properties::{architecture_number, properties_of};
use crate::caller::{Address, Pointer};
use crate::thread::context_at;

c_numbers! {
    i32 {
        hipDeviceAttributeEccEnabled = 0,
        hipDeviceAttributeAccessPolicyMaxWindowSize = 1,
        hipDeviceAttributeAsyncEngineCount = 2,
        hipDeviceAttributeCanMapHostMemory = 3,
        hipDeviceAttributeCanUseHostPointerForRegisteredMem = 4,
        hipDeviceAttributeClockRate = 5,
        hipDeviceAttributeComputeMode = 6,
        hipDeviceAttributeComputePreemptionSupported = 7,
        hipDeviceAttributeConcurrentKernels = 8,
        hipDeviceAttributeConcurrentManagedAccess = 9,
        hipDeviceAttributeCooperativeLaunch = 10,
        hipDeviceAttributeCooperativeMultiDeviceLaunch = 11,
        hipDeviceAttributeDeviceOverlap = 12,
        hipDeviceAttributeDirectManagedMemAccessFromHost = 13,
        hipDeviceAttributeGlobalL1CacheSupported = 14,
        hipDeviceAttributeHostNativeAtomicSupported = 15,
        hipDeviceAttributeIntegrated = 16,
        hipDeviceAttributeIsMultiGpuBoard = 17,
        hipDeviceAttributeKernelExecTimeout = 18,
        hipDeviceAttributeL2CacheSize = 19,
        hipDeviceAttributeLocalL1CacheSupported = 20,
        hipDeviceAttributeLuid = 21,
        hipDeviceAttributeLuidDeviceNodeMask = 22,
        hipDeviceAttributeComputeCapabilityMajor = 23,
        hipDeviceAttributeManagedMemory = 24,
        hipDeviceAttributeMaxBlocksPerMultiProcessor = 25,
        hipDeviceAttributeMaxBlockDimX = 26,
        hipDeviceAttributeMaxBlockDimY = 27,
        hipDeviceAttributeMaxBlockDimZ = 28,
        hipDeviceAttributeMaxGridDimX = 29,
        hipDeviceAttributeMaxGridDimY = 30,
        hipDeviceAttributeMaxGridDimZ = 31,
        hipDeviceAttributeMaxSurface1D = 32,
        hipDeviceAttributeMaxSurface1DLayered = 33,
        hipDeviceAttributeMaxSurface2D = 34,
        hipDeviceAttributeMaxSurface2DLayered = 35,
        hipDeviceAttributeMaxSurface3D = 36,
        hipDeviceAttributeMaxSurfaceCubemap = 37,
        hipDeviceAttributeMaxSurfaceCubemapLayered = 38,
        hipDeviceAttributeMaxTexture1DWidth = 39,
        hipDeviceAttributeMaxTexture1DLayered = 40,
        hipDeviceAttributeMaxTexture1DLinear = 41,
        hipDeviceAttributeMaxTexture1DMipmap = 42,
        hipDeviceAttributeMaxTexture2DWidth = 43,
        hipDeviceAttributeMaxTexture2DHeight = 44,
        hipDeviceAttributeMaxTexture2DGather = 45,
        hipDeviceAttributeMaxTexture2DLayered = 46,
        hipDeviceAttributeMaxTexture2DLinear = 47,
        hipDeviceAttributeMaxTexture2DMipmap = 48,
        hipDeviceAttributeMaxTexture3DWidth = 49,
        hipDeviceAttributeMaxTexture3DHeight = 50,
        hipDeviceAttributeMaxTexture3DDepth = 51,
        hipDeviceAttributeMaxTexture3DAlt = 52,
        hipDeviceAttributeMaxTextureCubemap = 53,
        hipDeviceAttributeMaxTextureCubemapLayered = 54,
        hipDeviceAttributeMaxThreadsDim = 55,
        hipDeviceAttributeMaxThreadsPerBlock = 56,
        hipDeviceAttributeMaxThreadsPerMultiProcessor = 57,
        hipDeviceAttributeMaxPitch = 58,
        hipDeviceAttributeMemoryBusWidth = 59,
        hipDeviceAttributeMemoryClockRate = 60,
        hipDeviceAttributeComputeCapabilityMinor = 61,
        hipDeviceAttributeMultiGpuBoardGroupID = 62,
        hipDeviceAttributeMultiprocessorCount = 63,
        hipDeviceAttributePageableMemoryAccess = 65,
        hipDeviceAttributePageableMemoryAccessUsesHostPageTables = 66,
        hipDeviceAttributePciBusId = 67,
        hipDeviceAttributePciDeviceId = 68,
        hipDeviceAttributePciDomainID = 69,
        hipDeviceAttributePersistingL2CacheMaxSize = 70,
        hipDeviceAttributeMaxRegistersPerBlock = 71,
        hipDeviceAttributeMaxRegistersPerMultiprocessor = 72,
        hipDeviceAttributeReservedSharedMemPerBlock = 73,
        hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
        hipDeviceAttributeSharedMemPerBlockOptin = 75,
        hipDeviceAttributeSharedMemPerMultiprocessor = 76,
        hipDeviceAttributeSingleToDoublePrecisionPerfRatio = 77,
        hipDeviceAttributeStreamPrioritiesSupported = 78,
        hipDeviceAttributeSurfaceAlignment = 79,
        hipDeviceAttributeTccDriver = 80,
        hipDeviceAttributeTextureAlignment = 81,
        hipDeviceAttributeTexturePitchAlignment = 82,
        hipDeviceAttributeTotalConstantMemory = 83,
        hipDeviceAttributeTotalGlobalMem = 84,
        hipDeviceAttributeUnifiedAddressing = 85,
        hipDeviceAttributeWarpSize = 87,
        hipDeviceAttributeMemoryPoolsSupported = 88,
        hipDeviceAttributeVirtualMemoryManagementSupported = 89,
        hipDeviceAttributeHostRegisterSupported = 90,
        hipDeviceAttributeMemoryPoolSupportedHandleTypes = 91,
        hipDeviceAttributeHostNumaId = 92,
        hipDeviceAttributeClockInstructionRate = 10000,
        hipDeviceAttributeMaxSharedMemoryPerMultiprocessor = 10002,
        hipDeviceAttributeGcnArch = 10003,
        hipDeviceAttributeHdpMemFlushCntl = 10005,
        hipDeviceAttributeHdpRegFlushCntl = 10006,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc = 10007,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim = 10008,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim = 10009,
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem = 10010,
        hipDeviceAttributeIsLargeBar = 10011,
        hipDeviceAttributeAsicRevision = 10012,
        hipDeviceAttributeCanUseStreamWaitValue = 10013,
        hipDeviceAttributeImageSupport = 10014,
        hipDeviceAttributePhysicalMultiProcessorCount = 10015,
        hipDeviceAttributeFineGrainSupport = 10016,
        hipDeviceAttributeWallClockRate = 10017,
        hipDeviceAttributeNumberOfXccs = 10018,
        hipDeviceAttributeMaxAvailableVgprsPerThread = 10019,
        hipDeviceAttributePciChipId = 10020,
    }
}

// These are newer than the headers that the tests have.
const hipDeviceAttributeDmaBufSupported: i32 = 93;
const hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported: i32 = 94;
const hipDeviceAttributeHandleTypeFabricSupported: i32 = 95;
const hipDeviceAttributeHostAllocDmaBufSupported: i32 = 96;
const hipDeviceAttributeExpertSchedMode: i32 = 10021;
const hipDeviceAttributeMaxDynDataPrefetchRegions: i32 = 10022;

pub const ENTRIES: &[Entry] =
    &[api!(hipDeviceGetAttribute, "4.2", Full, |value: Pointer<i32>, attribute: i32, device: i32| {
        value.check_writable()?;
        let context = context_at(device)?;
        match attribute {
            // These are the addresses of the registers that flush the host data path, which Coxa does not have.
            hipDeviceAttributeHdpMemFlushCntl | hipDeviceAttributeHdpRegFlushCntl => {
                value.cast::<Address>().write(0)
            }
            _ => value.write(attribute_of(context, attribute)?),
        }
    })];

fn attribute_of(context: &Context, attribute: i32) -> Result<i32> {
    let all = properties_of(context);
    let device = context.properties();
    let capped = |size: usize| i32::try_from(size).unwrap_or(i32::MAX);
    Ok(match attribute {
        hipDeviceAttributeEccEnabled => all.ecc_enabled,
        hipDeviceAttributeAccessPolicyMaxWindowSize => all.access_policy_max_window_size,
        hipDeviceAttributeAsyncEngineCount => all.async_engine_count,
        hipDeviceAttributeCanMapHostMemory => all.can_map_host_memory,
        hipDeviceAttributeCanUseHostPointerForRegisteredMem => all.can_use_host_pointer_for_registered_mem,
        hipDeviceAttributeClockRate => all.clock_rate,
        hipDeviceAttributeComputeMode => all.compute_mode,
        hipDeviceAttributeComputePreemptionSupported => all.compute_preemption_supported,
        hipDeviceAttributeConcurrentKernels => all.concurrent_kernels,
        hipDeviceAttributeConcurrentManagedAccess => all.concurrent_managed_access,
        hipDeviceAttributeCooperativeLaunch => all.cooperative_launch,
        hipDeviceAttributeCooperativeMultiDeviceLaunch => all.cooperative_multi_device_launch,
        hipDeviceAttributeDeviceOverlap => all.device_overlap,
        hipDeviceAttributeDirectManagedMemAccessFromHost => all.direct_managed_mem_access_from_host,
        hipDeviceAttributeGlobalL1CacheSupported => all.global_l1_cache_supported,
        hipDeviceAttributeHostNativeAtomicSupported => all.host_native_atomic_supported,
        hipDeviceAttributeIntegrated => all.integrated,
        hipDeviceAttributeIsMultiGpuBoard => all.is_multi_gpu_board,
        hipDeviceAttributeKernelExecTimeout => all.kernel_exec_timeout_enabled,
        hipDeviceAttributeL2CacheSize => all.l2_cache_size,
        hipDeviceAttributeLocalL1CacheSupported => all.local_l1_cache_supported,
        hipDeviceAttributeLuidDeviceNodeMask => all.luid_device_node_mask as i32,
        hipDeviceAttributeComputeCapabilityMajor => all.major,
        hipDeviceAttributeManagedMemory => all.managed_memory,
        hipDeviceAttributeMaxBlocksPerMultiProcessor => all.max_blocks_per_multi_processor,
        hipDeviceAttributeMaxBlockDimX => all.max_threads_dim[0],
        hipDeviceAttributeMaxBlockDimY => all.max_threads_dim[1],
        hipDeviceAttributeMaxBlockDimZ => all.max_threads_dim[2],
        hipDeviceAttributeMaxGridDimX => all.max_grid_size[0],
        hipDeviceAttributeMaxGridDimY => all.max_grid_size[1],
        hipDeviceAttributeMaxGridDimZ => all.max_grid_size[2],
        hipDeviceAttributeMaxThreadsDim => all.max_threads_per_block,
        hipDeviceAttributeMaxThreadsPerBlock => all.max_threads_per_block,
        hipDeviceAttributeMaxThreadsPerMultiProcessor => all.max_threads_per_multi_processor,
        hipDeviceAttributeMaxPitch => capped(all.mem_pitch),
        hipDeviceAttributeMemoryBusWidth => all.memory_bus_width,
        hipDeviceAttributeMemoryClockRate => all.memory_clock_rate,
        hipDeviceAttributeComputeCapabilityMinor => all.minor,
        hipDeviceAttributeMultiGpuBoardGroupID => all.multi_gpu_board_group_id,
        hipDeviceAttributeMultiprocessorCount => all.multi_processor_count,
        hipDeviceAttributePageableMemoryAccess => all.pageable_memory_access,
        hipDeviceAttributePageableMemoryAccessUsesHostPageTables => {
            all.pageable_memory_access_uses_host_page_tables
        }
        hipDeviceAttributePciBusId => all.pci_bus_id,
        hipDeviceAttributePciDeviceId => all.pci_device_id,
        hipDeviceAttributePciDomainID => all.pci_domain_id,
        hipDeviceAttributePersistingL2CacheMaxSize => all.persisting_l2_cache_max_size,
        hipDeviceAttributeMaxRegistersPerBlock => all.regs_per_block,
        hipDeviceAttributeMaxRegistersPerMultiprocessor => all.regs_per_multiprocessor,
        hipDeviceAttributeReservedSharedMemPerBlock => capped(all.reserved_shared_mem_per_block),
        hipDeviceAttributeMaxSharedMemoryPerBlock => capped(all.shared_mem_per_block),
        hipDeviceAttributeSharedMemPerBlockOptin => capped(all.shared_mem_per_block_optin),
        hipDeviceAttributeSharedMemPerMultiprocessor => capped(all.shared_mem_per_multiprocessor),
        hipDeviceAttributeSingleToDoublePrecisionPerfRatio => all.single_to_double_precision_perf_ratio,
        hipDeviceAttributeStreamPrioritiesSupported => all.stream_priorities_supported,
        hipDeviceAttributeSurfaceAlignment => capped(all.surface_alignment),
        hipDeviceAttributeTccDriver => all.tcc_driver,
        hipDeviceAttributeTextureAlignment => capped(all.texture_alignment),
        hipDeviceAttributeTexturePitchAlignment => capped(all.texture_pitch_alignment),
        hipDeviceAttributeTotalConstantMemory => capped(all.total_const_mem),
        hipDeviceAttributeTotalGlobalMem => capped(all.total_global_mem),
        hipDeviceAttributeUnifiedAddressing => all.unified_addressing,
        hipDeviceAttributeWarpSize => all.warp_size,
        hipDeviceAttributeMemoryPoolsSupported => all.memory_pools_supported,
        hipDeviceAttributeVirtualMemoryManagementSupported => device.capabilities.virtual_memory.into(),
        hipDeviceAttributeHostRegisterSupported => all.host_register_supported,
        hipDeviceAttributeMemoryPoolSupportedHandleTypes => all.memory_pool_supported_handle_types as i32,
        hipDeviceAttributeClockInstructionRate => all.clock_instruction_rate,
        hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => {
            capped(all.max_shared_memory_per_multi_processor)
        }
        hipDeviceAttributeGcnArch => architecture_number(device.target),
        hipDeviceAttributeCooperativeMultiDeviceUnmatchedFunc
        | hipDeviceAttributeCooperativeMultiDeviceUnmatchedGridDim
        | hipDeviceAttributeCooperativeMultiDeviceUnmatchedBlockDim
        | hipDeviceAttributeCooperativeMultiDeviceUnmatchedSharedMem => all.cooperative_multi_device_launch,
        hipDeviceAttributeIsLargeBar => all.is_large_bar,
        hipDeviceAttributeAsicRevision => all.asic_revision,
        hipDeviceAttributePhysicalMultiProcessorCount => all.multi_processor_count,
        hipDeviceAttributeWallClockRate => device.wall_clock_kilohertz as i32,
        hipDeviceAttributeCanUseStreamWaitValue
        | hipDeviceAttributeFineGrainSupport
        | hipDeviceAttributeNumberOfXccs => 1,
        hipDeviceAttributeMaxAvailableVgprsPerThread => match device.target.family() {
            // These count their accumulation registers too.
            Family::Cdna2 | Family::Cdna3 => 2 * device.target.vector_registers() as i32,
            _ => device.target.vector_registers() as i32,
        },
        hipDeviceAttributeImageSupport => device.target.has(Feature::ImageInsts).into(),
        hipDeviceAttributeMaxSurface1D => all.max_surface_1d,
        hipDeviceAttributeMaxSurface1DLayered => all.max_surface_1d_layered[0],
        hipDeviceAttributeMaxSurface2D => all.max_surface_2d[0],
        hipDeviceAttributeMaxSurface2DLayered => all.max_surface_2d_layered[0],
        hipDeviceAttributeMaxSurface3D => all.max_surface_3d[0],
        hipDeviceAttributeMaxSurfaceCubemap => all.max_surface_cubemap,
        hipDeviceAttributeMaxSurfaceCubemapLayered => all.max_surface_cubemap_layered[0],
        hipDeviceAttributeMaxTexture1DWidth => all.max_texture_1d,
        hipDeviceAttributeMaxTexture1DLayered => all.max_texture_1d_layered[0],
        hipDeviceAttributeMaxTexture1DLinear => all.max_texture_1d_linear,
        hipDeviceAttributeMaxTexture1DMipmap => all.max_texture_1d_mipmap,
        hipDeviceAttributeMaxTexture2DWidth => all.max_texture_2d[0],
        hipDeviceAttributeMaxTexture2DHeight => all.max_texture_2d[1],
        hipDeviceAttributeMaxTexture2DGather => all.max_texture_2d_gather[0],
        hipDeviceAttributeMaxTexture2DLayered => all.max_texture_2d_layered[0],
        hipDeviceAttributeMaxTexture2DLinear => all.max_texture_2d_linear[0],
        hipDeviceAttributeMaxTexture2DMipmap => all.max_texture_2d_mipmap[0],
        hipDeviceAttributeMaxTexture3DWidth => all.max_texture_3d[0],
        hipDeviceAttributeMaxTexture3DHeight => all.max_texture_3d[1],
        hipDeviceAttributeMaxTexture3DDepth => all.max_texture_3d[2],
        hipDeviceAttributeMaxTexture3DAlt => all.max_texture_3d_alt[0],
        hipDeviceAttributeMaxTextureCubemap => all.max_texture_cubemap,
        hipDeviceAttributeMaxTextureCubemapLayered => all.max_texture_cubemap_layered[0],
        hipDeviceAttributePciChipId => device.chip_id.into(),
        hipDeviceAttributeLuid
        | hipDeviceAttributeHostNumaId
        | hipDeviceAttributeDmaBufSupported
        | hipDeviceAttributeGPUDirectRDMAWithHipVMMSupported
        | hipDeviceAttributeHandleTypeFabricSupported
        | hipDeviceAttributeHostAllocDmaBufSupported
        | hipDeviceAttributeExpertSchedMode
        | hipDeviceAttributeMaxDynDataPrefetchRegions => 0,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipDeviceAttribute_t")),
    })
}
