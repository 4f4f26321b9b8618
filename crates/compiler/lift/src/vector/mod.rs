//! The vector ALU. Each family looks at an operation's name, and gives `None` if it is not its own.

mod alu;
mod compare;
mod convert;
mod dot;
mod dpp;
mod extremes;
mod float;
mod integer;
mod lanes;
mod matrix;
mod pack;
mod packed;
mod rounding;
mod small_float;
mod two_over_pi;
mod underflow;

use coxa_isa::Vector;

use crate::wave::{Wave, is_per_lane};
use alu::Alu;

pub(crate) use dpp::quad_permutation;
pub(crate) use lanes::relative_indices;

const FAMILIES: &[fn(&Alu<'_, '_>) -> Option<()>] = &[
    compare::lift,
    lanes::lift,
    convert::lift,
    float::lift,
    integer::lift,
    packed::lift,
    pack::lift,
    small_float::lift,
    dot::lift,
    matrix::lift,
];

pub(crate) fn lift(wave: &Wave<'_>, operation: &str, vector: &Vector) -> Option<()> {
    // `v_s_*` are the same operations on scalar registers.
    match operation.strip_prefix("v_s_") {
        Some(_) if vector.src.into_iter().flatten().any(is_per_lane) => None,
        name => lift_named(wave, name.or(operation.strip_prefix("v_"))?, vector),
    }
}

/// `name` is an operation without its prefix.
pub(crate) fn lift_named(wave: &Wave<'_>, name: &str, vector: &Vector) -> Option<()> {
    let alu = Alu::new(wave, name, vector);
    FAMILIES.iter().find_map(|family| family(&alu))
}
