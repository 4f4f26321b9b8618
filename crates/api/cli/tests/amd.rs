//! The HSA library, as AMD's own tools and runtime use it, and then retargeting and the `amd` device on top of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use coxa_testkit::{Build, Coxa, Hipcc, llvm_tool, output_of, tempdir};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}.hip"))
}

fn on_hsa(program: impl AsRef<Path>) -> Coxa {
    Coxa::subcommand("run").arg("--hsa").arg(program.as_ref())
}

fn on_amd_device(program: impl AsRef<Path>, target: &str) -> Coxa {
    on_hsa(program).env("COXA_DEVICE", "amd").gfx(target)
}

fn retarget(file: &Path, target: &str, folder: &Path) -> PathBuf {
    let output = folder.join(format!("for {target}.co"));
    let outcome =
        Coxa::subcommand("retarget").args(["--to", target]).arg(file).arg("-o").arg(&output).finish();
    outcome.assert_succeeded().assert_no_diagnosis();
    output
}

#[test]
fn rocminfo_lists_the_agents() {
    let outcome = on_hsa("rocminfo").gfx("gfx1100").env("COXA_DEVICES", "2").finish();
    outcome.assert_succeeded().assert_no_diagnosis().assert_stdout_has("Agent 3");
    outcome.assert_stdout_has("Coxa CPU (gfx1100)").assert_stdout_has("amdgcn-amd-amdhsa--gfx1100");
}

#[test]
fn packets_run_in_order_and_each_mistake_has_its_status() {
    let folder = tempdir().unwrap();
    let program = folder.path().join("hsa");
    output_of(
        Command::new("c++")
            .args(["-std=c++17", "tests/programs/amd/hsa.cpp", "-lhsa-runtime64", "-o"])
            .arg(&program),
    );
    let kernels = source("launch/module-kernels").hipcc(Hipcc::Hip5).target("gfx90a").bundle_file();
    let outcome = on_hsa(&program).arg(kernels).finish();
    outcome.assert_passed().assert_stderr_has("a GPU takes no packet of type 77");
    outcome.assert_stderr_has(
        "hsa_amd_ipc_signal_create: Coxa's HSA library does not support sharing between processes",
    );
}

