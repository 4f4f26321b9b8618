//! Dead code elimination.
//!
//! An instruction is live if it has an effect ([`crate::Op::has_effect`]), is a branch's condition, or is an argument
//! of a live one. So a cycle of phis that feeds nothing else is removed. An unused load is removed unless it is
//! volatile, and so is any fault that its address would have caused.
//!
//! It removes no branch, so an infinite loop stays infinite.

use crate::{Function, Value};

pub fn remove(function: &mut Function) {
    let mut live = vec![false; function.insts.len()];
    let conditions = function.blocks.iter().filter_map(|block| block.terminator.condition());
    let mut pending: Vec<Value> =
        function.values().filter(|&value| function[value].op.has_effect()).chain(conditions).collect();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            pending.extend(&function[value].args);
        }
    }
    for block in &mut function.blocks {
        block.phis.retain(|value| live[value.index()]);
        block.body.retain(|value| live[value.index()]);
    }
}

/// Renumbers the values in program order, and frees those that no block holds or uses.
pub fn compact(function: &mut Function) {
    let mut numbers = vec![None; function.insts.len()];
    let mut kept = Vec::new();
    let conditions = function.blocks.iter().filter_map(|block| block.terminator.condition());
    let arguments = function.values().flat_map(|value| function[value].args.iter().copied());
    let unpinned = arguments.chain(conditions).filter(|&value| function[value].op.is_unpinned());
    for value in function.values().chain(unpinned) {
        numbers[value.index()].get_or_insert_with(|| {
            kept.push(function[value].clone());
            Value(kept.len() as u32 - 1)
        });
    }
    let renumber = |value: &mut Value| *value = numbers[value.index()].expect("a used value is kept");
    kept.iter_mut().flat_map(|inst| &mut inst.args).for_each(renumber);
    for block in &mut function.blocks {
        block.phis.iter_mut().chain(&mut block.body).for_each(renumber);
        if let crate::Terminator::Branch(condition, _) = &mut block.terminator {
            renumber(condition);
        }
    }
    function.unpinned.retain(|_, value| numbers[value.index()].is_some());
    function.unpinned.values_mut().for_each(renumber);
    function.insts = kept;
}
