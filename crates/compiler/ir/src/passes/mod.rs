//! The passes, a file each, and the order in which they run.

mod awaits;
mod blocks;
mod branch_facts;
mod dead_code;
mod division;
mod expand;
mod fences;
mod flatten;
mod induction;
mod lane_spills;
mod local_branches;
mod mask_logic;
mod masks;
mod merges;
mod narrow;
mod pairs;
mod shortcuts;
mod simplify;
mod specialize;
mod undefined_phis;

pub use awaits::lower_awaits;
pub(crate) use branch_facts::{settle as settle_conditions, unmask_threads};
pub use expand::expand;
pub use fences::infer_fences;
pub use local_branches::unmark as unmark_local_branches;
pub use simplify::simplify;

use crate::Function;

/// Single passes, for the file tests.
pub mod alone {
    pub use super::blocks::tidy as blocks;
    pub use super::branch_facts::{settle as branch_facts, unmask_threads};
    pub use super::dead_code::{compact, remove as dead_code};
    pub use super::division::recognize as division;
    pub use super::flatten::flatten;
    pub use super::induction::split as induction;
    pub use super::lane_spills::forward as lane_spills;
    pub use super::local_branches::mark as local_branches;
    pub use super::mask_logic::simplify as mask_logic;
    pub use super::masks::make_booleans as masks;
    pub use super::merges::bypass as merges;
    pub use super::narrow::narrow;
    pub use super::pairs::{Scope as PairScope, join as pairs};
    pub use super::specialize::specialize;
    pub use super::undefined_phis::remove as undefined_phis;

    /// Folds each instruction once.
    pub fn fold(function: &mut crate::Function) {
        function.rewrite(|expr| crate::fold::simplify(expr.builder, expr.op(), expr.ty(), &expr.args()));
    }
}

type Pass = (&'static str, fn(&mut Function));

/// They make masks into booleans, and have nothing to do a second time.
const MASK_PASSES: &[Pass] = &[
    ("simplify", |_| ()),
    ("lane spills", lane_spills::forward),
    ("uniform pairs", |function| pairs::join(function, pairs::Scope::Uniform)),
    ("masks", masks::make_booleans),
    ("local branches", local_branches::mark),
];

const LANE_PASSES: &[Pass] = &[
    ("mask logic", mask_logic::simplify),
    ("merges", merges::bypass),
    // Again, since a value without its merge may be uniform, which turns votes on it into tests of a mask.
    // Deciding those removes branches, and so more merges.
    ("mask logic", mask_logic::simplify),
    ("merges", merges::bypass),
    ("undefined phis", undefined_phis::remove),
    ("narrow", narrow::narrow),
    ("pairs", |function| pairs::join(function, pairs::Scope::All)),
    // Again, since the sums that the first run joined show which phis and stored dwords are halves.
    ("pairs", |function| pairs::join(function, pairs::Scope::All)),
    ("division", division::recognize),
];

/// The passes that suit every device. They keep the meaning of a whole wave.
pub fn optimize(function: &mut Function) {
    run(function, MASK_PASSES);
    run(function, LANE_PASSES);
}

/// Optimises an optimised function further, for launches whose workgroups all have this size, and whose grids
/// have at most `longest_grid` work-items along each axis.
pub fn specialize(function: &mut Function, block: [u32; 3], longest_grid: u32) {
    specialize::specialize(function, block, longest_grid);
    run(function, LANE_PASSES);
}

/// Optimises an optimised function further, for a device on which a branch costs more than a few instructions.
pub fn flatten(function: &mut Function) {
    if flatten::flatten(function) {
        run(function, LANE_PASSES);
    }
}

/// Prepares loops for the analysis of strides.
pub(crate) fn split_induction(function: &mut Function) {
    // An inner loop's split can uncover an outer one's.
    run(function, &[("induction", induction::split as fn(&mut Function)); 2]);
}

/// Uses what cutting into strips has made uniform.
pub(crate) fn refine_strips(function: &mut Function) {
    run(
        function,
        &[("affine", |_| ()), ("mask logic", mask_logic::simplify), ("induction", induction::split)],
    );
}

pub(crate) fn run(function: &mut Function, passes: &[Pass]) {
    for (name, pass) in passes {
        pass(function);
        debug_assert_eq!(crate::verify(function), Ok(()), "after the pass `{name}`");
        simplify(function);
        dead_code::compact(function);
    }
}
