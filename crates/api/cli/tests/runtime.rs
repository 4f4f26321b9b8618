//! The runtime's calls, as whole programs use them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use coxa_testkit::{Build, Coxa, Hipcc, llvm_tool, output_of, tempdir};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/runtime/{name}.hip")).target("gfx90a")
}

/// A run of one part of a program that is made of several.
fn part(program: &str, part: &str) -> Coxa {
    Coxa::run(source(program).executable()).arg(part)
}

#[test]
fn each_kind_of_memory_is_known_filled_and_freed() {
    part("memory", "kinds")
        .finish()
        .assert_passed()
        .assert_stderr_has("run 4 past the end of a 256-byte hipMallocManaged allocation")
        .assert_stderr_has("is 4 bytes into a 256-byte hipMalloc allocation; pass its start")
        .assert_stderr_has("the start of a 256-byte hipMalloc allocation that hipFree has freed");
}

#[test]
fn copies_and_fills_that_are_split_among_threads_cover_each_byte_once() {
    part("memory", "large").env("COXA_THREADS", "5").finish().assert_passed();
}

#[test]
fn a_free_waits_for_another_devices_copy() {
    part("sharing", "foreign-copies").env("COXA_DEVICES", "2").finish().assert_passed();
}

#[test]
fn arrays_hold_boxes() {
    part("memory", "arrays").finish().assert_passed();
}

