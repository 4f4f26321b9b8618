//! Stream-ordered allocation.

use std::collections::BTreeMap;

use std::sync::Arc;

use bytemuck::Zeroable;
use coxa_runtime::pool::{self, Pool};

use coxa_runtime::{Context, ErrorCode, Handles, Lock, Protection, Result, Stream, ensure, error};

use crate::Support::{Full, Note};
use crate::api::pool_sharing;
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::thread::{context_at, contexts};
use crate::types::{AccessRequest, MemoryLocation, access_flags, hipMemAllocationTypePinned, wants_export};
use crate::{AbiVersion, Entry, call};

handle_type!(PoolHandle);

c_structs! {
    /// HIP 5 has reserved bytes, which programs zero, in the place of `max_size`.
    struct PoolProperties = "hipMemPoolProps" in [6, 7] {
        alloc_type: u32,
        handle_types: u32,
        location: MemoryLocation,
        win32_security_attributes: Address,
        max_size: usize,
        reserved: [u8; 56],
    }
}

impl PoolProperties {
    pub fn of(context: &Context) -> Self {
        Self {
            alloc_type: hipMemAllocationTypePinned,
            location: MemoryLocation::of(context),
            ..Self::zeroed()
        }
    }

    pub fn context(&self) -> Result<&'static Context> {
        self.location.for_allocation(self.alloc_type)
    }
}

static POOLS: Handles<Arc<Pool>> =
    Handles::new("memory pool", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
/// By device.
static DEVICE_POOLS: Lock<BTreeMap<usize, DevicePools>> = Lock::new(BTreeMap::new());

struct DevicePools {
    default: PoolHandle,
    current: PoolHandle,
}

impl PoolHandle {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self(POOLS.insert(pool))
    }

    pub fn resolve(self) -> Result<Arc<Pool>> {
        POOLS.get(self.0)
    }
}

c_numbers! {
    u32 {
        hipMemPoolReuseFollowEventDependencies = 1,
        hipMemPoolReuseAllowOpportunistic = 2,
        hipMemPoolReuseAllowInternalDependencies = 3,
        hipMemPoolAttrReleaseThreshold = 4,
        hipMemPoolAttrReservedMemCurrent = 5,
        hipMemPoolAttrReservedMemHigh = 6,
        hipMemPoolAttrUsedMemCurrent = 7,
        hipMemPoolAttrUsedMemHigh = 8,
    }
}

/// In the order in which a pool keeps them.
const REUSE_POLICIES: [u32; 3] = [
    hipMemPoolReuseFollowEventDependencies,
    hipMemPoolReuseAllowOpportunistic,
    hipMemPoolReuseAllowInternalDependencies,
];

const ONLY_DEVICE_POOLS: &str = "there are no pools of host or managed memory";

