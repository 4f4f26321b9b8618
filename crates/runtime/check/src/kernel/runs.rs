//! The fast path's inner loops. They check and record a *run* at a time: consecutive lanes with adjacent accesses.

use std::ops::Range;

use coxa_workgroup::{Lanes, lanes_of};

use super::lanes::{runs, stepping};
use super::races::{Follows, HappensBefore, Order, record_reads};
use crate::instrument::protocol::Action;
use crate::shadow::{Any, Cell, CellTest, Cells, Exhausted, PAGE_DWORDS, Page, Run, Shadow};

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
    pub fn visit(&self, mut shadow: impl Shadow, visitor: &impl Visitor) -> Result<bool, Exhausted> {
        let (lanes, joined) = self.arrange(visitor.action().writes());
        if joined == 0 && self.bytes == 4 {
            for lane in lanes_of(lanes) {
                let address = self.lanes.address(lane);
                let first =
                    self.dwords(address, 4, visitor).filter(|_| address.is_multiple_of(4)).map(|it| it.start);
                let Some(first) = first else { return Ok(false) };
                let run = Run { first: first % PAGE_DWORDS, length: 1, skipped: 0, lane_bytes: 4 };
                if !shadow.with_page(
                    first,
                    #[inline(always)]
                    |page| visitor.visit(page, run, lane as u32),
                )? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        for (lane, count) in runs(lanes, joined) {
            let Some(all) = self.dwords(self.lanes.address(lane), count as u64 * self.bytes, visitor) else {
                return Ok(false);
            };
            let mut next = all.start;
            while next < all.end {
                let first = next % PAGE_DWORDS;
                let length = (all.end - next).min(PAGE_DWORDS - first);
                let run = Run { first, length, skipped: next - all.start, lane_bytes: self.bytes as usize };
                if !shadow.with_page(
                    next,
                    #[inline(always)]
                    |page| visitor.visit(page, run, lane as u32),
                )? {
                    return Ok(false);
                }
                next += length;
            }
        }
        Ok(true)
    }

    /// Returns the lanes to look at, and those of them that continue a run. Reads that repeat others are left out.
    #[inline(always)]
    fn arrange(&self, writes: bool) -> (u64, u64) {
        let Lanes { mask, rows, starts } = *self.lanes;
        let (mut lanes, mut joined) = (mask, 0);
        if rows.shift == 0 {
            joined = stepping::<1>(starts, lanes, self.bytes);
            if !writes && !(lanes & !joined).is_power_of_two() {
                // The rows of a two-dimensional block often read the same addresses.
                lanes &= !stepping::<32>(starts, lanes, 0);
                lanes &= !stepping::<16>(starts, lanes, 0);
                if joined == 0 {
                    lanes &= !stepping::<1>(starts, lanes, 0);
                }
            }
            return (lanes, joined & lanes & lanes << 1);
        }
        let row = rows.first_mask();
        let continuing = if rows.step as u64 == self.bytes { row - 1 } else { 0 };
        for (index, &start) in starts.iter().enumerate().take(self.lanes.row_count()) {
            let first = index << rows.shift;
            let own = mask >> first & row;
            let needed = match () {
                _ if writes => own,
                _ if index > 0 && start == starts[0] && own & !mask == 0 => 0,
                _ if rows.step == 0 => own & own.wrapping_neg(),
                _ => own,
            };
            lanes ^= (own ^ needed) << first;
            joined |= continuing << first;
        }
        (lanes, joined & lanes & lanes << 1)
    }

    /// The dwords of the shadow that a range touches, if it is within bounds, and aligned as the visitor needs.
    #[inline(always)]
    fn dwords<V: Visitor>(&self, start: u64, length: u64, visitor: &V) -> Option<Range<usize>> {
        let alignment = match visitor.action() {
            action if action.is_atomic() => self.bytes.max(4),
            action if V::RECORDS || action.writes() => 4,
            _ => 1,
        };
        let is_inside = start >= self.bounds.start && start.saturating_add(length) <= self.bounds.end;
        let offset = start.wrapping_sub(self.origin);
        (is_inside && (start | length) & (alignment - 1) == 0)
            .then(|| offset as usize / 4..(offset + length).div_ceil(4) as usize)
    }
}

pub trait Visitor {
    const RECORDS: bool;

    fn action(&self) -> Action;

    /// Takes part of a run that starts at `lane`. Says whether there is nothing to report.
    fn visit(&self, page: &mut Page, run: Run, lane: u32) -> Result<bool, Exhausted>;
}

/// Looks only at taints.
impl Visitor for Action {
    const RECORDS: bool = false;

    #[inline(always)]
    fn action(&self) -> Action {
        *self
    }

    #[inline(always)]
    fn visit(&self, page: &mut Page, run: Run, _: u32) -> Result<bool, Exhausted> {
        if *self == Action::Write {
            page.make_clean(run.dwords());
        }
        Ok(*self == Action::Write || page.is_clean(run.dwords()))
    }
}

pub const READ: u8 = 0;
pub const WRITE: u8 = 1;
pub const UPDATE: u8 = 2;

/// Looks at races too.
pub struct Racing<O, const ACTION: u8> {
    pub order: O,
    pub own: HappensBefore,
    /// With no thread or bytes yet.
    pub access: Cell,
}

impl<O: Order, const ACTION: u8> Visitor for Racing<O, ACTION> {
    const RECORDS: bool = true;

    #[inline(always)]
    fn action(&self) -> Action {
        [Action::Read, Action::Write, Action::Modify][usize::from(ACTION)]
    }

    #[inline(always)]
    fn visit(&self, page: &mut Page, run: Run, lane: u32) -> Result<bool, Exhausted> {
        let Self { order, own, access } = *self;
        let access = access.with_thread(own.wave.0 + lane, Cell::ALL_BYTES);
        let is_fine = (page.writes.latest() <= own.finished_until || page.writes.all(run, Allows(self)))
            && (ACTION == READ
                || self.follows_all(&page.reads[0], run) && self.follows_all(&page.reads[1], run));
        match ACTION {
            _ if !is_fine => return Ok(false),
            READ => record_reads(page, run, access, order)?,
            _ => _ = page.writes.replace(run, access, Any)?,
        }
        self.action().visit(page, run, lane)
    }
}

impl<O: Order, const ACTION: u8> Racing<O, ACTION> {
    #[inline(always)]
    fn follows_all(&self, reads: &Cells, run: Run) -> bool {
        reads.latest() <= self.order.ordered_until() || reads.all(run, Follows(self.order))
    }
}

/// Whether an earlier write needs no closer look.
struct Allows<'r, O, const ACTION: u8>(&'r Racing<O, ACTION>);

impl<O: Order, const ACTION: u8> CellTest for Allows<'_, O, ACTION> {
    #[inline(always)]
    fn passes(&self, write: Cell) -> bool {
        let Racing { order, own, access } = *self.0;
        match ACTION {
            // A write with this time may be another lane's, of another value.
            WRITE => order.follows(write) & (write.time() != access.time()),
            UPDATE => write.is_no_later_than(own.finished_until) | write.is_atomic(),
            _ => order.follows(write),
        }
    }
}
