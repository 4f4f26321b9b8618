//! Reserving addresses and mapping memory to them.

use std::fs::File;
use std::os::fd::{AsFd, IntoRawFd};
use std::sync::Arc;

use bytemuck::Zeroable;
use coxa_runtime::virtual_memory::{self, Physical};
use coxa_runtime::{Context, ErrorCode, Handles, Lock, Result, ensure, shared_file};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Support::{Full, Note};
use crate::caller::{Address, Pointer};
use crate::thread::current_context;
use crate::types::{
    AccessRequest, MemoryLocation, access_flags, hipMemAllocationTypePinned, hipMemHandleTypeNone,
    hipMemHandleTypePosixFileDescriptor, wants_export,
};
use crate::{AbiVersion, Entry, call};

handle_type!(MemoryHandle);

c_numbers! {
    u32 {
        hipMemAllocationGranularityMinimum = 0,
        hipMemAllocationGranularityRecommended = 1,
    }
}

c_structs! {
    struct AllocationProperties = "hipMemAllocationProp" in [6, 7] {
        r#type: u32,
        requested_handle_type: u32,
        location: MemoryLocation,
        win32_handle_meta_data: Address,
        alloc_flags: u32,
    }

    struct Hip5AllocationProperties = "hipMemAllocationProp" in [5] {
        compression_type: u8,
        location: MemoryLocation,
        requested_handle_type: u32,
        r#type: u32,
        usage: u16,
        win32_handle_meta_data: Address,
    }
}

static MEMORY: Handles<Arc<Physical>> =
    Handles::new("memory handle", ErrorCode::InvalidValue, ErrorCode::InvalidValue);
/// By the address of each `Physical` that has a handle: the handle, and how often it must be released.
static RETAINED: Lock<FxHashMap<usize, (MemoryHandle, u64)>> =
    Lock::new(FxHashMap::with_hasher(FxBuildHasher));

pub const ENTRIES: &[Entry] = &[
    api!(
        hipMemGetAllocationGranularity,
        "5.1",
        Full,
        |bytes: Pointer<usize>, properties: Pointer<AllocationProperties>, option: u32| {
            ensure!(
                matches!(option, hipMemAllocationGranularityMinimum | hipMemAllocationGranularityRecommended),
                InvalidValue,
                "{option} is not a hipMemAllocationGranularity_flags"
            );
            bytes.write(read_properties(properties)?.0.device().mapper()?.granularity() as usize)
        }
    ),
    api!(
        hipMemAddressReserve,
        "5.1",
        Note("the address that is asked for is ignored"),
        |pointer: Pointer<Address>, bytes: usize, alignment: usize, _hint: Address, flags: u64| {
            check_no_flags(flags)?;
            pointer.write_with(|| virtual_memory::reserve(current_context()?, bytes as u64, alignment as u64))
        }
    ),
    api!(hipMemAddressFree, "5.1", Full, |pointer: Address, bytes: usize| virtual_memory::unreserve(
        pointer,
        bytes as u64
    )),
    api!(hipMemCreate, "5.1", Full, |handle: Pointer<MemoryHandle>,
                                     bytes: usize,
                                     properties: Pointer<AllocationProperties>,
                                     flags: u64| {
        check_no_flags(flags)?;
        let (context, handle_type) = read_properties(properties)?;
        handle.write_with(|| Ok(retain(Physical::create(context, bytes as u64, wants_export(handle_type)?)?)))
    }),
    api!(hipMemRetainAllocationHandle, "5.1", Full, |handle: Pointer<MemoryHandle>, pointer: Address| {
        handle.write_with(|| Physical::at(pointer).map(retain))
    }),
    api!(hipMemRelease, "5.1", Full, |handle: MemoryHandle| release(handle)),
    api!(
        hipMemGetAllocationPropertiesFromHandle,
        "5.1",
        Full,
        |properties: Pointer<AllocationProperties>, handle: MemoryHandle| {
            let physical = MEMORY.get(handle.0)?;
            let location = MemoryLocation::of(physical.context);
            let requested_handle_type = if physical.is_exportable {
                hipMemHandleTypePosixFileDescriptor
            } else {
                hipMemHandleTypeNone
            };
            if call::abi_version() == AbiVersion::Hip5 {
                properties.cast().write(Hip5AllocationProperties {
                    r#type: hipMemAllocationTypePinned,
                    requested_handle_type,
                    location,
                    ..Zeroable::zeroed()
                })
            } else {
                properties.write(AllocationProperties {
                    r#type: hipMemAllocationTypePinned,
                    requested_handle_type,
                    location,
                    ..Zeroable::zeroed()
                })
            }
        }
    ),
    api!(hipMemMap, "5.1", Full, |pointer: Address,
                                  bytes: usize,
                                  offset: usize,
                                  handle: MemoryHandle,
                                  flags: u64| {
        check_no_flags(flags)?;
        ensure!(offset == 0, InvalidValue, "the offset must be 0");
        MEMORY.get(handle.0)?.map(pointer, bytes as u64)
    }),
    api!(hipMemUnmap, "5.1", Full, |pointer: Address, bytes: usize| virtual_memory::unmap(
        pointer,
        bytes as u64
    )),
    api!(hipMemSetAccess, "5.1", Full, |pointer: Address,
                                        bytes: usize,
                                        requests: Pointer<AccessRequest>,
                                        count: usize| {
        ensure!(count > 0, InvalidValue, "the list is empty");
        let changes: Result<Vec<_>> = requests.read_list(count)?.iter().map(AccessRequest::resolve).collect();
        let mut changes = changes.map_err(|error| error.with_code(ErrorCode::InvalidValue))?.into_iter();
        changes.try_for_each(|(context, access)| {
            virtual_memory::set_access(pointer, bytes as u64, context, access)
        })
    }),
    api!(hipMemGetAccess, "5.1", Full, |flags: Pointer<u64>,
                                        location: Pointer<MemoryLocation>,
                                        pointer: Address| {
        flags.write(
            access_flags(virtual_memory::access(
                pointer,
                coxa_runtime::Location::Device(
                    location.read()?.for_allocation(hipMemAllocationTypePinned)?.index(),
                ),
            )?)
            .into(),
        )
    }),
    api!(
        hipMemExportToShareableHandle,
        "5.1",
        Full,
        |descriptor: Pointer<i32>, handle: MemoryHandle, kind: u32, flags: u64| {
            check_no_flags(flags).and(check_sharing(kind, 0))?;
            descriptor.write_with(|| Ok(MEMORY.get(handle.0)?.export()?.into_raw_fd()))
        }
    ),
    api!(
        hipMemImportFromShareableHandle,
        "5.1",
        Full,
        |handle: Pointer<MemoryHandle>, descriptor: Address, kind: u32| {
            check_sharing(kind, 0)?;
            handle.write_with(|| {
                Ok(retain(Physical::import(current_context()?, exported_file(descriptor)?.as_fd())?))
            })
        }
    ),
];

