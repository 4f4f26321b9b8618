//! The `flat_*`, `global_*` and `scratch_*` instructions.

use coxa_ir::{Coherence, Expr, Op, Scope, Space, Type};
use coxa_isa::Operation::{self, *};
use coxa_isa::{Feature, Flat, Operand, Segment};

use super::access::{Action, DataShape, Location, coherence, copy_to_lds};
use super::{plain_action, transpose};
use crate::number::NumberType;
use crate::wave::Wave;

/// Where the high half of a flat address in scratch has its lane, on a target that puts it there.
const SCRATCH_LANE_BIT: u32 = 20;

#[rustfmt::skip]
pub(crate) fn lift(wave: &Wave<'_>, operation: Operation, flat: &Flat) -> Option<()> {
    let shape = || DataShape::of(operation);
    match operation {
        global_inv | global_wb | global_wbinv => fence(wave, flat),
        global_load_block | scratch_load_block => move_block(wave, flat, Action::Load(DataShape::dwords(1))),
        global_store_block | scratch_store_block => {
            move_block(wave, flat, Action::Store(DataShape::dwords(1)))
        }
        global_load_addtid_b32 => access(wave, flat, Action::Load(shape()?), &[by_lane_number(wave, flat)]),
        global_store_addtid_b32 => access(wave, flat, Action::Store(shape()?), &[by_lane_number(wave, flat)]),
        global_load_tr4_b64 => load_transposed(wave, flat, shape()?, 4),
        global_load_tr6_b96 => load_transposed(wave, flat, shape()?, 6),
        global_load_tr_b64 => load_transposed(wave, flat, shape()?, 8),
        global_load_tr_b128 => load_transposed(wave, flat, shape()?, 16),
        global_load_async_to_lds_b8 | global_load_async_to_lds_b32 | global_load_async_to_lds_b64
        | global_load_async_to_lds_b128 | cluster_load_async_to_lds_b8 | cluster_load_async_to_lds_b32
        | cluster_load_async_to_lds_b64 | cluster_load_async_to_lds_b128 => copy(wave, flat, shape()?, true),
        global_store_async_from_lds_b8 | global_store_async_from_lds_b32 | global_store_async_from_lds_b64
        | global_store_async_from_lds_b128 => copy(wave, flat, shape()?, false),
        flat_prefetch_b8 | global_prefetch_b8 => Some(()),
        _ => {
            let action = plain_action(operation)?;
            access(wave, flat, action, &locations(wave, flat, wave.exec(), action.bytes()))
        }
    }
}

/// An asynchronous copy, which is complete at once.
fn copy(wave: &Wave<'_>, flat: &Flat, shape: DataShape, is_load: bool) -> Option<()> {
    let address = wave.dword(flat.lds_address?, 0) + flat.offset;
    // Triton masks a load by an address beyond any LDS, and leaves that lane's global address unchecked.
    let is_wanted = address.lt_unsigned(wave.facts.target.max_lds_bytes()) | u32::from(!is_load);
    let mask = wave.exec() & is_wanted;
    let global = (locations(wave, flat, mask, shape.bytes)[0], coherence(flat.cache));
    let lds = (Location { space: Space::Lds, mask, address }, Coherence::Plain);
    let (from, to) = if is_load { (global, lds) } else { (lds, global) };
    let dwords = Action::Load(shape).perform(from.0, from.1, &[]);
    Action::Store(shape).perform(to.0, to.1, &dwords);
    Some(())
}

fn fence(wave: &Wave<'_>, flat: &Flat) -> Option<()> {
    // The field names a compute unit, a shader engine, the device or the system.
    let scopes = [Scope::Workgroup, Scope::Workgroup, Scope::Device, Scope::System];
    wave.builder.effect(Op::Fence(scopes[usize::from(flat.cache.bits >> 3 & 3)]));
    Some(())
}

fn read<'b>(wave: &Wave<'b>, operand: Option<Operand>, ty: Type) -> Expr<'b> {
    wave.read(operand.unwrap_or(Operand::Null), NumberType::unsigned(ty))
}

