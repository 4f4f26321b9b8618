//! Keeps the sums of matrix products in the tensor cores' layout from one product to the next.
//!
//! A `Relayout` of what its inverse gave is that one's arguments. One of phis is the phis of the same `Relayout` on each
//! edge, since the whole wave arrives by one edge. One in a loop that only code after the loop uses moves there, which
//! leaves it the arguments of the last iteration.
//!
//! It leaves phis that no inverse reaches, and a `Relayout` whose uses follow different exits.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{DominatorTree, Loops, Uses};
use crate::{BitOrder, Block, Expr, Function, Op, Rewriter, Type, Value, passes};

pub fn keep_layouts(function: &mut Function) {
    let rewriter = Rewriter::new(function);
    let mut mover = Mover { rewriter: &rewriter, phis: FxHashMap::default(), unfilled: Vec::new() };
    let mut results: FxHashMap<Value, Vec<Expr<'_>>> = FxHashMap::default();
    rewriter.walk(|expr| match expr.op() {
        Op::Relayout(order) => {
            results.insert(expr.value, mover.without_moving(order, expr.ty(), &expr.args())?);
            None
        }
        Op::Part(dword) if expr.ty() == Type::I32 => {
            Some(results.get(&expr.arg(0).value)?[usize::from(dword)])
        }
        _ => None,
    });
    while let Some((order, ty, old, new)) = mover.unfilled.pop() {
        let predecessors = rewriter.builder.function()[old[0].block()].predecessors.clone();
        for (edge, from) in predecessors.into_iter().enumerate() {
            rewriter.builder.move_to(from);
            let args: Vec<Expr<'_>> = old.iter().map(|&phi| rewriter.current_arg(phi, edge)).collect();
            let dwords = mover.without_moving(order, ty, &args).unwrap_or_else(|| {
                let moved = rewriter.builder.emit(Op::Relayout(order), ty, &args);
                (0..ty.bytes() / 4).map(|dword| moved.part(dword, Type::I32)).collect()
            });
            new.iter()
                .zip(dwords)
                .for_each(|(phi, dword)| phi.builder.function_mut()[phi.value].args.push(dword.value));
        }
    }
    drop((mover, results));
    rewriter.finish(function);
    passes::simplify(function);
    sink_out_of_loops(function);
}

struct Mover<'r> {
    rewriter: &'r Rewriter,
    /// The new phis for each `Relayout` of old ones.
    phis: FxHashMap<(BitOrder, Vec<Value>), Vec<Expr<'r>>>,
    unfilled: Vec<(BitOrder, Type, Vec<Expr<'r>>, Vec<Expr<'r>>)>,
}

impl<'r> Mover<'r> {
    /// The dwords of a `Relayout`, if they can be had without one here.
    fn without_moving(&mut self, order: BitOrder, ty: Type, args: &[Expr<'r>]) -> Option<Vec<Expr<'r>>> {
        let builder = args[0].builder;
        let count = ty.bytes() as usize / 4;
        if args.iter().all(|&arg| arg == args[0] && arg.constant().is_some()) {
            return Some(vec![args[0]; count]);
        }
        let inverse = order
            .inverse((builder.function().lanes * args.len() as u32).ilog2())
            .filter(|_| count == args.len())?;
        let is_part = |(dword, arg): (u8, &Expr<'r>)| {
            arg.op() == Op::Part(dword) && arg.arg(0) == args[0].arg(0) && arg.arg(0).ty() == ty
        };
        if (0..).zip(args).all(is_part) && args[0].arg(0).op() == Op::Relayout(inverse) {
            let undone = args[0].arg(0);
            return (undone.args().len() == count)
                .then(|| (0..count).map(|index| self.rewriter.current_arg(undone, index)).collect());
        }
        let block = args[0].block();
        if !args.iter().all(|arg| arg.op() == Op::Phi && arg.block() == block)
            || !comes_from(args[0], inverse)
        {
            return None;
        }
        let new_phis = || {
            let phi = |_| builder.expr(builder.function_mut().add_phi(block, Type::I32));
            let new: Vec<Expr<'r>> = (0..count).map(phi).collect();
            self.unfilled.push((order, ty, args.to_vec(), new.clone()));
            new
        };
        Some(
            self.phis
                .entry((order, args.iter().map(|arg| arg.value).collect()))
                .or_insert_with(new_phis)
                .clone(),
        )
    }
}

/// Whether a part of such a `Relayout` reaches a phi, through any others.
fn comes_from(phi: Expr<'_>, order: BitOrder) -> bool {
    let mut seen = FxHashSet::default();
    let mut pending = vec![phi];
    while let Some(value) = pending.pop() {
        match value.op() {
            Op::Part(_) if value.arg(0).op() == Op::Relayout(order) => return true,
            Op::Phi if seen.insert(value.value) => pending.extend(value.args()),
            _ => {}
        }
    }
    false
}

fn sink_out_of_loops(function: &mut Function) {
    // A phi's argument is used on its edge, so each exit gets a block.
    for each in Loops::new(function, &DominatorTree::new(function)).0 {
        for from in each.exiting(function).collect::<Vec<_>>() {
            let exits = function[from].terminator.successors().iter().filter(|to| !each.blocks.contains(to));
            exits.copied().collect::<Vec<_>>().into_iter().for_each(|to| _ = function.split_edge(from, to));
        }
    }
    let dominators = DominatorTree::new(function);
    let depths = Loops::new(function, &dominators).depths(function);
    let uses = Uses::new(function);
    let is_relayout = |&value: &Value| {
        matches!((function[value].op, function[value].ty), (Op::Relayout(_), Type::Words(_)))
    };
    for relayout in function.values().filter(is_relayout).collect::<Vec<_>>() {
        let (home, parts) = (function[relayout].block, uses.of(relayout));
        let places = parts.iter().flat_map(|&part| uses.of(part).iter().map(move |&user| (part, user)));
        let places = places.flat_map(|(part, user)| blocks_of_use(function, part, user));
        let Some(lowest) = places.reduce(|a, b| dominators.common_dominator(a, b)) else { continue };
        let between = std::iter::successors(Some(lowest), |&block| dominators.idom(block))
            .take_while(|&block| block != home);
        // Of the least nested blocks, it takes the earliest, before lanes are likely to branch apart.
        let target = between.max_by_key(|block| std::cmp::Reverse(depths[block.index()]));
        if let Some(target) = target.filter(|target| depths[target.index()] < depths[home.index()]) {
            for &value in parts.iter().chain([&relayout]) {
                let old = std::mem::replace(&mut function[value].block, target);
                function[old].body.retain(|&other| other != value);
                function[target].body.insert(0, value);
            }
        }
    }
}

fn blocks_of_use(function: &Function, value: Value, user: Value) -> Vec<Block> {
    let inst = &function[user];
    let edges = inst.args.iter().zip(&function[inst.block].predecessors);
    match inst.op {
        Op::Phi => edges.filter(|(arg, _)| **arg == value).map(|(_, &from)| from).collect(),
        _ => vec![inst.block],
    }
}
