//! Turns a wave into the threads of a GPU, which branch independently between wave sync points.
//!
//! A thread is a strip of one lane that runs in no particular order, so it needs the sync points that [`strips`] would.
//! Between them, each branch is on the thread's own lanes or is the same for the whole wave.
//!
//! The result is at [`Stage::Threads`](crate::Stage), or stays at `Synced` if each thread holds two lanes. `Ballot`,
//! `ReadLane` and `Shuffle` see the whole wave, and all its threads reach them together. All its threads also reach
//! each `WaveSync` together, unless the hardware runs them in lockstep.

mod accumulators;
mod alignment;
mod batches;
mod exit_values;
mod redundant_fences;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{Uses, racing_lds_accesses, register_pressure};
use crate::passes::{self, Observer, Pass};
use crate::strips::{self, Plan, Scheduling, WorkItemTables};
use crate::{Coherence, Compare, Function, Input, MAX_WORKGROUP_SIZE, Math, Op, Space, Type, Unary, Value};

pub(crate) use alignment::argument;
pub use alignment::{Alignments, base_arguments, launch_data_offset};

/// Single passes, for the file tests.
pub mod alone {
    pub use super::accumulators::keep_layouts as accumulators;
    pub use super::batches::unroll as batches;
    pub use super::exit_values::prefer_counters as exit_values;
    pub use super::redundant_fences::remove as redundant_fences;
    pub use crate::passes::unrolling::unroll_over_scratch as unrolling;

    pub fn crossing_values(function: &crate::Function) -> rustc_hash::FxHashSet<crate::Value> {
        super::crossing_values(function)
    }
}

/// Above this, a thread has too few registers for two lanes.
const MAX_DOUBLED_PRESSURE: u32 = 64;
/// Each such wave needs a barrier of its own, and a block has this many besides the one for all.
const MAX_SPLIT_WAVES: u32 = 15;

/// A function that is ready for a GPU's code generator.
pub struct Threads {
    pub function: Function,
    /// The lanes in each thread. If it is 2, a thread holds one lane from each half of its wave.
    pub lanes: u32,
    /// Whether a wave's threads exchange values or wait for each other. If so they must all run, even those with no
    /// work-item.
    pub needs_whole_wave: bool,
    /// Whether a wave is two warps that wait for each other. A `Ballot` then only says whether it is zero.
    pub spans_two_warps: bool,
    /// As [`register_pressure`] gives it.
    pub pressure: u32,
    /// For a shuffle between two-lane threads, the half of the wave that each half reads, where that is known.
    pub source_halves: FxHashMap<Value, [Option<usize>; 2]>,
    racing: FxHashSet<Value>,
}

impl Threads {
    /// Whether LLVM must keep an access as it is, and in its order. An atomic load or store in LDS looks like a plain
    /// one, so this includes all that may race.
    pub fn is_volatile(&self, access: Value) -> bool {
        let op = self.function[access].op;
        matches!(op, Op::Load(how) | Op::Store(how) if how.coherence == Coherence::Volatile)
            || self.racing.contains(&access)
    }
}

#[derive(Clone, Copy)]
pub struct Hardware {
    /// How many threads run together.
    pub warp: u32,
    /// On an AMD GPU, a warp's threads run in lockstep and cannot wait for each other, and the approximate instructions
    /// are those that the code expects.
    pub is_amd: bool,
    /// Whether it has an instruction for an operation.
    pub has: fn(Math, Type) -> bool,
}

