//! The comparison with which a counted loop decides to go on.

use crate::{Block, Compare, Function, Op, Terminator, Value};

/// A loop goes on while `goes_on` holds of `next` and `bound`.
#[derive(Clone, Copy)]
pub struct ExitTest {
    /// `LessSigned`, `LessUnsigned` or `NotEqual`.
    pub goes_on: Compare,
    pub next: Value,
    pub bound: Value,
}

impl ExitTest {
    /// For a loop whose only code is in `header`, and which goes on through `latch`. The bound is from outside it.
    pub fn of(function: &Function, header: Block, latch: Block) -> Option<Self> {
        let Terminator::Branch(condition, targets) = function[header].terminator else { return None };
        let (Op::Compare(op), &[left, right]) = (function[condition].op, &function[condition].args[..])
        else {
            return None;
        };
        let (goes_on, next, bound) = match (op, targets[0] == latch) {
            (Compare::LessSigned | Compare::LessUnsigned | Compare::NotEqual, true) => (op, left, right),
            (Compare::Equal, false) => (Compare::NotEqual, left, right),
            (Compare::LessEqualSigned, false) => (Compare::LessSigned, right, left),
            (Compare::LessEqualUnsigned, false) => (Compare::LessUnsigned, right, left),
            _ => return None,
        };
        let is_fixed = function[bound].op.is_unpinned() || function[bound].block != header;
        (is_fixed && targets.contains(&latch)).then_some(Self { goes_on, next, bound })
    }
}
