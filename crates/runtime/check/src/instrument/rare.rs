//! Keeps taints off the usual path. Each has a uniform flag, and its lanes mean something only while that is set.
//!
//! Instructions are put off until a taint of theirs is needed, or their block ends. Then one *rare block* computes all
//! their taints, and runs only if some flag that they depend on is set.

use std::ops::Range;

use coxa_ir::{Args, Expr, Op, Terminator, Type, Value};
use rustc_hash::FxHashSet;

use super::taint::{self, Taint};
use super::{Instrumenter, nans};

/// Rare blocks use the operands of the instructions that were put off, which keeps those alive.
const MAX_PENDING: usize = 256;

#[derive(Clone, Copy)]
pub struct Guarded<'b> {
    /// A uniform `I32`. While it is zero the taint is empty, whatever its values are.
    pub flag: Expr<'b>,
    pub taint: Taint<'b>,
}

impl<'b> Guarded<'b> {
    fn get(self) -> Taint<'b> {
        let is_set = self.flag.differs(0);
        self.taint.map(|value| is_set.select(value, 0))
    }
}

/// The dwords of a wide load that a `Part` takes. Any other instruction takes none.
pub fn part_dwords(part: Expr<'_>) -> Range<u32> {
    match part.op() {
        Op::Part(first) => u32::from(first)..u32::from(first) + part.ty().bytes() / 4,
        _ => 0..0,
    }
}

impl<'b> Instrumenter<'b> {
    pub fn defer(&mut self, expr: Expr<'b>) {
        if self.pending.len() == MAX_PENDING {
            self.compute_pending();
        }
        self.pending.push(expr);
    }

    pub fn compute_pending(&mut self) {
        if let Some(&last) = self.pending.last() {
            self.rarely(self.builder.u32(0), &[last], &[], |_| Vec::new());
        }
    }

