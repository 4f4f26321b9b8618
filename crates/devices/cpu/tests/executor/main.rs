//! Runs real kernels on the engine alone, with no runtime above it.

mod exchanges;
mod failures;
mod fast_paths;
mod harness;
mod instructions;
mod loading;
mod machine_code;
mod progress;
mod random;
mod random_source;
mod tiering;
