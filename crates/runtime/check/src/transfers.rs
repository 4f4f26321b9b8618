//! Checks copies, fills and stream-ordered frees, and propagates uninitialised bits through copies.

use std::path::Path;
use std::sync::Arc;

use crate::State;
use crate::cells::AccessKind;
use crate::kernel::Conflict;
use crate::order::{Area, Operation};
use crate::record::{Kind, Note};
use crate::regions::{RegionKind, TrackedRegion, count_bytes};
use crate::shadow::{Exhausted, by_pages, pieces};

/// Uninitialised bytes are taken for a struct's padding if there are fewer than this, after initialised ones.
const PADDING_BYTES: u64 = 16;

/// Some bytes of a dword that a copy reads, with their uninitialised bits shifted down to bit 0.
struct UninitializedPart {
    offset: u64,
    length: u32,
    bits: u32,
    origin: u32,
}

/// What a transfer races with.
enum OtherAccess {
    Kernel(Conflict),
    Transfer { is_write: bool },
}

impl State {
    /// If the operation is a copy or a fill, unprotects its memory, reports what is wrong and updates the shadow.
    pub fn start_transfer(&mut self, operation: &Arc<Operation>) {
        if operation.areas.is_empty() {
            return;
        }
        let concurrent = self.order.concurrent(&operation.point);
        for &area in &operation.areas {
            self.open_area(operation, area);
            if self.findings.wants(Kind::Race) && !concurrent.is_empty() {
                self.report_transfer_races(operation, area, &concurrent);
            }
        }
        let target = operation.areas[0];
        let mut source_rows = operation.areas.get(1).map(|source| source.rows());
        for to in target.rows() {
            let from = source_rows.as_mut().and_then(Iterator::next);
            if self.propagate(operation, to, from, target.extent.row_bytes).is_err() {
                return self.report_exhaustion();
            }
        }
    }

    fn open_area(&mut self, operation: &Operation, area: Area) {
        let Some(region) = self.regions.open(area.region.address) else { return };
        // Only a stream-ordered free counts. After any other, the address may be that of the program's own memory.
        let freed_after = region.freed.as_ref().and_then(|freed| freed.after.as_ref());
        if freed_after.is_some_and(|after| !after.follows(&operation.point)) {
            self.findings.add(Kind::UseAfterFree, &operation.stack, |_| {
                let notes = [operation.note("it was queued")].into_iter().chain(region.notes()).collect();
                (format!("{} is not ordered before the free of {}", operation.call, region.name()), notes)
            });
        }
    }

    fn report_transfer_races(&mut self, operation: &Operation, area: Area, concurrent: &[Arc<Operation>]) {
        let Some(region) = self.regions.find(area.region.address).filter(|region| region.freed.is_none())
        else {
            return;
        };
        let bytes = area.extent.row_bytes;
        let with_transfer = concurrent.iter().find_map(|other_operation| {
            let mut theirs = other_operation.areas.iter().filter(|other| other.is_written || area.is_written);
            theirs.find_map(|other| {
                area.rows()
                    .find(|&row| other.overlaps(row, bytes))
                    .map(|row| (row, other_operation, OtherAccess::Transfer { is_write: other.is_written }))
            })
        });
        let with_kernel = || {
            if concurrent.iter().all(|other_operation| other_operation.kernel.is_none()) {
                return None;
            }
            area.rows()
                .find_map(|row| self.unordered_access(region, (row, bytes), area.is_written, concurrent))
                .map(|(address, other_operation, conflict)| {
                    (address, other_operation, OtherAccess::Kernel(conflict))
                })
        };
        let Some((address, other_operation, other)) = with_transfer.or_else(with_kernel) else { return };
        self.findings.add(Kind::Race, (&operation.stack, &other_operation.stack), |folder| {
            let own = operation.note(if area.is_written {
                "this write was queued"
            } else {
                "this read was queued"
            });
            let others = match other {
                OtherAccess::Kernel(Conflict { cell, is_write }) => {
                    other_operation.access_notes(cell, is_write, folder)
                }
                OtherAccess::Transfer { is_write } => vec![other_operation.note(if is_write {
                    "the other write was queued"
                } else {
                    "the read was queued"
                })],
            };
            let summary = format!(
                "no event orders {} with another stream's access, {}",
                operation.call,
                region.describe_position(address, 1)
            );
            (summary, [own].into_iter().chain(others).chain(region.notes()).collect())
        });
    }

