//! Shadow cells: a write, or a read, of each dword of a page.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{Exhausted, PAGE_DWORDS, get_or_allocate};
use crate::instrument::protocol::MAX_BYTES;

const LINE_DWORDS: usize = 16;
const PAGE_LINES: usize = PAGE_DWORDS / LINE_DWORDS;

// The fields of `Cell::packed`.
const BYTES_MASK: u8 = 0xf;
const SITE_SHIFT: u32 = 4;
const TIME_SHIFT: u32 = 18;

/// How an access takes part in races.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Plain,
    /// An atomic whose result nothing uses. These commute, and order nothing.
    Update,
    /// A volatile or atomic access through which threads may order each other.
    Synchronizing,
    /// A plain write that atomics have updated since. It stays in the cell, because later updates can race only with it.
    UpdatedWrite,
}

/// An access to a dword. All zeros stand for none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cell {
    /// From the top: the time, the site, and a bit for each byte touched.
    packed: u64,
    /// The kind, above the thread's number in its launch.
    thread_and_kind: u32,
}

impl Cell {
    pub const THREAD_BITS: u32 = 30;
    /// How many sites a cell can tell apart.
    pub const SITES: u32 = 1 << (TIME_SHIFT - SITE_SHIFT);
    /// The bytes of an access to the whole dword.
    pub const ALL_BYTES: u8 = BYTES_MASK;

    pub fn new(time: u64, site: u32, kind: AccessKind) -> Self {
        Self {
            packed: time << TIME_SHIFT | u64::from(site) << SITE_SHIFT,
            thread_and_kind: (kind as u32) << Self::THREAD_BITS,
        }
    }

    /// Fills in the thread and the bytes. `bytes` has a bit for each byte.
    #[inline]
    pub fn with_thread(self, thread: u32, bytes: u8) -> Self {
        Self { packed: self.packed | u64::from(bytes), thread_and_kind: self.thread_and_kind | thread }
    }

    #[inline]
    pub fn time(self) -> u64 {
        self.packed >> TIME_SHIFT
    }

    /// The cheapest form of `time() <= time`.
    #[inline(always)]
    pub fn is_no_later_than(self, time: u64) -> bool {
        (self.packed as i64) < ((time + 1) << TIME_SHIFT) as i64
    }

    pub fn site(self) -> u32 {
        (self.packed >> SITE_SHIFT) as u32 % Self::SITES
    }

    pub fn bytes(self) -> u8 {
        self.packed as u8 & BYTES_MASK
    }

    #[inline]
    pub fn thread(self) -> u32 {
        self.thread_and_kind % (1 << Self::THREAD_BITS)
    }

    #[inline]
    pub fn kind(self) -> AccessKind {
        match self.thread_and_kind >> Self::THREAD_BITS {
            0 => AccessKind::Plain,
            1 => AccessKind::Update,
            2 => AccessKind::Synchronizing,
            _ => AccessKind::UpdatedWrite,
        }
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self.kind(), AccessKind::Update | AccessKind::Synchronizing)
    }

    pub fn updated(self) -> Self {
        Self {
            thread_and_kind: self.thread() | (AccessKind::UpdatedWrite as u32) << Self::THREAD_BITS,
            ..self
        }
    }
}

/// Unlike a closure, it is sure to be inlined into the loops over cells, which can then be vectorised.
pub trait CellTest {
    fn passes(&self, cell: Cell) -> bool;
}

pub struct Any;

impl CellTest for Any {
    #[inline(always)]
    fn passes(&self, _: Cell) -> bool {
        true
    }
}

/// A cell for each dword. Each field has its own array, so that neighbouring cells can be compared with SIMD.
struct DenseCells {
    packed: [u64; PAGE_DWORDS],
    thread_and_kind: [u32; PAGE_DWORDS],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for DenseCells {}

/// One cell for 16 dwords. That is enough as long as each access has covered whole lines with consecutive lanes, since
/// the line's other cells then differ from its first only in the thread.
#[derive(Clone, Copy)]
struct Line {
    packed: u64,
    thread_and_kind: u32,
    /// The logarithm of the bytes that each lane touched.
    size: u32,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Line {}

impl Line {
    #[inline(always)]
    fn first(self) -> Cell {
        Cell { packed: self.packed, thread_and_kind: self.thread_and_kind }
    }

    fn get(self, dword: usize) -> Cell {
        let lane = if self.packed == 0 { 0 } else { (dword % LINE_DWORDS * 4) as u32 >> self.size };
        Cell { packed: self.packed, thread_and_kind: self.thread_and_kind + lane }
    }
}

/// Consecutive dwords of a page, which consecutive lanes touch.
#[derive(Clone, Copy)]
pub struct Run {
    /// From the start of the page.
    pub first: usize,
    pub length: usize,
    /// How many dwords of the same lanes lie in the page before.
    pub skipped: usize,
    /// Zero if it is all one lane's.
    pub lane_bytes: usize,
}

/// For each size of access, which lane of a run touches each of its dwords.
static LANES_OF_DWORDS: [[u32; PAGE_DWORDS]; MAX_BYTES as usize + 1] = {
    let mut table = [[0; PAGE_DWORDS]; MAX_BYTES as usize + 1];
    let mut index = PAGE_DWORDS;
    while index < table.len() * PAGE_DWORDS {
        let (bytes, dword) = (index / PAGE_DWORDS, index % PAGE_DWORDS);
        table[bytes][dword] = (4 * dword / bytes) as u32;
        index += 1;
    }
    table
};

impl Run {
    #[inline(always)]
    pub fn of_one(dword: usize) -> Self {
        Self { first: dword % PAGE_DWORDS, length: 1, skipped: 0, lane_bytes: 0 }
    }

