//! Follows integers that are something uniform plus a constant for each lane.

use rustc_hash::FxHashMap;

use crate::analysis::Uniformity;
use crate::{Binary, Expr, Function, IntoExpr, Op, Rewriter, Space, Type, Unary, Value};

/// `base + offsets`, provided that `guard` holds. A guard fails only where a sum wraps within a strip.
#[derive(Clone)]
pub struct Affine<'b> {
    pub base: Expr<'b>,
    pub offsets: Vec<u64>,
    pub guard: Expr<'b>,
}

pub struct Forms<'b> {
    pub uniformity: Uniformity,
    forms: FxHashMap<Value, Affine<'b>>,
}

/// Computes each such integer from its uniform part, and loads from a uniform address once for the strip.
/// Says whether a load became uniform.
pub fn rewrite(function: &mut Function) -> bool {
    let mut forms = Forms::new(function);
    let mut changed = false;
    let rewriter = Rewriter::new(function);
    rewriter.walk(|expr| {
        let builder = expr.builder;
        if matches!(expr.op(), Op::Load(access) if access.space != Space::Scratch)
            && !forms.was_varying(expr.arg(1))
        {
            changed |= forms.was_varying(expr.arg(0));
            return forms.was_varying(expr.arg(0)).then(|| {
                builder.emit(expr.op(), expr.ty(), &[expr.arg(0).any(builder.bool(true)), expr.arg(1)])
            });
        }
        let new = match forms.define(expr) {
            Some(form) if form.guard.is_all_ones() => form.base + builder.pattern(expr.ty(), &form.offsets),
            _ => forms.gather_uniform_terms(expr)?,
        };
        forms.define(new);
        Some(new)
    });
    drop(forms);
    rewriter.finish(function);
    changed
}

impl<'b> Forms<'b> {
    pub fn new(function: &Function) -> Self {
        Self { uniformity: Uniformity::new(function), forms: FxHashMap::default() }
    }

    /// An old value keeps the answer that it had before its arguments were replaced.
    pub fn was_varying(&mut self, expr: Expr<'b>) -> bool {
        self.uniformity.extend(&expr.builder.function());
        !self.uniformity.is_uniform(expr.value)
    }

