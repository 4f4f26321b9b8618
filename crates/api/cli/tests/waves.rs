//! A wave's order, the memory model and progress, in whole programs.
//!
//! `COXA_EVERY_TARGET=1` runs each group of parts on every target, engine and SIMD level, and tries longer for a
//! race. Otherwise each group takes a share of those.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use coxa_testkit::exchanges::Batch;
use coxa_testkit::{Build, Coxa, tempdir, test_seeds};

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];

/// Values of `COXA_SIMD` and `COXA_TEST_LANES`. An empty one leaves the choice to Coxa. The usual run has the first
/// five.
const SETTINGS: [[&str; 2]; 7] =
    [["", "16"], ["avx2", "8"], ["", ""], ["sse", ""], ["", "1"], ["avx2", ""], ["sse", "8"]];

/// Ends a kernel that hangs. No other comes near it.
const TIMEOUT_SECONDS: &str = "60";

fn is_long() -> bool {
    std::env::var_os("COXA_EVERY_TARGET").is_some()
}

fn program() -> PathBuf {
    TARGETS.into_iter().fold(Build::file("tests/programs/waves/waves.hip"), Build::target).executable()
}

/// The usual run gives each target one row of `SETTINGS`. `rotation` shifts the rows, so that the groups differ.
fn run_group(group: &str, threads: &str, rotation: usize) {
    let mut failed = Vec::new();
    for (index, target) in TARGETS.into_iter().enumerate() {
        let row = index + rotation;
        for &[level, lanes] in if is_long() { &SETTINGS[..] } else { &SETTINGS[row % 5..][..1] } {
            let cold = tempdir().unwrap();
            let warm = tempdir().unwrap();
            // Compiling fills the cache for the run after it.
            let runs = [("interpret", &cold), ("auto", &cold), ("compile", &warm), ("auto", &warm)];
            let usual = [row.is_multiple_of(2), !row.is_multiple_of(2), true, index == rotation];
            for ((engine, cache), is_usual) in runs.into_iter().zip(usual) {
                if !(is_usual || is_long() && lanes.is_empty()) {
                    continue;
                }
                let run = Coxa::run(program()).args([group, if is_long() { "8" } else { "1" }]);
                let run =
                    run.gfx(target).engine(engine).env("COXA_SIMD", level).env("COXA_CACHE", cache.path());
                let run = run.env("COXA_TEST_LANES", lanes);
                let outcome = run.env("COXA_THREADS", threads).env("COXA_TIMEOUT", TIMEOUT_SECONDS).finish();
                let assertions = AssertUnwindSafe(|| _ = outcome.assert_passed().assert_no_diagnosis());
                if panic::catch_unwind(assertions).is_err() {
                    failed.push((target, level, lanes, engine));
                }
            }
        }
    }
    assert_eq!(failed, []);
}

#[test]
fn a_wave_keeps_its_order() {
    run_group("order", "2", 0);
}

#[test]
fn no_forbidden_outcome_is_seen() {
    run_group("litmus", "2", 1);
}

#[test]
fn a_flag_publishes_the_whole_waves_data() {
    run_group("messages", "2", 2);
}

#[test]
fn every_wait_ends_on_one_thread() {
    run_group("progress", "1", 3);
}

#[test]
fn waves_read_a_shared_word_before_one_of_them_overwrites_it() {
    run_group("pacing", "2", 0);
}

/// The `amd` device retargets what it has no code for, and the HSA library runs the result.
fn retargeted(target: &str) -> Coxa {
    let run = Coxa::subcommand("run").arg("--hsa").arg(program()).env("COXA_DEVICE", "amd");
    run.gfx(target).engine("interpret").env("COXA_TIMEOUT", TIMEOUT_SECONDS)
}

#[test]
fn retargeted_code_keeps_the_meaning() {
    let targets: &[_] = if is_long() { &["gfx906", "gfx1030"] } else { &["gfx1030"] };
    let groups: &[_] = if is_long() { &["order", "litmus", "messages", "progress"] } else { &["order"] };
    for target in targets {
        for group in groups {
            retargeted(target).arg(group).finish().assert_passed();
        }
    }
}

#[test]
fn random_exchanges_give_the_same_answers_retargeted() {
    let folder = tempdir().unwrap();
    let pairs = [("gfx90a", "gfx1100"), ("gfx1100", "gfx90a"), ("gfx942", "gfx1201"), ("gfx1201", "gfx942")];
    for seed in test_seeds(if is_long() { 0..16 } else { 0..2 }) {
        let (from, to) = pairs[seed as usize % pairs.len()];
        let mut batch = Batch::new(seed, from);
        batch.kernels.truncate(if is_long() { usize::MAX } else { 8 });
        let stem = batch.save(folder.path());
        Coxa::run(program()).arg("record").arg(&stem).gfx(from).engine("interpret").finish().assert_passed();
        retargeted(to).arg("replay").arg(&stem).finish().assert_passed();
    }
}
