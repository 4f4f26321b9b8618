//! The names of the passes, and the one way to run one.

use super::{dead_code, simplify};
use crate::{Function, verify};

/// Is called after each pass, with the pass's name and the function as the pass left it.
pub type Observer<'o> = dyn FnMut(&str, &Function) + 'o;

macro_rules! passes {
    ($($variant:ident = $name:literal,)*) => {
        /// A step of a pipeline. `docs/ir.md` says what each does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pass { $($variant,)* }

        impl Pass {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

passes! {
    Awaits = "awaits",
    Fences = "fences",
    Simplify = "simplify",
    Scratch = "scratch",
    LaneSpills = "lane_spills",
    UniformPairs = "uniform_pairs",
    Masks = "masks",
    LocalBranches = "local_branches",
    MaskLogic = "mask_logic",
    Merges = "merges",
    UndefinedPhis = "undefined_phis",
    Narrow = "narrow",
    Pairs = "pairs",
    Division = "division",
    SquareRoots = "square_roots",
    Arguments = "arguments",
    Specialize = "specialize",
    WaveIndices = "wave_indices",
    IfConversion = "if_conversion",
    Expand = "expand",
    OrderByBarriers = "order_by_barriers",
    Pacing = "pacing",
    Yields = "yields",
    Induction = "induction",
    CrossLane = "cross_lane",
    SyncPoints = "sync_points",
    Exchange = "exchange",
    Interleaving = "interleaving",
    WorkItems = "work_items",
    Affine = "affine",
    LaneTests = "lane_tests",
    InvariantBranches = "invariant_branches",
    BranchConditions = "branch_conditions",
    EarlyExits = "early_exits",
    Fusion = "fusion",
    Forwarding = "forwarding",
    ConstantMasks = "constant_masks",
    DotPairs = "dot_pairs",
    Chains = "chains",
    Addresses = "addresses",
    Unrolling = "unrolling",
    Accumulators = "accumulators",
    RedundantFences = "redundant_fences",
    AllLaunched = "all_launched",
    ExactReciprocals = "exact_reciprocals",
    DivergentBranches = "divergent_branches",
    ExitValues = "exit_values",
    Counters = "counters",
    Batches = "batches",
}

impl Pass {
    /// Runs `body` as this pass, verifies the result in a debug build, and shows it to `observer`.
    pub fn run<T>(
        self,
        function: &mut Function,
        observer: &mut Observer<'_>,
        body: impl FnOnce(&mut Function) -> T,
    ) -> T {
        let result = body(function);
        self.assert_valid(function);
        observer(self.name(), function);
        result
    }

    /// As [`Self::run`], for a pass that leaves dead or foldable code: [`clean_up`] runs as its last step.
    pub(crate) fn run_and_clean_up<T>(
        self,
        function: &mut Function,
        observer: &mut Observer<'_>,
        body: impl FnOnce(&mut Function) -> T,
    ) -> T {
        self.run(function, observer, |function| {
            let result = body(function);
            // Cleaning up could delete the evidence of a mistake.
            self.assert_valid(function);
            clean_up(function);
            result
        })
    }

    fn assert_valid(self, function: &Function) {
        debug_assert_eq!(verify(function), Ok(()), "after the pass `{}`", self.name());
    }
}

/// Simplifies the function, and renumbers its values in program order.
pub(crate) fn clean_up(function: &mut Function) {
    simplify(function);
    dead_code::compact(function);
}
