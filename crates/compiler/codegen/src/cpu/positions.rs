//! Chooses when each `Position` is stored, so that a loop pays for its own only as it stops or yields.

use coxa_ir::analysis::Loops;
use coxa_ir::{Block, Function, Op, Terminator, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::suspension;
use super::parts::Parts;

#[derive(Default)]
pub struct Positions {
    /// Those that are stored where they stand.
    pub eager: FxHashSet<Value>,
    /// For a block that polls or yields, the position that was passed on the only way to it.
    pub deferred: FxHashMap<Block, Value>,
    /// The position of each block that traps.
    pub traps: FxHashMap<Block, Value>,
}

impl Positions {
    pub fn new(function: &Function, parts: &Parts, loops: &Loops, polls: &FxHashMap<Block, Block>) -> Self {
        let mut positions = Self::default();
        let all: Vec<Value> = function.values().filter(|&value| function[value].op == Op::Position).collect();
        if all.is_empty() {
            return positions;
        }
        let lets_others_run = |block: Block| suspension(function, block).is_some() || parts.is_cut(block);
        for each in &loops.0 {
            let inside = || each.blocks.iter().flat_map(|&block| &function[block].body);
            // Strips with no lanes then go round too, and one of those may be the first to stop.
            let is_in_step = inside().any(|&value| matches!(function[value].op, Op::WaveSync | Op::Barrier));
            for &latch in each.latches.iter().filter(|latch| polls.contains_key(latch)) {
                match passed_before(function, latch, lets_others_run).filter(|_| !is_in_step) {
                    Some(position) => _ = positions.deferred.insert(latch, position),
                    None if function.lanes == 1 => {}
                    None => {
                        positions.eager.extend(inside().filter(|&&value| function[value].op == Op::Position));
                    }
                }
            }
        }
        // A strip of one lane needs no mask to say who made an access.
        let accesses = function.values().filter(|&value| function.lanes > 1 && function.is_in_trail(value));
        let may_fault: FxHashSet<u32> = accesses.map(|access| function[access].origin).collect();
        positions.eager.extend(all.into_iter().filter(|&it| may_fault.contains(&function[it].origin)));
        let traps = function.block_ids().filter(|&it| matches!(function[it].terminator, Terminator::Trap(_)));
        positions.traps =
            traps.filter_map(|block| Some((block, passed_before(function, block, |_| false)?))).collect();
        positions.eager.extend(positions.traps.values());
        positions
    }
}

/// The last position before the end of `block`, if no other path joins in between, and no block that `interrupts`.
fn passed_before(function: &Function, mut block: Block, interrupts: impl Fn(Block) -> bool) -> Option<Value> {
    loop {
        let is_mark = |value: &&Value| matches!(function[**value].op, Op::Position | Op::Strip(_));
        if let Some(&last) = function[block].body.iter().rev().find(is_mark) {
            return (function[last].op == Op::Position).then_some(last);
        }
        let &[before] = &function[block].predecessors[..] else { return None };
        if interrupts(before) {
            return None;
        }
        block = before;
    }
}
