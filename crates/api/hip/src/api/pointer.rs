//! Asking what a pointer points at.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_runtime::{Allocation, ErrorCode, MemoryKind, Result, ensure, error, memory};

use crate::api::{array, context};
use crate::caller::{Address, Plain, Pointer};
use crate::thread::contexts;
use crate::types::MemoryType;
use crate::{Entry, Major, call};

c_structs! {
    struct Attributes = "hipPointerAttribute_t" {
        r#type: u32,
        device: i32,
        device_pointer: Address,
        host_pointer: Address,
        is_managed: i32,
        allocation_flags: u32,
    }
}

pub const NO_DEVICE: i32 = -2;

pub const ENTRIES: &[Entry] = &[
    api!(hipPointerGetAttributes, "4.2", |attributes: Pointer<Attributes>, pointer: Address| {
        attributes.write_with(|| all_attributes(pointer))
    }),
    api!(hipPointerGetAttribute, "5.0", |value: Pointer<u8>, attribute: u32, pointer: Address| {
        value.check_writable()?;
        if attribute == MEMORY_TYPE && array::is_array(pointer) {
            return value.cast().write(MemoryType::Array.number());
        }
        let allocation = probed(pointer);
        write_attribute(value, attribute, pointer, allocation.as_deref().ok())?;
        allocation.map(drop)
    }),
    api!(hipDrvPointerGetAttributes, "5.0", |count: u32,
                                             attributes: Pointer<u32>,
                                             values: Pointer<Pointer<u8>>,
                                             pointer: Address| {
        ensure!(count > 0 && pointer != 0, InvalidValue, "the count is 0 or the pointer is null");
        let (attributes, values) = (attributes.read_list(count as usize)?, values.read_list(count as usize)?);
        let allocation = probed(pointer).ok();
        let mut requests = attributes.into_iter().zip(values);
        requests.try_for_each(|(attribute, value)| {
            write_attribute(value, attribute, pointer, allocation.as_deref())
        })
    }),
    api!(hipPointerSetAttribute, "4.2", |value: Pointer<u32>, attribute: u32, pointer: Address| {
        let value = value.read()?;
        ensure!(pointer != 0, InvalidValue, "the pointer is null");
        ensure!(
            attribute == SYNC_MEMOPS && value <= 1,
            InvalidValue,
            "only SYNC_MEMOPS can be set, to 0 or 1"
        );
        let allocation =
            memory::get(pointer).map_err(|error| error.with_code(ErrorCode::InvalidDevicePointer))?;
        allocation.synchronous_operations.store(value == 1, Relaxed);
        Ok(())
    }),
    api!(hipMemGetAddressRange, "4.2", |start: Pointer<Address>, bytes: Pointer<usize>, pointer: Address| {
        let allocation = probed(pointer).map_err(|error| error.with_code(ErrorCode::NotFound))?;
        start.write_unless_null(allocation.address)?;
        bytes.write_unless_null(allocation.bytes as usize)
    }),
    api!(hipMemPtrGetInfo, "4.2", |pointer: Address, bytes: Pointer<usize>| {
        bytes.write(probed(pointer)?.bytes as usize)
    }),
    api!(hipHostGetDevicePointer, "4.2", |result: Pointer<Address>, pointer: Address, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        result.write_with(|| probed(pointer).map(|_| pointer))
    }),
    api!(hipHostGetFlags, "4.2", |flags: Pointer<u32>, pointer: Address| {
        let allocation = probed(pointer)?;
        let is_pinned = matches!(allocation.kind, MemoryKind::Pinned | MemoryKind::Managed);
        ensure!(is_pinned, InvalidValue, "{}, not pinned memory", memory::explain_unknown(pointer));
        flags.write(allocation.flags)
    }),
];

/// Libraries use these calls to ask whether memory is HIP's, so "no" is quiet.
fn probed(address: Address) -> Result<Arc<Allocation>> {
    contexts()?;
    memory::get(address).map_err(|error| if address == 0 { error } else { error.quiet() })
}

fn all_attributes(address: Address) -> Result<Attributes> {
    let allocation = match probed(address) {
        Ok(allocation) => allocation,
        Err(error)
            if error.code() == ErrorCode::InvalidValue && address != 0 && call::major() >= Major::Hip6 =>
        {
            return Ok(Attributes { device: NO_DEVICE, ..Attributes::zeroed() });
        }
        Err(error) => return Err(error),
    };
    let is_managed = allocation.kind == MemoryKind::Managed;
    let shows_managed = is_managed && call::major() >= Major::Hip6;
    Ok(Attributes {
        r#type: if shows_managed { MemoryType::Managed } else { physical_type(&allocation) }.number(),
        device: allocation.context.index() as i32,
        device_pointer: address,
        host_pointer: if allocation.kind == MemoryKind::Device { 0 } else { address },
        is_managed: is_managed.into(),
        allocation_flags: allocation.flags,
    })
}

fn physical_type(allocation: &Allocation) -> MemoryType {
    if allocation.kind == MemoryKind::Device { MemoryType::Device } else { MemoryType::Host }
}

const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_IPC_CAPABLE: u32 = 10;
const RANGE_START: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;

/// Writes as many bytes as AMD's runtime does, which for several is fewer than CUDA's.
/// Memory that is not HIP's gets each attribute's blank value.
fn write_attribute(
    value: Pointer<u8>,
    attribute: u32,
    address: Address,
    allocation: Option<&Allocation>,
) -> Result<()> {
    let of = |read: fn(&Allocation) -> u64| allocation.map_or(0, read);
    let is = |kind| allocation.is_some_and(|allocation| allocation.kind == kind);
    let (number, bytes) = match attribute {
        CONTEXT => (of(|allocation| context::handle_of(allocation.context).0), 8),
        MEMORY_TYPE => (of(|allocation| physical_type(allocation).number().into()), 4),
        HOST_POINTER if is(MemoryKind::Device) => {
            value.cast::<Address>().write(0)?;
            return Err(error!(InvalidValue, "device memory has no host pointer").quiet());
        }
        DEVICE_POINTER | HOST_POINTER => (allocation.map_or(0, |_| address), 8),
        SYNC_MEMOPS => (of(|allocation| allocation.synchronous_operations.load(Relaxed).into()), 1),
        BUFFER_ID => (of(|allocation| allocation.id), 4),
        IS_MANAGED => (is(MemoryKind::Managed).into(), 1),
        DEVICE_ORDINAL => {
            (allocation.map_or(NO_DEVICE as u64, |allocation| allocation.context.index() as u64), 4)
        }
        IS_IPC_CAPABLE => {
            (of(|memory| (memory.kind == MemoryKind::Device && memory.owner.is_none()).into()), 1)
        }
        RANGE_START => (of(|allocation| allocation.address), 8),
        RANGE_SIZE => {
            (of(|allocation| allocation.bytes), if of(|all| all.bytes) > u32::MAX.into() { 8 } else { 4 })
        }
        MAPPED => (allocation.is_some().into(), 1),
        ALLOWED_HANDLE_TYPES | IS_RDMA_CAPABLE => (0, 1),
        ACCESS_FLAGS => (of(|allocation| allocation.flags.into()), 4),
        _ => return Err(error!(InvalidValue, "{attribute} is not an attribute that a pointer has here")),
    };
    value.write_list(&number.to_le_bytes()[..bytes])
}
