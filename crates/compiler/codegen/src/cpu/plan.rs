//! Chooses how wide a kernel's strips are, and along which axis they lie, and runs the passes for the CPU.

use coxa_ir::analysis::{DominatorTree, Loops, Pointers, Uniformity};
use coxa_ir::passes::{self, Observer, Pass};
use coxa_ir::strips::{self, Plan};
use coxa_ir::{Function, Math, Op, Space, Value};

use super::{LONGEST_GRID, Options};

/// Rough costs, in instructions on one strip.
const SYNC_COST: u64 = 30;
const SCATTERED_ACCESS_COST: u64 = 16;
/// The number of iterations that every loop is assumed to run.
const TRIP_COUNT: u64 = 8;
/// Loops that are nested deeper than this add no more weight.
const MAX_COUNTED_DEPTH: u32 = 4;
/// The narrowest strip: its ballot must fill a byte.
const MIN_STRIP_LANES: u32 = 8;
/// A kernel counts as mostly broadcasting if one instruction in this many is a broadcast.
const BROADCAST_SHARE: u64 = 8;

/// The function from which code is generated. It may cut the wave in two ways and keep the cheaper, and `observer` sees
/// both.
pub fn in_strips(function: &Function, options: &Options, observer: &mut Observer<'_>) -> Function {
    let mut function = function.clone();
    if options.has_disjoint_pointers {
        function.signature.disjoint = Pointers::of(&function);
    }
    if let Some(block) = options.block {
        passes::specialize(&mut function, block, LONGEST_GRID, observer);
    }
    passes::if_convert(&mut function, observer);
    if function.contains(|op| op == Op::Shuffle) {
        // The lanes that a shuffle reads are known only through plain arithmetic.
        passes::expand(
            &mut function,
            |op, _| !matches!(op, Math::AddWithCarry | Math::SubWithBorrow),
            observer,
        );
    }
    let wave = function.signature.wave_lanes;
    let register_lanes = options.host.register_lanes();
    let plan =
        |lanes: u32| Plan { lanes, register_lanes, block: options.block, in_order: true, transposed: false };
    let cut = |lanes: u32, observer: &mut Observer<'_>| {
        let mut function = function.clone();
        strips::cut(&mut function, &plan(lanes), observer);
        function
    };
    // Two registers for each value hide the latency of dependent operations, and still leave enough registers free.
    let items: u32 = options.block.map_or(wave, |block| block.iter().product());
    let lanes = (2 * register_lanes).min(items.next_power_of_two()).clamp(MIN_STRIP_LANES, wave);
    let mut best = cut(options.strip_lanes.map_or(lanes, |lanes| lanes.min(wave)), observer);
    let cost = Cost::of(&best);
    let is_free = options.strip_lanes.is_none();
    let transposed = Plan { transposed: true, ..plan(lanes) };
    let has_rows = options.block.is_some_and(|[_, y, _]| y > 1);
    if is_free
        && has_rows
        && cost.scattered > 0
        && let Some(other) = strips::cut_transposed(&function, &transposed, observer)
        && Cost::of(&other).scattered < cost.scattered
    {
        best = other;
    } else if is_free && cost.syncs > cost.work {
        best = cut(wave, observer);
    } else if is_free && lanes == wave && BROADCAST_SHARE * cost.exchanged > cost.work {
        // So many broadcasts mean a matrix product, which has more live values than there are pairs of registers.
        best =
            Some(cut(register_lanes, observer)).filter(|narrow| Cost::of(narrow).syncs == 0).unwrap_or(best);
    }
    passes::expand(&mut best, |_, _| false, observer);
    Pass::Simplify.run(&mut best, observer, passes::simplify);
    best
}

#[derive(Default)]
struct Cost {
    work: u64,
    syncs: u64,
    /// The loads of other lanes' values, which `work` includes.
    exchanged: u64,
    scattered: u64,
}

impl Cost {
    fn of(function: &Function) -> Self {
        let depths = Loops::new(function, &DominatorTree::new(function)).depths(function);
        let uniformity = Uniformity::new(function);
        let mut cost = Self::default();
        for value in function.values() {
            let times = TRIP_COUNT.pow(depths[function[value].block.index()].min(MAX_COUNTED_DEPTH));
            cost.exchanged += times
                * u64::from(
                    matches!(function[value].op, Op::Load(access) if access.space == Space::Exchange),
                );
            match function[value].op {
                Op::WaveSync => cost.syncs += times * SYNC_COST,
                _ if is_scattered(function, value) => cost.scattered += times * SCATTERED_ACCESS_COST,
                _ => cost.work += times * u64::from(!uniformity.is_uniform(value)),
            }
        }
        cost.work += cost.scattered;
        cost
    }
}

fn is_scattered(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    inst.op.space() == Some(Space::Global) && {
        let address = &function[inst.args[1]];
        matches!(address.op, Op::Address { .. }) && !function[address.args[2]].op.is_unpinned()
    }
}
