//! `v_cmp_*` and `v_cmpx_*`.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::{Operand, sgpr};

use super::Alu;
use crate::number::{NumberType, Relation};

pub(super) fn holds<'b>(alu: &Alu<'_, 'b>, relation: Relation) -> Expr<'b> {
    alu.source_type.compare(relation, alu.a(), alu.b())
}

/// Whether the first source is in one of the classes of float that the second has a bit for.
pub(super) fn is_in_class<'b>(alu: &Alu<'_, 'b>) -> Expr<'b> {
    let value = alu.exact_float(0, alu.source_type.ty);
    if value.ty() == Type::I16 {
        half_class(value, alu.bits(1, NumberType::unsigned(Type::I16)).low())
    } else {
        value.math(Math::Class, &[alu.dword(1)])
    }
}

/// Converting would make a denormal normal and a signalling NaN quiet, so this moves the fields itself.
fn half_class<'b>(half: Expr<'b>, classes: Expr<'b>) -> Expr<'b> {
    let magnitude = half.fabs().low() << 13;
    let magnitude = magnitude.unless(half.exponent_field().equals(31), magnitude | f32::INFINITY.to_bits());
    (half.sign().low() << 16 | magnitude).math(Math::Class, &[classes])
}

pub(super) fn write<'b>(alu: &Alu<'_, 'b>, holds: Expr<'b>) -> Option<()> {
    alu.write_mask(holds);
    Some(())
}

pub(super) fn write_with_exec<'b>(alu: &Alu<'_, 'b>, holds: Expr<'b>) -> Option<()> {
    alu.write_mask(holds);
    alu.wave.write_mask(Operand::Sgpr(sgpr::EXEC), alu.enabled(holds));
    Some(())
}
