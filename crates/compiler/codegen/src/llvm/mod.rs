//! What the code generators share: LLVM's text, and arithmetic in it.

mod arithmetic;
mod operand;
mod writer;

pub use arithmetic::{arithmetic, flushed_sum};
pub use operand::{Element, Operand, Ty};
pub use writer::{BranchWeights, Label, Writer};

// TRANSITIONAL
pub type Odds = BranchWeights;

// TRANSITIONAL
#[expect(non_upper_case_globals)]
impl BranchWeights {
    pub const Mostly: Self = Self::Likely;
}

// TRANSITIONAL
impl Writer {
    pub fn choose(
        &self,
        condition: Operand,
        weights: BranchWeights,
        arm: impl Fn(bool) -> Vec<Operand>,
    ) -> Vec<Operand> {
        self.if_else(condition, weights, arm)
    }
}
