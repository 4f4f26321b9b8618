//! Advice on managed memory. It is kept to be read back; all memory is equally near the CPU.

use std::sync::Arc;

use coxa_runtime::{Advice, Allocation, Location, MemoryKind, Result, ensure, error, memory};

use crate::Entry;
use crate::api::pointer::NO_DEVICE;
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::thread::{context_at, contexts};
use crate::types::MemoryLocation;

const HOST_DEVICE: i32 = -1;
const MOVES_NOTHING: &str = "checked and kept; it moves nothing";

pub const ENTRIES: &[Entry] = &[
    api!(hipMemAdvise, "4.2", |pointer: Address, bytes: usize, advice: u32, device: i32| {
        advise(pointer, bytes, advice, || location(device))
    })
    .note(MOVES_NOTHING),
    api!(hipMemAdvise_v2, "7.1", |pointer: Address, bytes: usize, advice: u32, place: MemoryLocation| {
        advise(pointer, bytes, advice, || place.resolve())
    })
    .note(MOVES_NOTHING),
    api!(hipMemPrefetchAsync, "4.2", |pointer: Address, bytes: usize, device: i32, stream: StreamHandle| {
        prefetch(pointer, bytes, location(device)?, stream)
    })
    .note(MOVES_NOTHING),
    api!(hipMemPrefetchAsync_v2, "7.1", |pointer: Address,
                                         bytes: usize,
                                         place: MemoryLocation,
                                         flags: u32,
                                         stream: StreamHandle| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        prefetch(pointer, bytes, place.resolve()?, stream)
    })
    .note(MOVES_NOTHING),
    api!(hipMemRangeGetAttribute, "4.2", |value: Pointer<i32>,
                                          value_bytes: usize,
                                          attribute: u32,
                                          pointer: Address,
                                          bytes: usize| {
        write_attribute(value, value_bytes, attribute, pointer, bytes)
    }),
    api!(hipMemRangeGetAttributes, "4.2", |values: Pointer<Pointer<i32>>,
                                           sizes: Pointer<usize>,
                                           attributes: Pointer<u32>,
                                           count: usize,
                                           pointer: Address,
                                           bytes: usize| {
        ensure!(count > 0, InvalidValue, "no attribute was asked for");
        (0..count).try_for_each(|index| {
            let (value, size) = (values.at(index).read()?, sizes.at(index).read()?);
            write_attribute(value, size, attributes.at(index).read()?, pointer, bytes)
        })
    }),
    api!(hipStreamAttachMemAsync, "4.2", |stream: StreamHandle,
                                          pointer: Address,
                                          bytes: usize,
                                          flags: u32| {
        const SINGLE: u32 = 4;
        stream.resolve()?;
        ensure!(matches!(flags, 1 | 2 | SINGLE), InvalidValue, "{flags} is not a hipMemAttach flag");
        ensure!(
            flags != SINGLE || stream != StreamHandle::NULL,
            InvalidValue,
            "the null stream is not single"
        );
        let allocation = memory::get(pointer)?;
        ensure!(allocation.kind != MemoryKind::Device, InvalidValue, "device memory cannot be attached");
        ensure!(
            bytes == 0 || bytes as u64 == allocation.bytes,
            InvalidValue,
            "only a whole allocation is attached"
        );
        Ok(())
    })
    .note("checked; every stream can always reach managed memory"),
];

fn location(device: i32) -> Result<Location> {
    if device == HOST_DEVICE { Ok(Location::Host) } else { Ok(Location::Device(context_at(device)?.index())) }
}

fn device_number(location: Location) -> i32 {
    match location {
        Location::Device(index) => index as i32,
        Location::Host => HOST_DEVICE,
    }
}

fn holder(address: Address, bytes: usize) -> Result<Arc<Allocation>> {
    contexts()?;
    ensure!(bytes > 0, InvalidValue, "the range is empty");
    let allocation = memory::get(address)?;
    allocation.check_holds(address, bytes as u64)?;
    Ok(allocation)
}

