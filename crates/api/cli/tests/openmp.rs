//! OpenMP target offload, through the runtimes of LLVM and GCC on the HSA library.

use std::path::PathBuf;
use std::process::Command;

use coxa_testkit::{Coxa, Outcome, TempDir, output_of, tempdir};

const CLANG: &[&str] = &[
    "clang-19",
    "--offload-arch=gfx90a",
    "-nogpulib",
    "-lomptarget.devicertl",
    "-Wl,-rpath,/usr/lib/llvm-19/lib",
    // Debian has no C library for the device.
    "-DNO_PRINTF",
];
const GCC: &[&str] = &["gcc", "-foffload=amdgcn-amdhsa", "-no-pie"];
const GFORTRAN: &[&str] = &["gfortran", "-foffload=amdgcn-amdhsa", "-no-pie"];

struct Program(TempDir);

impl Program {
    fn build(compiler: &[&str], source: &str) -> Self {
        let program = Self(tempdir().unwrap());
        let mut command = Command::new(compiler[0]);
        command.args(["-w", "-g", "-O2", "-fopenmp", "-o"]).arg(program.path());
        output_of(command.arg(format!("tests/programs/openmp/{source}")).args(&compiler[1..]));
        program
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }

    fn under(&self, subcommand: &str) -> Coxa {
        Coxa::subcommand(subcommand).arg(self.path()).env("OMP_TARGET_OFFLOAD", "MANDATORY")
    }
}

#[test]
fn clangs_jobs_give_the_hosts_answers_and_no_finding() {
    let jobs = Program::build(CLANG, "jobs.c");
    jobs.under("run").finish().assert_passed().assert_no_diagnosis();
    jobs.under("run").env("COXA_HSA", "1").engine("compile").finish().assert_passed().assert_no_diagnosis();
    jobs.under("check").finish().assert_passed().assert_no_finding().assert_stderr_has("checked 7 kernels");
    let on_host = jobs.under("run").gfx("gfx1100").env("OMP_TARGET_OFFLOAD", "DEFAULT").arg("teams").finish();
    on_host.assert_stderr_has(
        "OpenMP code is for gfx90a and the device is gfx1100, so its target regions may run on",
    );
    Coxa::subcommand("inspect")
        .arg(jobs.path())
        .finish()
        .assert_succeeded()
        .assert_stdout_has("can run     __omp_offloading");
}

#[test]
fn gccs_jobs_give_the_hosts_answers_in_c_and_fortran() {
    let outcome = Program::build(GCC, "jobs.c").under("run").finish();
    outcome.assert_passed().assert_no_diagnosis().assert_stdout_has("from the device: 42 text 2.50\n");
    Program::build(GFORTRAN, "jobs.f90").under("run").finish().assert_passed().assert_no_diagnosis();
}

fn assert_found(outcome: &Outcome, kind: &str, marked: &str) {
    let source = std::fs::read_to_string("tests/programs/openmp/bugs.c").unwrap();
    let line = source.lines().position(|line| line.contains(&format!("BUG {marked}"))).unwrap() + 1;
    let findings: Vec<&str> =
        outcome.stderr.split("\n\n").filter(|text| text.contains("\n  by thread")).collect();
    let is_right = |text: &&str| {
        // One side of a race may be a load that the compiler has moved out of the loop.
        let mut places = text.lines().filter(|line| line.starts_with("    at ")).take(2);
        // The launch is shown where the program asked for it.
        text.contains(&format!("coxa: {kind}: "))
            && places.any(|place| place.contains(&format!("bugs.c:{line} ")))
            && text.split_once("was launched").is_some_and(|(_, launch)| launch.contains("in main"))
    };
    assert!(!findings.is_empty() && findings.iter().all(is_right), "{outcome}");
}

fn check_bugs(compiler: &[&str]) {
    let bugs = Program::build(compiler, "bugs.c");
    for (name, kind) in [("overrun", "out-of-bounds"), ("race", "race")] {
        assert_found(bugs.under("check").arg(name).finish().assert_exited_with(1), kind, name);
        bugs.under("check").args([name, "clean"]).finish().assert_passed().assert_no_finding();
    }
}

#[test]
fn the_checker_finds_bugs_in_clangs_kernels() {
    check_bugs(CLANG);
}

#[test]
fn the_checker_finds_bugs_in_gccs_kernels() {
    check_bugs(GCC);
}

#[test]
fn what_is_left_out_of_gccs_checked_kernels_traps_by_name() {
    let program = Program::build(GCC, "runtime-paths.c");
    program.under("check").arg("tasks").finish().assert_passed();
    let unchecked = program.under("run").arg("assert").finish();
    assert!(!unchecked.status.success() && unchecked.stdout.contains("argc == 1"), "{unchecked}");
    // The runtime's error handler exits, and then waits for the queue that has stopped.
    let checked = program.under("check").arg("assert").finish();
    checked
        .assert_exited_with(1)
        .assert_stderr_has("calls `__assert_func`, which runs only on the CPU and with no tool");
}
