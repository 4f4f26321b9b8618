//! Builds and runs HIP programs for Coxa's tests. Every function panics, with the tool's output, on failure.
//!
//! ```no_run
//! use coxa_testkit::{Build, Coxa, Hipcc};
//!
//! let program = Build::file("tests/programs/sgemm.hip").hipcc(Hipcc::Hip5).target("gfx90a").executable();
//! Coxa::run(program).engine("interpret").finish().assert_passed();
//! ```
#![forbid(unsafe_code)]

mod assembly;
mod build;
mod cache;
mod command;
pub mod exchanges;
pub mod kpack;
mod random;
mod setup;
mod tools;

pub use assembly::assembly_kernel;
pub use build::{Build, PRELUDE, assemble};
pub use command::{Coxa, ENGINES, Outcome};
pub use random::{Random, fill_template, test_seeds, test_targets};
pub use setup::{Setup, for_each_setup};
pub use tempfile::{TempDir, tempdir};
pub use tools::{Hipcc, build_c, llvm_tool, output_of, toolchain_folder};
