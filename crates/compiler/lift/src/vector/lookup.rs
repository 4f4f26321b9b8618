//! `v_perm_pk16_*`, which look up sixteen indices in a table of sixteen entries.

use coxa_ir::{Expr, Type};

use super::Alu;
use crate::element::{pack_fields, packed_field};
use crate::number::NumberType;

/// An entry has `width` bits. The table starts in the second source, and ends in the first.
pub(super) fn lift<'b>(alu: &Alu<'_, 'b>, width: u32) -> Option<()> {
    let dwords_of = |source: usize, is_pair: bool| {
        let value = alu.whole(source, NumberType::unsigned(if is_pair { Type::I64 } else { Type::I32 }));
        [value.low()].into_iter().chain(is_pair.then(|| value.high()))
    };
    let table: Vec<Expr<'b>> = dwords_of(1, width > 4).chain(dwords_of(0, width > 6)).collect();
    let indices: Vec<Expr<'b>> = dwords_of(2, true).collect();
    let entries: Vec<Expr<'b>> =
        (0..16).map(|at| packed_field(|dword| table[dword as usize], at, width)).collect();
    let look_up = |at: u32| {
        let index = packed_field(|dword| indices[dword as usize], at, 4);
        let halve = |entries: Vec<Expr<'b>>, bit: u32| {
            entries.chunks(2).map(|pair| index.has(1u32 << bit).select(pair[1], pair[0])).collect()
        };
        (0..4).fold(entries.clone(), halve)[0]
    };
    for (index, dword) in (0..).zip(pack_fields((0..16).map(look_up), width)) {
        alu.wave.write_dword(alu.vector.dst?, index, dword);
    }
    Some(())
}
