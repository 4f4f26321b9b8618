//! Saves random kernels in a folder, for `waves record` and `waves replay` to run on any device.
//!
//! `COXA_TEST_SEEDS` and `COXA_TEST_TARGETS` choose them.

use std::path::PathBuf;

use coxa_testkit::exchanges::Batch;
use coxa_testkit::{test_seeds, test_targets};

fn main() {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("usage: save_exchanges FOLDER"));
    for target in test_targets(&["gfx90a", "gfx942", "gfx1100", "gfx1201"]) {
        for seed in test_seeds(0..3) {
            println!("{target} {}", Batch::new(seed, &target).save(&folder).display());
        }
    }
}