    /// Finds a kernel among `concurrent` whose access conflicts with reading or writing a range, and the address.
    fn unordered_access<'r>(
        &self,
        region: &TrackedRegion,
        (start, bytes): (u64, u64),
        writes: bool,
        concurrent: &'r [Arc<Operation>],
    ) -> Option<(u64, &'r Arc<Operation>, Conflict)> {
        let bytes = bytes.min((region.start + region.bytes).saturating_sub(start));
        by_pages(region.offset(start), bytes).find_map(|(from, bytes)| {
            let page = region.shadow.existing_page(from as usize / 4)?;
            pieces(from, bytes).find_map(|piece| {
                let cells = [(page.writes.get(piece.dword), true), (page.reads.get(piece.dword), false)];
                cells.into_iter().find_map(|(cell, is_write)| {
                    let overlaps = cell.bytes() & piece.bytes() != 0;
                    if !overlaps || !(writes || is_write) || cell.kind() == AccessKind::Synchronizing {
                        return None;
                    }
                    let owner = self.order.owner(cell.time())?;
                    let other_operation =
                        concurrent.iter().find(|other_operation| Arc::ptr_eq(other_operation, owner))?;
                    Some((
                        (region.start & !3) + from + piece.offset,
                        other_operation,
                        Conflict { cell, is_write },
                    ))
                })
            })
        })
    }

    /// Reports another stream's access that ran before a stream-ordered free only by luck.
    pub fn report_unordered_free(&mut self, address: u64) {
        let Some(region) = self.regions.find(address) else { return };
        let Some(after) = region.freed.as_ref().and_then(|freed| freed.after.as_ref()) else { return };
        let concurrent = self.order.concurrent(after);
        let describe = |notes: Vec<Note>| {
            (
                format!("another stream's access is not ordered before the free of {}", region.name()),
                [notes, region.notes()].concat(),
            )
        };
        if let Some(other_operation) = concurrent.iter().find(|other_operation| {
            other_operation.areas.iter().any(|area| area.overlaps(region.start, region.bytes))
        }) {
            self.findings.add(Kind::UseAfterFree, &other_operation.stack, |_| {
                describe(vec![other_operation.note("it was queued")])
            });
        } else if !concurrent.is_empty()
            && let Some((_, other_operation, Conflict { cell, is_write })) =
                self.unordered_access(region, (region.start, region.bytes), true, &concurrent)
        {
            self.findings.add(Kind::UseAfterFree, &other_operation.stack, |folder| {
                describe(other_operation.access_notes(cell, is_write, folder))
            });
        }
    }

    /// Updates the shadow for one row. `from` is `None` for a fill.
    fn propagate(
        &mut self,
        operation: &Operation,
        to: u64,
        from: Option<u64>,
        bytes: u64,
    ) -> Result<(), Exhausted> {
        let is_tracked = |region: &&TrackedRegion| region.kind == RegionKind::Device;
        let Some(target) = self.regions.find(to).filter(is_tracked).map(|region| region.offset(to)) else {
            if let Some(from) = from {
                self.report_uninitialized_output(operation, from, bytes);
            }
            return Ok(());
        };
        let source = from.and_then(|from| {
            self.regions.find(from).filter(is_tracked).map(|region| region.offset(from)).zip(Some(from))
        });
        // A page at a time, so that the list of parts stays short.
        for (start, length) in by_pages(target, bytes) {
            let parts = source.and_then(|(offset, from)| {
                Some(uninitialized(self.regions.find(from)?, offset + start - target, length))
            });
            let Some(region) = self.regions.find_mut(to) else { break };
            match parts.as_deref().unwrap_or_default() {
                all if all.len() as u64 * 4 >= length
                    && all.iter().all(|part| part.bits == u32::MAX && part.origin == 0) =>
                {
                    region.shadow.assign(start, length, true)?
                }
                parts => {
                    region.shadow.assign(start, length, false)?;
                    for part in parts {
                        for piece in pieces(start + part.offset, part.length.into()) {
                            let bits = part.bits >> (8 * piece.offset) << (8 * piece.first);
                            region.shadow.page(piece.dword)?.write(
                                piece.dword,
                                piece.bits(),
                                bits,
                                part.origin,
                            )?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Reports uninitialised values that a kernel stored, and that a copy now takes out of device memory. Bytes that
    /// nothing wrote are not reported, since programs copy whole buffers.
    fn report_uninitialized_output(&mut self, operation: &Operation, from: u64, bytes: u64) {
        let Some(region) = self.regions.find(from).filter(|region| region.kind == RegionKind::Device) else {
            return;
        };
        let start = region.offset(from);
        let has_origins = |&(from, _): &(u64, u64)| {
            region.shadow.existing_page(from as usize / 4).is_some_and(|page| !page.origins.is_empty())
        };
        let parts = by_pages(start, bytes).filter(has_origins).flat_map(|(first, bytes)| {
            uninitialized(region, first, bytes)
                .into_iter()
                .map(move |part| UninitializedPart { offset: first + part.offset, ..part })
        });
        let is_written = |offset: u64| {
            let page = region.shadow.existing_page(offset as usize / 4);
            page.is_some_and(|page| page.uninitialized(offset as usize / 4) != u32::MAX)
        };
        let mut run = 0..0;
        for part in parts.filter(|part| part.origin != 0 && part.bits.count_ones() == 8 * part.length) {
            let run_start = if part.offset == run.end && !run.is_empty() { run.start } else { part.offset };
            run = run_start..part.offset + u64::from(part.length);
            if run.end - run.start >= PADDING_BYTES
                || !(is_written(run.start) || run.start >= 4 && is_written(run.start - 4))
            {
                let origins = &self.origins;
                return self.findings.add(Kind::Uninitialized, part.origin, |folder: &Path| {
                    let summary = format!(
                        "{} brings the host an uninitialised value, from {} into {}",
                        operation.call,
                        count_bytes(run.start),
                        region.name()
                    );
                    (
                        summary,
                        [origins.notes(part.origin, folder), vec![operation.note("the copy was queued")]]
                            .concat(),
                    )
                });
            }
        }
    }
}

/// The parts of a range that have uninitialised bits.
fn uninitialized(region: &TrackedRegion, start: u64, bytes: u64) -> Vec<UninitializedPart> {
    if [start, start + bytes - 1].iter().all(|&offset| region.shadow.is_page_initialized(offset as usize / 4))
    {
        return Vec::new();
    }
    let part = |piece: crate::shadow::Piece| {
        let page = region.shadow.existing_page(piece.dword);
        let (bits, origin) = page
            .map_or((u32::MAX, 0), |page| (page.uninitialized(piece.dword), page.origins.get(piece.dword)));
        UninitializedPart {
            offset: piece.offset,
            length: piece.length,
            bits: (bits & piece.bits()) >> (8 * piece.first),
            origin,
        }
    };
    pieces(start, bytes).map(part).filter(|part| part.bits != 0).collect()
}
