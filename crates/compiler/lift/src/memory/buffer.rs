//! The `buffer_*` instructions, which reach memory through a descriptor.

use coxa_ir::{Coherence, Expr, Op, Scope, Space, Type};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Buffer, Feature};

use super::access::{Action, DataShape, Dwords, Location, choose, coherence, copy_to_lds};
use super::descriptor::{Descriptor, DescriptorLayout};
use super::format::{self, Packing};
use super::plain_action;
use crate::number::NumberType;
use crate::wave::Wave;

#[rustfmt::skip]
pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, buffer: &Buffer) -> Option<()> {
    let fence = |scope| {
        wave.builder.effect(Op::Fence(scope));
        Some(())
    };
    let load = |components, packing| format::load(wave, operation, buffer, components, packing);
    match operation {
        buffer_gl0_inv => fence(Scope::Workgroup),
        buffer_gl1_inv | buffer_wbinvl1 | buffer_wbinvl1_vol => fence(Scope::Device),
        buffer_inv | buffer_wbl2 if wave.has(Feature::CacheScopeBits) => fence(encoded_scope(buffer)),
        buffer_invl2 | buffer_wbl2 => fence(Scope::System),

        buffer_load_format_x | tbuffer_load_format_x => load(1, Packing::Dwords),
        buffer_load_format_xy | tbuffer_load_format_xy => load(2, Packing::Dwords),
        buffer_load_format_xyz | tbuffer_load_format_xyz => load(3, Packing::Dwords),
        buffer_load_format_xyzw | tbuffer_load_format_xyzw => load(4, Packing::Dwords),
        buffer_load_d16_format_x | tbuffer_load_d16_format_x => load(1, Packing::Halves),
        buffer_load_d16_format_xy | tbuffer_load_d16_format_xy => load(2, Packing::Halves),
        buffer_load_d16_format_xyz | tbuffer_load_d16_format_xyz => load(3, Packing::Halves),
        buffer_load_d16_format_xyzw | tbuffer_load_d16_format_xyzw => load(4, Packing::Halves),
        buffer_load_d16_hi_format_x => load(1, Packing::HighHalf),
        buffer_store_format_x | tbuffer_store_format_x => format::store(wave, buffer, 1, Packing::Dwords),
        buffer_store_format_xy | tbuffer_store_format_xy => format::store(wave, buffer, 2, Packing::Dwords),
        buffer_store_format_xyz | tbuffer_store_format_xyz => format::store(wave, buffer, 3, Packing::Dwords),
        buffer_store_format_xyzw | tbuffer_store_format_xyzw
            => format::store(wave, buffer, 4, Packing::Dwords),
        buffer_store_d16_format_x | tbuffer_store_d16_format_x
            => format::store(wave, buffer, 1, Packing::Halves),
        buffer_store_d16_format_xy | tbuffer_store_d16_format_xy
            => format::store(wave, buffer, 2, Packing::Halves),
        buffer_store_d16_format_xyz | tbuffer_store_d16_format_xyz
            => format::store(wave, buffer, 3, Packing::Halves),
        buffer_store_d16_format_xyzw | tbuffer_store_d16_format_xyzw
            => format::store(wave, buffer, 4, Packing::Halves),
        buffer_store_d16_hi_format_x => format::store(wave, buffer, 1, Packing::HighHalf),

        _ => access(wave, plain_action(operation)?, buffer),
    }
}

fn encoded_scope(buffer: &Buffer) -> Scope {
    const SC0: u8 = 1;
    const SC1: u8 = 1 << 2;
    match [SC1, SC0].map(|bit| buffer.cache.bits & bit != 0) {
        [true, true] => Scope::System,
        [true, false] => Scope::Device,
        [false, _] => Scope::Workgroup,
    }
}

fn access(wave: &Wave<'_>, action: Action, buffer: &Buffer) -> Option<()> {
    let element = BufferElement::new(wave, buffer, false)?;
    let action = action.in_memory(wave, Space::Global);
    let results = element.perform(action, coherence(buffer.cache), &action.inputs(wave, buffer.data)?);
    match action {
        Action::Load(_) if buffer.to_lds => copy_to_lds(wave, buffer.offset, &results),
        Action::Atomic(..) if !buffer.returns => {}
        _ => action.write_results(wave, buffer.data, &results),
    }
    Some(())
}

/// The part of a buffer that an instruction names.
pub(super) struct BufferElement<'a, 'b> {
    wave: &'a Wave<'b>,
    pub descriptor: Descriptor<'b>,
    stride: Expr<'b>,
    index: Option<Expr<'b>>,
    offset: Expr<'b>,
    /// The range check includes it when the range is in bytes, but not when it is in records.
    scalar_offset: Expr<'b>,
}

impl<'a, 'b> BufferElement<'a, 'b> {
    /// `None` if the instruction asks for a texture's fail status, which is not supported.
    pub fn new(wave: &'a Wave<'b>, buffer: &Buffer, uses_format: bool) -> Option<Self> {
        let descriptor = Descriptor::read(wave, buffer.descriptor.filter(|_| !buffer.texture_fail_enable)?);
        let address_part = |is_present: bool, index: u32| match buffer.address {
            Some(address) if is_present => wave.dword(address, index),
            _ => wave.builder.u32(0),
        };
        Some(Self {
            wave,
            stride: descriptor.vector_stride(uses_format),
            index: buffer.indexed.then(|| address_part(true, 0)),
            offset: address_part(buffer.has_offset, buffer.indexed.into()) + buffer.offset,
            scalar_offset: wave.read(buffer.scalar_offset?, NumberType::U32),
            descriptor,
        })
    }

