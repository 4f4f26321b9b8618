//! Adds checks to a kernel. Each access is first *screened*, which is quick. Only if that fails does a *probe* tell the
//! checker all about it, and ask which lanes may go on.
//!
//! Each value that depends on memory gets a *taint*: shadow values that hold its uninitialised bits and their origin.
//! Nearly all taints are empty, so they are computed off the usual path, in the blocks that `rare` builds.

mod accesses;
mod anchors;
mod bases;
mod nans;
mod parked;
mod plan;
pub mod protocol;
mod rare;
mod taint;

use std::mem;

use coxa_ir::analysis::{DominatorTree, Uses};
use coxa_ir::{
    Block, Builder, Coherence, Expr, Function, Input, Op, OptionalChecks, Question, Shortcut, Terminator,
    Type, Value, landmark, passes, strips,
};
use rustc_hash::FxHashMap;

use crate::shadow::AccessKind;
use plan::Plan;
use protocol::{ProbeKind, UseKind};
use rare::Guarded;
use taint::Taint;

/// Takes an optimised function.
pub fn instrument(function: &mut Function, checks: OptionalChecks) {
    // The probes are not part of any proof that a branch is harmless.
    passes::unmark_local_branches(function);
    let polls = plan::polls(function);
    strips::yield_before_accesses(function);
    let dominators = DominatorTree::new(function);
    let uses = Uses::new(function);
    let plan = Plan::new(function, &dominators, &uses, &polls);
    let mut has_taint = vec![false; function.insts.len()];
    for value in function.values() {
        has_taint[value.index()] =
            plan.accesses.contains_key(&value) || checks.nans && nans::may_make(function, value);
    }
    uses.spread(&mut has_taint, |_| true);
    let phis: Vec<Value> = function
        .values()
        .filter(|&value| function[value].op == Op::Phi && has_taint[value.index()])
        .collect();

    let builder = Builder::new(mem::take(function));
    let mut this = Instrumenter {
        builder: &builder,
        checks,
        uses,
        plan: &plan,
        has_taint,
        screens: 0,
        guarded: FxHashMap::default(),
        loaded: FxHashMap::default(),
        allowed: FxHashMap::default(),
        unplaced: Vec::new(),
        pending: Vec::new(),
        computed: FxHashMap::default(),
    };
    for &phi in &phis {
        let guarded = this.shadow_phis(builder.expr(phi));
        this.guarded.insert(phi, guarded);
    }
    dominators.order.iter().for_each(|&block| this.block(block));
    phis.iter().for_each(|&phi| this.fill_shadow_phis(builder.expr(phi)));
    drop(this);
    *function = builder.finish();
    passes::simplify(function);
}

struct Instrumenter<'b> {
    builder: &'b Builder,
    checks: OptionalChecks,
    uses: Uses,
    plan: &'b Plan,
    /// For each of the function's own values.
    has_taint: Vec<bool>,
    screens: u16,
    guarded: FxHashMap<Value, Guarded<'b>>,
    /// The taints of wide loads, by the load and the dword.
    loaded: FxHashMap<(Value, u32), Guarded<'b>>,
    /// For each access, the lanes that the checker has not refused.
    allowed: FxHashMap<Value, Expr<'b>>,
    /// Loads, and what is computed from them, that go after the screens which follow them if nothing needs them sooner.
    /// The code between screens is too short to keep values in registers.
    unplaced: Vec<Value>,
    /// The instructions of this block whose taints have yet to be computed.
    pending: Vec<Expr<'b>>,
    /// The taints that the rare block under construction has at hand.
    computed: FxHashMap<Value, Taint<'b>>,
}

impl<'b> Instrumenter<'b> {
    /// The block grows into a chain of them, of which the last takes over its edges.
    fn block(&mut self, block: Block) {
        let builder = self.builder;
        let (body, terminator) = {
            let data = &mut builder.function_mut()[block];
            (mem::take(&mut data.body), mem::take(&mut data.terminator))
        };
        builder.move_to(block);
        if block == Block::ENTRY {
            self.announce_writes();
        }
        body.into_iter().for_each(|value| self.instruction(builder.expr(value)));
        self.place_all();
        if let Terminator::Branch(condition, _) = terminator {
            self.branch(builder.expr(condition));
        }
        self.compute_pending();
        let (last, function) = (builder.block(), &mut *builder.function_mut());
        for &successor in terminator.successors() {
            let edge = function.edge_index(block, successor);
            function[successor].predecessors[edge] = last;
        }
        function[last].terminator = terminator;
    }

