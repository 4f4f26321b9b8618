//! Works out how addresses are aligned. AMD's accesses need no alignment, but other GPUs need each access aligned to
//! its size.
//!
//! It counts the low zero bits of each value, starting from the most and lowering the count until nothing changes. What
//! it assumes about arguments, the launch must check.

use crate::analysis::DominatorTree;
use crate::{Binary, Function, Input, Math, Op, Space, Unary, Value};

/// No access is wider than 16 bytes, so more zeros than this make no difference.
const MAX_ZEROS: u8 = 4;
/// A launch looks at no more arguments than this.
const MAX_BASES: usize = 64;
/// Each pitch may multiply the variants that a kernel needs.
const MAX_PITCHES: usize = 2;

/// If `load` reads a constant offset in the arguments, the dispatch packet or the queue: that input, and the offset.
pub fn launch_data_offset(function: &Function, load: Value) -> Option<(Input, u32)> {
    let inst = &function[load];
    matches!(inst.op, Op::Load(access) if access.space == Space::Global).then_some(())?;
    let address = &function[inst.args[1]];
    let (base, offset) = match address.op {
        Op::Binary(Binary::Add) => (function[address.args[0]].op, function.constant_of(address.args[1])?),
        op => (op, 0),
    };
    match base {
        Op::Input(input @ (Input::Kernarg | Input::DispatchPacket | Input::Queue)) => {
            Some((input, offset.try_into().ok()?))
        }
        _ => None,
    }
}

/// If `value` is loaded from the arguments, its offset there.
pub fn argument(function: &Function, value: Value) -> Option<u32> {
    let (load, skipped) = match function[value].op {
        Op::Part(dword) => (function[value].args[0], 4 * u32::from(dword)),
        _ => (value, 0),
    };
    let offset = launch_data_offset(function, load)
        .filter(|&(input, _)| input == Input::Kernarg)?
        .1
        .checked_add(skipped)?;
    (offset < function.signature.kernarg_bytes).then_some(offset)
}

/// The operands whose low bits pass into `value`, or are added into it.
fn terms(function: &Function, value: Value) -> &[Value] {
    use Binary::*;
    let args = &function[value].args;
    match function[value].op {
        Op::Phi | Op::Binary(Add | Sub | Or | Xor | MinUnsigned | MaxUnsigned | MinSigned | MaxSigned) => {
            args
        }
        Op::Math(Math::AddWithCarry | Math::SubWithBorrow) => args,
        Op::Select | Op::Merge | Op::FirstLane => &args[1..],
        Op::Unary(Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate) => &args[..1],
        Op::Binary(Pack) | Op::ReadLane | Op::Shuffle => &args[..1],
        _ => &[],
    }
}

/// The offsets of the arguments that addresses start from, which are mostly pointers. After those come the pitches of
/// matrices whose rows are read in pieces of 16 bytes.
pub fn base_arguments(function: &Function) -> Vec<u32> {
    let mut offsets = arguments_of_addresses(function, 2, false);
    let pitches =
        arguments_of_addresses(function, 16, true).into_iter().filter(|offset| !offsets.contains(offset));
    offsets.extend(pitches.take(MAX_PITCHES).collect::<Vec<_>>());
    offsets.truncate(MAX_BASES);
    offsets
}

fn arguments_of_addresses(function: &Function, least_bytes: u32, has_factors: bool) -> Vec<u32> {
    let is_wide =
        |&value: &Value| function[value].op.space().is_some() && function.access_bytes(value) >= least_bytes;
    let mut pending: Vec<Value> =
        function.values().filter(is_wide).map(|access| function[access].args[1]).collect();
    let mut seen = vec![false; function.insts.len()];
    let mut offsets = Vec::new();
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut seen[value.index()], true) {
            offsets.extend(argument(function, value));
            pending.extend(terms(function, value));
            if has_factors && matches!(function[value].op, Op::Binary(Binary::Mul | Binary::ShiftLeft)) {
                pending.extend(&function[value].args);
            }
        }
    }
    offsets.sort_unstable();
    offsets.dedup();
    offsets
}

/// For each value, how many of its low bits are zero.
pub struct Alignments(Vec<u8>);

impl Alignments {
    /// The low zero bits of an argument that starts with this byte.
    pub fn zeros_of(first_byte: u8) -> u8 {
        MAX_ZEROS.min(first_byte.trailing_zeros() as u8)
    }

    /// `assumed` lists the offsets of arguments, each with how many of its low bits are zero.
    pub fn new(function: &Function, assumed: &[(u32, u8)]) -> Self {
        let unpinned = |inst: &crate::Inst| match inst.op {
            Op::Const(bits) => Self::zeros_of(bits as u8),
            Op::Input(input) if input.ty().bits() < 64 => 0,
            _ => MAX_ZEROS,
        };
        let mut zeros = Self(function.insts.iter().map(unpinned).collect());
        let dominators = DominatorTree::new(function);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in dominators.order.iter().flat_map(|&block| function[block].values()) {
                let found = zeros
                    .compute(function, value, assumed)
                    .max(Self::zeros_of(function[value].known_bits.maybe_ones as u8));
                changed |= found < zeros.0[value.index()];
                zeros.0[value.index()] = zeros.0[value.index()].min(found);
            }
        }
        zeros
    }

    /// A power of two that divides the value.
    pub fn of(&self, value: Value) -> u32 {
        1 << self.0[value.index()]
    }

    fn compute(&self, function: &Function, value: Value, assumed: &[(u32, u8)]) -> u8 {
        let args = &function[value].args;
        let of = |index: usize| self.0[args[index].index()];
        match function[value].op {
            Op::Binary(Binary::And) => of(0).max(of(1)),
            Op::Binary(Binary::Mul) => of(0) + of(1),
            Op::Binary(Binary::ShiftLeft) => {
                of(0)
                    + function
                        .constant_of(args[1])
                        .map_or(0, |count| count % u64::from(function[value].ty.bits()))
                        as u8
            }
            Op::Load(_) | Op::Part(_) => {
                let offset = argument(function, value);
                assumed.iter().find(|&&(known, _)| Some(known) == offset).map_or(0, |&(_, zeros)| zeros)
            }
            _ => terms(function, value).iter().map(|term| self.0[term.index()]).min().unwrap_or(0),
        }
    }
}
