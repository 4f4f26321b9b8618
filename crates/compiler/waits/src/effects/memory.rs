//! The effects of memory instructions.

use coxa_isa::Operation::{self, *};
use coxa_isa::{Buffer, DataType, Feature, Flat, Image, Lds, ScalarMemory, Segment, Tensor, Widths};

use super::{Access, Destination, Effect, Effects, Lanes, Load};
use crate::counters::{Queue, Queues};
use crate::registers::{Halves, Span};

impl Effects {
    pub(super) fn scalar_memory(&mut self, operation: Operation, memory: &ScalarMemory, widths: Widths) {
        self.read(Span::of(memory.base, widths.base), Lanes::All);
        self.read(Span::of(memory.register_offset, 1), Lanes::All);
        let name = operation.name();
        let data = Span::of(memory.data, widths.data[0]);
        let is_atomic = name.contains("_atomic");
        if is_atomic || name.contains("_store") {
            self.read(data, Lanes::All);
            let returns = is_atomic && memory.cache.bits & 1 != 0;
            self.issue(Queues::SCALAR, Span::of(memory.data, old_value_width(operation)).filter(|_| returns));
        } else {
            self.issue(Queues::SCALAR, data);
        }
    }

    pub(super) fn lds(&mut self, operation: Operation, lds: &Lds, widths: Widths) {
        let (address_lanes, data_lanes) = match operation {
            // Its data is in the address field.
            ds_swizzle_b32 => (Lanes::SomeActive, Lanes::Active),
            ds_permute_b32 | ds_bpermute_b32 | ds_bpermute_fi_b32 => (Lanes::Active, Lanes::SomeActive),
            _ => (Lanes::Active, Lanes::Active),
        };
        self.read(Span::of(lds.address, widths.address), address_lanes);
        for (data, width) in lds.data.into_iter().zip(widths.data) {
            self.read(stored(operation, Span::of(data, width)), data_lanes);
        }
        if operation == ds_atomic_async_barrier_arrive_b64 {
            return;
        }
        let stores = ["ds_write", "ds_store"].iter().any(|name| operation.name().starts_with(name));
        if stores && lds.dst.is_none() && !lds.gds {
            return self
                .push(Effect::Issue { queues: Queues::LDS, destination: Destination::Lds(Queue::Lds) });
        }
        self.issue(Queues::LDS, loaded(operation, Span::of(lds.dst, widths.dst)));
    }

    pub(super) fn flat(&mut self, operation: Operation, flat: &Flat, widths: Widths) {
        self.read(Span::of(flat.address, widths.address), Lanes::Active);
        self.read(Span::of(flat.scalar_address, widths.base), Lanes::Active);
        self.read(stored(operation, Span::of(flat.data, widths.data[0])), Lanes::Active);
        // Asynchronous copies have a counter of their own, and prefetches none.
        if flat.lds_address.is_some() || matches!(operation, flat_prefetch_b8 | global_prefetch_b8) {
            return self.read(Span::of(flat.lds_address, 1), Lanes::Active);
        }
        if flat.to_lds {
            return self.issue_into_lds();
        }
        let is_store = flat.dst.is_none() && operation != global_inv;
        let queues = match (flat.segment, is_store && self.target.has(Feature::Vscnt)) {
            (Segment::Flat, true) => Queues::LDS,
            (Segment::Flat, false) => Queues::FLAT,
            (Segment::Global | Segment::Scratch, true) => return,
            (Segment::Global | Segment::Scratch, false) => Queues::VECTOR,
        };
        self.issue(queues, loaded(operation, Span::of(flat.dst, widths.dst)));
    }

