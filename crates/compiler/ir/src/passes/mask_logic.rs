//! Replaces a boolean by a constant, or by an earlier one, that logic shows it to equal.
//!
//! Two booleans with the same function in [`MaskFacts`] are equal in every lane, wherever both definitions
//! dominate. The test of whether a mask has a lane is true where the mask includes one that is known to have a
//! lane.
//!
//! It does not put a varying boolean in place of a uniform one, which a branch may need. It does not look into
//! comparisons, so `a < b` and `b <= a` are unrelated.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Bdd, MaskFacts, Uniformity};
use crate::{Function, Input, Op, Rewriter, Type, Value};

pub fn simplify(function: &mut Function) {
    let launched = function.floating(Op::Input(Input::Launched), Type::Bool);
    let constants =
        [(Bdd::FALSE, 0), (Bdd::TRUE, 1)].map(|(bdd, bits)| (bdd, function.constant(Type::Bool, bits)));
    let uniformity = Uniformity::new(function);
    let rewriter = Rewriter::new(function);
    {
        let (function, flow) = (&*rewriter.builder.function(), &rewriter.flow);
        let mut facts = MaskFacts::new(function, flow);
        let mut equals: FxHashMap<Bdd, SmallVec<[Value; 1]>> = FxHashMap::default();
        for (bdd, value) in constants.into_iter().chain([(facts.of(launched), launched)]) {
            equals.entry(bdd).or_default().push(value);
        }
        for &block in &flow.order {
            for value in function[block].values().filter(|&value| function[value].ty == Type::Bool) {
                if function.tested_mask(value).is_some_and(|mask| facts.has_lane(mask, block)) {
                    rewriter.replace(value, constants[1].1);
                    continue;
                }
                let known = equals.entry(facts.of(value)).or_default();
                let serves = |earlier: &Value| {
                    flow.dominates(function[*earlier].block, block)
                        && (uniformity.is_uniform(*earlier) || !uniformity.is_uniform(value))
                };
                match known.iter().rev().take(16).copied().find(serves) {
                    Some(earlier) => rewriter.replace(value, earlier),
                    None => known.push(value),
                }
            }
        }
    }
    rewriter.finish(function);
}
