//! Promotes scratch to values, as `mem2reg` does. A *slot* is a dword of scratch that some access names by a constant
//! address: a spilled register, or a local variable of unoptimised code.
//!
//! Only its own lane can touch a work-item's scratch, so its accesses are all in the function. One at a computed
//! address is taken to touch every slot that its known bits allow, with one exception: as in C++, an index stays out of
//! the compiler's own data. That is assumed only of *lane spills*, which are whole-wave stores of a register that holds
//! spilled scalars. Whole-wave accesses are the compiler's, so they may touch those too.
//!
//! It declines an access that is misaligned or beyond the fixed frame, which stays to fail as it would have. It leaves a
//! fragment, whose scratch outlives it, and a function with too many slots and blocks.

mod dead_stores;
mod forwarding;

use std::ops::Range;

use crate::analysis::Uses;
use crate::{AccessFlags, Binary, Coherence, Function, Op, Space, Value};

/// The most slots times blocks and computed accesses. Each analysis keeps a byte for each.
const BUDGET: usize = 1 << 24;

/// Returns whether it removed an access. Once a function is specialised, the program's own accesses may be whole-wave
/// too, and `sees_spills` must be false.
pub fn promote(function: &mut Function, sees_spills: bool) -> bool {
    let forwarded =
        Slots::new(function, sees_spills).is_some_and(|slots| forwarding::forward(function, &slots));
    super::dead_code::remove(function);
    Slots::new(function, sees_spills).is_some_and(|slots| dead_stores::remove(function, &slots)) || forwarded
}

/// How an access touches the slots.
#[derive(Clone)]
enum Touch {
    /// It is a load or a store of exactly these. One that is narrower than a dword starts at `byte`.
    Fixed { slots: Range<usize>, byte: u32, is_lane_spill: bool, may_reload_spill: bool },
    /// It may touch any of these.
    Computed { slots: Range<usize>, is_whole_wave: bool },
}

struct Slots {
    /// The address of each, in ascending order.
    addresses: Vec<u32>,
    touches: Vec<Option<Touch>>,
}

impl Slots {
    fn new(function: &Function, sees_spills: bool) -> Option<Self> {
        let accesses: Vec<Value> =
            function.values().filter(|&value| function[value].op.space() == Some(Space::Scratch)).collect();
        let dwords = |&access: &Value| {
            let start = fixed_address(function, access)?;
            Some((start & !3..start + function.access_bytes(access)).step_by(4))
        };
        let mut addresses: Vec<u32> = accesses.iter().filter_map(dwords).flatten().collect();
        addresses.sort_unstable();
        addresses.dedup();
        let computed = accesses.iter().filter(|access| dwords(access).is_none()).count();
        let cells = addresses.len() * (function.blocks.len() + computed);
        if function.signature.is_fragment || !(1..=BUDGET).contains(&cells) {
            return None;
        }

        let mut holds_spills: Vec<bool> =
            function.insts.iter().map(|inst| sees_spills && inst.op == Op::WriteLane).collect();
        Uses::new(function).spread(&mut holds_spills, |user| function[user].op == Op::Phi);
        let mut touches = vec![None; function.insts.len()];
        for access in accesses {
            let args = &function[access].args;
            let is_whole_wave = function.constant_of(args[0]) == Some(1);
            let (least, most) = bounds(function, args[1]);
            let end = most + u64::from(function.access_bytes(access));
            let below = |limit: u64| addresses.partition_point(|&address| u64::from(address) < limit);
            // An access that runs past the end of the address space may wrap.
            let slots = if end > 1 << 32 { 0 } else { below(least & !3) }..below(end);
            touches[access.index()] = Some(match fixed_address(function, access) {
                Some(address) => Touch::Fixed {
                    slots,
                    byte: address % 4,
                    is_lane_spill: is_whole_wave
                        && matches!(args[2..], [stored] if holds_spills[stored.index()]),
                    may_reload_spill: is_whole_wave
                        && function[access].op == Op::Load(AccessFlags::plain(Space::Scratch)),
                },
                None => Touch::Computed { slots, is_whole_wave },
            });
        }
        Some(Self { addresses, touches })
    }

    fn touch(&self, value: Value) -> Option<Touch> {
        self.touches.get(value.index())?.clone()
    }
}

fn fixed_address(function: &Function, access: Value) -> Option<u32> {
    let (Op::Load(flags) | Op::Store(flags)) = function[access].op else { return None };
    let address = function.constant_of(function[access].args[1])?;
    let bytes = u64::from(function.access_bytes(access));
    let suits = matches!(flags.coherence, Coherence::Plain | Coherence::Volatile)
        && address.is_multiple_of(bytes.min(4))
        && address + bytes <= function.signature.scratch_bytes.into();
    suits.then_some(address as u32)
}

/// The least and the greatest value of an address.
fn bounds(function: &Function, address: Value) -> (u64, u64) {
    let inst = &function[address];
    let least = match inst.op {
        Op::Const(bits) => Some(bits),
        Op::Binary(Binary::Add | Binary::Or) => function
            .constant_of(inst.args[1])
            .filter(|offset| offset + function[inst.args[0]].known_bits.max <= u32::MAX.into()),
        _ => None,
    };
    (least.unwrap_or(0), inst.known_bits.max)
}

/// Sets in `flags` those of `other`, and returns whether that changed any.
fn absorb(flags: &mut [u8], other: &[u8]) -> bool {
    flags.iter_mut().zip(other).fold(false, |grew, (own, other)| {
        let both = *own | other;
        grew | (std::mem::replace(own, both) != both)
    })
}