    fn instruction(&mut self, expr: Expr<'b>) {
        let builder = self.builder;
        let origin = builder.function()[expr.value].origin;
        builder.set_origin(origin);
        let none = [builder.u64(0); 2];
        let is_free =
            expr.op().is_pure() || matches!(expr.op(), Op::Load(how) if how.coherence != Coherence::Volatile);
        if expr.op().suspends() {
            // Or else all their operands' taints would be saved in the wave's frame.
            self.compute_pending();
        }
        if !is_free {
            self.place_all();
        }
        match expr.op() {
            _ if self.plan.accesses.contains_key(&expr.value) => self.access(expr),
            Op::Probe(landmark::BARRIER) => {
                self.screen(ProbeKind::Barrier, Shortcut::Trace, expr.arg(0), builder.u32(0), none);
                return;
            }
            Op::Probe(number @ (landmark::CALL | landmark::RETURN | landmark::STEP)) => {
                let value = if number == landmark::STEP {
                    expr.arg(0).ballot().resize(Type::I64)
                } else {
                    expr.arg(1)
                };
                self.screen(
                    ProbeKind::of(number),
                    Shortcut::None,
                    builder.bool(true),
                    builder.u32(0),
                    [value, none[1]],
                );
                return;
            }
            Op::Clock => {
                _ = self.screen(ProbeKind::Clock, Shortcut::None, builder.bool(true), builder.u32(0), none)
            }
            _ if self.has_taint[expr.value.index()] && expr.ty() != Type::Void => self.defer(expr),
            _ => {}
        }
        let is_synchronizing =
            self.plan.accesses.get(&expr.value).is_some_and(|it| it.kind == AccessKind::Synchronizing);
        if is_free && self.has_taint[expr.value.index()] && !is_synchronizing {
            self.unplaced.push(expr.value);
        } else {
            if is_synchronizing {
                self.place_all();
            }
            self.place(expr.value);
        }
    }

    fn place(&self, value: Value) {
        self.mask_access(self.builder.expr(value));
        let function = &mut *self.builder.function_mut();
        function[value].block = self.builder.block();
        function[self.builder.block()].body.push(value);
    }

    fn place_all(&mut self) {
        mem::take(&mut self.unplaced).into_iter().for_each(|value| self.place(value));
    }

    fn screen(
        &mut self,
        kind: ProbeKind,
        shortcut: Shortcut,
        mask: Expr<'b>,
        address: Expr<'b>,
        [first, second]: [Expr<'b>; 2],
    ) -> Expr<'b> {
        let question = Question::new(self.screens, kind.number(), shortcut);
        self.screens = self.screens.wrapping_add(1);
        self.builder.emit(Op::Screen(question), Type::I32, &[mask, address, first, second])
    }

    /// Tells the checker, once, which of the launch's pointers the kernel writes through.
    fn announce_writes(&mut self) {
        let builder = self.builder;
        let (all, none) = (builder.bool(true), [builder.u64(0); 2]);
        let is_first = self.screen(ProbeKind::Entry, Shortcut::Window, all, builder.u32(0), none);
        self.rarely(is_first, &[], &[], |this| {
            for &root in this.plan.written_roots.iter().flatten() {
                this.screen(ProbeKind::WrittenRoot, Shortcut::None, all, builder.u32(root), none);
            }
            Vec::new()
        });
    }

    fn branch(&mut self, condition: Expr<'b>) {
        let builder = self.builder;
        let origin = builder.function()[condition.value].origin;
        builder.set_origin(origin);
        if condition.op() == Op::Any {
            let args = [condition.arg(0), condition.arg(1)];
            self.rarely(builder.u32(0), &args, &[], |this| {
                let taint = taint::of_and(args, args.map(|arg| this.taint(arg)));
                this.probe_use(UseKind::Branch, builder.bool(true), taint);
                Vec::new()
            });
        } else {
            self.rarely(builder.u32(0), &[condition], &[], |this| {
                let taint = this.taint(condition);
                this.probe_use(UseKind::Branch, builder.input(Input::LaneId).equals(0), taint);
                Vec::new()
            });
        }
    }

    /// Adds a probe that reports the lanes of `mask` in which an uninitialised value decides a branch or an address.
    fn probe_use(&self, use_kind: UseKind, mask: Expr<'b>, taint: Taint<'b>) {
        let lanes = mask & taint.is_some();
        if !lanes.is_zero() {
            let op = Op::Probe(ProbeKind::UninitializedUse(use_kind).number());
            self.builder.emit(op, Type::Void, &[lanes, self.builder.u64(0), taint.origin]);
        }
    }
}