/// Where the lanes of the mask go, for an access of this many bytes.
fn locations<'b>(wave: &Wave<'b>, flat: &Flat, mask: Expr<'b>, bytes: u32) -> Vec<Location<'b>> {
    let offset = i64::from(flat.offset);
    let scale = if flat.scales_offset { bytes } else { 1 };
    let index = || read(wave, flat.address, Type::I32);
    let address = || match flat.scalar_address {
        Some(_) => {
            let extend = if wave.has(Feature::SignedGvsOffset) { Expr::resize_signed } else { Expr::resize };
            read(wave, flat.scalar_address, Type::I64) + extend(index(), Type::I64) * scale
        }
        None => read(wave, flat.address, Type::I64),
    };
    match flat.segment {
        Segment::Scratch => {
            let address = read(wave, flat.scalar_address, Type::I32) + index() * scale + offset;
            vec![Location { space: Space::Scratch, mask, address }]
        }
        Segment::Global => vec![Location { space: Space::Global, mask, address: address() + offset }],
        // There the offset counts towards the choice of memory.
        Segment::Flat if wave.has(Feature::GloballyAddressableScratch) => {
            by_aperture(wave, mask, address() + offset, 0)
        }
        Segment::Flat => by_aperture(wave, mask, address(), offset),
    }
}

/// One dword after another, from the scalar address.
fn by_lane_number<'b>(wave: &Wave<'b>, flat: &Flat) -> Location<'b> {
    let mask = wave.exec();
    let address = read(wave, flat.scalar_address, Type::I64) + (wave.lane() << 2).resize(Type::I64);
    Location { space: Space::Global, mask, address: address + i64::from(flat.offset) }
}

fn access<'b>(wave: &Wave<'b>, flat: &Flat, action: Action, locations: &[Location<'b>]) -> Option<()> {
    let action = action.in_memory(wave, Space::Global);
    let results = action.perform_at(locations, coherence(flat.cache), &action.inputs(wave, flat.data)?);
    if flat.to_lds {
        matches!(action, Action::Load(_)).then(|| copy_to_lds(wave, flat.offset as u32, &results))?;
    }
    action.write_results(wave, flat.dst, &results);
    Some(())
}

/// Only the first 32 lanes give addresses. An element has `width` bits.
fn load_transposed(wave: &Wave<'_>, flat: &Flat, shape: DataShape, width: u32) -> Option<()> {
    let action = Action::Load(shape);
    let mask = wave.exec() & wave.lane().lt_unsigned(32);
    let rows = action.perform_at(&locations(wave, flat, mask, shape.bytes), coherence(flat.cache), &[]);
    action.write_results(wave, flat.dst, &transpose::for_wmma(wave, &rows, width));
    Some(())
}

/// Loads or stores those of 32 registers whose bit in M0 is set.
fn move_block(wave: &Wave<'_>, flat: &Flat, action: Action) -> Option<()> {
    let first = (!flat.scales_offset).then(|| locations(wave, flat, wave.exec(), 4)[0])?;
    let registers = flat.dst.or(flat.data)?;

    for index in 0..32u32 {
        let is_chosen = wave.m0().has(1u32 << index);
        let old = wave.dword(registers, index);
        let location = Location { mask: first.mask & is_chosen, address: first.address + 4 * index, ..first };
        if let Some(&loaded) = action.perform(location, coherence(flat.cache), &[old]).first() {
            wave.write_dword(registers, index, is_chosen.select(loaded, old));
        }
    }
    Some(())
}

/// Sends each lane to the memory that its address is in.
fn by_aperture<'b>(wave: &Wave<'b>, mask: Expr<'b>, address: Expr<'b>, offset: i64) -> Vec<Location<'b>> {
    let mut locations = vec![Location { space: Space::Global, mask, address: address + offset }];
    let apertures = [
        (wave.flat_reaches_lds.get(), Space::Lds, wave.facts.apertures[0]),
        (wave.facts.flat_reaches_scratch, Space::Scratch, wave.facts.apertures[1]),
    ];
    for (_, space, aperture) in apertures.into_iter().filter(|&(is_reachable, ..)| is_reachable) {
        // Another lane's scratch is taken for global memory, where it faults.
        let has_lane = space == Space::Scratch && wave.has(Feature::GloballyAddressableScratch);
        let lane = if has_lane { wave.lane() << SCRATCH_LANE_BIT } else { wave.builder.u32(0) };
        let is_inside = address.high().equals(lane + aperture);
        locations[0].mask = locations[0].mask & !is_inside;
        locations.push(Location { space, mask: mask & is_inside, address: address.low() + offset });
    }
    locations
}
