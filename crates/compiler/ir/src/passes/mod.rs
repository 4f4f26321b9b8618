//! The passes that work on a whole wave, one to a file, and the pipelines that run them.

pub mod arguments;
mod awaits;
mod branch_conditions;
mod dead_code;
mod division;
pub(crate) mod expand;
mod fences;
mod if_conversion;
mod induction;
mod jump_threading;
mod lane_spills;
mod local_branches;
mod mask_logic;
mod masks;
mod merges;
mod narrow;
mod pairs;
mod runner;
mod scratch;
mod simplify;
mod simplify_cfg;
mod specialize;
mod square_roots;
mod undefined_phis;
pub(crate) mod unrolling;
mod wave_indices;

pub(crate) use branch_conditions::{make_branches_divergent, propagate as propagate_conditions};
pub use local_branches::unmark as unmark_local_branches;
pub(crate) use runner::clean_up;
pub use runner::{Observer, Pass};
pub use simplify::simplify;
pub use simplify_cfg::bypass_latches;

use crate::{Function, Math, Op, Space, Type};

/// Single passes, for the file tests.
pub mod alone {
    pub use super::awaits::lower_awaits as awaits;
    pub use super::branch_conditions::{make_branches_divergent, propagate as branch_conditions};
    pub use super::dead_code::{compact, remove as dead_code};
    pub use super::division::recognize as division;
    pub use super::fences::infer_fences as fences;
    pub use super::if_conversion::if_convert as if_conversion;
    pub use super::induction::split as induction;
    pub use super::lane_spills::forward as lane_spills;
    pub use super::local_branches::mark as local_branches;
    pub use super::mask_logic::simplify as mask_logic;
    pub use super::masks::make_booleans as masks;
    pub use super::merges::bypass as merges;
    pub use super::narrow::narrow;
    pub use super::pairs::{Selection as PairSelection, join as pairs};
    pub use super::scratch::promote as scratch;
    pub use super::simplify_cfg::simplify as simplify_cfg;
    pub use super::specialize::specialize;
    pub use super::square_roots::recognize as square_roots;
    pub use super::undefined_phis::remove as undefined_phis;
    pub use super::wave_indices::make_uniform as wave_indices;

    /// Folds each instruction once.
    pub fn fold(function: &mut crate::Function) {
        function.rewrite(|expr| crate::fold::simplify(expr.builder, expr.op(), expr.ty(), &expr.args()));
    }
}

/// Each round can follow one more pointer that unoptimised code keeps in scratch.
const MAX_SCRATCH_ROUNDS: usize = 3;

type Pipeline = &'static [(Pass, fn(&mut Function))];

/// Turns integer masks into booleans. These passes find nothing to do on a second run.
const MASK_PASSES: Pipeline = &[
    (Pass::LaneSpills, lane_spills::forward),
    (Pass::UniformPairs, |function| pairs::join(function, pairs::Selection::Uniform)),
    (Pass::Masks, masks::make_booleans),
    (Pass::LocalBranches, local_branches::mark),
];

/// Simplifies what each lane computes. These passes run again whenever more is known about the masks.
const LANE_PASSES: Pipeline = &[
    (Pass::MaskLogic, mask_logic::simplify),
    (Pass::Merges, merges::bypass),
    // Again: a value without its merge may be uniform, and an `Any` of it then only tests its mask.
    (Pass::MaskLogic, mask_logic::simplify),
    // Again: deciding those tests removes branches, which makes more merges needless.
    (Pass::Merges, merges::bypass),
    (Pass::UndefinedPhis, undefined_phis::remove),
    (Pass::Narrow, narrow::narrow),
    (Pass::Pairs, |function| pairs::join(function, pairs::Selection::All)),
    // Again: the sums that the first run joined show which phis and stored dwords are halves of one value.
    (Pass::Pairs, |function| pairs::join(function, pairs::Selection::All)),
    (Pass::Division, division::recognize),
    (Pass::SquareRoots, square_roots::recognize),
];

/// Splits induction variables, so that the strides of addresses in loops can be followed.
pub(crate) const INDUCTION_PASSES: Pipeline = &[
    (Pass::Induction, induction::split),
    // Again: splitting an inner loop's variable can uncover an outer loop's.
    (Pass::Induction, induction::split),
];

