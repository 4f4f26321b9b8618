//! Choosing, configuring and resetting devices, and their peers.

use coxa_runtime::{Context, Result, capture, ensure, error};

use crate::Support::{Full, Note};
use crate::api::{array, event, stream, texture};
use crate::caller::Pointer;
use crate::thread::{self, context_at, contexts, current_context};
use crate::{AbiVersion, Entry, call};

c_numbers! {
    u32 {
        hipDeviceScheduleMask = 0x7,
        hipDeviceMapHost = 0x8,
    }
    u32 in [6, 7] {
        hipDeviceLmemResizeToMax = 0x10,
    }
    u32 {
        hipFuncCachePreferNone = 0,
        hipFuncCachePreferEqual = 3,
        hipSharedMemBankSizeDefault = 0,
        hipSharedMemBankSizeFourByte = 1,
        hipSharedMemBankSizeEightByte = 2,
    }
    u32 {
        hipLimitStackSize = 0,
        hipLimitPrintfFifoSize = 1,
        hipLimitMallocHeapSize = 2,
        hipExtLimitScratchMin = 0x1000,
        hipExtLimitScratchMax = 0x1001,
        hipExtLimitScratchCurrent = 0x1002,
    }
    u32 {
        hipDevP2PAttrPerformanceRank = 0,
        hipDevP2PAttrAccessSupported = 1,
        hipDevP2PAttrNativeAtomicSupported = 2,
        hipDevP2PAttrHipArrayAccessSupported = 3,
    }
}

mod hip5 {
    c_numbers! {
        u32 in [5] {
            hipDeviceLmemResizeToMax = 0x16,
        }
    }
}

/// A version is reported as one number, in which these are the weights of the major and minor versions.
pub const VERSION_MAJOR_UNIT: i32 = 10_000_000;
const VERSION_MINOR_UNIT: i32 = 100_000;

pub const ONLY_KEPT: &str = "checked and kept; it changes nothing";
pub const FIXED_BANKS: &str = "checked; banks are always four bytes, as on AMD GPUs";
const LIMITS: &str =
    "the sizes of the heap and of `printf`'s buffer apply as [device services](device-services.md) says";
/// What AMD's runtime reports until a size is set. Its heap grows past that, as Coxa's does.
const INITIAL_HEAP_BYTES: u64 = 8 << 20;

