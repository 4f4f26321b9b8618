//! The fast path's inner loops. They check and record a *run* at a time: consecutive lanes with adjacent accesses.

use std::ops::Range;

use coxa_workgroup::lanes_of;

use super::lanes::{runs, with_simd};
use super::races::HappensBefore;
use crate::cells::Cell;
use crate::instrument::protocol::{Action, MAX_BYTES};
use crate::shadow::{Exhausted, PAGE_DWORDS, Page, Shadow};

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

/// Lanes that each touch `bytes`. Those in `joined` start where the lane before ends.
pub struct Runs<'r> {
    pub addresses: &'r [u64; 64],
    pub lanes: u64,
    pub joined: u64,
    pub bytes: u64,
    pub bounds: Range<u64>,
}

impl Runs<'_> {
    /// Says whether there was nothing to report. `races` is `None` where they are not looked for.
    #[inline(always)]
    pub fn record(
        &self,
        shadow: &mut Shadow,
        action: Action,
        races: Option<&(HappensBefore, Cell)>,
    ) -> Result<bool, Exhausted> {
        match (action, races) {
            (Action::Read | Action::ScalarRead, Some(races)) => self.visit(shadow, Racing::<READ>(races)),
            (Action::Write, Some(races)) => self.visit(shadow, Racing::<WRITE>(races)),
            (Action::Modify, Some(races)) => self.visit(shadow, Racing::<UPDATE>(races)),
            (Action::Swap | Action::FetchAdd, _) => Ok(false),
            (_, None) => self.visit(shadow, action),
        }
    }

    #[inline(always)]
    fn visit(&self, shadow: &mut Shadow, visitor: impl Visitor) -> Result<bool, Exhausted> {
        with_simd(
            #[inline(always)]
            move || match (self.joined, self.bytes) {
                (0, 4) => self.visit_dwords(shadow, visitor),
                _ => self.visit_runs(shadow, visitor),
            },
        )
    }

    /// The shadow's index for the first dword of a range, if the range is aligned and within bounds.
    #[inline(always)]
    fn shadow_index(&self, start: u64, length: u64, alignment: u64) -> Option<usize> {
        let Range { start: first, end } = self.bounds;
        let fits =
            start >= first && start.saturating_add(length) <= end && (start | length) & (alignment - 1) == 0;
        fits.then(|| (start / 4 - first / 4) as usize)
    }

    #[inline(always)]
    fn visit_dwords(&self, shadow: &mut Shadow, visitor: impl Visitor) -> Result<bool, Exhausted> {
        for lane in lanes_of(self.lanes) {
            let Some(dword) = self.shadow_index(self.addresses[lane % 64], 4, 4) else { return Ok(false) };
            if !visitor.visit(shadow.page(dword)?, dword % PAGE_DWORDS, lane as u32, &[0])? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn visit_runs(&self, shadow: &mut Shadow, visitor: impl Visitor) -> Result<bool, Exhausted> {
        let alignment = if visitor.action().is_atomic() { self.bytes.max(4) } else { 4 };
        for (lane, count) in runs(self.lanes, self.joined) {
            let length = count as u64 * self.bytes;
            let Some(mut dword) = self.shadow_index(self.addresses[lane % 64], length, alignment) else {
                return Ok(false);
            };
            let mut lane_offsets = &LANES_OF_DWORDS[self.bytes as usize - 1][..length as usize / 4];
            while !lane_offsets.is_empty() {
                let page = shadow.page(dword)?;
                let mut first = dword % PAGE_DWORDS;
                let (mut here, rest) = lane_offsets.split_at(lane_offsets.len().min(PAGE_DWORDS - first));
                dword += here.len();
                lane_offsets = rest;
                macro_rules! in_chunks_of {
                    ($($size:literal),*) => {$(
                        while let Some((chunk, rest)) = here.split_first_chunk::<$size>() {
                            if !visitor.visit(page, first, lane as u32, chunk)? {
                                return Ok(false);
                            }
                            first += $size;
                            here = rest;
                        }
                    )*};
                }
                in_chunks_of!(16, 4, 1);
            }
        }
        Ok(true)
    }
}

trait Visitor: Copy {
    fn action(self) -> Action;

    /// Takes `N` dwords from `first`, each touched by `lane` plus its entry in `lane_offsets`. Says whether all was well.
    fn visit<const N: usize>(
        self,
        page: &mut Page,
        first: usize,
        lane: u32,
        lane_offsets: &[u32; N],
    ) -> Result<bool, Exhausted>;
}

/// Looks only at what is initialised.
impl Visitor for Action {
    fn action(self) -> Action {
        self
    }

    #[inline(always)]
    fn visit<const N: usize>(
        self,
        page: &mut Page,
        first: usize,
        _: u32,
        _: &[u32; N],
    ) -> Result<bool, Exhausted> {
        if self == Action::Write {
            return page.initialize(first..first + N).map(|()| true);
        }
        Ok(page.is_initialized(first..first + N))
    }
}

const READ: u8 = 0;
const WRITE: u8 = 1;
const UPDATE: u8 = 2;

/// Looks at races too. The cell is the access, with no thread or bytes yet.
#[derive(Clone, Copy)]
struct Racing<'r, const ACTION: u8>(&'r (HappensBefore, Cell));

impl<const ACTION: u8> Visitor for Racing<'_, ACTION> {
    fn action(self) -> Action {
        [Action::Read, Action::Write, Action::Modify][usize::from(ACTION)]
    }

    #[inline(always)]
    fn visit<const N: usize>(
        self,
        page: &mut Page,
        first: usize,
        lane: u32,
        lane_offsets: &[u32; N],
    ) -> Result<bool, Exhausted> {
        let (happens_before, access) = *self.0;
        let access = access.with_thread(happens_before.wave.0 + lane, Cell::ALL_BYTES);
        let follows = |cell: Cell| happens_before.follows(cell);
        let allows = |write: Cell| match ACTION {
            // A write with this time is another lane's, which may have written another value.
            WRITE => follows(write) & (write.time() != access.time()),
            UPDATE => write.is_no_later_than(happens_before.finished_until) | write.is_atomic(),
            _ => follows(write),
        };
        if page.writes.latest() > happens_before.ordered_until && !page.writes.all::<N>(first, allows)
            || ACTION != READ
                && page.reads.latest() > happens_before.ordered_until
                && !page.reads.all::<N>(first, follows)
            || !self.action().visit(page, first, lane, lane_offsets)?
        {
            return Ok(false);
        }
        match ACTION {
            READ => page.reads.replace(first, access, lane_offsets, follows)?,
            _ => page.writes.replace(first, access, lane_offsets, |_| true)?,
        }
        Ok(true)
    }
}
