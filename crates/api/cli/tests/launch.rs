//! Unchanged programs from both compilers, on both engines and both wave sizes.

use std::fs;
use std::path::PathBuf;

use coxa_testkit::{Build, Hipcc, for_each_setup, tempdir};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}.hip"))
}

#[test]
fn sgemm_is_exact() {
    for_each_setup(|setup| {
        _ = setup.run(source("launch/sgemm")).finish().assert_passed().assert_no_diagnosis()
    });
}

#[test]
fn a_large_launch_in_rows_is_exact() {
    for_each_setup(|setup| _ = setup.run(source("launch/large-transpose")).finish().assert_passed());
}

#[test]
fn each_thread_has_its_own_scratch() {
    for_each_setup(|setup| _ = setup.run(source("launch/range-2d-scratch")).finish().assert_passed());
}

#[test]
fn a_module_takes_arguments_in_both_forms() {
    for_each_setup(|setup| {
        let kernels = setup.build(source("launch/module-kernels")).bundle_file();
        setup.run(source("launch/module")).arg(kernels).finish().assert_passed().assert_no_diagnosis();
    });
}

#[test]
fn device_pointers_in_kernel_params_are_refused_with_the_fix() {
    for_each_setup(|setup| {
        let kernels = setup.build(source("launch/module-kernels")).bundle_file();
        let outcome = setup.run(source("launch/module-mistake")).arg(kernels).finish();
        outcome.assert_passed().assert_stderr_has("hipModuleLaunchKernel(mirror): kernelParams[0]");
        outcome.assert_stderr_has("pass `&ptr`, not `ptr`");
    });
}

#[test]
fn a_bad_address_ends_the_kernel_and_not_the_process() {
    for_each_setup(|setup| {
        let outcome = setup.run(source("launch/bad-address")).finish();
        outcome.assert_passed().assert_stdout_has("hipErrorIllegalAddress");
        outcome.assert_stderr_has("store").assert_stderr_has("the invalid address 0x10");
    });
}

fn library(hipcc: Hipcc, target: &str, factor: u32) -> PathBuf {
    source("libraries/library")
        .hipcc(hipcc)
        .target(target)
        .flag(format!("-DFACTOR={factor}"))
        .shared_library()
}

#[test]
fn libraries_of_any_target_and_version_share_one_runtime_and_fail_alone() {
    let other_target = library(Hipcc::Hip6, "gfx908", 5);
    let mut bytes = fs::read(&other_target).unwrap();
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(b"gfx908") {
            bytes[start..start + 6].copy_from_slice(b"gfx477");
        }
    }
    let folder = tempdir().unwrap();
    let unrunnable = folder.path().join("libunrunnable.so");
    fs::write(&unrunnable, bytes).unwrap();

    let libraries =
        [library(Hipcc::Hip6, "gfx1100", 3), other_target, unrunnable, library(Hipcc::Hip5, "gfx90a", 7)];
    for_each_setup(|setup| {
        setup
            .run(source("libraries/mixed"))
            .args(&libraries)
            .finish()
            .assert_passed()
            .assert_stderr_has("gfx477");
    });
}