pub const ENTRIES: &[Entry] = &[
    api!(hipMallocAsync, "5.1", Full, |pointer: Pointer<Address>, bytes: usize, stream: StreamHandle| {
        let stream = stream_of(stream)?;
        allocate(pointer, bytes, with_device_pools(stream.context(), |pools| pools.current), &stream)
    }),
    api!(
        hipMallocFromPoolAsync,
        "5.1",
        Full,
        |pointer: Pointer<Address>, bytes: usize, pool: PoolHandle, stream: StreamHandle| {
            allocate(pointer, bytes, pool, &stream_of(stream)?)
        }
    ),
    api!(hipFreeAsync, "5.1", Full, |pointer: Address, stream: StreamHandle| {
        let stream = stream_of(stream)?;
        let does_nothing = pointer == 0 && call::abi_version() >= AbiVersion::Hip7;
        if does_nothing { Ok(()) } else { pool::free_after(pointer, &stream) }
    }),
    api!(hipDeviceGetDefaultMemPool, "5.1", Full, |pool: Pointer<PoolHandle>, device: i32| {
        pool.write_with(|| Ok(with_device_pools(context_at(device)?, |pools| pools.default)))
    }),
    api!(hipDeviceGetMemPool, "5.1", Full, |pool: Pointer<PoolHandle>, device: i32| {
        pool.write(with_device_pools(device_of(device)?, |pools| pools.current))
    }),
    api!(hipDeviceSetMemPool, "5.1", Full, |device: i32, pool: PoolHandle| {
        call::forbid_capture_from(AbiVersion::Hip7)?;
        set_current(device_of(device)?, pool)
    }),
    api!(
        hipMemGetDefaultMemPool,
        "7.15",
        Note(ONLY_DEVICE_POOLS),
        |pool: Pointer<PoolHandle>, location: Pointer<MemoryLocation>, kind: u32| {
            pool.write_with(|| {
                Ok(with_device_pools(location.read()?.for_allocation(kind)?, |pools| pools.default))
            })
        }
    ),
    api!(
        hipMemGetMemPool,
        "7.2",
        Note(ONLY_DEVICE_POOLS),
        |pool: Pointer<PoolHandle>, location: Pointer<MemoryLocation>, kind: u32| {
            pool.write_with(|| {
                Ok(with_device_pools(location.read()?.for_allocation(kind)?, |pools| pools.current))
            })
        }
    ),
    api!(
        hipMemSetMemPool,
        "7.2",
        Note(ONLY_DEVICE_POOLS),
        |location: Pointer<MemoryLocation>, kind: u32, pool: PoolHandle| {
            set_current(location.read()?.for_allocation(kind)?, pool)
        }
    ),
    api!(hipMemPoolCreate, "5.1", Full, |pool: Pointer<PoolHandle>, properties: Pointer<PoolProperties>| {
        let properties = properties.read()?;
        call::forbid_capture_from(AbiVersion::Hip7)?;
        let limit = Some(properties.max_size as u64).filter(|&limit| limit > 0);
        let created = Pool::new(properties.context()?, limit, wants_export(properties.handle_types)?);
        pool.write_with(|| Ok(PoolHandle::new(created)))
    }),
    api!(hipMemPoolDestroy, "5.1", Full, |pool: PoolHandle| {
        call::forbid_capture_from(AbiVersion::Hip7)?;
        destroy(pool)
    }),
    api!(hipMemPoolTrimTo, "5.1", Full, |pool: PoolHandle, bytes: usize| {
        pool.resolve()?.trim(bytes as u64);
        Ok(())
    }),
    api!(hipMemPoolGetAttribute, "5.1", Full, |pool: PoolHandle, attribute: u32, value: Pointer<u64>| {
        get_attribute(&*pool.resolve()?, attribute, value)
    }),
    api!(
        hipMemPoolSetAttribute,
        "5.1",
        Note("a pool never adds a dependency to reuse a block, so that policy acts as the opportunistic one"),
        |pool: PoolHandle, attribute: u32, value: Pointer<u64>| {
            set_attribute(&*pool.resolve()?, attribute, value)
        }
    ),
    api!(
        hipMemPoolSetAccess,
        "5.1",
        Note("checked and kept; it neither grants nor denies access"),
        |pool: PoolHandle, requests: Pointer<AccessRequest>, count: usize| {
            let pool = pool.resolve()?;
            ensure!(!requests.is_null(), InvalidValue, "the list is null");
            ensure!(count <= contexts()?.len(), InvalidDevice, "the list is longer than the list of devices");
            let resolve = |request: AccessRequest| {
                let (context, access) = request.resolve()?;
                let is_own = context == pool.context();
                ensure!(
                    !is_own || access != Protection::None,
                    InvalidDevice,
                    "a pool's own device keeps its access"
                );
                Ok((context.index(), access))
            };
            let changes: Vec<(usize, Protection)> =
                requests.read_list(count)?.into_iter().map(resolve).collect::<Result<_>>()?;
            pool.state().access.extend(changes);
            Ok(())
        }
    ),
    api!(
        hipMemPoolGetAccess,
        "5.1",
        Full,
        |flags: Pointer<u32>, pool: PoolHandle, location: Pointer<MemoryLocation>| {
            let pool = pool.resolve()?;
            let context = location.read()?.for_allocation(hipMemAllocationTypePinned)?;
            let unset = if context == pool.context() { Protection::ReadWrite } else { Protection::None };
            let access = pool.state().access.get(&context.index()).copied();
            flags.write(access_flags(access.unwrap_or(unset)))
        }
    ),
];

