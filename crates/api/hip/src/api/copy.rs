//! Linear copies, and the checks and timing that all copies share.

use std::sync::atomic::Ordering::Relaxed;

use coxa_runtime::{Allocation, Command, Extent, MemoryKind, Region, Result, Transfer};
use coxa_runtime::{capture, ensure, memory};

use crate::api::stream::StreamHandle;
use crate::caller::{self, Access, Address, Pointer};
use crate::thread::{context_at, contexts, current_context};
use crate::{Entry, registry};
use When::{Async, Blocking, BlockingOn};

/// `hipMemcpyKind`.
pub const HOST_TO_HOST: u32 = 0;
pub const HOST_TO_DEVICE: u32 = 1;
pub const DEVICE_TO_HOST: u32 = 2;
pub const DEVICE_TO_DEVICE: u32 = 3;
pub const INFERRED: u32 = 4;
const DEVICE_TO_DEVICE_WITHOUT_KERNEL: u32 = 1024;

pub const ENTRIES: &[Entry] = &[
    api!(hipMemcpy, "4.2", twin = "5.2", |target: Address, source: Address, bytes: usize, kind: u32| {
        Copy::linear(target, source, bytes, kind)?.submit(Blocking)
    }),
    api!(
        hipMemcpyAsync,
        "4.2",
        twin = "5.2",
        |target: Address, source: Address, bytes: usize, kind: u32, stream: StreamHandle| {
            Copy::linear(target, source, bytes, kind)?.submit(Async(stream))
        }
    ),
    api!(hipMemcpyWithStream, "4.2", |target: Address,
                                      source: Address,
                                      bytes: usize,
                                      kind: u32,
                                      stream: StreamHandle| {
        Copy::linear(target, source, bytes, kind)?.submit(BlockingOn(stream))
    }),
    api!(hipMemcpyHtoD, "4.2", |target: Address, source: Address, bytes: usize| {
        Copy::linear(target, source, bytes, HOST_TO_DEVICE)?.submit(Blocking)
    }),
    api!(hipMemcpyDtoH, "4.2", |target: Address, source: Address, bytes: usize| {
        Copy::linear(target, source, bytes, DEVICE_TO_HOST)?.submit(Blocking)
    }),
    api!(hipMemcpyDtoD, "4.2", |target: Address, source: Address, bytes: usize| {
        Copy::linear(target, source, bytes, DEVICE_TO_DEVICE)?.submit(Blocking)
    }),
    api!(hipMemcpyHtoDAsync, "4.2", |target: Address,
                                     source: Address,
                                     bytes: usize,
                                     stream: StreamHandle| {
        Copy::linear(target, source, bytes, HOST_TO_DEVICE)?.submit(Async(stream))
    }),
    api!(hipMemcpyDtoHAsync, "4.2", |target: Address,
                                     source: Address,
                                     bytes: usize,
                                     stream: StreamHandle| {
        Copy::linear(target, source, bytes, DEVICE_TO_HOST)?.submit(Async(stream))
    }),
    api!(hipMemcpyDtoDAsync, "4.2", |target: Address,
                                     source: Address,
                                     bytes: usize,
                                     stream: StreamHandle| {
        Copy::linear(target, source, bytes, DEVICE_TO_DEVICE)?.submit(Async(stream))
    }),
    api!(hipMemcpyPeer, "4.2", |target: Address, to: i32, source: Address, from: i32, bytes: usize| {
        between_peers(to, from, Blocking, Copy::linear(target, source, bytes, DEVICE_TO_DEVICE))
    }),
    api!(hipMemcpyPeerAsync, "4.2", |target: Address,
                                     to: i32,
                                     source: Address,
                                     from: i32,
                                     bytes: usize,
                                     stream: StreamHandle| {
        between_peers(to, from, Async(stream), Copy::linear(target, source, bytes, DEVICE_TO_DEVICE))
    }),
    api!(
        hipMemcpyToSymbol,
        "4.2",
        twin = "5.2",
        |symbol: Address, source: Address, bytes: usize, offset: usize, kind: u32| {
            Copy::to_symbol(symbol, source, bytes, offset, kind)?.submit(Blocking)
        }
    ),
    api!(
        hipMemcpyFromSymbol,
        "4.2",
        twin = "5.2",
        |target: Address, symbol: Address, bytes: usize, offset: usize, kind: u32| {
            Copy::from_symbol(target, symbol, bytes, offset, kind)?.submit(Blocking)
        }
    ),
    api!(
        hipMemcpyToSymbolAsync,
        "4.2",
        twin = "5.3",
        |symbol: Address, source: Address, bytes: usize, offset: usize, kind: u32, stream: StreamHandle| {
            Copy::to_symbol(symbol, source, bytes, offset, kind)?.submit(Async(stream))
        }
    ),
    api!(
        hipMemcpyFromSymbolAsync,
        "4.2",
        twin = "5.3",
        |target: Address, symbol: Address, bytes: usize, offset: usize, kind: u32, stream: StreamHandle| {
            Copy::from_symbol(target, symbol, bytes, offset, kind)?.submit(Async(stream))
        }
    ),
    api!(hipGetSymbolAddress, "4.2", |address: Pointer<Address>, symbol: Address| {
        address.write_with(|| Ok(registry::variable(current_context()?, symbol)?.0))
    }),
    api!(hipGetSymbolSize, "4.2", |bytes: Pointer<usize>, symbol: Address| {
        bytes.write_with(|| Ok(registry::variable(current_context()?, symbol)?.1 as usize))
    }),
    api!(hipMemcpyBatchAsync, "7.1", |targets: Pointer<Address>,
                                      sources: Pointer<Address>,
                                      sizes: Pointer<usize>,
                                      count: usize,
                                      _hints: Address,
                                      _hint_indices: Address,
                                      _hint_count: usize,
                                      failed: Pointer<usize>,
                                      stream: StreamHandle| {
        submit_batch(count, failed, stream, |index| {
            Copy::linear(
                targets.at(index).read()?,
                sources.at(index).read()?,
                sizes.at(index).read()?,
                INFERRED,
            )
        })
    }),
];

