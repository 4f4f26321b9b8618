//! Linear copies, and the checks and timing that all copies share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::caller::AccessMode;
use coxa_runtime::{Allocation, Command, Context, Extent, MemoryKind, Region, Result, Stream, Transfer};
use coxa_runtime::{capture, ensure, memory};

use crate::Support::{Full, Note};
use crate::api::stream::StreamHandle;
use crate::caller::{self, Address, Pointer};
use crate::thread::{context_at, contexts, current_context};
use crate::{AbiVersion, Entry, call, registry};
use SyncMode::{Async, Blocking, BlockingOn};

c_numbers! {
    u32 {
        hipMemcpyHostToHost = 0,
        hipMemcpyHostToDevice = 1,
        hipMemcpyDeviceToHost = 2,
        hipMemcpyDeviceToDevice = 3,
        hipMemcpyDefault = 4,
        hipMemcpyDeviceToDeviceNoCU = 1024,
    }
}

pub const BATCH_HINTS: &str = "the hints are ignored; the copies run in order";

pub const ENTRIES: &[Entry] = &[
    api!(hipMemcpy, "4.2", Full, spt = "5.2", |target: Address, source: Address, bytes: usize, kind: u32| {
        CheckedCopy::linear(target, source, bytes, kind)?.submit(Blocking)
    }),
    api!(
        hipMemcpyAsync,
        "4.2",
        Full,
        spt = "5.2",
        |target: Address, source: Address, bytes: usize, kind: u32, stream: StreamHandle| {
            CheckedCopy::linear(target, source, bytes, kind)?.submit(Async(stream))
        }
    ),
    api!(
        hipMemcpyWithStream,
        "4.2",
        Full,
        |target: Address, source: Address, bytes: usize, kind: u32, stream: StreamHandle| {
            call::forbid_capture_from(AbiVersion::Hip7)?;
            CheckedCopy::linear(target, source, bytes, kind)?.submit(BlockingOn(stream))
        }
    ),
    api!(hipMemcpyHtoD, "4.2", Full, |target: Address, source: Address, bytes: usize| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyHostToDevice)?.submit(Blocking)
    }),
    api!(hipMemcpyDtoH, "4.2", Full, |target: Address, source: Address, bytes: usize| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToHost)?.submit(Blocking)
    }),
    api!(hipMemcpyDtoD, "4.2", Full, |target: Address, source: Address, bytes: usize| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToDevice)?.submit(Blocking)
    }),
    api!(hipMemcpyHtoDAsync, "4.2", Full, |target: Address,
                                           source: Address,
                                           bytes: usize,
                                           stream: StreamHandle| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyHostToDevice)?.submit(Async(stream))
    }),
    api!(hipMemcpyDtoHAsync, "4.2", Full, |target: Address,
                                           source: Address,
                                           bytes: usize,
                                           stream: StreamHandle| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToHost)?.submit(Async(stream))
    }),
    api!(hipMemcpyDtoDAsync, "4.2", Full, |target: Address,
                                           source: Address,
                                           bytes: usize,
                                           stream: StreamHandle| {
        CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToDevice)?.submit(Async(stream))
    }),
    api!(hipMemcpyPeer, "4.2", Full, |target: Address, to: i32, source: Address, from: i32, bytes: usize| {
        between_peers(to, from, Blocking, CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToDevice))
    }),
    api!(hipMemcpyPeerAsync, "4.2", Full, |target: Address,
                                           to: i32,
                                           source: Address,
                                           from: i32,
                                           bytes: usize,
                                           stream: StreamHandle| {
        between_peers(
            to,
            from,
            Async(stream),
            CheckedCopy::linear(target, source, bytes, hipMemcpyDeviceToDevice),
        )
    }),
    api!(
        hipMemcpyToSymbol,
        "4.2",
        Full,
        spt = "5.2",
        |symbol: Address, source: Address, bytes: usize, offset: usize, kind: u32| {
            CheckedCopy::to_symbol(symbol, source, bytes, offset, kind)?.submit(Blocking)
        }
    ),
    api!(
        hipMemcpyFromSymbol,
        "4.2",
        Full,
        spt = "5.2",
        |target: Address, symbol: Address, bytes: usize, offset: usize, kind: u32| {
            CheckedCopy::from_symbol(target, symbol, bytes, offset, kind)?.submit(Blocking)
        }
    ),
    api!(
        hipMemcpyToSymbolAsync,
        "4.2",
        Full,
        spt = "5.3",
        |symbol: Address, source: Address, bytes: usize, offset: usize, kind: u32, stream: StreamHandle| {
            CheckedCopy::to_symbol(symbol, source, bytes, offset, kind)?.submit(Async(stream))
        }
    ),
    api!(
        hipMemcpyFromSymbolAsync,
        "4.2",
        Full,
        spt = "5.3",
        |target: Address, symbol: Address, bytes: usize, offset: usize, kind: u32, stream: StreamHandle| {
            CheckedCopy::from_symbol(target, symbol, bytes, offset, kind)?.submit(Async(stream))
        }
    ),
    api!(hipGetSymbolAddress, "4.2", Full, |address: Pointer<Address>, symbol: Address| {
        address.write_with(|| Ok(registry::variable(current_context()?, symbol)?.0))
    }),
    api!(hipGetSymbolSize, "4.2", Full, |bytes: Pointer<usize>, symbol: Address| {
        bytes.write_with(|| Ok(registry::variable(current_context()?, symbol)?.1 as usize))
    }),
    api!(
        hipMemcpyBatchAsync,
        "7.1",
        Note(BATCH_HINTS),
        |targets: Pointer<Address>,
         sources: Pointer<Address>,
         sizes: Pointer<usize>,
         count: usize,
         _hints: Address,
         _hint_indices: Address,
         _hint_count: usize,
         failed: Pointer<usize>,
         stream: StreamHandle| {
            submit_batch(count, failed, stream, |index| {
                CheckedCopy::linear(
                    targets.at(index).read()?,
                    sources.at(index).read()?,
                    sizes.at(index).read()?,
                    hipMemcpyDefault,
                )
            })
        }
    ),
];

