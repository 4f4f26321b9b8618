//! The form in which Coxa holds a kernel between lifting and running it, and the passes over that form.
//! Part of Coxa's implementation, with no stable API.
//!
//! A function describes one wave. A value is either uniform or different in each lane, which
//! [`analysis::Uniformity`] works out. Every branch is uniform, as in the hardware.
#![forbid(unsafe_code)]

mod abi;
pub mod analysis;
mod bounds;
mod builder;
mod evaluate;
mod expr;
mod fold;
mod function;
mod op;
pub mod passes;
mod rewrite;
pub mod strips;
mod text;
pub mod threads;
mod verify;

pub use abi::*;
pub use bounds::Bounds;
pub use builder::Builder;
pub use evaluate::evaluate;
pub use expr::{Expr, IntoExpr};
pub use function::*;
pub use op::*;
pub use rewrite::Rewriter;
pub use text::ParseError;
pub use verify::verify;