fn advise(
    address: Address,
    bytes: usize,
    number: u32,
    place: impl FnOnce() -> Result<Location>,
) -> Result<()> {
    let place = if (3..=6).contains(&number) { place()? } else { Location::Host };
    let change: fn(&mut Advice, Location) = match number {
        1 => |advice, _| advice.read_mostly = true,
        2 => |advice, _| advice.read_mostly = false,
        3 => |advice, place| advice.preferred = Some(place),
        4 => |advice, _| advice.preferred = None,
        5 => |advice, place| _ = advice.accessed_by.insert(place),
        6 => |advice, place| _ = advice.accessed_by.remove(&place),
        100 => |advice, _| advice.coarse_grained = true,
        101 => |advice, _| advice.coarse_grained = false,
        _ => return Err(error!(InvalidValue, "{number} is not a hipMemoryAdvise")),
    };
    holder(address, bytes)?.advise(address, bytes as u64, |advice| change(advice, place));
    Ok(())
}

fn prefetch(address: Address, bytes: usize, place: Location, stream: StreamHandle) -> Result<()> {
    stream.resolve()?;
    holder(address, bytes)?.advise(address, bytes as u64, |advice| advice.prefetched = Some(place));
    Ok(())
}

const READ_MOSTLY: u32 = 1;
const PREFERRED_LOCATION: u32 = 2;
const ACCESSED_BY: u32 = 3;
const LAST_PREFETCH_LOCATION: u32 = 4;
const COHERENCY_MODE: u32 = 100;

fn write_attribute(
    value: Pointer<i32>,
    room: usize,
    attribute: u32,
    address: Address,
    bytes: usize,
) -> Result<()> {
    let allocation = holder(address, bytes)?;
    let applies = attribute == COHERENCY_MODE || allocation.kind == MemoryKind::Managed;
    ensure!(applies, InvalidValue, "{}, not managed memory", memory::explain_unknown(address));
    let fits = room == 4 || (attribute == ACCESSED_BY && room > 0 && room.is_multiple_of(4));
    ensure!(fits, InvalidValue, "{room} bytes is not the size of that attribute");
    let pieces = allocation.advice(address, bytes as u64);
    // A range has a property only if all its pages agree.
    let agreed = |read: &dyn Fn(&Advice) -> i32, mixed| {
        let first = read(&pieces[0]);
        value.write(if pieces.iter().all(|advice| read(advice) == first) { first } else { mixed })
    };
    match attribute {
        READ_MOSTLY => agreed(&|advice| advice.read_mostly.into(), 0),
        PREFERRED_LOCATION => agreed(&|advice| advice.preferred.map_or(NO_DEVICE, device_number), NO_DEVICE),
        LAST_PREFETCH_LOCATION => {
            agreed(&|advice| advice.prefetched.map_or(NO_DEVICE, device_number), NO_DEVICE)
        }
        COHERENCY_MODE => agreed(&|advice| (advice.coarse_grained || is_made_coarse(&allocation)).into(), 2),
        ACCESSED_BY => {
            let everywhere =
                |place: &&Location| pieces.iter().all(|advice| advice.accessed_by.contains(place));
            let mut devices = pieces[0].accessed_by.iter().filter(everywhere).copied().map(device_number);
            (0..room / 4).try_for_each(|index| value.at(index).write(devices.next().unwrap_or(NO_DEVICE)))
        }
        _ => Err(error!(InvalidValue, "{attribute} is not a hipMemRangeAttribute")),
    }
}

fn is_made_coarse(allocation: &Allocation) -> bool {
    const NON_COHERENT: u32 = 0x8000_0000;
    const REGISTERED_COARSE: u32 = 0x8;
    match allocation.kind {
        MemoryKind::Device => allocation.flags == 0,
        MemoryKind::Pinned => allocation.flags & NON_COHERENT != 0,
        MemoryKind::Registered => allocation.flags & REGISTERED_COARSE != 0,
        MemoryKind::Managed => false,
    }
}
