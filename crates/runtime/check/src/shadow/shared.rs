//! The shadow of an allocation, which any number of threads may use at once.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::sync::{RankedLock, rank};

use super::{Exhausted, PAGE_BYTES, PAGE_DWORDS, Page, Shadow, by_pages, run_of_ones};

const CHUNK_PAGES: usize = 64;

/// Aligned so that threads which work on neighbouring pages do not share a cache line.
#[derive(Default)]
#[repr(align(64))]
struct LockedPage(RankedLock<rank::ShadowPage, Page>);

struct Chunk {
    /// A bit for each page that has no taint, whatever the page itself says.
    clean: AtomicU64,
    /// `None` if there was no memory for them.
    pages: OnceLock<Option<Vec<LockedPage>>>,
}

pub struct SharedShadow {
    bytes: u64,
    chunks: Vec<Chunk>,
}

impl Shadow for &SharedShadow {
    #[inline(always)]
    fn with_page<T>(
        &mut self,
        dword: usize,
        work: impl FnOnce(&mut Page) -> Result<T, Exhausted>,
    ) -> Result<T, Exhausted> {
        let index = dword / PAGE_DWORDS;
        let chunk = self.chunks.get(index / CHUNK_PAGES).ok_or(Exhausted)?;
        let pages = chunk.pages.get_or_init(|| self.new_pages(index / CHUNK_PAGES));
        let page =
            &mut *pages.as_ref().and_then(|pages| pages.get(index % CHUNK_PAGES)).ok_or(Exhausted)?.0.lock();
        let bit = 1 << (index % CHUNK_PAGES);
        if !page.is_all_clean() && chunk.clean.load(Relaxed) & bit != 0 {
            page.make_clean(0..PAGE_DWORDS);
        }
        let was_clean = page.is_all_clean();
        let outcome = work(page);
        match (was_clean, page.is_all_clean()) {
            (false, true) => _ = chunk.clean.fetch_or(bit, Relaxed),
            (true, false) => _ = chunk.clean.fetch_and(!bit, Relaxed),
            _ => {}
        }
        outcome
    }
}

impl SharedShadow {
    /// With no memory for its table, it has no pages.
    pub fn new(bytes: u64, is_clean: bool) -> Self {
        let count = bytes.div_ceil(PAGE_BYTES * CHUNK_PAGES as u64) as usize;
        let mut chunks = Vec::new();
        if chunks.try_reserve_exact(count).is_ok() {
            let clean = u64::from(is_clean).wrapping_neg();
            chunks.resize_with(count, || Chunk { clean: clean.into(), pages: OnceLock::new() });
        }
        Self { bytes, chunks }
    }

    #[cold]
    fn new_pages(&self, chunk: usize) -> Option<Vec<LockedPage>> {
        let left = self.bytes - (chunk * CHUNK_PAGES) as u64 * PAGE_BYTES;
        let count = CHUNK_PAGES.min(left.div_ceil(PAGE_BYTES) as usize);
        let mut pages = Vec::new();
        pages.try_reserve_exact(count).ok()?;
        pages.resize_with(count, LockedPage::default);
        // What lies past the end must not keep the last page from becoming clean.
        if let Some(beyond @ 1..) = (count as u64 * PAGE_BYTES).checked_sub(left) {
            let last = pages[count - 1].0.get_mut();
            let odd = beyond % 4;
            last.assign(left + odd, beyond - odd, true).ok()?;
            last.assign(left, odd, true).ok()?;
        }
        Some(pages)
    }

    fn clean_word(&self, chunk: usize) -> u64 {
        self.chunks.get(chunk).map_or(0, |chunk| chunk.clean.load(Relaxed))
    }

    pub fn is_page_clean(&self, offset: u64) -> bool {
        let page = (offset / PAGE_BYTES) as usize;
        self.clean_word(page / CHUNK_PAGES) >> (page % CHUNK_PAGES) & 1 != 0
    }

    /// The bytes of the longest run of clean pages that holds an offset.
    pub fn clean_run(&self, offset: u64) -> Range<u64> {
        let pages = run_of_ones(|chunk| self.clean_word(chunk), (offset / PAGE_BYTES) as usize);
        pages.start as u64 * PAGE_BYTES..pages.end as u64 * PAGE_BYTES
    }

    pub fn make_clean(&self) {
        self.chunks.iter().for_each(|chunk| chunk.clean.store(u64::MAX, Relaxed));
    }

    /// Whether anything may have been recorded for an offset.
    pub fn is_used(&self, offset: u64) -> bool {
        let chunk = self.chunks.get((offset / PAGE_BYTES) as usize / CHUNK_PAGES);
        chunk.is_some_and(|chunk| chunk.pages.get().is_some())
    }

    /// Makes some bytes clean, or as if nothing had written them.
    pub fn assign(mut self: &Self, start: u64, bytes: u64, is_clean: bool) -> Result<(), Exhausted> {
        for (start, bytes) in by_pages(start, bytes) {
            let page = (start / PAGE_BYTES) as usize;
            if is_clean && bytes == PAGE_BYTES {
                let chunk = self.chunks.get(page / CHUNK_PAGES).ok_or(Exhausted)?;
                chunk.clean.fetch_or(1 << (page % CHUNK_PAGES), Relaxed);
            } else if !is_clean || !self.is_page_clean(start) {
                self.with_page(start as usize / 4, |page| page.assign(start, bytes, is_clean))?;
            }
        }
        Ok(())
    }
}
