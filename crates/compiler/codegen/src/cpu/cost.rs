//! Guesses at how long a function takes once it is cut into strips. The unit is a simple instruction on one register.

use coxa_ir::analysis::{DominatorTree, Loop, Loops, Uniformity};
use coxa_ir::{Binary, Function, Op, Space, Type, Unary, Value};

const SYNC: u64 = 60;
/// For each lane of a gather of dwords. Other widths, and scatters, cost twice as much.
const GATHERED_LANE: u64 = 4;
/// The number of iterations that every loop is assumed to run.
const TRIP_COUNT: u64 = 8;
/// And a loop that runs until the last of its lanes leaves.
const DIVERGENT_TRIP_COUNT: u64 = 12;
/// Loops that are nested deeper than this add no more weight.
const MAX_COUNTED_DEPTH: usize = 4;

/// For one strip.
#[derive(Default)]
pub struct Cost {
    pub work: u64,
    pub syncs: u64,
    /// The loads of other lanes' values, which `work` includes.
    pub exchanged: u64,
    /// The accesses whose lanes go their own ways, which `work` includes.
    pub gathered: u64,
    /// Those of them that are in global memory.
    pub gathered_globally: u64,
    pub has_divergent_loop: bool,
    /// The most registers that a loop carries from one iteration to the next.
    pub carried_registers: u64,
}

impl Cost {
    pub fn of(function: &Function, register_lanes: u32) -> Self {
        let uniformity = Uniformity::new(function);
        let registers = |value: Value| match function[value].ty {
            _ if uniformity.is_uniform(value) => 0,
            ty => u64::from(function.lanes.div_ceil(register_lanes)) << u32::from(ty == Type::I64),
        };
        let mut cost = Self::default();
        let mut trip_counts = vec![Vec::new(); function.blocks.len()];
        for each in Loops::new(function, &DominatorTree::new(function)).0 {
            let is_divergent = diverges(function, &each);
            let trips = if is_divergent { DIVERGENT_TRIP_COUNT } else { TRIP_COUNT };
            each.blocks.iter().for_each(|block| trip_counts[block.index()].push(trips));
            cost.has_divergent_loop |= is_divergent;
            let carried = function[each.header].phis.iter().map(|&phi| registers(phi)).sum();
            cost.carried_registers = cost.carried_registers.max(carried);
        }
        for value in function.values() {
            let inst = &function[value];
            let times: u64 = trip_counts[inst.block.index()].iter().take(MAX_COUNTED_DEPTH).product();
            match inst.op {
                Op::WaveSync => cost.syncs += times * SYNC,
                Op::Phi | Op::Part(_) | Op::Address { .. } => {}
                // Scalar code does these in its loads and addresses.
                Op::Unary(Unary::ZeroExtend | Unary::SignExtend | Unary::Truncate) if function.lanes == 1 => {
                }
                Op::Binary(Binary::Add | Binary::ShiftLeft)
                    if function.lanes == 1 && inst.ty == Type::I64 => {}
                op if is_gathered(function, &uniformity, value) => {
                    let is_simple =
                        matches!(op, Op::Load(_)) && (4..=8).contains(&function.access_bytes(value));
                    let gather = (times * GATHERED_LANE * u64::from(function.lanes)) << u32::from(!is_simple);
                    cost.gathered += gather;
                    cost.gathered_globally += if op.space() == Some(Space::Global) { gather } else { 0 };
                }
                op => {
                    // Scalar units do a strip's uniform work beside its vector work.
                    let work = times * registers(value).max(u64::from(function.lanes == 1));
                    cost.work += work;
                    cost.exchanged +=
                        if matches!(op, Op::Load(how) if how.space == Space::Exchange) { work } else { 0 };
                }
            }
        }
        cost.work += cost.gathered;
        cost
    }
}

fn diverges(function: &Function, candidate: &Loop) -> bool {
    let conditions = candidate.exiting(function).filter_map(|block| function[block].terminator.condition());
    conditions.into_iter().any(|condition| function[condition].op == Op::Any)
}

fn is_gathered(function: &Function, uniformity: &Uniformity, value: Value) -> bool {
    let inst = &function[value];
    inst.op.space().is_some_and(|space| space != Space::Exchange) && !uniformity.is_uniform(inst.args[1]) && {
        let address = &function[inst.args[1]];
        !matches!(address.op, Op::Address { .. }) || !function[address.args[2]].op.is_unpinned()
    }
}
