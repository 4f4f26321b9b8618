//! The scalar ALU, and the scalar instructions that wait, signal or reach hardware registers.

mod alu;
pub(crate) mod barriers;
pub(crate) mod system;
mod table;

pub(crate) use table::lift;
