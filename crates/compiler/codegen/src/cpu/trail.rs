//! Keeps the context's [`Trail`] and a tool's counters.
//!
//! The trail's stores are volatile, and LLVM cannot tell the context from global memory, so each access stays between
//! its own record and the next.

use std::mem::offset_of;

use coxa_ir::{Block, Op, Type, Value};
use coxa_workgroup::{AccessSite, AddressForm, Context, Position, Trail};

use super::emitter::{CONTEXT, Emitter};
use crate::llvm::{BranchWeights, Operand, Ty};

impl Emitter<'_> {
    fn leaves_trail(&self) -> bool {
        self.function.signature.call_paths.is_some()
    }

    fn trail_field(&self, offset: usize) -> Operand {
        self.writer.offset(CONTEXT, (offset_of!(Context, trail) + offset) as i64)
    }

    fn leave_in_trail(&self, offset: usize, value: Operand) {
        self.writer.store_volatile(value, self.trail_field(offset), 4);
    }

    fn mask_bits(&self, mask: Value) -> Operand {
        self.bits_of_condition(self.condition(mask))
    }

    fn bits_of_condition(&self, mask: Operand) -> Operand {
        match mask.ty.lanes {
            None => self.writer.cast("sext", mask, Ty::I64),
            Some(_) => self.writer.resize(self.bits_of(mask), 64),
        }
    }

    pub fn record_strip(&self, strip: Operand) {
        if self.leaves_trail() {
            self.leave_in_trail(offset_of!(Trail, strip), strip);
        }
    }

    pub fn pass_position(&self, value: Value) {
        let inst = &self.function[value];
        let mask = self.condition(inst.args[0]);
        self.position_masks.borrow_mut().insert(value, mask);
        if self.positions.eager.contains(&value) {
            let bits = self.bits_of_condition(mask);
            // An empty one would hide another strip's.
            let has_lanes = self.writer.compare("icmp ne", bits, Ty::I64.constant(0));
            self.if_else(has_lanes, BranchWeights::Likely, |has_lanes| {
                has_lanes.then(|| self.store_position(inst.origin, bits));
                Vec::new()
            });
        }
    }

    /// Records which lanes are in the loop that `block` polls for.
    pub fn record_loop(&self, block: Block) {
        let header = self.polls[&block];
        match self.positions.deferred.get(&block) {
            _ if !self.leaves_trail() => {}
            Some(position) => {
                let mask = self.position_masks.borrow()[position];
                self.store_position(self.function[*position].origin, self.bits_of_condition(mask));
            }
            None if self.lanes == 1 => self.store_position(self.function[header].origin, Ty::I64.constant(1)),
            // The loop's own are eager.
            None if self.dominators.dominates(header, block) => {}
            None => self.store_position(0, Ty::I64.constant(0)),
        }
    }

    /// A strip with no active lane may come to a wave's trap first. It leaves the lanes as they were last recorded.
    pub fn record_trap(&self, block: Block) {
        if let Some(&position) = self.positions.traps.get(&block) {
            let origin = Ty::I32.constant(self.function[position].origin.into());
            self.leave_in_trail(offset_of!(Trail, position) + offset_of!(Position, origin), origin);
        }
    }

    fn store_position(&self, origin: u32, mask: Operand) {
        let strip = self.writer.load(Ty::I32, self.trail_field(offset_of!(Trail, strip)), 4);
        for (offset, field) in [
            (offset_of!(Position, origin), Ty::I32.constant(origin.into())),
            (offset_of!(Position, strip), strip),
            (offset_of!(Position, mask), mask),
        ] {
            self.leave_in_trail(offset_of!(Trail, position) + offset, field);
        }
    }

    /// Stores no more than it takes to work out each lane's address. If a guard does not hold, the access goes to the
    /// runtime, which describes it again.
    pub fn record_access(&self, access: Value) {
        let (function, inst) = (self.function, &self.function[access]);
        if !function.is_in_trail(access) {
            return;
        }
        let (mask, address) = (inst.args[0], &function[inst.args[1]]);
        let leave_bases = |bases: &[Value]| {
            for (row, &base) in bases.iter().enumerate() {
                self.leave_in_trail(offset_of!(Trail, bases) + 8 * row, self.native(base));
            }
        };
        let parts = address.args.split_at_checked(3).filter(|_| !matches!(inst.op, Op::Atomic(..)));
        let form = match (address.op, parts) {
            _ if self.lanes == 1 => AddressForm::Unrecorded,
            _ if self.uniformity.is_uniform(inst.args[1]) => {
                leave_bases(&inst.args[1..2]);
                AddressForm::Uniform
            }
            (Op::Address { scale }, Some((&[_, _, offsets], bases)))
                if function.pattern_of(offsets).is_some() =>
            {
                leave_bases(bases);
                let in_bytes = |offset: u64| function[offsets].ty.signed(offset).wrapping_mul(scale.into());
                let offsets = function.pattern_of(offsets).into_iter().flatten().map(in_bytes).collect();
                AddressForm::Rows { rows: bases.len() as u32, offsets }
            }
            (Op::Address { scale }, Some((&[_, guard, index], base @ [_])))
                if function.constant_of(guard) == Some(1) && function[index].ty == Type::I32 =>
            {
                leave_bases(base);
                self.leave_in_trail(offset_of!(Trail, lanes), self.vector(index));
                AddressForm::Indexed { scale }
            }
            _ => {
                self.leave_in_trail(offset_of!(Trail, lanes), self.actual_address(inst.args[1]));
                AddressForm::Lanes
            }
        };
        // An access that faults has an active lane.
        let has_all_lanes = self.lanes == 1 || function.constant_of(mask) == Some(1);
        if !has_all_lanes {
            self.leave_in_trail(offset_of!(Trail, mask), self.mask_bits(mask));
        }
        let mut sites = self.access_sites.borrow_mut();
        sites.push(AccessSite {
            origin: inst.origin,
            bytes: function.access_bytes(access),
            has_all_lanes,
            form,
        });
        self.leave_in_trail(offset_of!(Trail, site), Ty::I32.constant(sites.len() as u64));
    }

    pub fn write_count(&self, value: Value, counter: u32) {
        let writer = &self.writer;
        let &[mask, weight] = &self.function[value].args[..] else { unreachable!("it is verified") };
        let lanes = match self.uniformity.is_uniform(mask) {
            true => {
                writer.select(self.native(mask), Ty::I64.constant(self.lanes.into()), Ty::I64.constant(0))
            }
            false => writer.intrinsic("ctpop", &[self.mask_bits(mask)]),
        };
        let gain = writer.binary("mul", lanes, writer.resize(self.native(weight), 64));
        let counters = self.field(Ty::POINTER, offset_of!(Context, counters));
        let place = writer.offset(counters, 8 * i64::from(counter));
        writer.store(writer.binary("add", writer.load(Ty::I64, place, 8), gain), place, 8);
    }
}
