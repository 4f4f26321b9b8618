//! Makes each chain of fused multiply-adds run from end to end, where a block has more of them under way than the host has
//! registers. A GPU's matrix product steps all its sums at once, and each step would then load and store every one.
//!
//! An instruction only moves down, to just before its one user, and never past a suspension.

use rustc_hash::FxHashMap;

use crate::analysis::{Uniformity, Uses};
use crate::{Function, Op, Value};

/// Shorter chains save fewer moves than keeping their factors costs.
const MIN_LINKS: usize = 4;

/// `sums_that_fit` is how many of a strip's values the host's registers hold.
pub fn order(function: &mut Function, sums_that_fit: usize) {
    let (uses, uniformity) = (Uses::new(function), Uniformity::new(function));
    for block in function.block_ids() {
        let body = std::mem::take(&mut function[block].body);
        let runs = body.split_inclusive(|&value| function[value].op.suspends());
        let ordered =
            runs.flat_map(|run| ordered(function, &uses, &uniformity, run, sums_that_fit)).collect();
        function[block].body = ordered;
    }
}

fn ordered(
    function: &Function,
    uses: &Uses,
    uniformity: &Uniformity,
    run: &[Value],
    sums_that_fit: usize,
) -> Vec<Value> {
    // Each chain so far, by its last link.
    let mut chains: FxHashMap<Value, Vec<(usize, Value)>> = FxHashMap::default();
    for (place, &value) in run.iter().enumerate() {
        if function[value].op == Op::Fma && !uniformity.is_uniform(value) {
            let addend = function[value].args[2];
            let earlier = (uses.of(addend) == [value]).then(|| chains.remove(&addend)).flatten();
            let mut chain = earlier.unwrap_or_default();
            chain.push((place, value));
            chains.insert(value, chain);
        }
    }
    let long: Vec<&Vec<(usize, Value)>> = chains.values().filter(|chain| chain.len() >= MIN_LINKS).collect();
    let mut changes = vec![0; run.len()];
    for chain in &long {
        changes[chain[0].0] += 1;
        changes[chain[chain.len() - 1].0] -= 1;
    }
    let under_way = changes.iter().scan(0, |count: &mut isize, change| {
        *count += change;
        Some(*count as usize)
    });
    let mut places: Vec<(usize, Value)> = run.iter().copied().enumerate().collect();
    if under_way.max().is_some_and(|most| most > sums_that_fit) {
        for chain in long {
            chain.iter().for_each(|&(place, _)| places[place].0 = chain[chain.len() - 1].0);
        }
        places.sort_by_key(|&(place, _)| place);
    }
    places.into_iter().map(|(_, value)| value).collect()
}
