//! Folds every instruction again, shares equal ones, and removes phis that choose nothing.
//!
//! Two instructions are shared only if they are pure and one dominates the other, so no load is unless nothing can
//! change what it reads. Reading a uniform value from another lane gives that value, but it declines one that is not
//! [`Steadiness::is_steady`], which only some parts of the wave may hold.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{blocks, dead_code};
use crate::analysis::{Flow, Steadiness, Uniformity};
use crate::{Args, Binary, Block, Bounds, Expr, Function, Op, Rewriter, Type, Value, fold};

const MAX_ROUNDS: usize = 8;

pub fn simplify(function: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        let reshaped = blocks::tidy(function);
        dead_code::remove(function);
        if !(round(function) || reshaped) {
            return;
        }
    }
    blocks::tidy(function);
    dead_code::remove(function);
}

/// Says whether another round could find more: a phi or a branch sees a change only then.
fn round(function: &mut Function) -> bool {
    let mut uniformity = Uniformity::new(function);
    let rewriter = Rewriter::new(function);
    let steadiness = {
        let function = &*rewriter.builder.function();
        let reads_uniform =
            |value: Value| read_across_lanes(function, value).is_some_and(|read| uniformity.is_uniform(read));
        function.values().any(reads_uniform).then(|| Steadiness::new(function, &rewriter.flow))
    };
    let sources = phi_sources(&rewriter.builder.function(), &rewriter.flow);
    for (phi, source) in sources {
        rewriter.replace(phi, source);
    }
    let mut known = Known::default();
    for &block in &rewriter.flow.order {
        let phis = rewriter.builder.function()[block].phis.clone();
        for phi in phis.into_iter().filter(|&phi| rewriter.resolve(phi) == phi) {
            refresh_phi(&rewriter, phi);
            if let Some(earlier) = known.find_or_add(&rewriter, phi) {
                rewriter.replace(phi, earlier);
            }
        }
        rewriter.walk_block(block, |expr| {
            let builder = expr.builder;
            if let Some(simpler) = fold::simplify(builder, expr.op(), expr.ty(), &expr.args()) {
                return Some(simpler);
            }
            uniformity.extend(&builder.function());
            if let Some(simpler) =
                steadiness.as_ref().and_then(|known| of_uniform_value(expr, &uniformity, known))
            {
                return Some(simpler);
            }
            refresh_bounds(&mut builder.function_mut(), expr.value);
            let earlier = if expr.op().is_pure() { known.find_or_add(&rewriter, expr.value) } else { None };
            earlier.map(|earlier| builder.expr(earlier))
        });
    }
    rewriter.finish(function)
}

fn refresh_bounds(function: &mut Function, value: Value) {
    let inst = &function[value];
    function[value].bounds = Bounds::of(function, inst.op, inst.ty, &inst.args);
}

fn refresh_phi(rewriter: &Rewriter, phi: Value) {
    let mut function = rewriter.builder.function_mut();
    function[phi].args.iter_mut().for_each(|arg| *arg = rewriter.resolve(*arg));
    let inst = &function[phi];
    let on_edge = |(&arg, &from): (&Value, &Block)| {
        if rewriter.flow.retreats(from, inst.block) {
            bounds_of_step(&function, phi, arg)
        } else {
            function[arg].bounds
        }
    };
    let bounds = inst.args.iter().zip(&function[inst.block].predecessors).map(on_edge).reduce(Bounds::either);
    let halves = inst.args.iter().any(|&arg| function[arg].op == Op::Binary(Binary::ShiftRight));
    let bounds =
        bounds.map(|bounds| Bounds::up_to(bounds.max, if halves { 0 } else { bounds.trailing_zeros() }));
    function[phi].bounds = bounds.unwrap_or(Bounds::any(inst.ty)).both(Bounds::any(inst.ty));
}

/// What a loop's next value adds to the bounds of its phi. Its own bounds may rest on the phi's, so they are no use.
fn bounds_of_step(function: &Function, phi: Value, next: Value) -> Bounds {
    let inst = &function[next];
    let stepped = inst.args.first() == Some(&phi);
    match (inst.op, inst.args.last().and_then(|&step| function.constant_of(step))) {
        (Op::Binary(Binary::ShiftRight), _) if stepped => Bounds::within(0),
        (Op::Binary(Binary::Add), Some(step)) if stepped => Bounds::up_to(u64::MAX, step.trailing_zeros()),
        _ => Bounds::any(inst.ty),
    }
}

/// The argument that an instruction takes from other lanes.
fn read_across_lanes(function: &Function, value: Value) -> Option<Value> {
    let inst = &function[value];
    function.tested_mask(value).or(match inst.op {
        Op::FirstLane | Op::Any => Some(inst.args[1]),
        Op::ReadLane | Op::Shuffle => Some(inst.args[0]),
        _ => None,
    })
}

fn of_uniform_value<'b>(
    expr: Expr<'b>,
    uniformity: &Uniformity,
    steadiness: &Steadiness,
) -> Option<Expr<'b>> {
    let read = read_across_lanes(&expr.builder.function(), expr.value);
    let read =
        expr.builder.expr(read.filter(|&read| uniformity.is_uniform(read) && steadiness.is_steady(read))?);
    let is_condition = expr.op() == Op::Any && !expr.arg(1).is_all_ones();
    Some(if is_condition { read & expr.arg(0).any(expr.builder.bool(true)) } else { read })
}

/// The instructions seen so far, by what they compute.
#[derive(Default)]
struct Known(FxHashMap<Key, SmallVec<[Value; 1]>>);

/// Phis are equal only within a block.
type Key = (Op, Type, Args, Option<Block>);

impl Known {
    fn find_or_add(&mut self, rewriter: &Rewriter, value: Value) -> Option<Value> {
        let function = rewriter.builder.function();
        let inst = &function[value];
        let mut args = inst.args.clone();
        if matches!(inst.op, Op::Binary(op) if op.commutes()) {
            args.sort();
        }
        let equals =
            self.0.entry((inst.op, inst.ty, args, (inst.op == Op::Phi).then_some(inst.block))).or_default();
        let dominating = |earlier: &Value| rewriter.flow.dominates(function[*earlier].block, inst.block);
        let earlier = equals.iter().rev().take(16).copied().find(dominating);
        if earlier.is_none() {
            equals.push(value);
        }
        earlier
    }
}

/// Finds the phis that can only ever hold one other value, even through cycles of phis, by assuming so
/// until shown otherwise.
fn phi_sources(function: &Function, flow: &Flow) -> Vec<(Value, Value)> {
    let phis: Vec<Value> =
        flow.order.iter().flat_map(|&block| function[block].phis.iter().copied()).collect();
    let mut source: Vec<Option<Value>> =
        (0..function.insts.len() as u32).map(|index| Some(Value(index))).collect();
    phis.iter().for_each(|phi| source[phi.index()] = None);
    // This settles in a few sweeps more than loops are deep. If it does not, nothing is known.
    for _ in 0..64 {
        let mut changed = false;
        for &phi in &phis {
            let mut incoming = function[phi].args.iter().filter_map(|arg| source[arg.index()]);
            let first = incoming.next();
            let only = if incoming.all(|other| Some(other) == first) { first } else { Some(phi) };
            if source[phi.index()] != Some(phi) && source[phi.index()] != only {
                source[phi.index()] = only;
                changed = true;
            }
        }
        if !changed {
            return phis
                .into_iter()
                .filter_map(|phi| Some((phi, source[phi.index()].filter(|&only| only != phi)?)))
                .collect();
        }
    }
    Vec::new()
}
