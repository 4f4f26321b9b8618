//! Choosing, configuring and resetting devices, and their peers.

use coxa_runtime::{Context, Result, capture, ensure, error};

use crate::api::{array, event, stream};
use crate::caller::Pointer;
use crate::thread::{self, context_at, contexts, current_context};
use crate::{Entry, Major, call};

const ONLY_KEPT: &str = "checked and kept; it changes nothing";

pub const ENTRIES: &[Entry] = &[
    api!(hipInit, "4.2", |flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        contexts().map(drop)
    }),
    api!(hipDriverGetVersion, "4.2", |version: Pointer<i32>| version.write(hip_version())),
    api!(hipRuntimeGetVersion, "4.2", |version: Pointer<i32>| version.write(hip_version())),
    api!(hipGetDeviceCount, "4.2", |count: Pointer<i32>| {
        count.write(0)?;
        count.write(contexts()?.len() as i32)
    }),
    api!(hipDeviceGet, "4.2", |device: Pointer<i32>, ordinal: i32| {
        device.write_with(|| Ok(context_at(ordinal)?.index() as i32))
    }),
    api!(hipGetDevice, "4.2", |device: Pointer<i32>| device.write(current_context()?.index() as i32)),
    api!(hipSetDevice, "4.2", |device: i32| context_at(device).map(thread::select)),
    api!(hipSetValidDevices, "6.2", |devices: Pointer<i32>, count: i32| set_valid_devices(devices, count)),
    api!(hipDeviceSynchronize, "4.2", || synchronize(current_context()?)),
    api!(hipDeviceReset, "4.2", || reset(current_context()?)),
    api!(hipGetDeviceFlags, "4.2", |flags: Pointer<u32>| flags.write(current_context()?.preferences().flags)),
    api!(hipSetDeviceFlags, "4.2", |flags: u32| set_flags(current_context()?, flags)).note(ONLY_KEPT),
    api!(hipDeviceGetCacheConfig, "4.2", |config: Pointer<u32>| get_cache_config(config)),
    api!(hipDeviceSetCacheConfig, "4.2", |config: u32| set_cache_config(config)).note(ONLY_KEPT),
    api!(hipDeviceGetSharedMemConfig, "4.2", |config: Pointer<u32>| config.write(FOUR_BYTE_BANKS)),
    api!(hipDeviceSetSharedMemConfig, "4.2", |config: u32| check_bank_size(config)).note(FIXED_BANKS),
    api!(hipDeviceGetLimit, "4.2", |value: Pointer<usize>, limit: u32| {
        value.write_with(|| Ok(get_limit(current_context()?, limit)? as usize))
    }),
    api!(hipDeviceSetLimit, "5.3", |limit: u32, value: usize| set_limit(
        current_context()?,
        limit,
        value as u64
    )),
    api!(hipDeviceCanAccessPeer, "4.2", |result: Pointer<i32>, device: i32, peer: i32| {
        result.write_with(|| Ok(context_at(device)?.can_access(context_at(peer)?).into()))
    }),
    api!(hipDeviceEnablePeerAccess, "4.2", |peer: i32, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        current_context()?.set_peer_access(context_at(peer)?, true)
    }),
    api!(hipDeviceDisablePeerAccess, "4.2", |peer: i32| {
        current_context()?.set_peer_access(context_at(peer)?, false)
    }),
    api!(hipDeviceGetP2PAttribute, "4.2", |value: Pointer<i32>, attribute: u32, source: i32, target: i32| {
        value.write_with(|| peer_attribute(attribute, source, target))
    }),
    api!(
        hipExtGetLinkTypeAndHopCount,
        "4.2",
        |first: i32, second: i32, link_type: Pointer<u32>, hops: Pointer<u32>| {
            const PCI_EXPRESS: u32 = 2;
            ensure!(first != second && first >= 0 && second >= 0, InvalidValue, "a link joins two devices");
            hops.check_writable()?;
            link_type.write_with(|| context_at(first).and(context_at(second)).map(|_| PCI_EXPRESS))?;
            hops.write(1)
        }
    ),
];

