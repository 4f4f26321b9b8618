//! Turns integer masks into a boolean for each lane, by cancelling `Ballot` against `LaneBit` through logic and phis.
//! It moves the function to [`Stage::Wave`].
//!
//! Bit `i` of a `Not`, `And`, `Or`, `Xor`, `Select` or phi depends only on bit `i` of its arguments. So the same
//! operation on booleans gives that bit in lane `i`, active or not. Two masks differ if their booleans differ in any
//! lane, inside EXEC or outside it. The integers remain for any other use.
//!
//! It stops at an operation that moves bits, such as a shift or a sum, and takes the `LaneBit` of its result. A
//! `Differs` whose operands are not derived from a ballot becomes a plain comparison.

use rustc_hash::FxHashMap;

use crate::analysis::Uses;
use crate::{Binary, Expr, Function, Op, Rewriter, Stage, Type, Unary, Value};

/// How many phis and selects are searched for the constants that they choose between.
const MAX_DEPTH: u32 = 4;

pub fn make_booleans(function: &mut Function) {
    let mut from_ballot: Vec<bool> = function.insts.iter().map(|inst| inst.op == Op::Ballot).collect();
    Uses::new(function).spread(&mut from_ballot, |user| is_transparent(function, user));
    let compares_masks = |function: &Function, value: Value| {
        function[value].op == Op::Differs
            && function[value].args[..2].iter().any(|arg| from_ballot[arg.index()])
    };
    let mut pending = Vec::new();
    for value in function.values() {
        if function[value].op == Op::LaneBit || compares_masks(function, value) {
            pending.extend(function[value].args.iter().take(2));
        }
    }
    let mut wanted = vec![false; function.insts.len()];
    while let Some(value) = pending.pop() {
        if is_transparent(function, value) && !std::mem::replace(&mut wanted[value.index()], true) {
            pending.extend(function[value].args.iter().filter(|&&arg| function[arg].ty != Type::Bool));
        }
    }

    let phis: Vec<Value> =
        function.values().filter(|&value| wanted[value.index()] && function[value].op == Op::Phi).collect();
    let mut bits =
        Bits(phis.iter().map(|&phi| (phi, function.add_phi(function[phi].block, Type::Bool))).collect());
    let mask_comparisons: Vec<bool> =
        (0..function.insts.len() as u32).map(|index| compares_masks(function, Value(index))).collect();
    let rewriter = Rewriter::new(function);
    rewriter.walk(|expr| match expr.op() {
        Op::LaneBit => bits.0.get(&expr.arg(0).value).map(|&bit| expr.builder.expr(bit)),
        Op::Differs if mask_comparisons[expr.value.index()] => {
            let differ = bits.of(expr.arg(0)) ^ bits.of(expr.arg(1));
            let exec = expr.arg(2);
            // The second term nearly always folds to false, and the first needs only the active lanes.
            Some(exec.any(differ) | expr.builder.bool(true).any(differ & !exec))
        }
        Op::Differs => Some(expr.arg(0).differs(expr.arg(1))),
        op if wanted[expr.value.index()] => {
            let args: Vec<Expr<'_>> = expr.args().into_iter().map(|arg| bits.of(arg)).collect();
            bits.0.insert(expr.value, expr.builder.emit(op, Type::Bool, &args).value);
            None
        }
        _ => None,
    });
    for phi in phis {
        rewriter
            .fill_phi(bits.0[&phi], |edge| bits.of(rewriter.current_arg(rewriter.builder.expr(phi), edge)));
    }
    rewriter.finish(function);
    function.stage = Stage::Wave;
}

/// Whether each bit of a mask comes from the same bit of its arguments.
fn is_transparent(function: &Function, value: Value) -> bool {
    function[value].ty == function.mask_type()
        && matches!(
            function[value].op,
            Op::Phi | Op::Select | Op::Unary(Unary::Not) | Op::Binary(Binary::And | Binary::Or | Binary::Xor)
        )
}

/// The boolean that stands for each mask.
struct Bits(FxHashMap<Value, Value>);

impl Bits {
    fn of<'b>(&self, mask: Expr<'b>) -> Expr<'b> {
        match self.0.get(&mask.value) {
            Some(&bit) => mask.builder.expr(bit),
            None if mask.ty() == Type::Bool => mask,
            None => match mask.as_binary(Binary::Pack) {
                Some((low, high)) if low == high && is_all_or_none(low, 0) => low.differs(0),
                _ => mask.lane_bit(),
            },
        }
    }
}

/// Whether all of an integer's bits are the same. Compilers keep a uniform boolean so, in both halves of a mask.
fn is_all_or_none(bits: Expr<'_>, depth: u32) -> bool {
    let all = |from: usize| {
        depth < MAX_DEPTH && bits.args()[from..].iter().all(|&arg| is_all_or_none(arg, depth + 1))
    };
    match bits.op() {
        Op::Phi => all(0),
        Op::Select => all(1),
        _ => bits.is_zero() || bits.is_all_ones(),
    }
}
