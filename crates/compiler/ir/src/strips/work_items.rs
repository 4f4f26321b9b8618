//! Rewrites each value that depends only on a work-item's position as a uniform base plus a constant for each lane.
//!
//! The proof is exhaustive: the value is evaluated for every work-item of the block. It declines a value whose offsets
//! from the first lane differ between strips.

use rustc_hash::FxHashMap;

use super::Plan;
use super::tables::WorkItemTables;
use crate::{Expr, Function, Input, KnownBits, MAX_WORKGROUP_SIZE, Op, Type, Unary, Value, passes};

pub fn lower(function: &mut Function, plan: &Plan) {
    // Strips past the last work-item run only if they must take part in sync points.
    let unit =
        if function.contains(|op| op == Op::WaveSync) { function.signature.wave_lanes } else { plan.lanes };
    let start = function.unpinned(Op::Input(Input::StripStart), Type::I32);
    function[start].known_bits =
        KnownBits::up_to(plan.items(unit) as u64 - u64::from(plan.lanes), plan.lanes.trailing_zeros());
    function.substitute(|input| definition(input, plan));
    passes::simplify(function);
    let tables = WorkItemTables::new(function, plan, plan.items(unit));
    let mut first_lanes: FxHashMap<Value, Value> = FxHashMap::default();
    function.rewrite(|expr| {
        let builder = expr.builder;
        let ty = expr.ty();
        let table = tables.of(expr.value)?;
        let in_first_lane = |arg| {
            let arg: Expr<'_> = arg;
            let pattern = builder.function().pattern_of(arg.value);
            pattern.map_or_else(
                || builder.expr(*first_lanes.get(&arg.value).unwrap_or(&arg.value)),
                |lanes| builder.constant(arg.ty(), lanes[0]),
            )
        };
        let args: Vec<Expr<'_>> = expr.args().into_iter().map(in_first_lane).collect();
        let first = builder.emit(expr.op(), ty, &args);
        let new = as_base_and_pattern(first, table, plan.lanes as usize);
        first_lanes.insert(new.unwrap_or(expr).value, first.value);
        new
    });
}

fn as_base_and_pattern<'b>(first: Expr<'b>, table: &[u64], lanes: usize) -> Option<Expr<'b>> {
    let builder = first.builder;
    let ty = first.ty();
    if table.chunks(lanes).all(|strip| *strip == table[..lanes]) {
        return Some(builder.pattern(ty, &table[..lanes]));
    }
    let steps = |strip: &[u64]| -> Vec<u64> {
        strip.iter().map(|lane| lane.wrapping_sub(strip[0]) & ty.all_ones()).collect()
    };
    let pattern = steps(&table[..lanes]);
    if !table.chunks(lanes).all(|strip| steps(strip) == pattern) {
        return None;
    }
    let pattern = builder.pattern(ty, &pattern);
    Some(if ty == Type::Bool { first ^ pattern } else { first + pattern })
}

fn definition<'b>(input: Expr<'b>, plan: &Plan) -> Option<Expr<'b>> {
    let builder = input.builder;
    let wave = builder.function().signature.wave_lanes;
    let start = || builder.input(Input::StripStart);
    let item = || start() + builder.pattern(Type::I32, &(0..plan.lanes.into()).collect::<Vec<_>>());
    let size = |axis: u8| {
        plan.block.map_or_else(
            || builder.input(Input::WorkgroupSize(axis)),
            |block| builder.u32(block[usize::from(axis)]),
        )
    };
    let [inner, outer] = if plan.transposed { [1, 0] } else { [0, 1] };
    let Op::Input(input) = input.op() else { return None };
    Some(match input {
        Input::LaneId => item() & (wave - 1),
        Input::WaveId => start().div_unsigned(wave),
        Input::Launched => item().lt_unsigned(size(0) * size(1) * size(2)),
        Input::WorkItemId(0) if plan.block.is_some_and(|[_, y, z]| y * z == 1) => item(),
        Input::WorkItemId(axis) if axis == inner => remainder(item(), size(inner)),
        Input::WorkItemId(axis) if axis == outer => remainder(quotient(item(), size(inner)), size(outer)),
        Input::WorkItemId(_) => quotient(item(), size(0) * size(1)),
        _ => return None,
    })
}

/// SIMD has no integer division. For numbers up to 1024, a float division is exact if half a unit is added first.
fn quotient<'b>(number: Expr<'b>, divisor: Expr<'b>) -> Expr<'b> {
    if divisor.constant().is_some() {
        return number.div_unsigned(divisor);
    }
    let [number, divisor] = [number, divisor].map(|integer| integer.convert(Unary::SignedToFloat, Type::I32));
    let reciprocal = number.builder.float(Type::I32, 1.0).fdiv(divisor);
    number.fadd(0.5).fmul(reciprocal).convert(Unary::FloatToSigned, Type::I32) & (MAX_WORKGROUP_SIZE - 1)
}

fn remainder<'b>(number: Expr<'b>, divisor: Expr<'b>) -> Expr<'b> {
    match divisor.constant() {
        Some(constant) if constant.is_power_of_two() => number & (constant - 1),
        // The minimum does not change the value, but gives it a known range.
        constant => (number - quotient(number, divisor) * divisor)
            .min_unsigned(constant.unwrap_or(MAX_WORKGROUP_SIZE.into()) - 1),
    }
}
