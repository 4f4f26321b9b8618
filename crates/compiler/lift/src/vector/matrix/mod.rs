//! MFMA, WMMA and their sparse forms. Each lane fetches the row and the column of each of its results.
//!
//! They ignore EXEC. Sums are taken in order, in binary32 or binary64, with one rounding for each term.

mod layout;
mod scales;
mod tensor_cores;

use coxa_ir::{Expr, Type};
use coxa_isa::Operation::{v_swmmac_bf16f32_16x16x64_bf16, v_wmma_bf16f32_16x16x32_bf16};
use coxa_isa::{DataType, Extension, Feature, MatrixShape, Operand};
use rustc_hash::FxHashMap;

use super::Alu;
use super::flushing::Flushing;
use crate::element::{ElementType, Rounding, SmallFloat, pack_fields};
use crate::facts::Purpose;
use crate::number::{Class, NumberType};
use crate::wave::is_per_lane;
use crate::{bits, mode};
use layout::{LaneScheme, MatrixLayout};

/// This many of a lane's sums are interleaved: enough to hide a multiply's latency, and few enough for registers.
const INTERLEAVED_SUMS: usize = 4;
/// Marks a gap in a sparse factor. Zero would not do, since zero times infinity is a NaN. No widened element has
/// these bits.
const ABSENT: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MatrixUnit {
    Mfma,
    SparseMfma,
    Wmma,
    SparseWmma,
}

/// MFMA's controls for reading a factor from other lanes.
#[derive(Default)]
struct Broadcast {
    /// `cbsz`: each group of two to this power blocks shares one A.
    group_bits: u32,
    /// `abid`: the block of each group whose A that is.
    block: u32,
    /// `blgp`: how the lanes of B are permuted.
    lane_pattern: u32,
}

struct Product<'a, 'b> {
    alu: &'a Alu<'a, 'b>,
    layout: MatrixLayout,
    factors: [ElementType; 2],
    sum: ElementType,
    /// The same as `sum`, unless the name has both.
    addend: ElementType,
    /// Which 16 rows of a product that has 32 this is.
    tile: u32,
    broadcast: Broadcast,
    /// The sources to negate, as in WMMA's `neg_lo` and `neg_hi`: for even elements, and for odd ones.
    signs: [u8; 2],
    /// Which of the sets of indices in its register a sparse product uses.
    index_set: u32,
}

pub(super) fn lift(alu: &Alu<'_, '_>, unit: MatrixUnit) -> Option<()> {
    let mut product = Product::new(alu, unit)?;
    if alu.wave.facts.purpose == Purpose::FindingProblems {
        return alu.vector.dst.map(drop);
    }
    let MatrixShape { rows, size, .. } = alu.operation.matrix_shape()?;
    let mut dwords = Vec::new();
    for tile in 0..rows / size {
        product.tile = tile;
        let results =
            (alu.wave.facts.purpose == Purpose::TensorCores).then(|| product.on_tensor_cores()).flatten();
        dwords.extend(product.pack(results.unwrap_or_else(|| product.lane_by_lane())));
    }
    let destination = alu.vector.dst?;
    for (index, dword) in (0..).zip(dwords) {
        alu.wave.write_in_all_lanes(destination, index, dword);
    }
    Some(())
}

