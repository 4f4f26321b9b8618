//! Replaces a boolean by a constant, or by an earlier one, that logic shows it to equal.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Bdd, Flow, MaskFacts, Steadiness, Uniformity};
use crate::{Block, Function, Input, Op, Rewriter, Type, Value};

/// How many masks are remembered, in each block, to have a lane.
const REMEMBERED_MASKS: usize = 8;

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
        let mut occupied = vec![Vec::new(); function.blocks.len()];
        occupied[Block::ENTRY.index()].push(facts.of(launched));
        for &block in &flow.order {
            note_occupied_masks(function, flow, &mut facts, &mut occupied, block);
            for value in function[block].values().filter(|&value| function[value].ty == Type::Bool) {
                if Steadiness::is_mask_test(function, value)
                    && includes_any(&mut facts, &occupied[block.index()], function[value].args[0])
                {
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

fn includes_any(facts: &mut MaskFacts, masks: &[Bdd], mask: Value) -> bool {
    masks.iter().any(|&inner| facts.diagrams.implies(inner, facts.of(mask)))
}

/// Works out the masks that have a lane in `block`: its dominator's, its edge's, and phis of such masks.
fn note_occupied_masks(
    function: &Function,
    flow: &Flow,
    facts: &mut MaskFacts,
    occupied: &mut [Vec<Bdd>],
    block: Block,
) {
    let Some(parent) = flow.parent(block) else { return };
    let data = &function[block];
    let on_edges: Vec<Option<Bdd>> =
        data.predecessors.iter().map(|&from| facts.mask_on_edge(function, from, block, true)).collect();
    let mut masks = occupied[parent.index()].clone();
    let mut forward = (0..on_edges.len()).filter(|&edge| !flow.dominates(block, data.predecessors[edge]));
    if let (Some(only), None) = (forward.next(), forward.next()) {
        masks.extend(on_edges[only]);
    }
    for &phi in data.phis.iter().filter(|&&phi| function[phi].ty == Type::Bool) {
        let arrives_occupied = |edge: usize| {
            let mask = function[phi].args[edge];
            includes_any(facts, on_edges[edge].as_slice(), mask)
                || includes_any(facts, &occupied[data.predecessors[edge].index()], mask)
        };
        if (0..on_edges.len()).all(arrives_occupied) {
            masks.push(facts.of(phi));
        }
    }
    if masks.len() > REMEMBERED_MASKS {
        masks.drain(1..=masks.len() - REMEMBERED_MASKS);
    }
    occupied[block.index()] = masks;
}
