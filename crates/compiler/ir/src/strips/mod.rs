//! Cuts a wave into strips of consecutive lanes, which run by themselves between the points where they meet.
//!
//! Afterwards "uniform" means the same across a strip, and `Ballot`, `LaneBit`, `Any`, `ReadLane` and
//! `Shuffle` see the strip's lanes alone. `FirstLane`, `WriteLane` and the work-item inputs are gone.

mod addresses;
mod affine;
mod alias;
mod conflicts;
mod exchange;
mod lockstep;
mod meetings;
mod tables;
mod votes;
mod waits;
mod work_items;

use crate::passes::{self, Observer, Pass};
use crate::{Coherence, Function, Input, Op, Space, Value};

pub(crate) use exchange::lower_cross_lane;
pub(crate) use meetings::{Hold, arrange as arrange_meetings};
pub(crate) use tables::Tables;
pub(crate) use waits::insert_yields;
pub use waits::{lock_attempts, polls};

/// Single passes, for the file tests.
pub mod alone {
    pub use super::addresses::annotate as addresses;
    pub use super::affine::rewrite as affine;
    pub use super::exchange::lower as exchange;
    pub use super::meetings::{Hold, arrange as meetings};
    pub use super::waits::insert_yields as waits;
    pub use super::work_items::lower as work_items;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// A power of two, at most a wave. [`cut`] needs at least 8.
    pub lanes: u32,
    /// How many lanes one of the host's registers holds.
    pub register_lanes: u32,
    /// The size of every workgroup, if the function is specialised to one.
    pub block: Option<[u32; 3]>,
    /// Whether a wave's strips run one after another in ascending order, between meeting points.
    pub in_order: bool,
    /// Whether work-items are numbered along y first. Only [`cut_transposed`] takes that.
    pub transposed: bool,
}

/// Shorter rows than this are left to gathers.
const MIN_ROW_LANES: u32 = 4;
/// How long a chain of dependent loads may be found to be uniform.
const MAX_AFFINE_ROUNDS: usize = 4;

impl Plan {
    /// How many rows of the workgroup one strip holds.
    fn rows(&self) -> u32 {
        let width = self.block.map_or(0, |block| block[usize::from(self.transposed)]);
        if width >= MIN_ROW_LANES && self.lanes.is_multiple_of(width) { self.lanes / width } else { 1 }
    }

    /// The most work-items in a workgroup, rounded up to a multiple of `unit`.
    fn items(&self, unit: u32) -> usize {
        self.block.map_or(1024, |block| block.iter().product::<u32>()).next_multiple_of(unit) as usize
    }
}

/// As [`cut`], for a plan that changes which work-items share a strip.
///
/// It declines one that looks at its lanes or synchronises, and one whose accesses barriers cannot simply order.
pub fn cut_transposed(function: &Function, plan: &Plan, observer: &mut Observer<'_>) -> Option<Function> {
    let sees_lanes = |value: Value| match function[value].op {
        Op::Load(access) | Op::Store(access) => {
            access.space == Space::Lds || access.coherence == Coherence::Volatile
        }
        Op::Input(input) => matches!(input, Input::LaneId | Input::WaveId),
        Op::Any | Op::Ballot | Op::LaneBit | Op::FirstLane | Op::ReadLane | Op::WriteLane | Op::Shuffle => {
            true
        }
        op => op.suspends() || matches!(op, Op::Atomic(..) | Op::Fence(_) | Op::Release(_)),
    };
    let sees_its_wave =
        |value: Value| sees_lanes(value) || function[value].args.iter().any(|&arg| sees_lanes(arg));
    if function.values().any(sees_its_wave) || waits::may_wait(function) {
        return None;
    }
    let mut function = function.clone();
    let is_ordered = Pass::OrderByBarriers
        .run(&mut function, observer, |function| meetings::order_by_barriers(function, plan));
    is_ordered.then(|| {
        cut(&mut function, plan, observer);
        function
    })
}

/// Takes an optimised function.
pub fn cut(function: &mut Function, plan: &Plan, observer: &mut Observer<'_>) {
    Pass::Yields.run(function, observer, insert_yields);
    passes::run_pipeline(passes::INDUCTION_PASSES, function, observer);
    exchange::lower(function, plan, observer);
    Pass::WorkItems.run_and_clean_up(function, observer, |function| work_items::lower(function, plan));
    // A load from a uniform address is uniform, which can make further addresses uniform.
    for _ in 0..MAX_AFFINE_ROUNDS {
        let changed = Pass::Affine.run_and_clean_up(function, observer, affine::rewrite);
        passes::run_pipeline(passes::STRIP_PASSES, function, observer);
        if !changed {
            break;
        }
    }
    Pass::BranchConditions.run_and_clean_up(function, observer, passes::settle_conditions);
    Pass::Addresses
        .run_and_clean_up(function, observer, |function| addresses::annotate(function, plan.rows()));
}
