//! Alias analysis between strips: whether two accesses can touch the same byte from different strips of one wave.
//!
//! An address is split into a table, with an offset for each work-item, and a sum of other terms. Only its low 32 bits
//! are used, since addresses that differ there are different. A term cancels if it is the same in all lanes and has not
//! changed between the two accesses. For any other term, only its known bits count.
//!
//! The accesses cannot overlap if no distance between their tables lies in the range that the remaining terms can
//! reach. Nor can they if no distance matches in the low bits that those terms leave unchanged.
//!
//! It assumes an overlap if it cannot work out the tables, as for a block of unknown size, or if it exceeds its budget.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Plan;
use super::tables::WorkItemTables;
use crate::analysis::{DominatorTree, Uniformity};
use crate::{Binary, Block, Function, KnownBits, Op, Space, Type, Unary, Value};

const MAX_DEPTH: u32 = 10;
/// How many instructions a loop's step may take.
const MAX_STEP_DEPTH: u32 = 6;
/// After this many pairs of tables, each new pair is assumed to overlap. This keeps the time nearly linear.
const MAX_TABLE_PAIRS: usize = 2000;

struct Address {
    /// The index of its table of offsets from the first work-item's address.
    table: usize,
    constant: u32,
    terms: Vec<(Term, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Term {
    value: Value,
    /// If true, `value` is a loop's phi, and the term is how far the phi has moved from its start.
    is_drift: bool,
    is_same_in_wave: bool,
    known_bits: KnownBits,
}

pub struct Aliases<'f> {
    function: &'f Function,
    plan: Plan,
    tables: WorkItemTables,
    same_in_wave: Vec<bool>,
    /// For each boolean, the lanes in which it may be true in some wave.
    lanes: Vec<u64>,
    loop_depths: Vec<u32>,
    addresses: FxHashMap<Value, Rc<Address>>,
    distinct_tables: Vec<Vec<u32>>,
    /// For two tables, the sorted distances between their entries for lanes that could race.
    distances: FxHashMap<(usize, usize), Vec<i64>>,
}

impl<'f> Aliases<'f> {
    pub fn new(
        function: &'f Function,
        dominators: &DominatorTree,
        loop_depths: Vec<u32>,
        plan: &Plan,
    ) -> Self {
        let tables = WorkItemTables::new(function, plan, plan.items(function.signature.wave_lanes));
        Self {
            function,
            plan: *plan,
            same_in_wave: same_in_wave(function, dominators, &tables),
            lanes: possible_lanes(function, dominators, &tables),
            tables,
            loop_depths,
            addresses: FxHashMap::default(),
            distinct_tables: Vec::new(),
            distances: FxHashMap::default(),
        }
    }

    pub fn loop_depth(&self, block: Block) -> u32 {
        self.loop_depths[block.index()]
    }

    pub fn is_same_in_wave(&self, value: Value) -> bool {
        self.same_in_wave[value.index()]
    }

    /// Whether their masks allow a strip to make `later` before another has made `earlier`.
    pub fn may_be_in_two_strips(&self, earlier: Value, later: Value) -> bool {
        let [first, second] =
            [earlier, later].map(|access| self.lanes[self.function[access].args[0].index()]);
        let is_behind = |first: u64, second: u64| {
            first
                .checked_ilog2()
                .is_some_and(|last| last / self.plan.lanes > second.trailing_zeros() / self.plan.lanes)
        };
        is_behind(first, second) || !self.plan.in_order && is_behind(second, first)
    }

    /// `carried_depth` is the depth of the outermost loop whose back edge was taken between the two accesses. The
    /// values that are defined at that depth or deeper may have changed.
    pub fn may_overlap(&mut self, earlier: Value, later: Value, carried_depth: u32) -> bool {
        let function = self.function;
        let [first, second] = [earlier, later].map(|access| self.address(function[access].args[1]));
        let stays =
            |term: Term| term.is_same_in_wave && self.loop_depth(function[term.value].block) < carried_depth;
        let mut terms = first.terms.clone();
        for &(term, factor) in &second.terms {
            match terms.iter_mut().find(|(other, _)| *other == term && stays(term)) {
                Some((_, sum)) => *sum = sum.wrapping_sub(factor),
                None => terms.push((term, factor.wrapping_neg())),
            }
        }
        // Without the terms, the accesses overlap if the distance between their tables is in this range.
        let constant = i128::from(first.constant.wrapping_sub(second.constant) as i32);
        let near = (
            1 - i128::from(function.access_bytes(earlier)) - constant,
            i128::from(function.access_bytes(later)) - 1 - constant,
        );
        let mut reach = near;
        let mut zeros = 32;
        for (Term { known_bits, .. }, factor) in terms.into_iter().filter(|&(_, factor)| factor != 0) {
            let extreme = i128::from(known_bits.max) * i128::from(factor as i32);
            reach = (reach.0 - extreme.max(0), reach.1 - extreme.min(0));
            zeros = zeros.min(known_bits.trailing_zeros() + factor.trailing_zeros());
        }
        let Some(distances) = self.distances(first.table, second.table) else { return true };
        let within = |distance: i64, (least, most): (i128, i128), zeros: u32| {
            (i128::from(distance) - least) & ((1 << zeros) - 1) <= most - least
        };
        distances.iter().any(|&distance| within(distance, reach, 32) && within(distance, near, zeros))
    }

