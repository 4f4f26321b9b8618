//! Removes the stores to slots that no load can read, by a backward analysis of which slots are live.
//!
//! Only a store in every lane ends a slot's life. But a lane spill is dead at any store of the slot, and a computed load
//! under a mask does not read it.

use super::{Slots, Touch, absorb};
use crate::analysis::DominatorTree;
use crate::{Function, Op, Value};

const LIVE: u8 = 1;
const LIVE_IF_LANE_SPILL: u8 = 2;

/// Returns whether there were any.
pub(super) fn remove(function: &mut Function, slots: &Slots) -> bool {
    let dominators = DominatorTree::new(function);
    let mut at_ends = vec![vec![0; slots.addresses.len()]; function.blocks.len()];
    let mut is_dead = vec![false; function.insts.len()];
    let mut must_repeat = true;
    while std::mem::take(&mut must_repeat) {
        for &block in dominators.order.iter().rev() {
            let mut state = at_ends[block.index()].clone();
            for &value in function[block].body.iter().rev() {
                is_dead[value.index()] = step_back(function, slots, value, &mut state);
            }
            for &from in &function[block].predecessors {
                must_repeat |=
                    absorb(&mut at_ends[from.index()], &state) && dominators.is_back_edge(from, block);
            }
        }
    }
    function.blocks.iter_mut().for_each(|block| block.body.retain(|value| !is_dead[value.index()]));
    is_dead.contains(&true)
}

/// Returns whether `value` is a dead store.
fn step_back(function: &Function, slots: &Slots, value: Value, state: &mut [u8]) -> bool {
    let inst = &function[value];
    let mut set =
        |slots: std::ops::Range<usize>, added: u8| state[slots].iter_mut().for_each(|flags| *flags |= added);
    match (slots.touch(value), inst.op) {
        (Some(Touch::Fixed { slots, is_lane_spill, .. }), Op::Store(_)) => {
            let wanted = if is_lane_spill { LIVE_IF_LANE_SPILL } else { LIVE };
            let is_dead = state[slots.clone()].iter().all(|flags| flags & wanted == 0);
            if function.access_bytes(value) >= 4 {
                let kept = if function.constant_of(inst.args[0]) == Some(1) { 0 } else { LIVE };
                state[slots].iter_mut().for_each(|flags| *flags &= kept);
            }
            return is_dead;
        }
        (None, _) | (_, Op::Store(_)) => {}
        (Some(Touch::Fixed { slots, .. } | Touch::Computed { slots, is_whole_wave: true }), _) => {
            set(slots, LIVE | LIVE_IF_LANE_SPILL)
        }
        (Some(Touch::Computed { slots, .. }), _) => set(slots, LIVE),
    }
    false
}
