//! The attributes and occupancy of kernels.

use coxa_runtime::{Function, Result, ensure, error};

use crate::Entry;
use crate::api::device::{FIXED_BANKS, check_bank_size, check_cache_config};
use crate::api::module::{FunctionHandle, KernelKey};
use crate::api::properties::compute_capability;
use crate::caller::Pointer;

c_structs! {
    struct Attributes = "hipFuncAttributes" {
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

pub const ENTRIES: &[Entry] = &[
    api!(hipFuncGetAttributes, "4.2", |attributes: Pointer<Attributes>, kernel: KernelKey| {
        attributes.write_with(|| Ok(attributes_of(&kernel.resolve()?)))
    }),
    api!(hipFuncGetAttribute, "4.2", |value: Pointer<i32>, attribute: u32, function: FunctionHandle| {
        value.write_with(|| one_attribute(attributes_of(&function.resolve()?), attribute))
    }),
    api!(hipFuncSetAttribute, "4.2", |kernel: KernelKey, attribute: u32, value: i32| {
        check_attribute(&kernel.resolve()?, attribute, value)
    })
    .note("checked; a kernel may always use all the shared memory"),
    api!(hipFuncSetCacheConfig, "4.2", |kernel: KernelKey, config: u32| {
        kernel.reference().and(check_cache_config(config))
    })
    .note("checked; it changes nothing"),
    api!(hipFuncSetSharedMemConfig, "4.2", |kernel: KernelKey, config: u32| {
        kernel.reference().and(check_bank_size(config))
    })
    .note(FIXED_BANKS),
    api!(
        hipOccupancyMaxActiveBlocksPerMultiprocessor,
        "4.2",
        |blocks: Pointer<i32>, kernel: KernelKey, threads: i32, lds_bytes: usize| {
            blocks.write_with(|| resident_blocks(kernel.resolve()?, threads, lds_bytes, 0))
        }
    ),
    api!(
        hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        "4.2",
        |blocks: Pointer<i32>, kernel: KernelKey, threads: i32, lds_bytes: usize, flags: u32| {
            blocks.write_with(|| resident_blocks(kernel.resolve()?, threads, lds_bytes, flags))
        }
    ),
    api!(
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
        "4.2",
        |blocks: Pointer<i32>, function: FunctionHandle, threads: i32, lds_bytes: usize| {
            blocks.write_with(|| resident_blocks(given(function)?, threads, lds_bytes, 0))
        }
    ),
    api!(
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        "4.2",
        |blocks: Pointer<i32>, function: FunctionHandle, threads: i32, lds_bytes: usize, flags: u32| {
            blocks.write_with(|| resident_blocks(given(function)?, threads, lds_bytes, flags))
        }
    ),
    api!(
        hipOccupancyMaxPotentialBlockSize,
        "4.2",
        |blocks: Pointer<i32>, threads: Pointer<i32>, kernel: KernelKey, lds_bytes: usize, limit: i32| {
            best_shape([blocks, threads], kernel.resolve(), lds_bytes, limit)
        }
    ),
    api!(
        hipModuleOccupancyMaxPotentialBlockSize,
        "4.2",
        |blocks: Pointer<i32>,
         threads: Pointer<i32>,
         function: FunctionHandle,
         lds_bytes: usize,
         limit: i32| { best_shape([blocks, threads], given(function), lds_bytes, limit) }
    ),
    api!(
        hipModuleOccupancyMaxPotentialBlockSizeWithFlags,
        "4.2",
        |blocks: Pointer<i32>,
         threads: Pointer<i32>,
         function: FunctionHandle,
         lds_bytes: usize,
         limit: i32,
         flags: u32| {
            check_flags(flags)?;
            best_shape([blocks, threads], given(function), lds_bytes, limit)
        }
    ),
    api!(
        hipOccupancyAvailableDynamicSMemPerBlock,
        "7.2",
        |bytes: Pointer<usize>, kernel: KernelKey, blocks: i32, threads: i32| {
            let function = kernel.resolve()?;
            let most = resident_blocks(function.clone(), threads, 0, 0)?;
            ensure!(
                (1..=most).contains(&blocks),
                InvalidValue,
                "from 1 to {most} such blocks fit a multiprocessor"
            );
            bytes.write(function.available_dynamic_lds_bytes(blocks as u32) as usize)
        }
    ),
];

fn attributes_of(function: &Function) -> Attributes {
    let (kernel, (major, minor)) =
        (function.kernel(), compute_capability(function.module().object().target()));
    Attributes {
        binary_version: major * 10 + minor,
        cache_mode_ca: 0,
        const_size_bytes: 0,
        local_size_bytes: kernel.descriptor.scratch_bytes_per_lane() as usize,
        max_dynamic_shared_size_bytes: function.most_dynamic_lds_bytes() as i32,
        max_threads_per_block: function.most_threads() as i32,
        num_regs: kernel.vector_registers as i32,
        preferred_shmem_carveout: 0,
        ptx_version: major * 10 + minor,
        shared_size_bytes: kernel.descriptor.static_lds_bytes() as usize,
    }
}

fn one_attribute(all: Attributes, attribute: u32) -> Result<i32> {
    let in_order = [
        all.max_threads_per_block,
        all.shared_size_bytes as i32,
        all.const_size_bytes as i32,
        all.local_size_bytes as i32,
        all.num_regs,
        all.ptx_version,
        all.binary_version,
        all.cache_mode_ca,
        all.max_dynamic_shared_size_bytes,
        all.preferred_shmem_carveout,
    ];
    let value = in_order.get(attribute as usize).copied();
    value.ok_or_else(|| error!(InvalidValue, "{attribute} is not a hipFunction_attribute"))
}

fn check_attribute(function: &Function, attribute: u32, value: i32) -> Result<()> {
    const DYNAMIC_SHARED_BYTES: u32 = 8;
    const SHARED_CARVEOUT: u32 = 9;
    let range = match attribute {
        DYNAMIC_SHARED_BYTES => 0..=function.most_dynamic_lds_bytes() as i32,
        SHARED_CARVEOUT => -1..=100,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipFuncAttribute")),
    };
    ensure!(
        range.contains(&value),
        InvalidValue,
        "the value must be from {} to {}",
        range.start(),
        range.end()
    );
    Ok(())
}

fn given(function: FunctionHandle) -> Result<Function> {
    ensure!(function.0 != 0, InvalidValue, "the function is null");
    function.resolve()
}

fn check_flags(flags: u32) -> Result<()> {
    ensure!(flags <= 1, InvalidValue, "{flags} is not an occupancy flag");
    Ok(())
}

fn resident_blocks(function: Function, threads: i32, lds_bytes: usize, flags: u32) -> Result<i32> {
    check_flags(flags)?;
    ensure!(threads > 0, InvalidValue, "a block has 1 thread or more");
    Ok(function.resident_blocks(threads as u32, lds_bytes as u64) as i32)
}

/// A limit of 0 or less is none.
fn best_shape(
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
