//! Advice on managed memory. It is kept so that the program can read it back. Only the `amd` device acts on it.

use std::sync::Arc;

use coxa_runtime::{Advice, Allocation, Grain, Hint, Location, MemoryKind, Result, ensure, error, memory};

use crate::Support::{Full, Note};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};
use crate::thread::{context_at, contexts};
use crate::types::{
    MemoryLocation, hipCpuDeviceId, hipInvalidDeviceId, hipMemAttachGlobal, hipMemAttachHost,
    hipMemAttachSingle,
};
use crate::{AbiVersion, Entry, call};

c_numbers! {
    u32 {
        hipMemAdviseSetReadMostly = 1,
        hipMemAdviseUnsetReadMostly = 2,
        hipMemAdviseSetPreferredLocation = 3,
        hipMemAdviseUnsetPreferredLocation = 4,
        hipMemAdviseSetAccessedBy = 5,
        hipMemAdviseUnsetAccessedBy = 6,
        hipMemAdviseSetCoarseGrain = 100,
        hipMemAdviseUnsetCoarseGrain = 101,
    }
    u32 {
        hipMemRangeAttributeReadMostly = 1,
        hipMemRangeAttributePreferredLocation = 2,
        hipMemRangeAttributeAccessedBy = 3,
        hipMemRangeAttributeLastPrefetchLocation = 4,
        hipMemRangeAttributeCoherencyMode = 100,
    }
    i32 {
        hipMemRangeCoherencyModeFineGrain = 0,
        hipMemRangeCoherencyModeCoarseGrain = 1,
        hipMemRangeCoherencyModeIndeterminate = 2,
    }
}

const MOVES_NOTHING: &str = "checked and kept; only on `amd` does it move pages or change their grain";

