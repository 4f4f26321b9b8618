//! The built-in checks of a device, which call HIP as a program would.

mod bench;
mod checks;

pub use bench::Bench;
pub use checks::CHECKS;