    pub fn of(&mut self, expr: Expr<'b>) -> Option<Affine<'b>> {
        let builder = expr.builder;
        let guard = builder.bool(true);
        if !self.was_varying(expr) {
            return Some(Affine { base: expr, offsets: vec![0; builder.function().lanes as usize], guard });
        }
        let pattern = builder.function().pattern_of(expr.value);
        pattern
            .map(|offsets| Affine { base: 0.like(expr), offsets, guard })
            .or_else(|| self.forms.get(&expr.value).cloned())
    }

    /// Finds the form of a varying instruction from those of its arguments.
    pub fn define(&mut self, expr: Expr<'b>) -> Option<Affine<'b>> {
        if !expr.op().is_arithmetic()
            || !matches!(expr.ty(), Type::I32 | Type::I64)
            || !self.was_varying(expr)
        {
            return None;
        }
        let form = match expr.op() {
            Op::Unary(op) if expr.arg(0).ty() >= Type::I32 => self.of(expr.arg(0))?.convert(op, expr.ty())?,
            Op::Binary(op) => {
                let disjoint = expr.arg(0).bounds().bits & expr.arg(1).bounds().bits == 0;
                let op = if disjoint && matches!(op, Binary::Or | Binary::Xor) { Binary::Add } else { op };
                let (left, right) = (self.of(expr.arg(0))?, self.of(expr.arg(1))?);
                if op.commutes() && left.is_uniform() {
                    right.binary(op, left)?
                } else {
                    left.binary(op, right)?
                }
            }
            Op::Select | Op::Merge if !self.was_varying(expr.arg(0)) => {
                let (condition, a, b) = (expr.arg(0), self.of(expr.arg(1))?, self.of(expr.arg(2))?);
                (a.offsets == b.offsets).then(|| Affine {
                    base: condition.select(a.base, b.base),
                    guard: condition.select(a.guard, b.guard),
                    ..a
                })?
            }
            _ => return None,
        };
        self.forms.insert(expr.value, form.clone());
        Some(form)
    }

    /// Turns `(x + u) + v` into `x + (u + v)`, so that a run of steps from one pointer is done in scalars.
    fn gather_uniform_terms(&mut self, expr: Expr<'b>) -> Option<Expr<'b>> {
        let (inner, outer_term) = self.without_uniform_term(expr)?;
        let (varying, inner_term) = self.without_uniform_term(inner)?;
        Some(varying + (inner_term + outer_term))
    }

    pub fn without_uniform_term(&mut self, sum: Expr<'b>) -> Option<(Expr<'b>, Expr<'b>)> {
        let (left, right) = sum.as_binary(Binary::Add)?;
        [(left, right), (right, left)].into_iter().find(|&(a, b)| self.was_varying(a) && !self.was_varying(b))
    }
}

impl<'b> Affine<'b> {
    fn is_uniform(&self) -> bool {
        self.offsets.iter().all(|&offset| offset == 0)
    }

    fn offset_bits(&self) -> u64 {
        self.offsets.iter().fold(0, |bits, offset| bits | offset)
    }

    /// Whether adding the offsets to the base never carries.
    fn is_disjoint(&self) -> bool {
        self.base.bounds().bits & self.offset_bits() == 0
    }

    fn map(self, base: Expr<'b>, offset: impl Fn(u64) -> u64) -> Self {
        let kept = base.ty().all_ones();
        Self {
            base,
            offsets: self.offsets.into_iter().map(|lane| offset(lane) & kept).collect(),
            guard: self.guard,
        }
    }

    /// The same value with no negative offset, guarded so that no lane passes `limit` once `bias` is added
    /// and the bits outside `limit` are cleared.
    fn without_wrap(self, bias: u64, limit: u64) -> Option<Self> {
        let ty = self.base.ty();
        if self.is_disjoint() && self.offset_bits() <= limit >> 1 {
            return Some(self);
        }
        let least = self.offsets.iter().map(|&offset| ty.signed(offset)).min()?;
        let base = self.base + least;
        let mut form = self.map(base, |offset| offset.wrapping_sub(least as u64));
        let span = form.offsets.iter().copied().max().filter(|&span| span <= limit >> 8)?;
        form.guard = form.guard & ((base ^ bias) & limit).le_unsigned(limit - span);
        Some(form)
    }

    fn convert(self, op: Unary, ty: Type) -> Option<Self> {
        let low = u64::from(u32::MAX);
        let form = match op {
            Unary::Truncate => self,
            Unary::ZeroExtend | Unary::High => self.without_wrap(0, low)?,
            Unary::SignExtend => self.without_wrap(Type::I32.sign_bit(), low)?,
            _ => return None,
        };
        let base = form.base.convert(op, ty);
        Some(form.map(base, |offset| if op == Unary::High { 0 } else { offset }))
    }

    fn binary(self, op: Binary, other: Self) -> Option<Self> {
        let ty = self.base.ty();
        let constant = other.base.constant().filter(|_| other.is_uniform() && other.guard.is_all_ones());
        let apply = |a: u64, b: u64| crate::evaluate(Op::Binary(op), ty, ty, [a, b, 0]);
        let form = match (op, constant) {
            (Binary::Add | Binary::Sub, _) => {
                let offsets = self.offsets.iter().zip(&other.offsets).map(|(&a, &b)| apply(a, b)).collect();
                return Some(Self {
                    base: self.base.binary(op, other.base),
                    offsets,
                    guard: self.guard & other.guard,
                });
            }
            (Binary::Pack, _) if other.is_uniform() => self.without_wrap(0, ty.all_ones())?,
            _ if self.is_uniform() && other.is_uniform() => self,
            (Binary::Or | Binary::Xor, _)
                if other.is_uniform()
                    && self.is_disjoint()
                    && other.base.bounds().bits & self.offset_bits() == 0 =>
            {
                self
            }
            (Binary::And, Some(bits))
                if !self.is_disjoint() && bits >= 0xffff && bits & bits.wrapping_add(1) == 0 =>
            {
                self.without_wrap(0, bits)?
            }
            (Binary::ShiftRight | Binary::ShiftRightSigned, Some(count)) => {
                let bias = if op == Binary::ShiftRight { 0 } else { ty.sign_bit() };
                let no_carry_in = |form: &Self| {
                    form.is_disjoint() || u64::from(form.offset_bits().trailing_zeros()) >= count
                };
                self.without_wrap(bias, ty.all_ones()).filter(no_carry_in)?
            }
            (Binary::And, Some(_)) if self.is_disjoint() => self,
            (Binary::Mul | Binary::ShiftLeft, Some(_)) => self,
            _ => return None,
        };
        let scales = !form.is_uniform() && !matches!(op, Binary::Pack | Binary::Or | Binary::Xor);
        let base = form.base.binary(op, other.base);
        let form = form.map(base, |offset| {
            constant.filter(|_| scales).map_or(offset, |constant| apply(offset, constant))
        });
        Some(Self { guard: form.guard & other.guard, ..form })
    }
}
