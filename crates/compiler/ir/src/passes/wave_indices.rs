//! Makes uniform each value that depends only on a work-item's position, and is the same throughout every wave. An
//! example is `threadIdx.y`, in a block whose rows are whole waves. A branch on it then needs no vote.
//!
//! The proof is exhaustive: the value is evaluated for every work-item of the block. It is then computed again for the
//! wave's first work-item, from `WaveId`.
//!
//! It declines a block whose last wave has padding lanes.

use rustc_hash::FxHashMap;

use crate::analysis::Uniformity;
use crate::strips::{Plan, WorkItemTables};
use crate::{Expr, Function, Input, KnownBits, Op, Type, Value};

pub fn make_uniform(function: &mut Function, block: [u32; 3]) {
    let wave = function.signature.wave_lanes;
    let items: u32 = block.iter().product();
    if !items.is_multiple_of(wave) {
        return;
    }
    let wave_id = function.unpinned(Op::Input(Input::WaveId), Type::I32);
    function[wave_id].known_bits = KnownBits::up_to(u64::from(items / wave) - 1, 0);
    function.substitute(|input| {
        let Op::Input(Input::WorkItemId(axis)) = input.op() else { return None };
        let row: u32 = block[..usize::from(axis)].iter().product();
        row.is_multiple_of(wave).then(|| in_first_lane(input, block))
    });
    super::simplify(function);

    let plan =
        Plan { lanes: wave, register_lanes: wave, block: Some(block), in_order: true, transposed: false };
    let tables = WorkItemTables::new(function, &plan, items as usize);
    let uniformity = Uniformity::new(function);
    let mut first_lanes: FxHashMap<Value, Value> = FxHashMap::default();
    function.rewrite(|expr| {
        let table = tables.of(expr.value).filter(|_| !uniformity.is_uniform(expr.value))?;
        let mut args = expr.args();
        for arg in &mut args {
            let known = first_lanes.get(&arg.value);
            *arg = known.map_or_else(|| in_first_lane(*arg, block), |&first| expr.builder.expr(first));
        }
        let first = expr.builder.emit(expr.op(), expr.ty(), &args);
        first_lanes.insert(expr.value, first.value);
        table.chunks(wave as usize).all(|lanes| lanes.iter().all(|&lane| lane == lanes[0])).then_some(first)
    });
}

/// For an input or a uniform value.
fn in_first_lane(value: Expr<'_>, block: [u32; 3]) -> Expr<'_> {
    let builder = value.builder;
    match value.op() {
        Op::Input(Input::LaneId) => builder.u32(0),
        Op::Input(Input::Launched) => builder.bool(true),
        Op::Input(Input::WorkItemId(axis)) => {
            let wave = builder.function().signature.wave_lanes;
            let size = block[usize::from(axis)];
            let row: u32 = block[..usize::from(axis)].iter().product();
            let rows = (builder.input(Input::WaveId) * wave).div_unsigned(row);
            // The minimum does not change the value, but gives it a known range.
            if size.is_power_of_two() {
                rows & (size - 1)
            } else {
                (rows - rows.div_unsigned(size) * size).min_unsigned(size - 1)
            }
        }
        _ => value,
    }
}
