//! SIMD code for the CPU: one function that runs a workgroup's strips, as `coxa_workgroup::Sweep` describes.

mod atomics;
mod bit_merges;
mod frames;
mod host;
mod lane_loop;
mod memory;
mod plan;
mod prefetch;
mod quads;
mod runs;
mod scratch;
mod sweep;
mod values;

use coxa_ir::Function;
use coxa_ir::passes::Observer;
use coxa_workgroup::Layout;

pub use host::{Host, Simd};

pub const SWEEP_SYMBOL: &str = "coxa_sweep";

/// The most work-items along an axis that code for one block size runs. A global index is then never a negative
/// `int`, so its signed quotients and extensions are as simple as unsigned ones.
pub const LONGEST_GRID: u32 = (1 << 31) - 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub host: Host,
    /// The size of every workgroup. With `None`, the code runs any.
    pub block: Option<[u32; 3]>,
    /// Whether a launch may add to the kernel's own LDS.
    pub dynamic_lds: bool,
    /// Whether the launch keeps the kernel's [`Pointers`](coxa_ir::analysis::Pointers) apart.
    pub has_pointers_apart: bool,
    /// How wide strips must be. A wave is the most. With `None`, their cost decides.
    pub strip_lanes: Option<u32>,
}

pub struct Module {
    pub text: String,
    pub layout: Layout,
}

/// Takes a function that is optimised, and not yet expanded.
pub fn emit_observed(function: &Function, options: &Options, observer: &mut Observer<'_>) -> Module {
    let mut function = plan::in_strips(function, options, observer);
    // It costs little beside LLVM's work, which would turn some faults into wrong code.
    assert_eq!(coxa_ir::verify(&function), Ok(()));
    frames::prepare(&mut function);
    sweep::write(&function, options)
}

// TRANSITIONAL
pub fn emit(function: &Function, options: &Options) -> Module {
    emit_observed(function, options, &mut |_, _| ())
}
