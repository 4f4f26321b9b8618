//! The checks of copies, fills and frees, and how copies carry uninitialised bits.

use std::path::Path;
use std::sync::Arc;

use crate::State;
use crate::cells::{Cell, Manner};
use crate::order::{Area, Operation};
use crate::record::{Kind, Note};
use crate::regions::{Class, Region, count_bytes};
use crate::shadow::{Exhausted, by_pages, pieces};

/// Padding is shorter than this, and follows something that is initialised.
const PADDING_BYTES: u64 = 16;

/// Some bytes of a dword that a copy carries, with their uninitialised bits moved down to bit 0.
struct Carried {
    offset: u64,
    length: u32,
    bits: u32,
    origin: u32,
}

impl State {
    pub fn check_transfer(&mut self, operation: &Arc<Operation>) {
        if operation.areas.is_empty() {
            return;
        }
        let rivals = self.order.rivals(&operation.point);
        for &area in &operation.areas {
            self.open(operation, area);
            if self.findings.wants(Kind::Race) && !rivals.is_empty() {
                self.check_races(operation, area, &rivals);
            }
        }
        let (target, source) = (operation.areas[0], operation.areas.get(1));
        let mut sources = source.map(|source| source.rows());
        for to in target.rows() {
            if self
                .carry(operation, to, sources.as_mut().and_then(Iterator::next), target.extent.row_bytes)
                .is_err()
            {
                return self.report_exhaustion();
            }
        }
    }

    fn open(&mut self, operation: &Operation, area: Area) {
        let Some(region) = self.regions.open(area.region.address) else { return };
        // Other memory may have been put where freed memory was.
        if region
            .freed
            .as_ref()
            .and_then(|freed| freed.after.as_ref())
            .is_some_and(|after| !after.follows(&operation.point))
        {
            self.findings.add(Kind::UseAfterFree, &operation.stack, |_| {
                let notes = [operation.note("it was queued")].into_iter().chain(region.notes()).collect();
                (format!("{} is not ordered before the free of {}", operation.call, region.name()), notes)
            });
        }
    }

    fn check_races(&mut self, operation: &Operation, area: Area, rivals: &[Arc<Operation>]) {
        let Some(region) = self.regions.find(area.region.address).filter(|region| region.freed.is_none())
        else {
            return;
        };
        let bytes = area.extent.row_bytes;
        let with_transfer = rivals.iter().find_map(|rival| {
            let mut theirs = rival.areas.iter().filter(|other| other.is_written || area.is_written);
            theirs.find_map(|other| {
                area.rows()
                    .find(|&row| other.overlaps(row, bytes))
                    .map(|row| (row, rival, Err(other.is_written)))
            })
        });
        let with_kernel = || {
            rivals.iter().any(|rival| rival.kernel.is_some()).then_some(())?;
            area.rows()
                .find_map(|row| self.unordered_access(region, (row, bytes), area.is_written, rivals))
                .map(|(address, rival, access)| (address, rival, Ok(access)))
        };
        let Some((address, rival, other)) = with_transfer.or_else(with_kernel) else { return };
        self.findings.add(Kind::Race, (&operation.stack, &rival.stack), |folder| {
            let own = operation.note(if area.is_written {
                "this write was queued"
            } else {
                "this read was queued"
            });
            let others = match other {
                Ok((cell, is_write)) => rival.access_notes(cell, is_write, folder),
                Err(is_write) => vec![rival.note(if is_write {
                    "the other write was queued"
                } else {
                    "the read was queued"
                })],
            };
            let summary = format!(
                "no event orders {} with another stream's access, {}",
                operation.call,
                region.place(address, 1)
            );
            (summary, [own].into_iter().chain(others).chain(region.notes()).collect())
        });
    }

