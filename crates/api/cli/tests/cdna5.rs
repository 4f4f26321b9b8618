//! What only gfx1250 has: clusters, further barriers, asynchronous copies and 1,024 vector registers.

use coxa_testkit::{Build, Coxa, ENGINES};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/cdna5/{name}.hip")).target("gfx1250").flag("-w")
}

fn passes_on_both_engines(build: Build) -> std::path::PathBuf {
    let program = build.executable();
    for engine in ENGINES {
        Coxa::run(&program).engine(engine).finish().assert_passed();
    }
    program
}

#[test]
fn clusters_and_barriers_order_what_they_should() {
    let program = passes_on_both_engines(source("barriers"));
    Coxa::subcommand("check").arg(&program).finish().assert_passed().assert_no_finding();
    let outcome = Coxa::run(program).arg("limits").finish();
    outcome.assert_passed().assert_stderr_has("do not make whole clusters of [3, 1, 1] blocks");
}

#[test]
fn copies_agree_with_loops_on_the_host() {
    let program = passes_on_both_engines(source("copies"));
    Coxa::subcommand("check").arg(program).finish().assert_passed().assert_no_finding();
}

#[test]
fn high_registers_survive_long_branches_and_calls() {
    let program = passes_on_both_engines(source("registers").flag("-mllvm=-amdgpu-s-branch-bits=7"));
    Coxa::subcommand("check").arg(program).finish().assert_passed().assert_no_finding();
}
