//! Chooses how wide a kernel's strips are, and along which axis they lie, and runs the passes for the CPU.
//!
//! A cost model makes the first choice. It cannot see trip counts or cache misses, so it also names the widths that
//! might be faster, for the executor to time.

use coxa_ir::analysis::Pointers;
use coxa_ir::passes::{self, Observer, Pass};
use coxa_ir::strips::{self, Plan};
use coxa_ir::{Function, Math, Op};

use super::cost::Cost;
use super::{LONGEST_GRID, Options, Simd, bytes};

/// The narrowest strip of more than one lane: its ballot must fill a byte.
const MIN_STRIP_LANES: u32 = 8;
/// A kernel counts as mostly broadcasting if one instruction in this many is a broadcast.
const BROADCAST_SHARE: u64 = 8;
/// Scalar code is considered if one part in this many of the work is gathers.
const GATHER_SHARE: u64 = 4;
/// In hundredths of the vector code's cost, the most at which scalar code is chosen, and at which it is timed.
const SCALAR_CHOSEN: u64 = 70;
const SCALAR_TIMED: u64 = 250;
/// A loop that carries more registers than this may be faster in narrow strips. With four times as many, it is.
const CARRIED_REGISTERS: u64 = 14;

/// The function from which code is generated, and the other widths that are worth timing, with the likeliest first. It
/// may cut the wave in several ways and keep the cheapest, and `observer` sees them all.
pub fn in_strips(
    function: &Function,
    options: &Options,
    observer: &mut Observer<'_>,
) -> (Function, Vec<u32>) {
    let mut function = function.clone();
    if options.has_disjoint_pointers {
        function.signature.disjoint = Pointers::of(&function);
    }
    if let Some(known) = &options.known {
        Pass::Arguments.run(&mut function, observer, |function| passes::arguments::assume(function, known));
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
    let mut planner = Planner { function: &function, options, observer };
    let (mut best, rivals) = match options.strip_lanes {
        Some(1) => (planner.scalar().unwrap_or_else(|| planner.vector(MIN_STRIP_LANES).0), Vec::new()),
        Some(lanes) => (planner.vector(lanes).0, Vec::new()),
        None => planner.cheapest(),
    };
    if let Some(block) = options.block.filter(|_| options.known.is_some()) {
        let items: u32 = block.iter().product();
        let unit =
            if best.contains(|op| op == Op::WaveSync) { best.signature.wave_lanes } else { best.lanes };
        let strips = items.next_multiple_of(unit) / best.lanes;
        Pass::Fusion.run(&mut best, observer, |function| strips::fuse(function, strips));
    }
    if best.is_fused {
        Pass::Forwarding.run(&mut best, observer, strips::forward);
        Pass::ConstantMasks.run(&mut best, observer, strips::remove_constant_masks);
    }
    let is_vector = best.lanes > 1;
    passes::expand(
        &mut best,
        |op, _| {
            is_vector
                && (bytes::is_dot(op)
                    || matches!(op, Math::HalfFma | Math::PickBytes) && options.host.simd > Simd::Sse)
        },
        observer,
    );
    if best.contains(|op| matches!(op, Op::Math(_))) {
        Pass::DotPairs.run(&mut best, observer, strips::join_dots);
    }
    Pass::Simplify.run(&mut best, observer, |function| {
        passes::simplify(function);
        passes::bypass_latches(function);
    });
    if !is_vector {
        Pass::Counters.run(&mut best, observer, strips::merge_counters);
    } else {
        let sums_that_fit = (options.host.registers() * options.host.register_lanes() / best.lanes) as usize;
        Pass::Chains.run(&mut best, observer, |function| strips::order_chains(function, sums_that_fit));
    }
    (best, rivals)
}

struct Planner<'p, 'o> {
    function: &'p Function,
    options: &'p Options,
    observer: &'p mut Observer<'o>,
}

impl Planner<'_, '_> {
    fn cheapest(&mut self) -> (Function, Vec<u32>) {
        let wave = self.function.signature.wave_lanes;
        let register = self.options.host.register_lanes();
        let items: u32 = self.options.block.map_or(wave, |block| block.iter().product());
        let width = |registers: u32| {
            (registers * register).min(items.next_power_of_two()).clamp(MIN_STRIP_LANES, wave)
        };
        // Two registers for each value hide the latency of dependent operations, and still leave enough registers free.
        let (mut best, cost) = self.vector(width(2));
        let mut rivals = vec![width(2)];
        // So many broadcasts mean a matrix product, which has more live values than there are pairs of registers.
        let is_product = width(2) == wave && BROADCAST_SHARE * cost.exchanged > cost.work;
        if cost.syncs > cost.work {
            best = self.vector(wave).0;
        } else if is_product || cost.carried_registers > 4 * CARRIED_REGISTERS {
            let (narrow, narrow_cost) = self.vector(width(1));
            best = if narrow_cost.syncs <= cost.syncs { narrow } else { best };
        }
        if (cost.has_divergent_loop || GATHER_SHARE * cost.gathered > cost.work)
            && let Some(scalar) = self.scalar()
        {
            let Cost { work, syncs, .. } = Cost::of(&scalar, register);
            let share = 100 * u64::from(width(2)) * (work + syncs) / (cost.work + cost.syncs).max(1);
            if share <= SCALAR_CHOSEN {
                best = scalar;
            } else if share <= SCALAR_TIMED {
                rivals.push(1);
            }
        }
        rivals.extend((cost.carried_registers > CARRIED_REGISTERS).then_some(width(1)));
        rivals.extend((cost.carried_registers <= 4 * CARRIED_REGISTERS).then_some(width(4)));
        rivals.extend((cost.syncs > 0).then_some(wave));
        let mut seen = vec![best.lanes];
        rivals.retain(|lanes| {
            !seen.contains(lanes) && {
                seen.push(*lanes);
                true
            }
        });
        (best, rivals)
    }

    fn plan(&self, lanes: u32) -> Plan {
        let register_lanes = self.options.host.register_lanes();
        Plan { lanes, register_lanes, block: self.options.block, in_order: true, transposed: false }
    }

    fn scalar(&mut self) -> Option<Function> {
        strips::cut_into_lanes(self.function, &self.plan(1), self.observer)
    }

    /// Along whichever axis needs fewer gathers.
    fn vector(&mut self, lanes: u32) -> (Function, Cost) {
        let plan = self.plan(lanes.min(self.function.signature.wave_lanes));
        let priced = |function: Function| {
            let cost = Cost::of(&function, plan.register_lanes);
            (function, cost)
        };
        let mut function = self.function.clone();
        strips::cut(&mut function, &plan, self.observer);
        let along_x = priced(function);
        let gathered = along_x.1.gathered_globally;
        let may_turn = gathered > 0 && !self.options.keeps_waves && plan.block.is_some_and(|[_, y, _]| y > 1);
        may_turn
            .then(|| strips::cut_transposed(self.function, &Plan { transposed: true, ..plan }, self.observer))
            .flatten()
            .map(priced)
            .filter(|(_, cost)| cost.gathered_globally < gathered)
            .unwrap_or(along_x)
    }
}
