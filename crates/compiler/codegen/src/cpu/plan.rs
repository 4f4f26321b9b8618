//! Chooses how wide a kernel's strips are, and along which axis they lie.

use coxa_ir::analysis::{Flow, Loops, Pointers, Uniformity};
use coxa_ir::passes::{self, Observer, Pass};
use coxa_ir::strips::{self, Plan};
use coxa_ir::{Function, Math, Op, Space, Value};

use super::{LONGEST_GRID, Options};

/// Rough costs, in instructions on one strip.
const MEETING_COST: u64 = 30;
const SCATTERED_ACCESS_COST: u64 = 16;
/// How many times a loop is taken to go round.
const ROUNDS: u64 = 8;
/// A kernel mostly broadcasts if one instruction in this many does.
const BROADCAST_SHARE: u64 = 8;

/// The function from which code is generated.
pub fn in_strips(function: &Function, options: &Options, observer: &mut Observer<'_>) -> Function {
    let mut function = function.clone();
    if options.has_pointers_apart {
        function.signature.apart = Pointers::of(&function);
    }
    if let Some(block) = options.block {
        passes::specialize(&mut function, block, LONGEST_GRID, observer);
    }
    passes::flatten(&mut function, observer);
    if function.contains(|op| op == Op::Shuffle) {
        // The lanes that a shuffle reads are known only through plain arithmetic.
        passes::expand_observed(
            &mut function,
            |op, _| !matches!(op, Math::AddWithCarry | Math::SubWithBorrow),
            observer,
        );
    }
    let (wave, register_lanes) = (function.signature.wave_lanes, options.host.register_lanes());
    let plan =
        |lanes: u32| Plan { lanes, register_lanes, block: options.block, in_order: true, transposed: false };
    let cut = |lanes: u32, observer: &mut Observer<'_>| {
        let mut function = function.clone();
        strips::cut(&mut function, &plan(lanes), observer);
        function
    };
    // Two registers hide the latency of a chain of operations, and leave enough for the rest.
    let items: u32 = options.block.map_or(wave, |block| block.iter().product());
    let lanes = (2 * register_lanes).min(items.next_power_of_two()).clamp(8, wave);
    let mut best = cut(options.strip_lanes.map_or(lanes, |lanes| lanes.min(wave)), observer);
    let (cost, is_free) = (Cost::of(&best), options.strip_lanes.is_none());
    let transposed = Plan { transposed: true, ..plan(lanes) };
    let has_rows = options.block.is_some_and(|[_, y, _]| y > 1);
    if is_free
        && has_rows
        && cost.scattered > 0
        && let Some(other) = strips::cut_transposed(&function, &transposed, observer)
        && Cost::of(&other).scattered < cost.scattered
    {
        best = other;
    } else if is_free && cost.meetings > cost.work {
        best = cut(wave, observer);
    } else if is_free && lanes == wave && BROADCAST_SHARE * cost.exchanged > cost.work {
        // So many broadcasts mean a matrix product, which has more live values than there are pairs of registers.
        best = Some(cut(register_lanes, observer))
            .filter(|narrow| Cost::of(narrow).meetings == 0)
            .unwrap_or(best);
    }
    passes::expand_observed(&mut best, |_, _| false, observer);
    Pass::Simplify.run(&mut best, observer, passes::simplify);
    best
}

#[derive(Default)]
struct Cost {
    work: u64,
    meetings: u64,
    /// The loads of other lanes' values, which `work` includes.
    exchanged: u64,
    scattered: u64,
}

impl Cost {
    fn of(function: &Function) -> Self {
        let depths = Loops::new(function, &Flow::new(function)).depths(function);
        let uniformity = Uniformity::new(function);
        let mut cost = Self::default();
        for value in function.values() {
            let times = ROUNDS.pow(depths[function[value].block.index()].min(4));
            cost.exchanged += times
                * u64::from(
                    matches!(function[value].op, Op::Load(access) if access.space == Space::Exchange),
                );
            match function[value].op {
                Op::Meet => cost.meetings += times * MEETING_COST,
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
        matches!(address.op, Op::Address { .. }) && !function[address.args[2]].op.is_floating()
    }
}
