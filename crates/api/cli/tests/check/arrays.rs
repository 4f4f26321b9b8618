//! Overruns that stay within memory that the kernel may touch: arrays, the heap and pools.

use coxa_testkit::{Build, Coxa};

use super::{Bug, build, check, finds_each_bug};

const ARRAYS: &str = "tests/programs/check/arrays.hip";
const POOLS: &str = "tests/programs/check/pools.hip";

const IN_ARRAYS: &[Bug] = &[
    (
        "some-lanes",
        "4 bytes before the start of the 160-byte variable second in private memory",
        &["some-lanes"],
    ),
    ("one-access", "0 bytes past the end of the 160-byte variable first in private memory", &["one-access"]),
    ("callee", "write 0 bytes past the end of the 160-byte variable second in private memory", &["callee"]),
    (
        "shared",
        "past the end of the 512-byte variable large in shared memory, which lands in small",
        &["shared"],
    ),
];

const IN_HEAP: &[Bug] = &[
    ("heap", "read 0 bytes past the end of a 20-byte block from a kernel's malloc", &["heap", "malloc"]),
    ("heap-freed", "use-after-free: a 4-byte read 16 bytes into a 20-byte block", &["heap", "early-free"]),
    ("heap-twice", "where no block that is in use starts", &["last-free", "malloc"]),
];

const IN_POOLS: &[Bug] = &[
    (
        "next",
        "0 bytes past the end of a 256-byte block from a pool, which lands in a 256-byte",
        &["fill", "first"],
    ),
    ("gap", "out-of-bounds: a 4-byte write 0 bytes past the end of a 256-byte block", &["fill", "second"]),
    ("from-the-end", "out-of-bounds: a 4-byte write 4 bytes before the start", &["fill"]),
    ("from-the-base", "out-of-bounds: a 4-byte write ", &["fill"]),
    ("freed", "use-after-free: a 4-byte write 0 bytes into a 256-byte block from a pool", &["fill", "free"]),
    ("reused", "uninitialized: ", &["add"]),
    ("mistake", "api: coxa_mark_freed: no block that is in use starts at", &["mistake"]),
];

#[test]
fn each_array_is_checked_by_itself() {
    for (target, level) in [("gfx90a", "-O3"), ("gfx1100", "-O3"), ("gfx90a", "-O0"), ("gfx1100", "-O0")] {
        let program = build(ARRAYS, target, level);
        finds_each_bug(ARRAYS, &program, &[], IN_ARRAYS);
        for part in ["near-misses", "layouts"] {
            check(&[], &program, &[part]).assert_passed().assert_no_finding();
        }
    }
}

#[test]
fn each_block_of_the_heap_is_checked_by_itself() {
    finds_each_bug(ARRAYS, &build(ARRAYS, "gfx90a", "-O3"), &["--engine", "interpret"], IN_HEAP);
}

#[test]
fn an_inlined_free_is_no_stray_access() {
    check(&[], &build(ARRAYS, "gfx1100", "-O3"), &["lists"]).assert_passed().assert_no_finding();
}

#[test]
fn a_pool_that_marks_its_blocks_has_each_checked_by_itself() {
    let include = format!("-I{}/../../../include", env!("CARGO_MANIFEST_DIR"));
    let program = Build::file(POOLS).target("gfx1100").flag("-g").flag(include).executable();
    finds_each_bug(POOLS, &program, &[], IN_POOLS);
    Coxa::run(&program).args(["next", "bug"]).finish().assert_passed().assert_no_diagnosis();
}
