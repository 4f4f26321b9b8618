//! The attributes and occupancy of kernels.

use coxa_object::ArgumentKind;
use coxa_runtime::{Function, Result, ensure, error};

use crate::Support::{Full, Note};
use crate::api::device::{FIXED_BANKS, check_bank_size, check_cache_config};
use crate::api::module::{FunctionHandle, KernelKey};
use crate::api::properties::compute_capability;
use crate::caller::Pointer;
use crate::thread::context_at;
use crate::{AbiVersion, Entry, call};

c_numbers! {
    u32 {
        HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
        HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
        HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES = 2,
        HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
        HIP_FUNC_ATTRIBUTE_NUM_REGS = 4,
        HIP_FUNC_ATTRIBUTE_PTX_VERSION = 5,
        HIP_FUNC_ATTRIBUTE_BINARY_VERSION = 6,
        HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA = 7,
        HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
        HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    }
    u32 {
        hipFuncAttributeMaxDynamicSharedMemorySize = 8,
        hipFuncAttributePreferredSharedMemoryCarveout = 9,
    }
    u32 {
        hipOccupancyDefault = 0,
        hipOccupancyDisableCachingOverride = 1,
    }
}

// These are newer than the headers that the tests have.
const HIP_FUNC_ATTRIBUTE_CLUSTER_DIM_MUST_BE_SET: u32 = 10;
const HIP_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: u32 = 15;

c_structs! {
    struct FunctionAttributes = "hipFuncAttributes" {
        binary_version: i32,
        cache_mode_ca: i32,
        const_size_bytes: usize,
        local_size_bytes: usize,
        max_dynamic_shared_size_bytes: i32,
        max_threads_per_block: i32,
        num_regs: i32,
        preferred_shmem_carveout: i32,
        ptx_version: i32,
        shared_size_bytes: usize,
    }
}

const CARVEOUT_IS_KEPT: &str =
    "the limit on dynamic shared memory applies to launches; the carveout is only kept";
const NO_CACHE_CHOICE: &str = "checked; it changes nothing";

