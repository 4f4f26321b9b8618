//! The passes, a file each, and the order in which they run.

mod blocks;
mod dead_code;
mod expand;
mod simplify;

pub use expand::expand;
pub use simplify::simplify;

use crate::Function;

/// The passes that suit every device. They keep the meaning of a whole wave.
pub fn optimize(function: &mut Function) {
    simplify(function);
    dead_code::compact(function);
}
