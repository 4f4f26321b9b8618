//! The hints given for ranges of managed memory. They are stored here, for the program to read back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coxa_host::PAGE_BYTES;

use crate::{Allocation, Grain};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Device(usize),
    Host,
}

/// One change, for a device that acts on it. A place that is not the host is the device itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Grain(Grain),
    ReadMostly(bool),
    Prefer { is_host: bool },
    PreferNothing,
    Move { is_host: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    pub read_mostly: bool,
    pub coarse_grained: bool,
    pub preferred: Option<Location>,
    pub prefetched: Option<Location>,
    pub accessed_by: BTreeSet<Location>,
}

/// By page number. Each entry applies up to the next entry's page.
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
        let pages = pages(address, bytes);
        let mut map = self.advice.lock();
        for edge in [pages.start, pages.end] {
            let advice = map.at(edge);
            map.0.insert(edge, advice);
        }
        map.0.range_mut(pages).for_each(|(_, advice)| change(advice));
    }

    /// The advice for each part of a range, which must not be empty.
    pub fn advice(&self, address: u64, bytes: u64) -> Vec<Advice> {
        let pages = pages(address, bytes);
        let map = self.advice.lock();
        let later = map.0.range(pages.start + 1..pages.end).map(|(_, advice)| advice.clone());
        [map.at(pages.start)].into_iter().chain(later).collect()
    }
}
