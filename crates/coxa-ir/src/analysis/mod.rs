//! Facts about a function, which hold until it changes.

mod flow;
mod loops;
mod uniformity;
mod uses;

pub use flow::Flow;
pub use loops::{Loop, Loops};
pub use uniformity::Uniformity;
pub use uses::Uses;