    fn distances(&mut self, first: usize, second: usize) -> Option<&[i64]> {
        if self.distances.len() >= MAX_TABLE_PAIRS && !self.distances.contains_key(&(first, second)) {
            return None;
        }
        Some(self.distances.entry((first, second)).or_insert_with(|| {
            let wave = self.function.signature.wave_lanes as usize;
            let lanes = self.plan.lanes as usize;
            let mut waves: Vec<Vec<u32>> =
                (self.distinct_tables[first].chunks(wave).zip(self.distinct_tables[second].chunks(wave)))
                    .map(|(first, second)| {
                        first.iter().chain(second).map(|offset| offset.wrapping_sub(first[0])).collect()
                    })
                    .collect();
            waves.dedup();
            // When strips run in order, the first access can be late only if its strip comes after that of the second.
            let races = |&(i, j): &(usize, usize)| {
                i / lanes > j / lanes || !self.plan.in_order && i / lanes != j / lanes
            };
            let pairs = (0..wave).flat_map(|i| (0..wave).map(move |j| (i, j))).filter(races);
            let distance = |offsets: &[u32], (i, j): (usize, usize)| {
                i64::from(offsets[i].wrapping_sub(offsets[wave + j]) as i32)
            };
            let mut distances: Vec<i64> =
                pairs.flat_map(|pair| waves.iter().map(move |offsets| distance(offsets, pair))).collect();
            distances.sort_unstable();
            distances.dedup();
            distances
        }))
    }

    fn address(&mut self, value: Value) -> Rc<Address> {
        if let Some(known) = self.addresses.get(&value) {
            return known.clone();
        }
        let mut offsets = vec![0u32; self.tables.items];
        let mut terms = Vec::new();
        self.add(value, 1, 0, &mut offsets, &mut terms);
        let constant = offsets[0];
        offsets.iter_mut().for_each(|offset| *offset = offset.wrapping_sub(constant));
        let table = self.distinct_tables.iter().position(|known| *known == offsets).unwrap_or_else(|| {
            self.distinct_tables.push(offsets);
            self.distinct_tables.len() - 1
        });
        self.addresses.entry(value).or_insert(Rc::new(Address { table, constant, terms })).clone()
    }

    fn add(&self, value: Value, factor: u32, depth: u32, offsets: &mut [u32], terms: &mut Vec<(Term, u32)>) {
        let function = self.function;
        let inst = &function[value];
        let table = self.tables.of(value);
        let constant = function.constant_of(value);
        if table.is_some() || constant.is_some() {
            for (item, offset) in offsets.iter_mut().enumerate() {
                let number = table.map_or(constant.unwrap_or(0), |table| table[item]);
                *offset = offset.wrapping_add((number as u32).wrapping_mul(factor));
            }
            return;
        }
        if let Some((start, drift)) = self.induction(value).filter(|_| depth < MAX_DEPTH) {
            terms.push((drift, factor));
            return self.add(start, factor, depth + 1, offsets, terms);
        }
        let last = inst.args.last().and_then(|&arg| function.constant_of(arg));
        let disjoint = || {
            function[inst.args[0]].known_bits.maybe_ones & function[inst.args[1]].known_bits.maybe_ones == 0
        };
        let factors: &[u32] = match (inst.op, last) {
            _ if depth == MAX_DEPTH => &[],
            (Op::Binary(Binary::Add), _) => &[1, 1],
            (Op::Binary(Binary::Or), _) if disjoint() => &[1, 1],
            (Op::Binary(Binary::Sub), _) => &[1, u32::MAX],
            (Op::Binary(Binary::Mul), Some(by)) => &[by as u32],
            (Op::Binary(Binary::ShiftLeft), Some(count @ ..32)) => &[1 << count],
            (Op::Unary(Unary::ZeroExtend | Unary::SignExtend), _)
                if function[inst.args[0]].ty.bits() == 32 =>
            {
                &[1]
            }
            (Op::Binary(Binary::Pack), _) => &[1],
            (Op::Unary(Unary::Truncate), _) if inst.ty == Type::I32 => &[1],
            _ => &[],
        };
        if factors.is_empty() {
            let is_same_in_wave = self.is_same_in_wave(value);
            terms.push((
                Term { value, is_drift: false, is_same_in_wave, known_bits: inst.known_bits },
                factor,
            ));
        }
        for (&arg, by) in inst.args.iter().zip(factors) {
            self.add(arg, factor.wrapping_mul(*by), depth + 1, offsets, terms);
        }
    }

