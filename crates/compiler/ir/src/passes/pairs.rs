//! Rebuilds 64-bit values from the register pairs that carry them through sums, selects and phis.
//!
//! Each rule is an identity for any two dwords, so a wrong guess at which ones form a pair costs only speed:
//!
//! - A sum that adds the carry of another is the high half of a 64-bit sum. The same holds for a difference and its
//!   borrow.
//! - A pair of phis in one block is a phi of pairs, and a pair of selects on one condition is a select of pairs.
//! - Logic with a constant on one half is 64-bit logic that leaves the other half unchanged.
//! - Two dwords that are stored side by side are one `I64`, low half first.
//!
//! It declines a carry that comes from anything else, halves that are selected by different conditions or in different
//! blocks, a uniform half with a varying one, and stored dwords that show no sign of being a pair.

use rustc_hash::FxHashMap;

use crate::analysis::Uniformity;
use crate::{Binary, Compare, Expr, Function, Math, Op, Rewriter, Type, Unary, Value};

/// How far a chain of selects is followed.
const MAX_DEPTH: u32 = 12;
/// How deep, and through how many values, a stored dword is searched for a high half.
const MAX_SEARCH_DEPTH: u32 = 4;
const MAX_SEARCHED_VALUES: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    /// Only uniform pairs, which is what the `masks` pass needs. Varying pairs wait until it is known which halves are
    /// used.
    Uniform,
    All,
}

pub fn join(function: &mut Function, selection: Selection) {
    let uniformity = Uniformity::new(function);
    let rewriter = Rewriter::new(function);
    let mut joiner = Joiner {
        rewriter: &rewriter,
        uniformity,
        selection,
        lows: FxHashMap::default(),
        joined: FxHashMap::default(),
        phis: Vec::new(),
    };
    rewriter.walk(|expr| match expr.op() {
        Op::Binary(Binary::Pack) => joiner.whole(expr.arg(0), expr.arg(1), 0),
        Op::Math(Math::AddWithCarry | Math::SubWithBorrow) => joiner.carry_chain(expr),
        Op::Store(_) => joiner.store(expr),
        _ => None,
    });
    let mut filled = 0;
    while let Some(&[whole, low, high]) = joiner.phis.get(filled) {
        rewriter.fill_phi(whole.value, |edge| {
            joiner.pair(rewriter.current_arg(low, edge), rewriter.current_arg(high, edge), 0)
        });
        filled += 1;
    }
    // The old phis become halves of the new one. Otherwise a loop that also uses one half alone would carry the value
    // twice.
    for [whole, low, high] in joiner.phis {
        for (phi, half) in [(low, Unary::Truncate), (high, Unary::High)] {
            if rewriter.resolve(phi.value) == phi.value {
                rewriter.replace(phi.value, rewriter.after(whole, || whole.convert(half, Type::I32)).value);
            }
        }
    }
    rewriter.finish(function);
}

struct Joiner<'r> {
    rewriter: &'r Rewriter,
    uniformity: Uniformity,
    selection: Selection,
    /// For each 64-bit sum that was made, the 32-bit sum that is its low half.
    lows: FxHashMap<Value, Expr<'r>>,
    joined: FxHashMap<(Value, Value), Expr<'r>>,
    /// The new phis, each with the two that it joins.
    phis: Vec<[Expr<'r>; 3]>,
}

impl<'r> Joiner<'r> {
    fn is_uniform(&mut self, expr: Expr<'r>) -> bool {
        self.uniformity.extend(&expr.builder.function());
        self.uniformity.is_uniform(expr.value)
    }

