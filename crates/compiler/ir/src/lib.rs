//! Coxa's intermediate representation (IR), with its verifier, analyses and passes. Part of Coxa's implementation, with
//! no stable API. `docs/ir.md` is the reference.
//!
//! A [`Function`] is a kernel in SSA form. It describes one wave: each value has a copy in every lane, and is *uniform*
//! if all the copies are equal. Every branch is uniform, as in the hardware. [`passes::optimize`] keeps that
//! model. [`strips`] and [`threads`] then split the wave for a CPU and for a GPU, and [`Stage`] records how far a
//! function has come.
#![forbid(unsafe_code)]

#[macro_use]
mod listed;

mod abi;
pub mod analysis;
mod builder;
mod call_paths;
mod evaluate;
mod expr;
mod fold;
mod function;
mod known_bits;
mod op;
pub mod passes;
mod probe_plan;
pub mod register;
mod rewrite;
mod stage;
pub mod strips;
mod text;
pub mod texture;
pub mod threads;
mod types;
mod verify;

pub use abi::*;
pub use builder::Builder;
pub use call_paths::CallPaths;
pub use evaluate::evaluate;
pub use expr::{Expr, IntoExpr};
pub use function::*;
pub use known_bits::KnownBits;
pub use op::*;
pub use probe_plan::{AccessKind, AccessProbe, Pause, ProbePlan, Site};
pub use rewrite::Rewriter;
pub use stage::Stage;
pub use text::ParseError;
pub use types::Type;
pub use verify::verify;
