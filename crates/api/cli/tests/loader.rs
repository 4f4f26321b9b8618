//! Calls from a library's constructors and destructors, and the library that `--hsa` preloads.

use std::path::PathBuf;
use std::process::Command;

use coxa_testkit::{Build, Coxa, Outcome, TempDir, output_of, tempdir};

const PARTS: [&str; 4] = ["poll", "wide", "fill", "callback"];

/// A program that opens and closes a plugin, whose constructor or destructor calls HIP.
struct Opener(TempDir);

impl Opener {
    fn new() -> Self {
        let opener = Self(tempdir().unwrap());
        let source = "tests/programs/loader/opener.c";
        let work = Build::file("tests/programs/loader/work.hip").shared_library();
        output_of(Command::new("cc").args([source, "-ldl", "-o"]).arg(opener.file("opener")));
        let mut plugin = Command::new("cc");
        plugin.args([source, "-DPLUGIN", "-shared", "-fPIC", "-o"]).arg(opener.file("plugin.so"));
        output_of(plugin.arg(work));
        opener
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a part within `dlopen` with a cold cache, and then within `dlclose` with the cache warm.
    fn run(&self, subcommand: &str, options: &[&str], part: &str) -> [Outcome; 2] {
        let cache = tempdir().unwrap();
        ["dlopen", "dlclose"].map(|moment| {
            let command = Coxa::subcommand(subcommand).args(options).args(["--threads", "3"]);
            let command = command.args(["opener", "plugin.so"].map(|name| self.file(name)));
            let outcome = command
                .env("MOMENT", moment)
                .env("PART", part)
                .env("COXA_CACHE", cache.path().join("cache"))
                .finish();
            outcome.assert_stdout_has(&format!("PASS: {part}\nclosed\n").repeat(2));
            outcome
        })
    }

    fn passes(&self, subcommand: &str, options: &[&str], parts: &[&str]) {
        for outcome in parts.iter().flat_map(|part| self.run(subcommand, options, part)) {
            outcome.assert_succeeded();
            if subcommand == "check" {
                outcome.assert_no_finding()
            } else {
                outcome.assert_no_diagnosis()
            };
        }
    }
}

#[test]
fn calls_work_while_the_loader_holds_its_lock() {
    let opener = Opener::new();
    opener.passes("run", &["--timeout", "100"], &PARTS);
    for engine in ["interpret", "compile"] {
        opener.passes("run", &["--engine", engine], &PARTS[..2]);
    }
    opener.passes("run", &["--hsa", "--device", "amd"], &PARTS);
}

#[test]
fn the_checker_reports_while_the_loader_holds_its_lock() {
    let opener = Opener::new();
    opener.passes("check", &[], &PARTS);
    for outcome in opener.run("check", &[], "mistakes") {
        outcome.assert_stderr_has("out-of-bounds: ").assert_stderr_has("host-access: ");
        outcome.assert_stderr_has(" in mistakes");
    }
}

#[test]
fn a_system_call_keeps_all_its_arguments() {
    let folder = tempdir().unwrap();
    let program = folder.path().join("syscall");
    output_of(Command::new("cc").args(["tests/programs/loader/syscall.c", "-o"]).arg(&program));
    Coxa::subcommand("run").arg("--hsa").arg(program).finish().assert_passed();
}