/// Which stream a copy or memset goes on, and whether the host waits for it.
#[derive(Clone, Copy)]
pub enum SyncMode {
    /// On the default stream. The host waits, unless only device memory takes part.
    Blocking,
    BlockingOn(StreamHandle),
    /// The host waits only if pageable memory takes part.
    Async(StreamHandle),
}

/// The kind of memory that a command touches. The later the kind, the more calls must wait for the command.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryClass {
    Device,
    /// Pinned, registered or managed memory, or device memory that has `SYNC_MEMOPS` set.
    Shared,
    /// Host memory that HIP did not allocate or register.
    Pageable,
}

impl MemoryClass {
    pub fn of(allocation: &Allocation) -> Self {
        let is_device_only =
            allocation.kind == MemoryKind::Device && !allocation.synchronous_operations.load(Relaxed);
        if is_device_only { Self::Device } else { Self::Shared }
    }
}

impl SyncMode {
    /// With no command, it only checks the stream.
    pub fn submit(self, command: Option<Command>, class: MemoryClass) -> Result<()> {
        let stream = match self {
            Blocking => StreamHandle::NULL,
            BlockingOn(stream) | Async(stream) => stream,
        };
        let stream = stream.resolve()?;
        let Some(command) = command else { return Ok(()) };
        let mut owners = Vec::new();
        if let Command::Copy(transfer) = &command
            && contexts()?.len() > 1
        {
            for allocation in
                [transfer.target, transfer.source].iter().filter_map(|side| memory::find(side.address))
            {
                allocation.note_copier(stream.context());
                owners.extend((allocation.kind == MemoryKind::Device).then_some(allocation.context));
            }
        }
        // AMD's runtime runs a copy that involves just one device on that device's default stream.
        owners.dedup();
        let others = if owners.len() == 1 && !capture::is_capturing(&stream) { &owners[..] } else { &[] };
        in_order_with(others, &stream, || self.queue(&stream, command, class))
    }

    fn queue(self, stream: &Arc<Stream>, command: Command, class: MemoryClass) -> Result<()> {
        match (self, class) {
            (Blocking, MemoryClass::Device) => stream.start(command),
            (Blocking, _) => stream.run(command),
            _ if capture::is_capturing(stream) => stream.submit(command),
            (BlockingOn(_), _) | (_, MemoryClass::Pageable) => stream.run(command),
            (Async(_), _) => stream.submit(command),
        }
    }
}

/// A copy whose two sides have been checked.
#[derive(Clone, Copy)]
pub struct CheckedCopy {
    pub transfer: Transfer,
    class: MemoryClass,
}

impl CheckedCopy {
    /// The pointers decide the direction. A wrong `kind` is an error only when both are to pageable memory.
    pub fn new(transfer: Transfer, kind: u32) -> Result<Self> {
        contexts()?;
        check_kind(kind)?;
        if transfer.extent.is_empty() {
            return Ok(Self { transfer, class: MemoryClass::Device });
        }
        let target = classify_side(transfer.target, transfer.extent, AccessMode::Write, "the destination")?;
        let source = classify_side(transfer.source, transfer.extent, AccessMode::Read, "the source")?;
        ensure!(
            target.min(source) != MemoryClass::Pageable
                || matches!(kind, hipMemcpyHostToHost | hipMemcpyDefault),
            InvalidValue,
            "the kind names device memory, but both pointers are to the host's; is one from malloc, not hipMalloc?"
        );
        Ok(Self { transfer, class: target.max(source) })
    }

    pub fn linear(target: Address, source: Address, bytes: usize, kind: u32) -> Result<Self> {
        Self::new(Transfer::linear(target, source, bytes as u64), kind)
    }

