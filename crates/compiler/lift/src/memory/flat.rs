//! The `flat_*`, `global_*` and `scratch_*` instructions.

use coxa_ir::{Expr, Op, PRIVATE_APERTURE, SHARED_APERTURE, Scope, Space, Type};
use coxa_isa::{Flat, Operand};

use super::access::{Action, Place, Shape, coherence, copy_to_lds};
use super::transpose;
use crate::number::Number;
use crate::wave::Wave;

pub(crate) fn lift(wave: &Wave<'_>, operation: &str, flat: &Flat) -> Option<()> {
    let (segment, name) = operation.split_once('_')?;
    if matches!(name, "inv" | "wb" | "wbinv") {
        let scope = [Scope::Workgroup, Scope::Workgroup, Scope::Device, Scope::System]
            [usize::from(flat.cache.bits >> 3 & 3)];
        wave.builder.effect(Op::Fence(scope));
        return Some(());
    }
    let read =
        |operand: Option<Operand>, ty| wave.read(operand.unwrap_or(Operand::Null), Number::unsigned(ty));
    // A transposing load uses the addresses of the first 32 lanes alone.
    let mask = if name.contains("_tr_") { wave.exec() & wave.lane().lt_unsigned(32) } else { wave.exec() };
    let offset = i64::from(flat.offset);
    let places = match segment {
        "scratch" => {
            let address = read(flat.scalar_address, Type::I32) + read(flat.address, Type::I32) + offset;
            vec![Place { space: Space::Scratch, mask, address }]
        }
        "global" => {
            let base = read(flat.scalar_address, Type::I64);
            let address = match flat.scalar_address {
                _ if name.contains("addtid") => base + (wave.lane() << 2).resize(Type::I64),
                Some(_) => base + read(flat.address, Type::I32).resize(Type::I64),
                None => read(flat.address, Type::I64),
            };
            vec![Place { space: Space::Global, mask, address: address + offset }]
        }
        _ => by_aperture(wave, read(flat.address, Type::I64), offset),
    };
    if name.ends_with("_block") {
        return move_block(wave, flat, places[0]);
    }
    let transposition = transpose::parse(name);
    let plain = transposition.as_ref().map_or(name, |(load, _)| load);
    let action =
        Action::parse(&plain.replace("_lds", "").replace("_addtid", ""))?.in_memory(wave, Space::Global);
    let mut results = action.perform_at(&places, coherence(flat.cache), &action.inputs(wave, flat.data)?);
    if let Some((_, width)) = transposition {
        results = transpose::in_rows_of_8(wave, &results, width).into();
    }
    if flat.to_lds {
        matches!(action, Action::Load(_)).then(|| copy_to_lds(wave, flat.offset as u32, &results))?;
    }
    action.write_results(wave, flat.dst, &results);
    Some(())
}

/// Loads or stores those of 32 registers whose bit in M0 is set.
fn move_block<'b>(wave: &Wave<'b>, flat: &Flat, first: Place<'b>) -> Option<()> {
    let registers = flat.dst.or(flat.data)?;
    let action = if flat.dst.is_some() { Action::Load } else { Action::Store }(Shape::dwords(1));
    for index in 0..32u32 {
        let (is_chosen, old) = (wave.m0().has(1u32 << index), wave.dword(registers, index));
        let place = Place { mask: first.mask & is_chosen, address: first.address + 4 * index, ..first };
        if let Some(&loaded) = action.perform(place, coherence(flat.cache), &[old]).first() {
            wave.write_dword(registers, index, is_chosen.select(loaded, old));
        }
    }
    Some(())
}

/// Sends each lane to the memory that its address is in.
fn by_aperture<'b>(wave: &Wave<'b>, address: Expr<'b>, offset: i64) -> Vec<Place<'b>> {
    let mut places = vec![Place { space: Space::Global, mask: wave.exec(), address: address + offset }];
    let apertures = [
        (wave.setting.flat_reaches_lds, Space::Lds, SHARED_APERTURE),
        (wave.setting.flat_reaches_scratch, Space::Scratch, PRIVATE_APERTURE),
    ];
    for (_, space, aperture) in apertures.into_iter().filter(|&(is_reachable, ..)| is_reachable) {
        let is_inside = address.high().equals(aperture);
        places[0].mask = places[0].mask & !is_inside;
        places.push(Place { space, mask: wave.exec() & is_inside, address: address.low() + offset });
    }
    places
}
