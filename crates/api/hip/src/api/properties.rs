//! A device's properties, name and PCI address.

use bytemuck::Zeroable;
use coxa_isa::{Feature, Target};
use coxa_runtime::{Context, Function, Result, ensure, error};

use crate::Entry;
use crate::Support::Full;
use crate::api::array::{CUBE_FACES, MAX_DEPTH, MAX_SIDE};
use crate::api::channels::Channels;
use crate::api::copy_strided::MAX_PITCH;
use crate::api::memory::PITCH_ALIGNMENT;
use crate::api::property_layouts::{DeviceProperties, Hip5DeviceProperties, Uuid};
use crate::api::texture::{MAX_LINEAR_BYTES, MAX_PITCHED_SIDE};
use crate::caller::{Pointer, Text};
use crate::thread::{context_at, contexts};
use crate::types::hipMemHandleTypePosixFileDescriptor;

/// The bits of `hipDeviceArch_t`, lowest first.
const ARCH_FEATURES: [(&str, bool); 17] = [
    ("hasGlobalInt32Atomics", true),
    ("hasGlobalFloatAtomicExch", true),
    ("hasSharedInt32Atomics", true),
    ("hasSharedFloatAtomicExch", true),
    ("hasFloatAtomicAdd", true),
    ("hasGlobalInt64Atomics", true),
    ("hasSharedInt64Atomics", true),
    ("hasDoubles", true),
    ("hasWarpVote", true),
    ("hasWarpBallot", true),
    ("hasWarpShuffle", true),
    ("hasFunnelShift", false),
    ("hasThreadFenceSystem", true),
    ("hasSyncThreadsExt", false),
    ("hasSurfaceFuncs", false),
    ("has3dGrid", true),
    ("hasDynamicParallelism", false),
];

pub const ENTRIES: &[Entry] = &[
    api!(hipGetDevicePropertiesR0600, "6.0", Full, |properties: Pointer<DeviceProperties>, device: i32| {
        properties.write_with(|| Ok(properties_of(context_at(device)?)))
    }),
    api!(hipGetDeviceProperties, "4.2", Full, |properties: Pointer<Hip5DeviceProperties>, device: i32| {
        properties.write_with(|| Ok(hip5_properties_of(context_at(device)?)))
    })
    .aliases(&["hipGetDevicePropertiesR0000"]),
    api!(hipChooseDeviceR0600, "6.0", Full, |device: Pointer<i32>, wanted: Pointer<DeviceProperties>| {
        device.write(choose(&Hip5DeviceProperties::new(&wanted.read()?, 0))?)
    }),
    api!(hipChooseDevice, "4.2", Full, |device: Pointer<i32>, wanted: Pointer<Hip5DeviceProperties>| {
        device.write(choose(&wanted.read()?)?)
    })
    .aliases(&["hipChooseDeviceR0000"]),
    api!(hipDeviceComputeCapability, "4.2", Full, |major: Pointer<i32>, minor: Pointer<i32>, device: i32| {
        let capability = compute_capability(context_at(device)?.properties().target);
        minor.check_writable()?;
        major.write(capability.0).and(minor.write(capability.1))
    }),
    api!(hipDeviceGetName, "4.2", Full, |name: Pointer<u8>, capacity: i32, device: i32| {
        write_text(name, capacity, &context_at(device)?.properties().name).map(drop)
    }),
    api!(hipDeviceGetUuid, "5.1", Full, |uuid: Pointer<Uuid>, device: i32| {
        uuid.write(Uuid { bytes: context_at(device)?.properties().uuid })
    }),
    api!(hipDeviceTotalMem, "4.2", Full, |bytes: Pointer<usize>, device: i32| {
        bytes.write(context_at(device)?.properties().memory_bytes as usize)
    }),
    api!(hipDeviceGetPCIBusId, "4.2", Full, |id: Pointer<u8>, capacity: i32, device: i32| {
        let is_whole = write_text(id, capacity, &context_at(device)?.properties().pci_name())?;
        ensure!(is_whole, InvalidValue, "the ID needs 13 bytes");
        Ok(())
    }),
    api!(hipDeviceGetByPCIBusId, "4.2", Full, |device: Pointer<i32>, id: Text| device
        .write(device_at_bus(&id.name()?)?)),
    api!(
        hipDeviceGetTexture1DLinearMaxWidth,
        "4.2",
        Full,
        |width: Pointer<usize>, channels: Pointer<Channels>, device: i32| {
            let channels = channels.read()?;
            channels.format()?;
            width.write(properties_of(context_at(device)?).max_texture_1d_linear as usize / channels.bytes())
        }
    ),
];

