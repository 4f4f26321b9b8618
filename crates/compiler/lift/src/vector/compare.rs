//! `v_cmp_*` and `v_cmpx_*`.

use coxa_ir::{Expr, Math, Type};
use coxa_isa::{Operand, sgpr};

use super::Alu;
use crate::number::Number;

pub(super) fn lift(alu: &Alu<'_, '_>) -> Option<()> {
    let (stem, number) = Number::split(alu.name.strip_prefix("cmp")?)?;
    let (kind, relation) = stem.split_once('_')?;
    let holds = match relation {
        "class" if number.ty == Type::I16 => {
            half_class(alu.exact_float(0, number.ty), alu.bits(1, Number::unsigned(Type::I16)).low())
        }
        "class" => alu.exact_float(0, number.ty).math(Math::Class, &[alu.dword(1)]),
        _ => number.compare(relation, alu.source(0, number), alu.source(1, number))?,
    };
    alu.write_mask(holds);
    if kind == "x" {
        alu.wave.write_mask(Operand::Sgpr(sgpr::EXEC), alu.enabled(holds));
    }
    Some(())
}

/// Converting would make a denormal normal and a signalling NaN quiet, so the fields are moved by hand.
fn half_class<'b>(half: Expr<'b>, classes: Expr<'b>) -> Expr<'b> {
    let magnitude = half.fabs().low() << 13;
    let magnitude = magnitude.unless(half.exponent_field().equals(31), magnitude | 0x7f80_0000);
    (half.sign().low() << 16 | magnitude).math(Math::Class, &[classes])
}
