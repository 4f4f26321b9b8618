//! The shadow of one page.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{Cells, Exhausted, PAGE_DWORDS, get_or_allocate, pieces};

const WORDS: usize = PAGE_DWORDS / 64;

/// What is amiss with the value in a dword.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Taint {
    /// Those that are uninitialised.
    pub bits: u32,
    /// If they were copied here, the read that they came from.
    pub origin: u32,
    /// The origin of a NaN.
    pub nan: u32,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Taint {}

impl Taint {
    pub const NEVER_WRITTEN: Self = Self { bits: u32::MAX, origin: 0, nan: 0 };

    fn inverted(self) -> Self {
        Self { bits: !self.bits, ..self }
    }
}

/// It starts uninitialised. Methods that take a dword ignore which page it is in, and ranges count from the page's start.
#[derive(Default)]
pub struct Page {
    /// A bit for each word of `clean` that is full.
    full: u16,
    pub writes: Cells,
    /// The second has a read that is not ordered with the first's.
    pub reads: [Cells; 2],
    /// For the dwords that are not clean, their inverted taints. So with none, nothing has written those.
    taints: Option<Box<[Taint; PAGE_DWORDS]>>,
    /// A bit for each dword that has no taint.
    clean: [u64; WORDS],
}

/// The words that a range of bits lies in, each with its bits there.
#[inline(always)]
fn words(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (start / 64..end.div_ceil(64)).map(move |word| {
        let [from, to] = [start.saturating_sub(64 * word), (end - 64 * word).min(64)];
        (word % WORDS, u64::MAX << from & u64::MAX >> (64 - to))
    })
}

impl Page {
    #[inline(always)]
    pub fn is_all_clean(&self) -> bool {
        self.full == u16::MAX
    }

    #[inline(always)]
    pub fn is_clean(&self, dwords: Range<usize>) -> bool {
        self.is_all_clean() || words(dwords).all(|(word, bits)| self.clean[word] & bits == bits)
    }

    pub fn clean_bits(&self, word: usize) -> u64 {
        self.clean[word]
    }

    /// Whether every dword is either clean or was never written.
    pub fn is_plain(&self) -> bool {
        self.taints.is_none()
    }

    #[inline(always)]
    pub fn make_clean(&mut self, dwords: Range<usize>) {
        if self.is_all_clean() {
            return;
        }
        for (word, bits) in words(dwords) {
            self.clean[word] |= bits;
            self.full |= u16::from(self.clean[word] == u64::MAX) << word;
        }
        if self.is_all_clean() {
            self.taints = None;
        }
    }

    pub fn make_uninitialized(&mut self) {
        (self.full, self.taints, self.clean) = (0, None, [0; WORDS]);
    }

    #[inline]
    pub fn taint(&self, dword: usize) -> Taint {
        let dword = dword % PAGE_DWORDS;
        match &self.taints {
            _ if self.is_clean(dword..dword + 1) => Taint::default(),
            Some(taints) => taints[dword].inverted(),
            None => Taint::NEVER_WRITTEN,
        }
    }

    /// Writes the bits of `mask`.
    #[inline]
    pub fn write(&mut self, dword: usize, mask: u32, written: Taint) -> Result<(), Exhausted> {
        let dword = dword % PAGE_DWORDS;
        let old = self.taint(dword);
        let bits = old.bits & !mask | written.bits & mask;
        let origin = if written.bits & mask != 0 { written.origin } else { old.origin };
        let nan = if mask == u32::MAX { written.nan } else { written.nan.max(old.nan) };
        let new = Taint { bits, origin, nan };
        if bits | nan == 0 {
            self.make_clean(dword..dword + 1);
            return Ok(());
        }
        if new != Taint::NEVER_WRITTEN || self.taints.is_some() {
            get_or_allocate(&mut self.taints)?[dword] = new.inverted();
        }
        self.clean[dword / 64] &= !(1 << (dword % 64));
        self.full &= !(1 << (dword / 64));
        Ok(())
    }

    /// Makes some bytes clean, or as if nothing had written them.
    pub fn assign(&mut self, start: u64, bytes: u64, is_clean: bool) -> Result<(), Exhausted> {
        let first = start as usize / 4 % PAGE_DWORDS;
        match (is_clean, bytes as usize / 4) {
            (true, dwords) if (start | bytes).is_multiple_of(4) => self.make_clean(first..first + dwords),
            (false, PAGE_DWORDS) => self.make_uninitialized(),
            _ => {
                let taint = if is_clean { Taint::default() } else { Taint::NEVER_WRITTEN };
                pieces(start, bytes).try_for_each(|piece| self.write(piece.dword, piece.bits(), taint))?;
            }
        }
        Ok(())
    }
}
