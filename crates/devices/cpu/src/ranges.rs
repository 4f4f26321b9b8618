//! A best-fit allocator of address ranges, in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct FreeRanges {
    length_at: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
}

impl FreeRanges {
    pub fn take(&mut self, length: u64) -> Option<u64> {
        let &(found, start) = self.by_length.range((length, 0)..).next()?;
        self.unlist(start, found);
        if found > length {
            self.list(start + length, found - length);
        }
        Some(start)
    }

    pub fn give(&mut self, mut start: u64, mut length: u64) {
        if let Some((&before, &extra)) = self.length_at.range(..start).next_back()
            && before + extra == start
        {
            self.unlist(before, extra);
            (start, length) = (before, length + extra);
        }
        if let Some(&extra) = self.length_at.get(&(start + length)) {
            self.unlist(start + length, extra);
            length += extra;
        }
        self.list(start, length);
    }

    fn list(&mut self, start: u64, length: u64) {
        self.length_at.insert(start, length);
        self.by_length.insert((length, start));
    }

    fn unlist(&mut self, start: u64, length: u64) {
        self.length_at.remove(&start);
        self.by_length.remove(&(length, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_gap_is_used_and_neighbours_merge() {
        let mut ranges = FreeRanges::default();
        ranges.give(100, 100);
        let starts = [10, 20, 30].map(|length| ranges.take(length).unwrap());
        assert_eq!(starts, [100, 110, 130]);
        ranges.give(110, 20);
        assert_eq!(ranges.take(15), Some(110));
        assert_eq!(ranges.take(41), None);
        for (start, length) in [(130, 30), (100, 10), (110, 15)] {
            ranges.give(start, length);
        }
        assert_eq!(ranges.take(100), Some(100));
    }
}