    fn perform(&self, action: Action, coherence: Coherence, inputs: &[Expr<'b>]) -> Dwords<'b> {
        let wave = self.wave;
        let builder = self.wave.builder;
        let [base, _, _, flags] = self.descriptor.words;
        let is_scratch = if wave.facts.assumes_scratch && flags.op() == Op::Phi {
            wave.assumed_scratch.borrow_mut().push(flags.value);
            builder.bool(true)
        } else if wave.facts.has_scratch_descriptor {
            self.descriptor.adds_lane()
        } else {
            builder.bool(false)
        };
        // The base and the scalar offset count the bytes of a whole wave.
        let address = ((base + self.scalar_offset) >> wave.lanes.trailing_zeros()) + self.offset;
        let scratch = Location { space: Space::Scratch, mask: wave.exec() & is_scratch, address };
        let from_scratch = action.perform(scratch, coherence, inputs);
        if is_scratch.is_all_ones() {
            return from_scratch;
        }
        let is_swizzled = self.descriptor.is_swizzled() & self.stride.differs(0);
        wave.require(is_scratch | !is_swizzled, "is not supported with a swizzled buffer other than scratch");
        let mut results = self.perform_in_range(action, wave.exec() & !is_scratch, coherence, inputs);
        choose(&mut results, is_scratch, &from_scratch);
        results
    }

    /// Where `condition` holds, carries out an access that is in range or out of it as a whole.
    pub fn perform_whole(
        &self,
        action: Action,
        condition: Expr<'b>,
        coherence: Coherence,
        inputs: &[Expr<'b>],
    ) -> Dwords<'b> {
        self.wave.require(!self.descriptor.is_swizzled(), "is not supported with a swizzled buffer");
        let fits = self.fits(self.record_number(), action.bytes());
        let results = self.perform_in_range(action, self.wave.exec() & condition & fits, coherence, inputs);
        results.into_iter().map(|dword| fits.select(dword, 0)).collect()
    }

    fn record_number(&self) -> Expr<'b> {
        self.index.unwrap_or(self.wave.builder.u32(0))
            + self.descriptor.adds_lane().select(self.wave.lane(), 0)
    }

    /// Out of range, a load gives zero and a store does nothing. That is decided for each dword.
    fn perform_in_range(
        &self,
        action: Action,
        mask: Expr<'b>,
        coherence: Coherence,
        inputs: &[Expr<'b>],
    ) -> Dwords<'b> {
        let descriptor = &self.descriptor;
        let index = self.record_number();
        let record = index.resize(Type::I64) * self.stride.resize(Type::I64);
        let address =
            descriptor.base() + self.scalar_offset.resize(Type::I64) + record + self.offset.resize(Type::I64);
        let fits = self.fits(index, action.bytes());
        let mut results =
            action.perform(Location { space: Space::Global, mask: mask & fits, address }, coherence, inputs);
        for result in &mut results {
            *result = fits.select(*result, 0);
        }
        // An access that is only partly in range is repeated a dword at a time.
        let single = match action {
            Action::Load(_) => Action::Load(DataShape::dwords(1)),
            Action::Store(_) => Action::Store(DataShape::dwords(1)),
            Action::Atomic(..) => return results,
        };
        for dword in 0..(action.bytes() as usize / 4).saturating_sub(1) {
            let is_partial = !fits & self.fits(index, 4 * dword as u32 + 4);
            let location = Location {
                space: Space::Global,
                mask: mask & is_partial,
                address: address + 4 * dword as u32,
            };
            let read = single.perform(location, coherence, inputs.get(dword..=dword).unwrap_or_default());
            choose(results.get_mut(dword..).unwrap_or_default(), is_partial, &read);
        }
        results
    }

    /// Whether this many bytes from the offset are in range.
    fn fits(&self, index: Expr<'b>, bytes: u32) -> Expr<'b> {
        let records = self.descriptor.is_bound().select(self.descriptor.records(), 0);
        let stride = self.stride;
        let ends_by = |offset: Expr<'b>, limit: Expr<'b>| {
            offset.lt_unsigned(limit.max_unsigned(bytes - 1) - (bytes - 1))
        };
        let available = records.max_unsigned(self.scalar_offset) - self.scalar_offset;
        let is_record = index.lt_unsigned(records);
        let in_bytes = ends_by(self.offset, available);
        match self.descriptor.layout {
            DescriptorLayout::Gfx8 => ends_by(index * stride + self.offset, available),
            DescriptorLayout::Gfx9 if self.index.is_some() => stride.equals(0).select(in_bytes, is_record),
            DescriptorLayout::Gfx9 => in_bytes | self.descriptor.adds_lane(),
            DescriptorLayout::Gfx10 | DescriptorLayout::Gfx11 => {
                let rule = self.descriptor.out_of_bounds_select();
                let structured = is_record & (rule.has(1) | ends_by(self.offset, stride));
                rule.has(2).select(rule.has(1).select(in_bytes, records.differs(0)), structured)
            }
            DescriptorLayout::Cdna5 => {
                let end = self.scalar_offset.resize(Type::I64) + self.offset.resize(Type::I64) + bytes;
                let [index, stride] = [index, stride].map(|dword| dword.resize(Type::I64));
                let is_structured = self.descriptor.out_of_bounds_select().has(2);
                (index * stride + end).le_unsigned(self.descriptor.bytes())
                    & (!is_structured | end.le_unsigned(stride))
            }
        }
    }
}
