//! Replaces a phi of one value and `Undefined` by that value, computing it again if that is cheap. Such phis are
//! left where one side of a branch makes an address that a later branch uses.
//!
//! On the undefined edges any value will do. On the others the copy equals the original, since it is integer
//! arithmetic that cannot fault, on values defined before the phi's block that have not changed since the original
//! saw them.
//!
//! It declines a value that rests on a load or a phi that does not dominate the block, or on one of the block
//! itself, which on a back edge is the last round's.

use crate::analysis::Flow;
use crate::{Binary, Block, Expr, Function, Op, Rewriter, Unary, Value};

const MAX_DEPTH: u32 = 4;

pub fn remove(function: &mut Function) {
    let phis: Vec<Value> = function.blocks.iter().flat_map(|block| block.phis.iter().copied()).collect();
    let rewriter = Rewriter::new(function);
    for phi in phis.into_iter().map(|phi| rewriter.builder.expr(phi)) {
        let args = (0..phi.args().len()).map(|edge| rewriter.current_arg(phi, edge));
        let mut defined = args.filter(|arg| arg.op() != Op::Undefined);
        let Some(only) = defined.next().filter(|&first| defined.all(|other| other == first)) else {
            continue;
        };
        if can_copy(only, phi.block(), &rewriter.flow, 0) {
            rewriter
                .replace(phi.value, rewriter.after(phi, || copy(only, phi.block(), &rewriter.flow)).value);
        }
    }
    rewriter.finish(function);
}

fn is_available(expr: Expr<'_>, block: Block, flow: &Flow) -> bool {
    expr.op().is_floating() || expr.block() != block && flow.dominates(expr.block(), block)
}

fn can_copy(expr: Expr<'_>, block: Block, flow: &Flow, depth: u32) -> bool {
    use Binary::*;
    let cheap = matches!(
        expr.op(),
        Op::Unary(Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate | Unary::High)
            | Op::Binary(Add | Sub | Mul | And | Or | ShiftLeft | ShiftRight | ShiftRightSigned | Pack)
    );
    is_available(expr, block, flow)
        || cheap
            && depth < MAX_DEPTH
            && expr.args().into_iter().all(|arg| can_copy(arg, block, flow, depth + 1))
}

fn copy<'b>(expr: Expr<'b>, block: Block, flow: &Flow) -> Expr<'b> {
    if is_available(expr, block, flow) {
        return expr;
    }
    let args: Vec<Expr<'_>> = expr.args().into_iter().map(|arg| copy(arg, block, flow)).collect();
    expr.builder.emit(expr.op(), expr.ty(), &args)
}
