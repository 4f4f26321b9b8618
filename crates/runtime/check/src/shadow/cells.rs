//! Shadow cells: a write, or a read, of each dword of a page.

use bytemuck::Zeroable;

use super::{Exhausted, PAGE_DWORDS, get_or_allocate};

pub const LINE_DWORDS: usize = 16;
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

/// A cell for each dword. Each field has its own array, so that neighbouring cells can be compared with SIMD.
struct DenseCells {
    packed: [u64; PAGE_DWORDS],
    thread_and_kind: [u32; PAGE_DWORDS],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for DenseCells {}

/// A cell for each line of 16 dwords. That is enough as long as each access has covered whole lines with consecutive
/// lanes, since the line's other cells then differ from its first only in the thread.
struct CompactCells {
    packed: [u64; PAGE_LINES],
    thread_and_kind: [u32; PAGE_LINES],
    /// The logarithm of the bytes that each lane touched.
    sizes: [u8; PAGE_LINES],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for CompactCells {}

impl CompactCells {
    #[inline(always)]
    fn first(&self, line: usize) -> Cell {
        Cell { packed: self.packed[line], thread_and_kind: self.thread_and_kind[line] }
    }

    fn get(&self, dword: usize) -> Cell {
        let line = dword / LINE_DWORDS;
        let byte = dword % LINE_DWORDS * 4;
        let first = self.first(line);
        Cell {
            thread_and_kind: first.thread_and_kind
                + if first.packed == 0 { 0 } else { byte as u32 >> self.sizes[line] },
            ..first
        }
    }
}

/// The cells of a page. They start with no storage, become compact, and become dense if they must.
#[derive(Default)]
pub struct Cells {
    dense: Option<Box<DenseCells>>,
    compact: Option<Box<CompactCells>>,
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
            (_, lines) => lines.as_ref().map_or_else(Cell::default, |lines| lines.get(dword)),
        }
    }

    #[inline]
    pub fn set(&mut self, dword: usize, cell: Cell) -> Result<(), Exhausted> {
        self.replace(dword % PAGE_DWORDS, cell, &[0], |_| true).map(drop)
    }

    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Whether `N` cells from `first`, which counts from the start of the page, pass a test. The test must give the
    /// same answer for all lanes of a wave.
    #[inline(always)]
    pub fn all<const N: usize>(&self, first: usize, test: impl Fn(Cell) -> bool) -> bool {
        const { assert!(N <= LINE_DWORDS) };
        match (&self.dense, &self.compact) {
            (Some(dense), _) => {
                let packed = &dense.packed[first..first + N];
                let thread_and_kind = &dense.thread_and_kind[first..first + N];
                let mut all = true;
                for index in 0..N {
                    all &= test(Cell { packed: packed[index], thread_and_kind: thread_and_kind[index] });
                }
                all
            }
            (_, Some(lines)) => {
                test(lines.first(first / LINE_DWORDS)) && test(lines.first((first + N - 1) / LINE_DWORDS))
            }
            _ => test(Cell::default()),
        }
    }

    /// Puts `access` in those of `N` cells from `first` that `replaces` accepts, and adds `lane_offsets` to their threads.
    /// Says whether it accepted them all.
    #[inline(always)]
    pub fn replace<const N: usize>(
        &mut self,
        first: usize,
        access: Cell,
        lane_offsets: &[u32; N],
        replaces: impl Fn(Cell) -> bool,
    ) -> Result<bool, Exhausted> {
        self.latest = self.latest.max(access.time());
        if self.dense.is_none() {
            if let Some(size) = lane_size(lane_offsets).filter(|_| first.is_multiple_of(LINE_DWORDS)) {
                let lines = get_or_allocate(&mut self.compact)?;
                let line = first / LINE_DWORDS;
                let is_chosen = replaces(lines.first(line));
                if is_chosen {
                    lines.packed[line] = access.packed;
                    lines.thread_and_kind[line] = access.thread_and_kind + lane_offsets[0];
                    lines.sizes[line] = size;
                }
                return Ok(is_chosen);
            }
            self.make_dense()?;
        }
        let dense = get_or_allocate(&mut self.dense)?;
        let packed = &mut dense.packed[first..first + N];
        let thread_and_kind = &mut dense.thread_and_kind[first..first + N];
        let mut all = true;
        let mut any = false;
        for index in 0..N {
            let is_chosen = replaces(Cell { packed: packed[index], thread_and_kind: thread_and_kind[index] });
            all &= is_chosen;
            any |= is_chosen;
        }
        if all {
            let lane_offsets = *lane_offsets;
            packed.fill(access.packed);
            for index in 0..N {
                thread_and_kind[index] = access.thread_and_kind + lane_offsets[index];
            }
        } else if any {
            for index in 0..N {
                if replaces(Cell { packed: packed[index], thread_and_kind: thread_and_kind[index] }) {
                    packed[index] = access.packed;
                    thread_and_kind[index] = access.thread_and_kind + lane_offsets[index];
                }
            }
        }
        Ok(all)
    }

    #[cold]
    fn make_dense(&mut self) -> Result<(), Exhausted> {
        let dense = get_or_allocate(&mut self.dense)?;
        if let Some(lines) = self.compact.take() {
            for dword in 0..PAGE_DWORDS {
                Cell { packed: dense.packed[dword], thread_and_kind: dense.thread_and_kind[dword] } =
                    lines.get(dword);
            }
        }
        Ok(())
    }
}

/// Takes the thread of each dword of a line. Returns the logarithm of the bytes for each thread, if that is whole.
#[inline(always)]
fn lane_size<const N: usize>(threads: &[u32; N]) -> Option<u8> {
    const LAST_DWORD: u32 = 4 * (LINE_DWORDS as u32 - 1);
    let span = threads.get(LINE_DWORDS - 1)? - threads[0];
    let size = span.leading_zeros().wrapping_sub(LAST_DWORD.leading_zeros());
    (LAST_DWORD.checked_shr(size) == Some(span)).then_some(size as u8)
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
            let lane_offsets: [u32; LINE_DWORDS] =
                std::array::from_fn(|dword| (64 + 4 * dword as u32) / bytes);
            assert!(compact.replace(first, access, &lane_offsets, |_| true).is_ok());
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
