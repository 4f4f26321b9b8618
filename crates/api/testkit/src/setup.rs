//! The compilers, targets and engines that a program is tried with.

use crate::{Build, Coxa, ENGINES, Hipcc};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    hipcc: Hipcc,
    target: &'static str,
    engine: &'static str,
}

/// Calls `test` for HIP 5 on gfx90a and HIP 6 on gfx90a and gfx1100, each with both engines.
pub fn for_each_setup(test: impl Fn(Setup)) {
    for (hipcc, target) in [(Hipcc::Hip5, "gfx90a"), (Hipcc::Hip6, "gfx90a"), (Hipcc::Hip6, "gfx1100")] {
        for engine in ENGINES {
            test(Setup { hipcc, target, engine });
        }
    }
}

impl Setup {
    /// One build serves all the setups of a compiler.
    pub fn build(self, source: Build) -> Build {
        let build = source.hipcc(self.hipcc).target("gfx90a");
        if self.hipcc == Hipcc::Hip6 { build.target("gfx1100") } else { build }
    }

    pub fn run(self, source: Build) -> Coxa {
        Coxa::run(self.build(source).executable()).gfx(self.target).engine(self.engine)
    }
}
