//! The walk that most passes are made of: visit each instruction, and maybe replace it.

use std::cell::RefCell;
use std::mem;

use crate::analysis::Flow;
use crate::{Args, Block, Builder, Expr, Function, Terminator, Value};

/// A function being changed, and the replacements that are still to be applied to it.
pub struct Rewriter {
    pub builder: Builder,
    pub flow: Flow,
    replacements: RefCell<Vec<Option<Value>>>,
}

impl Rewriter {
    pub fn new(function: &mut Function) -> Self {
        let flow = Flow::new(function);
        Self { builder: Builder::new(mem::take(function)), flow, replacements: RefCell::default() }
    }

    /// Shows `visit` each instruction but the phis, definitions before uses, with its arguments up to date.
    /// What `visit` builds goes before the instruction, and what it returns takes its place.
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

    /// Every use of `old` will become a use of `new`, and `old` will go.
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

    /// Builds something straight after a value's definition, wherever the walk is.
    pub fn after<'r, T>(&'r self, definition: Expr<'r>, build: impl FnOnce() -> T) -> T {
        let (block, resume) = (definition.block(), self.builder.block());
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

    /// Applies the replacements, and says whether there were any.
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
    /// Walks the function as [`Rewriter::walk`] does, and says whether anything was replaced.
    pub fn rewrite(&mut self, mut visit: impl for<'b> FnMut(Expr<'b>) -> Option<Expr<'b>>) -> bool {
        let rewriter = Rewriter::new(self);
        rewriter.walk(&mut visit);
        rewriter.finish(self)
    }

    /// Puts `build(value)`, built on entry, in place of each input or other floating value that it answers for.
    pub fn substitute(&mut self, mut build: impl for<'b> FnMut(Expr<'b>) -> Option<Expr<'b>>) {
        let mut floating: Vec<Value> = self.floating.values().copied().collect();
        floating.sort();
        let rewriter = Rewriter::new(self);
        for value in floating {
            let old = rewriter.builder.expr(value);
            if let Some(new) = rewriter.after(old, || build(old)).filter(|&new| new != old) {
                rewriter.replace(value, new.value);
            }
        }
        rewriter.finish(self);
    }
}
