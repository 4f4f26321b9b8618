//! Replaces a boolean by a constant, or by an earlier boolean, where logic proves them equal.
//!
//! Two booleans with the same function in [`MaskFacts`] are equal in every lane, wherever both definitions dominate. A
//! mask test is true if its mask includes one that is known to be non-empty.
//!
//! It does not replace a uniform boolean by a varying one, because a branch may need it. It does not look inside
//! comparisons, so `a < b` and `b <= a` are unrelated.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Bdd, MaskFacts, Uniformity};
use crate::{Function, Input, Op, Rewriter, Type, Value};

/// The most equivalent booleans to try as a replacement.
const MAX_CANDIDATES: usize = 16;

pub fn simplify(function: &mut Function) {
    let launched = function.unpinned(Op::Input(Input::Launched), Type::Bool);
    let constants =
        [(Bdd::FALSE, 0), (Bdd::TRUE, 1)].map(|(bdd, bits)| (bdd, function.constant(Type::Bool, bits)));
    let uniformity = Uniformity::new(function);
    let rewriter = Rewriter::new(function);
    {
        let function = &*rewriter.builder.function();
        let dominators = &rewriter.flow;
        let mut facts = MaskFacts::new(function, dominators);
        let mut equals: FxHashMap<Bdd, SmallVec<[Value; 1]>> = FxHashMap::default();
        for (bdd, value) in constants.into_iter().chain([(facts.of(launched), launched)]) {
            equals.entry(bdd).or_default().push(value);
        }
        for &block in &dominators.order {
            for value in function[block].values().filter(|&value| function[value].ty == Type::Bool) {
                if function.tested_mask(value).is_some_and(|mask| facts.has_lane(mask, block)) {
                    rewriter.replace(value, constants[1].1);
                    continue;
                }
                let known = equals.entry(facts.of(value)).or_default();
                let serves = |earlier: &Value| {
                    dominators.dominates(function[*earlier].block, block)
                        && (uniformity.is_uniform(*earlier) || !uniformity.is_uniform(value))
                };
                match known.iter().rev().take(MAX_CANDIDATES).copied().find(serves) {
                    Some(earlier) => rewriter.replace(value, earlier),
                    None => known.push(value),
                }
            }
        }
    }
    rewriter.finish(function);
}
