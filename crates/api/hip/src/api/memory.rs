//! Allocating, registering and freeing linear memory.

use coxa_host::caller::AccessMode;
use coxa_runtime::{Allocation, ErrorCode, Grain, MemoryKind, Result, capture, ensure, error, memory, pool};

use crate::Support::Full;
use crate::caller::{self, Address, Pointer};
use crate::thread::{contexts, current_context};
use crate::types::{Extent3D, PitchedPointer, hipMemAttachGlobal, hipMemAttachHost};
use crate::{AbiVersion, Entry, call};

c_numbers! {
    u32 {
        hipDeviceMallocDefault = 0,
        hipDeviceMallocFinegrained = 1,
        hipMallocSignalMemory = 2,
        hipDeviceMallocUncached = 3,
        hipDeviceMallocContiguous = 4,
    }
    u32 {
        hipHostMallocDefault = 0x0,
        hipHostMallocPortable = 0x1,
        hipHostMallocMapped = 0x2,
        hipHostMallocWriteCombined = 0x4,
        hipHostMallocUncached = 0x1000_0000,
        hipHostMallocNumaUser = 0x2000_0000,
        hipHostMallocCoherent = 0x4000_0000,
        hipHostMallocNonCoherent = 0x8000_0000,
    }
    u32 {
        hipHostRegisterPortable = 0x1,
        hipHostRegisterMapped = 0x2,
        hipHostRegisterIoMemory = 0x4,
        hipExtHostRegisterCoarseGrained = 0x8,
    }
}

pub const PITCH_ALIGNMENT: usize = 256;

pub const ENTRIES: &[Entry] = &[
    api!(hipMalloc, "4.2", Full, |pointer: Pointer<Address>, bytes: usize| allocate(
        pointer,
        MemoryKind::Device,
        bytes,
        hipDeviceMallocDefault
    )),
    api!(hipExtMallocWithFlags, "4.2", Full, |pointer: Pointer<Address>, bytes: usize, flags: u32| {
        let kind = match flags {
            hipDeviceMallocDefault
            | hipDeviceMallocFinegrained
            | hipDeviceMallocUncached
            | hipDeviceMallocContiguous => MemoryKind::Device,
            hipMallocSignalMemory => {
                ensure!(bytes == size_of::<u64>(), InvalidValue, "signal memory is 8 bytes");
                MemoryKind::Pinned
            }
            _ => return Err(error!(InvalidValue, "{flags} is not a kind of device memory")),
        };
        allocate(pointer, kind, bytes, flags)
    }),
    api!(hipHostMalloc, "4.2", Full, |pointer: Pointer<Address>, bytes: usize, flags: u32| allocate_pinned(
        pointer, bytes, flags
    )),
    api!(hipHostAlloc, "4.2", Full, |pointer: Pointer<Address>, bytes: usize, flags: u32| allocate_pinned(
        pointer, bytes, flags
    )),
    api!(hipMallocHost, "4.2", Full, |pointer: Pointer<Address>, bytes: usize| allocate_pinned(
        pointer,
        bytes,
        hipHostMallocDefault
    )),
    api!(hipMemAllocHost, "4.2", Full, |pointer: Pointer<Address>, bytes: usize| allocate_pinned(
        pointer,
        bytes,
        hipHostMallocDefault
    )),
    api!(hipMallocManaged, "4.2", Full, |pointer: Pointer<Address>, bytes: usize, flags: u32| {
        ensure!(bytes > 0, InvalidValue, "the size is 0");
        ensure!(
            matches!(flags, hipMemAttachGlobal | hipMemAttachHost),
            InvalidValue,
            "the flags must be hipMemAttachGlobal or hipMemAttachHost"
        );
        allocate(pointer, MemoryKind::Managed, bytes, 0)
    }),
    api!(hipMallocPitch, "4.2", Full, |pointer: Pointer<Address>,
                                       pitch: Pointer<usize>,
                                       width: usize,
                                       height: usize| {
        allocate_pitched(pointer, pitch, Extent3D { width, height, depth: 1 })
    }),
    api!(hipMemAllocPitch, "4.2", Full, |pointer: Pointer<Address>,
                                         pitch: Pointer<usize>,
                                         width: usize,
                                         height: usize,
                                         element_bytes: u32| {
        ensure!(width > 0 && height > 0, InvalidValue, "the width or the height is 0");
        ensure!(matches!(element_bytes, 4 | 8 | 16), InvalidValue, "an element is 4, 8 or 16 bytes");
        allocate_pitched(pointer, pitch, Extent3D { width, height, depth: 1 })
    }),
    api!(hipMalloc3D, "4.2", Full, |pitched: Pointer<PitchedPointer>, extent: Extent3D| {
        pitched.write_with(|| {
            let (pitch, bytes) = pitched_size(extent)?;
            let ptr = allocate_address(MemoryKind::Device, bytes, hipDeviceMallocDefault)?;
            Ok(PitchedPointer { ptr, pitch, xsize: extent.width, ysize: extent.height })
        })
    }),
    api!(hipFree, "4.2", Full, |pointer: Address| free(pointer)),
    api!(hipHostFree, "4.2", Full, |pointer: Address| free(pointer)),
    api!(hipFreeHost, "4.2", Full, |pointer: Address| free(pointer)),
    api!(hipHostRegister, "4.2", Full, |pointer: Address, bytes: usize, flags: u32| register(
        pointer,
        bytes as u64,
        flags
    )),
    api!(hipHostUnregister, "4.2", Full, |pointer: Address| unregister(pointer)),
    api!(hipMemGetInfo, "4.2", Full, |free: Pointer<usize>, total: Pointer<usize>| {
        let usage = current_context()?.device().memory_use()?;
        free.write_unless_null(usage.free_bytes as usize)?;
        total.write_unless_null(usage.total_bytes as usize)
    }),
];

