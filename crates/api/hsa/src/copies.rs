//! Copies and fills.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::Lock;
use coxa_hsa_abi::{Dim3, PitchedPointer, Status};
use coxa_runtime::{Command, ErrorCode, Extent, Fill, Region, Transfer};

use crate::agents::Agent;
use crate::caller::{read, write};
use crate::error::{Result, catch_panic};
use crate::memory::check_range;
use crate::signals::{ALWAYS_TIMED, Signal};
use crate::system;
use crate::thread::LazyThread;
use crate::waiting::{wait_for, wake_all};

/// HSA reports a failed copy by a negative value of its completion signal.
const COPY_FAILED: i64 = -1;
const FILL_WORD_BYTES: u64 = size_of::<u32>() as u64;

struct AsyncCopy {
    agent: Agent,
    transfer: Transfer,
    /// The signals that have not yet been seen at zero.
    dependencies: Vec<Arc<Signal>>,
    completion: Arc<Signal>,
}

/// Oldest first.
static PENDING: Lock<VecDeque<AsyncCopy>> = Lock::new(VecDeque::new());
/// It runs whichever copy is ready, so a copy that waits holds up no other.
static COPY_THREAD: LazyThread = LazyThread::new("coxa-hsa-copy", run_async_copies);

impl AsyncCopy {
    fn run(self) {
        coxa_host::ensure_fault_handler();
        let start = system::timestamp();
        match catch_panic(|| copy(self.agent, self.transfer)) {
            Ok(()) => self.completion.complete(start),
            Err(error) => {
                error.report("an asynchronous copy");
                self.completion.update(|value| value.store(COPY_FAILED, SeqCst));
            }
        }
    }
}

fn run_async_copies() {
    loop {
        // Idle time is a wait of its own, so that it does not slow the polling of the next copy's dependencies.
        wait_for(None, || (!PENDING.lock().is_empty()).then_some(()));
        if let Some(copy) = wait_for(None, take_ready_copy) {
            copy.run();
        }
    }
}

fn take_ready_copy() -> Option<AsyncCopy> {
    let mut pending = PENDING.lock();
    for (index, copy) in pending.iter_mut().enumerate() {
        copy.dependencies.retain(|signal| signal.load() != 0);
        if copy.dependencies.is_empty() {
            return pending.remove(index);
        }
    }
    None
}

fn check_transfer(transfer: &Transfer) -> Result {
    [transfer.target, transfer.source].into_iter().try_for_each(|side| {
        let span = if transfer.extent.is_empty() { Some(0) } else { side.span(transfer.extent) };
        // A span that overflows is refused as too large.
        check_range(side.address, span.unwrap_or(u64::MAX))
    })
}

fn copy(agent: Agent, transfer: Transfer) -> Result {
    if transfer.extent.is_empty() {
        return Ok(());
    }
    agent.context().run_unordered(Command::Copy(transfer)).map_err(|cause| match cause.code() {
        // The stream has printed the diagnosis.
        ErrorCode::IllegalAddress => Status::ERROR_INVALID_ARGUMENT.into(),
        _ => cause.into(),
    })
}

fn copy_async(agent: Agent, transfer: Transfer, count: u32, dependencies: u64, completion: u64) -> Result {
    check_transfer(&transfer)?;
    let dependencies = Signal::get_list(dependencies, count)?;
    let completion = Signal::get(completion)?;
    COPY_THREAD.start()?;
    PENDING.lock().push_back(AsyncCopy { agent, transfer, dependencies, completion });
    wake_all();
    Ok(())
}

/// The offset is in bytes, rows and slices.
fn read_region(pitched_pointer: u64, offset: u64) -> Result<Region> {
    let PitchedPointer { base, row_pitch, slice_pitch } = read(pitched_pointer)?;
    let Dim3 { x, y, z } = read(offset)?;
    let address = base
        .saturating_add(slice_pitch.saturating_mul(z.into()))
        .saturating_add(row_pitch.saturating_mul(y.into()))
        .saturating_add(x.into());
    Ok(Region { address, row_pitch, slice_pitch })
}

api! {
    #[support(Full)]
    fn hsa_memory_copy(target: u64, source: u64, bytes: u64) {
        let transfer = Transfer::linear(target, source, bytes);
        check_transfer(&transfer)?;
        copy(Agent::HOST, transfer)
    }

    #[support(Full)]
    fn hsa_amd_memory_fill(target: u64, value: u32, count: u64) {
        ensure!(
            target.is_multiple_of(FILL_WORD_BYTES),
            ERROR_INVALID_ARGUMENT,
            "{target:#x} is not aligned to {FILL_WORD_BYTES} bytes"
        );
        let bytes = count.saturating_mul(FILL_WORD_BYTES);
        check_range(target, bytes)?;
        if count == 0 {
            return Ok(());
        }
        let fill = Fill {
            target: Region::linear(target),
            extent: Extent::linear(bytes),
            value: value.into(),
            element_bytes: FILL_WORD_BYTES as u8,
        };
        Ok(Agent::HOST.context().run_unordered(Command::Fill(fill))?)
    }

    #[support(Full)]
    fn hsa_amd_memory_async_copy(
        target: u64, target_agent: u64, source: u64, source_agent: u64, bytes: u64,
        count: u32, dependencies: u64, completion: u64,
    ) {
        Agent::get(source_agent)?;
        let transfer = Transfer::linear(target, source, bytes);
        copy_async(Agent::get(target_agent)?, transfer, count, dependencies, completion)
    }

    // The addresses say where the memory is, so the direction is not needed.
    #[support(Full)]
    fn hsa_amd_memory_async_copy_rect(
        target: u64, target_offset: u64, source: u64, source_offset: u64, size: u64, agent: u64, _direction: u32,
        count: u32, dependencies: u64, completion: u64,
    ) {
        let Dim3 { x, y, z } = read(size)?;
        let transfer = Transfer {
            target: read_region(target, target_offset)?,
            source: read_region(source, source_offset)?,
            extent: Extent { row_bytes: x.into(), rows: y.into(), slices: z.into() },
        };
        copy_async(Agent::get(agent)?, transfer, count, dependencies, completion)
    }

    #[support(Note(ALWAYS_TIMED))]
    fn hsa_amd_profiling_async_copy_enable(_enabled: u8) {
        Ok(())
    }

    #[support(Full)]
    fn hsa_amd_profiling_get_async_copy_time(signal: u64, result: u64) {
        write(result, Signal::get(signal)?.profiling_time())
    }
}
