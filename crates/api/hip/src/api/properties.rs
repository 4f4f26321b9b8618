//! What a device says of itself.

use coxa_isa::Target;
use coxa_runtime::{Context, Function, Result, ensure, error};

use crate::Entry;
use crate::api::array::Channels;
use crate::api::copy_box::MAX_PITCH;
use crate::api::launch::MAX_BLOCKS;
use crate::api::memory::PITCH_ALIGNMENT;
use crate::api::property_layouts::{DeviceProperties, OldProperties};
use crate::caller::{Address, Plain, Pointer, Text};
use crate::thread::{context_at, contexts};

pub const ENTRIES: &[Entry] = &[
    api!(hipGetDevicePropertiesR0600, "6.0", |properties: Pointer<DeviceProperties>, device: i32| {
        properties.write_with(|| Ok(properties_of(context_at(device)?)))
    }),
    api!(hipGetDeviceProperties, "4.2", |properties: Pointer<OldProperties>, device: i32| {
        properties.write_with(|| Ok(old_properties_of(context_at(device)?)))
    })
    .aliases(&["hipGetDevicePropertiesR0000"]),
    api!(hipChooseDeviceR0600, "6.0", |device: Pointer<i32>, wanted: Pointer<DeviceProperties>| {
        device.write(choose(&OldProperties::new(&wanted.read()?, 0))?)
    }),
    api!(hipChooseDevice, "4.2", |device: Pointer<i32>, wanted: Pointer<OldProperties>| {
        device.write(choose(&wanted.read()?)?)
    })
    .aliases(&["hipChooseDeviceR0000"]),
    api!(hipDeviceGetAttribute, "4.2", |value: Pointer<i32>, attribute: i32, device: i32| {
        value.check_writable()?;
        let context = context_at(device)?;
        match attribute {
            // The two registers that flush the host data path, of which there is none.
            10005 | 10006 => value.cast::<Address>().write(0),
            _ => value.write(attribute_of(context, attribute)?),
        }
    }),
    api!(hipDeviceComputeCapability, "4.2", |major: Pointer<i32>, minor: Pointer<i32>, device: i32| {
        let capability = compute_capability(context_at(device)?.properties().target);
        minor.check_writable()?;
        major.write(capability.0).and(minor.write(capability.1))
    }),
    api!(hipDeviceGetName, "4.2", |name: Pointer<u8>, room: i32, device: i32| {
        write_text(name, room, &context_at(device)?.properties().name).map(drop)
    }),
    api!(hipDeviceGetUuid, "5.1", |uuid: Pointer<[u8; 16]>, device: i32| uuid
        .write(context_at(device)?.properties().uuid)),
    api!(hipDeviceTotalMem, "4.2", |bytes: Pointer<usize>, device: i32| {
        bytes.write(context_at(device)?.properties().memory_bytes as usize)
    }),
    api!(hipDeviceGetPCIBusId, "4.2", |id: Pointer<u8>, room: i32, device: i32| {
        let [domain, bus, slot] = context_at(device)?.properties().pci_address;
        let is_whole = write_text(id, room, &format!("{domain:04x}:{bus:02x}:{slot:02x}.0"))?;
        ensure!(is_whole, InvalidValue, "the ID needs 13 bytes");
        Ok(())
    }),
    api!(hipDeviceGetByPCIBusId, "4.2", |device: Pointer<i32>, id: Text| device
        .write(device_at_bus(&id.name()?)?)),
    api!(
        hipDeviceGetTexture1DLinearMaxWidth,
        "4.2",
        |width: Pointer<usize>, channels: Pointer<Channels>, device: i32| {
            channels.read()?;
            width.write(properties_of(context_at(device)?).max_texture_1d_linear as usize)
        }
    )
    .note("0, since there are no textures"),
];

pub fn compute_capability(target: Target) -> (i32, i32) {
    let digits = i32::from(target.version());
    ((digits >> 12) * 10 + (digits >> 8 & 0xf), digits >> 4 & 0xf)
}

