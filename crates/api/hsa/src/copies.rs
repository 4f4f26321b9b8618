//! Copies and fills.

use std::sync::atomic::Ordering::SeqCst;

use coxa_hsa_abi::Status;
use coxa_runtime::{Command, ErrorCode, Extent, Fill, Region, Transfer, spawn};

use crate::agents::Agent;
use crate::caller::{read, read_all, write};
use crate::entry::{Error, Result};
use crate::memory::check_range;
use crate::signals::Signal;
use crate::{system, waiting};

fn check(transfer: &Transfer) -> Result {
    [transfer.target, transfer.source].into_iter().try_for_each(|side| {
        let span = if transfer.extent.is_empty() { Some(0) } else { side.span(transfer.extent) };
        check_range(side.address, span.unwrap_or(u64::MAX))
    })
}

fn copy(agent: Agent, transfer: Transfer) -> Result {
    if transfer.extent.is_empty() {
        return Ok(());
    }
    // The stream has printed the diagnosis.
    agent.context().run_aside(Command::Copy(transfer)).map_err(|cause| match cause.code() {
        ErrorCode::IllegalAddress => Status::ERROR_INVALID_ARGUMENT.into(),
        _ => cause.into(),
    })
}

/// Each has a thread, so that one which waits holds up no other.
fn copy_later(agent: Agent, transfer: Transfer, count: u32, dependencies: u64, completion: u64) -> Result {
    check(&transfer)?;
    let dependencies: Vec<_> =
        read_all(dependencies, count.into())?.into_iter().map(Signal::get).collect::<Result<_>>()?;
    let completion = Signal::get(completion)?;
    Ok(spawn("coxa-hsa-copy", move || {
        dependencies
            .iter()
            .for_each(|signal| _ = waiting::wait_for(None, || (signal.load() == 0).then_some(())));
        let start = system::timestamp();
        match copy(agent, transfer) {
            Ok(()) => completion.complete(start),
            Err(error) => {
                // HSA tells of a failed copy by a negative value.
                error.report("an asynchronous copy");
                completion.change(|value| value.store(-1, SeqCst));
            }
        }
    })?)
}

/// From an `hsa_pitched_ptr_t`, and an offset in bytes, rows and slices.
fn region(pitched: u64, offset: u64) -> Result<Region> {
    let ([base, row_pitch, slice_pitch], [x, y, z]) =
        (read::<[u64; 3]>(pitched)?, read::<[u32; 3]>(offset)?.map(u64::from));
    let address = [y.saturating_mul(row_pitch), z.saturating_mul(slice_pitch), x]
        .into_iter()
        .fold(base, u64::saturating_add);
    Ok(Region { address, row_pitch, slice_pitch })
}

api! {
    fn hsa_memory_copy(target: u64, source: u64, bytes: u64) {
        let transfer = Transfer::linear(target, source, bytes);
        check(&transfer).and_then(|()| copy(Agent::HOST, transfer))
    }

    fn hsa_amd_memory_fill(target: u64, value: u32, count: u64) {
        ensure!(target.is_multiple_of(4), ERROR_INVALID_ARGUMENT, "{target:#x} is not aligned to 4 bytes");
        let extent = Extent::linear(count.saturating_mul(4));
        check_range(target, extent.row_bytes)?;
        let fill = Fill { target: Region::linear(target), extent, value: value.into(), element_bytes: 4 };
        if count == 0 { Ok(()) } else { Agent::HOST.context().run_aside(Command::Fill(fill)).map_err(Error::from) }
    }

    fn hsa_amd_memory_async_copy(target: u64, target_agent: u64, source: u64, source_agent: u64, bytes: u64, count: u32, dependencies: u64, completion: u64) {
        let agent = Agent::get(source_agent).and(Agent::get(target_agent))?;
        copy_later(agent, Transfer::linear(target, source, bytes), count, dependencies, completion)
    }

    fn hsa_amd_memory_async_copy_rect(target: u64, target_offset: u64, source: u64, source_offset: u64, size: u64, agent: u64, _direction: u32, count: u32, dependencies: u64, completion: u64) {
        let [row_bytes, rows, slices] = read::<[u32; 3]>(size)?.map(u64::from);
        let (target, source) = (region(target, target_offset)?, region(source, source_offset)?);
        let transfer = Transfer { target, source, extent: Extent { row_bytes, rows, slices } };
        copy_later(Agent::get(agent)?, transfer, count, dependencies, completion)
    }

    // Times are always taken.
    fn hsa_amd_profiling_async_copy_enable(_enabled: u8) {
        Ok(())
    }

    fn hsa_amd_profiling_get_async_copy_time(signal: u64, times: u64) {
        write(times, Signal::get(signal)?.times())
    }
}
