//! Gives each load of a slot the value that was last stored there. A store is a `Merge` with the slot's old value, as a
//! write to a register is.
//!
//! A slot is *stale* where a computed store may have changed it. Its next access then loads it, in every lane, which
//! cannot fail inside the fixed frame.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Slots, Touch, absorb};
use crate::analysis::DominatorTree;
use crate::{AccessFlags, Block, Coherence, Expr, Function, Op, Rewriter, Space, Type, Value};

const MAX_PHIS_PER_INSTRUCTION: usize = 8;

const STALE: u8 = 1;
/// It may hold something other than a lane spill.
const EXPOSED: u8 = 2;
/// A computed store may have changed it, if the frame that spilled there has ended and an array has taken its place. It
/// is stale to all but the reload of a spill.
const REUSED: u8 = 4;
/// It may hold a lane spill.
const SPILLED: u8 = 8;

/// Returns whether any load got a value with no access to memory.
pub(super) fn forward(function: &mut Function, slots: &Slots) -> bool {
    let dominators = DominatorTree::new(function);
    let states = states_at_starts(function, &dominators, slots);
    let mut values = Values { slots, known: FxHashMap::default() };
    let Some(phis) = place_phis(function, &dominators, slots, &states) else { return false };
    values.known.extend(phis.iter().map(|&(phi, slot)| ((function[phi].block, slot), phi)));

    let rewriter = Rewriter::new(function);
    let mut loaded: FxHashMap<Value, Vec<Expr<'_>>> = FxHashMap::default();
    let mut has_forwarded = false;
    for &block in &rewriter.flow.order {
        let mut state = states[block.index()].clone();
        rewriter.walk_block(block, |expr| {
            if let Op::Part(first) = expr.op() {
                let dwords = &loaded.get(&expr.arg(0).value)?[usize::from(first)..];
                return Some(if expr.ty() == Type::I64 { dwords[0].pack(dwords[1]) } else { dwords[0] });
            }
            let touch = slots.touch(expr.value)?;
            let Touch::Fixed { slots: touched, byte, .. } = touch.clone() else {
                step(&mut state, expr.op(), &touch);
                return None;
            };
            let stale = state[touched.clone()].iter().fold(0, |all, flags| all | flags) & stale_to(&touch);
            let old = values.of(&rewriter, touched.clone(), stale);
            step(&mut state, expr.op(), &touch);
            let is_store = expr.ty() == Type::Void;
            let new = if is_store { stored(expr, byte, &old) } else { old };
            values.known.extend(touched.zip(&new).map(|(slot, value)| ((block, slot), value.value)));
            has_forwarded |= !is_store && stale == 0;
            match expr.ty() {
                Type::Void => None,
                Type::Words(_) => {
                    // Its parts will no longer use it, and only a plain load is then removed.
                    expr.builder.function_mut()[expr.value].op = Op::Load(AccessFlags::plain(Space::Scratch));
                    loaded.insert(expr.value, new);
                    None
                }
                ty => Some((new[0] >> (8 * byte)).resize(ty)),
            }
        });
    }
    for (phi, slot) in phis {
        let block = rewriter.builder.function()[phi].block;
        let predecessors = rewriter.builder.function()[block].predecessors.clone();
        rewriter.fill_phi(phi, |edge| values.latest(&rewriter, predecessors[edge], slot));
    }
    drop(loaded);
    rewriter.finish(function);
    has_forwarded
}

/// The flags that make an access load its slots.
fn stale_to(touch: &Touch) -> u8 {
    match touch {
        Touch::Fixed { is_lane_spill: true, .. } | Touch::Fixed { may_reload_spill: true, .. } => STALE,
        _ => STALE | REUSED,
    }
}

fn step(state: &mut [u8], op: Op, touch: &Touch) {
    let (slots, update): (_, fn(u8) -> u8) = match (touch, op) {
        (Touch::Computed { .. }, Op::Load(_)) => return,
        (Touch::Computed { slots, is_whole_wave: true }, _) => (slots, |_| EXPOSED | STALE),
        (Touch::Computed { slots, .. }, _) => (slots, |flags| {
            flags
                | if flags & EXPOSED == 0 { 0 } else { STALE }
                | if flags & SPILLED == 0 { 0 } else { REUSED }
        }),
        (Touch::Fixed { slots, may_reload_spill: true, .. }, _) => (slots, |flags| flags & !STALE),
        (Touch::Fixed { slots, .. }, Op::Load(_)) => (slots, |flags| flags & !(STALE | REUSED)),
        (Touch::Fixed { slots, is_lane_spill: true, .. }, _) => (slots, |_| SPILLED),
        (Touch::Fixed { slots, .. }, _) => (slots, |_| EXPOSED),
    };
    state[slots.clone()].iter_mut().for_each(|flags| *flags = update(*flags));
}