/// Writes as much as fits, with a zero byte after it, and says whether that was all.
fn write_text(target: Pointer<u8>, room: i32, text: &str) -> Result<bool> {
    ensure!(room > 0, InvalidValue, "the length must be above 0");
    let length = text.len().min(room as usize - 1);
    target.write_list(&[&text.as_bytes()[..length], &[0]].concat())?;
    Ok(length == text.len())
}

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

fn properties_of(context: &Context) -> DeviceProperties {
    /// The atomics, doubles, warp functions, system fence and 3-D grid of `hipDeviceArch_t`.
    const FEATURES: u32 = 0x97ff;
    const REGISTERS: i32 = 65536;
    const THREADS: i32 = Function::MAX_THREADS as i32;
    let device = context.properties();
    let (major, minor) = compute_capability(device.target);
    let [pci_domain_id, pci_bus_id, pci_device_id] = device.pci_address.map(|number| number as i32);
    DeviceProperties {
        name: padded(&device.name),
        gcn_arch_name: padded(device.target.name()),
        uuid: device.uuid,
        major,
        minor,
        arch: FEATURES,
        pci_domain_id,
        pci_bus_id,
        pci_device_id,

        warp_size: device.target.native_wave_size().lanes() as i32,
        multi_processor_count: device.multiprocessors as i32,
        max_threads_per_block: THREADS,
        max_threads_dim: [THREADS; 3],
        max_grid_size: MAX_BLOCKS.map(|count| count as i32),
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
        // Nominal: programs divide by these to show a share of the peak bandwidth.
        memory_clock_rate: 1_600_000,
        memory_bus_width: 128,

        async_engine_count: 2,
        can_map_host_memory: 1,
        can_use_host_pointer_for_registered_mem: 1,
        concurrent_kernels: 1,
        concurrent_managed_access: 1,
        cooperative_launch: 1,
        cooperative_multi_device_launch: 1,
        cooperative_multi_device_unmatched_block_dim: 1,
        cooperative_multi_device_unmatched_func: 1,
        cooperative_multi_device_unmatched_grid_dim: 1,
        cooperative_multi_device_unmatched_shared_mem: 1,
        device_overlap: 1,
        global_l1_cache_supported: 1,
        host_native_atomic_supported: 1,
        host_register_supported: 1,
        ipc_event_supported: 1,
        local_l1_cache_supported: 1,
        managed_memory: 1,
        memory_pool_supported_handle_types: 1,
        memory_pools_supported: 1,
        stream_priorities_supported: 1,
        unified_addressing: 1,
        ..DeviceProperties::zeroed()
    }
}

fn old_properties_of(context: &Context) -> OldProperties {
    OldProperties::new(&properties_of(context), architecture_number(context.properties().target))
}

/// 910 for gfx90a, and 1030 for gfx1030.
fn architecture_number(target: Target) -> i32 {
    let (major, minor) = compute_capability(target);
    major * 100 + minor * 10 + i32::from(target.version() & 0xf)
}

/// The first device that falls short of the fewest wishes.
fn choose(wanted: &OldProperties) -> Result<i32> {
    let figures = |all: &OldProperties| {
        let counts =
            [all.major, all.minor, all.multi_processor_count, all.max_threads_per_block, all.warp_size];
        counts
            .map(|count| count.max(0) as usize)
            .into_iter()
            .chain([all.total_global_mem, all.shared_mem_per_block])
    };
    let shortfalls = |context| {
        figures(&old_properties_of(context)).zip(figures(wanted)).filter(|(has, wish)| has < wish).count()
    };
    Ok(contexts()?
        .iter()
        .min_by_key(|context| shortfalls(context))
        .map_or(0, |context| context.index() as i32))
}

