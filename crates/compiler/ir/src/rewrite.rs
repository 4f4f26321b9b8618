//! The traversal that most passes are built on: visit each instruction, and perhaps replace it.

use std::cell::RefCell;
use std::mem;

use crate::analysis::DominatorTree;
use crate::{Args, Block, Builder, Expr, Function, Terminator, Value};

/// A function being changed, and the replacements that are still to be applied to it.
pub struct Rewriter {
    pub builder: Builder,
    pub flow: DominatorTree,
    replacements: RefCell<Vec<Option<Value>>>,
}

impl Rewriter {
    pub fn new(function: &mut Function) -> Self {
        let flow = DominatorTree::new(function);
        Self { builder: Builder::new(mem::take(function)), flow, replacements: RefCell::default() }
    }

    /// Calls `visit` on each instruction except the phis, definitions before uses, with its arguments already replaced.
    /// What `visit` builds goes before the instruction, and what it returns replaces the instruction.
    pub fn walk<'r>(&'r self, mut visit: impl FnMut(Expr<'r>) -> Option<Expr<'r>>) {
        for &block in &self.flow.order {
            self.walk_block(block, &mut visit);
        }
    }

    pub fn walk_block<'r>(&'r self, block: Block, mut visit: impl FnMut(Expr<'r>) -> Option<Expr<'r>>) {
        self.builder.move_to(block);
        let body = mem::take(&mut self.builder.function_mut()[block].body);
        for value in body {
            {
                let inst = &mut self.builder.function_mut()[value];
                inst.args.iter_mut().for_each(|arg| *arg = self.resolve(*arg));
                self.builder.set_origin(inst.origin);
            }
            match visit(self.builder.expr(value)) {
                Some(new) if new.value != value => self.replace(value, new.value),
                _ => self.builder.function_mut()[block].body.push(value),
            }
        }
    }

    /// Records that `new` replaces `old`. [`Self::finish`] updates the uses and removes `old`.
    pub fn replace(&self, old: Value, new: Value) {
        let mut replacements = self.replacements.borrow_mut();
        if replacements.len() <= old.index() {
            replacements.resize(old.index() + 1, None);
        }
        replacements[old.index()] = Some(new);
    }

    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(&Some(next)) = self.replacements.borrow().get(value.index()) {
            value = next;
        }
        value
    }

    /// An argument of a phi, or of any instruction that the walk has not reached, after the replacements.
    pub fn current_arg<'r>(&'r self, expr: Expr<'r>, index: usize) -> Expr<'r> {
        self.builder.expr(self.resolve(expr.arg(index).value))
    }

    /// Gives a new phi its arguments. `incoming` builds each at the end of its predecessor, so the walk
    /// must be over.
    pub fn fill_phi<'r>(&'r self, phi: Value, mut incoming: impl FnMut(usize) -> Expr<'r>) {
        let block = self.builder.function()[phi].block;
        let predecessors = self.builder.function()[block].predecessors.clone();
        let build = |(index, from): (usize, Block)| {
            self.builder.move_to(from);
            incoming(index).value
        };
        let args: Args = predecessors.into_iter().enumerate().map(build).collect();
        self.builder.function_mut()[phi].args = args;
    }

    /// Runs `build` with the builder just after `definition`, wherever the walk is.
    pub fn after<'r, T>(&'r self, definition: Expr<'r>, build: impl FnOnce() -> T) -> T {
        let block = definition.block();
        let resume = self.builder.block();
        let rest = {
            let body = &mut self.builder.function_mut()[block].body;
            let at = body.iter().rposition(|&value| value == definition.value).map_or(0, |index| index + 1);
            body.split_off(at)
        };
        self.builder.move_to(block);
        let built = build();
        self.builder.function_mut()[block].body.extend(rest);
        self.builder.move_to(resume);
        built
    }

    /// Applies the replacements, and returns whether there were any.
    pub fn finish(self, function: &mut Function) -> bool {
        *function = mem::take(&mut *self.builder.function_mut());
        let Function { blocks, insts, .. } = function;
        for block in blocks {
            block.phis.retain(|&phi| self.resolve(phi) == phi);
            block.body.retain(|&value| self.resolve(value) == value);
            for value in block.values() {
                insts[value.index()].args.iter_mut().for_each(|arg| *arg = self.resolve(*arg));
            }
            if let Terminator::Branch(condition, _) = &mut block.terminator {
                *condition = self.resolve(*condition);
            }
        }
        !self.replacements.borrow().is_empty()
    }
}

impl Function {
    /// Walks the function as [`Rewriter::walk`] does, and returns whether anything was replaced.
    pub fn rewrite(&mut self, mut visit: impl for<'b> FnMut(Expr<'b>) -> Option<Expr<'b>>) -> bool {
        let rewriter = Rewriter::new(self);
        rewriter.walk(&mut visit);
        rewriter.finish(self)
    }

    /// Replaces each unpinned value for which `build` returns a replacement. That is built at the start of the entry
    /// block.
    pub fn substitute(&mut self, mut build: impl for<'b> FnMut(Expr<'b>) -> Option<Expr<'b>>) {
        let mut unpinned: Vec<Value> = self.unpinned.values().copied().collect();
        unpinned.sort();
        let rewriter = Rewriter::new(self);
        let body = mem::take(&mut rewriter.builder.function_mut()[Block::ENTRY].body);
        for value in unpinned {
            let old = rewriter.builder.expr(value);
            if let Some(new) = build(old).filter(|&new| new != old) {
                rewriter.replace(value, new.value);
            }
        }
        rewriter.builder.function_mut()[Block::ENTRY].body.extend(body);
        rewriter.finish(self);
    }
}