/// How a call that moves memory is ordered.
#[derive(Clone, Copy)]
pub enum When {
    /// On the default stream. The host waits, unless only device memory takes part.
    Blocking,
    BlockingOn(StreamHandle),
    /// The host waits only if the program's unregistered memory takes part.
    Async(StreamHandle),
}

/// Whose memory a command touches, in order of how much the host must wait for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Device,
    Shared,
    Pageable,
}

impl Reach {
    pub fn of(allocation: &Allocation) -> Self {
        let is_apart =
            allocation.kind == MemoryKind::Device && !allocation.synchronous_operations.load(Relaxed);
        if is_apart { Self::Device } else { Self::Shared }
    }
}

impl When {
    /// With no command, it only checks the stream.
    pub fn submit(self, command: Option<Command>, reach: Reach) -> Result<()> {
        let stream = match self {
            Blocking => StreamHandle::NULL,
            BlockingOn(stream) | Async(stream) => stream,
        };
        let (stream, Some(command)) = (stream.resolve()?, command) else { return Ok(()) };
        if let Command::Copy(transfer) = &command
            && contexts()?.len() > 1
        {
            let sides =
                [transfer.target, transfer.source].into_iter().filter_map(|side| memory::find(side.address));
            sides.for_each(|side| side.note_copier(stream.context()));
        }
        match (self, reach) {
            (Blocking, Reach::Device) => stream.start(command),
            (Blocking, _) => stream.run(command),
            _ if capture::is_capturing(&stream) => stream.submit(command),
            (BlockingOn(_), _) | (_, Reach::Pageable) => stream.run(command),
            (Async(_), _) => stream.submit(command),
        }
    }
}

/// A copy whose two sides have been checked.
#[derive(Clone, Copy)]
pub struct Copy {
    pub transfer: Transfer,
    reach: Reach,
}