    pub(super) fn buffer(&mut self, operation: Operation, buffer: &Buffer, widths: Widths) {
        self.read(Span::of(buffer.address, widths.address), Lanes::Active);
        self.read(Span::of(buffer.descriptor, widths.base), Lanes::Active);
        self.read(Span::of(buffer.scalar_offset, 1), Lanes::Active);
        let data = Span::of(buffer.data, widths.data[0]);
        if operation.name().contains("_load") {
            return if buffer.to_lds {
                self.issue_into_lds();
            } else {
                self.issue(Queues::VECTOR, loaded(operation, data));
            };
        }
        self.read(stored(operation, data), Lanes::Active);
        if buffer.returns {
            self.issue(Queues::VECTOR, Span::of(buffer.data, old_value_width(operation)));
        } else if data.is_none() || !self.target.has(Feature::Vscnt) {
            self.issue(Queues::VECTOR, None);
        }
    }

    /// A sample's result is not followed: it has a queue of its own, or on gfx10 and gfx11 may pass loads.
    pub(super) fn image(&mut self, operation: Operation, image: &Image, widths: Widths) {
        let sure = if image.dimension.is_some() { image.addresses.len() } else { 1 };
        for &address in &image.addresses[..sure] {
            self.read(Span::of(Some(address), 1), Lanes::Active);
        }
        self.read(Span::of(Some(image.descriptor), widths.base), Lanes::Active);
        self.read(Span::of(image.sampler, 4), Lanes::Active);
        let data = Span::of(Some(image.data), widths.data[0]);
        let is_store = matches!(operation, image_store | image_store_mip);
        if is_store {
            self.read(data, Lanes::Active);
        }
        if !is_store || !self.target.has(Feature::Vscnt) {
            self.issue(Queues::VECTOR, data.filter(|_| !is_store && image.sampler.is_none()));
        }
    }

    /// It has a counter of its own, which is not followed.
    pub(super) fn tensor(&mut self, tensor: &Tensor) {
        for (group, registers) in tensor.groups.into_iter().zip(Tensor::GROUP_REGISTERS) {
            self.read(Span::of(Some(group), registers), Lanes::All);
        }
    }

    pub(super) fn issue(&mut self, queues: Queues, result: Option<Span>) {
        let (lanes, after) = match queues {
            Queues::SCALAR => (Lanes::All, Queues::NONE),
            Queues::VECTOR if !self.target.has(Feature::VmemWriteVgprInOrder) => {
                (Lanes::Active, Queues::NONE)
            }
            _ => (Lanes::Active, queues),
        };
        self.touch(result, lanes, Access::Write { after }, true);
        let load = result.map(|span| Destination::Registers(Load { span, queues }));
        self.push(Effect::Issue { queues, destination: load.unwrap_or(Destination::Nowhere) });
    }

    fn issue_into_lds(&mut self) {
        self.push(Effect::Issue { queues: Queues::VECTOR, destination: Destination::Lds(Queue::Vector) });
    }
}

/// How many registers an atomic returns. A compare-and-swap reads twice as many.
fn old_value_width(operation: Operation) -> u8 {
    if operation.result_type().map(DataType::bits) == Some(64) { 2 } else { 1 }
}

/// The part of its registers that a load is sure to write.
fn loaded(operation: Operation, span: Option<Span>) -> Option<Span> {
    // M0 chooses the registers.
    let span = span.filter(|_| !matches!(operation, global_load_block | scratch_load_block))?;
    Some(span.only(d16_halves(operation).unwrap_or(Halves::BOTH)))
}

/// The part of its registers that a store or an atomic is sure to read.
fn stored(operation: Operation, span: Option<Span>) -> Option<Span> {
    let span = span.filter(|_| !matches!(operation, global_store_block | scratch_store_block))?;
    let is_narrow = matches!(operation.source_type(), Some(DataType::Bits(8 | 16)));
    Some(span.only(d16_halves(operation).unwrap_or(if is_narrow { Halves::LOW } else { Halves::BOTH })))
}

fn d16_halves(operation: Operation) -> Option<Halves> {
    let (_, rest) = operation.name().split_once("_d16")?;
    Some(match rest {
        "_format_xy" | "_format_xyzw" => Halves::BOTH,
        _ => Halves::one(rest.starts_with("_hi")),
    })
}
