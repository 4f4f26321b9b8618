//! Asking what a pointer points at.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;
use coxa_runtime::{Allocation, ErrorCode, MemoryKind, Result, ensure, error, memory};

use crate::Support::{Full, Note};
use crate::api::{array, context};
use crate::caller::{Address, Pointer};
use crate::thread::contexts;
use crate::types::{MemoryType, hipInvalidDeviceId};
use crate::{AbiVersion, Entry, call};

c_structs! {
    struct PointerAttributes = "hipPointerAttribute_t" {
        r#type: u32 = "type" | "memoryType",
        device: i32,
        device_pointer: Address,
        host_pointer: Address,
        is_managed: i32,
        allocation_flags: u32,
    }
}

c_numbers! {
    u32 {
        HIP_POINTER_ATTRIBUTE_CONTEXT = 1,
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
        HIP_POINTER_ATTRIBUTE_HOST_POINTER = 4,
        HIP_POINTER_ATTRIBUTE_P2P_TOKENS = 5,
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
        HIP_POINTER_ATTRIBUTE_BUFFER_ID = 7,
        HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8,
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE = 10,
        HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
        HIP_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
        HIP_POINTER_ATTRIBUTE_MAPPED = 13,
        HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES = 14,
        HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE = 15,
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS = 16,
        HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE = 17,
    }
}

const MISSING_ATTRIBUTES: &str = "the peer-to-peer tokens and the memory pool are not given";

pub const ENTRIES: &[Entry] = &[
    api!(hipPointerGetAttributes, "4.2", Full, |attributes: Pointer<PointerAttributes>, pointer: Address| {
        attributes.write_with(|| all_attributes(pointer))
    }),
    api!(
        hipPointerGetAttribute,
        "5.0",
        Note(MISSING_ATTRIBUTES),
        |value: Pointer<u8>, attribute: u32, pointer: Address| {
            value.check_writable()?;
            if attribute == HIP_POINTER_ATTRIBUTE_MEMORY_TYPE && array::is_array(pointer) {
                return value.cast().write(MemoryType::Array.number());
            }
            let allocation = find_quietly(pointer);
            write_attribute(value, attribute, pointer, allocation.as_deref().ok())?;
            let has_none =
                allocation?.kind == MemoryKind::Device && attribute == HIP_POINTER_ATTRIBUTE_HOST_POINTER;
            if has_none {
                Err(error!(InvalidValue, "device memory has no host pointer").quiet())
            } else {
                Ok(())
            }
        }
    ),
    api!(
        hipDrvPointerGetAttributes,
        "5.0",
        Note(MISSING_ATTRIBUTES),
        |count: u32, attributes: Pointer<u32>, values: Pointer<Pointer<u8>>, pointer: Address| {
            ensure!(count > 0 && pointer != 0, InvalidValue, "the count is 0 or the pointer is null");
            let attributes = attributes.read_list(count as usize)?;
            let values = values.read_list(count as usize)?;
            let allocation = find_quietly(pointer).ok();
            let mut requests = attributes.into_iter().zip(values);
            requests.try_for_each(|(attribute, value)| {
                write_attribute(value, attribute, pointer, allocation.as_deref())
            })
        }
    ),
    api!(hipPointerSetAttribute, "4.2", Full, |value: Pointer<u32>, attribute: u32, pointer: Address| {
        let value = value.read()?;
        ensure!(pointer != 0, InvalidValue, "the pointer is null");
        ensure!(
            attribute == HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS && value <= 1,
            InvalidValue,
            "only SYNC_MEMOPS can be set, to 0 or 1"
        );
        let allocation =
            memory::get(pointer).map_err(|error| error.with_code(ErrorCode::InvalidDevicePointer))?;
        allocation.synchronous_operations.store(value == 1, Relaxed);
        Ok(())
    }),
    api!(
        hipMemGetAddressRange,
        "4.2",
        Full,
        |start: Pointer<Address>, bytes: Pointer<usize>, pointer: Address| {
            let allocation = find_quietly(pointer).map_err(|error| error.with_code(ErrorCode::NotFound))?;
            start.write_unless_null(allocation.address)?;
            bytes.write_unless_null(allocation.bytes as usize)
        }
    ),
    api!(hipMemPtrGetInfo, "4.2", Full, |pointer: Address, bytes: Pointer<usize>| {
        bytes.write(find_quietly(pointer)?.bytes as usize)
    }),
    api!(hipHostGetDevicePointer, "4.2", Full, |result: Pointer<Address>, pointer: Address, flags: u32| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        result.write_with(|| find_quietly(pointer).map(|_| pointer))
    }),
    api!(hipHostGetFlags, "4.2", Full, |flags: Pointer<u32>, pointer: Address| {
        let allocation = find_quietly(pointer)?;
        let is_pinned = matches!(allocation.kind, MemoryKind::Pinned | MemoryKind::Managed);
        ensure!(is_pinned, InvalidValue, "{}, not pinned memory", memory::explain_unknown(pointer));
        flags.write(allocation.flags)
    }),
];

