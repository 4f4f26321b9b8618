//! What kernels ask of the host: printf, assert and malloc.

use coxa_testkit::{Build, Coxa, ENGINES, for_each_setup};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/services/{name}.hip"))
}

#[test]
fn printf_prints_as_the_host_does() {
    for_each_setup(|setup| _ = setup.run(source("printf")).finish().assert_passed().assert_no_diagnosis());
}

#[test]
fn buffered_printf_prints_the_same() {
    let program = source("printf").flag("-mprintf-kind=buffered").executable();
    for engine in ENGINES {
        Coxa::run(&program).engine(engine).finish().assert_passed().assert_no_diagnosis();
    }
}

#[test]
fn a_failed_assert_prints_its_condition_and_is_an_error() {
    for_each_setup(|setup| {
        _ = setup.run(source("assert")).finish().assert_passed().assert_stdout_has("hipErrorAssert")
    });
}

#[test]
fn malloc_and_free_work_across_kernels() {
    let program = source("heap").target("gfx90a").target("gfx1100").executable();
    for (engine, target) in ENGINES.into_iter().zip(["gfx1100", "gfx90a"]) {
        Coxa::run(&program).engine(engine).gfx(target).finish().assert_passed().assert_no_diagnosis();
    }
}
