//! Code for an NVIDIA GPU: one kernel, whose one parameter is a [`Header`] followed by the arguments.

mod instructions;
mod launch;
mod memory;
mod start;
mod tensor;

use coxa_ir::Function;
use coxa_ir::analysis::Pointers;
use coxa_ir::passes::Observer;
use coxa_ir::threads::{self, Hardware};

use crate::llvm::{Label, Operand};

pub use instructions::{compiler_flags, join_modules, symbol};
pub use launch::{Header, Mailbox, STACK_OVERFLOW, parameter_bytes};

const WARP: u32 = 32;

/// What code may assume of its launch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The size of every workgroup. With `None`, the code runs any size.
    pub block: Option<[u32; 3]>,
    pub dynamic_lds: bool,
    /// The scratch of each work-item.
    pub scratch_bytes: u32,
    /// Offsets of arguments, each with how many of its low bits are zero.
    pub zeros: Vec<(u32, u8)>,
    /// The pointers that are in different allocations.
    pub disjoint: Pointers,
}

/// How work-items are assigned to the threads of a CUDA block, which has one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ThreadLayout {
    /// Each group of `items` work-items takes `threads` threads. The last group may be smaller.
    pub items: u32,
    pub threads: u32,
}

impl ThreadLayout {
    pub fn threads_for(self, items: u32) -> u32 {
        items.div_ceil(self.items) * self.threads
    }
}

struct Ptx<'f> {
    options: &'f Options,
    symbol: &'f str,
    /// The address space for global accesses. It is the generic one if some address may point into the parameter.
    global_space: u32,
    lds: Operand,
    /// For each of the thread's lanes.
    scratch: Vec<Operand>,
    overflow: Label,
}

type Emitter<'f> = super::emitter::Emitter<'f, Ptx<'f>>;

pub struct Module {
    pub text: String,
    pub layout: ThreadLayout,
}

/// Takes a function that is optimised, and not yet expanded.
pub fn emit(function: &Function, symbol: &str, options: &Options, observer: &mut Observer<'_>) -> Module {
    let hardware = Hardware { warp: WARP, is_amd: false, has: instructions::has_instruction };
    let mut assuming = function.clone();
    assuming.signature.disjoint = options.disjoint.clone();
    let threads = threads::prepare(assuming, options.block, hardware, observer);
    let items = if threads.needs_whole_wave { function.signature.wave_lanes } else { 1 };
    let layout = ThreadLayout { items, threads: items / threads.lanes };
    Module { text: start::write(&threads, symbol, options, layout), layout }
}
