//! Turns the IR's addresses into pointers, and tests them against the size of their space.

use std::mem::offset_of;

use coxa_ir::{Binary, Op, Space, Value};
use coxa_workgroup::Context;

use super::emitter::Emitter;
use crate::llvm::{Operand, Ty};

/// The address of each lane: `base + index * scale`, with each further dword `dword_stride` bytes on.
#[derive(Clone, Copy)]
pub struct Scattered {
    pub base: Operand,
    pub index: Operand,
    pub scale: u32,
    pub dword_stride: u32,
}

impl Emitter<'_> {
    /// Keeps a constant term out of a 32-bit sum that cannot wrap, so that it becomes the instruction's displacement.
    pub fn pointer_to(&self, space: Space, address: Value) -> Operand {
        let function = self.function;
        let inst = &self.function[address];
        if inst.op == Op::Binary(Binary::Add)
            && space != Space::Global
            // In another block, the operands may not have been spilled.
            && inst.block == self.block.get()
            && !self.invariants.contains(address)
            && let Some(constant) = function.constant_of(inst.args[1])
            && function[inst.args[0]].known_bits.max + constant <= u32::MAX.into()
        {
            return self.writer.offset(self.pointer_to(space, inst.args[0]), constant as i64);
        }
        // LLVM fits a loop's counter into an instruction's address only if it indexes a pointer.
        if let (Op::Binary(Binary::Add), Space::Global, &[base, offset]) = (inst.op, space, &inst.args[..])
            && self.lanes == 1
            && inst.block == self.block.get()
            && !self.invariants.contains(address)
        {
            return self.writer.index(self.pointer(space, self.native(base)), self.native(offset), 1);
        }
        self.pointer(space, self.native(address))
    }

    /// Where a uniform address points. In scratch, that holds only for a strip of one lane.
    pub fn pointer(&self, space: Space, address: Operand) -> Operand {
        let writer = &self.writer;
        let base = match space {
            Space::Global => return writer.to_pointer(address, 0),
            Space::Lds => self.field(Ty::POINTER, offset_of!(Context, lds)),
            Space::Exchange => {
                let wave = writer.with_constant(
                    "udiv",
                    self.strip.get(),
                    (self.function.signature.wave_lanes / self.lanes).into(),
                );
                writer.index(
                    self.field(Ty::POINTER, offset_of!(Context, exchange)),
                    writer.resize(wave, 64),
                    self.function.exchange_bytes,
                )
            }
            Space::Scratch => self.own_scratch(),
        };
        writer.index(base, writer.resize(address, 64), 1)
    }

    /// Whether `bytes` at an address, or at each of a vector of them, lie inside their space. `max` is the greatest
    /// that the address can be, and may make the test constant.
    pub fn is_inside(&self, space: Space, address: Operand, max: u64, bytes: u32) -> Operand {
        let writer = &self.writer;
        let signature = &self.function.signature;
        let (least_size, grows, field) = match space {
            Space::Lds => {
                (signature.static_lds_bytes, self.options.dynamic_lds, offset_of!(Context, lds_bytes))
            }
            Space::Scratch => (signature.scratch_bytes, true, offset_of!(Context, scratch_bytes)),
            Space::Global | Space::Exchange => return address.ty.with_bits(1).constant(1),
        };
        if max + u64::from(bytes) <= least_size.into() {
            return address.ty.with_bits(1).constant(1);
        }
        let size = if grows { self.field(Ty::I32, field) } else { Ty::I32.constant(least_size.into()) };
        let end = writer.intrinsic("usub.sat", &[size, Ty::I32.constant(u64::from(bytes) - 1)]);
        writer.compare("icmp ult", address, address.ty.lanes.map_or(end, |lanes| writer.splat(end, lanes)))
    }

    /// The address of each lane, computed in full.
    pub fn actual_address(&self, address: Value) -> Operand {
        let inst = &self.function[address];
        let writer = &self.writer;
        match inst.op {
            Op::Address { scale } if self.function.constant_of(inst.args[1]) == Some(1) => {
                let row_lanes = self.lanes / (inst.args.len() as u32 - 3);
                let rows: Vec<Operand> =
                    inst.args[3..].iter().map(|&base| writer.splat(self.native(base), row_lanes)).collect();
                let base = writer.concatenate(&rows);
                let offsets = self.vector(inst.args[2]);
                writer.binary(
                    "add",
                    base,
                    writer.with_constant("mul", writer.cast("sext", offsets, base.ty), scale.into()),
                )
            }
            Op::Address { .. } => self.vector(inst.args[0]),
            _ => self.vector(address),
        }
    }

    /// Returns the lanes' addresses, and the mask without the lanes that are outside LDS.
    pub fn scattered(&self, space: Space, address: Value, bytes: u32, mask: Operand) -> (Scattered, Operand) {
        let inst = &self.function[address];
        let at = |base: Operand, index: Operand, scale: u32| Scattered {
            base: self.pointer(space, base),
            index,
            scale,
            dword_stride: 4,
        };
        match inst.op {
            Op::Address { scale }
                if space == Space::Global
                    && inst.args.len() == 4
                    && self.function.constant_of(inst.args[1]) == Some(1) =>
            {
                (at(self.native(inst.args[3]), self.vector(inst.args[2]), scale.into()), mask)
            }
            _ => {
                let index = self.actual_address(address);
                let inside = self.is_inside(space, index, inst.known_bits.max, bytes);
                (at(index.ty.one_lane().constant(0), index, 1), self.writer.both(mask, inside))
            }
        }
    }
}
