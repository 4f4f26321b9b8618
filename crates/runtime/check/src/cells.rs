//! The last access of one kind to each dword of a page.

use bytemuck::Zeroable;

use crate::shadow::{Exhausted, PAGE_DWORDS, allocated};

const LINE_DWORDS: usize = 16;
const PAGE_LINES: usize = PAGE_DWORDS / LINE_DWORDS;

/// How an access takes part in races.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Plain,
    /// An atomic whose result nothing uses.
    Update,
    /// A volatile or atomic access through which threads may order each other.
    Signal,
    /// A plain write that has been updated since. It stays on record, because further updates can race only with it.
    Updated,
}

/// An access to a dword. All zeros stand for none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cell {
    /// From the top: the time, the site and the bytes touched.
    packed: u64,
    /// The manner, above the thread's number in its launch.
    who: u32,
}

impl Cell {
    pub const THREAD_BITS: u32 = 30;
    pub const SITES: u32 = 1 << 14;

    pub fn new(time: u64, site: u32, manner: Manner) -> Self {
        Self { packed: time << 18 | u64::from(site) << 4, who: (manner as u32) << Self::THREAD_BITS }
    }

    /// `bytes` has a bit for each byte.
    #[inline]
    pub fn by(self, thread: u32, bytes: u8) -> Self {
        Self { packed: self.packed | u64::from(bytes), who: self.who | thread }
    }

    #[inline]
    pub fn time(self) -> u64 {
        self.packed >> 18
    }

    /// The cheapest form of `time() <= time`.
    #[inline(always)]
    pub fn is_by(self, time: u64) -> bool {
        (self.packed as i64) < ((time + 1) << 18) as i64
    }

    pub fn site(self) -> u32 {
        (self.packed >> 4) as u32 % Self::SITES
    }

    pub fn bytes(self) -> u8 {
        self.packed as u8 & 15
    }

    #[inline]
    pub fn thread(self) -> u32 {
        self.who % (1 << Self::THREAD_BITS)
    }

    #[inline]
    pub fn manner(self) -> Manner {
        match self.who >> Self::THREAD_BITS {
            0 => Manner::Plain,
            1 => Manner::Update,
            2 => Manner::Signal,
            _ => Manner::Updated,
        }
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self.manner(), Manner::Update | Manner::Signal)
    }

    pub fn updated(self) -> Self {
        Self { who: self.thread() | (Manner::Updated as u32) << Self::THREAD_BITS, ..self }
    }
}

/// An array for each field, so that neighbouring cells can be compared with SIMD.
struct Columns {
    packed: [u64; PAGE_DWORDS],
    who: [u32; PAGE_DWORDS],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Columns {}

/// While only runs of lanes have touched the page, and whole lines of it, each line needs only its first cell.
struct Lines {
    packed: [u64; PAGE_LINES],
    who: [u32; PAGE_LINES],
    /// The logarithm of the bytes that each lane touched.
    sizes: [u8; PAGE_LINES],
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Lines {}

impl Lines {
    #[inline(always)]
    fn first(&self, line: usize) -> Cell {
        Cell { packed: self.packed[line], who: self.who[line] }
    }

    fn get(&self, dword: usize) -> Cell {
        let (line, byte) = (dword / LINE_DWORDS, dword % LINE_DWORDS * 4);
        let first = self.first(line);
        Cell { who: first.who + if first.packed == 0 { 0 } else { byte as u32 >> self.sizes[line] }, ..first }
    }
}

/// It has columns or lines, or neither.
#[derive(Default)]
pub struct Cells {
    columns: Option<Box<Columns>>,
    lines: Option<Box<Lines>>,
    /// No cell has a later time.
    latest: u64,
}

impl Cells {
    #[inline]
    pub fn get(&self, dword: usize) -> Cell {
        let dword = dword % PAGE_DWORDS;
        match (&self.columns, &self.lines) {
            (Some(columns), _) => Cell { packed: columns.packed[dword], who: columns.who[dword] },
            (_, lines) => lines.as_ref().map_or_else(Cell::default, |lines| lines.get(dword)),
        }
    }

