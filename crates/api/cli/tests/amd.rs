//! Retargeting, and the `amd` device on the strict HSA library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use coxa_testkit::{Build, Coxa, Hipcc, llvm_tool, output_of, tempdir, toolchain_folder};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}.hip"))
}

fn on_hsa(program: impl AsRef<Path>) -> Coxa {
    Coxa::subcommand("run").arg("--hsa").arg(program.as_ref())
}

fn on_amd_device(program: impl AsRef<Path>, target: &str) -> Coxa {
    on_hsa(program).env("COXA_DEVICE", "amd").env("COXA_HSA_STRICT", "1").gfx(target)
}

fn retarget(file: &Path, target: &str, folder: &Path) -> PathBuf {
    let output = folder.join(format!("for {target}.co"));
    let outcome =
        Coxa::subcommand("retarget").args(["--to", target]).arg(file).arg("-o").arg(&output).finish();
    outcome.assert_succeeded().assert_no_diagnosis();
    output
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

/// A library that changes some of the calls of Coxa's.
fn wrapped_hsa(name: &str, folder: &Path) -> PathBuf {
    let (source, library) = (format!("tests/programs/amd/{name}.c"), folder.join("wrapper.so"));
    let arguments = ["-shared", "-fPIC", &source, "-Wl,--no-as-needed", "-lhsa-runtime64", "-o"];
    output_of(Command::new("cc").args(arguments).arg(&library));
    library
}

#[test]
fn a_queue_that_cannot_be_made_is_an_error_and_an_unknown_gpu_is_left_out() {
    let folder = tempdir().unwrap();
    let library = wrapped_hsa("failing_hsa", folder.path());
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

/// A part of `card.hip`, on two GPUs.
fn card(part: &str) -> Coxa {
    let headers = format!("-I{}", toolchain_folder().join("hsa6/include").display());
    let program = source("amd/card").target("gfx942").flag(headers).flag("-lhsa-runtime64").executable();
    on_amd_device(program, "gfx942").env("COXA_DEVICES", "2").arg(part)
}

fn count_calls(run: Coxa) -> impl Fn(&str) -> usize {
    let outcome = run.env("AMD_LOG_LEVEL", "3").finish();
    outcome.assert_passed();
    move |call| outcome.stderr.matches(&format!("] {call}")).count()
}

#[test]
fn after_a_fault_every_call_returns_the_error_and_none_waits() {
    card("fault").finish().assert_passed().assert_stderr_has("accessed an invalid address");
}

#[test]
fn memory_has_the_grain_that_the_program_asks_for() {
    card("grain").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn an_old_machine_runs_current_code_and_managed_variables() {
    let on_old = |run: Coxa| run.env("COXA_HSA_MACHINE", "old").finish();
    let outcome = on_old(card("old_machine"));
    outcome.assert_passed().assert_stderr_has("hipMemAdviseSetCoarseGrain has no effect");
    assert!(!outcome.stderr.contains("retargeted"), "{outcome}");
    let generic = source("amd/packed").target("gfx11-generic").executable();
    on_old(on_amd_device(generic, "gfx1100")).assert_passed().assert_stderr_has("so it is retargeted");
}

#[test]
fn the_cards_xnack_chooses_the_code() {
    card("name").env("HSA_XNACK", "1").finish().assert_stdout_has("gfx942:sramecc+:xnack+\n");
    let built_for = |modes: &[&str]| {
        let build =
            modes.iter().fold(source("amd/packed"), |build, mode| build.target(format!("gfx90a:{mode}")));
        on_amd_device(build.executable(), "gfx90a").env("HSA_XNACK", "1").finish()
    };
    built_for(&["xnack-", "xnack+"]).assert_passed().assert_no_diagnosis();
    built_for(&["sramecc-"])
        .assert_passed()
        .assert_stderr_has("HSA refuses code for gfx90a:sramecc- on this");
}

#[test]
fn a_cooperative_kernel_fits_its_scalar_registers_and_its_trap_is_an_error() {
    card("cooperative").finish().assert_passed();
}

#[test]
fn copies_and_fills_of_every_kind_use_only_the_asynchronous_calls() {
    let count = count_calls(card("copies"));
    assert!(count("hsa_amd_memory_async_copy(") > 0 && count("hsa_amd_memory_async_copy_rect(") > 0);
    assert_eq!(count("hsa_memory_copy(") + count("hsa_amd_memory_fill(") + count("hsa_amd_memory_lock"), 0);
}

#[test]
fn many_streams_share_four_queues_and_sleep_in_long_waits() {
    let count = count_calls(card("streams"));
    assert!((1..=4).contains(&count("hsa_queue_create(")));
    assert_eq!(count("hsa_signal_wait"), 0);
    assert!(count("hsa_amd_signal_wait_any(") > 0);
}

#[test]
fn memory_is_mapped_for_a_peer_only_once_access_is_on() {
    card("peers").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn hostcalls_are_refused_without_pcie_atomics() {
    let outcome = card("hostcall_without_atomics").env("COXA_HSA_MACHINE", "no-atomics").finish();
    outcome.assert_passed().assert_stderr_has("needs PCIe atomics");
}

#[test]
fn code_is_unloaded_before_hsas_own_exit_handlers_run() {
    let folder = tempdir().unwrap();
    let run = on_amd_device(source("amd/packed").target("gfx90a").executable(), "gfx90a");
    run.env("COXA_HSA_LIBRARY", wrapped_hsa("short_lived_hsa", folder.path())).finish().assert_passed();
}

#[test]
fn retargeted_code_counts_cycles_and_keeps_its_atomics() {
    let folder = tempdir().unwrap();
    let kernel = "#include <hip/hip_runtime.h>
        __global__ void timed(long* time, unsigned* bits, double* sum) {
            *time = clock64(), atomicOr(bits, threadIdx.x * bits[threadIdx.x]), unsafeAtomicAdd(sum + threadIdx.x, 1.0);
        }";
    let assembly = |from: &str, to: &str| {
        let module = retarget(&Build::source(kernel).target(from).bundle_file(), to, folder.path());
        String::from_utf8(output_of(llvm_tool("llvm-objdump").arg("-d").arg(module))).unwrap()
    };
    let kept = assembly("gfx90a", "gfx942");
    assert!(kept.contains("s_memtime") && !kept.contains("cmpswap"), "{kept}");
    // The original's float atomic works in fine-grained memory, and gfx90a's would not.
    assert!(assembly("gfx942", "gfx90a").contains("atomic_cmpswap_x2"));
}

#[test]
fn the_self_test_passes_and_says_what_it_left_out() {
    let selftest = |options: &[&str]| Coxa::subcommand("selftest").args(options);
    let options =
        ["--hsa", "--hsa-strict", "--device", "amd", "--gfx", "gfx1201", "--devices", "2", "--faults"];
    let outcome = selftest(&options).finish();
    outcome.assert_succeeded().assert_stdout_has("Coxa's own and no card's").assert_stdout_has("\n0 failed");
    assert!(!outcome.stdout.contains("skipped"), "{outcome}");
    let outcome = selftest(&[]).env("COXA_LLC", "/absent").finish();
    outcome.assert_exited_with(1).assert_stdout_has("ok      copies").assert_stdout_has("FAILED  kernel");
    outcome.assert_stdout_has("skipped memory fault: it needs --faults");
    let outcome = selftest(&["--device", "amd"]).env("COXA_HSA_LIBRARY", "/absent.so").finish();
    outcome.assert_exited_with(1).assert_stdout_has("there is no HSA library");
}
