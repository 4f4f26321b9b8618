//! Splits a varying induction variable with a uniform step into its start value and a uniform counter. An address then
//! keeps the lane stride that it entered the loop with.
//!
//! The counter starts at zero and takes the same steps as the phi on each back edge. So `phi = start + counter`
//! whenever the header runs, even if the sums wrap. `start` is defined before the loop, and cannot change until the
//! loop is entered again. The old phi is replaced only at the end of the pass, so loops that start from each other's
//! phis may be split in any order.
//!
//! It declines a phi that enters with two different values, and one that a back edge changes in any way but by adding
//! and subtracting uniform values. That excludes a step under a mask.

use crate::analysis::Uniformity;
use crate::{Binary, Expr, Function, Op, Rewriter, Type, Value};

const MAX_STEPS: usize = 16;

pub fn split(function: &mut Function) {
    let uniformity = Uniformity::new(function);
    let varying_phi = |value: &Value| {
        function[*value].op == Op::Phi && function[*value].ty >= Type::I32 && !uniformity.is_uniform(*value)
    };
    let phis: Vec<Value> = function.values().filter(varying_phi).collect();
    let rewriter = Rewriter::new(function);
    let builder = &rewriter.builder;
    for phi in phis.into_iter().map(|phi| builder.expr(phi)) {
        let header = phi.block();
        let ty = phi.ty();
        let predecessors = builder.function()[header].predecessors.clone();
        let is_back = |edge: usize| rewriter.flow.dominates(header, predecessors[edge]);
        let edges = 0..predecessors.len();
        let Some(start) = edges.clone().find(|&edge| !is_back(edge)).map(|edge| phi.arg(edge)) else {
            continue;
        };
        let steps_on = |edge: usize| {
            if is_back(edge) {
                steps(phi.arg(edge), phi, &uniformity)
            } else {
                (phi.arg(edge) == start).then(Vec::new)
            }
        };
        let Some(steps) = edges.map(steps_on).collect::<Option<Vec<_>>>() else { continue };
        let count = builder.expr(builder.function_mut().add_phi(header, ty));
        rewriter.fill_phi(count.value, |edge| {
            let first = if is_back(edge) { count } else { builder.constant(ty, 0) };
            steps[edge].iter().fold(first, |sum, &(op, step)| sum.binary(op, step))
        });
        rewriter.replace(phi.value, rewriter.after(phi, || start + count).value);
    }
    rewriter.finish(function);
}

/// The uniform amounts by which `next` differs from `phi`.
fn steps<'b>(mut next: Expr<'b>, phi: Expr<'b>, uniformity: &Uniformity) -> Option<Vec<(Binary, Expr<'b>)>> {
    let mut steps = Vec::new();
    while next != phi {
        let Op::Binary(op @ (Binary::Add | Binary::Sub)) = next.op() else { return None };
        let side = [1, 0]
            .into_iter()
            .find(|&side| uniformity.is_uniform(next.arg(side).value) && (side == 1 || op == Binary::Add))?;
        steps.push((op, next.arg(side)));
        next = Some(next.arg(1 - side)).filter(|_| steps.len() <= MAX_STEPS)?;
    }
    Some(steps)
}