pub const ENTRIES: &[Entry] = &[
    api!(hipFuncGetAttributes, "4.2", Full, |attributes: Pointer<FunctionAttributes>, kernel: KernelKey| {
        attributes.write_with(|| Ok(attributes_of(&kernel.resolve()?)))
    }),
    api!(
        hipFuncGetAttribute,
        "4.2",
        Full,
        |value: Pointer<i32>, attribute: u32, function: FunctionHandle| {
            value.write_with(|| one_attribute(&function.resolve()?, attribute))
        }
    ),
    api!(
        hipFuncSetAttribute,
        "4.2",
        Note(CARVEOUT_IS_KEPT),
        |kernel: KernelKey, attribute: u32, value: i32| {
            set_attribute(&kernel.resolve()?, attribute, value)
        }
    ),
    api!(hipFuncSetCacheConfig, "4.2", Note(NO_CACHE_CHOICE), |kernel: KernelKey, config: u32| {
        kernel.reference().and(check_cache_config(config))
    }),
    api!(hipKernelGetAttribute, "7.2", Full, |value: Pointer<i32>,
                                              attribute: u32,
                                              kernel: FunctionHandle,
                                              device: i32| {
        value.write_with(|| one_attribute(&kernel.on(context_at(device)?)?, attribute))
    }),
    api!(
        hipKernelSetAttribute,
        "7.2",
        Note(CARVEOUT_IS_KEPT),
        |attribute: u32, value: i32, kernel: FunctionHandle, device: i32| {
            ensure!(kernel.0 != 0, InvalidValue, "the kernel is null");
            set_attribute(&kernel.on(context_at(device)?)?, attribute, value)
        }
    ),
    api!(
        hipKernelSetAttributeForDevice,
        "7.16",
        Note(CARVEOUT_IS_KEPT),
        |kernel: FunctionHandle, attribute: u32, value: i32, device: i32| {
            set_attribute(&kernel.on(context_at(device)?)?, attribute, value)
        }
    ),
    api!(
        hipKernelSetCacheConfig,
        "7.18",
        Note(NO_CACHE_CHOICE),
        |kernel: FunctionHandle, config: u32, device: i32| {
            kernel.on(context_at(device)?).and(check_cache_config(config))
        }
    ),
    api!(
        hipKernelGetParamInfo,
        "7.2",
        Full,
        |kernel: FunctionHandle, index: usize, offset: Pointer<usize>, bytes: Pointer<usize>| {
            let function = resolve_non_null(kernel)?;
            let arguments = function.kernel().arguments.iter();
            let mut own = arguments.filter(|argument| !matches!(argument.kind, ArgumentKind::Hidden(_)));
            let argument = own
                .nth(index)
                .ok_or_else(|| error!(InvalidValue, "the kernel has no more parameters").quiet())?;
            offset.write(argument.offset as usize)?;
            bytes.write_unless_null(argument.size as usize)
        }
    ),
    api!(hipFuncSetSharedMemConfig, "4.2", Note(FIXED_BANKS), |kernel: KernelKey, config: u32| {
        kernel.reference().and(check_bank_size(config))
    }),
    api!(
        hipOccupancyMaxActiveBlocksPerMultiprocessor,
        "4.2",
        Full,
        |blocks: Pointer<i32>, kernel: KernelKey, threads: i32, lds_bytes: usize| {
            blocks.write_with(|| resident_blocks(kernel.resolve()?, threads, lds_bytes, hipOccupancyDefault))
        }
    ),
    api!(
        hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        "4.2",
        Full,
        |blocks: Pointer<i32>, kernel: KernelKey, threads: i32, lds_bytes: usize, flags: u32| {
            blocks.write_with(|| resident_blocks(kernel.resolve()?, threads, lds_bytes, flags))
        }
    ),
    api!(
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
        "4.2",
        Full,
        |blocks: Pointer<i32>, function: FunctionHandle, threads: i32, lds_bytes: usize| {
            blocks.write_with(|| {
                resident_blocks(resolve_non_null(function)?, threads, lds_bytes, hipOccupancyDefault)
            })
        }
    ),
    api!(
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        "4.2",
        Full,
        |blocks: Pointer<i32>, function: FunctionHandle, threads: i32, lds_bytes: usize, flags: u32| {
            blocks.write_with(|| resident_blocks(resolve_non_null(function)?, threads, lds_bytes, flags))
        }
    ),
    api!(
        hipOccupancyMaxPotentialBlockSize,
        "4.2",
        Full,
        |blocks: Pointer<i32>, threads: Pointer<i32>, kernel: KernelKey, lds_bytes: usize, limit: i32| {
            write_best_occupancy([blocks, threads], kernel.resolve(), lds_bytes, limit)
        }
    ),
    api!(
        hipModuleOccupancyMaxPotentialBlockSize,
        "4.2",
        Full,
        |blocks: Pointer<i32>,
         threads: Pointer<i32>,
         function: FunctionHandle,
         lds_bytes: usize,
         limit: i32| {
            write_best_occupancy([blocks, threads], resolve_non_null(function), lds_bytes, limit)
        }
    ),
    api!(
        hipModuleOccupancyMaxPotentialBlockSizeWithFlags,
        "4.2",
        Full,
        |blocks: Pointer<i32>,
         threads: Pointer<i32>,
         function: FunctionHandle,
         lds_bytes: usize,
         limit: i32,
         flags: u32| {
            check_flags(flags)?;
            write_best_occupancy([blocks, threads], resolve_non_null(function), lds_bytes, limit)
        }
    ),
    api!(
        hipOccupancyAvailableDynamicSMemPerBlock,
        "7.2",
        Full,
        |bytes: Pointer<usize>, kernel: KernelKey, blocks: i32, threads: i32| {
            let function = kernel.resolve()?;
            let max_blocks = resident_blocks(function.clone(), threads, 0, hipOccupancyDefault)?;
            ensure!(
                (1..=max_blocks).contains(&blocks),
                InvalidValue,
                "from 1 to {max_blocks} such blocks fit a multiprocessor"
            );
            bytes.write(function.available_dynamic_lds_bytes(blocks as u32) as usize)
        }
    ),
];