impl Copy {
    /// The pointers decide the direction; `kind` is held against them only when neither is HIP's.
    pub fn new(transfer: Transfer, kind: u32) -> Result<Self> {
        contexts()?;
        check_kind(kind)?;
        if transfer.extent.is_empty() {
            return Ok(Self { transfer, reach: Reach::Device });
        }
        let target = check_side(transfer.target, transfer.extent, Access::Write, "the destination")?;
        let source = check_side(transfer.source, transfer.extent, Access::Read, "the source")?;
        ensure!(
            target.min(source) != Reach::Pageable || matches!(kind, HOST_TO_HOST | INFERRED),
            InvalidValue,
            "the kind names device memory, but both pointers are to the host's; is one from malloc, not hipMalloc?"
        );
        Ok(Self { transfer, reach: target.max(source) })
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
            !matches!(kind, HOST_TO_HOST | DEVICE_TO_HOST),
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
            !matches!(kind, HOST_TO_HOST | HOST_TO_DEVICE),
            InvalidMemcpyDirection,
            "a symbol is on the device"
        );
        Self::linear(target, symbol_range(symbol, bytes, offset)?, bytes, kind)
    }

    pub fn submit(self, when: When) -> Result<()> {
        let Transfer { target, source, extent } = self.transfer;
        let has_effect = !extent.is_empty() && target != source;
        when.submit(has_effect.then_some(Command::Copy(self.transfer)), self.reach)
    }
}

pub fn check_kind(kind: u32) -> Result<()> {
    let is_known = kind <= INFERRED || kind == DEVICE_TO_DEVICE_WITHOUT_KERNEL;
    ensure!(is_known, InvalidMemcpyDirection, "{kind} is not a hipMemcpyKind");
    Ok(())
}

fn check_side(region: Region, extent: Extent, access: Access, side: &str) -> Result<Reach> {
    let reach = memory::find_box(region, extent).and_then(|allocation| match allocation {
        Some(allocation) => Ok(Reach::of(&allocation)),
        None => caller::probe_box(region, extent, access).map(|()| Reach::Pageable),
    });
    reach.map_err(|error| error.about(side))
}

fn symbol_range(symbol: Address, bytes: usize, offset: usize) -> Result<Address> {
    let (address, size) = registry::variable(current_context()?, symbol)?;
    let fits = offset.checked_add(bytes).is_some_and(|end| end as u64 <= size);
    ensure!(fits, InvalidValue, "{bytes} bytes from offset {offset} do not fit a variable of {size} bytes");
    Ok(address + offset as u64)
}

/// A blocking copy between devices also follows the default streams of both.
pub fn between_peers(to: i32, from: i32, when: When, copy: Result<Copy>) -> Result<()> {
    let (peers, copy) = ([context_at(to)?, context_at(from)?], copy?);
    if !matches!(when, Blocking) {
        return copy.submit(when);
    }
    let own = current_context()?.legacy_stream();
    let others = || peers.iter().map(|peer| peer.legacy_stream()).filter(|other| other.id() != own.id());
    others().try_for_each(|other| own.submit(Command::Wait(other.mark()?)))?;
    copy.submit(when)?;
    others().try_for_each(|other| other.submit(Command::Wait(own.mark()?)))
}

/// Checks every copy before it queues the first. `failed` gets the index of a bad one, or else the largest number.
pub fn submit_batch(
    count: usize,
    failed: Pointer<usize>,
    stream: StreamHandle,
    make: impl Fn(usize) -> Result<Copy>,
) -> Result<()> {
    failed.write_unless_null(usize::MAX)?;
    ensure!(count > 0, InvalidValue, "the batch is empty");
    let checked = |index| make(index).or_else(|error| failed.write_unless_null(index).and(Err(error)));
    let copies: Vec<Copy> = (0..count).map(checked).collect::<Result<_>>()?;
    copies.into_iter().try_for_each(|copy| copy.submit(Async(stream)))
}