/// The latest release of the caller's major whose API is served.
pub fn hip_version() -> i32 {
    let (major, minor, patch) = match call::major() {
        Major::Hip5 => (5, 7, 31921),
        Major::Hip6 => (6, 4, 43484),
        Major::Hip7 => (7, 2, 53211),
    };
    major * 10_000_000 + minor * 100_000 + patch
}

fn set_valid_devices(devices: Pointer<i32>, count: i32) -> Result<()> {
    let most = contexts()?.len();
    let count = usize::try_from(count).ok().filter(|&count| count <= most);
    let count = count.ok_or_else(|| error!(InvalidValue, "the list can hold from 0 to {most} devices"))?;
    let listed: Vec<&Context> =
        devices.read_list(count)?.into_iter().map(context_at).collect::<Result<_>>()?;
    listed.into_iter().take(1).for_each(thread::select_by_default);
    Ok(())
}

pub fn synchronize(context: &Context) -> Result<()> {
    capture::check_device_wait(context)?;
    context.synchronize()
}

pub fn reset(context: &'static Context) -> Result<()> {
    context.wait_idle()?;
    stream::destroy_all(context);
    event::EVENTS.remove_where(|event| event.context() == context);
    array::destroy_all(context);
    context.reset()
}

pub fn set_flags(context: &Context, flags: u32) -> Result<()> {
    const SCHEDULE: u32 = 0x7;
    const KNOWN: u32 = 0x1f;
    ensure!(flags & !KNOWN == 0, InvalidValue, "{:#x} is not a device flag", flags & !KNOWN);
    ensure!(
        (flags & SCHEDULE).count_ones() <= 1,
        InvalidValue,
        "the flags name more than one way to schedule"
    );
    context.preferences().flags = flags & SCHEDULE;
    Ok(())
}

pub fn get_cache_config(config: Pointer<u32>) -> Result<()> {
    config.write(current_context()?.preferences().cache_config)
}

pub fn set_cache_config(config: u32) -> Result<()> {
    check_cache_config(config)?;
    current_context()?.preferences().cache_config = config;
    Ok(())
}

pub fn check_cache_config(config: u32) -> Result<()> {
    ensure!(config <= 3, InvalidValue, "{config} is not a hipFuncCache_t");
    Ok(())
}

pub const FOUR_BYTE_BANKS: u32 = 1;
pub const FIXED_BANKS: &str = "checked; banks are always four bytes, as on AMD GPUs";

pub fn check_bank_size(config: u32) -> Result<()> {
    ensure!(config <= 2, InvalidValue, "{config} is not a hipSharedMemConfig");
    Ok(())
}

const STACK_SIZE: u32 = 0;
const PRINTF_SIZE: u32 = 1;
const HEAP_SIZE: u32 = 2;

fn get_limit(context: &Context, limit: u32) -> Result<u64> {
    match limit {
        STACK_SIZE => Ok(context.stack_bytes().into()),
        PRINTF_SIZE => Ok(context.preferences().printf_bytes),
        HEAP_SIZE => Ok(context.preferences().heap_bytes),
        _ => Err(unknown_limit(limit)),
    }
}

fn set_limit(context: &Context, limit: u32, bytes: u64) -> Result<()> {
    let total = context.properties().memory_bytes;
    ensure!(bytes <= total, InvalidValue, "the device has only {total} bytes");
    match limit {
        STACK_SIZE => context.set_stack_bytes(bytes)?,
        PRINTF_SIZE => context.preferences().printf_bytes = bytes,
        HEAP_SIZE => context.preferences().heap_bytes = bytes,
        _ => return Err(unknown_limit(limit)),
    }
    Ok(())
}

fn unknown_limit(limit: u32) -> coxa_runtime::Error {
    match limit {
        0x1000..=0x1002 => error!(UnsupportedLimit, "the device has no pool of scratch memory to limit"),
        _ => error!(UnsupportedLimit, "{limit} is not a hipLimit_t"),
    }
}

fn peer_attribute(attribute: u32, source: i32, target: i32) -> Result<i32> {
    const PERFORMANCE_RANK: u32 = 0;
    ensure!(source != target, InvalidDevice, "a device is not its own peer");
    let can_access = context_at(source)?.can_access(context_at(target)?);
    ensure!(attribute <= 3, InvalidValue, "{attribute} is not a hipDeviceP2PAttr");
    Ok((attribute != PERFORMANCE_RANK && can_access).into())
}