pub fn compute_capability(target: Target) -> (i32, i32) {
    let version = target.isa_version();
    (version.major.into(), version.minor.into())
}

/// Writes as much as fits, with a zero byte after it, and says whether that was all.
fn write_text(target: Pointer<u8>, capacity: i32, text: &str) -> Result<bool> {
    ensure!(capacity > 0, InvalidValue, "the length must be above 0");
    let length = text.len().min(capacity as usize - 1);
    target.write_list(&[&text.as_bytes()[..length], &[0]].concat())?;
    Ok(length == text.len())
}

/// A name field, which always ends with a zero byte.
fn padded(text: &str) -> [u8; 256] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().filter(|_| index < 255).unwrap_or(0))
}

fn device_at_bus(id: &str) -> Result<i32> {
    let numbers: Option<Vec<u32>> =
        id.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    let address = match numbers.as_deref() {
        Some(&[domain, bus, slot, 0]) => Some([domain, bus, slot]),
        _ => None,
    };
    let index = contexts()?.iter().position(|context| Some(context.properties().pci_address) == address);
    index
        .map(|index| index as i32)
        .ok_or_else(|| error!(InvalidValue, "no device has that domain:bus:device.function"))
}

pub fn properties_of(context: &Context) -> DeviceProperties {
    const REGISTERS: i32 = 65536;
    const THREADS: i32 = Function::MAX_THREADS as i32;
    let device = context.properties();
    let (major, minor) = compute_capability(device.target);
    let [pci_domain_id, pci_bus_id, pci_device_id] = device.pci_address.map(|number| number as i32);
    let can = device.capabilities;
    let across_devices = can.cooperative_launch_across_devices.into();
    DeviceProperties {
        name: padded(&device.name),
        gcn_arch_name: padded(&device.target_id().to_string()),
        uuid: device.uuid,
        major,
        minor,
        arch: ARCH_FEATURES.iter().enumerate().map(|(bit, &(_, has))| u32::from(has) << bit).sum(),
        pci_domain_id,
        pci_bus_id,
        pci_device_id,

        warp_size: device.target.native_wave_size().lanes() as i32,
        multi_processor_count: device.multiprocessors as i32,
        max_threads_per_block: THREADS,
        max_threads_dim: [THREADS; 3],
        max_grid_size: device.max_blocks.map(|count| count as i32),
        max_threads_per_multi_processor: device.threads_per_multiprocessor as i32,
        max_blocks_per_multi_processor: device.blocks_per_multiprocessor as i32,
        regs_per_block: REGISTERS,
        regs_per_multiprocessor: REGISTERS,
        clock_rate: device.clock_kilohertz as i32,
        clock_instruction_rate: device.clock_kilohertz as i32,
        kernel_exec_timeout_enabled: device.has_timeout.into(),

        total_global_mem: device.memory_bytes as usize,
        total_const_mem: i32::MAX as usize,
        shared_mem_per_block: device.lds_bytes_per_block as usize,
        shared_mem_per_block_optin: device.lds_bytes_per_block as usize,
        shared_mem_per_multiprocessor: device.lds_bytes_per_multiprocessor as usize,
        max_shared_memory_per_multi_processor: device.lds_bytes_per_multiprocessor as usize,
        l2_cache_size: device.cache_bytes as i32,
        mem_pitch: MAX_PITCH,
        texture_alignment: PITCH_ALIGNMENT,
        texture_pitch_alignment: PITCH_ALIGNMENT,
        surface_alignment: PITCH_ALIGNMENT,
        // Made up, but not 0: programs divide by these to show a share of the peak bandwidth.
        memory_clock_rate: 1_600_000,
        memory_bus_width: 128,

        async_engine_count: 2,
        can_map_host_memory: 1,
        can_use_host_pointer_for_registered_mem: can.registers_in_place.into(),
        concurrent_kernels: 1,
        concurrent_managed_access: can.concurrent_managed_access.into(),
        cluster_launch: (can.cluster_launch && device.target.has(Feature::Clusters)).into(),
        cooperative_launch: can.cooperative_launch.into(),
        cooperative_multi_device_launch: across_devices,
        cooperative_multi_device_unmatched_block_dim: across_devices,
        cooperative_multi_device_unmatched_func: across_devices,
        cooperative_multi_device_unmatched_grid_dim: across_devices,
        cooperative_multi_device_unmatched_shared_mem: across_devices,
        device_overlap: 1,
        global_l1_cache_supported: 1,
        host_native_atomic_supported: can.host_atomics.into(),
        host_register_supported: 1,
        ipc_event_supported: 1,
        local_l1_cache_supported: 1,
        managed_memory: 1,
        memory_pool_supported_handle_types: if can.shares_memory {
            hipMemHandleTypePosixFileDescriptor
        } else {
            0
        },
        memory_pools_supported: 1,
        stream_priorities_supported: 1,
        unified_addressing: 1,
        ..if device.target.has(Feature::ImageInsts) { image_limits() } else { DeviceProperties::zeroed() }
    }
}

