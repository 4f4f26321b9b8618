//! Wide loads whose values only go to one store, as when a tile is copied to LDS. The lanes' *records* then stay in
//! the order that they have in memory, which saves transposing them twice. Each part holds the next share of them.

use coxa_ir::analysis::{Uniformity, Uses};
use coxa_ir::{Coherence, Function, Op, Space, Value};
use rustc_hash::FxHashSet;

use super::addresses::Scattered;
use super::emitter::Emitter;
use super::memory::Transfer;
use crate::llvm::Operand;

/// The loads and the stores of copies.
pub fn find(function: &Function, uniformity: &Uniformity, uses: &Uses) -> FxHashSet<Value> {
    let is_ordinary = |access: Value| {
        let (Op::Load(how) | Op::Store(how)) = function[access].op else { return false };
        how.space != Space::Scratch && how.coherence != Coherence::Volatile
    };
    let copy = |store: Value| {
        let parts = function[store].args.get(2..).filter(|parts| matches!(parts.len(), 2 | 4))?;
        let (load, ty) = (*function[parts[0]].args.first()?, function[parts[0]].ty);
        let is_next = |(index, &part): (u32, &Value)| {
            let inst = &function[part];
            inst.op == Op::Part((index * ty.bytes() / 4) as u8)
                && (inst.args[0], inst.ty) == (load, ty)
                && uses.of(part) == [store]
        };
        let is_copy = matches!(function[store].op, Op::Store(_))
            && (0..).zip(parts).all(is_next)
            && [load, store].into_iter().all(is_ordinary)
            && !uniformity.is_uniform(function[load].args[1])
            && uses.of(load).len() == parts.len()
            && function.access_bytes(load) == function.access_bytes(store);
        is_copy.then_some([load, store])
    };
    function.values().filter_map(copy).flatten().collect()
}

impl Emitter<'_> {
    /// Cuts all the lanes' records into a share for each part.
    pub fn shares(&self, records: Operand) -> Vec<Operand> {
        let firsts = (0..records.ty.count()).step_by(self.lanes as usize);
        firsts.map(|first| self.writer.shuffle(records, first..first + self.lanes)).collect()
    }

    /// Runs a method that takes and gives a vector for each piece.
    pub fn copy_in_pieces(
        &self,
        copy: &Transfer,
        method: impl Fn(&Transfer) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let (writer, count) = (&self.writer, copy.pieces.len() as u32);
        let transpose = |vectors: &[Operand], rows: u32, columns: u32| match vectors {
            [] => Vec::new(),
            _ => {
                let sources =
                    (0..columns).flat_map(|column| (0..rows).map(move |row| row * columns + column));
                self.shares(writer.shuffle(writer.concatenate(vectors), sources))
            }
        };
        let stored = transpose(&copy.stored, self.lanes, count);
        transpose(&method(&Transfer { is_copy: false, stored, ..copy.clone() }), count, self.lanes)
    }

    /// Moves a record at a time. Lanes outside the mask load zero.
    pub fn copy_scattered(&self, copy: &Transfer, addresses: Scattered, mask: Operand) -> Vec<Operand> {
        let writer = &self.writer;
        let record = copy.element.times(copy.pieces.len() as u32);
        let (all, buffer) = (copy.element.times(record.count() * self.lanes), self.request_row(0));
        writer.store(
            if copy.is_store() { writer.concatenate(&copy.stored) } else { all.constant(0) },
            buffer,
            64,
        );
        self.for_each_lane_quickly(mask, addresses, |lane, outside| {
            let inside = writer.index(buffer, lane, copy.bytes);
            match copy.is_store() {
                true => self.store_lanes(copy, writer.load_volatile(record, inside, 1), outside),
                false => writer.store_volatile(self.load_lanes(copy, record, outside), inside, 1),
            }
        });
        if copy.is_store() { Vec::new() } else { self.shares(writer.load(all, buffer, 64)) }
    }
}
