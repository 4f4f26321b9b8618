//! One GPU's agent, and what its streams share.

use std::sync::Arc;

use coxa_compile::Driver;
use coxa_runtime::{Lock, Properties};

use crate::library::Hsa;
use crate::memory::{Buffers, Pools};
use crate::ring::Ring;

/// What all the GPUs have in common.
pub struct Host {
    pub agent: u64,
    pub pools: Pools,
    /// Fine-grained and uncached.
    pub argument_pool: u64,
    pub gpus: Vec<u64>,
    /// Whether the driver has shared virtual memory.
    pub has_svm: bool,
}

pub struct Gpu {
    pub hsa: &'static Hsa,
    pub host: Arc<Host>,
    pub agent: u64,
    pub properties: Properties,
    pub pools: Pools,
    /// The other GPUs that can be given access to its memory.
    pub possible_peers: Vec<u64>,
    pub compiler: Arc<Driver>,
    pub rings: Lock<Vec<Arc<Ring>>>,
    /// Held while a cooperative kernel runs, since two could each hold a part of the GPU and wait for the rest.
    pub cooperation: Lock<()>,
    pub arguments: Buffers,
    pub staging: Buffers,
}
