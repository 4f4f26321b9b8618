//! Whether two accesses can touch the same byte from different strips of one wave.
//!
//! An address is taken apart into a table over the work-items and a sum of other terms. Only its low
//! 32 bits are looked at: addresses that differ there differ.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Plan;
use super::tables::Tables;
use crate::analysis::{Flow, Loops, Uniformity};
use crate::{Binary, Function, Op, Unary, Value};

const MAX_DEPTH: u32 = 10;
/// Past this many pairs of tables, a new pair is taken to overlap. It keeps the time near linear.
const MAX_TABLE_PAIRS: usize = 2000;

struct Address {
    /// Which table of offsets from the first work-item's address.
    table: usize,
    constant: u32,
    terms: Vec<(Value, u32)>,
}

pub struct Aliases<'f> {
    function: &'f Function,
    plan: Plan,
    tables: Tables,
    uniformity: Uniformity,
    loop_depths: Vec<u32>,
    addresses: FxHashMap<Value, Rc<Address>>,
    distinct_tables: Vec<Vec<u32>>,
    /// For two tables, the sorted distances between their entries for lanes that could race.
    distances: FxHashMap<(usize, usize), Vec<i64>>,
}

impl<'f> Aliases<'f> {
    pub fn new(function: &'f Function, flow: &Flow, plan: &Plan) -> Self {
        Self {
            function,
            plan: *plan,
            tables: Tables::new(function, plan, plan.items(function.signature.wave_lanes)),
            uniformity: Uniformity::new(function),
            loop_depths: Loops::new(function, flow).depths(function),
            addresses: FxHashMap::default(),
            distinct_tables: Vec::new(),
            distances: FxHashMap::default(),
        }
    }

    /// `looped` says that a loop went round between the two, so that a value in it may have changed.
    pub fn may_overlap(&mut self, earlier: Value, later: Value, looped: bool) -> bool {
        let function = self.function;
        let [first, second] = [earlier, later].map(|access| self.address(function[access].args[1]));
        let stays = |term: Value| {
            let in_loop =
                !function[term].op.is_floating() && self.loop_depths[function[term].block.index()] > 0;
            self.uniformity.is_uniform(term) && !(looped && in_loop)
        };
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
        for (term, factor) in terms.into_iter().filter(|&(_, factor)| factor != 0) {
            let bounds = function[term].bounds;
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

    fn add(&self, value: Value, factor: u32, depth: u32, offsets: &mut [u32], terms: &mut Vec<(Value, u32)>) {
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
            _ => &[],
        };
        if factors.is_empty() {
            terms.push((value, factor));
        }
        for (&arg, by) in inst.args.iter().zip(factors) {
            self.add(arg, factor.wrapping_mul(*by), depth + 1, offsets, terms);
        }
    }
}
