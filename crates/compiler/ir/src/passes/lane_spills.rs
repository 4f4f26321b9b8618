//! Forwards the scalar registers that a compiler spilled to the lanes of a vector register.
//!
//! `WriteLane` and `ReadLane` ignore EXEC, so a read of a constant lane gives the last write to that lane. Folding
//! finds that write in straight-line code. This pass follows phis too: all lanes arrive by the same edge, so one lane
//! of a phi is the phi of that lane of its arguments.
//!
//! It stops at a lane number that is not constant and at any other write to the register, and reads the lane there. It
//! leaves a phi that no `WriteLane` reaches.

use rustc_hash::FxHashMap;

use crate::analysis::Uses;
use crate::{Expr, Function, Op, Rewriter, Type, Value};

pub fn forward(function: &mut Function) {
    let mut holds_spills: Vec<bool> = function.insts.iter().map(|inst| inst.op == Op::WriteLane).collect();
    if !holds_spills.contains(&true) {
        return;
    }
    Uses::new(function).spread(&mut holds_spills, |user| function[user].op == Op::Phi);
    let rewriter = Rewriter::new(function);
    let mut reader = Reader { holds_spills, phis: FxHashMap::default(), unfilled: Vec::new() };
    rewriter.walk(|expr| {
        let (vector, lane) = (expr.op() == Op::ReadLane).then(|| (expr.arg(0), expr.arg(1)))?;
        lane.constant().is_some().then(|| reader.read(vector, lane))
    });
    while let Some((scalar, vector, lane)) = reader.unfilled.pop() {
        rewriter.fill_phi(scalar, |edge| reader.read(rewriter.current_arg(vector, edge), lane));
    }
    rewriter.finish(function);
}

struct Reader<'b> {
    holds_spills: Vec<bool>,
    /// For a vector's phi and a lane, the phi of that lane alone.
    phis: FxHashMap<(Value, Value), Value>,
    unfilled: Vec<(Value, Expr<'b>, Expr<'b>)>,
}

impl<'b> Reader<'b> {
    fn read(&mut self, vector: Expr<'b>, lane: Expr<'b>) -> Expr<'b> {
        let read = vector.read_lane(lane);
        if read.op() != Op::ReadLane || read.arg(1) != lane {
            return read;
        }
        let vector = read.arg(0);
        if vector.op() != Op::Phi || self.holds_spills.get(vector.value.index()) != Some(&true) {
            return read;
        }
        let scalar = *self.phis.entry((vector.value, lane.value)).or_insert_with(|| {
            let block = vector.block();
            let scalar = lane.builder.function_mut().add_phi(block, Type::I32);
            self.unfilled.push((scalar, vector, lane));
            scalar
        });
        lane.builder.expr(scalar)
    }
}
