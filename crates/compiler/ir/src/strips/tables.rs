//! Evaluates, for each work-item, the values that depend only on its position in the workgroup.

use super::Plan;
use crate::{Function, Input, Op, Value, evaluate};

pub struct WorkItemTables {
    pub items: usize,
    tables: Vec<Option<Box<[u64]>>>,
}

impl WorkItemTables {
    pub fn new(function: &Function, plan: &Plan, items: usize) -> Self {
        let leaf =
            |inst: &crate::Inst| (0..items as u32).map(|item| leaf(function, plan, inst.op, item)).collect();
        let mut tables = Self { items, tables: function.insts.iter().map(leaf).collect() };
        for value in function.values() {
            tables.tables[value.index()] = tables.compute(function, value);
        }
        tables
    }

    /// The value in each work-item. It is also `None` for a constant, and for a value that was created after the
    /// analysis.
    pub fn of(&self, value: Value) -> Option<&[u64]> {
        self.tables.get(value.index())?.as_deref()
    }

    fn compute(&self, function: &Function, value: Value) -> Option<Box<[u64]>> {
        let inst = &function[value];
        let known = |arg: &Value| self.of(*arg).is_some() || function.constant_of(*arg).is_some();
        if !inst.op.is_arithmetic() || !inst.args.iter().all(known) {
            return None;
        }
        let args: [(Option<&[u64]>, u64); 3] = std::array::from_fn(|index| {
            inst.args
                .get(index)
                .map_or((None, 0), |&arg| (self.of(arg), function.constant_of(arg).unwrap_or(0)))
        });
        let from = function[inst.args[0]].ty;
        let at = |item: usize| args.map(|(table, constant)| table.map_or(constant, |table| table[item]));
        Some((0..self.items).map(|item| evaluate(inst.op, inst.ty, from, at(item))).collect())
    }
}

fn leaf(function: &Function, plan: &Plan, op: Op, item: u32) -> Option<u64> {
    let wave = function.signature.wave_lanes;
    let number = match op {
        Op::Pattern(index) => return Some(function.patterns[index as usize][(item % plan.lanes) as usize]),
        Op::Input(Input::StripStart) => item - item % plan.lanes,
        Op::Input(Input::LaneId) => item % wave,
        Op::Input(Input::WaveId) => item / wave,
        Op::Input(Input::Launched) => (item < plan.block?.iter().product()).into(),
        Op::Input(Input::WorkItemId(axis)) => {
            let [x, y, _] = plan.block?;
            [item % x, item / x % y, item / (x * y)][usize::from(axis)]
        }
        _ => return None,
    };
    Some(number.into())
}