fn image_limits() -> DeviceProperties {
    let [side, depth, pitched] = [MAX_SIDE, MAX_DEPTH, MAX_PITCHED_SIDE].map(|limit| limit as i32);
    let faces = depth - depth % CUBE_FACES as i32;
    DeviceProperties {
        max_texture_1d: side,
        max_texture_1d_mipmap: side,
        max_texture_1d_linear: MAX_LINEAR_BYTES as i32,
        max_texture_2d: [side; 2],
        max_texture_2d_mipmap: [side; 2],
        max_texture_2d_linear: [pitched, pitched, MAX_PITCH as i32],
        max_texture_2d_gather: [side; 2],
        max_texture_3d: [side, side, depth],
        max_texture_3d_alt: [side, side, depth],
        max_texture_cubemap: side,
        max_texture_1d_layered: [side, depth],
        max_texture_2d_layered: [side, side, depth],
        max_texture_cubemap_layered: [side, faces],
        max_surface_1d: side,
        max_surface_2d: [side; 2],
        max_surface_3d: [side, side, depth],
        max_surface_1d_layered: [side, depth],
        max_surface_2d_layered: [side, side, depth],
        max_surface_cubemap: side,
        max_surface_cubemap_layered: [side, faces],
        ..DeviceProperties::zeroed()
    }
}

fn hip5_properties_of(context: &Context) -> Hip5DeviceProperties {
    Hip5DeviceProperties::new(&properties_of(context), architecture_number(context.properties().target))
}

/// 910 for gfx90a, and 1030 for gfx1030.
pub fn architecture_number(target: Target) -> i32 {
    let (major, minor) = compute_capability(target);
    major * 100 + minor * 10 + i32::from(target.isa_version().stepping)
}

/// The first device that meets the most of the wanted minimums.
fn choose(wanted: &Hip5DeviceProperties) -> Result<i32> {
    let figures = |all: &Hip5DeviceProperties| {
        let counts =
            [all.major, all.minor, all.multi_processor_count, all.max_threads_per_block, all.warp_size];
        counts
            .map(|count| count.max(0) as usize)
            .into_iter()
            .chain([all.total_global_mem, all.shared_mem_per_block])
    };
    let shortfalls = |context| {
        figures(&hip5_properties_of(context))
            .zip(figures(wanted))
            .filter(|(has, minimum)| has < minimum)
            .count()
    };
    Ok(contexts()?
        .iter()
        .min_by_key(|context| shortfalls(context))
        .map_or(0, |context| context.index() as i32))
}

#[cfg(test)]
#[test]
fn architecture_features_are_in_the_order_of_the_headers() {
    crate::header_check::check_bit_fields("hipDeviceArch_t", &ARCH_FEATURES.map(|(name, _)| name));
}
