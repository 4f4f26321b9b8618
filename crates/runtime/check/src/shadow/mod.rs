//! Shadow memory. For each dword it has the taint, the last write, and up to two reads.
//!
//! A page gets storage for each of these only once it is needed. In global memory each page has a lock of its own.

mod cells;
mod page;
mod shared;

use bytemuck::Zeroable;
use bytemuck::allocation::try_zeroed_box;

pub use cells::{AccessKind, Any, Cell, CellTest, Cells, Run};
pub use page::{Page, Taint};
pub use shared::SharedShadow;

pub const PAGE_DWORDS: usize = 1024;
const PAGE_BYTES: u64 = 4 * PAGE_DWORDS as u64;

/// There was no memory for the shadow.
pub struct Exhausted;

/// The boxed value, which is first allocated as zeros if there is none.
#[inline(always)]
fn get_or_allocate<T: Zeroable>(place: &mut Option<Box<T>>) -> Result<&mut T, Exhausted> {
    match place {
        Some(value) => Ok(value),
        none => allocate(none),
    }
}

#[cold]
fn allocate<T: Zeroable>(place: &mut Option<Box<T>>) -> Result<&mut T, Exhausted> {
    Ok(place.insert(try_zeroed_box().map_err(|()| Exhausted)?))
}

pub trait Shadow {
    /// Gives `work` the page of a dword, for itself.
    fn with_page<T>(
        &mut self,
        dword: usize,
        work: impl FnOnce(&mut Page) -> Result<T, Exhausted>,
    ) -> Result<T, Exhausted>;
}

/// For the memory of one workgroup, which starts uninitialised.
#[derive(Default)]
pub struct LocalShadow(Vec<Page>);

impl Shadow for &mut LocalShadow {
    #[inline(always)]
    fn with_page<T>(
        &mut self,
        dword: usize,
        work: impl FnOnce(&mut Page) -> Result<T, Exhausted>,
    ) -> Result<T, Exhausted> {
        let index = dword / PAGE_DWORDS;
        if index >= self.0.len() {
            self.grow(index + 1)?;
        }
        work(&mut self.0[index])
    }
}

impl LocalShadow {
    #[cold]
    fn grow(&mut self, pages: usize) -> Result<(), Exhausted> {
        self.0.try_reserve(pages - self.0.len()).map_err(|_| Exhausted)?;
        self.0.resize_with(pages, Page::default);
        Ok(())
    }

    /// Makes all of it uninitialised. The cells are kept.
    pub fn reset(&mut self) {
        self.0.iter_mut().for_each(Page::make_uninitialized);
    }

    /// The longest run of dwords with no taint that holds this one.
    pub fn clean_run(&self, dword: usize) -> std::ops::Range<usize> {
        let word = |index: usize| {
            let words = PAGE_DWORDS / 64;
            self.0.get(index / words).map_or(0, |page| page.clean_bits(index % words))
        };
        run_of_ones(word, dword)
    }
}

/// In a set of bits that is given a word at a time and ends in zeros, the run of ones that holds `bit`.
fn run_of_ones(word: impl Fn(usize) -> u64, bit: usize) -> std::ops::Range<usize> {
    let [mut start, mut end] = [bit; 2];
    while let ones @ 1.. = (word(end / 64) >> (end % 64)).trailing_ones() {
        end += ones as usize;
    }
    while start > 0
        && end > bit
        && let ones @ 1.. = (word((start - 1) / 64) << (63 - (start - 1) % 64)).leading_ones()
    {
        start -= ones as usize;
    }
    start..end
}

/// The part of an access that lies in one dword.
#[derive(Clone, Copy)]
pub struct Piece {
    pub dword: usize,
    /// The offset of its first byte in the dword.
    pub first: u32,
    /// The offset of its first byte in the access.
    pub offset: u64,
    pub length: u32,
}

impl Piece {
    /// A bit for each byte.
    #[inline]
    pub fn bytes(self) -> u8 {
        ((1 << self.length) - 1) << self.first
    }

    #[inline]
    pub fn bits(self) -> u32 {
        u32::MAX >> (32 - 8 * self.length) << (8 * self.first)
    }
}

#[inline]
pub fn pieces(start: u64, bytes: u64) -> impl Iterator<Item = Piece> {
    split(start, bytes, 4).map(move |(from, length)| Piece {
        dword: from as usize / 4,
        first: from as u32 % 4,
        offset: from - start,
        length: length as u32,
    })
}

/// Splits a range at the boundaries of the shadow's pages, into starts and lengths.
pub fn by_pages(start: u64, bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    split(start, bytes, PAGE_BYTES)
}

/// Splits a range at the multiples of `unit`.
#[inline]
fn split(start: u64, bytes: u64, unit: u64) -> impl Iterator<Item = (u64, u64)> {
    (start / unit..if bytes == 0 { 0 } else { (start + bytes).div_ceil(unit) }).map(move |index| {
        let from = start.max(index * unit);
        (from, (start + bytes).min((index + 1) * unit) - from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_ones_crosses_words_and_stops_at_a_zero() {
        let words = [0xf << 60 | 1, u64::MAX, 0b1011];
        let run = |bit| run_of_ones(|index| words.get(index).copied().unwrap_or(0), bit);
        assert_eq!([0, 60, 64, 129, 131].map(run), [0..1, 60..130, 60..130, 60..130, 131..132]);
        assert!(run(1).is_empty() && run(130).is_empty());
    }
}
