//! The general clean-up: folding, global value numbering, and removal of redundant phis, dead code and needless blocks.
//!
//! Two instructions are merged only if they are pure and one dominates the other. So only invariant loads are merged.
//!
//! Reading a uniform value from another lane gives that same value. This rule declines a value that is not
//! [wave-uniform](WaveUniformity), since only some parts of the wave may hold it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{dead_code, simplify_cfg};
use crate::analysis::{DominatorTree, Uniformity, WaveUniformity};
use crate::{Args, Binary, Block, Expr, Function, KnownBits, Op, Rewriter, Type, Value, fold};

const MAX_ROUNDS: usize = 8;
const MAX_PHI_ROUNDS: usize = 64;
/// How many equal instructions are searched for one that dominates.
const MAX_CANDIDATES: usize = 16;

pub fn simplify(function: &mut Function) {
    for _ in 0..MAX_ROUNDS {
        let reshaped = simplify_cfg::simplify(function);
        dead_code::remove(function);
        if !(round(function) || reshaped) {
            return;
        }
    }
    simplify_cfg::simplify(function);
    dead_code::remove(function);
}

/// Returns whether it replaced anything. Phis and branches see a replacement only in the next round.
fn round(function: &mut Function) -> bool {
    let mut uniformity = Uniformity::new(function);
    let rewriter = Rewriter::new(function);
    let wave_uniformity = {
        let function = &*rewriter.builder.function();
        let reads_uniform =
            |value: Value| read_across_lanes(function, value).is_some_and(|read| uniformity.is_uniform(read));
        function.values().any(reads_uniform).then(|| WaveUniformity::new(function, &rewriter.flow))
    };
    let sources = phi_sources(&rewriter.builder.function(), &rewriter.flow);
    for (phi, source) in sources {
        rewriter.replace(phi, source);
    }
    let mut known = ValueTable::default();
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
                wave_uniformity.as_ref().and_then(|known| of_uniform_value(expr, &uniformity, known))
            {
                return Some(simpler);
            }
            refresh_known_bits(&mut builder.function_mut(), expr.value);
            let earlier = if expr.op().is_pure() { known.find_or_add(&rewriter, expr.value) } else { None };
            earlier.map(|earlier| builder.expr(earlier))
        });
    }
    rewriter.finish(function)
}

fn refresh_known_bits(function: &mut Function, value: Value) {
    let inst = &function[value];
    function[value].known_bits = KnownBits::of(function, inst.op, inst.ty, &inst.args);
}

fn refresh_phi(rewriter: &Rewriter, phi: Value) {
    let mut function = rewriter.builder.function_mut();
    function[phi].args.iter_mut().for_each(|arg| *arg = rewriter.resolve(*arg));
    let inst = &function[phi];
    let on_edge = |(&arg, &from): (&Value, &Block)| {
        if rewriter.flow.is_back_edge(from, inst.block) {
            known_bits_of_step(&function, phi, arg)
        } else {
            function[arg].known_bits
        }
    };
    let known_bits =
        inst.args.iter().zip(&function[inst.block].predecessors).map(on_edge).reduce(KnownBits::union);
    let halves = inst.args.iter().any(|&arg| function[arg].op == Op::Binary(Binary::ShiftRight));
    let known_bits = known_bits.map(|known_bits| {
        KnownBits::up_to(known_bits.max, if halves { 0 } else { known_bits.trailing_zeros() })
    });
    function[phi].known_bits =
        known_bits.unwrap_or(KnownBits::any(inst.ty)).intersection(KnownBits::any(inst.ty));
}

/// What the value on a back edge adds to the known bits of its phi. The value's own known bits cannot be used, since
/// they may be derived from the phi's.
fn known_bits_of_step(function: &Function, phi: Value, next: Value) -> KnownBits {
    let inst = &function[next];
    let stepped = inst.args.first() == Some(&phi);
    match (inst.op, inst.args.last().and_then(|&step| function.constant_of(step))) {
        (Op::Binary(Binary::ShiftRight), _) if stepped => KnownBits::within(0),
        (Op::Binary(Binary::Add), Some(step)) if stepped => KnownBits::up_to(u64::MAX, step.trailing_zeros()),
        _ => KnownBits::any(inst.ty),
    }
}

/// The argument that an instruction reads from other lanes.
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
    wave_uniformity: &WaveUniformity,
) -> Option<Expr<'b>> {
    let read = read_across_lanes(&expr.builder.function(), expr.value);
    let read = expr
        .builder
        .expr(read.filter(|&read| uniformity.is_uniform(read) && wave_uniformity.is_wave_uniform(read))?);
    let is_condition = expr.op() == Op::Any && !expr.arg(1).is_all_ones();
    Some(if is_condition { read & expr.arg(0).any(expr.builder.bool(true)) } else { read })
}

/// The instructions seen so far, by what they compute.
#[derive(Default)]
struct ValueTable(FxHashMap<Key, SmallVec<[Value; 1]>>);

/// Phis are equal only within a block. A bit marks each argument of a phi that is a step.
type Key = (Op, Type, Args, Option<(Block, u64)>);

impl ValueTable {
    fn find_or_add(&mut self, rewriter: &Rewriter, value: Value) -> Option<Value> {
        let function = rewriter.builder.function();
        let inst = &function[value];
        let mut args = inst.args.clone();
        let mut steps = 0;
        if matches!(inst.op, Op::Binary(op) if op.commutes()) {
            args.sort();
        }
        for (index, arg) in args.iter_mut().enumerate().filter(|_| inst.op == Op::Phi) {
            // Counters that start alike and take the same constant steps are equal. The step stands for its sum.
            let next = &function[*arg];
            if next.op == Op::Binary(Binary::Add)
                && next.args[0] == value
                && function[next.args[1]].op.is_unpinned()
            {
                steps |= 1u64.checked_shl(index as u32)?;
                *arg = next.args[1];
            }
        }
        let equals = self
            .0
            .entry((inst.op, inst.ty, args, (inst.op == Op::Phi).then_some((inst.block, steps))))
            .or_default();
        let dominating = |earlier: &Value| rewriter.flow.dominates(function[*earlier].block, inst.block);
        let earlier = equals.iter().rev().take(MAX_CANDIDATES).copied().find(dominating);
        if earlier.is_none() {
            equals.push(value);
        }
        earlier
    }
}

/// Finds the phis that only ever hold one other value, even through cycles of phis. It assumes that each does, until an
/// argument disproves it.
fn phi_sources(function: &Function, dominators: &DominatorTree) -> Vec<(Value, Value)> {
    let phis: Vec<Value> =
        dominators.order.iter().flat_map(|&block| function[block].phis.iter().copied()).collect();
    let mut source: Vec<Option<Value>> =
        (0..function.insts.len() as u32).map(|index| Some(Value(index))).collect();
    phis.iter().for_each(|phi| source[phi.index()] = None);
    // This converges in a few more rounds than loops are deep. If it does not, no phi is replaced.
    for _ in 0..MAX_PHI_ROUNDS {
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
