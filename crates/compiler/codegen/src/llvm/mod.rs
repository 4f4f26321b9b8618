//! What the code generators share: LLVM's text, and arithmetic in it.

mod arithmetic;
mod operand;
mod writer;

pub use arithmetic::{arithmetic, flushed_sum};
pub use operand::{Element, Operand, Ty};
pub use writer::{BranchWeights, Label, Writer};
