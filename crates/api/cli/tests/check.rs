//! `coxa check` reports each planted bug at its line, and nothing in correct programs.

use std::fs;
use std::path::{Path, PathBuf};

use coxa_testkit::{Build, Coxa, Outcome, tempdir};

const PLANTED: &str = "tests/programs/check/planted.hip";

/// A part of the program, text that its report must have, and the comments that mark the lines it must name.
const BUGS: &[(&str, &str, &[&str])] = &[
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

fn build(source: &str, target: &str, level: &str) -> PathBuf {
    Build::file(source).target(target).flag(level).flag("-g").executable()
}

fn check(options: &[&str], program: &Path, arguments: &[&str]) -> Outcome {
    Coxa::subcommand("check").args(options).arg(program).args(arguments).finish()
}

fn line_of(comment: &str) -> usize {
    let text = fs::read_to_string(PLANTED).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("  // {comment}"))).unwrap()
}

fn finds_each_bug_and_no_other(target: &str, level: &str, engine: &str) {
    let program = build(PLANTED, target, level);
    let options = ["--engine", engine];
    for (part, words, comments) in BUGS {
        let outcome = check(&options, &program, &[part, "bug"]);
        outcome.assert_exited_with(1).assert_stdout_has("PASS").assert_stderr_has(words);
        for comment in *comments {
            outcome.assert_stderr_has(&format!("planted.hip:{} in ", line_of(comment)));
        }
        check(&options, &program, &[part]).assert_passed().assert_no_diagnosis();
    }
    let correct =
        Coxa::subcommand("check").args(options).arg(build("tests/programs/check/correct.hip", target, level));
    correct
        .env(if engine == "compile" { "WITHOUT_SERVICES" } else { "WITH_SERVICES" }, "1")
        .finish()
        .assert_passed()
        .assert_no_diagnosis();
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
            scope.spawn(move || _ = check(&[], program, &[part]).assert_passed().assert_no_diagnosis());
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
            run("1", "none").assert_passed().assert_no_diagnosis();
            run("0", "overlap").assert_passed().assert_no_diagnosis();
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
fn a_report_reads_as_it_should() {
    let program = build(PLANTED, "gfx90a", "-O3");
    let text = check(&[], &program, &["freed", "bug"])
        .stderr
        .replace(&format!("{}/", program.parent().unwrap().display()), "");
    let start = format!(
        "coxa: use-after-free: a 1-byte write 0 bytes into a 128-byte hipMalloc allocation that has been freed (128 times)
  by thread (0, 0, 0) of block (0, 0, 0) in kernel fill
    at planted.hip:{} in put
      | bytes[index] = 1;  // put
    from planted.hip:{} in fill
  the 128-byte allocation was made
",
        line_of("put"),
        line_of("fill")
    );
    assert!(text.starts_with(&start) && text.ends_with("\ncoxa: 1 finding\n"), "{text}");
    assert!(
        text.contains(&format!(
            "  it was freed by hipFree\n    at planted.hip:{} in finish<char>\n",
            line_of("free")
        )),
        "{text}"
    );
}

#[test]
fn without_lines_a_report_names_the_instruction() {
    check(&[], &Build::file(PLANTED).executable(), &["global-overrun", "bug"])
        .assert_stderr_has("    at fill+0x")
        .assert_stderr_has(": global_store_byte v")
        .assert_stderr_has("coxa: 1 finding; build with -g for source lines");
}

#[test]
fn a_stripped_function_is_not_given_its_neighbours_name() {
    let source = "#include <hip/hip_runtime.h>
        void neighbour() {}
        static int unnamed() { void* memory; return hipMalloc(&memory, 4); }
        int main() { return unnamed(); }";
    let program =
        Build::source(source).target("gfx90a").flag("-O0").flag("-s").flag("-rdynamic").executable();
    let outcome = check(&[], &program, &[]);
    outcome.assert_stderr_has("leak: a 4-byte").assert_stderr_has(" in main");
    assert!(!outcome.stderr.contains("neighbour"), "{outcome}");
}

#[test]
fn findings_can_be_chosen_suppressed_and_saved() {
    let program = build(PLANTED, "gfx90a", "-O3");
    let folder = tempdir().unwrap();
    let [known, sarif] = ["known", "found.sarif"].map(|name| folder.path().join(name).display().to_string());
    let run = |options: &[&str]| check(options, &program, &["grid-race", "bug"]);
    run(&["--only", "memory,api"]).assert_passed().assert_no_diagnosis();
    run(&["--only", "racing"]).assert_exited_with(2).assert_stderr_has("`racing` is none of memory, races");

    fs::write(&known, "\u{feff}# Known\r\n\r\nleak *\r\nrace planted.hip:* in scatter\r\n").unwrap();
    run(&["--suppressions", &known]).assert_passed().assert_no_diagnosis();
    fs::write(&known, "race another_kernel\nleak\n").unwrap();
    run(&["--suppressions", &known])
        .assert_exited_with(1)
        .assert_stderr_has("known:2: a pattern must follow");

    run(&["--only", "races", "--report", &sarif]).assert_exited_with(1);
    let saved: serde_json::Value = serde_json::from_str(&fs::read_to_string(sarif).unwrap()).unwrap();
    let result = &saved["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["occurrenceCount"]), (&"race".into(), &128.into()));
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], line_of("scatter"));
}

#[test]
fn the_programs_own_failure_keeps_its_status() {
    check(&[], Path::new("sh"), &["-c", "exit 7"]).assert_exited_with(7).assert_no_diagnosis();
    check(&[], Path::new("./absent"), &[]).assert_exited_with(127);
    check(&["--device", "nvidia"], &build(PLANTED, "gfx90a", "-O3"), &["api"])
        .assert_stderr_has("`coxa check` runs on the CPU");
    // The library refuses it too, in a process that sets the variable for itself.
    let program = build(PLANTED, "gfx90a", "-O3");
    check(&[], Path::new("env"), &["COXA_DEVICE=nvidia", program.to_str().unwrap(), "api"])
        .assert_stderr_has("`coxa check` runs on the CPU");
}