pub const ENTRIES: &[Entry] = &[
    api!(hipInit, "4.2", Full, |flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        contexts().map(drop)
    }),
    api!(hipDriverGetVersion, "4.2", Full, |version: Pointer<i32>| version.write(hip_version())),
    api!(hipRuntimeGetVersion, "4.2", Full, |version: Pointer<i32>| version.write(hip_version())),
    api!(hipGetDeviceCount, "4.2", Full, |count: Pointer<i32>| {
        count.write(0)?;
        count.write(contexts()?.len() as i32)
    }),
    api!(hipDeviceGet, "4.2", Full, |device: Pointer<i32>, ordinal: i32| {
        device.write_with(|| Ok(context_at(ordinal)?.index() as i32))
    }),
    api!(hipGetDevice, "4.2", Full, |device: Pointer<i32>| device.write(current_context()?.index() as i32)),
    api!(hipSetDevice, "4.2", Full, |device: i32| context_at(device).map(thread::select)),
    api!(hipSetValidDevices, "6.2", Full, |devices: Pointer<i32>, count: i32| set_valid_devices(
        devices, count
    )),
    api!(hipDeviceSynchronize, "4.2", Full, || synchronize(current_context()?)),
    api!(hipDeviceReset, "4.2", Full, || reset(current_context()?)),
    api!(hipGetDeviceFlags, "4.2", Full, |flags: Pointer<u32>| flags
        .write(current_context()?.preferences().flags)),
    api!(hipSetDeviceFlags, "4.2", Note(ONLY_KEPT), |flags: u32| set_flags(current_context()?, flags)),
    api!(hipInitDevice, "7.16", Note(ONLY_KEPT), |device: i32, device_flags: u32, flags: u32| {
        const DEVICE_FLAGS_ARE_VALID: u32 = 1;
        let context = context_at(device)?;
        ensure!(flags <= DEVICE_FLAGS_ARE_VALID, InvalidValue, "the flags must be 0 or 1");
        if flags == DEVICE_FLAGS_ARE_VALID { set_flags(context, device_flags) } else { Ok(()) }
    }),
    api!(hipDeviceGetCacheConfig, "4.2", Full, |config: Pointer<u32>| get_cache_config(config)),
    api!(hipDeviceSetCacheConfig, "4.2", Note(ONLY_KEPT), |config: u32| set_cache_config(config)),
    api!(hipDeviceGetSharedMemConfig, "4.2", Full, |config: Pointer<u32>| config
        .write(hipSharedMemBankSizeFourByte)),
    api!(hipDeviceSetSharedMemConfig, "4.2", Note(FIXED_BANKS), |config: u32| {
        call::forbid_capture_from(AbiVersion::Hip7)?;
        check_bank_size(config)
    }),
    api!(hipDeviceGetLimit, "4.2", Full, |value: Pointer<usize>, limit: u32| {
        value.write_with(|| Ok(get_limit(current_context()?, limit)? as usize))
    }),
    api!(hipDeviceSetLimit, "5.3", Note(LIMITS), |limit: u32, value: usize| set_limit(
        current_context()?,
        limit,
        value as u64
    )),
    api!(hipDeviceCanAccessPeer, "4.2", Full, |result: Pointer<i32>, device: i32, peer: i32| {
        result.write_with(|| Ok(context_at(device)?.can_access(context_at(peer)?).into()))
    }),
    api!(hipDeviceEnablePeerAccess, "4.2", Full, |peer: i32, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        current_context()?.set_peer_access(context_at(peer)?, true)
    }),
    api!(hipDeviceDisablePeerAccess, "4.2", Full, |peer: i32| {
        current_context()?.set_peer_access(context_at(peer)?, false)
    }),
    api!(
        hipDeviceGetP2PAttribute,
        "4.2",
        Full,
        |value: Pointer<i32>, attribute: u32, source: i32, target: i32| {
            value.write_with(|| peer_attribute(attribute, source, target))
        }
    ),
    api!(
        hipExtGetLinkTypeAndHopCount,
        "4.2",
        Note("always one hop of PCI Express"),
        |first: i32, second: i32, link_type: Pointer<u32>, hops: Pointer<u32>| {
            // HIP passes on this number from HSA, and its own headers do not name it.
            const HSA_AMD_LINK_INFO_TYPE_PCIE: u32 = 2;
            ensure!(first != second && first >= 0 && second >= 0, InvalidValue, "a link joins two devices");
            hops.check_writable()?;
            link_type.write_with(|| {
                context_at(first).and(context_at(second)).map(|_| HSA_AMD_LINK_INFO_TYPE_PCIE)
            })?;
            hops.write(1)
        }
    ),
];

/// The latest release that Coxa implements of the caller's ABI version.
pub fn hip_version() -> i32 {
    let (major, minor, patch) = match call::abi_version() {
        AbiVersion::Hip5 => (5, 7, 31921),
        AbiVersion::Hip6 => (6, 4, 43484),
        AbiVersion::Hip7 => (7, 2, 53211),
    };
    major * VERSION_MAJOR_UNIT + minor * VERSION_MINOR_UNIT + patch
}

fn set_valid_devices(devices: Pointer<i32>, count: i32) -> Result<()> {
    let device_count = contexts()?.len();
    let count = usize::try_from(count).ok().filter(|&count| count <= device_count);
    let count =
        count.ok_or_else(|| error!(InvalidValue, "the list can hold from 0 to {device_count} devices"))?;
    let listed: Vec<&Context> =
        devices.read_list(count)?.into_iter().map(context_at).collect::<Result<_>>()?;
    if let Some(first) = listed.first() {
        thread::select_by_default(first);
    }
    Ok(())
}

pub fn synchronize(context: &Context) -> Result<()> {
    capture::on_device_wait(context)?;
    context.synchronize()
}

