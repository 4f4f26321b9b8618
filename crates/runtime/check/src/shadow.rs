//! Shadow memory. For each dword it has the uninitialised bits, their origin, and the last write and read.
//!
//! Each of these is allocated for a page only once it is needed. Together they take at most 8 bytes for each byte.

use std::ops::Range;

use bytemuck::Zeroable;
use bytemuck::allocation::try_zeroed_box;

use crate::cells::Cells;

pub const PAGE_DWORDS: usize = 1024;

/// There was no memory for the shadow.
pub struct Exhausted;

/// The boxed value, which is first allocated as zeros if there is none.
#[inline(always)]
pub fn get_or_allocate<T: Zeroable>(place: &mut Option<Box<T>>) -> Result<&mut T, Exhausted> {
    match place {
        Some(value) => Ok(value),
        none => allocate(none),
    }
}

#[cold]
fn allocate<T: Zeroable>(place: &mut Option<Box<T>>) -> Result<&mut T, Exhausted> {
    Ok(place.insert(try_zeroed_box().map_err(|()| Exhausted)?))
}

/// A value for each dword of a page, or zeros.
pub struct Plane<T>(Option<Box<[T; PAGE_DWORDS]>>);

impl<T: Zeroable + Copy> Plane<T> {
    #[inline]
    pub fn get(&self, dword: usize) -> T {
        self.0.as_ref().map_or_else(T::zeroed, |values| values[dword % PAGE_DWORDS])
    }