/// Libraries use these calls to ask whether memory is HIP's, so a miss prints nothing.
fn find_quietly(address: Address) -> Result<Arc<Allocation>> {
    contexts()?;
    memory::get(address).map_err(|error| if address == 0 { error } else { error.quiet() })
}

fn all_attributes(address: Address) -> Result<PointerAttributes> {
    let first_to_answer = if address == 0 { AbiVersion::Hip7 } else { AbiVersion::Hip6 };
    let allocation = match find_quietly(address) {
        Ok(allocation) => allocation,
        Err(error) if error.code() == ErrorCode::InvalidValue && call::abi_version() >= first_to_answer => {
            return Ok(PointerAttributes { device: hipInvalidDeviceId, ..PointerAttributes::zeroed() });
        }
        Err(error) => return Err(error),
    };
    let is_managed = allocation.kind == MemoryKind::Managed;
    let shows_managed = is_managed && call::abi_version() >= AbiVersion::Hip6;
    Ok(PointerAttributes {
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

/// Writes as many bytes as AMD's runtime does, which for several is fewer than CUDA's.
/// Memory that is not HIP's gets 0, or `hipInvalidDeviceId` for its device.
fn write_attribute(
    value: Pointer<u8>,
    attribute: u32,
    address: Address,
    allocation: Option<&Allocation>,
) -> Result<()> {
    let of = |read: fn(&Allocation) -> u64| allocation.map_or(0, read);
    let is = |kind| allocation.is_some_and(|allocation| allocation.kind == kind);
    let (number, bytes) = match attribute {
        HIP_POINTER_ATTRIBUTE_CONTEXT => (of(|allocation| context::handle_of(allocation.context).0), 8),
        HIP_POINTER_ATTRIBUTE_MEMORY_TYPE => (of(|allocation| physical_type(allocation).number().into()), 4),
        HIP_POINTER_ATTRIBUTE_HOST_POINTER if is(MemoryKind::Device) => (0, 8),
        HIP_POINTER_ATTRIBUTE_DEVICE_POINTER | HIP_POINTER_ATTRIBUTE_HOST_POINTER => {
            (allocation.map_or(0, |_| address), 8)
        }
        HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS => {
            (of(|allocation| allocation.synchronous_operations.load(Relaxed).into()), 1)
        }
        HIP_POINTER_ATTRIBUTE_BUFFER_ID => (of(|allocation| allocation.id), 4),
        HIP_POINTER_ATTRIBUTE_IS_MANAGED => (is(MemoryKind::Managed).into(), 1),
        HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => {
            (allocation.map_or(hipInvalidDeviceId as u64, |allocation| allocation.context.index() as u64), 4)
        }
        HIP_POINTER_ATTRIBUTE_IS_LEGACY_HIP_IPC_CAPABLE => {
            (of(|memory| (memory.kind == MemoryKind::Device && memory.owner.is_none()).into()), 1)
        }
        HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR => (of(|allocation| allocation.address), 8),
        HIP_POINTER_ATTRIBUTE_RANGE_SIZE => {
            (of(|allocation| allocation.bytes), if of(|all| all.bytes) > u32::MAX.into() { 8 } else { 4 })
        }
        HIP_POINTER_ATTRIBUTE_MAPPED => (allocation.is_some().into(), 1),
        HIP_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES | HIP_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE => {
            (0, 1)
        }
        HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS => (of(|allocation| allocation.flags.into()), 4),
        HIP_POINTER_ATTRIBUTE_P2P_TOKENS | HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            return Err(error!(NotSupported, "{MISSING_ATTRIBUTES}"));
        }
        _ => return Err(error!(InvalidValue, "{attribute} is not an attribute that a pointer has here")),
    };
    value.write_list(&number.to_le_bytes()[..bytes])
}
