//! The tensor data mover, which copies a tile of up to five dimensions between memory and LDS.
//!
//! A copy is complete at once. It ignores EXEC: the wave takes the tile row by row, with a lane for each piece.

use coxa_ir::{Coherence, Expr, Space, Type};
use coxa_isa::{Operation, Tensor};

use super::access::{Action, DataShape, Location, coherence};
use super::lds::arrive_at_barrier;
use crate::control::Values;
use crate::wave::Wave;

/// A field of the descriptor: its group, its first bit there and its width.
type Field = (usize, u32, u32);

const COUNT: Field = (0, 0, 2);
const HAS_WIDE_INDICES: Field = (0, 30, 1);
const GATHERS: Field = (0, 31, 1);
const LDS_ADDRESS: Field = (0, 32, 32);
const GLOBAL_ADDRESS: Field = (0, 64, 57);
/// As a power of two. Sizes and strides count elements.
const ELEMENT_BYTES: Field = (1, 16, 2);
const ARRIVES: Field = (1, 18, 1);
const ITERATES: Field = (1, 19, 1);
const PADS: Field = (1, 20, 1);
/// Eight bytes times two to this power.
const PAD_INTERVAL: Field = (1, 22, 3);
/// In dwords, less one.
const PAD_AMOUNT: Field = (1, 25, 7);
/// In units of eight bytes.
const BARRIER_ADDRESS: Field = (1, 32, 16);
const TENSOR_SIZES: [Field; 5] = [(1, 48, 32), (1, 80, 32), (2, 0, 32), (2, 32, 32), (3, 48, 32)];
/// Zero for a dimension that the tile does not have.
const TILE_SIZES: [Field; 5] = [(1, 112, 16), (1, 128, 16), (1, 144, 16), (2, 112, 16), (3, 80, 16)];
/// Of each dimension but the first.
const STRIDES: [Field; 4] = [(1, 160, 48), (1, 208, 48), (2, 64, 48), (3, 0, 48)];
/// Iteration takes this dimension's fields: the step in LDS for its tensor size, and the count less one for its tile
/// size.
const ITERATED: usize = 3;

pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, tensor: &Tensor) -> Option<()> {
    let is_load = match operation {
        Operation::tensor_load_to_lds => true,
        Operation::tensor_store_from_lds => false,
        _ => return None,
    };
    let copy = TileCopy { wave, tensor, is_load };
    let is_valid = copy.get(COUNT).differs(0);
    wave.choose(is_valid & copy.get(TILE_SIZES[0]).differs(0), || copy.all_rows(), Values::new);
    let arrives = is_valid & copy.is_set(ARRIVES) & wave.lane().equals(0);
    if !arrives.is_zero() {
        arrive_at_barrier(arrives, copy.get(BARRIER_ADDRESS) << 3);
    }
    Some(())
}

struct TileCopy<'a, 'b> {
    wave: &'a Wave<'b>,
    tensor: &'a Tensor,
    is_load: bool,
}

/// Its sizes and offsets are in bytes.
#[derive(Clone, Copy)]
struct Row<'b> {
    global: Expr<'b>,
    /// Where the tile starts in LDS, and the row in the tile before any padding.
    lds: Expr<'b>,
    offset: Expr<'b>,
    bytes: Expr<'b>,
    /// How much of it is inside the tensor. The rest reads as zero, and is not written.
    inside: Expr<'b>,
}