/// Takes a function at [`Stage::Wave`](crate::Stage).
pub fn prepare(
    mut function: Function,
    block: Option<[u32; 3]>,
    hardware: Hardware,
    observer: &mut Observer<'_>,
) -> Threads {
    if let Some(block) = block {
        passes::specialize(&mut function, block, u32::MAX, observer);
    }
    if !hardware.is_amd
        && function.contains(|op| op.space() == Some(Space::Scratch))
        && Pass::Unrolling.run(&mut function, observer, passes::unrolling::unroll_over_scratch)
    {
        passes::promote_scratch(&mut function, false, observer);
    }
    if function.contains(|op| matches!(op, Op::Relayout(_))) {
        Pass::Accumulators.run_and_clean_up(&mut function, observer, accumulators::keep_layouts);
    }
    let plan = Plan { lanes: 1, register_lanes: 1, block, in_order: false, transposed: false };
    let wave = function.signature.wave_lanes;
    Pass::Yields.run(&mut function, observer, strips::insert_yields);
    Pass::CrossLane.run(&mut function, observer, strips::lower_cross_lane);
    let scheduling = if hardware.is_amd { Scheduling::Lockstep } else { Scheduling::Threads };
    let needs_whole_wave = Pass::SyncPoints.run(&mut function, observer, |function| {
        strips::insert_sync_points(function, &plan, scheduling, &crossing_values)
    });
    Pass::RedundantFences.run(&mut function, observer, redundant_fences::remove);
    let pressure = register_pressure(&function);
    let spans_two_warps = needs_whole_wave
        && wave > hardware.warp
        && !hardware.is_amd
        && pressure > MAX_DOUBLED_PRESSURE
        && block.is_some_and(|block| block.iter().product::<u32>() <= MAX_SPLIT_WAVES * wave)
        && only_votes(&function);
    let lanes = if needs_whole_wave && !spans_two_warps { wave.div_ceil(hardware.warp) } else { 1 };
    if !needs_whole_wave {
        Pass::AllLaunched.run(&mut function, observer, assume_all_launched);
    }
    if !hardware.is_amd {
        Pass::ExactReciprocals.run(&mut function, observer, make_reciprocals_exact);
    }
    passes::expand(&mut function, hardware.has, observer);
    Pass::Simplify.run(&mut function, observer, passes::clean_up);
    if lanes == 1 {
        let relies_on_lockstep = !needs_whole_wave && function.contains(|op| op == Op::WaveSync);
        passes::make_branches_divergent(&mut function, relies_on_lockstep, observer);
        Pass::ExitValues.run(&mut function, observer, exit_values::prefer_counters);
        if !hardware.is_amd {
            Pass::Batches.run(&mut function, observer, batches::unroll);
        }
    }
    let source_halves = if lanes == 2 { source_halves(&function, &plan) } else { FxHashMap::default() };
    Threads {
        racing: racing_lds_accesses(&function),
        function,
        lanes,
        needs_whole_wave,
        spans_two_warps,
        pressure,
        source_halves,
    }
}

/// Whether all that its lanes ask of each other is if any is in a mask.
fn only_votes(function: &Function) -> bool {
    let uses = Uses::new(function);
    let is_test = |&user: &Value| {
        matches!(function[user].op, Op::Compare(Compare::Equal | Compare::NotEqual))
            && function.constant_of(function[user].args[1]) == Some(0)
    };
    crossing_values(function)
        .into_iter()
        .all(|value| function[value].op == Op::Ballot && uses.of(value).iter().all(is_test))
}

/// Where threads never wait for each other, no thread runs for a lane that has no work-item.
fn assume_all_launched(function: &mut Function) {
    function.substitute(|input| (input.op() == Op::Input(Input::Launched)).then(|| input.builder.bool(true)));
}

/// Integer division takes the reciprocal of a converted integer, and goes wrong if that is ever too large. So another
/// vendor's approximation will not do.
fn make_reciprocals_exact(function: &mut Function) {
    function.rewrite(|expr| {
        let of_integer =
            || matches!(expr.arg(0).op(), Op::Unary(Unary::SignedToFloat | Unary::UnsignedToFloat));
        (expr.op() == Op::Math(Math::Reciprocal) && of_integer())
            .then(|| expr.builder.float(expr.ty(), 1.0).fdiv(expr.arg(0)))
    });
}

fn crossing_values(function: &Function) -> FxHashSet<Value> {
    let crosses = |&value: &Value| function[value].op.crosses_lanes() && function[value].op != Op::LaneBit;
    function.values().filter(crosses).collect()
}

fn source_halves(function: &Function, plan: &Plan) -> FxHashMap<Value, [Option<usize>; 2]> {
    let shuffles: Vec<Value> = function.values().filter(|&value| function[value].op == Op::Shuffle).collect();
    if shuffles.is_empty() {
        return FxHashMap::default();
    }
    let items =
        plan.block.map_or(MAX_WORKGROUP_SIZE, |block| block.iter().product::<u32>()).next_multiple_of(64);
    let tables = WorkItemTables::new(function, plan, items as usize);
    let halves = |shuffle: Value| {
        let table = tables.of(function[shuffle].args[1])?;
        let of_half = |half: usize| {
            let mut sources =
                table.chunks(32).skip(half).step_by(2).flatten().map(|&lane| lane as usize / 32 % 2);
            sources.next().filter(|&first| sources.all(|other| other == first))
        };
        Some((shuffle, [0, 1].map(of_half)))
    };
    shuffles.into_iter().filter_map(halves).collect()
}