fn states_at_starts(function: &Function, dominators: &DominatorTree, slots: &Slots) -> Vec<Vec<u8>> {
    let mut states = vec![vec![0; slots.addresses.len()]; function.blocks.len()];
    states[Block::ENTRY.index()].fill(EXPOSED);
    loop {
        let mut must_repeat = false;
        for &block in &dominators.order {
            let mut state = states[block.index()].clone();
            for &value in &function[block].body {
                slots.touch(value).inspect(|touch| step(&mut state, function[value].op, touch));
            }
            for &to in function[block].terminator.successors() {
                must_repeat |= absorb(&mut states[to.index()], &state) && dominators.is_back_edge(block, to);
            }
        }
        if !must_repeat {
            return states;
        }
    }
}

/// Adds a phi for each slot in the iterated dominance frontier of its accesses, unless it is stale there. `None` if that
/// would be too many.
fn place_phis(
    function: &mut Function,
    dominators: &DominatorTree,
    slots: &Slots,
    states: &[Vec<u8>],
) -> Option<Vec<(Value, usize)>> {
    let frontiers = dominators.frontiers(function);
    let mut pending = Vec::new();
    for value in function.values() {
        if let Some(Touch::Fixed { slots, .. }) = slots.touch(value) {
            pending.extend(slots.map(|slot| (function[value].block, slot)));
        }
    }
    let mut seen = FxHashSet::default();
    let mut phis = Vec::new();
    while let Some((block, slot)) = pending.pop() {
        for &join in frontiers[block.index()].iter().filter(|&&join| seen.insert((join, slot))) {
            pending.push((join, slot));
            if states[join.index()][slot] & STALE == 0 {
                phis.push((join, slot));
            }
        }
        (seen.len() <= MAX_PHIS_PER_INSTRUCTION * function.insts.len()).then_some(())?;
    }
    Some(phis.into_iter().map(|(join, slot)| (function.add_phi(join, Type::I32), slot)).collect())
}

struct Values<'s> {
    slots: &'s Slots,
    /// The latest value of a slot in a block, as far as the walk has come.
    known: FxHashMap<(Block, usize), Value>,
}

impl Values<'_> {
    /// What some neighbouring slots hold, where the walk is.
    fn of<'r>(&mut self, rewriter: &'r Rewriter, slots: std::ops::Range<usize>, stale: u8) -> Vec<Expr<'r>> {
        let builder = &rewriter.builder;
        if stale == 0 {
            return slots.map(|slot| self.latest(rewriter, builder.block(), slot)).collect();
        }
        let ty = if slots.len() == 1 { Type::I32 } else { Type::Words(slots.len() as u8) };
        let address = builder.u32(self.slots.addresses[slots.start]);
        // The next run of the pass must not take this for the reload of a spill.
        let coherence = if stale & REUSED == 0 { Coherence::Plain } else { Coherence::Volatile };
        let words =
            builder.load(AccessFlags { space: Space::Scratch, coherence }, ty, builder.bool(true), address);
        (0..slots.len() as u32).map(|dword| words.part(dword, Type::I32)).collect()
    }

    fn latest<'r>(&mut self, rewriter: &'r Rewriter, block: Block, slot: usize) -> Expr<'r> {
        let builder = &rewriter.builder;
        let mut dominators = std::iter::successors(Some(block), |&block| rewriter.flow.idom(block));
        let found = dominators.find_map(|block| self.known.get(&(block, slot)));
        let value = found.map_or_else(|| builder.undefined(Type::I32), |&value| builder.expr(value));
        self.known.insert((block, slot), value.value);
        value
    }
}

/// What a store leaves in its slots.
fn stored<'b>(store: Expr<'b>, byte: u32, old: &[Expr<'b>]) -> Vec<Expr<'b>> {
    let dwords = |&value: &Expr<'b>| match value.ty() {
        Type::I64 => vec![value.low(), value.high()],
        Type::I32 => vec![value],
        ty => {
            // A pass may give `Undefined` any value, but must then keep the bytes that are written.
            let rest = if old[0].op() == Op::Undefined { value.builder.u32(0) } else { old[0] };
            vec![rest & !(ty.all_ones() << (8 * byte)) | value.resize(Type::I32) << (8 * byte)]
        }
    };
    store.args()[2..]
        .iter()
        .flat_map(dwords)
        .zip(old)
        .map(|(new, &old)| store.arg(0).merge(new, old))
        .collect()
}