pub fn reset(context: &'static Context) -> Result<()> {
    context.wait_idle()?;
    stream::destroy_all(context);
    event::EVENTS.remove_where(|event| event.context() == context);
    texture::destroy_all(context);
    array::destroy_all(context);
    context.reset()
}

pub fn set_flags(context: &Context, mut flags: u32) -> Result<()> {
    const KNOWN: u32 = hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax;
    // HIP 5.2's value for this flag overlaps two of the scheduling flags, which it does not mean to set.
    let old_resize = hip5::hipDeviceLmemResizeToMax;
    if call::abi_version() == AbiVersion::Hip5 && flags & old_resize == old_resize {
        flags &= !old_resize;
    }
    ensure!(flags & !KNOWN == 0, InvalidValue, "{:#x} is not a device flag", flags & !KNOWN);
    ensure!(
        (flags & hipDeviceScheduleMask).count_ones() <= 1,
        InvalidValue,
        "the flags name more than one way to schedule"
    );
    context.preferences_mut().flags = flags & hipDeviceScheduleMask;
    Ok(())
}

pub fn get_cache_config(config: Pointer<u32>) -> Result<()> {
    config.write(current_context()?.preferences().cache_config)
}

pub fn set_cache_config(config: u32) -> Result<()> {
    check_cache_config(config)?;
    call::forbid_capture_from(AbiVersion::Hip7)?;
    current_context()?.preferences_mut().cache_config = config;
    Ok(())
}

pub fn check_cache_config(config: u32) -> Result<()> {
    ensure!(
        matches!(config, hipFuncCachePreferNone..=hipFuncCachePreferEqual),
        InvalidValue,
        "{config} is not a hipFuncCache_t"
    );
    Ok(())
}

pub fn check_bank_size(config: u32) -> Result<()> {
    ensure!(
        matches!(config, hipSharedMemBankSizeDefault..=hipSharedMemBankSizeEightByte),
        InvalidValue,
        "{config} is not a hipSharedMemConfig"
    );
    Ok(())
}

fn get_limit(context: &Context, limit: u32) -> Result<u64> {
    match limit {
        hipLimitStackSize => Ok(context.stack_bytes().into()),
        hipLimitPrintfFifoSize => Ok(context.preferences().printf_bytes.into()),
        hipLimitMallocHeapSize => Ok(context.preferences().heap_bytes.unwrap_or(INITIAL_HEAP_BYTES)),
        _ => Err(unknown_limit(limit)),
    }
}

fn set_limit(context: &Context, limit: u32, bytes: u64) -> Result<()> {
    let total = context.properties().memory_bytes;
    ensure!(bytes <= total, InvalidValue, "the device has only {total} bytes");
    match limit {
        hipLimitStackSize => context.set_stack_bytes(bytes),
        hipLimitPrintfFifoSize => context.set_printf_bytes(bytes),
        hipLimitMallocHeapSize => {
            context.preferences_mut().heap_bytes = Some(bytes);
            Ok(())
        }
        _ => Err(unknown_limit(limit)),
    }
}

fn unknown_limit(limit: u32) -> coxa_runtime::Error {
    match limit {
        hipExtLimitScratchMin | hipExtLimitScratchMax | hipExtLimitScratchCurrent => {
            error!(UnsupportedLimit, "the device has no pool of scratch memory to limit")
        }
        // AMD's runtime checks only the upper end of the range first.
        _ if (limit as i32) < 0 => error!(UnsupportedLimit, "{} is not a hipLimit_t", limit as i32),
        _ => error!(InvalidValue, "{limit} is not a hipLimit_t"),
    }
}

fn peer_attribute(attribute: u32, source: i32, target: i32) -> Result<i32> {
    ensure!(source != target, InvalidDevice, "a device is not its own peer");
    let can_access = context_at(source)?.can_access(context_at(target)?);
    match attribute {
        hipDevP2PAttrPerformanceRank => Ok(0),
        hipDevP2PAttrAccessSupported
        | hipDevP2PAttrNativeAtomicSupported
        | hipDevP2PAttrHipArrayAccessSupported => Ok(can_access.into()),
        _ => Err(error!(InvalidValue, "{attribute} is not a hipDeviceP2PAttr")),
    }
}
