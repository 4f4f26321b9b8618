//! Replaces a phi of one value and `Undefined` by that value, rematerialising it if that is cheap. Such phis remain
//! where one side of a branch computes an address that a later branch uses.
//!
//! On the undefined edges any value is correct. On the others the copy equals the original: it is integer arithmetic
//! that cannot fault, and its inputs are defined before the phi's block and have not changed since the original read
//! them.
//!
//! It declines a value that depends on a load or a phi that does not dominate the block. It also declines one that
//! depends on a load or a phi of the block itself, since on a back edge that is the previous iteration's.

use crate::analysis::DominatorTree;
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

fn is_available(expr: Expr<'_>, block: Block, dominators: &DominatorTree) -> bool {
    expr.op().is_unpinned() || expr.block() != block && dominators.dominates(expr.block(), block)
}

fn can_copy(expr: Expr<'_>, block: Block, dominators: &DominatorTree, depth: u32) -> bool {
    use Binary::*;
    let cheap = matches!(
        expr.op(),
        Op::Unary(Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate | Unary::High)
            | Op::Binary(Add | Sub | Mul | And | Or | ShiftLeft | ShiftRight | ShiftRightSigned | Pack)
    );
    is_available(expr, block, dominators)
        || cheap
            && depth < MAX_DEPTH
            && expr.args().into_iter().all(|arg| can_copy(arg, block, dominators, depth + 1))
}

fn copy<'b>(expr: Expr<'b>, block: Block, dominators: &DominatorTree) -> Expr<'b> {
    if is_available(expr, block, dominators) {
        return expr;
    }
    let args: Vec<Expr<'_>> = expr.args().into_iter().map(|arg| copy(arg, block, dominators)).collect();
    expr.builder.emit(expr.op(), expr.ty(), &args)
}