pub const ENTRIES: &[Entry] = &[
    api!(
        hipMemAdvise,
        "4.2",
        Note(MOVES_NOTHING),
        |pointer: Address, bytes: usize, advice: u32, device: i32| {
            advise(pointer, bytes, advice, || location_of(device))
        }
    ),
    api!(
        hipMemAdvise_v2,
        "7.1",
        Note(MOVES_NOTHING),
        |pointer: Address, bytes: usize, advice: u32, location: MemoryLocation| {
            advise(pointer, bytes, advice, || location.resolve())
        }
    ),
    api!(
        hipMemPrefetchAsync,
        "4.2",
        Note(MOVES_NOTHING),
        |pointer: Address, bytes: usize, device: i32, stream: StreamHandle| {
            ensure!(pointer != 0 && bytes > 0, InvalidValue, "the range is null or empty");
            prefetch(pointer, bytes, location_of(device)?, stream)
        }
    ),
    api!(
        hipMemPrefetchAsync_v2,
        "7.1",
        Note(MOVES_NOTHING),
        |pointer: Address, bytes: usize, location: MemoryLocation, flags: u32, stream: StreamHandle| {
            ensure!(flags == 0, InvalidValue, "the flags must be 0");
            prefetch(pointer, bytes, location.resolve()?, stream)
        }
    ),
    api!(
        hipMemPrefetchBatchAsync,
        "7.2",
        Note(MOVES_NOTHING),
        |pointers: Pointer<Address>,
         sizes: Pointer<usize>,
         count: usize,
         locations: Pointer<MemoryLocation>,
         starts: Pointer<usize>,
         location_count: usize,
         flags: u64,
         stream: StreamHandle| {
            ensure!(flags == 0, InvalidValue, "the flags must be 0");
            ensure!(
                (1..=count).contains(&location_count),
                InvalidValue,
                "there must be from 1 to {count} locations"
            );
            let ranges: Vec<_> =
                pointers.read_list(count)?.into_iter().zip(sizes.read_list(count)?).collect();
            prefetch_batch(
                &ranges,
                &locations.read_list(location_count)?,
                &starts.read_list(location_count)?,
                stream,
            )
        }
    ),
    api!(
        hipMemRangeGetAttribute,
        "4.2",
        Full,
        |value: Pointer<i32>, value_bytes: usize, attribute: u32, pointer: Address, bytes: usize| {
            write_attribute(value, value_bytes, attribute, pointer, bytes)
        }
    ),
    api!(
        hipMemRangeGetAttributes,
        "4.2",
        Full,
        |values: Pointer<Pointer<i32>>,
         sizes: Pointer<usize>,
         attributes: Pointer<u32>,
         count: usize,
         pointer: Address,
         bytes: usize| {
            ensure!(count > 0, InvalidValue, "no attribute was asked for");
            (0..count).try_for_each(|index| {
                let value = values.at(index).read()?;
                let size = sizes.at(index).read()?;
                write_attribute(value, size, attributes.at(index).read()?, pointer, bytes)
            })
        }
    ),
    api!(
        hipStreamAttachMemAsync,
        "4.2",
        Note("checked; every stream can always reach managed memory"),
        |stream: StreamHandle, pointer: Address, bytes: usize, flags: u32| {
            stream.resolve()?;
            ensure!(
                matches!(flags, hipMemAttachGlobal | hipMemAttachHost | hipMemAttachSingle),
                InvalidValue,
                "{flags} is not a hipMemAttach flag"
            );
            ensure!(
                flags != hipMemAttachSingle || stream != StreamHandle::NULL,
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
        }
    ),
];

fn location_of(device: i32) -> Result<Location> {
    if device == hipCpuDeviceId {
        Ok(Location::Host)
    } else {
        Ok(Location::Device(context_at(device)?.index()))
    }
}

fn device_number(location: Location) -> i32 {
    match location {
        Location::Device(index) => index as i32,
        Location::Host => hipCpuDeviceId,
    }
}

fn allocation_holding(address: Address, bytes: usize) -> Result<Arc<Allocation>> {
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
    location: impl FnOnce() -> Result<Location>,
) -> Result<()> {
    let takes_location = matches!(
        number,
        hipMemAdviseSetPreferredLocation
            | hipMemAdviseUnsetPreferredLocation
            | hipMemAdviseSetAccessedBy
            | hipMemAdviseUnsetAccessedBy
    );
    let location = if takes_location { location()? } else { Location::Host };
    let change: fn(&mut Advice, Location) = match number {
        hipMemAdviseSetReadMostly => |advice, _| advice.read_mostly = true,
        hipMemAdviseUnsetReadMostly => |advice, _| advice.read_mostly = false,
        hipMemAdviseSetPreferredLocation => |advice, location| advice.preferred = Some(location),
        hipMemAdviseUnsetPreferredLocation => |advice, _| advice.preferred = None,
        hipMemAdviseSetAccessedBy => |advice, location| _ = advice.accessed_by.insert(location),
        hipMemAdviseUnsetAccessedBy => |advice, location| _ = advice.accessed_by.remove(&location),
        hipMemAdviseSetCoarseGrain => |advice, _| advice.coarse_grained = true,
        hipMemAdviseUnsetCoarseGrain => |advice, _| advice.coarse_grained = false,
        _ => return Err(error!(InvalidValue, "{number} is not a hipMemoryAdvise")),
    };
    call::forbid_capture_from(AbiVersion::Hip7)?;
    let allocation = allocation_holding(address, bytes)?;
    ensure!(allocation.kind != MemoryKind::Device, InvalidValue, "memory from hipMalloc takes no advice");
    let is_host = location == Location::Host;
    let hint = match number {
        hipMemAdviseSetReadMostly | hipMemAdviseUnsetReadMostly => {
            Some(Hint::ReadMostly(number == hipMemAdviseSetReadMostly))
        }
        hipMemAdviseSetPreferredLocation => Some(Hint::Prefer { is_host }),
        hipMemAdviseUnsetPreferredLocation => Some(Hint::PreferNothing),
        hipMemAdviseSetCoarseGrain => {
            Some(Hint::Grain(Grain::Coarse)).filter(|_| allocation.grain != Grain::Coarse)
        }
        hipMemAdviseUnsetCoarseGrain => Some(Hint::Grain(Grain::Fine)),
        // Every device can always reach it.
        _ => None,
    };
    hint.map_or(Ok(()), |hint| tell_device(&allocation, location, address, bytes, hint))?;
    allocation.advise(address, bytes as u64, |advice| change(advice, location));
    Ok(())
}

fn tell_device(
    allocation: &Allocation,
    location: Location,
    address: Address,
    bytes: usize,
    hint: Hint,
) -> Result<()> {
    let context =
        if let Location::Device(index) = location { context_at(index as i32)? } else { allocation.context };
    context.device().hint(address, bytes as u64, hint)
}

fn prefetch(address: Address, bytes: usize, location: Location, stream: StreamHandle) -> Result<()> {
    stream.resolve()?;
    let allocation = allocation_holding(address, bytes)?;
    tell_device(&allocation, location, address, bytes, Hint::Move { is_host: location == Location::Host })?;
    allocation.advise(address, bytes as u64, |advice| advice.prefetched = Some(location));
    Ok(())
}

/// Each location applies to the ranges from its start up to the next one's.
fn prefetch_batch(
    ranges: &[(Address, usize)],
    locations: &[MemoryLocation],
    starts: &[usize],
    stream: StreamHandle,
) -> Result<()> {
    let is_ordered =
        starts[0] == 0 && starts.is_sorted_by(|a, b| a < b) && starts[starts.len() - 1] < ranges.len();
    ensure!(is_ordered, InvalidValue, "the locations' indexes must rise from 0, and stay below the count");
    let locations: Vec<Location> =
        locations.iter().map(|location| location.resolve()).collect::<Result<_>>()?;
    ranges.iter().try_for_each(|&(address, bytes)| allocation_holding(address, bytes).map(drop))?;
    ranges.iter().enumerate().try_for_each(|(index, &(address, bytes))| {
        prefetch(address, bytes, locations[starts.partition_point(|&start| start <= index) - 1], stream)
    })
}

fn write_attribute(
    value: Pointer<i32>,
    value_bytes: usize,
    attribute: u32,
    address: Address,
    bytes: usize,
) -> Result<()> {
    const VALUE_BYTES: usize = size_of::<i32>();
    let allocation = allocation_holding(address, bytes)?;
    let applies = attribute == hipMemRangeAttributeCoherencyMode || allocation.kind == MemoryKind::Managed;
    ensure!(applies, InvalidValue, "{}, not managed memory", memory::explain_unknown(address));
    let fits = value_bytes == VALUE_BYTES
        || (attribute == hipMemRangeAttributeAccessedBy
            && value_bytes > 0
            && value_bytes.is_multiple_of(VALUE_BYTES));
    ensure!(fits, InvalidValue, "{value_bytes} bytes is not the size of that attribute");
    let pieces = allocation.advice(address, bytes as u64);
    // A range has a property only if all its pages agree.
    let agreed = |read: &dyn Fn(&Advice) -> i32, mixed| {
        let first = read(&pieces[0]);
        value.write(if pieces.iter().all(|advice| read(advice) == first) { first } else { mixed })
    };
    match attribute {
        hipMemRangeAttributeReadMostly => agreed(&|advice| advice.read_mostly.into(), 0),
        hipMemRangeAttributePreferredLocation => {
            agreed(&|advice| advice.preferred.map_or(hipInvalidDeviceId, device_number), hipInvalidDeviceId)
        }
        hipMemRangeAttributeLastPrefetchLocation => {
            agreed(&|advice| advice.prefetched.map_or(hipInvalidDeviceId, device_number), hipInvalidDeviceId)
        }
        hipMemRangeAttributeCoherencyMode => {
            let mode = |advice: &Advice| match advice.coarse_grained || allocation.grain == Grain::Coarse {
                true => hipMemRangeCoherencyModeCoarseGrain,
                false => hipMemRangeCoherencyModeFineGrain,
            };
            agreed(&mode, hipMemRangeCoherencyModeIndeterminate)
        }
        hipMemRangeAttributeAccessedBy => {
            let everywhere =
                |location: &&Location| pieces.iter().all(|advice| advice.accessed_by.contains(location));
            let mut devices = pieces[0].accessed_by.iter().filter(everywhere).copied().map(device_number);
            (0..value_bytes / VALUE_BYTES)
                .try_for_each(|index| value.at(index).write(devices.next().unwrap_or(hipInvalidDeviceId)))
        }
        _ => Err(error!(InvalidValue, "{attribute} is not a hipMemRangeAttribute")),
    }
}
