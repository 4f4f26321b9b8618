//! Checks and records copies, fills and stream-ordered frees, and carries taints through copies.

use std::sync::Arc;

use crate::findings::Folder;
use crate::kernel::{Conflict, Order, record_reads};
use crate::order::{Area, Operation, StreamPoint};
use crate::record::Kind;
use crate::regions::{RegionKind, TrackedRegion, count_bytes};
use crate::shadow::{AccessKind, Any, Cell, Exhausted, Page, Run, Shadow, Taint, by_pages, pieces};
use crate::times::{self, Lookup, Whose};
use crate::{State, options};

/// Uninitialised bytes are taken for a struct's padding if there are fewer than this, after initialised ones.
const PADDING_BYTES: u64 = 16;

/// Some bytes of a dword that a copy reads, with their uninitialised bits shifted down to bit 0.
struct TaintedPart {
    offset: u64,
    length: u32,
    taint: Taint,
}

/// The order for a point in a stream.
#[derive(Clone, Copy)]
struct AtPoint<'p> {
    ordered_until: u64,
    lookup: &'p Lookup<'p>,
}

impl Order for AtPoint<'_> {
    fn follows(self, cell: Cell) -> bool {
        cell.time() <= self.ordered_until || self.lookup.whose(cell.time()) != Whose::Unordered
    }

    fn is_of_group(self, _: Cell) -> bool {
        false
    }

    fn ordered_until(self) -> u64 {
        self.ordered_until
    }
}

impl State {
    /// If the operation is a copy or a fill, unprotects its memory, reports what is wrong and updates the shadow.
    pub fn start_transfer(&mut self, operation: &Arc<Operation>, ordered_until: u64) {
        let Some(&target) = operation.areas.first() else { return };
        operation.areas.iter().for_each(|&area| self.open_area(operation, area));
        let mut source_rows = operation.areas.get(1).map(|source| source.rows());
        let outcome = self.order_transfer(operation, ordered_until).and_then(|()| {
            target.rows().try_for_each(|to| {
                self.propagate(
                    operation,
                    to,
                    source_rows.as_mut().and_then(Iterator::next),
                    target.extent.row_bytes,
                )
            })
        });
        if outcome.is_err() {
            self.report_exhaustion();
        }
    }

    fn open_area(&mut self, operation: &Operation, area: Area) {
        let Some(region) = self.regions.open(area.region.address) else { return };
        let end = area.rows().last().unwrap_or(area.region.address) + area.extent.row_bytes;
        for block in operation.pools.overlapping(area.region.address..end.min(region.start + region.bytes)) {
            block.prepare(region, self.blind_operations);
        }
        // Only a stream-ordered free counts. After any other, the address may be that of the program's own memory.
        let freed_after = region.freed.as_ref().and_then(|freed| freed.after.as_ref());
        if freed_after.is_some_and(|after| !after.follows(operation)) {
            self.findings.add(Kind::UseAfterFree, &operation.stack, |_| {
                let notes = [operation.note("it was queued")].into_iter().chain(region.notes()).collect();
                (format!("{} is not ordered before the free of {}", operation.call, region.name()), notes)
            });
        }
    }

    /// Reports its races with earlier accesses, and records it if a later one could race with it.
    fn order_transfer(&mut self, operation: &Arc<Operation>, ordered_until: u64) -> Result<(), Exhausted> {
        if !options::records_accesses() {
            return Ok(());
        }
        let is_alone = ordered_until == times::last();
        let needs_record = !self.order.precedes_the_rest(operation);
        let time = needs_record.then(|| times::take(operation, 1).start);
        crate::version::change();
        let order = AtPoint { ordered_until, lookup: &Lookup::new(&operation.point) };
        for &area in &operation.areas {
            let is_followed = |it: &&TrackedRegion| {
                it.kind != RegionKind::Internal && it.freed.as_ref().is_none_or(|freed| freed.after.is_some())
            };
            let Some(region) = self.regions.find(area.region.address).filter(is_followed) else { continue };
            let within = |row: u64| {
                (row, area.extent.row_bytes.min((region.start + region.bytes).saturating_sub(row)))
            };
            let mut rows = area.rows().map(within).take_while(|_| !is_alone && region.freed.is_none());
            if let Some((address, other, conflict)) =
                rows.find_map(|row| unordered_access(region, row, area.is_written, order))
            {
                self.findings.add(Kind::Race, (&operation.stack, &other.stack), |folder| {
                    let own = operation.note(if area.is_written {
                        "this write was queued"
                    } else {
                        "this read was queued"
                    });
                    let place = region.describe_position(address, 1);
                    let summary =
                        format!("no event orders {} with another stream's access, {place}", operation.call);
                    let others = match other.kernel {
                        Some(_) => other.access_notes(conflict, folder),
                        None if conflict.is_write => vec![other.note("the other write was queued")],
                        None => vec![other.note("the read was queued")],
                    };
                    (summary, [vec![own], others, region.notes()].concat())
                });
            }
            let Some(time) = time else { continue };
            for (start, bytes) in
                area.rows().map(within).flat_map(|(row, bytes)| by_pages(region.offset(row), bytes))
            {
                let access = Cell::new(time, 0, AccessKind::Plain);
                let write = |page: &mut Page| record(page, (start, bytes), area.is_written, access, order);
                (&*region.shadow).with_page(start as usize / 4, write)?;
            }
        }
        Ok(())
    }

