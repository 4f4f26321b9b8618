//! Stream-ordered allocation.

use std::collections::BTreeMap;
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use coxa_runtime::pool::{self, Pool};
use coxa_runtime::shared_file::{self, Ticket};
use coxa_runtime::{Access, Context, ErrorCode, Handles, Lock, Result, Stream, ensure, error, ipc, memory};

use crate::Entry;
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Plain, Pointer};
use crate::thread::{context_at, contexts, current_context};
use crate::types::{AccessRequest, FILE_DESCRIPTOR, MemoryLocation, PINNED, access_number, wants_export};

handle_type!(PoolHandle);

c_structs! {
    struct PoolProperties = "hipMemPoolProps" {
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
        Self { alloc_type: PINNED, location: MemoryLocation::of(context), ..Self::zeroed() }
    }

    pub fn context(&self) -> Result<&'static Context> {
        self.location.for_allocation(self.alloc_type)
    }
}

static POOLS: Handles<Arc<Pool>> =
    Handles::new("memory pool", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
/// By device.
static CHOICES: Lock<BTreeMap<usize, Choice>> = Lock::new(BTreeMap::new());

struct Choice {
    default: PoolHandle,
    current: PoolHandle,
}

impl PoolHandle {
    fn resolve(self) -> Result<Arc<Pool>> {
        POOLS.get(self.0)
    }
}

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGHEST: u32 = 6;
const USED: u32 = 7;
const USED_HIGHEST: u32 = 8;

pub const ENTRIES: &[Entry] = &[
    api!(hipMallocAsync, "5.1", |pointer: Pointer<Address>, bytes: usize, stream: StreamHandle| {
        let stream = stream_of(stream)?;
        allocate(pointer, bytes, with_choice(stream.context(), |choice| choice.current), &stream)
    }),
    api!(hipMallocFromPoolAsync, "5.1", |pointer: Pointer<Address>,
                                         bytes: usize,
                                         pool: PoolHandle,
                                         stream: StreamHandle| {
        allocate(pointer, bytes, pool, &stream_of(stream)?)
    }),
    api!(hipFreeAsync, "5.1", |pointer: Address, stream: StreamHandle| pool::free_after(
        pointer,
        &stream_of(stream)?
    )),
    api!(hipDeviceGetDefaultMemPool, "5.1", |pool: Pointer<PoolHandle>, device: i32| {
        pool.write_with(|| Ok(with_choice(context_at(device)?, |choice| choice.default)))
    }),
    api!(hipDeviceGetMemPool, "5.1", |pool: Pointer<PoolHandle>, device: i32| {
        pool.write(with_choice(device_of(device)?, |choice| choice.current))
    }),
    api!(hipDeviceSetMemPool, "5.1", |device: i32, pool: PoolHandle| {
        let (context, owner) = (device_of(device)?, pool.resolve()?.context());
        ensure!(context == owner, InvalidDevice, "the pool is of device {}", owner.index());
        with_choice(context, |choice| choice.current = pool);
        Ok(())
    }),
    api!(hipMemPoolCreate, "5.1", |pool: Pointer<PoolHandle>, properties: Pointer<PoolProperties>| {
        let properties = properties.read()?;
        let limit = Some(properties.max_size as u64).filter(|&limit| limit > 0);
        let created = Pool::new(properties.context()?, limit, wants_export(properties.handle_types)?);
        pool.write_with(|| Ok(PoolHandle(POOLS.insert(created))))
    }),
    api!(hipMemPoolDestroy, "5.1", |pool: PoolHandle| destroy(pool)),
    api!(hipMemPoolTrimTo, "5.1", |pool: PoolHandle, bytes: usize| pool
        .resolve()
        .map(|pool| pool.trim(bytes as u64))),
    api!(hipMemPoolGetAttribute, "5.1", |pool: PoolHandle, attribute: u32, value: Pointer<u64>| {
        get_attribute(&*pool.resolve()?, attribute, value)
    }),
    api!(hipMemPoolSetAttribute, "5.1", |pool: PoolHandle, attribute: u32, value: Pointer<u64>| {
        set_attribute(&*pool.resolve()?, attribute, value)
    }),
    api!(hipMemPoolSetAccess, "5.1", |pool: PoolHandle, requests: Pointer<AccessRequest>, count: usize| {
        let pool = pool.resolve()?;
        ensure!(!requests.is_null(), InvalidValue, "the list is null");
        ensure!(count <= contexts()?.len(), InvalidDevice, "the list is longer than the list of devices");
        let check = |request: AccessRequest| {
            let (context, access) = request.resolve()?;
            let is_own = context == pool.context();
            ensure!(!is_own || access != Access::None, InvalidDevice, "a pool's own device keeps its access");
            Ok((context.index(), access))
        };
        let changes: Vec<(usize, Access)> =
            requests.read_list(count)?.into_iter().map(check).collect::<Result<_>>()?;
        pool.state().access.extend(changes);
        Ok(())
    }),
    api!(
        hipMemPoolGetAccess,
        "5.1",
        |flags: Pointer<u32>, pool: PoolHandle, location: Pointer<MemoryLocation>| {
            let (pool, context) = (pool.resolve()?, location.read()?.for_allocation(PINNED)?);
            let unset = if context == pool.context() { Access::ReadWrite } else { Access::None };
            let access = pool.state().access.get(&context.index()).copied();
            flags.write(access_number(access.unwrap_or(unset)))
        }
    ),
    api!(
        hipMemPoolExportToShareableHandle,
        "5.1",
        |descriptor: Pointer<i32>, pool: PoolHandle, kind: u32, flags: u32| {
            check_sharing(kind, flags)?;
            ensure!(
                pool.resolve()?.is_exportable(),
                InvalidValue,
                "the pool was created with no handleTypes"
            );
            // Each allocation's ticket says where its memory is, so the file only stands for the pool.
            descriptor.write_with(|| Ok(shared_file::create()?.into_raw_fd()))
        }
    ),
    api!(
        hipMemPoolImportFromShareableHandle,
        "5.1",
        |pool: Pointer<PoolHandle>, descriptor: Address, kind: u32, flags: u32| {
            check_sharing(kind, flags)?;
            crate::api::virtual_memory::exported_file(descriptor)?;
            pool.write_with(|| Ok(PoolHandle(POOLS.insert(Pool::new(current_context()?, Some(0), false)))))
        }
    ),
    api!(hipMemPoolExportPointer, "5.1", |ticket: Pointer<Ticket>, pointer: Address| {
        let allocation = memory::get(pointer)?;
        let is_exportable = Pool::of(&allocation).is_some_and(|pool| pool.is_exportable());
        ensure!(
            is_exportable,
            InvalidValue,
            "the memory is not from a pool that was created with handleTypes"
        );
        ticket.write_with(|| ipc::export(&allocation))
    }),
    api!(hipMemPoolImportPointer, "5.1", |pointer: Pointer<Address>,
                                          pool: PoolHandle,
                                          ticket: Pointer<Ticket>| {
        pointer.write_with(|| ipc::open(pool.resolve()?.context(), &ticket.read()?, true))
    }),
];

fn with_choice<T>(context: &'static Context, work: impl FnOnce(&mut Choice) -> T) -> T {
    work(CHOICES.lock().entry(context.index()).or_insert_with(|| {
        let default = PoolHandle(POOLS.insert(Pool::new(context, None, false)));
        Choice { default, current: default }
    }))
}

/// These calls have codes of their own for a bad stream or device.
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

/// What is still allocated from the pool stays good until it is freed.
fn destroy(handle: PoolHandle) -> Result<()> {
    let pool = handle.resolve()?;
    with_choice(pool.context(), |choice| {
        ensure!(choice.default != handle, InvalidValue, "a device's default pool cannot be destroyed");
        if choice.current == handle {
            choice.current = choice.default;
        }
        POOLS.remove(handle.0)
    })?;
    pool.state().release_threshold = 0;
    pool.trim(0);
    Ok(())
}

fn get_attribute(pool: &Pool, attribute: u32, value: Pointer<u64>) -> Result<()> {
    let state = pool.state();
    value.write(match attribute {
        1..RELEASE_THRESHOLD => {
            return value.cast().write(i32::from(state.reuse_policies[attribute as usize - 1]));
        }
        RELEASE_THRESHOLD => state.release_threshold,
        RESERVED => state.reserved.current,
        RESERVED_HIGHEST => state.reserved.highest,
        USED => state.used.current,
        USED_HIGHEST => state.used.highest,
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipMemPoolAttr")),
    })
}

fn set_attribute(pool: &Pool, attribute: u32, value: Pointer<u64>) -> Result<()> {
    let state = &mut *pool.state();
    match attribute {
        1..RELEASE_THRESHOLD => {
            state.reuse_policies[attribute as usize - 1] = value.cast::<i32>().read()? != 0
        }
        RELEASE_THRESHOLD => state.release_threshold = value.read()?,
        RESERVED_HIGHEST | USED_HIGHEST => {
            ensure!(value.read()? == 0, InvalidValue, "a high mark can only be set to 0");
            let gauge = if attribute == USED_HIGHEST { &mut state.used } else { &mut state.reserved };
            gauge.highest = gauge.current;
        }
        _ => return Err(error!(InvalidValue, "{attribute} is not a hipMemPoolAttr that can be set")),
    }
    Ok(())
}

pub fn check_sharing(kind: u32, flags: u32) -> Result<()> {
    ensure!(kind == FILE_DESCRIPTOR, InvalidValue, "the type must be hipMemHandleTypePosixFileDescriptor");
    ensure!(flags == 0, InvalidValue, "the flags must be 0");
    Ok(())
}
