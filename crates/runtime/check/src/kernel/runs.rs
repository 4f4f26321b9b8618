//! The fast path's inner loops. They check and record a *run* at a time: consecutive lanes with adjacent accesses.

use std::ops::Range;

use coxa_workgroup::{Lanes, lanes_of};

use super::lanes::{runs, stepping};
use super::races::{HappensBefore, Order, record_reads};
use crate::instrument::protocol::{Action, MAX_BYTES};
use crate::shadow::{Cell, Cells, Exhausted, PAGE_DWORDS, Page, Shadow};

const MAX_DWORDS: usize = 64 * MAX_BYTES as usize / 4;

/// For each size of access, which lane of a run touches each of its dwords.
static LANES_OF_DWORDS: [[u32; MAX_DWORDS]; MAX_BYTES as usize] = {
    let mut table = [[0; MAX_DWORDS]; MAX_BYTES as usize];
    let mut index = 0;
    while index < MAX_DWORDS * MAX_BYTES as usize {
        let (size, dword) = (index / MAX_DWORDS, index % MAX_DWORDS);
        table[size][dword] = (4 * dword / (size + 1)) as u32;
        index += 1;
    }
    table
};

/// Lanes that each touch `bytes`, within some bounds.
pub struct Runs<'r> {
    pub lanes: &'r Lanes<'r>,
    pub bytes: u64,
    pub bounds: Range<u64>,
    /// The address of the shadow's first byte.
    pub origin: u64,
}