    /// Reports another stream's access that ran before a stream-ordered free only by luck.
    pub fn report_unordered_free(&mut self, address: u64, after: &StreamPoint) {
        let order = AtPoint { ordered_until: self.order.ordered_until(after), lookup: &Lookup::new(after) };
        if order.ordered_until < times::last()
            && let Some(region) = self.regions.find(address)
            && let Some((_, other, conflict)) =
                unordered_access(region, (region.start, region.bytes), true, order)
        {
            self.findings.add(Kind::UseAfterFree, &other.stack, |folder| {
                let summary =
                    format!("another stream's access is not ordered before the free of {}", region.name());
                let access = match other.kernel {
                    Some(_) => other.access_notes(conflict, folder),
                    None => vec![other.note("it was queued")],
                };
                (summary, [access, region.notes()].concat())
            });
        }
    }

    /// Updates the taints for one row. `from` is `None` for a fill.
    fn propagate(
        &mut self,
        operation: &Operation,
        to: u64,
        from: Option<u64>,
        bytes: u64,
    ) -> Result<(), Exhausted> {
        let tracked = |address: u64| {
            let region = self.regions.find(address).filter(|region| region.kind == RegionKind::Device)?;
            let is_there = region.freed.as_ref().is_none_or(|freed| freed.after.is_some());
            (is_there && region.holds(address, bytes)).then(|| (region, region.offset(address)))
        };
        let source = from.and_then(tracked);
        let Some((region, target)) = tracked(to) else {
            if let Some((region, start)) = source
                && let Some((offset, origin)) = uninitialized_output(region, start, bytes)?
            {
                self.findings.add(Kind::Uninitialized, origin, |folder: &Folder| {
                    let (call, offset, name) = (operation.call, count_bytes(offset), region.name());
                    let summary =
                        format!("{call} brings the host an uninitialised value, from {offset} into {name}");
                    (
                        summary,
                        [self.origins.notes(origin, folder), vec![operation.note("the copy was queued")]]
                            .concat(),
                    )
                });
            }
            return Ok(());
        };
        let Some((source, offset)) = source else { return region.shadow.assign(target, bytes, true) };
        // A page at a time, so that the list of parts stays short.
        for (start, length) in by_pages(target, bytes) {
            let parts = tainted(source, offset + start - target, length, |_| true)?;
            let is_blank = parts.len() as u64 * 4 >= length
                && parts.iter().all(|part| part.taint == Taint::NEVER_WRITTEN);
            region.shadow.assign(start, length, !is_blank)?;
            if !is_blank && !parts.is_empty() {
                (&*region.shadow).with_page(start as usize / 4, |page| {
                    parts.iter().try_for_each(|part| {
                        pieces(start + part.offset, part.length.into()).try_for_each(|piece| {
                            let bits = part.taint.bits >> (8 * piece.offset) << (8 * piece.first);
                            page.write(piece.dword, piece.bits(), Taint { bits, ..part.taint })
                        })
                    })
                })?;
            }
        }
        Ok(())
    }
}