#[test]
fn advice_is_kept_by_page() {
    part("memory", "advice").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn a_copy_with_partly_unmapped_host_memory_changes_nothing() {
    part("memory", "bad-host-memory").finish().assert_passed().assert_stderr_has("the source: the memory at");
}

#[test]
fn memory_is_committed_when_touched_and_runs_out_at_the_devices_size() {
    part("memory", "running-out").env("COXA_MEMORY", "1G").finish().assert_passed();
}

#[test]
fn default_streams_and_events_order_work() {
    part("streams", "default-streams").finish().assert_passed().assert_no_diagnosis();
    part("streams", "events").finish().assert_passed();
}

#[test]
fn a_stream_progresses_while_anothers_kernel_spins_on_the_only_core() {
    part("streams", "spinning").env("COXA_THREADS", "1").finish().assert_passed();
}

#[test]
fn many_threads_share_the_runtime() {
    part("streams", "many-threads").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn a_kernels_use_after_free_is_named_whatever_the_program_does_to_signals() {
    for name in ["use-after-free", "late-signal-setup"] {
        part("streams", name)
            .finish()
            .assert_passed()
            .assert_stderr_has("coxa: error: kernel append accessed")
            .assert_stderr_has("8 bytes into a 192-byte hipMalloc allocation that hipFree has freed");
    }
}

#[test]
fn a_blocking_launch_returns_its_kernels_error() {
    part("streams", "blocking-launches").env("HIP_LAUNCH_BLOCKING", "1").finish().assert_passed();
}

#[test]
fn the_timeout_ends_a_stuck_kernel() {
    let outcome = part("streams", "stuck").env("COXA_TIMEOUT", "0.2").finish();
    outcome
        .assert_passed()
        .assert_stderr_has("kernel spin_until_set was stopped")
        .assert_stderr_has("--timeout");
}

#[test]
fn impossible_launches_are_refused_with_their_numbers() {
    part("launches", "shapes")
        .finish()
        .assert_passed()
        .assert_stderr_has("hipLaunchKernel(count): the block [64, 32, 1] has 2048 threads")
        .assert_stderr_has("compiled for at most 128; see its __launch_bounds__");
}

#[test]
fn a_grid_may_be_smaller_than_the_block_that_a_kernel_requires() {
    let folder = tempdir().unwrap();
    let object = folder.path().join("required_block.co");
    let mut clang = llvm_tool("clang");
    clang.args(["-O1", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-nogpulib", "-o"]).arg(&object);
    output_of(clang.arg("tests/programs/runtime/required_block.cl"));
    part("launches", "required-block").env("CODE_OBJECT", object).finish().assert_passed();
}

#[test]
fn a_kernel_can_wait_for_one_that_is_launched_later() {
    part("launches", "signal-from-later-kernel").finish().assert_passed();
}

#[test]
fn the_largest_grid_that_a_device_reports_can_be_launched() {
    part("launches", "largest-grid").finish().assert_passed();
}

#[test]
fn the_largest_cooperative_grid_synchronises() {
    // The first waits at a hardware barrier, and the second spins on the runtime's block.
    for target in ["gfx90a", "gfx1100"] {
        let program = Build::file("tests/programs/runtime/launches.hip").target(target).executable();
        Coxa::run(program).arg("cooperative").env("COXA_THREADS", "2").finish().assert_passed();
    }
}

#[test]
fn devices_are_separate_and_a_reset_clears_only_one() {
    part("launches", "devices").env("COXA_DEVICES", "2").finish().assert_passed();
}

#[test]
fn visibility_variables_pick_and_order_devices() {
    for (variables, buses) in [
        (&[("CUDA_VISIBLE_DEVICES", "2,0")][..], "buses: 3 1."),
        (&[("HIP_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "2")], "buses: 2."),
        (&[("ROCR_VISIBLE_DEVICES", "2,1"), ("HIP_VISIBLE_DEVICES", "1,5,0")], "buses: 2."),
        (&[("HIP_VISIBLE_DEVICES", "")], "buses:."),
    ] {
        let run = part("launches", "list-devices").env("COXA_DEVICES", "3");
        let run = variables.iter().fold(run, |run, (name, value)| run.env(name, value));
        run.finish().assert_stdout_has(buses).assert_no_diagnosis();
    }
}

#[test]
fn modules_and_libraries_run_their_constructors_and_destructors() {
    Coxa::run(source("modules").executable())
        .arg(source("module_code").flag("-fgpu-allow-device-init").bundle_file())
        .finish()
        .assert_passed();
}

#[test]
fn hip_5_6_and_7_share_one_runtime_and_each_keep_their_ways() {
    let folder = tempdir().unwrap();
    let program = folder.path().join("versions");
    output_of(Command::new("cc").args(["tests/programs/runtime/versions.c", "-ldl", "-o"]).arg(&program));
    let libraries: [PathBuf; 2] =
        [Hipcc::Hip5, Hipcc::Hip6].map(|hipcc| source("version_library").hipcc(hipcc).shared_library());
    for (unversioned, last_errors) in [("", "0 101 0"), ("7", "0 101 101")] {
        let outcome = Coxa::run(&program).args(&libraries).env("COXA_HIP_VERSION", unversioned).finish();
        outcome.assert_succeeded().assert_stdout_has(&format!("digits 656, last errors {last_errors}"));
    }
}

#[test]
fn every_thread_and_mapping_may_fail() {
    let program = source("failing_system").flag("-rdynamic").executable();
    let run = Coxa::run(program).engine("interpret").env("COXA_THREADS", "3").env("COXA_TIMEOUT", "100");
    run.finish()
        .assert_passed()
        .assert_stderr_has("could not start a thread")
        .assert_stderr_has("could not map");
}

#[test]
fn the_log_shows_each_call_with_its_arguments_and_result() {
    let outcome = part("launches", "shapes").env("AMD_LOG_LEVEL", "3").finish();
    outcome.assert_passed().assert_stderr_has(", bytes=4, kind=1): hipSuccess, ");
    outcome.assert_stderr_has("lds_bytes=1048576, stream=0x0): hipErrorInvalidValue, ");
}

#[test]
fn the_trace_is_json_with_calls_copies_kernels_and_compilations() {
    let folder = tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let run = part("launches", "shapes").engine("compile").env("COXA_CACHE", folder.path().join("cache"));
    run.env("COXA_TRACE", &trace).finish().assert_passed();
    let list =
        "import json, sys\nfor event in json.load(open(sys.argv[1])): print(event.get('cat'), event['name'])";
    let events =
        String::from_utf8(output_of(Command::new("python3").args(["-c", list]).arg(&trace))).unwrap();
    let events: BTreeSet<&str> = events.lines().collect();
    for wanted in [
        "call hipMemcpy",
        "call __hipUnregisterFatBinary",
        "copy copy",
        "kernel count",
        "compile compile count",
    ] {
        assert!(events.contains(wanted), "{wanted} is not in {events:?}");
    }
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error_at_the_first_call() {
    // The command would refuse the variable, so `env` sets it after the command has run.
    let run = Coxa::run("env").arg("COXA_TRACE=/dev/full").arg(source("launches").executable());
    let outcome = run.arg("list-devices").finish();
    outcome.assert_stdout_has("buses:.").assert_stderr_has("COXA_TRACE: /dev/full");
}

#[test]
fn settings_read_back_and_limits_apply() {
    part("limits", "function")
        .finish()
        .assert_passed()
        .assert_stderr_has("over the 1024 that hipFuncSetAttribute");
    for name in ["heap", "reuse", "staged", "capture"] {
        part("limits", name).finish().assert_passed();
    }
    let buffered = source("limits").flag("-mprintf-kind=buffered").executable();
    Coxa::run(buffered)
        .arg("printing")
        .finish()
        .assert_passed()
        .assert_stderr_has("buffer of 1024 bytes filled up");
}

#[test]
fn a_copy_waits_for_the_device_that_has_the_memory() {
    part("limits", "other-device").env("COXA_DEVICES", "2").finish().assert_passed();
}
