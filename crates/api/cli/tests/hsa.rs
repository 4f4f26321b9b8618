//! The HSA library, as programs and AMD's own tools and runtime use it.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use coxa_testkit::{Build, Coxa, Hipcc, TempDir, tempdir, toolchain_folder};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}.hip"))
}

fn kernels() -> Build {
    source("launch/module-kernels").target("gfx90a")
}

fn on_hsa(program: impl AsRef<Path>) -> Coxa {
    Coxa::subcommand("run").arg("--hsa").arg(program.as_ref())
}

/// It links with Coxa's library, since the system's may be older than the headers.
fn build(name: &str) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let program = folder.path().join(name);
    let script = r#"c++ -std=c++17 -w "$0" -I "$1" -o "$2" "${LD_LIBRARY_PATH%%:*}/libhsa-runtime64.so.1""#;
    let compiler = on_hsa("sh").args(["-c", script, &format!("tests/programs/amd/{name}.cpp")]);
    compiler.arg(toolchain_folder().join("hsa6/include")).arg(&program).finish().assert_succeeded();
    (folder, program)
}

#[test]
fn rocminfo_lists_the_agents() {
    let outcome = on_hsa("rocminfo").gfx("gfx1100").env("COXA_DEVICES", "2").finish();
    outcome.assert_succeeded().assert_no_diagnosis().assert_stdout_has("Agent 3");
    outcome.assert_stdout_has("Coxa CPU (gfx1100)").assert_stdout_has("amdgcn-amd-amdhsa--gfx1100");
}

#[test]
fn calls_are_logged_and_traced() {
    let folder = tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let outcome = on_hsa("rocminfo").env("AMD_LOG_LEVEL", "3").env("COXA_TRACE", &trace).finish();
    outcome.assert_succeeded().assert_stderr_has("] hsa_system_get_info(attribute=0, value=0x");
    outcome.assert_stderr_has("): HSA_STATUS_SUCCESS, ");
    assert!(std::fs::read_to_string(trace).unwrap().contains(r#""name":"hsa_agent_get_info""#));
}

#[test]
fn packets_run_in_order_and_each_mistake_has_its_status() {
    let (_folder, program) = build("hsa");
    let outcome = on_hsa(&program).arg(kernels().hipcc(Hipcc::Hip5).bundle_file()).finish();
    outcome.assert_passed().assert_stderr_has("a GPU takes no packet of type 77");
    outcome.assert_stderr_has(
        "hsa_amd_ipc_signal_create: Coxa's HSA library does not support sharing between processes",
    );
}

#[test]
fn the_current_calls_work_and_strict_mode_behaves_as_amds_library() {
    let (_folder, program) = build("hsa-current");
    let code = source("launch/module-kernels").target("gfx90a:xnack-").code_object_file();
    let lenient = |part: &str| on_hsa(&program).arg(part).arg(&code);
    let strict = |part: &str| lenient(part).env("COXA_HSA_STRICT", "1");
    let outcome = lenient("calls").finish();
    outcome
        .assert_passed()
        .assert_stderr_has("hsa_agent_get_info: Coxa's HSA library does not know attribute 0xa1ff");

    lenient("load").env("HSA_XNACK", "1").finish().assert_stdout_has("HSA_STATUS_SUCCESS");
    strict("load").env("HSA_XNACK", "1").finish().assert_stdout_has("ERROR_INCOMPATIBLE_ARGUMENTS");
    strict("load").env("COXA_HSA_MACHINE", "old").finish().assert_stdout_has("ERROR_INVALID_CODE_OBJECT");

    let outcome = strict("fault").finish();
    outcome.assert_stderr_has("hsa_memory_copy never returns after a memory fault");
    assert!(
        outcome.status.signal() == Some(libc::SIGALRM) || outcome.status.code() == Some(128 + libc::SIGALRM)
    );

    lenient("cooperative").finish().assert_stdout_has("its own").assert_exited_with(3);
    let outcome = strict("cooperative").finish();
    outcome
        .assert_stdout_has("shared")
        .assert_stderr_has("the queue has no error callback, so the program ends here");
    assert!(
        outcome.status.signal() == Some(libc::SIGABRT) || outcome.status.code() == Some(128 + libc::SIGABRT)
    );
}