    /// Only a rare block may ask, for a value that it said it needs.
    pub fn taint(&mut self, value: Expr<'b>) -> Taint<'b> {
        let guarded = self.guarded.get(&value.value);
        let new = || guarded.map_or_else(|| Taint::none(value.builder, value.ty()), |guarded| guarded.get());
        *self.computed.entry(value.value).or_insert_with(new)
    }

    /// Adds a block that runs if `cause` is not zero, or if one of `needs` may have a taint. Returns the values that
    /// `build` makes there, each of which is otherwise its counterpart in `usual`.
    pub fn rarely(
        &mut self,
        cause: Expr<'b>,
        needs: &[Expr<'b>],
        usual: &[Expr<'b>],
        build: impl FnOnce(&mut Self) -> Vec<Expr<'b>>,
    ) -> Vec<Expr<'b>> {
        let builder = self.builder;
        let is_pending = |value: &Expr<'b>| {
            self.has_taint.get(value.value.index()) == Some(&true) && !self.guarded.contains_key(&value.value)
        };
        let batch = if needs.iter().any(is_pending) { std::mem::take(&mut self.pending) } else { Vec::new() };
        if !batch.is_empty() {
            self.place_all();
        }
        let batch_flag = self.flag_of(&batch);
        let cause =
            cause | batch_flag | self.any_flag(needs.iter().filter_map(|need| self.guarded.get(&need.value)));
        let condition = builder.emit(Op::Rare, Type::Bool, &[cause]);
        let [rare, join] = [(); 2].map(|()| builder.add_block());
        builder.terminate(Terminator::Branch(condition.value, [rare, join]));

        builder.move_to(rare);
        let origin = builder.function()[join].origin;
        batch.iter().for_each(|&expr| self.compute(expr));
        builder.set_origin(origin);
        let built = build(self);
        builder.terminate(Terminator::Jump(join));

        builder.move_to(join);
        let either = |usual: Expr<'b>, rare: Expr<'b>| {
            if rare.is_zero() && (usual.is_zero() || usual.op() == Op::Undefined) {
                return rare;
            }
            let ty = rare.ty();
            let phi = builder.function_mut().add_phi(join, ty);
            builder.function_mut()[phi].args = [usual.value, rare.value].into_iter().collect();
            builder.expr(phi)
        };
        let members: FxHashSet<Value> = batch.iter().map(|expr| expr.value).collect();
        for value in batch.iter().map(|expr| expr.value) {
            // A branch is not among the uses, and an `Any` that decides one has its arguments' taints read again.
            let is_needed = |user: &Value| !members.contains(user) || builder.expr(*user).op() == Op::Any;
            if builder.expr(value).ty() == Type::Bool || self.uses.of(value).iter().any(is_needed) {
                let taint = self.computed[&value].map(|rare| either(builder.undefined(rare.ty()), rare));
                self.guarded.insert(value, Guarded { flag: batch_flag, taint });
            }
        }
        self.computed.clear();
        usual.iter().zip(built).map(|(&usual, rare)| either(usual, rare)).collect()
    }

    /// The taints of the dwords of a `Part`.
    fn dwords(&self, part: Expr<'b>) -> impl Iterator<Item = &Guarded<'b>> {
        part_dwords(part).filter_map(move |dword| self.loaded.get(&(part.arg(0).value, dword)))
    }

    fn flag_of(&self, batch: &[Expr<'b>]) -> Expr<'b> {
        let builder = self.builder;
        if self.checks.nans && batch.iter().any(|expr| nans::may_make(&builder.function(), expr.value)) {
            return builder.u32(1);
        }
        let args = batch.iter().flat_map(|expr| expr.args()).filter_map(|arg| self.guarded.get(&arg.value));
        self.any_flag(args.chain(batch.iter().flat_map(|&expr| self.dwords(expr))))
    }

    fn any_flag<'g>(&self, taints: impl Iterator<Item = &'g Guarded<'b>>) -> Expr<'b>
    where
        'b: 'g,
    {
        let mut seen = FxHashSet::default();
        let flags = taints.map(|guarded| guarded.flag).filter(|flag| seen.insert(flag.value));
        flags.fold(self.builder.u32(0), |any, flag| any | flag)
    }

    fn compute(&mut self, expr: Expr<'b>) {
        let builder = self.builder;
        let origin = builder.function()[expr.value].origin;
        builder.set_origin(origin);
        let dwords: Vec<Taint<'b>> = self.dwords(expr).map(|guarded| guarded.get()).collect();
        let taint = match dwords[..] {
            [only] => only,
            [low, high] => Taint {
                bits: low.bits.pack(high.bits),
                origin: low.origin.max_unsigned(high.origin),
                nan: high.nan.max_unsigned(low.nan),
            },
            _ => {
                let of: Vec<Taint<'b>> = expr.args().into_iter().map(|arg| self.taint(arg)).collect();
                let nan =
                    if self.checks.nans { nans::of_result(expr, &of, self.plan) } else { builder.u32(0) };
                Taint { nan, ..taint::of_result(expr, &of) }
            }
        };
        self.computed.insert(expr.value, taint);
    }

    pub fn shadow_phis(&self, phi: Expr<'b>) -> Guarded<'b> {
        let builder = self.builder;
        let block = phi.block();
        let new = |ty: Type| {
            let new = builder.function_mut().add_phi(block, ty);
            builder.expr(new)
        };
        let nan = if self.checks.nans { new(Type::I32) } else { builder.u32(0) };
        Guarded { flag: new(Type::I32), taint: Taint { bits: new(phi.ty()), origin: new(Type::I32), nan } }
    }

    pub fn fill_shadow_phis(&self, phi: Expr<'b>) {
        let builder = self.builder;
        let fields = |Guarded { flag, taint }: Guarded<'b>| [flag, taint.bits, taint.origin, taint.nan];
        let none = Guarded { flag: builder.u32(0), taint: Taint::none(builder, phi.ty()) };
        let incoming: Vec<[Expr<'b>; 4]> = phi
            .args()
            .iter()
            .map(|arg| fields(self.guarded.get(&arg.value).copied().unwrap_or(none)))
            .collect();
        for (index, field) in fields(self.guarded[&phi.value]).into_iter().enumerate() {
            if field.op() == Op::Phi {
                let args: Args = incoming.iter().map(|fields| fields[index].value).collect();
                builder.function_mut()[field.value].args = args;
            }
        }
    }
}