impl<'b> TileCopy<'_, 'b> {
    /// An `I64` if the field has more than 32 bits.
    fn get(&self, (group, first, width): Field) -> Expr<'b> {
        let dword = |index: u32| self.wave.dword(self.tensor.groups[group], first / 32 + index);
        if first % 32 + width <= 32 {
            return dword(0).field(first % 32, width);
        }
        dword(0).pack(dword(1)).field(first % 32, width).resize(if width > 32 {
            Type::I64
        } else {
            Type::I32
        })
    }

    fn is_set(&self, field: Field) -> Expr<'b> {
        self.get(field).differs(0)
    }

    fn iterates(&self) -> Expr<'b> {
        self.is_set(ITERATES) & !self.is_set(GATHERS)
    }

    /// Zero for a dimension that is not used.
    fn tile_size(&self, dimension: usize) -> Expr<'b> {
        let size = self.get(TILE_SIZES[dimension]);
        match dimension {
            0 | 1 => size,
            2 => size.unless(self.is_set(GATHERS), 0),
            _ => size.unless(self.is_set(GATHERS) | self.iterates(), 0),
        }
    }

    fn all_rows(&self) -> Values<'b> {
        let wave = self.wave;
        let rows = (1..5)
            .fold(wave.builder.u32(1), |rows, dimension| rows * self.tile_size(dimension).max_unsigned(1));
        let iterations = self.iterates().select(self.get(TILE_SIZES[ITERATED]) + 1, 1);
        let has_rows = !self.is_set(GATHERS) | self.tile_size(1).differs(0);
        let copy_row = |number: Expr<'b>, _: &[Expr<'b>]| {
            let iteration = number.div_unsigned(rows);
            let row = self.row(iteration, number - iteration * rows);
            let is_aligned = !(row.global.low() | row.lds | row.bytes | row.inside).has(3);
            wave.choose(is_aligned, || self.copy(row, 4), || self.copy(row, 1))
        };
        wave.choose(has_rows, || wave.repeat(rows * iterations, &[], copy_row), Values::new)
    }

    fn row(&self, iteration: Expr<'b>, number: Expr<'b>) -> Row<'b> {
        let builder = self.wave.builder;
        let mut element = iteration.resize(Type::I64) * self.get(STRIDES[ITERATED - 1]);
        let mut is_inside = builder.bool(true);
        let mut rest = number;
        for dimension in 1..5 {
            let size = self.tile_size(dimension);
            let outer = rest.div_unsigned(size.max_unsigned(1));
            let mut position = rest - outer * size.max_unsigned(1);
            if dimension == 1 {
                position = self.is_set(GATHERS).select(self.gathered_row(position), position);
            }
            is_inside =
                is_inside & (size.equals(0) | position.lt_unsigned(self.get(TENSOR_SIZES[dimension])));
            element = element + position.resize(Type::I64) * self.get(STRIDES[dimension - 1]);
            rest = outer;
        }
        let shift = self.get(ELEMENT_BYTES);
        let bytes = self.tile_size(0) << shift;
        Row {
            global: self.get(GLOBAL_ADDRESS) + (element << shift),
            lds: self.get(LDS_ADDRESS) + ((iteration * self.get(TENSOR_SIZES[ITERATED])) << shift),
            offset: number * bytes,
            bytes,
            inside: is_inside.select(self.tile_size(0).min_unsigned(self.get(TENSOR_SIZES[0])) << shift, 0),
        }
    }

    /// The last two groups of a gather's descriptor are a list of rows.
    fn gathered_row(&self, index: Expr<'b>) -> Expr<'b> {
        let is_wide = self.is_set(HAS_WIDE_INDICES);
        let wanted = is_wide.select(index, index >> 1);
        let dword = (0..8u32).fold(self.wave.builder.u32(0), |so_far, at| {
            so_far.unless(wanted.equals(at), self.get((2 + at as usize / 4, at % 4 * 32, 32)))
        });
        is_wide.select(dword, (dword >> ((index & 1) << 4)).field(0, 16))
    }

    fn copy(&self, row: Row<'b>, piece_bytes: u32) -> Values<'b> {
        let wave = self.wave;
        let shape = DataShape::bytes(piece_bytes);
        let step = wave.lanes * piece_bytes;
        wave.repeat((row.bytes + (step - 1)).div_unsigned(step), &[], |index, _| {
            let byte = index * step + wave.lane() * piece_bytes;
            let is_inside = byte.lt_unsigned(row.inside);
            let global = Location {
                space: Space::Global,
                mask: is_inside,
                address: row.global + byte.resize(Type::I64),
            };
            let lds = Location { space: Space::Lds, mask: is_inside, address: row.lds + row.offset + byte };
            if self.is_load {
                let loaded = Action::Load(shape).perform(global, coherence(self.tensor.cache), &[])[0];
                let address = lds.address + self.padding_before(row.offset + byte);
                let lds = Location { mask: byte.lt_unsigned(row.bytes), address, ..lds };
                Action::Store(shape).perform(lds, Coherence::Plain, &[is_inside.select(loaded, 0)]);
            } else {
                let loaded = Action::Load(shape).perform(lds, Coherence::Plain, &[]);
                Action::Store(shape).perform(global, coherence(self.tensor.cache), &loaded);
            }
            Values::new()
        })
    }

    fn padding_before(&self, offset: Expr<'b>) -> Expr<'b> {
        let gaps = offset >> (self.get(PAD_INTERVAL) + 3);
        self.is_set(PADS).select(gaps * ((self.get(PAD_AMOUNT) + 1) << 2), 0)
    }
}
