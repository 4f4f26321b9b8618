//! The hints given for ranges of managed memory. They are kept to be read back, and move nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::Allocation;

const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Device(usize),
    Host,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    pub read_mostly: bool,
    pub coarse_grained: bool,
    pub preferred: Option<Location>,
    pub prefetched: Option<Location>,
    pub accessed_by: BTreeSet<Location>,
}

/// Each entry holds from its page until the next entry's.
#[derive(Default)]
pub struct AdviceMap(BTreeMap<u64, Advice>);

impl AdviceMap {
    fn at(&self, page: u64) -> Advice {
        self.0.range(..=page).next_back().map(|(_, advice)| advice.clone()).unwrap_or_default()
    }
}

fn pages(address: u64, bytes: u64) -> Range<u64> {
    address / PAGE_BYTES..(address + bytes).div_ceil(PAGE_BYTES)
}

impl Allocation {
    /// Changes the advice for every page that the range touches.
    pub fn advise(&self, address: u64, bytes: u64, change: impl Fn(&mut Advice)) {
        let (pages, mut map) = (pages(address, bytes), self.advice.lock());
        for edge in [pages.start, pages.end] {
            let advice = map.at(edge);
            map.0.insert(edge, advice);
        }
        map.0.range_mut(pages).for_each(|(_, advice)| change(advice));
    }

    /// The different pieces of advice within a range that is not empty.
    pub fn advice(&self, address: u64, bytes: u64) -> Vec<Advice> {
        let (pages, map) = (pages(address, bytes), self.advice.lock());
        let later = map.0.range(pages.start + 1..pages.end).map(|(_, advice)| advice.clone());
        [map.at(pages.start)].into_iter().chain(later).collect()
    }
}