/// By the numbers of `hipDeviceAttribute_t`.
fn attribute_of(context: &Context, attribute: i32) -> Result<i32> {
    const WAIT_VALUE: i32 = 10013;
    const IMAGES: i32 = 10014;
    const FINE_GRAIN: i32 = 10016;
    const CHIPLETS: i32 = 10018;
    const VECTOR_REGISTERS: i32 = 10019;
    let all = properties_of(context);
    let capped = |size: usize| i32::try_from(size).unwrap_or(i32::MAX);
    Ok(match attribute {
        0 => all.ecc_enabled,
        1 => all.access_policy_max_window_size,
        2 => all.async_engine_count,
        3 => all.can_map_host_memory,
        4 => all.can_use_host_pointer_for_registered_mem,
        5 => all.clock_rate,
        6 => all.compute_mode,
        7 => all.compute_preemption_supported,
        8 => all.concurrent_kernels,
        9 => all.concurrent_managed_access,
        10 => all.cooperative_launch,
        11 => all.cooperative_multi_device_launch,
        12 => all.device_overlap,
        13 => all.direct_managed_mem_access_from_host,
        14 => all.global_l1_cache_supported,
        15 => all.host_native_atomic_supported,
        16 => all.integrated,
        17 => all.is_multi_gpu_board,
        18 => all.kernel_exec_timeout_enabled,
        19 => all.l2_cache_size,
        20 => all.local_l1_cache_supported,
        22 => all.luid_device_node_mask as i32,
        23 => all.major,
        24 => all.managed_memory,
        25 => all.max_blocks_per_multi_processor,
        26 => all.max_threads_dim[0],
        27 => all.max_threads_dim[1],
        28 => all.max_threads_dim[2],
        29 => all.max_grid_size[0],
        30 => all.max_grid_size[1],
        31 => all.max_grid_size[2],
        55 => all.max_threads_per_block,
        56 => all.max_threads_per_block,
        57 => all.max_threads_per_multi_processor,
        58 => capped(all.mem_pitch),
        59 => all.memory_bus_width,
        60 => all.memory_clock_rate,
        61 => all.minor,
        62 => all.multi_gpu_board_group_id,
        63 => all.multi_processor_count,
        65 => all.pageable_memory_access,
        66 => all.pageable_memory_access_uses_host_page_tables,
        67 => all.pci_bus_id,
        68 => all.pci_device_id,
        69 => all.pci_domain_id,
        70 => all.persisting_l2_cache_max_size,
        71 => all.regs_per_block,
        72 => all.regs_per_multiprocessor,
        73 => capped(all.reserved_shared_mem_per_block),
        74 => capped(all.shared_mem_per_block),
        75 => capped(all.shared_mem_per_block_optin),
        76 => capped(all.shared_mem_per_multiprocessor),
        77 => all.single_to_double_precision_perf_ratio,
        78 => all.stream_priorities_supported,
        79 => capped(all.surface_alignment),
        80 => all.tcc_driver,
        81 => capped(all.texture_alignment),
        82 => capped(all.texture_pitch_alignment),
        83 => capped(all.total_const_mem),
        84 => capped(all.total_global_mem),
        85 => all.unified_addressing,
        87 => all.warp_size,
        88 => all.memory_pools_supported,
        89 => all.memory_pools_supported,
        90 => all.host_register_supported,
        91 => all.memory_pool_supported_handle_types as i32,
        10000 => all.clock_instruction_rate,
        10002 => capped(all.max_shared_memory_per_multi_processor),
        10003 => architecture_number(context.properties().target),
        10007..=10010 => all.cooperative_multi_device_launch,
        10011 => all.is_large_bar,
        10012 => all.asic_revision,
        10015 => all.multi_processor_count,
        10017 => context.properties().wall_clock_kilohertz as i32,
        WAIT_VALUE | FINE_GRAIN | CHIPLETS => 1,
        VECTOR_REGISTERS => 256,
        // The LUID, the sizes of textures and surfaces, the NUMA node and the chip's ID.
        21 | 32..=54 | 92 | IMAGES | 10020 => 0,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipDeviceAttribute_t")),
    })
}