    pub fn to_symbol(
        symbol: Address,
        source: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result<Self> {
        ensure!(
            !matches!(kind, hipMemcpyHostToHost | hipMemcpyDeviceToHost),
            InvalidMemcpyDirection,
            "a symbol is on the device"
        );
        Self::linear(symbol_range(symbol, bytes, offset)?, source, bytes, kind)
    }

    pub fn from_symbol(
        target: Address,
        symbol: Address,
        bytes: usize,
        offset: usize,
        kind: u32,
    ) -> Result<Self> {
        ensure!(
            !matches!(kind, hipMemcpyHostToHost | hipMemcpyHostToDevice),
            InvalidMemcpyDirection,
            "a symbol is on the device"
        );
        Self::linear(target, symbol_range(symbol, bytes, offset)?, bytes, kind)
    }

    /// On AMD's runtime, an asynchronous copy of several rows from pageable memory to the device does not wait.
    /// So its source is copied at once, which is also when the program may reuse it.
    fn submit_staged(self, stream: &Arc<Stream>) -> Result<()> {
        let Transfer { target, source, extent } = self.transfer;
        let mut rows = vec![0u8; extent.bytes() as usize];
        for (index, row) in (0..).zip(rows.chunks_mut(extent.row_bytes as usize)) {
            caller::read_bytes(source.row(extent, index), row)?;
        }
        let (row_pitch, slice_pitch) = (extent.row_bytes, extent.row_bytes * extent.rows);
        let source = Region { address: rows.as_ptr() as Address, row_pitch, slice_pitch };
        let queued = stream.submit(Command::Copy(Transfer { target, source, extent }));
        queued.and(stream.release_in_order(rows))
    }

    pub fn submit(self, mode: SyncMode) -> Result<()> {
        /// A larger copy waits.
        const MAX_STAGED_BYTES: u64 = 1 << 20;
        let Transfer { target, source, extent } = self.transfer;
        let has_effect = !extent.is_empty() && target != source;
        if let (Async(stream), MemoryClass::Pageable) = (mode, self.class)
            && (extent.row_bytes + 1..=MAX_STAGED_BYTES).contains(&extent.bytes())
            && let Ok(stream) = stream.resolve()
            && !capture::is_capturing(&stream)
            && memory::find(target.address)
                .is_some_and(|it| it.kind == MemoryKind::Device && it.context == stream.context())
        {
            return self.submit_staged(&stream);
        }
        mode.submit(has_effect.then_some(Command::Copy(self.transfer)), self.class)
    }
}

pub fn check_kind(kind: u32) -> Result<()> {
    let is_known = matches!(kind, hipMemcpyHostToHost..=hipMemcpyDefault | hipMemcpyDeviceToDeviceNoCU);
    ensure!(is_known, InvalidMemcpyDirection, "{kind} is not a hipMemcpyKind");
    Ok(())
}

fn classify_side(region: Region, extent: Extent, access: AccessMode, side: &str) -> Result<MemoryClass> {
    let class = memory::find_box(region, extent).and_then(|allocation| match allocation {
        Some(allocation) => Ok(MemoryClass::of(&allocation)),
        None => caller::probe_box(region, extent, access).map(|()| MemoryClass::Pageable),
    });
    class.map_err(|error| error.about(side))
}

fn symbol_range(symbol: Address, bytes: usize, offset: usize) -> Result<Address> {
    let (address, size) = registry::variable(current_context()?, symbol)?;
    let fits = offset.checked_add(bytes).is_some_and(|end| end as u64 <= size);
    ensure!(fits, InvalidValue, "{bytes} bytes from offset {offset} do not fit a variable of {size} bytes");
    Ok(address + offset as u64)
}

/// A blocking copy between devices is also ordered with the default streams of both.
pub fn between_peers(to: i32, from: i32, mode: SyncMode, copy: Result<CheckedCopy>) -> Result<()> {
    let peers = [context_at(to)?, context_at(from)?];
    let copy = copy?;
    if !matches!(mode, Blocking) {
        return copy.submit(mode);
    }
    in_order_with(&peers, current_context()?.legacy_stream(), || copy.submit(mode))
}

/// Orders what `submit` queues on `own` with the default streams of other devices.
fn in_order_with(devices: &[&Context], own: &Arc<Stream>, submit: impl FnOnce() -> Result<()>) -> Result<()> {
    let others =
        || devices.iter().filter(|&&device| device != own.context()).map(|device| device.legacy_stream());
    others().try_for_each(|other| own.submit(Command::Wait(other.mark()?)))?;
    submit()?;
    others().try_for_each(|other| other.submit(Command::Wait(own.mark()?)))
}

/// Checks every copy before it queues the first. `failed` gets the index of a bad one, or else `SIZE_MAX`.
pub fn submit_batch(
    count: usize,
    failed: Pointer<usize>,
    stream: StreamHandle,
    make: impl Fn(usize) -> Result<CheckedCopy>,
) -> Result<()> {
    failed.write_unless_null(usize::MAX)?;
    ensure!(count > 0, InvalidValue, "the batch is empty");
    let checked = |index| make(index).or_else(|error| failed.write_unless_null(index).and(Err(error)));
    let copies: Vec<CheckedCopy> = (0..count).map(checked).collect::<Result<_>>()?;
    copies.into_iter().try_for_each(|copy| copy.submit(Async(stream)))
}