    #[inline(always)]
    pub fn dwords(self) -> Range<usize> {
        self.first..self.first + self.length
    }

    #[inline(always)]
    fn lines(self) -> Range<usize> {
        self.first / LINE_DWORDS..(self.first + self.length).div_ceil(LINE_DWORDS)
    }

    #[inline(always)]
    fn lanes(self) -> &'static [u32] {
        &LANES_OF_DWORDS[self.lane_bytes][self.skipped..][..self.length]
    }

    /// The size for its lines, if it covers whole ones, and no lane lies in two.
    #[inline(always)]
    fn size_in_lines(self) -> Option<u32> {
        let is_whole = (self.first | self.length | self.skipped).is_multiple_of(LINE_DWORDS);
        let is_even = self.lane_bytes & self.lane_bytes.wrapping_sub(1) == 0;
        (is_whole && is_even).then(|| (self.lane_bytes | 1 << 31).trailing_zeros())
    }
}

/// The cells of a page. They start with no storage, become compact, and become dense if they must.
#[derive(Default)]
pub struct Cells {
    dense: Option<Box<DenseCells>>,
    compact: Option<Box<[Line; PAGE_LINES]>>,
    /// No cell has a later time.
    latest: u64,
}

impl Cells {
    #[inline]
    pub fn get(&self, dword: usize) -> Cell {
        let dword = dword % PAGE_DWORDS;
        match (&self.dense, &self.compact) {
            (Some(dense), _) => {
                Cell { packed: dense.packed[dword], thread_and_kind: dense.thread_and_kind[dword] }
            }
            (_, lines) => {
                lines.as_ref().map_or_else(Cell::default, |lines| lines[dword / LINE_DWORDS].get(dword))
            }
        }
    }

    #[inline]
    pub fn set(&mut self, dword: usize, cell: Cell) -> Result<(), Exhausted> {
        self.replace(Run::of_one(dword), cell, Any).map(drop)
    }

    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Whether the cells of a run pass a test. The test must give the same answer for all lanes of a wave.
    #[inline(always)]
    pub fn all(&self, run: Run, test: impl CellTest) -> bool {
        let mut all = true;
        match (&self.dense, &self.compact) {
            (Some(dense), _) => {
                for (&packed, &thread_and_kind) in
                    dense.packed[run.dwords()].iter().zip(&dense.thread_and_kind[run.dwords()])
                {
                    all &= test.passes(Cell { packed, thread_and_kind });
                }
            }
            (_, Some(lines)) => {
                for line in &lines[run.lines()] {
                    all &= test.passes(line.first());
                }
            }
            _ => all = test.passes(Cell::default()),
        }
        all
    }

    /// Puts `access` in those cells of a run that `replaces` accepts, each with its own lane added to the thread. Says
    /// whether it accepted them all.
    #[inline(always)]
    pub fn replace(&mut self, run: Run, access: Cell, replaces: impl CellTest) -> Result<bool, Exhausted> {
        self.latest = self.latest.max(access.time());
        let mut all = true;
        if self.dense.is_none() {
            if let Some(size) = run.size_in_lines() {
                for (index, line) in get_or_allocate(&mut self.compact)?[run.lines()].iter_mut().enumerate() {
                    let is_chosen = replaces.passes(line.first());
                    let lane = (4 * (run.skipped + LINE_DWORDS * index)) as u32 >> size;
                    if is_chosen {
                        *line = Line {
                            packed: access.packed,
                            thread_and_kind: access.thread_and_kind + lane,
                            size,
                        };
                    }
                    all &= is_chosen;
                }
                return Ok(all);
            }
            self.make_dense()?;
        }
        let dense = get_or_allocate(&mut self.dense)?;
        let cells = dense.packed[run.dwords()].iter_mut().zip(&mut dense.thread_and_kind[run.dwords()]);
        for ((packed, thread_and_kind), lane) in cells.zip(run.lanes()) {
            let is_chosen = replaces.passes(Cell { packed: *packed, thread_and_kind: *thread_and_kind });
            *packed = if is_chosen { access.packed } else { *packed };
            *thread_and_kind = if is_chosen { access.thread_and_kind + lane } else { *thread_and_kind };
            all &= is_chosen;
        }
        Ok(all)
    }

    #[cold]
    fn make_dense(&mut self) -> Result<(), Exhausted> {
        let dense = get_or_allocate(&mut self.dense)?;
        if let Some(lines) = self.compact.take() {
            for dword in 0..PAGE_DWORDS {
                Cell { packed: dense.packed[dword], thread_and_kind: dense.thread_and_kind[dword] } =
                    lines[dword / LINE_DWORDS].get(dword);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_hold_what_single_cells_would() {
        let mut compact = Cells::default();
        let mut plain = Cells::default();
        for (line, bytes) in [1, 2, 4, 8, 16, 12].into_iter().enumerate() {
            let first = 32 * line;
            let access = Cell::new(line as u64 + 1, 7, AccessKind::Plain).with_thread(64, Cell::ALL_BYTES);
            let run = Run { first, length: LINE_DWORDS, skipped: 16, lane_bytes: bytes as usize };
            let lane_offsets = (0..LINE_DWORDS as u32).map(|dword| (64 + 4 * dword) / bytes);
            assert!(compact.replace(run, access, Any).is_ok());
            assert_eq!(compact.dense.is_some(), bytes == 12);
            for (dword, thread) in (first..).zip(lane_offsets) {
                assert!(
                    plain
                        .set(dword, Cell { thread_and_kind: access.thread_and_kind + thread, ..access })
                        .is_ok()
                );
            }
            assert!((0..PAGE_DWORDS).all(|dword| compact.get(dword) == plain.get(dword)), "{bytes} bytes");
        }
    }
}