    #[inline]
    pub fn set(&mut self, dword: usize, cell: Cell) -> Result<(), Exhausted> {
        self.replace(dword % PAGE_DWORDS, cell, &[0], |_| true)
    }

    #[inline]
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Whether `N` cells from `first`, which counts from the start of the page, pass a test. That must say the same
    /// of all lanes of a wave.
    #[inline(always)]
    pub fn all<const N: usize>(&self, first: usize, test: impl Fn(Cell) -> bool) -> bool {
        const { assert!(N <= LINE_DWORDS) };
        match (&self.columns, &self.lines) {
            (Some(columns), _) => {
                let (packed, who) = (&columns.packed[first..first + N], &columns.who[first..first + N]);
                let mut all = true;
                for index in 0..N {
                    all &= test(Cell { packed: packed[index], who: who[index] });
                }
                all
            }
            (_, Some(lines)) => {
                test(lines.first(first / LINE_DWORDS)) && test(lines.first((first + N - 1) / LINE_DWORDS))
            }
            _ => test(Cell::default()),
        }
    }

    /// Puts `access` in those of `N` cells from `first` that `replaces` accepts, each with its thread `further` on.
    #[inline(always)]
    pub fn replace<const N: usize>(
        &mut self,
        first: usize,
        access: Cell,
        further: &[u32; N],
        replaces: impl Fn(Cell) -> bool,
    ) -> Result<(), Exhausted> {
        self.latest = self.latest.max(access.time());
        if self.columns.is_none() {
            if let Some(size) = lane_size(further).filter(|_| first.is_multiple_of(LINE_DWORDS)) {
                let (lines, line) = (allocated(&mut self.lines)?, first / LINE_DWORDS);
                if replaces(lines.first(line)) {
                    (lines.packed[line], lines.who[line]) = (access.packed, access.who + further[0]);
                    lines.sizes[line] = size;
                }
                return Ok(());
            }
            self.spell_out()?;
        }
        let columns = allocated(&mut self.columns)?;
        let (packed, who) = (&mut columns.packed[first..first + N], &mut columns.who[first..first + N]);
        let (mut all, mut any) = (true, false);
        for index in 0..N {
            let is_chosen = replaces(Cell { packed: packed[index], who: who[index] });
            (all, any) = (all & is_chosen, any | is_chosen);
        }
        if all {
            let further = *further;
            packed.fill(access.packed);
            for index in 0..N {
                who[index] = access.who + further[index];
            }
        } else if any {
            for index in 0..N {
                if replaces(Cell { packed: packed[index], who: who[index] }) {
                    (packed[index], who[index]) = (access.packed, access.who + further[index]);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn spell_out(&mut self) -> Result<(), Exhausted> {
        let columns = allocated(&mut self.columns)?;
        if let Some(lines) = self.lines.take() {
            for dword in 0..PAGE_DWORDS {
                Cell { packed: columns.packed[dword], who: columns.who[dword] } = lines.get(dword);
            }
        }
        Ok(())
    }
}

/// For the threads of a whole line, the logarithm of the bytes that each has, if that is a power of two.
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
        let (mut compact, mut plain) = (Cells::default(), Cells::default());
        for (line, bytes) in [1, 2, 4, 8, 16, 12].into_iter().enumerate() {
            let (first, access) = (32 * line, Cell::new(line as u64 + 1, 7, Manner::Plain).by(64, 15));
            let further: [u32; LINE_DWORDS] = std::array::from_fn(|dword| (64 + 4 * dword as u32) / bytes);
            assert!(compact.replace(first, access, &further, |_| true).is_ok());
            assert_eq!(compact.columns.is_some(), bytes == 12);
            for (dword, thread) in (first..).zip(further) {
                assert!(plain.set(dword, Cell { who: access.who + thread, ..access }).is_ok());
            }
            assert!((0..PAGE_DWORDS).all(|dword| compact.get(dword) == plain.get(dword)), "{bytes} bytes");
        }
    }
}