/// Records a transfer's access to a range within one page.
fn record(
    page: &mut Page,
    (start, bytes): (u64, u64),
    is_written: bool,
    access: Cell,
    order: AtPoint<'_>,
) -> Result<(), Exhausted> {
    let mut put = |run: Run, bytes: u8| match is_written {
        true => page.writes.replace(run, access.with_thread(0, bytes), Any).map(drop),
        false => record_reads(page, run, access.with_thread(0, bytes), order),
    };
    if (start | bytes).is_multiple_of(4) {
        return put(Run { length: bytes as usize / 4, ..Run::of_one(start as usize / 4) }, Cell::ALL_BYTES);
    }
    pieces(start, bytes).try_for_each(|piece| put(Run::of_one(piece.dword), piece.bytes()))
}

/// Finds an access that conflicts with reading or writing a range, with its address and its operation.
fn unordered_access(
    region: &TrackedRegion,
    (start, bytes): (u64, u64),
    writes: bool,
    order: AtPoint<'_>,
) -> Option<(u64, Arc<Operation>, Conflict)> {
    let used = by_pages(region.offset(start), bytes).filter(|&(from, _)| region.shadow.is_used(from));
    let (offset, conflict) = used.into_iter().find_map(|(from, bytes)| {
        let search = |page: &mut Page| {
            let planes = [(&page.writes, true), (&page.reads[0], false), (&page.reads[1], false)];
            let mut recent = planes
                .into_iter()
                .filter(|(cells, is_write)| (writes || *is_write) && cells.latest() > order.ordered_until);
            Ok(recent.find_map(|(cells, is_write)| {
                pieces(from, bytes).find_map(|piece| {
                    let cell = cells.get(piece.dword);
                    let conflicts =
                        cell.bytes() & piece.bytes() != 0 && cell.kind() != AccessKind::Synchronizing;
                    (conflicts && !order.follows(cell))
                        .then_some((from + piece.offset, Conflict { cell, is_write }))
                })
            }))
        };
        (&*region.shadow).with_page(from as usize / 4, search).ok()?
    })?;
    Some(((region.start & !3) + offset, times::owner(conflict.cell.time())?.1, conflict))
}

/// Finds an uninitialised value that a kernel stored, and returns its offset and origin. Bytes that nothing wrote do not
/// count, since programs copy whole buffers.
fn uninitialized_output(
    region: &TrackedRegion,
    start: u64,
    bytes: u64,
) -> Result<Option<(u64, u32)>, Exhausted> {
    let is_written = |offset: u64| {
        let dword = offset as usize / 4;
        (&*region.shadow).with_page(dword, |page| Ok(page.taint(dword).bits != u32::MAX))
    };
    let mut run = 0..0;
    for (first, bytes) in by_pages(start, bytes).filter(|&(first, _)| region.shadow.is_used(first)) {
        let parts = tainted(region, first, bytes, |page| !page.is_plain())?;
        for part in parts
            .iter()
            .filter(|part| part.taint.origin != 0 && part.taint.bits.count_ones() == 8 * part.length)
        {
            let offset = first + part.offset;
            run = if offset == run.end && !run.is_empty() { run.start } else { offset }
                ..offset + u64::from(part.length);
            if run.end - run.start >= PADDING_BYTES
                || !(is_written(run.start)? || run.start >= 4 && is_written(run.start - 4)?)
            {
                return Ok(Some((run.start, part.taint.origin)));
            }
        }
    }
    Ok(None)
}

/// The parts of a range that have a taint, in the pages that are `wanted`.
fn tainted(
    region: &TrackedRegion,
    start: u64,
    bytes: u64,
    wanted: impl Fn(&Page) -> bool,
) -> Result<Vec<TaintedPart>, Exhausted> {
    let mut parts = Vec::new();
    for (from, bytes) in by_pages(start, bytes).filter(|&(from, _)| !region.shadow.is_page_clean(from)) {
        (&*region.shadow).with_page(from as usize / 4, |page| {
            for piece in pieces(from, if wanted(page) { bytes } else { 0 }) {
                let taint = page.taint(piece.dword);
                let taint = Taint { bits: (taint.bits & piece.bits()) >> (8 * piece.first), ..taint };
                if taint.bits | taint.nan != 0 {
                    parts.push(TaintedPart {
                        offset: from - start + piece.offset,
                        length: piece.length,
                        taint,
                    });
                }
            }
            Ok(())
        })?;
    }
    Ok(parts)
}
