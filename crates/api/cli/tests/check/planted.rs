//! One small bug of each kind, and the idioms that look like them.

use coxa_testkit::Coxa;

use super::{Bug, build, check, finds_each_bug};

pub const PLANTED: &str = "tests/programs/check/planted.hip";
const NANS: &str = "tests/programs/check/nans.hip";

const BUGS: &[Bug] = &[
    (
        "global-overrun",
        "out-of-bounds: a 1-byte write 0 bytes past the end of a 125-byte hipMalloc",
        &["put", "fill", "launch"],
    ),
    ("global-underrun", "out-of-bounds: a 1-byte write 1 byte before the start of a 125-byte", &["put"]),
    ("other-allocation", "125-byte hipMalloc allocation, which lands in a 128-byte hipMalloc", &["put"]),
    (
        "variable-overrun",
        "a 4-byte write 0 bytes past the end of the 64-byte variable counts",
        &["variable-overrun"],
    ),
    (
        "variable-padding",
        "a 1-byte read 0 bytes past the end of the 37-byte variable letters",
        &["variable-padding"],
    ),
    (
        "shared-overrun",
        "out-of-bounds: a 1-byte write at byte 101 of shared memory, of which the block has 101",
        &["shared-overrun"],
    ),
    ("private-overrun", "of private memory, of which the thread has", &["private-overrun"]),
    ("misaligned", "misaligned: a 4-byte atomic 6 bytes into a 125-byte hipMalloc allocation", &["count-at"]),
    (
        "freed",
        "use-after-free: a 1-byte write 0 bytes into a 128-byte hipMalloc allocation that has been freed",
        &["put", "free"],
    ),
    ("freed-in-order", "use-after-free: ", &["put"]),
    ("host-memory", "in host memory that is neither pinned nor registered", &["put"]),
    (
        "host-access",
        "host-access: the host touched device memory, 0 bytes into a 1024-byte",
        &["host-access"],
    ),
    ("leak", "leak: a 28-byte hipMalloc allocation was never freed", &["blank"]),
    (
        "branch",
        "uninitialized: an uninitialised value decides a branch",
        &["branch", "branch-origin", "blank"],
    ),
    (
        "copy",
        "uninitialized: hipMemcpy brings the host an uninitialised value, from 480 bytes into",
        &["copy"],
    ),
    ("address", "uninitialized: an uninitialised value decides an address", &["address"]),
    ("output", "uninitialized: an uninitialised value is written to global memory", &["output"]),
    ("shared-race", "of shared memory is not ordered with a ", &["shared-write", "shared-read"]),
    (
        "counter-race",
        "race: a 4-byte atomic at byte 0 of shared memory",
        &["counter-reset", "counter-update"],
    ),
    ("total-race", "is not ordered with a write by another block", &["total-reset", "total-update"]),
    ("wave-race", "is not ordered with a write by another thread of its block", &["scatter"]),
    ("block-race", "is not ordered with a write by another thread of its block", &["scatter"]),
    (
        "grid-race",
        "race: a 4-byte write 0 bytes into a 1024-byte hipMalloc allocation is not ordered with a write by another block",
        &["scatter"],
    ),
    ("stream-race", "by a kernel in another stream", &["put", "sum"]),
    ("copy-race", "race: ", &["async-copy", "sum"]),
    ("barrier-waves", "barrier: only 64 of a block's 128 threads reach a barrier", &["meet"]),
    ("barrier-lanes", "barrier: only 127 of a block's 128 threads reach a barrier", &["meet"]),
    ("deadlock", "deadlock: a wait for memory that nothing is left to change", &["wait"]),
    ("api", "api: hipMemset gave hipErrorInvalidValue: ", &["api"]),
];

fn finds_each_bug_and_no_other(target: &str, level: &str, engine: &str) {
    let options = ["--engine", engine];
    finds_each_bug(PLANTED, &build(PLANTED, target, level), &options, BUGS);
    let correct =
        Coxa::subcommand("check").args(options).arg(build("tests/programs/check/correct.hip", target, level));
    correct
        .env(if engine == "compile" { "WITHOUT_SERVICES" } else { "WITH_SERVICES" }, "1")
        .finish()
        .assert_passed()
        .assert_no_finding();
}

#[test]
fn wave64_optimised() {
    finds_each_bug_and_no_other("gfx90a", "-O3", "compile");
}

#[test]
fn wave32_optimised() {
    finds_each_bug_and_no_other("gfx1100", "-O3", "interpret");
}

#[test]
fn wave64_unoptimised() {
    finds_each_bug_and_no_other("gfx90a", "-O0", "interpret");
}

#[test]
fn wave32_unoptimised() {
    finds_each_bug_and_no_other("gfx1100", "-O0", "interpret");
}

#[test]
fn a_long_wait_that_will_end_is_no_deadlock() {
    let program = build("tests/programs/check/long_waits.hip", "gfx90a", "-O3");
    std::thread::scope(|scope| {
        for part in ["clock", "reader", "callback"] {
            let program = &program;
            scope.spawn(move || _ = check(&[], program, &[part]).assert_passed().assert_no_finding());
        }
    });
}

#[test]
fn a_fault_within_a_run_of_lanes_is_found_at_its_thread() {
    let program = build("tests/programs/check/shapes.hip", "gfx90a", "-O3");
    for bytes in ["1", "4", "12", "16"] {
        // Contiguous accesses, contiguous ones that start just before the end of a page, and strided ones.
        for (first, stride) in [("0", "1"), ("1021", "1"), ("0", "3")] {
            let run =
                |writers: &str, fault: &str| check(&[], &program, &[bytes, first, stride, writers, fault]);
            run("1", "none").assert_passed().assert_no_finding();
            run("0", "overlap").assert_passed().assert_no_finding();
            for writers in ["1", "2", "3"] {
                let outcome = run(writers, "overlap");
                outcome.assert_stderr_has("(27 times)\n  by thread (0, 0, 0) of block (1, 0, 0)");
                // The lanes that share a dword share its record.
                if bytes != "1" {
                    outcome.assert_stderr_has("by thread (101, 0, 0) of block (0, 0, 0)");
                }
            }
            run("0", "blank")
                .assert_stderr_has("uninitialized: ")
                .assert_stderr_has("thread (77, 0, 0) of block (0");
            run("2", "short")
                .assert_stderr_has("0 bytes past the end")
                .assert_stderr_has("(127, 0, 0) of block (1");
        }
    }
}

#[test]
fn a_nan_is_reported_with_the_line_that_made_it_if_that_is_asked_for() {
    let bugs: &[Bug] = &[
        ("float", "1 finding", &["store", "divide"]),
        ("double", "nan: a NaN is written to global memory, 1016 bytes into", &["store", "divide"]),
        ("library", "it was made in kernel arcsine", &["arcsine"]),
        ("input", "it came from an operand that was already a NaN", &["halve"]),
    ];
    for (target, level, engine) in [("gfx90a", "-O3", "compile"), ("gfx1100", "-O0", "interpret")] {
        let program = build(NANS, target, level);
        let options = ["--also", "nan", "--engine", engine];
        finds_each_bug(NANS, &program, &options, bugs);
        check(&options, &program, &["discarded"]).assert_passed().assert_no_finding();
        check(&[], &program, &["float", "bug"]).assert_passed().assert_no_finding();
    }
}