#[test]
fn amds_runtime_runs_native_and_retargeted_code() {
    let folder = tempdir().unwrap();
    let hip5 = |name: &str| source(name).hipcc(Hipcc::Hip5).target("gfx90a");
    on_hsa(hip5("launch/sgemm").executable()).finish().assert_passed().assert_no_diagnosis();
    let kernels = retarget(&hip5("launch/module-kernels").bundle_file(), "gfx1030", folder.path());
    let program = source("launch/module").hipcc(Hipcc::Hip5).target("gfx1030").executable();
    on_hsa(program).arg(kernels).gfx("gfx1030").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn retargeting_keeps_variables_pointers_and_waves() {
    let folder = tempdir().unwrap();
    let program = source("amd/variables").executable();
    for (from, to, waves) in
        [("gfx90a", "gfx1030", "2"), ("gfx1100", "gfx803", "4"), ("gfx1100", "gfx942", "4")]
    {
        let module =
            retarget(&source("amd/variables").flag("-DMODULE").target(from).bundle_file(), to, folder.path());
        let listing =
            String::from_utf8(output_of(llvm_tool("llvm-readobj").arg("--all").arg(&module))).unwrap();
        assert!(listing.contains(&format!("amdhsa.target:   amdgcn-amd-amdhsa--{to}")), "{listing}");
        Coxa::run(&program).arg(&module).arg(waves).gfx(to).finish().assert_passed().assert_no_diagnosis();
    }
}

#[test]
fn retargeted_code_reads_packed_arguments() {
    for (from, to) in [("gfx90a", "gfx1100"), ("gfx1100", "gfx90a")] {
        on_amd_device(source("amd/packed").target(from).executable(), to).finish().assert_passed();
    }
}

#[test]
fn what_cannot_be_retargeted_is_refused_by_name_and_nothing_is_written() {
    let folder = tempdir().unwrap();
    let output = folder.path().join("kept");
    fs::write(&output, "as it was").unwrap();
    let large = "__attribute__((global)) void large(int* out) { __attribute__((shared)) volatile int all[30000]; *out = all[*out]; }";
    let large = Build::source(large).target("gfx950").flag("-nogpuinc").code_object_file();
    for (input, words) in
        [(&large, "kernel large: it has 120000 bytes of shared memory"), (&output, "kept: ")]
    {
        let outcome =
            Coxa::subcommand("retarget").args(["--to", "gfx90a", "-o"]).arg(&output).arg(input).finish();
        outcome.assert_exited_with(1).assert_stderr_has(words);
        assert_eq!(fs::read_to_string(&output).unwrap(), "as it was");
    }
}

/// `COXA_EVERY_TARGET=1` runs each program for each pair.
#[test]
fn the_instruction_suite_gives_the_same_answers_retargeted() {
    let pairs = [
        ("gfx90a", "gfx1100"),
        ("gfx1100", "gfx90a"),
        ("gfx1030", "gfx803"),
        ("gfx942", "gfx1030"),
        ("gfx90a", "gfx1201"),
    ];
    let names =
        ["atomics", "control", "floats", "integers", "lanes", "lockstep", "math", "memory", "rounding"];
    let every = names.into_iter().flat_map(|name| pairs.map(|pair| (name, pair)));
    let usual =
        vec![("lockstep", pairs[0]), ("lanes", pairs[1]), ("lockstep", pairs[1]), ("lanes", pairs[3])];
    for (name, (from, to)) in
        if std::env::var_os("COXA_EVERY_TARGET").is_some() { every.collect() } else { usual }
    {
        on_amd_device(source(&format!("instructions/{name}")).target(from).flag("-O3").executable(), to)
            .finish()
            .assert_passed();
    }
}

#[test]
fn a_gpu_warns_of_the_settings_that_it_does_not_use() {
    let program = source("launch/range-2d-scratch").hipcc(Hipcc::Hip5).target("gfx90a").executable();
    let with_settings =
        |run: Coxa| run.env("COXA_THREADS", "1").env("COXA_SIMD", "sse").engine("auto").finish();
    with_settings(on_amd_device(&program, "gfx90a")).assert_passed().assert_no_diagnosis();

    // Without this variable, the device takes Coxa's HSA library for a real GPU's.
    let outcome = with_settings(on_amd_device("env", "gfx90a").args(["-u", "COXA_OWN_HSA"]).arg(&program));
    outcome.assert_passed().assert_stderr_has("--threads (COXA_THREADS) applies only to the `cpu` device");
    outcome.assert_stderr_has("COXA_SIMD applies only").assert_stderr_has("--gfx has no effect");
    assert!(!outcome.stderr.contains("--engine"), "{outcome}");
}

#[test]
fn the_amd_device_runs_native_code_behind_the_argument_checks() {
    let native = |name: &str| source(name).hipcc(Hipcc::Hip5).target("gfx90a");
    let run = |name: &str| on_amd_device(native(name).executable(), "gfx90a");
    let outcome = run("launch/module-mistake").arg(native("launch/module-kernels").bundle_file()).finish();
    outcome.assert_passed().assert_stderr_has("pass `&ptr`, not `ptr`");
    run("launch/range-2d-scratch").finish().assert_passed().assert_no_diagnosis();
    run("services/printf").finish().assert_passed().assert_no_diagnosis();
    run("launch/bad-address")
        .finish()
        .assert_stderr_has("accessed an invalid address; `coxa check` finds the place");
}

#[test]
fn a_queue_that_cannot_be_made_is_an_error_and_an_unknown_gpu_is_left_out() {
    let folder = tempdir().unwrap();
    let library = folder.path().join("failing.so");
    let arguments = [
        "-shared",
        "-fPIC",
        "tests/programs/amd/failing_hsa.c",
        "-Wl,--no-as-needed",
        "-lhsa-runtime64",
        "-o",
    ];
    output_of(Command::new("cc").args(arguments).arg(&library));
    // `COXA_DEVICES` gives the HSA library two GPUs. The `amd` device takes all of those that it can use.
    let run = on_amd_device(source("amd/no-queue").executable(), "gfx90a").env("COXA_DEVICES", "2");
    let outcome = run.env("COXA_HSA_LIBRARY", &library).finish();
    outcome
        .assert_passed()
        .assert_stdout_has("1 device")
        .assert_stderr_has("AMD GPU 0 is left out: it is a gfx601");
    outcome.assert_stderr_has(
        "could not make a queue: hsa_queue_create failed with HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    );
}

#[test]
fn without_an_hsa_library_there_is_no_device() {
    let run = Coxa::run(source("amd/no-queue").executable()).env("COXA_DEVICE", "amd");
    let outcome = run.env("COXA_HSA_LIBRARY", "/absent.so").finish();
    outcome.assert_stdout_has("hipErrorNoDevice").assert_stderr_has("there is no HSA library");
}