fn check_no_flags(flags: u64) -> Result<()> {
    ensure!(flags == 0, InvalidValue, "the flags must be 0");
    Ok(())
}

pub fn check_sharing(kind: u32, flags: u32) -> Result<()> {
    ensure!(
        kind == hipMemHandleTypePosixFileDescriptor,
        InvalidValue,
        "the type must be hipMemHandleTypePosixFileDescriptor"
    );
    check_no_flags(flags.into())
}

/// The device, and the type of handle that is asked for.
fn read_properties(pointer: Pointer<AllocationProperties>) -> Result<(&'static Context, u32)> {
    let (location, kind, handle_type) = if call::abi_version() == AbiVersion::Hip5 {
        let old: Hip5AllocationProperties = pointer.cast().read()?;
        (old.location, old.r#type, old.requested_handle_type)
    } else {
        let new = pointer.read()?;
        (new.location, new.r#type, new.requested_handle_type)
    };
    Ok((location.for_allocation(kind)?, handle_type))
}

/// HIP 7 passes the descriptor itself in the pointer. Earlier versions pass its address in some calls.
pub fn exported_file(descriptor: Address) -> Result<File> {
    /// Anything lower is taken for a descriptor.
    const LOWEST_ADDRESS: Address = 1 << 20;
    ensure!(descriptor != 0, InvalidValue, "the shareable handle is null");
    shared_file::duplicate(if descriptor < LOWEST_ADDRESS {
        descriptor as i32
    } else {
        // Programs also pass a union whose upper half was never set.
        Pointer::new(descriptor).read().or_else(|error| {
            Some(descriptor as i32).filter(|&low| (1..LOWEST_ADDRESS as i32).contains(&low)).ok_or(error)
        })?
    })
}

fn retain(physical: Arc<Physical>) -> MemoryHandle {
    let mut retained = RETAINED.lock();
    let (handle, count) = retained
        .entry(Arc::as_ptr(&physical) as usize)
        .or_insert_with(|| (MemoryHandle(MEMORY.insert(physical)), 0));
    *count += 1;
    *handle
}

/// The memory itself lasts while it is mapped.
fn release(handle: MemoryHandle) -> Result<()> {
    let mut retained = RETAINED.lock();
    let key = Arc::as_ptr(&MEMORY.get(handle.0)?) as usize;
    if let Some((_, count @ 2..)) = retained.get_mut(&key) {
        *count -= 1;
        return Ok(());
    }
    retained.remove(&key);
    MEMORY.remove(handle.0).map(drop)
}
