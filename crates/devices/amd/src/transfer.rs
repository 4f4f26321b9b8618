//! Copies and fills. They use only HSA's asynchronous copies, which run on the copy engines, and which a fault cannot
//! hang. Those reach only memory that is mapped for the GPU, so any other goes through a staging buffer.

use std::collections::VecDeque;

use coxa_host::caller::{self, AccessMode, BadAddress};
use coxa_hsa_abi::{Dim3, PitchedPointer, PointerInfo, copy_direction, pointer_type};
use coxa_runtime::{Extent, Fill, Region, Result, Transfer, error};

use crate::gpu::Gpu;
use crate::library::call;
use crate::memory::{self, Buffer};
use crate::signal::Completion;

const STAGING_BYTES: u64 = 4 << 20;
/// One is being filled, one emptied, and one is between.
const STAGING_BUFFERS: usize = 3;
/// The most of a fill that comes from the host. The GPU doubles it until it is done.
const PATTERN_BYTES: u64 = 64 << 10;
const MAX_COPIES_IN_FLIGHT: usize = 32;
/// A copy engine takes a box only if its base and its pitch are multiples of this.
const BOX_ALIGNMENT: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    /// Only the host reaches it.
    Pageable,
    /// The host's, and mapped for every GPU.
    Pinned,
    Gpu {
        agent: u64,
        allocation: u64,
    },
}

/// One side of a copy.
#[derive(Clone, Copy)]
struct Side {
    region: Region,
    place: Place,
}

impl Side {
    fn of(gpu: &Gpu, region: Region, extent: Extent, mode: AccessMode) -> Result<Self> {
        let mut info = PointerInfo { own_size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
        // SAFETY: the result goes to a local of the size given.
        unsafe { call!(gpu.hsa, hsa_amd_pointer_info(region.address, &mut info, 0, 0, 0)) }?;
        let is_known = matches!(info.kind, pointer_type::HSA | pointer_type::LOCKED);
        let end = region.span(extent).map(|span| region.address + span);
        let is_whole = info.agent_address == info.host_address
            && end.is_some_and(|end| end <= info.agent_address + info.bytes);
        let place = match info.owner {
            agent if info.kind == pointer_type::HSA && gpu.host.gpus.contains(&agent) => {
                return Ok(Self { region, place: Place::Gpu { agent, allocation: info.agent_address } });
            }
            _ if is_known && is_whole => Place::Pinned,
            _ => Place::Pageable,
        };
        let rows = (0..extent.rows * extent.slices).map(|row| region.row(extent, row) - region.address);
        caller::probe_rows(region.address, rows, extent.row_bytes, mode).map_err(not_mapped)?;
        Ok(Self { region, place })
    }

    fn staged(buffer: &Buffer, extent: Extent) -> Self {
        let row_pitch = extent.row_bytes.next_multiple_of(BOX_ALIGNMENT);
        Self { region: Region { address: buffer.address, row_pitch, slice_pitch: 0 }, place: Place::Pinned }
    }

    fn moved(self, Extent { row_bytes, rows, slices }: Extent) -> Self {
        let Region { address, row_pitch, slice_pitch } = self.region;
        let address = address + row_bytes + rows * row_pitch + slices * slice_pitch;
        Self { region: Region { address, ..self.region }, ..self }
    }
}

fn not_mapped(BadAddress(address): BadAddress) -> coxa_runtime::Error {
    error!(InvalidValue, "a copy reached {address:#x}, which is not mapped for it")
}

/// Who can copy between two places with no staging.
#[derive(Clone, Copy)]
enum Copier {
    Host,
    /// With the agents that HSA is told of, the target's first.
    Gpu {
        gpu: u64,
        agents: [u64; 2],
        direction: u32,
    },
}

impl Copier {
    fn between(host: u64, target: Place, source: Place) -> Option<Self> {
        let within = |gpu| Self::Gpu { gpu, agents: [gpu; 2], direction: copy_direction::DeviceToDevice };
        Some(match (target, source) {
            (Place::Gpu { agent: gpu, .. }, Place::Pinned) => {
                Self::Gpu { gpu, agents: [gpu, host], direction: copy_direction::HostToDevice }
            }
            (Place::Pinned, Place::Gpu { agent: gpu, .. }) => {
                Self::Gpu { gpu, agents: [host, gpu], direction: copy_direction::DeviceToHost }
            }
            (Place::Gpu { agent: to, allocation: written }, Place::Gpu { agent: from, allocation: read }) => {
                match () {
                    () if to == from || memory::is_mapped_for(from, to, written) => within(from),
                    () if memory::is_mapped_for(to, from, read) => within(to),
                    () => return None,
                }
            }
            (Place::Gpu { .. }, _) | (_, Place::Gpu { .. }) => return None,
            _ => Self::Host,
        })
    }
}

/// Copies that have been started.
#[derive(Default)]
struct InFlight(VecDeque<Completion>);

impl InFlight {
    /// Each copy has its own signal, since an engine with no atomics overwrites the value.
    fn start(&mut self, gpu: &Gpu, copy: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        self.wait_until_at_most(MAX_COPIES_IN_FLIGHT - 1)?;
        let completion = Completion::new(gpu.hsa)?;
        match copy(completion.0) {
            Ok(()) => self.0.push_back(completion),
            Err(error) => {
                completion.release();
                return Err(error);
            }
        }
        Ok(())
    }

