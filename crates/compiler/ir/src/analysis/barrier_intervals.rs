//! Finds the LDS reads and writes that may race between the waves of a workgroup.
//!
//! Waves that run at the same time have passed equally many barriers, though perhaps not the same ones. So code that is
//! connected with no barrier between is in one *barrier interval*. The code after all the barriers that end one
//! interval is also in one interval. A read and a write in different intervals cannot race.
//!
//! It does not look at addresses, so any read and write in one interval may race.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Function, Op, Space, Value};

/// The reads that may race with a write, and the writes that may race with a read.
pub fn racing_lds_accesses(function: &Function) -> FxHashSet<Value> {
    let is_mixed = |accesses: &Vec<Value>| {
        let ops = || accesses.iter().map(|&access| function[access].op);
        ops().any(|op| !matches!(op, Op::Load(_))) && ops().any(|op| !matches!(op, Op::Store(_)))
    };
    lds_intervals(function).into_iter().filter(is_mixed).flatten().collect()
}

/// The LDS accesses of each barrier interval.
pub fn lds_intervals(function: &Function) -> Vec<Vec<Value>> {
    // A segment is the part of a block between barriers. Each block's first segment has the block's index.
    let mut intervals = UnionFind((0..function.blocks.len()).collect());
    let mut barriers = Vec::new();
    let mut accesses = Vec::new();
    for block in function.block_ids() {
        let mut segment = block.index();
        for &value in &function[block].body {
            if function[value].op == Op::Barrier {
                let after = intervals.add();
                barriers.push((std::mem::replace(&mut segment, after), after));
            } else if function[value].op.space() == Some(Space::Lds) {
                accesses.push((value, segment));
            }
        }
        function[block].terminator.successors().iter().for_each(|to| _ = intervals.join(segment, to.index()));
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut next = FxHashMap::default();
        for &(before, after) in &barriers {
            let known = *next.entry(intervals.find(before)).or_insert(after);
            changed |= intervals.join(known, after);
        }
    }
    let mut by_interval = FxHashMap::<usize, Vec<Value>>::default();
    for (access, segment) in accesses {
        by_interval.entry(intervals.find(segment)).or_default().push(access);
    }
    by_interval.into_values().collect()
}

/// Each element's parent. A root is its own parent.
struct UnionFind(Vec<usize>);

impl UnionFind {
    fn add(&mut self) -> usize {
        self.0.push(self.0.len());
        self.0.len() - 1
    }

    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Returns whether they were in different sets.
    fn join(&mut self, first: usize, second: usize) -> bool {
        let [first, second] = [first, second].map(|member| self.find(member));
        self.0[second] = first;
        first != second
    }
}
