//! A dense matrix product as operations for NVIDIA's tensor cores.
//!
//! In both vendors' layouts, each bit of a row's, a column's or a term's number is a bit of a lane's or a register's. So
//! a `Relayout` takes each matrix from one to the other. The terms may be in any order, as long as both factors agree.
//! The halves of a wave64 take different columns.

use coxa_ir::{BitOrder, Expr, Factors, Op, Type};

use super::Product;
use super::layout::LaneScheme;
use crate::element::ElementType;
use coxa_isa::Extension;

/// What a bit of an element's index counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bit {
    Row(u32),
    Column(u32),
    /// Of the dwords along a row of A or a column of B, or of its doubles.
    Term(u32),
    /// Which dword of a double.
    Half,
    /// Nothing: the element is the same for both values.
    Copy,
}

use Bit::*;

/// A wave's registers, with the meaning of each bit of their index: the lane's bits and then the register's.
struct Tile<'b> {
    dwords: Vec<Expr<'b>>,
    bits: Vec<Bit>,
}

impl<'b> Tile<'b> {
    fn relayout(&self, bits: Vec<Bit>) -> Self {
        let builder = self.dwords[0].builder;
        let place = |bit: &Bit| {
            bits.iter().position(|other| other == bit).expect("both have the same elements") as u32
        };
        let count = (1u32 << bits.len()) / builder.function().lanes;
        let ty = if count == 1 { Type::I32 } else { Type::Words(count as u8) };
        let moved = builder.emit(Op::Relayout(BitOrder::new(self.bits.iter().map(place))), ty, &self.dwords);
        Self { dwords: (0..count).map(|dword| moved.part(dword, Type::I32)).collect(), bits }
    }
}

