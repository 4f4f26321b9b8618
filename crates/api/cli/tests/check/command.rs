//! The command's options, reports and exit status.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use coxa_testkit::{Build, Coxa, tempdir};

use super::planted::PLANTED;
use super::{build, check, line_of};

const CHOICES: &str = "tests/programs/check/choices.hip";
const LOSSES: &str = "tests/programs/check/losses.hip";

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
        line_of(PLANTED, "put"),
        line_of(PLANTED, "fill")
    );
    assert!(
        text.starts_with(&start) && text.ends_with("\ncoxa: 1 finding\ncoxa: checked 1 kernel in 1 launch\n"),
        "{text}"
    );
    assert!(
        text.contains(&format!(
            "  it was freed by hipFree\n    at planted.hip:{} in finish<char>\n",
            line_of(PLANTED, "free")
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
    run(&["--only", "memory,api"]).assert_passed().assert_no_finding();
    run(&["--only", "racing"]).assert_exited_with(2).assert_stderr_has("`racing` is none of memory, races");

    fs::write(&known, "\u{feff}# Known\r\n\r\nleak *\r\nrace planted.hip:* in scatter\r\n").unwrap();
    run(&["--suppressions", &known]).assert_passed().assert_no_finding();
    fs::write(&known, "race another_kernel\nleak\n").unwrap();
    run(&["--suppressions", &known])
        .assert_exited_with(1)
        .assert_stderr_has("known:2: a pattern must follow");

    run(&["--only", "races", "--report", &sarif]).assert_exited_with(1);
    let saved: serde_json::Value = serde_json::from_str(&fs::read_to_string(sarif).unwrap()).unwrap();
    let result = &saved["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["occurrenceCount"]), (&"race".into(), &128.into()));
    assert_eq!(
        result["locations"][0]["physicalLocation"]["region"]["startLine"],
        line_of(PLANTED, "scatter")
    );
}

#[test]
fn the_programs_own_failure_keeps_its_status() {
    check(&[], Path::new("sh"), &["-c", "exit 7"])
        .assert_exited_with(7)
        .assert_stderr_has("warning: checked 0 kernels");
    check(&[], Path::new("./absent"), &[]).assert_exited_with(127);
    check(&["--device", "nvidia"], &build(PLANTED, "gfx90a", "-O3"), &["api"])
        .assert_stderr_has("`coxa check` runs on the CPU");
    // The library refuses it too, in a process that sets the variable for itself.
    let program = build(PLANTED, "gfx90a", "-O3");
    check(&[], Path::new("env"), &["COXA_DEVICE=nvidia", program.to_str().unwrap(), "api"])
        .assert_stderr_has("`coxa check` runs on the CPU");
}

#[test]
fn a_load_that_was_merged_from_two_lines_gets_a_line_nearby() {
    let source = "#include <hip/hip_runtime.h>
        __global__ void blur(float* x) {
            __shared__ float tile[320];
            int i = threadIdx.x + 32;
            tile[i] = x[threadIdx.x];
            asm volatile(\"\" ::: \"memory\");
            float left = tile[i - 17];
            float right = tile[i + 17];
            x[threadIdx.x] = left + right;
        }
        int main() { float* x; (void)hipMalloc(&x, 1024); blur<<<1, 256>>>(x); return hipFree(x); }";
    let program = Build::source(source).target("gfx90a").flag("-g").executable();
    let outcome = check(&["--only", "race"], &program, &[]);
    outcome.assert_stderr_has("\n    near ");
    assert!(!outcome.stderr.contains("blur+0x") && !outcome.stderr.contains("-g"), "{outcome}");
    let folder = tempdir().unwrap();
    let known = folder.path().join("known");
    fs::write(&known, "race blur+0x*: ds_read2").unwrap();
    check(&["--only", "race", "--suppressions", known.to_str().unwrap()], &program, &[]).assert_succeeded();
}

#[test]
fn the_instances_of_a_template_are_one_finding_and_can_be_suppressed_singly() {
    let program = build(CHOICES, "gfx90a", "-O3");
    check(&["--only", "memory"], &program, &["bug"])
        .assert_stderr_has("(2 times)")
        .assert_stderr_has("coxa: 1 finding\n");
    let folder = tempdir().unwrap();
    let known = folder.path().join("known");
    fs::write(&known, "memory overrun<int>").unwrap();
    check(&["--only", "memory", "--suppressions", known.to_str().unwrap()], &program, &["bug"])
        .assert_stderr_has("in kernel overrun<float>")
        .assert_stderr_has("coxa: 1 finding, and 1 suppressed");
}

#[test]
fn kernels_that_are_left_out_cause_no_report_in_the_others() {
    let program = build(CHOICES, "gfx90a", "-O3");
    check(&["--kernel", "consume"], &program, &[])
        .assert_passed()
        .assert_no_finding()
        .assert_stderr_has("coxa: checked 1 kernel in 2 launches; --kernel left out 1 kernel in 2 launches");
    check(&["--kernel", "consume"], &program, &["bug"])
        .assert_stderr_has(&format!("choices.hip:{} in consume", line_of(CHOICES, "consume")))
        .assert_stderr_has("coxa: 1 finding\n");
    check(&["--kernel", "absent", "--kernel", "run<float>"], &program, &["bug"])
        .assert_stderr_has("in kernel overrun<float>")
        .assert_stderr_has("coxa: 1 finding\ncoxa: checked 1 kernel in 1 launch;");
    check(&["--kernel", "absent"], &program, &[])
        .assert_passed()
        .assert_stderr_has("warning: checked 0 kernels");
    check(&["--kernel", ""], &program, &[]).assert_exited_with(2);
}

#[test]
fn findings_that_cannot_be_kept_fail_the_run_even_if_a_script_hides_the_status() {
    let program = build(LOSSES, "gfx90a", "-O3");
    let run = |part: &str| {
        check(&[], Path::new("sh"), &["-c", "\"$0\" $1 2>&1 | cat >&2", program.to_str().unwrap(), part])
    };
    run("full")
        .assert_exited_with(1)
        .assert_stderr_has("this finding could not be kept: leak: ")
        .assert_stderr_has("findings may be missing: a process could not write to");
    run("killed").assert_exited_with(1).assert_stderr_has("ended while it had work to check");
    run("removed").assert_exited_with(1).assert_stderr_has("findings were lost");
    run("abrupt").assert_succeeded().assert_no_finding();
}

#[test]
fn a_finding_is_kept_whatever_the_paths_are() {
    let folder = tempdir().unwrap();
    let odd = folder.path().join(OsStr::from_bytes(b"a \"b\",\n\xff"));
    fs::create_dir(&odd).unwrap();
    fs::copy(build(LOSSES, "gfx90a", "-O3"), odd.join("program")).unwrap();
    let outcome = Coxa::subcommand("check").env("TMPDIR", &odd).arg(odd.join("program")).arg("leak").finish();
    outcome.assert_exited_with(1).assert_stderr_has("leak: a 4-byte").assert_stderr_has("losses.hip:");
}