fn allocate(result: Pointer<Address>, kind: MemoryKind, bytes: usize, flags: u32) -> Result<()> {
    result.write(0)?;
    result.write(allocate_address(kind, bytes, flags)?)
}

/// A size of 0 gives a null pointer.
fn allocate_address(kind: MemoryKind, bytes: usize, flags: u32) -> Result<Address> {
    let context = current_context()?;
    capture::on_unsafe_call()?;
    if bytes == 0 {
        Ok(0)
    } else {
        Ok(memory::allocate(context, kind, grain_of(kind, flags), bytes as u64, flags)?.address)
    }
}

/// As AMD's runtime reads the flags.
fn grain_of(kind: MemoryKind, flags: u32) -> Grain {
    match kind {
        MemoryKind::Device if flags == hipDeviceMallocFinegrained => Grain::Fine,
        MemoryKind::Device if flags == hipDeviceMallocUncached => Grain::Uncached,
        MemoryKind::Pinned if flags & hipHostMallocNonCoherent != 0 => Grain::Coarse,
        MemoryKind::Pinned if flags & hipHostMallocUncached != 0 => Grain::Uncached,
        MemoryKind::Registered if flags & hipExtHostRegisterCoarseGrained != 0 => Grain::Coarse,
        _ => Grain::usual_for(kind),
    }
}

fn allocate_pinned(result: Pointer<Address>, bytes: usize, flags: u32) -> Result<()> {
    const BOTH_COHERENCIES: u32 = hipHostMallocCoherent | hipHostMallocNonCoherent;
    const KNOWN: u32 = hipHostMallocPortable
        | hipHostMallocMapped
        | hipHostMallocWriteCombined
        | hipHostMallocUncached
        | hipHostMallocNumaUser
        | BOTH_COHERENCIES;
    ensure!(flags & !KNOWN == 0, InvalidValue, "{:#x} is not a flag of pinned memory", flags & !KNOWN);
    ensure!(
        flags & BOTH_COHERENCIES != BOTH_COHERENCIES,
        InvalidValue,
        "memory is coherent or not, not both"
    );
    allocate(result, MemoryKind::Pinned, bytes, flags)
}

/// The pitch, and the bytes in all.
fn pitched_size(Extent3D { width, height, depth }: Extent3D) -> Result<(usize, usize)> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT);
    let pitch = pitch.ok_or_else(|| error!(InvalidValue, "a width of {width} bytes overflows"))?;
    Ok((pitch, pitch.saturating_mul(height).saturating_mul(depth)))
}

fn allocate_pitched(pointer: Pointer<Address>, pitch: Pointer<usize>, extent: Extent3D) -> Result<()> {
    pitch.check_writable()?;
    let (row_pitch, bytes) = pitched_size(extent)?;
    allocate(pointer, MemoryKind::Device, bytes, hipDeviceMallocDefault)?;
    pitch.write(row_pitch)
}

fn free(address: Address) -> Result<()> {
    // `hipFree(0)` is the usual way to start the runtime.
    current_context()?;
    capture::on_unsafe_call()?;
    if address == 0 {
        return Ok(());
    }
    let allocation = memory::get_to_free(address)?;
    if call::abi_version() >= AbiVersion::Hip7 && pool::is_pooled(&allocation) {
        return pool::free_after(address, allocation.context.legacy_stream());
    }
    if allocation.kind != MemoryKind::Device {
        contexts()?.iter().try_for_each(|context| context.wait_idle())?;
    }
    memory::free(&allocation)
}

fn register(address: Address, bytes: u64, flags: u32) -> Result<()> {
    const KNOWN: u32 = hipHostRegisterPortable
        | hipHostRegisterMapped
        | hipHostRegisterIoMemory
        | hipExtHostRegisterCoarseGrained;
    let context = current_context()?;
    capture::on_unsafe_call()?;
    ensure!(bytes > 0, InvalidValue, "the size is 0");
    ensure!(flags & !KNOWN == 0, InvalidValue, "{flags:#x} holds a flag that hipHostRegister does not have");
    caller::probe(address, bytes, AccessMode::Read)?;
    let is_same =
        |old: &Allocation| (old.kind, old.address, old.bytes) == (MemoryKind::Registered, address, bytes);
    if call::abi_version() < AbiVersion::Hip7 && memory::find(address).is_some_and(|old| is_same(&old)) {
        // AMD's runtime lets this pass.
        coxa_runtime::diagnostics::print_warning(format_args!(
            "hipHostRegister: {address:#x} is registered already"
        ));
        return Ok(());
    }
    let grain = grain_of(MemoryKind::Registered, flags);
    memory::register(Allocation {
        flags,
        grain,
        ..Allocation::new(context, MemoryKind::Registered, address, bytes)
    })
    .map(drop)
}

fn unregister(address: Address) -> Result<()> {
    current_context()?;
    capture::on_unsafe_call()?;
    ensure!(address != 0, InvalidValue, "the pointer is null");
    let allocation = memory::find(address).filter(|allocation| allocation.kind == MemoryKind::Registered);
    let allocation =
        allocation.ok_or_else(|| error!(HostMemoryNotRegistered, "{}", memory::explain_unknown(address)))?;
    allocation.check_start(address).map_err(|error| error.with_code(ErrorCode::HostMemoryNotRegistered))?;
    memory::free(&allocation)
}
