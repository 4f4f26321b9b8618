//! Allocating, registering and freeing linear memory.

use coxa_runtime::{Allocation, ErrorCode, MemoryKind, Result, capture, ensure, error, memory};

use crate::Entry;
use crate::caller::{self, Access, Address, Pointer};
use crate::thread::{contexts, current_context};
use crate::types::{PitchedPointer, Volume};

pub const PITCH_ALIGNMENT: usize = 256;

pub const ENTRIES: &[Entry] = &[
    api!(hipMalloc, "4.2", |pointer: Pointer<Address>, bytes: usize| allocate(
        pointer,
        MemoryKind::Device,
        bytes,
        0
    )),
    api!(hipExtMallocWithFlags, "4.2", |pointer: Pointer<Address>, bytes: usize, flags: u32| {
        const SIGNAL: u32 = 2;
        ensure!(flags <= 4, InvalidValue, "{flags} is not a kind of device memory");
        ensure!(flags != SIGNAL || bytes == 8, InvalidValue, "signal memory is 8 bytes");
        allocate(pointer, if flags == SIGNAL { MemoryKind::Pinned } else { MemoryKind::Device }, bytes, flags)
    }),
    api!(hipHostMalloc, "4.2", |pointer: Pointer<Address>, bytes: usize, flags: u32| pin(
        pointer, bytes, flags
    )),
    api!(hipHostAlloc, "4.2", |pointer: Pointer<Address>, bytes: usize, flags: u32| pin(
        pointer, bytes, flags
    )),
    api!(hipMallocHost, "4.2", |pointer: Pointer<Address>, bytes: usize| pin(pointer, bytes, 0)),
    api!(hipMemAllocHost, "4.2", |pointer: Pointer<Address>, bytes: usize| pin(pointer, bytes, 0)),
    api!(hipMallocManaged, "4.2", |pointer: Pointer<Address>, bytes: usize, flags: u32| {
        ensure!(bytes > 0, InvalidValue, "the size is 0");
        ensure!(
            matches!(flags, 1 | 2),
            InvalidValue,
            "the flags must be hipMemAttachGlobal or hipMemAttachHost"
        );
        allocate(pointer, MemoryKind::Managed, bytes, 0)
    }),
    api!(hipMallocPitch, "4.2", |pointer: Pointer<Address>,
                                 pitch: Pointer<usize>,
                                 width: usize,
                                 height: usize| {
        allocate_pitched(pointer, pitch, Volume { width, height, depth: 1 })
    }),
    api!(hipMemAllocPitch, "4.2", |pointer: Pointer<Address>,
                                   pitch: Pointer<usize>,
                                   width: usize,
                                   height: usize,
                                   element_bytes: u32| {
        ensure!(width > 0 && height > 0, InvalidValue, "the width or the height is 0");
        ensure!(matches!(element_bytes, 4 | 8 | 16), InvalidValue, "an element is 4, 8 or 16 bytes");
        allocate_pitched(pointer, pitch, Volume { width, height, depth: 1 })
    }),
    api!(hipMalloc3D, "4.2", |pitched: Pointer<PitchedPointer>, extent: Volume| {
        pitched.write_with(|| {
            let (pitch, bytes) = pitched_size(extent)?;
            let ptr = take(MemoryKind::Device, bytes, 0)?;
            Ok(PitchedPointer { ptr, pitch, xsize: extent.width, ysize: extent.height })
        })
    }),
    api!(hipFree, "4.2", |pointer: Address| free(pointer)),
    api!(hipHostFree, "4.2", |pointer: Address| free(pointer)),
    api!(hipFreeHost, "4.2", |pointer: Address| free(pointer)),
    api!(hipHostRegister, "4.2", |pointer: Address, bytes: usize, flags: u32| register(
        pointer,
        bytes as u64,
        flags
    )),
    api!(hipHostUnregister, "4.2", |pointer: Address| unregister(pointer)),
    api!(hipMemGetInfo, "4.2", |free: Pointer<usize>, total: Pointer<usize>| {
        let usage = current_context()?.device().memory_use()?;
        free.write_unless_null(usage.free_bytes as usize)?;
        total.write_unless_null(usage.total_bytes as usize)
    }),
];

fn allocate(result: Pointer<Address>, kind: MemoryKind, bytes: usize, flags: u32) -> Result<()> {
    result.write(0)?;
    result.write(take(kind, bytes, flags)?)
}

/// No bytes give a null pointer.
fn take(kind: MemoryKind, bytes: usize, flags: u32) -> Result<Address> {
    let context = current_context()?;
    capture::check_unsafe_call()?;
    if bytes == 0 { Ok(0) } else { Ok(memory::allocate(context, kind, bytes as u64, flags)?.address) }
}

fn pin(result: Pointer<Address>, bytes: usize, flags: u32) -> Result<()> {
    const BOTH_COHERENCIES: u32 = 0xc000_0000;
    const KNOWN: u32 = 0xf000_0007;
    ensure!(flags & !KNOWN == 0, InvalidValue, "{:#x} is not a flag of pinned memory", flags & !KNOWN);
    ensure!(
        flags & BOTH_COHERENCIES != BOTH_COHERENCIES,
        InvalidValue,
        "memory is coherent or not, not both"
    );
    allocate(result, MemoryKind::Pinned, bytes, flags)
}

/// The pitch, and the bytes in all.
fn pitched_size(Volume { width, height, depth }: Volume) -> Result<(usize, usize)> {
    let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT);
    let pitch = pitch.ok_or_else(|| error!(InvalidValue, "a width of {width} bytes overflows"))?;
    Ok((pitch, pitch.saturating_mul(height).saturating_mul(depth)))
}

fn allocate_pitched(pointer: Pointer<Address>, pitch: Pointer<usize>, extent: Volume) -> Result<()> {
    pitch.check_writable()?;
    let (row_pitch, bytes) = pitched_size(extent)?;
    allocate(pointer, MemoryKind::Device, bytes, 0)?;
    pitch.write(row_pitch)
}

fn free(address: Address) -> Result<()> {
    // `hipFree(0)` is the usual way to start the runtime.
    current_context()?;
    capture::check_unsafe_call()?;
    if address == 0 {
        return Ok(());
    }
    let allocation = memory::get_to_free(address)?;
    if allocation.kind != MemoryKind::Device {
        contexts()?.iter().try_for_each(|context| context.wait_idle())?;
    }
    memory::free(&allocation)
}

fn register(address: Address, bytes: u64, flags: u32) -> Result<()> {
    let context = current_context()?;
    capture::check_unsafe_call()?;
    ensure!(bytes > 0, InvalidValue, "the size is 0");
    ensure!(flags <= 0xf, InvalidValue, "{flags:#x} holds a flag that hipHostRegister does not have");
    caller::probe(address, bytes, Access::Read)?;
    memory::register(Allocation { flags, ..Allocation::new(context, MemoryKind::Registered, address, bytes) })
        .map(drop)
}

fn unregister(address: Address) -> Result<()> {
    current_context()?;
    capture::check_unsafe_call()?;
    ensure!(address != 0, InvalidValue, "the pointer is null");
    let allocation = memory::find(address).filter(|allocation| allocation.kind == MemoryKind::Registered);
    let allocation =
        allocation.ok_or_else(|| error!(HostMemoryNotRegistered, "{}", memory::explain_unknown(address)))?;
    allocation.check_start(address).map_err(|error| error.with_code(ErrorCode::HostMemoryNotRegistered))?;
    memory::free(&allocation)
}
