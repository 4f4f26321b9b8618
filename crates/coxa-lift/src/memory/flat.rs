//! The `flat_*`, `global_*` and `scratch_*` instructions.

use coxa_ir::{Expr, Op, PRIVATE_APERTURE, SHARED_APERTURE, Scope, Space, Type};
use coxa_isa::{Flat, Operand};

use super::access::{Action, Place, coherence, copy_to_lds};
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
    let action = Action::parse(&name.replace("_lds", "").replace("_addtid", ""))?;
    let read =
        |operand: Option<Operand>, ty| wave.read(operand.unwrap_or(Operand::Null), Number::unsigned(ty));
    let (mask, offset) = (wave.exec(), i64::from(flat.offset));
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
    let results = action.perform_at(&places, coherence(flat.cache), &action.inputs(wave, flat.data)?);
    if flat.to_lds {
        matches!(action, Action::Load(_)).then(|| copy_to_lds(wave, flat.offset as u32, &results))?;
    }
    action.write_results(wave, flat.dst, &results);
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