fn attributes_of(function: &Function) -> FunctionAttributes {
    let (kernel, settings) = (function.kernel(), function.settings());
    let (major, minor) = compute_capability(function.module().object().target());
    FunctionAttributes {
        binary_version: major * 10 + minor,
        cache_mode_ca: 0,
        const_size_bytes: 0,
        local_size_bytes: kernel.descriptor.scratch_bytes_per_lane() as usize,
        max_dynamic_shared_size_bytes: settings
            .max_dynamic_lds_bytes
            .unwrap_or(function.max_dynamic_lds_bytes()) as i32,
        max_threads_per_block: function.max_threads() as i32,
        num_regs: kernel.vector_registers as i32,
        preferred_shmem_carveout: settings.lds_carveout,
        ptx_version: major * 10 + minor,
        shared_size_bytes: kernel.descriptor.static_lds_bytes() as usize,
    }
}

fn one_attribute(function: &Function, attribute: u32) -> Result<i32> {
    let all = attributes_of(function);
    Ok(match attribute {
        HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => all.max_threads_per_block,
        HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => all.shared_size_bytes as i32,
        HIP_FUNC_ATTRIBUTE_CONST_SIZE_BYTES => all.const_size_bytes as i32,
        HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => all.local_size_bytes as i32,
        HIP_FUNC_ATTRIBUTE_NUM_REGS => all.num_regs,
        HIP_FUNC_ATTRIBUTE_PTX_VERSION => all.ptx_version,
        HIP_FUNC_ATTRIBUTE_BINARY_VERSION => all.binary_version,
        HIP_FUNC_ATTRIBUTE_CACHE_MODE_CA => all.cache_mode_ca,
        HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => all.max_dynamic_shared_size_bytes,
        HIP_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => all.preferred_shmem_carveout,
        HIP_FUNC_ATTRIBUTE_CLUSTER_DIM_MUST_BE_SET
            ..=HIP_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE
            if call::abi_version() >= AbiVersion::Hip7 =>
        {
            // After the first come the three sizes that the kernel requires, and then two preferences.
            let required = function.kernel().required_cluster_size.map(|[x, y, z]| [1, x, y, z, 0, 0]);
            required.map_or(0, |values| {
                values[(attribute - HIP_FUNC_ATTRIBUTE_CLUSTER_DIM_MUST_BE_SET) as usize] as i32
            })
        }
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipFunction_attribute")),
    })
}

fn set_attribute(function: &Function, attribute: u32, value: i32) -> Result<()> {
    let range = match attribute {
        hipFuncAttributeMaxDynamicSharedMemorySize => 0..=function.max_dynamic_lds_bytes() as i32,
        // A percentage, or -1 for the default.
        hipFuncAttributePreferredSharedMemoryCarveout => -1..=100,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipFuncAttribute")),
    };
    ensure!(
        range.contains(&value),
        InvalidValue,
        "the value must be from {} to {}",
        range.start(),
        range.end()
    );
    function.change_settings(|settings| match attribute {
        hipFuncAttributeMaxDynamicSharedMemorySize => settings.max_dynamic_lds_bytes = Some(value as u32),
        _ => settings.lds_carveout = value,
    });
    Ok(())
}

fn resolve_non_null(function: FunctionHandle) -> Result<Function> {
    ensure!(function.0 != 0, InvalidValue, "the function is null");
    function.resolve()
}

fn check_flags(flags: u32) -> Result<()> {
    ensure!(
        matches!(flags, hipOccupancyDefault | hipOccupancyDisableCachingOverride),
        InvalidValue,
        "{flags} is not an occupancy flag"
    );
    Ok(())
}

fn resident_blocks(function: Function, threads: i32, lds_bytes: usize, flags: u32) -> Result<i32> {
    check_flags(flags)?;
    ensure!(threads > 0, InvalidValue, "a block has 1 thread or more");
    Ok(function.resident_blocks(threads as u32, lds_bytes as u64) as i32)
}

/// Writes the grid size and the block size. A limit of 0 or less means no limit.
fn write_best_occupancy(
    results: [Pointer<i32>; 2],
    function: Result<Function>,
    lds_bytes: usize,
    limit: i32,
) -> Result<()> {
    results.into_iter().try_for_each(Pointer::check_writable)?;
    let (threads, blocks) =
        function?.best_occupancy(lds_bytes as u64, if limit > 0 { limit as u32 } else { u32::MAX });
    results[0].write(blocks as i32)?;
    results[1].write(threads as i32)
}
