//! Translates a kernel's machine code into IR. Part of Coxa's implementation, with no stable API.
//!
//! `flow` finds the code and joins it into one function, or lifts it in [`Fragments`]. `scalar`, `vector` and `memory` say what each
//! instruction means, in terms of the registers that `wave` holds. Each of the three has a `table.rs` that names
//! its operations one by one, so search for a mnemonic to find its meaning.
#![forbid(unsafe_code)]
// Operations are lower case, so a misspelt one in a pattern would be a variable that matches anything.
#![deny(unreachable_patterns, unused_variables)]

mod bits;
mod cluster;
mod control;
mod element;
mod error;
mod facts;
mod flow;
mod memory;
mod mode;
mod number;
mod probes;
mod register_file;
mod registers;
mod scalar;
mod start;
mod vector;
mod wave;

use coxa_ir::passes::{self, Observer};
use coxa_ir::{Builder, Function, ProbePlan, Signature};
use coxa_isa::{Feature, Instruction, Target, WaveSize};
use coxa_object::CodeObject;

pub use error::{LiftError, Problem};
pub use facts::{Purpose, Usage, vector_registers};
pub use flow::{BlockKey, Fragments, RegionBlock, Survey, lends_functions};

/// For a kernel's own code, without what it calls.
const MAX_INSTRUCTIONS: usize = 1 << 21;
/// For a kernel and all that it may call, as one function.
const MAX_JOINED_INSTRUCTIONS: usize = 1 << 20;
const MAX_JOINED_VALUES: usize = 1 << 24;

/// What is added to a kernel for the CPU, whatever else it is lifted for.
#[derive(Clone, Copy, Default)]
pub struct Additions<'p> {
    /// Whether its function gets [`Signature::call_paths`], and an `Op::Position` in each loop, at each trap and
    /// before each scalar access.
    pub leaves_trail: bool,
    pub plan: Option<&'p ProbePlan>,
}

/// Translates the kernel at this index of [`CodeObject::kernels`], with all that it calls.
pub fn lift(object: &CodeObject, kernel_index: usize) -> Result<Function, LiftError> {
    lift_with(object, kernel_index, Purpose::Running, Additions::default(), &mut |_, _| ())
}

/// As [`lift`], for any purpose. `observer` sees each step's result.
pub fn lift_with(
    object: &CodeObject,
    kernel_index: usize,
    purpose: Purpose,
    additions: Additions<'_>,
    observer: &mut Observer<'_>,
) -> Result<Function, LiftError> {
    let mut function = join(object, kernel_index, purpose, additions)?;
    observer("lift", &function);
    passes::finish_lifting(&mut function, !object.target().has(Feature::Vscnt), observer);
    Ok(function)
}

/// Gives the [`LiftError::Untranslatable`] that [`lift`] would, in less time. A kernel that is too large to join passes.
pub fn check(object: &CodeObject, kernel_index: usize) -> Result<(), LiftError> {
    match join(object, kernel_index, Purpose::FindingProblems, Additions::default()) {
        Ok(_) | Err(LiftError::TooLargeToJoin) => Ok(()),
        Err(error) => Err(error),
    }
}

fn join(
    object: &CodeObject,
    kernel_index: usize,
    purpose: Purpose,
    additions: Additions<'_>,
) -> Result<Function, LiftError> {
    let code = flow::CodeReader::new(object, kernel_index)?;
    // It finds a kernel that is too large without taking much memory.
    Survey::check_joinable(code)?;
    let program = flow::Program::discover(code)?;
    let follows_waits = purpose == Purpose::Checking { follows_waits: true };
    let waits = follows_waits.then(|| coxa_waits::Plan::of(object, kernel_index)).flatten();
    flow::link(&program, purpose, additions, waits.as_ref())
}

/// Whether a kernel that has this instruction can be translated.
pub fn can_lift(instruction: &Instruction, target: Target, wave_size: WaveSize) -> bool {
    let signature = Signature { wave_lanes: wave_size.lanes(), ..Signature::default() };
    let builder = Builder::new(Function::new(signature));
    let wave = wave::Wave::new(&builder, facts::KernelFacts::of_any_kernel(target));
    flow::Transfer::of(instruction, 0).is_some() || wave.execute(instruction, 0)
}