    fn pair(&mut self, low: Expr<'r>, high: Expr<'r>, depth: u32) -> Expr<'r> {
        self.whole(low, high, depth).unwrap_or_else(|| low.pack(high))
    }

    /// The value that has these halves, if there is a better way to make it than packing them.
    fn whole(&mut self, low: Expr<'r>, high: Expr<'r>, depth: u32) -> Option<Expr<'r>> {
        let uniform = self.is_uniform(low);
        if let Some(sum) = self.sum_with_halves(low, high) {
            return Some(sum);
        }
        if depth > MAX_DEPTH || !uniform && self.selection == Selection::Uniform {
            return None;
        }
        if let Some(&known) = self.joined.get(&(low.value, high.value)) {
            return Some(known);
        }
        let together = low != high
            && low.op() == high.op()
            && low.block() == high.block()
            && uniform == self.is_uniform(high);
        let whole = match low.op() {
            Op::Phi if together => {
                let block = low.block();
                let whole = low.builder.expr(low.builder.function_mut().add_phi(block, Type::I64));
                self.phis.push([whole, low, high]);
                whole
            }
            op @ (Op::Select | Op::Merge) if together && low.arg(0) == high.arg(0) => {
                let body = &low.builder.function()[low.block()]
                    .body
                    .iter()
                    .rev()
                    .copied()
                    .find(|&value| value == low.value || value == high.value);
                self.rewriter.after(low.builder.expr((*body)?), || {
                    let [a, b] = [1, 2].map(|arm| self.pair(low.arg(arm), high.arg(arm), depth + 1));
                    low.builder.emit(op, Type::I64, &[low.arg(0), a, b])
                })
            }
            _ => return self.with_one_half_changed(low, high),
        };
        self.joined.insert((low.value, high.value), whole);
        Some(whole)
    }

    fn sum_with_halves(&self, low: Expr<'r>, high: Expr<'r>) -> Option<Expr<'r>> {
        let sum = high.as_unary(Unary::High)?;
        let expected = *self.lows.get(&sum.value)?;
        let commuted = || low.as_binary(Binary::Add) == Some((expected.arg(1), expected.arg(0)));
        let is_sum = matches!(low.op(), Op::Binary(Binary::Add | Binary::Sub)) && low.op() == expected.op();
        (low == expected || is_sum && (low.args() == expected.args() || commuted())).then_some(sum)
    }

    /// Matches logic on one half, such as an offset ORed into an aligned pointer, or a change to a double's sign.
    fn with_one_half_changed(&mut self, low: Expr<'r>, high: Expr<'r>) -> Option<Expr<'r>> {
        for op in [Binary::Or, Binary::Xor, Binary::And] {
            let unchanged = if op == Binary::And { u64::from(u32::MAX) } else { 0 };
            if let Some((low, bits)) = low.with_constant(op).filter(|&(low, _)| self.affinity(low, high) > 1)
            {
                return Some(self.pair(low, high, MAX_DEPTH).binary(op, bits | unchanged << 32));
            }
            if let Some((high, bits)) =
                high.with_constant(op).filter(|&(high, _)| self.affinity(low, high) > 1)
            {
                return Some(self.pair(low, high, MAX_DEPTH).binary(op, unchanged | bits << 32));
            }
        }
        None
    }

    /// How likely two values are to be the halves of one, from 0 to 3.
    fn affinity(&mut self, low: Expr<'r>, high: Expr<'r>) -> u32 {
        let folds = !high.is_zero() && low.pack(high).as_binary(Binary::Pack) != Some((low, high));
        let alike = low.op() == high.op() && matches!(low.op(), Op::Phi | Op::Select | Op::Merge);
        if folds || self.sum_with_halves(low, high).is_some() {
            3
        } else if alike && low.block() == high.block() {
            2
        } else {
            u32::from(high.is_zero() || self.is_uniform(low) == self.is_uniform(high))
        }
    }

    fn carry_chain(&mut self, expr: Expr<'r>) -> Option<Expr<'r>> {
        let mut left = expr.arg(0);
        let mut right = expr.arg(1);
        let carry = expr.arg(2);
        let op = match (expr.op(), carry.op()) {
            (Op::Math(Math::AddWithCarry), Op::Math(Math::Carry)) => Binary::Add,
            (Op::Math(Math::SubWithBorrow), Op::Compare(Compare::LessUnsigned)) => Binary::Sub,
            _ => return None,
        };
        let (a, b) = (carry.arg(0), carry.arg(1));
        if a.ty() != Type::I32
            || expr.ty() != Type::I32
            || self.selection == Selection::Uniform && !self.is_uniform(expr)
        {
            return None;
        }
        if op == Binary::Add
            && self.affinity(a, right) + self.affinity(b, left)
                > self.affinity(a, left) + self.affinity(b, right)
        {
            std::mem::swap(&mut left, &mut right);
        }
        let sum = self.pair(a, left, 0).binary(op, self.pair(b, right, 0));
        self.lows.insert(sum.value, a.binary(op, b));
        Some(sum.high())
    }

    fn store(&mut self, store: Expr<'r>) -> Option<Expr<'r>> {
        let args = store.args();
        let mut joined = args[..2].to_vec();
        for values in args[2..].chunks(2) {
            match *values {
                [low, high]
                    if low.ty() == Type::I32 && high.ty() == Type::I32 && self.holds_i64(low, high) =>
                {
                    joined.push(self.pair(low, high, 0));
                }
                _ => joined.extend(values),
            }
        }
        (joined.len() < args.len()).then(|| store.builder.emit(store.op(), Type::Void, &joined))
    }

    /// Two dwords that are stored side by side could be two floats, so this needs evidence that they are a pair.
    fn holds_i64(&mut self, low: Expr<'r>, high: Expr<'r>) -> bool {
        let mut budget = MAX_SEARCHED_VALUES;
        self.selection == Selection::All
            && comes_from_high_half(high, MAX_SEARCH_DEPTH, &mut budget)
            && self.affinity(low, high) > 1
    }
}

/// It looks at no more than `budget` values, since a phi can have hundreds of arguments.
fn comes_from_high_half(value: Expr<'_>, depth: u32, budget: &mut u32) -> bool {
    *budget = budget.saturating_sub(1);
    match value.op() {
        Op::Phi | Op::Select | Op::Merge if depth > 0 && *budget > 0 => {
            value.args().into_iter().any(|arg| comes_from_high_half(arg, depth - 1, budget))
        }
        op => op == Op::Unary(Unary::High),
    }
}