impl<'b> Product<'_, 'b> {
    /// A lane's results. `None` for a product that tensor cores cannot do.
    pub(super) fn on_tensor_cores(&self) -> Option<Vec<Expr<'b>>> {
        let layout = self.layout;
        let factors = self.tensor_factors()?;
        let is_double = factors == Factors::Double;
        let (size_bits, lane_bits) = (layout.size.ilog2(), layout.lanes.ilog2());
        let term_bits =
            (layout.depth * self.factors[0].bits().min(32) / 32).checked_ilog2().filter(|&bits| bits >= 2)?;
        let [a, b] = [self.factor_tile(0, Row, term_bits)?, self.factor_tile(1, Column, term_bits)?];

        // One instruction has 8 columns, and 16 rows or for doubles 8. It takes 8 terms, or 4 if there are no more.
        let (own_rows, own_terms) = if is_double { (3, 2) } else { (4, term_bits.min(3)) };
        let half = || is_double.then_some(Half);
        let upper_half = |bit: Bit| (lane_bits == 6).then_some(bit);
        let spare_columns = || (lane_bits - 2..size_bits).map(Column);
        let quad = |line: fn(u32) -> Bit| [Term(0), Term(1), line(0), line(1), line(2)].into_iter();
        let terms = || (2..term_bits).map(Term);
        let a_bits = quad(Row).chain(upper_half(Copy)).chain(half()).chain((3..own_rows).map(Row));
        let a = a.relayout(a_bits.chain(terms()).chain((own_rows..size_bits).map(Row)).collect());
        let b = b.relayout(
            quad(Column)
                .chain(upper_half(Column(3)))
                .chain(half())
                .chain(terms())
                .chain(spare_columns())
                .collect(),
        );
        let sum_bits =
            [Column(1), Column(2), Row(0), Row(1), Row(2)].into_iter().chain(upper_half(Column(3)));
        let sum_bits = sum_bits.chain(half()).chain([Column(0)]).chain((3..own_rows).map(Row));
        let addends = self.addend_tile(is_double);
        let mut sums =
            addends.relayout(sum_bits.chain(spare_columns()).chain((own_rows..size_bits).map(Row)).collect());

        let flushing = self.flushing();
        let b_dwords = 1 << (own_terms - 2 + u32::from(is_double));
        let a_dwords = b_dwords << (own_rows - 3);
        let steps = 1 << (term_bits - own_terms);
        let columns: Vec<&[Expr<'b>]> = b.dwords.chunks(b_dwords * steps).collect();
        let pairs = a
            .dwords
            .chunks(a_dwords * steps)
            .flat_map(|row| columns.iter().map(move |&column| (row, column)));
        for (sums, (row, column)) in sums.dwords.chunks_mut(4).zip(pairs) {
            sums.iter_mut().for_each(|sum| *sum = flushing.addend(*sum));
            for (a, b) in row.chunks(a_dwords).zip(column.chunks(b_dwords)) {
                let product =
                    a[0].builder.emit(Op::MatrixProduct(factors), Type::Words(4), &[a, b, sums].concat());
                (0..).zip(sums.iter_mut()).for_each(|(dword, sum)| *sum = product.part(dword, Type::I32));
            }
            sums.iter_mut().for_each(|sum| *sum = flushing.sum(*sum));
        }
        let results = sums.relayout(addends.bits).dwords;
        Some(if is_double { results.chunks(2).map(|pair| pair[0].pack(pair[1])).collect() } else { results })
    }

    fn tensor_factors(&self) -> Option<Factors> {
        let vector = self.alu.vector;
        let is_plain = self.layout.blocks == 1
            && !self.layout.is_sparse
            && self.broadcast.lane_pattern == 0
            && !matches!(vector.extension, Extension::ScaledMatrix { .. })
            && !(vector.clamp && self.sum.is_integer());
        let is_signed = |element: ElementType| match element {
            ElementType::Integer { bits: 8, is_signed } => Some(is_signed),
            _ => None,
        };
        is_plain.then_some(match self.factors {
            [ElementType::F16, ElementType::F16] => Factors::Half,
            [ElementType::BF16, ElementType::BF16] => Factors::Bfloat,
            [ElementType::ReducedSingle, _] => Factors::ReducedSingle,
            [ElementType::Double, _] => Factors::Double,
            [a, b] => match (is_signed(a)?, is_signed(b)?) {
                (true, true) => Factors::Signed,
                (false, false) => Factors::Unsigned,
                (true, false) => Factors::SignedByUnsigned,
                (false, true) => Factors::UnsignedBySigned,
            },
        })
    }

    /// `None` if some lanes hold nothing of it.
    fn factor_tile(&self, source: usize, line: fn(u32) -> Bit, term_bits: u32) -> Option<Tile<'b>> {
        let (layout, wave) = (self.layout, self.alu.wave);
        let element = self.factors[source];
        let elements = layout.distribution(element, source == 0).elements_per_lane(layout.depth);
        let is_double = element == ElementType::Double;
        let dword = |index: u32| {
            let [low, high] = self.signs.map(|signs| u32::from(signs >> source & 1));
            let signs = if is_double { (low & index) << 31 } else { low << 15 | high << 31 };
            self.flushing().packed_factors(wave.dword(self.alu.operand(source), index)) ^ signs
        };
        let mut dwords: Vec<Expr<'b>> = (0..elements * element.bits() / 32).map(dword).collect();
        if layout.scheme == LaneScheme::Gfx11 {
            // Each copy of the factor supplies a share of the terms.
            for bit in 4..layout.lanes.ilog2() {
                dwords = dwords
                    .chunks(2)
                    .map(|pair| wave.lane().has(1u32 << bit).select(pair[1], pair[0]))
                    .collect();
            }
        }
        let mut bits: Vec<Bit> = (0..layout.size.ilog2()).map(line).chain((0..term_bits).map(Term)).collect();
        if is_double {
            bits.insert(layout.lanes.ilog2() as usize, Half);
        }
        (1 << bits.len() == layout.lanes as usize * dwords.len()).then_some(Tile { dwords, bits })
    }

    fn addend_tile(&self, is_double: bool) -> Tile<'b> {
        let layout = self.layout;
        let builder = self.alu.wave.builder;
        let row_bit = |lane: u32, result: u32| {
            let (_, row) = layout.result_position(builder.u32(lane), result, is_double);
            Row(row.constant().expect("it folds").ilog2())
        };
        let columns = (0..layout.size.ilog2()).map(Column);
        let in_lanes = (layout.size.ilog2()..layout.lanes.ilog2()).map(|bit| row_bit(1 << bit, 0));
        let in_registers = (0..layout.results_per_lane().ilog2()).map(|bit| row_bit(0, 1 << bit));
        let halves = |sum: Expr<'b>| if is_double { vec![sum.low(), sum.high()] } else { vec![sum] };
        Tile {
            dwords: (0..layout.results_per_lane()).map(|index| self.addend(index)).flat_map(halves).collect(),
            bits: columns.chain(in_lanes).chain(is_double.then_some(Half)).chain(in_registers).collect(),
        }
    }
}
