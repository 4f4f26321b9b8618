//! Segmentation faults that come while locks are held.

use coxa_testkit::{Build, Coxa, ENGINES, Outcome};

/// How the program's own handler ends it.
const CRASHED: i32 = 11;

fn part(subcommand: &str, engine: &str, part: &str) -> Outcome {
    let program = Build::file("tests/programs/check/faults.hip").flag("-rdynamic").executable();
    Coxa::subcommand(subcommand).arg(program).arg(part).engine(engine).finish()
}

#[test]
fn the_checker_outlives_a_kernels_fault() {
    for engine in ENGINES {
        part("check", engine, "mapping-without-access")
            .assert_stdout_has("PASS")
            .assert_stderr_has("kernel read_flag accessed");
    }
}

#[test]
fn a_fault_in_a_host_function_that_a_kernel_calls_is_the_programs_own() {
    part("run", "interpret", "host-function").assert_exited_with(CRASHED);
}

#[test]
fn a_crash_within_malloc_reaches_the_programs_handler() {
    for subcommand in ["run", "check"] {
        part(subcommand, "interpret", "crash-within-malloc").assert_exited_with(CRASHED);
    }
}

#[test]
fn the_hosts_access_is_reported_and_let_through_whenever_it_comes() {
    for name in ["touch-within-malloc", "touch-at-once"] {
        part("check", "interpret", name).assert_stdout_has("PASS").assert_stderr_has("host-access: ");
    }
    part("check", "interpret", "touch-and-die").assert_exited_with(3).assert_stderr_has("host-access: ");
}
