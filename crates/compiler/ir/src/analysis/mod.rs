//! Analyses. Their results hold until the function changes.

mod barrier_intervals;
mod bdd;
mod dominators;
mod loops;
mod mask_facts;
mod pressure;
mod provenance;
mod uniformity;
mod uses;
mod wave_uniformity;

pub use barrier_intervals::lds_intervals;
pub(crate) use barrier_intervals::racing_lds_accesses;
pub(crate) use bdd::{Bdd, BddManager};
pub use dominators::DominatorTree;
pub use loops::{Loop, Loops};
pub(crate) use mask_facts::MaskFacts;
pub use pressure::register_pressure;
pub use provenance::{IMAGE, Pointers, stores_to_flags, written_roots};
pub(crate) use provenance::{Provenance, RootSet};
pub use uniformity::Uniformity;
pub use uses::Uses;
pub(crate) use wave_uniformity::WaveUniformity;