fn with_device_pools<T>(context: &'static Context, work: impl FnOnce(&mut DevicePools) -> T) -> T {
    work(DEVICE_POOLS.lock().entry(context.index()).or_insert_with(|| {
        let default = PoolHandle::new(Pool::new(context, None, false));
        DevicePools { default, current: default }
    }))
}

fn set_current(context: &'static Context, pool: PoolHandle) -> Result<()> {
    let owner = pool.resolve()?.context();
    ensure!(context == owner, InvalidDevice, "the pool is of device {}", owner.index());
    with_device_pools(context, |pools| pools.current = pool);
    Ok(())
}

/// The pool calls give their own error codes for a bad stream or device.
fn stream_of(stream: StreamHandle) -> Result<Arc<Stream>> {
    contexts()?;
    stream.resolve().map_err(|error| error.with_code(ErrorCode::InvalidHandle))
}

fn device_of(device: i32) -> Result<&'static Context> {
    contexts()?;
    context_at(device).map_err(|error| error.with_code(ErrorCode::InvalidValue))
}

fn allocate(result: Pointer<Address>, bytes: usize, pool: PoolHandle, stream: &Arc<Stream>) -> Result<()> {
    let pool = pool.resolve()?;
    result.write(0)?;
    if bytes == 0 { Ok(()) } else { result.write(pool.allocate(bytes as u64, stream)?) }
}

/// What is still allocated from the pool stays valid until it is freed.
fn destroy(handle: PoolHandle) -> Result<()> {
    let pool = handle.resolve()?;
    with_device_pools(pool.context(), |pools| {
        ensure!(pools.default != handle, InvalidValue, "a device's default pool cannot be destroyed");
        if pools.current == handle {
            pools.current = pools.default;
        }
        POOLS.remove(handle.0)
    })?;
    pool_sharing::forget(handle);
    pool.state().release_threshold = 0;
    pool.trim(0);
    Ok(())
}

fn get_attribute(pool: &Pool, attribute: u32, value: Pointer<u64>) -> Result<()> {
    let state = pool.state();
    if let Some(index) = REUSE_POLICIES.iter().position(|&policy| policy == attribute) {
        return value.cast().write(i32::from(state.reuse_policies[index]));
    }
    value.write(match attribute {
        hipMemPoolAttrReleaseThreshold => state.release_threshold,
        hipMemPoolAttrReservedMemCurrent => state.reserved.current,
        hipMemPoolAttrReservedMemHigh => state.reserved.highest,
        hipMemPoolAttrUsedMemCurrent => state.used.current,
        hipMemPoolAttrUsedMemHigh => state.used.highest,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipMemPoolAttr")),
    })
}

fn set_attribute(pool: &Pool, attribute: u32, value: Pointer<u64>) -> Result<()> {
    let state = &mut *pool.state();
    if let Some(index) = REUSE_POLICIES.iter().position(|&policy| policy == attribute) {
        state.reuse_policies[index] = value.cast::<i32>().read()? != 0;
        return Ok(());
    }
    match attribute {
        hipMemPoolAttrReleaseThreshold => state.release_threshold = value.read()?,
        hipMemPoolAttrReservedMemHigh | hipMemPoolAttrUsedMemHigh => {
            ensure!(value.read()? == 0, InvalidValue, "a high mark can only be set to 0");
            let gauge =
                if attribute == hipMemPoolAttrUsedMemHigh { &mut state.used } else { &mut state.reserved };
            gauge.highest = gauge.current;
        }
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipMemPoolAttr that can be set")),
    }
    Ok(())
}
