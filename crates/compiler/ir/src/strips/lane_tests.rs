//! Moves the uniform work out of a comparison between a uniform bound and a uniform base plus a pattern, as in `i < n`.
//! What remains compares the pattern with one `I32`. Whether any lane passes is then a test of that number alone.
//!
//! An equality is exact even if the sum wraps. For an order, the known bits must show that the sum stays positive, and
//! the bound is clamped so that the difference cannot wrap either.

use crate::analysis::Uniformity;
use crate::{Binary, Compare, Expr, Function, Op, Type, Unary};

/// The greatest offset in a pattern that is rewritten.
const MAX_OFFSET: u64 = 1 << 30;

pub fn simplify(function: &mut Function) {
    let mut uniformity = Uniformity::new(function);
    function.rewrite(|expr| {
        uniformity.extend(&expr.builder.function());
        let is_uniform = |expr: Expr<'_>| expr.constant().is_some() || uniformity.is_uniform(expr.value);
        match expr.op() {
            Op::Compare(op) => against_pattern(op, expr.arg(0), expr.arg(1), &is_uniform),
            Op::Any if expr.arg(1).is_all_ones() => in_any_lane(expr.arg(0), &is_uniform),
            _ => None,
        }
    });
}

fn against_pattern<'b>(
    op: Compare,
    left: Expr<'b>,
    right: Expr<'b>,
    is_uniform: &dyn Fn(Expr<'b>) -> bool,
) -> Option<Expr<'b>> {
    let builder = left.builder;
    let is_left = is_uniform(right);
    let (sum, bound) = if is_left { (left, right) } else { (right, left) };
    let ty = sum.ty();
    let (base, pattern) = sum.as_binary(Binary::Add).unwrap_or((builder.constant(ty, 0), sum));
    let offsets = builder.function().pattern_of(pattern.value)?;
    let most = offsets.iter().copied().max().filter(|&most| most <= MAX_OFFSET)?;
    if ty < Type::I32 || is_uniform(sum) || !is_uniform(base) || !is_uniform(bound) {
        return None;
    }
    let pattern = builder.pattern(Type::I32, &offsets);
    let (bound, is_strict) = match op {
        Compare::Equal | Compare::NotEqual if ty == Type::I32 => {
            return Some(pattern.compare(op, bound - base));
        }
        Compare::LessUnsigned | Compare::LessEqualUnsigned => {
            (bound.min_unsigned(ty.sign_bit() - 2), op == Compare::LessUnsigned)
        }
        Compare::LessSigned | Compare::LessEqualSigned => {
            (bound.clamp_signed(-1, ty.sign_bit() - 2), op == Compare::LessSigned)
        }
        _ => return None,
    };
    base.known_bits().max.checked_add(most).filter(|&max| max < ty.sign_bit() - 2)?;
    // With the bound on the left, it is the opposite of the other kind of test.
    let count = bound + u32::from(is_strict != is_left) - base;
    let count = if ty == Type::I32 { count } else { count.clamp_signed(0, most + 1).low() };
    let is_below = pattern.lt_signed(count);
    Some(if is_left { is_below } else { !is_below })
}

fn in_any_lane<'b>(mask: Expr<'b>, is_uniform: &dyn Fn(Expr<'b>) -> bool) -> Option<Expr<'b>> {
    let (test, is_negated) = mask.as_unary(Unary::Not).map_or((mask, false), |inner| (inner, true));
    let Op::Compare(op) = test.op() else { return None };
    let (pattern, number) = (test.arg(0), test.arg(1));
    let mut offsets = mask.builder.function().pattern_of(pattern.value).filter(|_| is_uniform(number))?;
    offsets.sort_unstable();
    offsets.dedup();
    let (least, most) = (offsets[0], offsets.last().copied().filter(|&most| most <= MAX_OFFSET)?);
    match (op, is_negated) {
        _ if pattern.ty() != Type::I32 => None,
        (Compare::LessSigned, false) => Some(number.gt_signed(least)),
        (Compare::LessSigned, true) => Some(number.le_signed(most)),
        (Compare::Equal, false) if offsets.len() as u64 > most - least => {
            Some((number - least).le_unsigned(most - least))
        }
        _ => None,
    }
}
