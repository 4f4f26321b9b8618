//! Specialises a function to its arguments and its grid, for launches that the caller has checked to have them.
//!
//! It replaces the loads from constant offsets in the arguments. Pointers change too often to be worth knowing, so of
//! those it is told only that they are not null.

use crate::threads::argument;
use crate::{Binary, Compare, Function, Input, KnownBits, Op, Type, Value};

/// A dword of the arguments: its offset, and its value unless it is the low half of a pointer that is not null. The high
/// half of such a pointer is not listed.
pub type KnownArgument = (u32, Option<u32>);

/// What a launch is known to have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KnownLaunch {
    pub arguments: Vec<KnownArgument>,
    /// The number of workgroups along each axis, none of which is zero.
    pub counts: [u32; 3],
}

/// The offsets of the dwords that [`assume`] could replace, in ascending order.
pub fn dwords_read(function: &Function) -> Vec<u32> {
    let dwords = |value: Value| {
        let offset = scalar_argument(function, value)?;
        Some((offset & !3..offset + function[value].ty.bytes()).step_by(4))
    };
    let is_whole = |&offset: &u32| offset + 4 <= function.signature.kernarg_bytes;
    let mut offsets: Vec<u32> = function.values().filter_map(dwords).flatten().filter(is_whole).collect();
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}

pub fn assume(function: &mut Function, KnownLaunch { arguments: known, counts }: &KnownLaunch) {
    for (axis, count) in (0..).zip(counts) {
        let id = function.unpinned(Op::Input(Input::WorkgroupId(axis)), Type::I32);
        function[id].known_bits = KnownBits::up_to(u64::from(count - 1), 0);
    }
    function.substitute(|input| {
        let is_only = matches!(input.op(), Op::Input(Input::WorkgroupId(_))) && input.known_bits().max == 0;
        is_only.then(|| input.builder.u32(0))
    });
    let byte = |at: u32| {
        let (_, dword) = known.iter().find(|&&(offset, _)| offset == at & !3)?;
        Some(dword.as_ref()?.to_le_bytes()[at as usize % 4])
    };
    function.rewrite(|expr| {
        let offset_of = |value: Value| scalar_argument(&expr.builder.function(), value);
        if let Op::Compare(op @ (Compare::Equal | Compare::NotEqual)) = expr.op() {
            let tested = expr.arg(0);
            let start = if tested.op() == Op::Binary(Binary::Or) {
                // The two halves of a pointer, in either order.
                let (a, b) = (offset_of(tested.arg(0).value)?, offset_of(tested.arg(1).value)?);
                (tested.ty() == Type::I32 && a.abs_diff(b) == 4).then_some(a.min(b))?
            } else {
                offset_of(tested.value).filter(|_| tested.ty() == Type::I64)?
            };
            let is_pointer = known.contains(&(start, None));
            return (is_pointer && expr.arg(1).is_zero()).then(|| expr.builder.bool(op == Compare::NotEqual));
        }
        let offset = offset_of(expr.value)?;
        let mut bytes = (offset..offset + expr.ty().bytes()).rev();
        let bits = bytes.try_fold(0, |bits, at| Some(bits << 8 | u64::from(byte(at)?)))?;
        Some(expr.builder.constant(expr.ty(), bits))
    });
}

fn scalar_argument(function: &Function, value: Value) -> Option<u32> {
    argument(function, value).filter(|_| !matches!(function[value].ty, Type::Words(_)))
}
