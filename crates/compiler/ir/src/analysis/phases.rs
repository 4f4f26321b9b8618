//! Which accesses to LDS one wave may make while another is making one of the other kind.
//!
//! Waves that run at the same time have passed equally many barriers, though perhaps not the same ones. So code that
//! is joined with no barrier between is in one *phase*, and so is all that follows the barriers that end a phase. A
//! read and a write in different phases cannot race. It looks at no address.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Function, Op, Space, Value};

/// The reads that may race with a write, and the writes that may race with a read.
pub fn racing_lds_accesses(function: &Function) -> FxHashSet<Value> {
    // The stretches between barriers: first each block's opening one, then one after each barrier.
    let mut phases = Sets((0..function.blocks.len()).collect());
    let (mut barriers, mut accesses) = (Vec::new(), Vec::new());
    for block in function.block_ids() {
        let mut stretch = block.index();
        for &value in &function[block].body {
            if function[value].op == Op::Barrier {
                let after = phases.add();
                barriers.push((std::mem::replace(&mut stretch, after), after));
            } else if function[value].op.space() == Some(Space::Lds) {
                accesses.push((value, stretch));
            }
        }
        function[block].terminator.successors().iter().for_each(|to| _ = phases.join(stretch, to.index()));
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut next = FxHashMap::default();
        for &(before, after) in &barriers {
            let known = *next.entry(phases.find(before)).or_insert(after);
            changed |= phases.join(known, after);
        }
    }
    let mut having = |is_kind: fn(Op) -> bool| -> FxHashSet<usize> {
        let of_kind = accesses.iter().filter(|&&(value, _)| is_kind(function[value].op));
        of_kind.map(|&(_, stretch)| phases.find(stretch)).collect()
    };
    let mixed = &having(|op| !matches!(op, Op::Load(_))) & &having(|op| !matches!(op, Op::Store(_)));
    accesses
        .into_iter()
        .filter(|&(_, stretch)| mixed.contains(&phases.find(stretch)))
        .map(|(value, _)| value)
        .collect()
}

/// Disjoint sets, each a tree of parents.
struct Sets(Vec<usize>);

impl Sets {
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

    /// Says whether they were apart.
    fn join(&mut self, first: usize, second: usize) -> bool {
        let [first, second] = [first, second].map(|member| self.find(member));
        self.0[second] = first;
        first != second
    }
}
