//! Scratch, which is each work-item's private memory. The lanes' dwords are interleaved, so that a uniform address is
//! one vector in memory.

use std::mem::offset_of;

use coxa_ir::{Space, Value};
use coxa_workgroup::{Context, Service, state};

use super::addresses::Scattered;
use super::emitter::Emitter;
use super::memory::Transfer;
use crate::llvm::{BranchWeights, Operand, Ty};

impl Emitter<'_> {
    /// An access that is misaligned, or past the end of the stack, is left to the runtime.
    pub fn transfer_scratch(&self, transfer: &Transfer) -> Vec<Operand> {
        let writer = &self.writer;
        let source = self.function[transfer.value].args[1];
        let address = self.native(source);
        let known_bits = self.function[source].known_bits;
        let mut fits = self.is_inside(Space::Scratch, address, known_bits.max, transfer.bytes);
        let misalignment = u64::from(transfer.bytes.min(4) - 1);
        if known_bits.maybe_ones & misalignment != 0 {
            fits = writer.both(
                fits,
                writer.compare(
                    "icmp eq",
                    writer.with_constant("and", address, misalignment),
                    address.ty.constant(0),
                ),
            );
        }
        if address.ty.lanes.is_some() {
            fits = self.all(writer.select(transfer.mask, fits, fits.ty.constant(1)));
        }
        self.if_else(fits, BranchWeights::VeryLikely, |fits| {
            if !fits {
                return self.transfer_by_service(transfer);
            }
            let base = self.own_scratch();
            let row = writer.with_constant("and", address, !3);
            let byte = writer.with_constant("and", address, 3);
            if address.ty.lanes.is_none() {
                return self.transfer_rows(transfer, writer.index(base, row, self.lanes), byte);
            }
            let column = writer.binary(
                "add",
                byte,
                writer.vector(Ty::I32, (0..self.lanes).map(|lane| u64::from(4 * lane))),
            );
            let index = writer.binary("add", writer.with_constant("mul", row, self.lanes.into()), column);
            self.transfer_scattered(
                transfer,
                Scattered { base, index, scale: 1, dword_stride: 4 * self.lanes },
                transfer.mask,
            )
        })
    }

    /// The start of the current strip's scratch.
    pub fn own_scratch(&self) -> Operand {
        let writer = &self.writer;
        let size = writer.resize(self.field(Ty::I32, offset_of!(Context, scratch_bytes)), 64);
        let start = writer.binary("mul", size, writer.resize(self.strip.get(), 64));
        writer.index(self.field(Ty::POINTER, offset_of!(Context, scratch)), start, self.lanes)
    }

    /// For a strip of one lane: has the runtime report an access that is past the end of the stack.
    pub fn require_inside_stack(&self, access: Value, is_active: Operand, is_inside: Operand) {
        let writer = &self.writer;
        if !is_inside.is_true() {
            writer.require(writer.select(is_active, is_inside, Ty::BOOL.constant(1)), || {
                let bytes = self.function.access_bytes(access) as u8;
                let before = self.block_cache.take();
                self.serve_access(Service::Load { space: Space::Scratch, bytes }, access, []);
                self.block_cache.replace(before);
                writer.line(format_args!("ret i32 {}", state::FAILED));
            });
        }
    }

    /// `byte` is where in its dword a narrower value starts.
    fn transfer_rows(&self, transfer: &Transfer, first_row: Operand, byte: Operand) -> Vec<Operand> {
        let writer = &self.writer;
        let ty = Ty::I32.times(self.lanes);
        let bits = transfer.element.bits();
        let shifted = |op: &str, value: Operand| match bits {
            32 => value,
            _ => writer.binary(op, value, writer.splat(writer.with_constant("shl", byte, 3), self.lanes)),
        };
        let mut loaded = Vec::new();
        for (index, &piece) in transfer.pieces.iter().enumerate() {
            let row = writer.offset(first_row, (piece * self.lanes).into());
            let Some(&stored) = transfer.stored.get(index) else {
                loaded.push(writer.resize(shifted("lshr", writer.load(ty, row, 4)), bits));
                continue;
            };
            let is_whole = bits == 32 && transfer.mask.is_true();
            let old = if is_whole { ty.poison() } else { self.load_for_blend(ty, row) };
            let mut new = shifted("shl", writer.resize(stored, 32));
            if bits < 32 {
                let kept =
                    writer.with_constant("xor", shifted("shl", ty.constant((1 << bits) - 1)), u64::MAX);
                new = writer.binary("or", new, writer.binary("and", old, kept));
            }
            writer.store(writer.select(transfer.mask, new, old), row, 4);
        }
        loaded
    }
}
