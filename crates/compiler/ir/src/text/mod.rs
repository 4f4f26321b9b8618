//! The text form of the IR, which `docs/ir.md` describes. Parsing printed text gives the same function, except for the
//! numbers of its values and the known bits that passes derive.
//!
//! This file has what the printer and the parser must agree on. A new operation goes in [`plain_ops`] or
//! [`numbered_ops`], unless it is a variant of a `listed!` enum. A new field goes in the call of `settings!`.

mod operands;
mod parse;
mod print;
mod tokens;

pub use parse::ParseError;

use crate::analysis::Pointers;
use crate::{
    AccessFlags, Atomic, Binary, Coherence, Compare, Function, Input, MAX_WORKGROUP_SIZE, Math, Op, Scope,
    Signature, Skip, Space, Stage, Type, Unary,
};
use tokens::Tokens;

/// The operations whose names hold no number.
fn plain_ops() -> Vec<Op> {
    use crate::{Input::*, Op::*};
    let mut ops = vec![Undefined, Phi, Fma, Select, Merge];
    ops.extend([Ballot, LaneBit, Any, Differs, FirstLane, ReadLane, WriteLane, Shuffle]);
    ops.extend([Barrier, Yield, Preempt, Await, AwaitStores, Interrupt, Clock, WaveSync, Rare, Position]);
    ops.extend([Kernarg, DispatchPacket, Queue, ImageBase, GridBarriers].map(Op::Input));
    ops.extend([ClusterShape, LaneId, Launched, WaveId, StripStart].map(Op::Input));
    ops.extend(self::Unary::ALL.iter().copied().map(Op::Unary));
    ops.extend(self::Binary::ALL.iter().copied().map(Op::Binary));
    ops.extend(self::Compare::ALL.iter().copied().map(Op::Compare));
    ops.extend(self::Math::ALL.iter().copied().map(Op::Math));
    ops.extend(crate::Factors::ALL.iter().copied().map(MatrixProduct));
    ops.extend(Skip::ALL.iter().copied().map(LocalAny));
    ops.extend(Scope::ALL.iter().flat_map(|&scope| [Fence(scope), Release(scope)]));
    for &space in Space::ALL {
        let accesses = Coherence::ALL.iter().map(|&coherence| AccessFlags { space, coherence });
        ops.extend(accesses.flat_map(|access| [Load(access), Store(access)]));
        ops.extend(self::Atomic::ALL.iter().map(|&op| Op::Atomic(space, op)));
    }
    ops
}

/// The operations whose names end in `number`.
fn numbered_ops(number: u64) -> Vec<Op> {
    let mut ops = vec![Op::Relayout(crate::BitOrder(number))];
    if let Ok(number) = u32::try_from(number) {
        ops.extend([Op::Pattern(number), Op::Count(number), Op::Screen(crate::Question(number))]);
    }
    if let Ok(number) = u16::try_from(number) {
        ops.extend([Op::Probe(number), Op::ReadRegister(number), Op::WriteRegister(number)]);
    }
    if let Ok(byte) = u8::try_from(number) {
        ops.extend([Op::Part(byte), Op::Strip(byte), Op::Address { scale: byte }]);
    }
    if let Ok(axis @ 0..3) = u8::try_from(number) {
        ops.extend(
            [Input::WorkgroupId(axis), Input::WorkItemId(axis), Input::WorkgroupSize(axis)].map(Op::Input),
        );
    }
    ops
}

impl Op {
    /// One of each operation that the text names. Where an operation takes a number, it is 0.
    pub fn examples() -> Vec<Self> {
        [plain_ops(), numbered_ops(0)].concat()
    }
}

/// Lists the fields that are written as `name = value` lines. It does not compile if one is left out.
macro_rules! settings {
    (signature: $($signed:ident)*; function: $($own:ident)*;) => {
        fn settings(function: &Function) -> Vec<(&'static str, String)> {
            let Function {
                signature: Signature { name: _, call_paths: _, $($signed,)* },
                $($own,)*
                lanes: _, insts: _, blocks: _, traps: _, patterns: _, unpinned: _,
            } = function;
            vec![$((stringify!($signed), $signed.text()),)* $((stringify!($own), $own.text()),)*]
        }

        fn read_setting(function: &mut Function, name: &str, tokens: &mut Tokens<'_>) -> Result<(), String> {
            match name {
                $(stringify!($signed) => function.signature.$signed = Setting::read(tokens)?,)*
                $(stringify!($own) => function.$own = Setting::read(tokens)?,)*
                _ => return Err(format!("there is no setting `{name}`")),
            }
            Ok(())
        }
    };
}