impl<'a, 'b> Product<'a, 'b> {
    /// `None` for controls or operands that the manuals leave undefined.
    fn new(alu: &'a Alu<'a, 'b>, unit: MatrixUnit) -> Option<Self> {
        let vector = alu.vector;
        let target = alu.wave.facts.target;
        let (&sum, factor_types) = alu.operation.types().split_first()?;
        let sum = ElementType::new(sum, target, true)?;
        let MatrixShape { size, depth, blocks, .. } = alu.operation.matrix_shape()?;
        let scheme = match unit {
            MatrixUnit::Mfma | MatrixUnit::SparseMfma => LaneScheme::Cdna,
            MatrixUnit::Wmma | MatrixUnit::SparseWmma if target.has(Feature::WmmaReplicatedFactors) => {
                LaneScheme::Gfx11
            }
            _ if target.has(Feature::WmmaInterleavedFactors) => LaneScheme::Cdna5,
            MatrixUnit::Wmma | MatrixUnit::SparseWmma => LaneScheme::Gfx12,
        };
        let is_sparse = matches!(unit, MatrixUnit::SparseMfma | MatrixUnit::SparseWmma);
        let selects_types = factor_types == [DataType::F8f6f4];
        let lanes = alu.wave.lanes;
        let layout =
            MatrixLayout { scheme, lanes, size, depth, blocks, is_sparse, is_microscaled: selects_types };
        let widens_addend =
            matches!(alu.operation, v_wmma_bf16f32_16x16x32_bf16 | v_swmmac_bf16f32_16x16x64_bf16);
        let (cbsz, abid, blgp) = match vector.extension {
            Extension::Matrix { cbsz, abid, blgp } => (cbsz, abid, blgp),
            Extension::ScaledMatrix { cbsz, blgp, .. } => (cbsz, 0, blgp),
            _ => (0, 0, 0),
        };
        let types = if selects_types {
            [DataType::selected_by(cbsz)?, DataType::selected_by(blgp)?]
        } else {
            [*factor_types.first()?, *factor_types.last()?]
        };
        let factor = |index: usize| ElementType::new(types[index], target, vector.neg >> index & 1 != 0);
        let mut product = Self {
            alu,
            layout,
            factors: [factor(0)?, factor(1)?],
            sum,
            addend: if widens_addend { ElementType::Single } else { sum },
            tile: 0,
            broadcast: Broadcast::default(),
            signs: if sum.is_integer() { [0; 2] } else { [vector.neg, vector.abs] },
            index_set: vector.op_sel.into(),
        };
        // MFMA gives `cbsz`, `abid` and `blgp` a different meaning in each kind of product.
        match unit {
            MatrixUnit::SparseMfma => product.index_set = if cbsz & 3 == 0 { abid.into() } else { 0 },
            MatrixUnit::Mfma if sum == ElementType::Double && target.has(Feature::MfmaF64Neg) => {
                product.signs = [blgp, blgp & 3]
            }
            MatrixUnit::Mfma if sum == ElementType::Double || selects_types => {}
            MatrixUnit::Mfma => {
                product.broadcast =
                    Broadcast { group_bits: cbsz.into(), block: abid.into(), lane_pattern: blgp.into() }
            }
            MatrixUnit::Wmma | MatrixUnit::SparseWmma => {}
        }
        let has_blocks_to_broadcast = 1 << product.broadcast.group_bits <= blocks;
        (has_blocks_to_broadcast
            && product.has_known_scales()
            && is_per_lane(alu.operand(0))
            && is_per_lane(alu.operand(1)))
        .then_some(product)
    }

    fn flushing(&self) -> Flushing<'a, 'b> {
        Flushing::of_matrix(self.alu.wave, self.factors[0])
    }