    fn wait_until_at_most(&mut self, count: usize) -> Result<()> {
        self.0
            .drain(..self.0.len().saturating_sub(count))
            .try_for_each(|completion| completion.wait(|| Ok(())))
    }

    fn finish(mut self) -> Result<()> {
        self.wait_until_at_most(0)
    }
}

/// The base, and the offset from it, of a box that a copy engine can take.
fn as_box(address: u64, row_pitch: u64, row_bytes: u64) -> Option<(PitchedPointer, Dim3)> {
    let x = address % BOX_ALIGNMENT;
    let pointer = PitchedPointer { base: address - x, row_pitch, slice_pitch: 0 };
    (row_pitch.is_multiple_of(BOX_ALIGNMENT) && x + row_bytes <= row_pitch)
        .then_some((pointer, Dim3 { x: x as u32, y: 0, z: 0 }))
}

/// The host's copies are done when this returns.
fn start_direct(
    gpu: &Gpu,
    copier: Copier,
    target: Region,
    source: Region,
    extent: Extent,
) -> Result<InFlight> {
    let (hsa, mut in_flight) = (gpu.hsa, InFlight::default());
    let is_dense = [target, source].iter().all(|side| side.row_pitch == extent.row_bytes);
    let Extent { row_bytes, rows, slices } = if is_dense {
        Extent { row_bytes: extent.row_bytes * extent.rows, rows: 1, ..extent }
    } else {
        extent
    };
    for slice in 0..slices {
        let [to, from] = [target, source].map(|side| side.address + slice * side.slice_pitch);
        let mut each_row = (0..rows).map(|row| (to + row * target.row_pitch, from + row * source.row_pitch));
        let Copier::Gpu { gpu: agent, agents: [to_agent, from_agent], direction } = copier else {
            each_row
                .try_for_each(|(to, from)| caller::copy_within(to, from, row_bytes))
                .map_err(not_mapped)?;
            continue;
        };
        if rows > 1
            && let Some((to, to_offset)) = as_box(to, target.row_pitch, row_bytes)
            && let Some((from, from_offset)) = as_box(from, source.row_pitch, row_bytes)
            && let (Ok(x), Ok(y)) = (row_bytes.try_into(), rows.try_into())
        {
            let size = Dim3 { x, y, z: 1 };
            // SAFETY: the runtime has checked both sides, and they are mapped for the agent.
            let copy = |done| unsafe {
                call!(
                    hsa,
                    hsa_amd_memory_async_copy_rect(
                        &to,
                        &to_offset,
                        &from,
                        &from_offset,
                        &size,
                        agent,
                        direction,
                        0,
                        0,
                        done
                    )
                )
            };
            // Only gfx9 and later copy boxes, and only while their engines are on.
            if in_flight.start(gpu, copy).is_ok() {
                continue;
            }
            crate::fault::check()?;
        }
        for (to, from) in each_row {
            // SAFETY: as above.
            in_flight.start(gpu, |done| unsafe {
                call!(hsa, hsa_amd_memory_async_copy(to, to_agent, from, from_agent, row_bytes, 0, 0, done))
            })?;
        }
    }
    Ok(in_flight)
}

/// One of the sides is pinned, or the two are known to be reachable together.
fn start(gpu: &Gpu, target: Side, source: Side, extent: Extent) -> Result<InFlight> {
    let copier = Copier::between(gpu.host.agent, target.place, source.place).expect("the callers see to it");
    start_direct(gpu, copier, target.region, source.region, extent)
}

/// The offset and the size of each part that fits in a staging buffer.
fn pieces(extent: Extent) -> impl Iterator<Item = (Extent, Extent)> {
    let most_rows = (STAGING_BYTES / extent.row_bytes.next_multiple_of(BOX_ALIGNMENT)).max(1);
    let steps = |end: u64, step: u64| (0..end).step_by(step as usize).map(move |at| (at, step.min(end - at)));
    (0..extent.slices).flat_map(move |slices| {
        steps(extent.rows, most_rows).flat_map(move |(first_row, rows)| {
            steps(extent.row_bytes, STAGING_BYTES).map(move |(first_byte, row_bytes)| {
                (
                    Extent { row_bytes: first_byte, rows: first_row, slices },
                    Extent { row_bytes, rows, slices: 1 },
                )
            })
        })
    })
}

fn copy_staged(gpu: &Gpu, target: Side, source: Side, extent: Extent) -> Result<()> {
    let mut emptying: VecDeque<(Buffer, InFlight)> = VecDeque::new();
    let give_back =
        |(buffer, in_flight): (Buffer, InFlight)| in_flight.finish().map(|()| gpu.staging.give_back(buffer));
    let empty = |(buffer, filling, offset, size): (Buffer, InFlight, Extent, Extent)| {
        filling.finish()?;
        start(gpu, target.moved(offset), Side::staged(&buffer, size), size)
            .map(|in_flight| (buffer, in_flight))
    };
    let mut filled = None;
    for (offset, size) in pieces(extent) {
        if emptying.len() == STAGING_BUFFERS - 1 {
            emptying.pop_front().map_or(Ok(()), give_back)?;
        }
        let buffer = gpu.staging.take(gpu, size.row_bytes.next_multiple_of(BOX_ALIGNMENT) * size.rows)?;
        let filling = start(gpu, Side::staged(&buffer, size), source.moved(offset), size)?;
        emptying.extend(filled.replace((buffer, filling, offset, size)).map(empty).transpose()?);
    }
    emptying.extend(filled.map(empty).transpose()?);
    emptying.into_iter().try_for_each(give_back)
}

fn copy_between(gpu: &Gpu, target: Side, source: Side, extent: Extent) -> Result<()> {
    match Copier::between(gpu.host.agent, target.place, source.place) {
        Some(copier) => start_direct(gpu, copier, target.region, source.region, extent)?.finish(),
        None => copy_staged(gpu, target, source, extent),
    }
}

pub fn copy(gpu: &Gpu, &Transfer { target, source, extent }: &Transfer) -> Result<()> {
    if extent.is_empty() {
        return Ok(());
    }
    let source = Side::of(gpu, source, extent, AccessMode::Read)?;
    copy_between(gpu, Side::of(gpu, target, extent, AccessMode::Write)?, source, extent)
}

/// HSA's own fill waits with no time limit, and takes only whole dwords in one row.
pub fn fill(gpu: &Gpu, &Fill { target, extent, value, element_bytes }: &Fill) -> Result<()> {
    if extent.is_empty() {
        return Ok(());
    }
    let target = Side::of(gpu, target, extent, AccessMode::Write)?;
    let elements = extent.row_bytes.min(PATTERN_BYTES) as usize / usize::from(element_bytes);
    let pattern = value.to_le_bytes()[..element_bytes.into()].repeat(elements);
    let mut done = Extent::linear(pattern.len() as u64);
    copy_between(
        gpu,
        target,
        Side { region: Region::linear(pattern.as_ptr() as u64), place: Place::Pageable },
        done,
    )?;
    let axes: [fn(&mut Extent) -> &mut u64; 3] =
        [|it| &mut it.row_bytes, |it| &mut it.rows, |it| &mut it.slices];
    for axis in axes {
        let wanted = *axis(&mut { extent });
        while let length @ 1.. = *axis(&mut done)
            && length < wanted
        {
            let (mut offset, mut more) = (Extent { row_bytes: 0, rows: 0, slices: 0 }, done);
            (*axis(&mut offset), *axis(&mut more)) = (length, length.min(wanted - length));
            copy_between(gpu, target.moved(offset), target, more)?;
            *axis(&mut done) += *axis(&mut more);
        }
    }
    Ok(())
}
