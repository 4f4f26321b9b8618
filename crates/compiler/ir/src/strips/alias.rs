//! Whether two accesses can touch the same byte from different strips of one wave.
//!
//! An address is taken apart into a table over the work-items and a sum of other terms. Only its low 32 bits are
//! looked at: addresses that differ there differ. A term that is the same in all lanes, and has not changed between
//! the accesses, cancels. Of the others, only the bounds count. The accesses cannot overlap if no distance between
//! their tables is in the range that those terms can reach, or if none is right in the low bits that they leave alone.
//!
//! It declines tables that it does not know, as in a block of unknown size, and has a limit on its work.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Plan;
use super::tables::Tables;
use crate::analysis::{Flow, Uniformity};
use crate::{Binary, Block, Bounds, Function, Op, Space, Type, Unary, Value};

const MAX_DEPTH: u32 = 10;
/// How many instructions a loop's step may take.
const MAX_STEP_DEPTH: u32 = 6;
/// Past this many pairs of tables, a new pair is taken to overlap. It keeps the time near linear.
const MAX_TABLE_PAIRS: usize = 2000;

struct Address {
    /// Which table of offsets from the first work-item's address.
    table: usize,
    constant: u32,
    terms: Vec<(Term, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Term {
    value: Value,
    /// If so it is not the value, which is a loop's phi, but how far that has moved from its start.
    is_drift: bool,
    is_same_in_wave: bool,
    bounds: Bounds,
}

pub struct Aliases<'f> {
    function: &'f Function,
    plan: Plan,
    tables: Tables,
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
    pub fn new(function: &'f Function, flow: &Flow, loop_depths: Vec<u32>, plan: &Plan) -> Self {
        let tables = Tables::new(function, plan, plan.items(function.signature.wave_lanes));
        Self {
            function,
            plan: *plan,
            same_in_wave: same_in_wave(function, flow, &tables),
            lanes: possible_lanes(function, flow, &tables),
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

    /// `round` is the depth of the outermost loop that went round between the two, in which values may have changed.
    pub fn may_overlap(&mut self, earlier: Value, later: Value, round: u32) -> bool {
        let function = self.function;
        let [first, second] = [earlier, later].map(|access| self.address(function[access].args[1]));
        let stays = |term: Term| term.is_same_in_wave && self.loop_depth(function[term.value].block) < round;
        let mut terms = first.terms.clone();
        for &(term, factor) in &second.terms {
            match terms.iter_mut().find(|(other, _)| *other == term && stays(term)) {
                Some((_, sum)) => *sum = sum.wrapping_sub(factor),
                None => terms.push((term, factor.wrapping_neg())),
            }
        }
        // The accesses overlap if the distance between their tables is in this range, give or take the terms.
        let constant = i128::from(first.constant.wrapping_sub(second.constant) as i32);
        let near = (
            1 - i128::from(function.access_bytes(earlier)) - constant,
            i128::from(function.access_bytes(later)) - 1 - constant,
        );
        let (mut reach, mut zeros) = (near, 32);
        for (Term { bounds, .. }, factor) in terms.into_iter().filter(|&(_, factor)| factor != 0) {
            let extreme = i128::from(bounds.max) * i128::from(factor as i32);
            reach = (reach.0 - extreme.max(0), reach.1 - extreme.min(0));
            zeros = zeros.min(bounds.trailing_zeros() + factor.trailing_zeros());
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
            let (wave, lanes) = (self.function.signature.wave_lanes as usize, self.plan.lanes as usize);
            let mut waves: Vec<Vec<u32>> =
                (self.distinct_tables[first].chunks(wave).zip(self.distinct_tables[second].chunks(wave)))
                    .map(|(first, second)| {
                        first.iter().chain(second).map(|offset| offset.wrapping_sub(first[0])).collect()
                    })
                    .collect();
            waves.dedup();
            // When strips run in order, only a later strip's earlier access can come too late.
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
        let (mut offsets, mut terms) = (vec![0u32; self.tables.items], Vec::new());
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
        let (table, constant) = (self.tables.of(value), function.constant_of(value));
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
        let disjoint = || function[inst.args[0]].bounds.bits & function[inst.args[1]].bounds.bits == 0;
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
            terms.push((Term { value, is_drift: false, is_same_in_wave, bounds: inst.bounds }, factor));
        }
        for (&arg, by) in inst.args.iter().zip(factors) {
            self.add(arg, factor.wrapping_mul(*by), depth + 1, offsets, terms);
        }
    }

    /// For a varying phi that only ever has steps added to one start, that start and the sum of the steps.
    fn induction(&self, phi: Value) -> Option<(Value, Term)> {
        let inst = &self.function[phi];
        (inst.op == Op::Phi && !self.is_same_in_wave(phi)).then_some(())?;
        let (mut start, mut zeros, mut is_same_in_wave) = (None, None, true);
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
            Term { value: phi, is_drift: true, is_same_in_wave, bounds: Bounds::up_to(u64::MAX, zeros?) },
        ))
    }

    /// If `value` is `phi` plus something: the trailing zeros of that, and whether it is the same in all lanes.
    fn steps(&self, value: Value, phi: Value, depth: u32) -> Option<(u32, bool)> {
        let inst = &self.function[value];
        let both = |(a, is_same): (u32, bool), (b, also): (u32, bool)| (a.min(b), is_same && also);
        let through = |index: usize| self.steps(inst.args[index], phi, depth + 1);
        let adding = |index: usize| {
            let step = inst.args[1 - index];
            Some(both(
                through(index)?,
                (self.function[step].bounds.trailing_zeros(), self.is_same_in_wave(step)),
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

/// For each value, whether it is the same in all the lanes of a wave, as a work-item's row can be. What is loaded from one
/// place is, unless the load races.
fn same_in_wave(function: &Function, flow: &Flow, tables: &Tables) -> Vec<bool> {
    let (uniformity, wave) = (Uniformity::new(function), function.signature.wave_lanes as usize);
    let is_plainly_so = |value: Value| {
        let is_level =
            |table: &[u64]| table.chunks(wave).all(|wave| wave.iter().all(|&lane| lane == wave[0]));
        uniformity.is_uniform(value) || tables.of(value).is_some_and(is_level)
    };
    let mut same: Vec<bool> = (0..function.insts.len() as u32).map(Value).map(is_plainly_so).collect();
    for value in flow.order.iter().flat_map(|&block| function[block].values()) {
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

fn possible_lanes(function: &Function, flow: &Flow, tables: &Tables) -> Vec<u64> {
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
    let in_order = flow.order.iter().flat_map(|&block| function[block].values());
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