    /// For a varying phi that has one start value and only has steps added to it: that start, and the sum of the steps.
    fn induction(&self, phi: Value) -> Option<(Value, Term)> {
        let inst = &self.function[phi];
        (inst.op == Op::Phi && !self.is_same_in_wave(phi)).then_some(())?;
        let mut start = None;
        let mut zeros = None;
        let mut is_same_in_wave = true;
        for &arg in &inst.args {
            match self.steps(arg, phi, 0) {
                Some((step_zeros, is_same)) => {
                    zeros = Some(step_zeros.min(zeros.unwrap_or(u32::MAX)));
                    is_same_in_wave &= is_same;
                }
                None if *start.get_or_insert(arg) == arg => {}
                None => return None,
            }
        }
        Some((
            start?,
            Term {
                value: phi,
                is_drift: true,
                is_same_in_wave,
                known_bits: KnownBits::up_to(u64::MAX, zeros?),
            },
        ))
    }

    /// If `value` is `phi` plus a step: the step's trailing zeros, and whether it is the same in all lanes.
    fn steps(&self, value: Value, phi: Value, depth: u32) -> Option<(u32, bool)> {
        let inst = &self.function[value];
        let both = |(a, is_same): (u32, bool), (b, also): (u32, bool)| (a.min(b), is_same && also);
        let through = |index: usize| self.steps(inst.args[index], phi, depth + 1);
        let adding = |index: usize| {
            let step = inst.args[1 - index];
            Some(both(
                through(index)?,
                (self.function[step].known_bits.trailing_zeros(), self.is_same_in_wave(step)),
            ))
        };
        match inst.op {
            _ if value == phi => Some((64, true)),
            _ if depth == MAX_STEP_DEPTH => None,
            Op::Binary(Binary::Add) => adding(0).or_else(|| adding(1)),
            Op::Binary(Binary::Sub) => adding(0),
            Op::Merge | Op::Select => Some((both(through(1)?, through(2)?).0, false)),
            _ => None,
        }
    }
}

/// For each value, whether it is the same in all the lanes of a wave. This finds more than [`Uniformity`] does: a
/// work-item's row can be, and so is a load from one address, unless the load races.
fn same_in_wave(function: &Function, dominators: &DominatorTree, tables: &WorkItemTables) -> Vec<bool> {
    let uniformity = Uniformity::new(function);
    let wave = function.signature.wave_lanes as usize;
    let is_known = |value: Value| {
        let is_equal_in_wave =
            |table: &[u64]| table.chunks(wave).all(|wave| wave.iter().all(|&lane| lane == wave[0]));
        uniformity.is_uniform(value) || tables.of(value).is_some_and(is_equal_in_wave)
    };
    let mut same: Vec<bool> = (0..function.insts.len() as u32).map(Value).map(is_known).collect();
    for value in dominators.order.iter().flat_map(|&block| function[block].values()) {
        let inst = &function[value];
        same[value.index()] |= match inst.op {
            Op::Load(access) => access.space != Space::Scratch && same[inst.args[1].index()],
            op => {
                (op.is_arithmetic() || matches!(op, Op::Part(_)))
                    && inst.args.iter().all(|arg| same[arg.index()])
            }
        };
    }
    same
}

/// For each boolean, the lanes in which it may be true in some wave.
fn possible_lanes(function: &Function, dominators: &DominatorTree, tables: &WorkItemTables) -> Vec<u64> {
    let wave = function.signature.wave_lanes;
    let all = u64::MAX >> (64 - wave);
    let follows_arguments = |value: Value| {
        function[value].ty == Type::Bool
            && tables.of(value).is_none()
            && matches!(
                function[value].op,
                Op::Phi | Op::Select | Op::Merge | Op::Binary(Binary::And | Binary::Or)
            )
    };
    let at_first = |value: Value| match tables.of(value) {
        _ if function[value].ty != Type::Bool || follows_arguments(value) => 0,
        Some(table) => (0..).zip(table).fold(0, |lanes, (item, bit)| lanes | bit << (item % wave)),
        None if function.constant_of(value) == Some(0) => 0,
        None => all,
    };
    let mut lanes: Vec<u64> = (0..function.insts.len() as u32).map(Value).map(at_first).collect();
    let in_order = dominators.order.iter().flat_map(|&block| function[block].values());
    let derived: Vec<Value> = in_order.filter(|&value| follows_arguments(value)).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &value in &derived {
            let args = &function[value].args;
            let of = |index: usize| lanes[args[index].index()];
            let found = match function[value].op {
                Op::Binary(Binary::And) => of(0) & of(1),
                Op::Select | Op::Merge => of(0) & of(1) | of(2),
                _ => (0..args.len()).map(of).fold(0, |any, one| any | one),
            };
            changed |= std::mem::replace(&mut lanes[value.index()], found) != found;
        }
    }
    lanes
}
