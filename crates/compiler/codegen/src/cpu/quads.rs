//! Accesses of two or four dwords for each lane, such as `float4`. They are transposed four lanes at a time, which
//! avoids the slow shuffles that cross the 128-bit parts of a register.

use super::emitter::Emitter;
use super::memory::Transfer;
use crate::llvm::{Operand, Ty};

impl Emitter<'_> {
    /// Takes a pointer for each lane. Returns a vector for each piece of a load.
    pub fn move_quads(&self, transfer: &Transfer, pointers: &[Operand]) -> Vec<Operand> {
        let writer = &self.writer;
        let Ok(pieces) = transfer.stored[..].try_into() else {
            let load = |&pointer: &Operand| self.load_lanes(transfer, Ty::I32.times(4), pointer);
            return self.pieces_of_quads(transfer, &pointers.iter().map(load).collect::<Vec<_>>());
        };
        let rows = self.transpose_parts(pieces);
        for (lane, &pointer) in (0..).zip(pointers) {
            self.store_lanes(
                transfer,
                writer.shuffle(rows[lane as usize % 4], lane & !3..(lane & !3) + 4),
                pointer,
            );
        }
        Vec::new()
    }

    /// Transposes four dwords for each lane into a vector for each piece.
    pub fn pieces_of_quads(&self, transfer: &Transfer, quads: &[Operand]) -> Vec<Operand> {
        let row = |first: usize| {
            self.writer.concatenate(&quads[first..].iter().step_by(4).copied().collect::<Vec<_>>())
        };
        let dwords = self.transpose_parts([0, 1, 2, 3].map(row));
        transfer.pieces.iter().map(|&piece| dwords[piece as usize / 4]).collect()
    }

    /// Transposes one `i64` for each lane into a vector of low halves and one of high halves.
    pub fn pieces_of_pairs(&self, pairs: &[Operand]) -> Vec<Operand> {
        let writer = &self.writer;
        let [first, second] = [0, 2].map(|start: usize| {
            let held = (0..).zip(pairs.chunks(4).flat_map(|four| &four[start..start + 2]));
            let empty = Ty::I64.times(self.lanes / 2).poison();
            let row = held.fold(empty, |row, (place, &pair)| writer.insert(row, pair, place));
            writer.bitcast(row, Ty::I32.times(self.lanes))
        });
        [[0, 2, 4, 6], [1, 3, 5, 7]].map(|picks| self.mix_parts(first, second, picks)).into()
    }

    /// Fills each 128-bit part from the same parts of two vectors, whose dwords count from 0 to 7.
    fn mix_parts(&self, first: Operand, second: Operand, picks: [u32; 4]) -> Operand {
        let source = |lane: u32| {
            let pick = picks[lane as usize % 4];
            pick / 4 * self.lanes + (lane & !3) + pick % 4
        };
        self.writer.shuffle_two(first, second, (0..self.lanes).map(source))
    }

    /// Transposes the 4 by 4 matrix in each 128-bit part of four vectors.
    fn transpose_parts(&self, [a, b, c, d]: [Operand; 4]) -> [Operand; 4] {
        let pairs =
            |first, second| [[0, 4, 1, 5], [2, 6, 3, 7]].map(|picks| self.mix_parts(first, second, picks));
        let (upper, lower) = (pairs(a, b), pairs(c, d));
        [0, 1, 2, 3].map(|row: usize| {
            self.mix_parts(upper[row / 2], lower[row / 2], [[0, 1, 4, 5], [2, 3, 6, 7]][row % 2])
        })
    }
}