impl Runs<'_> {
    /// Says whether there was nothing to report. It stops at the first thing that may be.
    #[inline(always)]
    pub fn visit<V: Visitor>(&self, mut shadow: impl Shadow, visitor: V) -> Result<bool, Exhausted> {
        let Lanes { mask, rows, starts } = *self.lanes;
        let repeats_matter = visitor.action().writes();
        let (mut lanes, mut joined) = (mask, 0);
        if rows.shift == 0 {
            joined = stepping::<1>(starts, lanes, self.bytes);
            if !repeats_matter && !(lanes & !joined).is_power_of_two() {
                // The rows of a two-dimensional block often read the same addresses.
                lanes &= !stepping::<32>(starts, lanes, 0);
                lanes &= !stepping::<16>(starts, lanes, 0);
                if joined == 0 {
                    lanes &= !stepping::<1>(starts, lanes, 0);
                }
            }
        } else {
            let row = u64::MAX >> (64 - (1 << rows.shift));
            for first in (0..64 - mask.leading_zeros()).step_by(1 << rows.shift) {
                let (index, own) = ((first >> rows.shift) as usize % 64, mask >> first & row);
                let is_repeat = index > 0 && starts[index] == starts[0] && own & !mask == 0;
                let needed = match () {
                    _ if repeats_matter => own,
                    _ if is_repeat => 0,
                    _ if rows.step == 0 => own & own.wrapping_neg(),
                    _ => own,
                };
                lanes ^= (own ^ needed) << first;
                joined |= if rows.step as u64 == self.bytes { (row - 1) << first } else { 0 };
            }
        }
        joined &= lanes & lanes << 1;
        if joined == 0 && self.bytes == 4 {
            return self.visit_dwords(lanes, shadow, visitor);
        }
        for (lane, count) in runs(lanes, joined) {
            if !self.visit_run(lane, count, &mut shadow, visitor)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The dwords of the shadow that a range touches, if it is within bounds, and aligned as the visitor needs.
    #[inline(always)]
    fn dwords<V: Visitor>(&self, start: u64, length: u64, visitor: V) -> Option<Range<usize>> {
        let alignment = match visitor.action() {
            action if action.is_atomic() => self.bytes.max(4),
            action => {
                if V::RECORDS || action.writes() {
                    4
                } else {
                    1
                }
            }
        };
        let is_inside = start >= self.bounds.start && start.saturating_add(length) <= self.bounds.end;
        let offset = start.wrapping_sub(self.origin);
        (is_inside && (start | length) & (alignment - 1) == 0)
            .then(|| offset as usize / 4..(offset + length).div_ceil(4) as usize)
    }

    #[inline(always)]
    fn visit_dwords<V: Visitor>(
        &self,
        lanes: u64,
        mut shadow: impl Shadow,
        visitor: V,
    ) -> Result<bool, Exhausted> {
        for lane in lanes_of(lanes) {
            let address = self.lanes.address(lane);
            let Some(dwords) = self.dwords(address, 4, visitor).filter(|_| address.is_multiple_of(4)) else {
                return Ok(false);
            };
            let first = dwords.start % PAGE_DWORDS;
            let is_fine = shadow.with_page(
                dwords.start,
                #[inline(always)]
                |page| {
                    Ok(visitor.record(page, first, lane as u32, &[0])?
                        && taints(visitor, page, first..first + 1))
                },
            );
            if !is_fine? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn visit_run<V: Visitor>(
        &self,
        lane: usize,
        count: usize,
        shadow: &mut impl Shadow,
        visitor: V,
    ) -> Result<bool, Exhausted> {
        let Some(mut dwords) = self.dwords(self.lanes.address(lane), count as u64 * self.bytes, visitor)
        else {
            return Ok(false);
        };
        let mut lane_offsets = &LANES_OF_DWORDS[self.bytes as usize - 1][..];
        while !dwords.is_empty() {
            let start = dwords.start % PAGE_DWORDS;
            let length = dwords.len().min(PAGE_DWORDS - start);
            let is_fine = shadow.with_page(
                dwords.start,
                #[inline(always)]
                |page| {
                    let mut first = start;
                    macro_rules! in_chunks_of {
                        ($($size:literal),*) => {$(
                            while V::RECORDS && first + $size <= start + length {
                                let (chunk, rest) = lane_offsets.split_first_chunk::<$size>().ok_or(Exhausted)?;
                                if !visitor.record(page, first, lane as u32, chunk)? {
                                    return Ok(false);
                                }
                                (first, lane_offsets) = (first + $size, rest);
                            }
                        )*};
                    }
                    in_chunks_of!(16, 4, 1);
                    Ok(taints(visitor, page, start..start + length))
                },
            );
            if !is_fine? {
                return Ok(false);
            }
            dwords.start += length;
        }
        Ok(true)
    }
}

/// Says whether the access finds no taint, or replaces it.
#[inline(always)]
fn taints(visitor: impl Visitor, page: &mut Page, dwords: Range<usize>) -> bool {
    if visitor.action() != Action::Write {
        return page.is_clean(dwords);
    }
    page.make_clean(dwords);
    true
}

pub trait Visitor: Copy {
    const RECORDS: bool;

    fn action(self) -> Action;

    /// Takes `N` dwords from `first`, each touched by `lane` plus its entry in `lane_offsets`. Says whether they race with
    /// nothing.
    fn record<const N: usize>(
        self,
        page: &mut Page,
        first: usize,
        lane: u32,
        lane_offsets: &[u32; N],
    ) -> Result<bool, Exhausted>;
}

/// Looks only at taints.
impl Visitor for Action {
    const RECORDS: bool = false;

    #[inline(always)]
    fn action(self) -> Action {
        self
    }

    #[inline(always)]
    fn record<const N: usize>(self, _: &mut Page, _: usize, _: u32, _: &[u32; N]) -> Result<bool, Exhausted> {
        Ok(true)
    }
}

pub const READ: u8 = 0;
pub const WRITE: u8 = 1;
pub const UPDATE: u8 = 2;

/// Looks at races too.
#[derive(Clone, Copy)]
pub struct Racing<O, const ACTION: u8> {
    pub order: O,
    pub own: HappensBefore,
    /// With no thread or bytes yet.
    pub access: Cell,
}

impl<O: Order, const ACTION: u8> Visitor for Racing<O, ACTION> {
    const RECORDS: bool = true;

    #[inline(always)]
    fn action(self) -> Action {
        [Action::Read, Action::Write, Action::Modify][usize::from(ACTION)]
    }

    #[inline(always)]
    fn record<const N: usize>(
        self,
        page: &mut Page,
        first: usize,
        lane: u32,
        lane_offsets: &[u32; N],
    ) -> Result<bool, Exhausted> {
        let Self { order, own, access } = self;
        let access = access.with_thread(own.wave.0 + lane, Cell::ALL_BYTES);
        let follows = |cell: Cell| order.follows(cell);
        let allows = |write: Cell| match ACTION {
            // A write with this time may be another lane's, of another value.
            WRITE => follows(write) & (write.time() != access.time()),
            UPDATE => write.is_no_later_than(own.finished_until) | write.is_atomic(),
            _ => follows(write),
        };
        let is_past = |cells: &Cells| cells.latest() <= order.ordered_until();
        let is_fine = (page.writes.latest() <= own.finished_until || page.writes.all::<N>(first, allows))
            && (ACTION == READ
                || page.reads.iter().all(|reads| is_past(reads) || reads.all::<N>(first, follows)));
        match ACTION {
            _ if !is_fine => return Ok(false),
            READ => record_reads(page, first, access, lane_offsets, order)?,
            _ => _ = page.writes.replace(first, access, lane_offsets, |_| true)?,
        }
        Ok(true)
    }
}