settings! {
    signature:
        entry wave_lanes max_workgroup_size static_lds_bytes scratch_bytes dynamic_stack has_unscaled_stack
        kernarg_bytes block_count_offsets block_size_offsets disjoint calls_through_pointers aligns_accesses
        is_fragment;
    function:
        stage exchange_bytes may_wait is_fused is_transposed;
}

/// The lanes of a function that has no `kernel` line.
const DEFAULT_LANES: u32 = 64;

/// The function that parsing starts from. A setting that still has its value here is not printed.
fn blank(name: String, lanes: u32) -> Function {
    let signature =
        Signature { name, wave_lanes: lanes, max_workgroup_size: MAX_WORKGROUP_SIZE, ..Signature::default() };
    Function { stage: Stage::Wave, ..Function::new(signature) }
}

trait Setting: Sized {
    fn text(&self) -> String;
    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String>;
}

impl Setting for u32 {
    fn text(&self) -> String {
        print::number((*self).into())
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        tokens.number(Type::I32).map(|bits| bits as u32)
    }
}

impl Setting for bool {
    fn text(&self) -> String {
        self.to_string()
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        let word = tokens.word("`true` or `false`")?;
        word.parse().map_err(|_| format!("expected `true` or `false`, found `{word}`"))
    }
}

impl Setting for Stage {
    fn text(&self) -> String {
        self.to_string()
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        let word = tokens.word("a stage")?;
        Self::ALL
            .iter()
            .copied()
            .find(|stage| stage.text() == word)
            .ok_or_else(|| format!("there is no stage `{word}`"))
    }
}

impl<T: Setting> Setting for Option<T> {
    fn text(&self) -> String {
        self.as_ref().map_or("none".to_owned(), T::text)
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        (!tokens.take("none")).then(|| T::read(tokens)).transpose()
    }
}

impl<T: Setting, const COUNT: usize> Setting for [T; COUNT] {
    fn text(&self) -> String {
        format!("[{}]", self.each_ref().map(T::text).join(", "))
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        tokens.bracketed(T::read)?.try_into().map_err(|_| format!("expected {COUNT} items"))
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn text(&self) -> String {
        format!("[{}]", self.iter().map(T::text).collect::<Vec<_>>().join(", "))
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        tokens.bracketed(T::read)
    }
}

impl Setting for Pointers {
    fn text(&self) -> String {
        format!("read {} written {}", self.read.text(), self.written.text())
    }

    fn read(tokens: &mut Tokens<'_>) -> Result<Self, String> {
        let mut list = |name: &str| tokens.expect(name).and_then(|()| Setting::read(tokens));
        Ok(Self { read: list("read")?, written: list("written")? })
    }
}

/// The type of a constant, pattern or `undefined` that is written without one, as operand `index` of an instruction.
/// `named` is the type of the instruction's first operand that has a name. Any answer is safe, since the printer
/// writes the type wherever it is another.
fn implied_type(function: &Function, op: Op, ty: Type, index: usize, named: Option<Type>) -> Type {
    match (op, op.space(), index) {
        (Op::Select | Op::Merge | Op::FirstLane | Op::Probe(_) | Op::Screen(_), _, 0) | (_, Some(_), 0) => {
            Type::Bool
        }
        (Op::Count(_) | Op::Position, _, 0) => Type::Bool,
        (Op::Any | Op::LocalAny(_) | Op::Ballot, ..) | (Op::Differs, _, 2) => Type::Bool,
        (_, Some(space), 1) => space.address_type(),
        (Op::Probe(_), _, 1) | (Op::Screen(_), _, 1..) | (Op::Await, _, 0) => Type::I64,
        (Op::LaneBit | Op::Differs, ..) => function.mask_type(),
        (Op::Binary(Binary::Pack), ..) | (Op::Math(Math::Ldexp | Math::Class), _, 1) => Type::I32,
        (Op::Compare(_) | Op::Math(_), ..) if ty == Type::Bool => named.unwrap_or(Type::I32),
        _ if (Type::Bool..=Type::I64).contains(&ty) => ty,
        _ => Type::I32,
    }
}