    #[inline]
    pub fn set(&mut self, dword: usize, value: T) -> Result<(), Exhausted> {
        get_or_allocate(&mut self.0)?[dword % PAGE_DWORDS] = value;
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

pub struct Page {
    /// Whether the page's bits are uninitialised, apart from those in `flipped`.
    is_uninitialized: bool,
    /// The bits that are exceptions to `is_uninitialized`.
    flipped: Plane<u32>,
    /// For uninitialised bits that were copied here, the read that they came from.
    pub origins: Plane<u32>,
    pub writes: Cells,
    pub reads: Cells,
}

impl Page {
    fn new(is_uninitialized: bool) -> Self {
        Self {
            is_uninitialized,
            flipped: Plane(None),
            origins: Plane(None),
            writes: Cells::default(),
            reads: Cells::default(),
        }
    }

    /// Makes the whole page uninitialised, or initialised, and frees the planes.
    #[inline]
    fn assign_all(&mut self, is_uninitialized: bool) {
        self.is_uninitialized = is_uninitialized;
        self.flipped = Plane(None);
        self.origins = Plane(None);
    }

    #[inline]
    pub fn uninitialized(&self, dword: usize) -> u32 {
        self.flipped.get(dword) ^ u32::from(self.is_uninitialized).wrapping_neg()
    }

    /// The range counts from the start of the page.
    #[inline(always)]
    pub fn is_initialized(&self, dwords: Range<usize>) -> bool {
        let Some(flipped) = &self.flipped.0 else { return !self.is_uninitialized };
        let default = u32::from(self.is_uninitialized).wrapping_neg();
        let mut uninitialized = 0;
        for bits in &flipped[dwords] {
            uninitialized |= bits ^ default;
        }
        uninitialized == 0
    }

    /// The range counts from the start of the page.
    #[inline(always)]
    pub fn initialize(&mut self, dwords: Range<usize>) -> Result<(), Exhausted> {
        if self.is_uninitialized || !self.flipped.is_empty() {
            let is_last = dwords.end == PAGE_DWORDS;
            get_or_allocate(&mut self.flipped.0)?[dwords]
                .fill(u32::from(self.is_uninitialized).wrapping_neg());
            // Most output is written in order, so after the last dword the page may need no planes.
            if is_last && self.is_initialized(0..1) && self.is_initialized(0..PAGE_DWORDS) {
                self.assign_all(false);
            }
        }
        Ok(())
    }

    /// Writes the bits of `mask`, of which those of `bits` are uninitialised.
    #[inline]
    pub fn write(&mut self, dword: usize, mask: u32, bits: u32, origin: u32) -> Result<(), Exhausted> {
        let changed = (self.uninitialized(dword) ^ bits) & mask;
        if changed != 0 {
            self.flipped.set(dword, self.flipped.get(dword) ^ changed)?;
        }
        if bits & mask != 0 { self.origins.set(dword, origin) } else { Ok(()) }
    }

    fn reset(&mut self, is_uninitialized: bool) {
        self.is_uninitialized = is_uninitialized;
        self.origins = Plane(None);
        if let Some(bits) = &mut self.flipped.0 {
            bits.fill(0);
        }
    }
}

pub struct Shadow {
    starts_uninitialized: bool,
    pages: Vec<Option<Box<Page>>>,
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
    (start / 4..(start + bytes).div_ceil(4)).map(move |dword| {
        let (from, to) = (start.max(4 * dword), (start + bytes).min(4 * dword + 4));
        Piece {
            dword: dword as usize,
            first: from as u32 % 4,
            offset: from - start,
            length: (to - from) as u32,
        }
    })
}

/// Splits a range at the boundaries of the shadow's pages, into starts and lengths.
pub fn by_pages(start: u64, bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    const PAGE_BYTES: u64 = 4 * PAGE_DWORDS as u64;
    (start / PAGE_BYTES..(start + bytes).div_ceil(PAGE_BYTES)).map(move |page| {
        let from = start.max(page * PAGE_BYTES);
        (from, (start + bytes).min((page + 1) * PAGE_BYTES) - from)
    })
}

impl Shadow {
    pub fn new(starts_uninitialized: bool) -> Self {
        Self { starts_uninitialized, pages: Vec::new() }
    }

    #[inline(always)]
    pub fn page(&mut self, dword: usize) -> Result<&mut Page, Exhausted> {
        let index = dword / PAGE_DWORDS;
        if self.pages.get(index).is_none_or(Option::is_none) {
            self.add_page(index)?;
        }
        self.pages[index].as_deref_mut().ok_or(Exhausted)
    }

    #[cold]
    fn add_page(&mut self, index: usize) -> Result<(), Exhausted> {
        if index >= self.pages.len() {
            self.pages.try_reserve(index + 1 - self.pages.len()).map_err(|_| Exhausted)?;
            self.pages.resize_with(index + 1, || None);
        }
        self.pages[index] = Some(Box::new(Page::new(self.starts_uninitialized)));
        Ok(())
    }

    /// `None` if nothing has touched it.
    pub fn existing_page(&self, dword: usize) -> Option<&Page> {
        self.pages.get(dword / PAGE_DWORDS)?.as_deref()
    }

    /// Whether the page of a dword is all initialised. It is quick, and can say no even though the page is.
    pub fn is_page_initialized(&self, dword: usize) -> bool {
        self.existing_page(dword)
            .map_or(!self.starts_uninitialized, |page| !page.is_uninitialized && page.flipped.is_empty())
    }

    /// Makes a range within one page uninitialised, or initialised.
    pub fn assign(&mut self, start: u64, bytes: u64, is_uninitialized: bool) -> Result<(), Exhausted> {
        let dword = start as usize / 4;
        if !is_uninitialized && self.is_page_initialized(dword) {
            return Ok(());
        }
        let page = self.page(dword)?;
        let bits = u32::from(is_uninitialized).wrapping_neg();
        if bytes as usize == 4 * PAGE_DWORDS {
            page.assign_all(is_uninitialized);
            return Ok(());
        }
        pieces(start, bytes).try_for_each(|piece| page.write(piece.dword, piece.bits(), bits, 0))
    }

    /// Makes all of it uninitialised, or initialised. The cells are kept.
    pub fn reset(&mut self, is_uninitialized: bool) {
        self.starts_uninitialized = is_uninitialized;
        self.pages.iter_mut().flatten().for_each(|page| page.reset(is_uninitialized));
    }
}