/// Takes advantage of the values that have become uniform in a strip.
pub(crate) const STRIP_PASSES: Pipeline =
    &[(Pass::MaskLogic, mask_logic::simplify), (Pass::Induction, induction::split)];

pub(crate) fn run_pipeline(pipeline: Pipeline, function: &mut Function, observer: &mut Observer<'_>) {
    for &(pass, body) in pipeline {
        pass.run_and_clean_up(function, observer, body);
    }
}

/// Runs the passes without which a lifted function does not mean what its machine code does. `counts_loads` says
/// that the target has one counter for loads and stores.
pub fn finish_lifting(function: &mut Function, counts_loads: bool, observer: &mut Observer<'_>) {
    Pass::Awaits.run(function, observer, awaits::lower_awaits);
    Pass::Fences.run(function, observer, |function| fences::infer_fences(function, counts_loads));
}

/// Runs the passes that suit every device on a lifted function. They keep the meaning of a whole wave.
pub fn optimize(function: &mut Function, observer: &mut Observer<'_>) {
    run_shared_passes(function, true, observer);
}

/// As [`optimize`], for a checker, which must see every access to scratch.
pub fn optimize_keeping_scratch(function: &mut Function, observer: &mut Observer<'_>) {
    run_shared_passes(function, false, observer);
}

fn run_shared_passes(function: &mut Function, promotes_scratch: bool, observer: &mut Observer<'_>) {
    debug_assert_eq!(crate::verify(function), Ok(()), "before the first pass");
    Pass::Simplify.run(function, observer, clean_up);
    if promotes_scratch {
        promote_once(function, true, observer);
    }
    run_pipeline(MASK_PASSES, function, observer);
    run_pipeline(LANE_PASSES, function, observer);
    if promotes_scratch {
        promote_scratch(function, true, observer);
    }
}

/// Takes a function whose masks are booleans.
pub(crate) fn promote_scratch(function: &mut Function, sees_spills: bool, observer: &mut Observer<'_>) {
    for _ in 0..MAX_SCRATCH_ROUNDS {
        if !promote_once(function, sees_spills, observer) {
            return;
        }
        run_pipeline(LANE_PASSES, function, observer);
    }
}

fn promote_once(function: &mut Function, sees_spills: bool, observer: &mut Observer<'_>) -> bool {
    function.contains(|op| op.space() == Some(Space::Scratch))
        && Pass::Scratch
            .run_and_clean_up(function, observer, |function| scratch::promote(function, sees_spills))
}

/// Makes a lifted function fit for the interpreter, with only the passes that pay for themselves in a few runs.
pub fn prepare_quickly(function: &mut Function) {
    let observer = &mut |_: &str, _: &Function| ();
    if function.contains(|op| op == Op::Math(Math::DivFixup)) {
        Pass::Division.run(function, observer, division::recognize);
    }
    dead_code::remove(function);
    if function.contains(|op| matches!(op, Op::Math(_))) {
        expand(function, |_, _| false, observer);
        dead_code::remove(function);
    }
}

/// Optimises an optimised function further, for launches whose workgroups all have this size, and whose grids
/// have at most `longest_grid` work-items along each axis.
pub fn specialize(function: &mut Function, block: [u32; 3], longest_grid: u32, observer: &mut Observer<'_>) {
    Pass::Specialize
        .run(function, observer, |function| specialize::specialize(function, block, longest_grid));
    // Without an operation across lanes no branch needs a vote, and strips may then lie along any axis.
    if function.contains(Op::crosses_lanes) {
        Pass::WaveIndices
            .run_and_clean_up(function, observer, |function| wave_indices::make_uniform(function, block));
        Pass::BranchConditions.run_and_clean_up(function, observer, propagate_conditions);
    }
    run_pipeline(LANE_PASSES, function, observer);
}

/// Optimises an optimised function further, for a device on which a branch costs more than a few instructions.
pub fn if_convert(function: &mut Function, observer: &mut Observer<'_>) {
    if Pass::IfConversion.run(function, observer, if_conversion::if_convert) {
        run_pipeline(LANE_PASSES, function, observer);
    }
}

/// Replaces each `Math` operation for which `is_native` is false by simpler operations.
pub fn expand(function: &mut Function, is_native: impl Fn(Math, Type) -> bool, observer: &mut Observer<'_>) {
    Pass::Expand.run(function, observer, |function| expand::expand(function, is_native));
}
