//! Facts about a function, which hold until it changes.

mod bdd;
mod flow;
mod loops;
mod mask_facts;
mod phases;
mod provenance;
mod steadiness;
mod uniformity;
mod uses;

pub(crate) use bdd::{Bdd, Diagrams};
pub use flow::Flow;
pub use loops::{Loop, Loops};
pub(crate) use mask_facts::MaskFacts;
pub(crate) use phases::racing_lds_accesses;
pub use provenance::{IMAGE, Pointers};
pub(crate) use provenance::{Origin, Provenance};
pub(crate) use steadiness::Steadiness;
pub use uniformity::Uniformity;
pub use uses::Uses;
