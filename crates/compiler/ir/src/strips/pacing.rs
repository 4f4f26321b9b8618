//! Keeps the waves of a workgroup in step, where real programs rely on that without a barrier.
//!
//! A common race has every wave read one word of LDS, such as a pivot, and one wave then overwrite it. A GPU issues its
//! waves' instructions in turn, so all have read the word long before the store. A CPU that ran each wave as far as
//! the next barrier would lose that race every time. So a wave yields before a store to LDS if it may have read a
//! uniform address there since it last let the others run.
//!
//! A yield changes only the order of waves, which a kernel with no race cannot see.

use rustc_hash::FxHashSet;

use crate::analysis::Uniformity;
use crate::{Block, Function, Op, Space, Type, Value};

/// `items` is the most work-items that a workgroup has.
pub fn pace_waves(function: &mut Function, items: u32) {
    let stores_to_lds = |op: Op| matches!(op, Op::Store(access) if access.space == Space::Lds);
    if items <= function.signature.wave_lanes
        || !function.contains(stores_to_lds)
        || function.is_instrumented()
    {
        return;
    }
    let uniformity = Uniformity::new(function);
    let mut paced = FxHashSet::default();
    // A block is visited again once it is known that a read may be pending at its start.
    let mut pending: Vec<(Block, bool)> = function.block_ids().map(|block| (block, false)).collect();
    let mut revisited = FxHashSet::default();
    while let Some((block, mut has_read)) = pending.pop() {
        for &value in &function[block].body {
            let inst = &function[value];
            match inst.op {
                Op::Load(access) if access.space == Space::Lds => {
                    has_read |= is_broadcast(function, &uniformity, inst.args[0], inst.args[1]);
                }
                Op::Barrier | Op::Yield => has_read = false,
                op if stores_to_lds(op) && std::mem::take(&mut has_read) => {
                    paced.insert(value);
                }
                _ => {}
            }
        }
        let next =
            function[block].terminator.successors().iter().filter(|&&to| has_read && revisited.insert(to));
        pending.extend(next.map(|&to| (to, true)));
    }
    if !paced.is_empty() {
        function.rewrite(|expr| {
            if paced.contains(&expr.value) {
                expr.builder.emit(Op::Yield, Type::Void, &[]);
            }
            None
        });
    }
}

/// Whether the lanes in `mask` all have the same address.
fn is_broadcast(function: &Function, uniformity: &Uniformity, mask: Value, address: Value) -> bool {
    let inst = &function[address];
    uniformity.is_uniform(address)
        || inst.op == Op::Merge && inst.args[0] == mask && uniformity.is_uniform(inst.args[1])
}