    fn lane_by_lane(&self) -> Vec<Expr<'b>> {
        let factors = [self.elements_of(0), self.elements_of(1)];
        let mut columns = FxHashMap::default();
        let indices: Vec<u32> = (0..self.layout.results_per_lane()).collect();
        let results = indices
            .chunks(INTERLEAVED_SUMS)
            .flat_map(|indices| self.results(indices, &factors, &mut columns));
        results.map(|sum| self.flushing().sum(sum)).collect()
    }

    /// What this lane holds of a factor, widened, and for a sparse one with its gaps filled in.
    fn elements_of(&self, source: usize) -> Vec<Expr<'b>> {
        let alu = self.alu;
        let element = self.factors[source];
        let count = self.layout.distribution(element, source == 0).elements_per_lane(self.layout.depth);
        let first = if source == 0 { self.tile * count } else { 0 };
        let stored = |index: u32| {
            let dword = |at| alu.wave.dword(alu.operand(source), at);
            let value = self.flushing().factor(element.get(dword, first + index));
            if self.signs[index as usize % 2] >> source & 1 == 0 { value } else { value.fneg() }
        };
        if source == 1 || !self.layout.is_sparse {
            return (0..count).map(stored).collect();
        }
        // Two of every four are stored, and two bits for each say where it goes. Both may go to one place.
        let index = |at: u32| {
            let bit = self.index_set * count % 32 + 2 * at;
            alu.wave.dword(alu.operand(2), bit / 32).field(bit % 32, 2)
        };
        let expand = |pair: u32| {
            let [first, second] = [0, 1].map(|which| stored(2 * pair + which));
            let places = [0, 1].map(|which| index(2 * pair + which));
            let (both, absent) =
                if self.sum.is_integer() { (first + second, 0) } else { (first.fadd(second), ABSENT) };
            let second = second.unless(places[0].equals(places[1]), both);
            (0..4).map(move |place: u32| {
                places[0].equals(place).select(first, absent).unless(places[1].equals(place), second)
            })
        };
        (0..count / 4).flat_map(expand).collect()
    }

    /// The first of the lanes that hold the row of A, and the column of B, for one of a lane's results.
    fn first_lanes(&self, index: u32) -> [Expr<'b>; 2] {
        let layout = self.layout;
        let lane = self.alu.wave.lane();
        let (block, row) = layout.result_position(lane, index, self.sum == ElementType::Double);
        let Broadcast { group_bits, block: shared, .. } = self.broadcast;
        let block_of_a = block >> group_bits << group_bits | shared & ((1 << group_bits) - 1);
        let own_copy = if layout.scheme == LaneScheme::Gfx11 { lane & !15 } else { lane.builder.u32(0) };
        [own_copy + row + block_of_a * layout.size, (lane & (layout.size - 1)) + block * layout.size]
    }

    /// `columns` keeps the elements of B that have been fetched, which a lane's results in one block share.
    fn results(
        &self,
        indices: &[u32],
        factors: &[Vec<Expr<'b>>; 2],
        columns: &mut FxHashMap<(u32, u32), Expr<'b>>,
    ) -> Vec<Expr<'b>> {
        let layout = self.layout;
        let first_lanes: Vec<[Expr<'b>; 2]> = indices.iter().map(|&index| self.first_lanes(index)).collect();
        let fetch = |first_lanes: [Expr<'b>; 2], source: usize, k: u32| {
            let (group, element) = layout.distribution(self.factors[source], source == 0).locate(k);
            let value = factors[source][element as usize];
            let from = first_lanes[source] + group * layout.group_lanes();
            match source {
                0 => shuffle(value, from),
                _ if layout.scheme == LaneScheme::Gfx11 => value,
                _ => shuffle(value, permute_lane(from, self.broadcast.lane_pattern)),
            }
        };
        let mut add_terms = |mut sums: Vec<Expr<'b>>, first: u32, count: u32| {
            for k in first..first + count {
                for ((sum, &index), &lanes) in sums.iter_mut().zip(indices).zip(&first_lanes) {
                    let column = index / (layout.results_per_lane() / layout.blocks).max(4);
                    let (a, b) = (
                        fetch(lanes, 0, k),
                        *columns.entry((column, k)).or_insert_with(|| fetch(lanes, 1, k)),
                    );
                    *sum = match (self.sum.is_integer(), layout.is_sparse) {
                        (true, _) => *sum + a * b,
                        (false, false) => a.fma(b, *sum),
                        (false, true) => a.fma(b, *sum).unless(a.equals(ABSENT), *sum),
                    };
                }
            }
            sums
        };
        let mut sums: Vec<Expr<'b>> =
            indices.iter().map(|&index| self.flushing().addend(self.addend(index))).collect();
        let zeros = vec![self.alu.wave.builder.u32(0); indices.len()];
        match self.alu.vector.extension {
            Extension::ScaledMatrix { scales, scale_formats, .. } => {
                let block = self.scale_block();
                for part in 0..layout.depth / block {
                    let terms = add_terms(zeros.clone(), part * block, block);
                    for ((sum, term), lanes) in sums.iter_mut().zip(terms).zip(&first_lanes) {
                        let codes =
                            [0, 1].map(|source| self.scale(source, scales[source], lanes[source], part));
                        *sum = sum.fadd(scales::apply(term, codes, scale_formats));
                    }
                }
                sums
            }
            _ if self.alu.vector.clamp && self.sum.is_integer() => {
                let saturate = |(term, addend): (Expr<'b>, Expr<'b>)| {
                    let total = term.resize_signed(Type::I64) + addend.resize_signed(Type::I64);
                    NumberType { class: Class::Signed, ty: Type::I32 }.saturate(total)
                };
                add_terms(zeros, 0, layout.depth).into_iter().zip(sums).map(saturate).collect()
            }
            _ => add_terms(sums, 0, layout.depth),
        }
    }

    /// On gfx11 a 16-bit sum has a register to itself, and this is the half that it uses.
    fn half_of_own_register(&self) -> Option<u32> {
        (self.layout.scheme == LaneScheme::Gfx11 && self.sum.bits() == 16)
            .then_some(u32::from(self.alu.vector.op_sel >> 2 & 1))
    }

    fn addend(&self, index: u32) -> Expr<'b> {
        let wave = self.alu.wave;
        let operand = if self.layout.is_sparse { self.alu.destination() } else { self.alu.operand(2) };
        let value = match operand {
            Operand::Float(_) if self.sum != ElementType::Double => wave.dword(operand, 0),
            _ if !is_per_lane(operand) && self.sum == ElementType::Double => {
                wave.read(operand, NumberType::float(Type::I64))
            }
            _ if !is_per_lane(operand) => self.addend.get(|_| wave.dword(operand, 0), 0),
            _ => {
                let index = self.half_of_own_register().map_or(index, |half| 2 * index + half);
                self.addend
                    .get(|at| wave.dword(operand, at), self.tile * self.layout.results_per_lane() + index)
            }
        };
        let value = if self.signs[1] & 4 == 0 { value } else { value.fabs() };
        if self.signs[0] & 4 == 0 { value } else { value.fneg() }
    }

    fn pack(&self, results: Vec<Expr<'b>>) -> Vec<Expr<'b>> {
        let narrow = |format: SmallFloat, sum: Expr<'b>| {
            let is_cdna5 = u32::from(self.layout.scheme == LaneScheme::Cdna5);
            format.narrow(sum, Rounding::NearestEven, self.alu.wave.mode_bit(mode::HALF_OVERFLOW) & is_cdna5)
        };
        let old = |index: u32| self.alu.wave.dword(self.alu.destination(), index);
        match (self.sum, self.half_of_own_register()) {
            (ElementType::Small(format), Some(half)) => (0..)
                .zip(results)
                .map(|(index, sum)| bits::insert(old(index), narrow(format, sum), 16 * half, 16))
                .collect(),
            (ElementType::Small(format), None) => {
                pack_fields(results.into_iter().map(|sum| narrow(format, sum)), 16)
            }
            (ElementType::Double, _) => results.into_iter().flat_map(|sum| [sum.low(), sum.high()]).collect(),
            _ => results,
        }
    }
}

fn shuffle<'b>(value: Expr<'b>, lane: Expr<'b>) -> Expr<'b> {
    if value.ty() == Type::I64 {
        value.low().shuffle(lane).pack(value.high().shuffle(lane))
    } else {
        value.shuffle(lane)
    }
}

/// The lane that `blgp` reads B from, in place of this one.
fn permute_lane(lane: Expr<'_>, blgp: u32) -> Expr<'_> {
    match blgp {
        0 => lane,
        1 | 2 => lane & 31 | (32 * (blgp - 1)),
        3 => (lane + 16) & 63,
        _ => lane & 15 | (16 * (blgp - 4)),
    }
}
