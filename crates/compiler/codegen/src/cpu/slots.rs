//! Lays out a frame. Values that are never live in the same block share a spill slot, which keeps a workgroup's frames in
//! a core's caches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

/// A value that needs a slot. Blocks are numbered in reverse post-order.
pub struct Spill {
    pub bytes: u32,
    /// From the block that defines it to the last that reloads it.
    pub blocks: RangeInclusive<u32>,
}

/// The offset of each spill's slot, and the bytes of them all. `furthest_predecessors` has the greatest for each block.
pub fn assign(spills: &[Spill], furthest_predecessors: &[u32]) -> (Vec<u32>, u32) {
    let mut order: Vec<usize> = (0..spills.len()).collect();
    // The largest come first, so each slot is aligned to its size.
    order.sort_by_key(|&index| (Reverse(spills[index].bytes), *spills[index].blocks.start()));
    let (mut offsets, mut end) = (vec![0; spills.len()], 0);
    for alike in order.chunk_by(|&a, &b| spills[a].bytes == spills[b].bytes) {
        let mut taken: BinaryHeap<Reverse<(u32, u32)>> = BinaryHeap::new();
        let mut free = Vec::new();
        for &index in alike {
            let Spill { bytes, blocks } = &spills[index];
            while let Some(&Reverse((_, offset))) = taken.peek().filter(|slot| slot.0.0 < *blocks.start()) {
                taken.pop();
                free.push(offset);
            }
            offsets[index] = free.pop().unwrap_or_else(|| {
                end += bytes;
                end - bytes
            });
            taken.push(Reverse((last_live(blocks, furthest_predecessors), offsets[index])));
        }
    }
    (offsets, end)
}

/// A value is live beyond its last use only where a path leads back to a block after its definition.
fn last_live(blocks: &RangeInclusive<u32>, furthest_predecessors: &[u32]) -> u32 {
    let (mut block, mut last) = (*blocks.start(), *blocks.end());
    while block < last {
        block += 1;
        last = last.max(furthest_predecessors[block as usize]);
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(spills: &[(u32, RangeInclusive<u32>)], furthest_predecessors: &[u32]) -> (Vec<u32>, u32) {
        let spill =
            |(bytes, blocks): &(u32, RangeInclusive<u32>)| Spill { bytes: *bytes, blocks: blocks.clone() };
        assign(&spills.iter().map(spill).collect::<Vec<_>>(), furthest_predecessors)
    }

    #[test]
    fn a_slot_is_free_from_the_block_after_its_last_use() {
        let spills = [(4, 0..=1), (64, 0..=1), (64, 1..=2), (64, 2..=3)];
        assert_eq!(offsets(&spills, &[0, 0, 1, 2]), (vec![128, 0, 64, 0], 132));
    }

    #[test]
    fn a_value_that_enters_a_loop_keeps_its_slot_to_the_end_of_it() {
        // Blocks 1 to 4 are a loop.
        let furthest = [0, 4, 1, 2, 3, 4, 5];
        assert_eq!(offsets(&[(4, 0..=1), (4, 3..=4), (4, 5..=6)], &furthest).1, 8);
        assert_eq!(offsets(&[(4, 1..=2), (4, 3..=4), (4, 5..=6)], &furthest).1, 4);
    }
}
