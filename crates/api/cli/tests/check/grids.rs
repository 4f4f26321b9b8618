//! What the checker's shortcuts must not hide, in launches that are large enough to take them.

use super::{Bug, build, check, finds_each_bug};

const GRIDS: &str = "tests/programs/check/grids.hip";

const BUGS: &[Bug] = &[
    ("reverse", "of block (217, 0, 0)", &["reverse-write", "reverse-read"]),
    ("gap", "by thread (57, 0, 0) of block (217, 0, 0)", &["gap"]),
    ("stage", "by thread (0, 0, 0) of block (299, 0, 0)", &["stage", "stage-origin"]),
    ("global", "by another thread of its block", &["global-write", "global-read"]),
    ("skipped", "barrier: only 64 of a block's 128 threads reach a barrier", &["skipped"]),
    ("pivot", "race: ", &["pivot-read", "pivot-write"]),
    ("gather", "out-of-bounds: a 4-byte read 0 bytes past the end", &["gather"]),
    ("in-place", "by another block", &["shift"]),
    ("same", "by another block", &["same"]),
    ("late-write", "race: ", &["late-write", "shift"]),
];

fn finds_the_odd_one_out(target: &str, engine: &str) {
    let program = build(GRIDS, target, "-O3");
    let options = ["--engine", engine, "--threads", "4"];
    finds_each_bug(GRIDS, &program, &options, BUGS);
    for part in ["flags", "scatter"] {
        check(&options, &program, &[part]).assert_passed().assert_no_finding();
    }
}

#[test]
fn compiled_wave64() {
    finds_the_odd_one_out("gfx90a", "compile");
}

#[test]
fn compiled_wave32() {
    finds_the_odd_one_out("gfx1100", "compile");
}

#[test]
fn interpreted() {
    finds_the_odd_one_out("gfx1100", "interpret");
}