    /// An access by one of the `rivals` that conflicts with reading or writing a range, and whether it is a write.
    fn unordered_access<'r>(
        &self,
        region: &Region,
        (start, bytes): (u64, u64),
        writes: bool,
        rivals: &'r [Arc<Operation>],
    ) -> Option<(u64, &'r Arc<Operation>, (Cell, bool))> {
        let bytes = bytes.min((region.start + region.bytes).saturating_sub(start));
        by_pages(region.offset(start), bytes).find_map(|(from, bytes)| {
            let page = region.shadow.existing_page(from as usize / 4)?;
            pieces(from, bytes).find_map(|piece| {
                let cells = [(page.writes.get(piece.dword), true), (page.reads.get(piece.dword), false)];
                cells.into_iter().find_map(|(cell, is_write)| {
                    (cell.bytes() & piece.bytes() != 0
                        && (writes || is_write)
                        && cell.manner() != Manner::Signal)
                        .then_some(())?;
                    let owner = self.order.owner(cell.time())?;
                    let rival = rivals.iter().find(|rival| Arc::ptr_eq(rival, owner))?;
                    Some(((region.start & !3) + from + piece.offset, rival, (cell, is_write)))
                })
            })
        })
    }

    /// An access that happens to have run already must still be ordered before a stream's free.
    pub fn check_ordered_free(&mut self, address: u64) {
        let Some(region) = self.regions.find(address) else { return };
        let Some(after) = region.freed.as_ref().and_then(|freed| freed.after.as_ref()) else { return };
        let rivals = self.order.rivals(after);
        let describe = |notes: Vec<Note>| {
            (
                format!("another stream's access is not ordered before the free of {}", region.name()),
                [notes, region.notes()].concat(),
            )
        };
        if let Some(rival) = rivals
            .iter()
            .find(|rival| rival.areas.iter().any(|area| area.overlaps(region.start, region.bytes)))
        {
            self.findings
                .add(Kind::UseAfterFree, &rival.stack, |_| describe(vec![rival.note("it was queued")]));
        } else if !rivals.is_empty()
            && let Some((_, rival, (cell, is_write))) =
                self.unordered_access(region, (region.start, region.bytes), true, &rivals)
        {
            self.findings.add(Kind::UseAfterFree, &rival.stack, |folder| {
                describe(rival.access_notes(cell, is_write, folder))
            });
        }
    }

    fn carry(
        &mut self,
        operation: &Operation,
        to: u64,
        from: Option<u64>,
        bytes: u64,
    ) -> Result<(), Exhausted> {
        let is_tracked = |region: &&Region| region.class == Class::Device;
        let Some(target) = self.regions.find(to).filter(is_tracked).map(|region| region.offset(to)) else {
            from.into_iter().for_each(|from| self.check_output(operation, from, bytes));
            return Ok(());
        };
        let source = from.and_then(|from| {
            self.regions.find(from).filter(is_tracked).map(|region| region.offset(from)).zip(Some(from))
        });
        // In parts, so that the list stays short.
        for (start, length) in by_pages(target, bytes) {
            let carried = source.and_then(|(offset, from)| {
                Some(uninitialized(self.regions.find(from)?, offset + start - target, length))
            });
            let Some(region) = self.regions.find_mut(to) else { break };
            match carried.as_deref().unwrap_or_default() {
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

    /// Bytes that nothing wrote are no output, since programs copy whole buffers. Those that a kernel wrote are.
    fn check_output(&mut self, operation: &Operation, from: u64, bytes: u64) {
        let Some(region) = self.regions.find(from).filter(|region| region.class == Class::Device) else {
            return;
        };
        let start = region.offset(from);
        let has_origins = |&(from, _): &(u64, u64)| {
            region.shadow.existing_page(from as usize / 4).is_some_and(|page| !page.origins.is_empty())
        };
        let parts = by_pages(start, bytes).filter(has_origins).flat_map(|(first, bytes)| {
            uninitialized(region, first, bytes)
                .into_iter()
                .map(move |part| Carried { offset: first + part.offset, ..part })
        });
        let is_written = |offset: u64| {
            let page = region.shadow.existing_page(offset as usize / 4);
            page.is_some_and(|page| page.uninitialized(offset as usize / 4) != u32::MAX)
        };
        let mut run = 0..0;
        for part in parts.filter(|part| part.origin != 0 && part.bits.count_ones() == 8 * part.length) {
            run = if part.offset == run.end && !run.is_empty() { run.start } else { part.offset }
                ..part.offset + u64::from(part.length);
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
fn uninitialized(region: &Region, start: u64, bytes: u64) -> Vec<Carried> {
    if [start, start + bytes - 1].iter().all(|&offset| region.shadow.is_whole(offset as usize / 4)) {
        return Vec::new();
    }
    let part = |piece: crate::shadow::Piece| {
        let page = region.shadow.existing_page(piece.dword);
        let (bits, origin) = page
            .map_or((u32::MAX, 0), |page| (page.uninitialized(piece.dword), page.origins.get(piece.dword)));
        Carried {
            offset: piece.offset,
            length: piece.length,
            bits: (bits & piece.bits()) >> (8 * piece.first),
            origin,
        }
    };
    pieces(start, bytes).map(part).filter(|part| part.bits != 0).collect()
}
